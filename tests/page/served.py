"""Run ``genens label`` as a user does, and talk to it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit

import pytest
import uvicorn

from genens.cli import commands, main
from genens.page import server
from genens.parallel import start_workers


class Client:
    def __init__(self, address, process=None):
        self.address, self.process, self.url = address, process, urlsplit(address)

    def request(self, path, body=None, **headers):
        """Return the status, the content and the headers. A path is relative to the page's."""
        connection = HTTPConnection("127.0.0.1", self.url.port, timeout=120)
        path = path if path.startswith("/") else self.url.path + path
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            found = response.status, response.read(), response.headers
        connection.close()
        return found

    def __call__(self, action, **body):
        return json.loads(self.request(f"api/{action}", json.dumps(body))[1])

    def give(self, card, label, tab="test", how="single"):
        rows = {"rows": [card["row"]], "stamps": [card["stamp"]]}
        return self("label", **rows, labels=[label], how=how, tab=tab)

    def answer(self, truth, n):
        card = self("next", tab="test")["card"]
        for _ in range(n):
            card = self.give(card, truth[card["row"]])["card"]

    def until(self, holds):
        for _ in range(1200):
            if holds(status := self("status")):
                return status
            time.sleep(0.25)
        raise TimeoutError(status)


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "genens.cli", *map(str, arguments), "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Client(process.stdout.readline().split()[-1], process)
        finally:
            process.terminate()


@contextmanager
def served_here(*arguments):
    """The same command with threads for processes, each of which would import torch anew."""
    said, servers, run = Queue(), Queue(), uvicorn.Server.run
    command, interval = [*map(str, arguments), "--no-browser"], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: said.put([f"exit {main(command)}"]))
    others = set(threading.enumerate())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commands, "show", said.put)
        patch.setattr(server, "in_processes", lambda *work: start_workers(*work, None))
        patch.setattr(uvicorn.Server, "run", lambda own, at: servers.put(own) or run(own, at))
        thread.start()
        address = said.get()[0].split()[-1]
        assert address.startswith("http")
        running = servers.get()
    fitters = [one for one in set(threading.enumerate()) - others if one.name.endswith("(run)")]
    try:
        yield Client(address)
    finally:
        running.should_exit = True
        # A fit that is under way must not outlive its test.
        for one in [thread, *fitters]:
            one.join()
        sys.setswitchinterval(interval)
