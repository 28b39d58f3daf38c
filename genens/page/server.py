"""Serving the page: on loopback, to whoever has its secret address, and to no other site."""

import json
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from genens.data.images import thumbnail
from genens.ensembles.agreement import AgreementEnsemble, AgreementRegressor
from genens.errors import InputError
from genens.page.fits import TABLE, fit_labels
from genens.page.session import ACTIONS, Session
from genens.parallel import in_processes
from genens.storage.atomic import check_writable
from genens.storage.spreadsheets import as_csv
from genens.workflow.fitting import FitJob

_HOSTS = ("127.0.0.1", "localhost")
_LARGE, _SMALL = 900, 240
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REPORT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
}


def serve(job: FitJob, out: Path, name: str, port: int, browse: bool, say: Callable) -> None:
    """Serve the page until the process is stopped. ``say`` gets its address."""
    if not isinstance(job.model, AgreementEnsemble | AgreementRegressor):
        raise InputError(
            f"label needs an AgreementEnsemble, but the recipe gives {type(job.model).__name__}. "
            'List that under [[agents]] in a recipe with type = "AgreementEnsemble".'
        )
    check_writable([out / TABLE], inputs=job.inputs)
    try:
        listener = socket.create_server((_HOSTS[0], port))
    except OSError:
        raise InputError(f"The port {port} is not free. Choose another, or leave it out.") from None
    # Without this, each small answer would wait 40 ms to be sent.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # While a thread chooses rows, each step of a request would wait 5 ms for the interpreter.
    sys.setswitchinterval(0.0002)
    stop, token, pass_ = threading.Event(), secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with listener, in_processes(fit_labels, {"job": None}, 1) as workers:
        session = Session(job, out, name, workers)
        for work in (session.keep_choosing, session.fitter.run):
            threading.Thread(target=work, args=(stop,), daemon=True).start()
        app = _Guard(Starlette(routes=[Mount(f"/{token}", routes=_routes(session))]), token, pass_)
        root = f"http://{_HOSTS[0]}:{listener.getsockname()[1]}"
        say(f"{root}/{token}/")
        if browse:
            # Other users can read a command line, so the browser's holds a pass that works once.
            threading.Thread(target=webbrowser.open, args=(f"{root}/{pass_}",), daemon=True).start()
        quietly: dict[str, Any] = {"log_level": "error", "lifespan": "off", "ws": "none"}
        config = uvicorn.Config(app, timeout_graceful_shutdown=2, **quietly)
        try:
            uvicorn.Server(config).run([listener])
        finally:
            stop.set()


class _Guard:
    """Admits only requests with the token, for this machine's name, and from the page itself."""

    def __init__(self, app: ASGIApp, token: str, pass_: str) -> None:
        self._app, self._token, self._pass = app, token, pass_

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            for name, value in _HEADERS.items() if "headers" in message else ():
                MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers, app = Request(scope).headers, self._app
        given = f"{scope['path']}/".split("/")[1].encode(errors="replace")
        host = headers.get("host", "")
        origin = headers.get("origin", own := f"http://{host}")
        if host.partition(":")[0] not in _HOSTS or origin != own:
            app = PlainTextResponse("This page answers only itself, on 127.0.0.1.", 403)
        elif secrets.compare_digest(given, self._pass.encode()):
            app, self._pass = RedirectResponse(f"/{self._token}/"), secrets.token_urlsafe()
        elif not secrets.compare_digest(given, self._token.encode()):
            app = PlainTextResponse("Open the address that genens label has printed.", 403)
        await app(scope, receive, send_guarded)


def _routes(session: Session) -> list[Any]:
    actions = {name: validate_call(getattr(session, name)) for name in ACTIONS}

    def answer(action: str, body: bytes) -> Response:
        try:
            found = actions[action](**json.loads(body))
            code, found = 200, found if action == "status" else found | {"status": session.status()}
        except InputError as error:
            code, found = 409, {"refused": str(error)}
        except (ValidationError, json.JSONDecodeError, TypeError) as error:
            code, found = 400, {"refused": f"The request makes no sense: {error}"}
        return Response(json.dumps(found), code, media_type="application/json")

    async def act(request: Request) -> Response:
        if (action := request.path_params["action"]) not in ACTIONS:
            return Response(status_code=404)
        return await run_in_threadpool(answer, action, await request.body())

    def image(request: Request) -> Response:
        columns, (column, row) = list(session.rows.images.values()), request.path_params.values()
        is_known = column < len(columns) and row < len(columns[column])
        side = _SMALL if "small" in request.query_params else _LARGE
        content = thumbnail(columns[column][row], side) if is_known else None
        return Response(content, 200 if content else 404, media_type="image/jpeg")

    def result(request: Request) -> Response:
        if (name := request.path_params["name"]) == "answers.csv":
            answers = session.loop.answers()
            answers["row"] = session.rows.numbers[answers["row"].to_numpy(int)]
            return Response(as_csv(answers), media_type="text/csv")
        if name not in (TABLE, "report.html") or not (session.folder / name).is_file():
            return PlainTextResponse("There is no such result yet.", 404)
        return FileResponse(session.folder / name, headers=_REPORT)

    return [
        Route("/api/{action}", act, methods=["POST"]),
        Route("/image/{column:int}/{row:int}", image),
        Route("/result/{name}", result),
        Mount("/", StaticFiles(packages=[("genens.page", "static")], html=True)),
    ]
