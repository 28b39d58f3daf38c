"""The page's server: whom it answers, what it refuses, and what survives it."""

import socket

import pandas as pd
import pytest

import genens
from genens.cli import main
from tests.page.served import served_here
from tests.tables import messages

TABLE = messages(90)[0].assign(ticket=[f"T-{row}" for row in range(90)])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A table with one class so far, on which no fit is due."""
    folder = tmp_path_factory.mktemp("page")
    TABLE.to_csv(folder / "table.csv", index=False)
    options = ["--target", "team", "--classes", "a,b", "--name", "anna", "--out", folder / "out"]
    with served_here("label", folder / "table.csv", *options) as api:
        yield api, folder


def test_only_the_page_itself_is_answered(running):
    api, _ = running
    status, _, headers = api.request("")
    assert (api.url.hostname, status) == ("127.0.0.1", 200)
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    own = f"localhost:{api.url.port}"
    assert api.request("api/status", "{}", Host=own, Origin=f"http://{own}")[0] == 200
    for path in ("/", "/api/status", "/wrong/page.js"):
        assert api.request(path)[0] == 403
    for headers in (
        {"Host": "example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ):
        assert api.request("api/add_class", '{"label": "c"}', **headers)[0] == 403
    assert "c" not in dict(api("status")["classes"])
    for path in ("image/0/0", "result/labels.sqlite", "../tickets.csv", "result/report.html"):
        assert api.request(path)[0] == 404


def test_a_bad_request_is_refused(running):
    api, _ = running
    assert api.request("api/keep_choosing", "{}")[0] == 404
    for body in ("{", "[]", '{"tab": 1}', '{"tab": "a", "more": 1}'):
        assert api.request("api/next", body)[0] == 400
    assert "no row 90" in api.give({"row": 90, "stamp": 0}, "a")["refused"]
    assert "renamed or merged" in api.give({"row": 89, "stamp": 0}, "gone")["refused"]
    search = {"among": "open", "text": "x", "column": "message", "test": "above"}
    assert "no number" in api("find", search=search)["refused"]


def test_two_tabs_and_two_labellers_overwrite_nothing(running):
    api, folder = running
    first, second = (api("next", tab=tab)["card"] for tab in "12")
    assert first["row"] != second["row"]
    assert api("next", tab="1")["card"]["row"] == first["row"]
    assert "event" in api.give(first, "a", tab="1")
    assert "Another tab" in api.give(first, "b", tab="2")["refused"]
    X, y = TABLE, pd.Series([None] * 90, name="team")
    ben = genens.LabelingLoop(X, y, folder=folder / "out", name="ben")
    ben.label([first["row"]], ["b"])
    (card,) = api("find", search={"among": "conflicts"})["cards"]
    assert card["answers"] == [["anna", "a", "single"], ["ben", "b", "single"]]
    ben.label([first["row"]], ["a"], how="review")
    assert "Another tab or labeller" in api.give(card, "b", how="review")["refused"]
    assert ben.y[first["row"]] == "a"


def test_labels_in_bulk_take_the_random_rows_like_them_out_of_the_estimate(running):
    api, _ = running
    api("choose", only_random=True)
    drawn = []
    for _ in range(3):
        drawn.append(card := api("next", tab="random")["card"])
        assert (card["reason"], "guess" in card) == ("random", False)
        api.give(card, "a", tab="random")
    before, search = api("progress")["random"], {"among": "open"}
    last = api("find", search=search, start=48)["cards"][-1]
    saved = api("label", rows=[last["row"]], labels=["a"], stamps=[0], how="bulk", search=search)
    assert (
        api("progress")["random"]
        <= before - sum(one["row"] < last["row"] for one in drawn)
        < before
    )
    api("undo", event=saved["event"])
    assert api("progress")["random"] == before


def test_what_cannot_start_says_why(tmp_path, capsys, monkeypatch):
    def refusal(table, *options):
        assert main(["label", str(table), "--out", str(tmp_path), "--no-browser", *options]) == 2
        return capsys.readouterr().err

    table, own = tmp_path / "table.csv", tmp_path / "labelled.csv"
    TABLE.to_csv(table, index=False)
    monkeypatch.delattr("uvicorn.Server.run")
    assert "'message'" in refusal(table, "--target", "mesage")
    assert "needs an AgreementEnsemble" in refusal(table, "--recipe", "naive-bayes")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is not free" in refusal(table, "--port", str(taken.getsockname()[1]))
    own.write_bytes(table.read_bytes())
    assert "labelled.csv" in refusal(own)
