"""The page for labelling: how quick it is during a fit, and whether kill -9 loses a label.

Needs chromium on PATH. The picture is the README's.

    python -m experiments.benchmarks.page [speed] [kills] [picture]
"""

import multiprocessing
import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import genens
from genens.page.server import serve
from genens.workflow.fitting import read_job
from genens.workflow.options import FitOptions
from tests.page.served import Client, served
from tests.report.browser import chromium
from tests.tables import blobs, messages

ROWS, ANSWERS, SEARCHES, KILLS = 100_000, 100, 30, 50
PICTURE = Path(__file__).parents[2] / "docs" / "images" / "page.png"
# The milliseconds from an event to the first frame after the page has changed.
TIMED = """([selector, text]) => new Promise(done => {
    const start = performance.now(), field = document.querySelector(selector);
    const watch = new MutationObserver(() => {
        watch.disconnect();
        requestAnimationFrame(() => done(performance.now() - start));
    });
    const list = document.querySelector("main > :last-child");
    watch.observe(text ? list : document.querySelector("main"), {childList: true});
    if (text) Object.assign(field, {value: text}).dispatchEvent(new Event("input"));
    else field.click();
})"""


def speed(folder: Path) -> None:
    X, y = messages(ROWS)
    table = pd.DataFrame(blobs(ROWS, 10)[0]).round(3).add_prefix("x").assign(message=X.message)
    table["team"] = pd.Series(y, dtype="Int64").where(table.index < 60)
    table.to_csv(folder / "table.csv", index=False)
    command = "label", folder / "table.csv", "--target", "team", "--out", folder / "out"
    with chromium() as browser, served(*command) as api:
        page, start = browser.new_page(), time.perf_counter()
        page.goto(api.address)
        page.wait_for_selector("#row")
        seconds, fitted = time.perf_counter() - start, api("status")["fitted"]
        print(f"The first row shows after {seconds:.1f} s, and {fitted or 0} fits.")

        def timed(name: str, steps: list) -> None:
            times, busy = [], []
            for step in steps:
                time.sleep(0.3)
                times.append(page.evaluate(TIMED, step()))
                busy.append(api("status")["busy"])
            median, high = np.percentile(np.array(times)[busy], [50, 95])
            print(f"{name}, {sum(busy)} times in a fit: median {median:.0f} ms, 95% {high:.0f} ms.")

        def key() -> list:
            row = int(page.locator("#row").get_attribute("data-row-number")) - 1
            return [f"[data-key='{y[row]}']", ""]

        timed("The next row", [key] * ANSWERS)
        page.keyboard.press("b")
        words = [lambda at=at: ["[type=search]", f"w{at}x"] for at in range(SEARCHES)]
        page.wait_for_selector(".rows")
        timed("A search", words)
        page.get_by_label("Column").select_option("message")
        time.sleep(1)
        timed("A search in one column", words)
    print(f"The load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


def kills(folder: Path) -> None:
    """Each server is a fork of this process, which saves it from importing everything again."""
    rng, confirmed, lost = np.random.default_rng(0), {}, set()
    X = pd.DataFrame(blobs(3000)[0]).round(3).add_prefix("x")
    X.to_csv(folder / "table.csv", index=False)
    options = FitOptions(classes=["a", "b"])
    job = read_job(folder / "table.csv", "team", options, may_lack_target=True)
    genens.LabelingLoop(X[:50]).next_rows()
    for _ in range(KILLS):
        ours, theirs = multiprocessing.Pipe()
        arguments = job, folder / "out", "", 0, False, theirs.send
        server = multiprocessing.get_context("fork").Process(target=serve, args=arguments)
        server.start()
        api = Client(ours.recv())
        card = api("next", tab="test")["card"]
        threading.Timer(rng.uniform(0, 0.5), server.kill).start()
        with suppress(OSError, HTTPException):
            while True:
                answer = api.give(card, label := str(rng.choice(["a", "b"])))
                confirmed[card["row"]], card = label, answer["card"]
        server.join()
        kept = genens.LabelingLoop(job.dataset.X, job.dataset.y, folder=folder / "out").y
        lost |= {row for row, label in confirmed.items() if kept[row] != label}
    print(f"{KILLS} kills lost {len(lost)} of {len(confirmed):,} confirmed labels.")


def picture(folder: Path) -> None:
    """The demo's first screens are answered by keywords."""
    words = {
        "billing": "invoice|bill|charge|pay|card has|receipt|discount",
        "login": "sign|log in|password|locked|code|account|invitation",
        "delivery": "parcel|tracking|arrived|box|deliver|back\\?|ship|package|dispatched",
        "idea": "great|could you add|plans|wish|suggestion|love|consider|chance",
    }
    texts = pd.read_csv(Path(genens.__file__).parent / "page/tickets.csv").message.str.lower()
    truth = np.select([texts.str.contains(one) for one in words.values()], list(words), "bug")
    with chromium() as browser, served("demo", "--label", "--out", folder) as api:
        for name in (*words, "bug"):
            api("add_class", label=name)
        for _ in range(12):
            api.answer(truth, 5)
            time.sleep(1)
        api.until(lambda status: status["estimate"] and not status["busy"])
        page = browser.new_page(viewport={"width": 1000, "height": 620}, device_scale_factor=1.4)
        page.goto(api.address)
        while page.wait_for_selector("#row") and not page.locator("#guess").count():
            page.keyboard.press("u")
            time.sleep(1)
        page.keyboard.press("w")
        page.wait_for_selector("text=The nearest labelled rows", timeout=120_000)
        page.screenshot(path=PICTURE)
    Image.open(PICTURE).convert("RGB").quantize(128).save(PICTURE, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "kills"):
        with tempfile.TemporaryDirectory() as made:
            {"speed": speed, "kills": kills, "picture": picture}[name](Path(made))
