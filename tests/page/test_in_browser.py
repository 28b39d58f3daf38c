"""A person's sitting, by keyboard, in Chromium, on the real server."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import genens
from tests.page.served import served, served_here
from tests.report.browser import CHROMIUM, chromium
from tests.tables import blobs, messages, photos, tiny_image_encoder

pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH"),
    pytest.mark.usefixtures("without_figures"),
]
expect.set_options(timeout=120_000)

MARKUP = "<img src=x onerror=\"document.title='run'\">"
NAMES = np.array(["billing", "=delivery", "<b>login</b>"])
UNNAMED = """() => [...document.querySelectorAll("button, input, select, a, img, svg")].filter(
    one => !(one.ariaLabel || one.alt || one.labels?.length || one.textContent)).length"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that must raise no error, and ask for nothing but its own server's files."""
    page, faults = browser.new_page(viewport={"width": 1180, "height": 720}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda one: "//127.0.0.1:" in one.url or faults.append(one.url))
    yield page
    page.close()
    assert faults == []


def press(page, keys, then):
    for key in keys.split():
        page.keyboard.press(key)
    expect(page.get_by_text(then).first).to_be_visible()


def go(page, key):
    page.keyboard.press(key)
    expect(page.locator("nav [aria-current]")).to_have_attribute("data-key", key)


def look(page):
    """The screen fits a phone and a desk, its controls have names, and no cell became markup."""
    for width in (360, 1180):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(UNNAMED) == 0
    assert page.locator("main img[src=x], main bdi b").count() == 0


def shown_row(page):
    return int(page.locator("#row").get_attribute("data-row-number")) - 1


def label_in(folder, table, recipe, *options, serve=served_here):
    table.to_csv(folder / "table.csv", index=False)
    (folder / "recipe.toml").write_text(recipe)
    files = folder / "table.csv", "--recipe", folder / "recipe.toml", "--out", folder / "out"
    return serve("label", *files, *options)


def to_a_guess(page, api):
    """Show a row that is not drawn at random, once the model has caught up."""
    assert api.until(lambda status: status["fitted"] or status["error"])["error"] == ""
    page.reload()
    while shown_row(page) >= 0 and not page.locator("#guess").count():
        press(page, "u", f"Saved: row {shown_row(page) + 1} is unsure")


def finish(page):
    go(page, "p")
    press(page, "f", "Download the labelled table")
    look(page)
    with page.expect_download() as download:
        page.keyboard.press("d")
    return pd.read_csv(download.value.path())


def test_from_no_labels_to_a_labelled_table_of_text(page, tmp_path):
    X, y = messages(240)
    table = X.assign(note=MARKUP, ticket=[f"T-{row}" for row in range(240)])
    setting = (
        tmp_path,
        table,
        'type = "AgreementEnsemble"\nagents = [{ type = "LogisticClassifier" }]',
    )
    with label_in(*setting, "--target", "team", "--column", "message=text", serve=served) as api:
        written = (tmp_path / "table.csv").read_bytes()
        page.goto(api.address)
        first = shown_row(page)
        expect(page.locator("#row")).to_contain_text(MARKUP)
        assert not api("status")["fitted"]
        look(page)
        page.keyboard.type("first")
        press(page, "Enter", f"Saved: row {first + 1} is first")

        # One class is too few to fit.
        go(page, "p")
        press(page, "f", "The fit failed")
        look(page)
        go(page, "l")
        press(page, "z", f"Undone: row {first + 1} is first")
        expect(page.locator("#row")).to_have_attribute("data-row-number", str(first + 1))
        go(page, "c")
        press(page, "j Enter", "Rename first")
        page.get_by_label("New name").fill(NAMES[0])
        press(page, "Enter", "first is now billing")
        for name in NAMES[1:]:
            api("add_class", label=name)
        go(page, "l")
        press(page, str(1 + y[first]), f"Saved: row {first + 1} is {NAMES[y[first]]}")

        api.answer(NAMES[y], 30)
        api("choose", only_random=True)
        api.answer(NAMES[y], 30)
        api("choose", only_random=False)
        api.until(lambda status: status["estimate"])
        expect(page.locator("#failure")).to_be_hidden()
        to_a_guess(page, api)
        press(page, "w", "The nearest labelled rows")
        assert page.locator("#row mark").count()
        look(page)

        go(page, "b")
        page.keyboard.press("/")
        page.keyboard.type("refund")
        expect(page.locator(".rows li").filter(has_not_text="refund")).to_have_count(0)
        found = page.locator(".rows li").count()
        press(page, "Escape m", "Where message contains")
        press(page, "1", "Saved: a rule for billing")
        look(page)
        press(page, "j Space s", f"Label {found - 1} rows as")
        press(page, "1", f"Saved: {found - 1} rows")
        expect(page.locator(".rows li")).to_have_count(1)
        page.get_by_label("Search").fill("")
        page.get_by_label("Guess").select_option(NAMES[2])
        # Only the list for that guess comes ticked, and not the one that may be shown before it.
        expect(page.locator(".rows li:has(:checked) .chip").first).to_contain_text(NAMES[2])
        press(page, "Escape a j Space", "Confirm 1 row as guessed")
        press(page, "y", "Saved: 1 row")

        go(page, "r")
        look(page)
        press(page, "j Enter 2", f"is {NAMES[1]}")
        expect(page.locator(".rows .chip").first).to_have_text(NAMES[1])
        press(page, "z", "Undone")
        expect(page.locator(".rows .chip").first).to_have_text(NAMES[2])
        result = finish(page)
        expect(page.locator("main h2").first).to_contain_text("Expect about")
        assert (result.team.str.lstrip("'") == NAMES[y]).mean() > 0.9
        assert set(result.team) == {"billing", "'=delivery", NAMES[2]}
        assert result.message.equals(table.message.astype(result.message.dtype))
        n = 61 + found
        assert (result.label_source == "given").sum() == n
        model = genens.load_model(tmp_path / "out/model.genens")
        assert model.rules == [genens.Rule("message", contains="refund", label="billing")]
        assert api.request("result/report.html")[0] == 200

        go(page, "l")
        page.route("**/api/status", lambda _: None)
        api.process.kill()
        press(page, "1", "Not confirmed")
        expect(page.locator("#gone")).to_contain_text("nothing is being saved")
        look(page)
    assert (tmp_path / "table.csv").read_bytes() == written
    with label_in(tmp_path, table[::-1], setting[2], "--target", "team") as api:
        assert api("status")["counts"]["labelled"] == n
        card = api("find", search={"among": "labelled"}, start=n - 1)["cards"][0]
        assert (card["row"], card["label"]) == (239 - first, NAMES[y[first]])


def test_a_number_on_a_wide_table(page, tmp_path):
    X = pd.DataFrame(blobs(150, 80)[0]).round(2).add_prefix("sensor_")
    truth = (100 + 10 * X.sensor_0).round(1)
    recipe = 'type = "AgreementRegressor"\nagents = [{ type = "ForestRegressor" }]'
    with label_in(tmp_path, X, recipe, "--target", "price") as api:
        page.emulate_media(color_scheme="dark")
        page.goto(api.address)
        row = shown_row(page)
        assert page.locator("#row .range").count() == 80
        usual = page.locator("#row small").first.inner_text().split()[1::2]
        assert [*map(float, usual)] == pytest.approx([*X.sensor_0.quantile([0.05, 0.95])], abs=0.01)
        page.keyboard.type(str(truth[row]))
        press(page, "Enter", f"Saved: row {row + 1} is")
        api("choose", only_random=True)
        api.answer(truth, 40)
        api("choose", only_random=False)
        api.until(lambda status: status["estimate"])
        to_a_guess(page, api)
        look(page)
        press(page, "w", "Adds to the guess")
        go(page, "b")
        page.get_by_label("Column").select_option("sensor_1")
        page.get_by_label("Test").select_option("above")
        page.get_by_label("Search").fill("3")
        expect(page.locator(".rows input").first).to_be_checked()
        assert page.locator(".rows li").count() <= (X.sensor_1 > 3).sum()
        look(page)
        page.keyboard.press("Escape")
        result = finish(page)
    assert result.price[row] == truth[row]
    assert np.corrcoef(result.price, truth)[0, 1] > 0.8


def test_several_labels_on_images(page, tmp_path):
    pytest.importorskip("transformers")
    table = photos(tmp_path, 45, 0)
    (tmp_path / table.file[44]).write_text("no image")
    truth = [["warm"] if colour == "red" else ["cool"] for colour in table.truth]
    recipe = 'type = "AgreementEnsemble"\nagents = [{ type = "NaiveBayes" }]'
    options = "--target", "warm,cool", "--image-encoder", tiny_image_encoder(tmp_path / "encoder")
    with label_in(tmp_path, table[["file"]], recipe, *options) as api:
        page.goto(api.address)
        row = shown_row(page)
        keys = "1 Enter" if truth[row] == ["warm"] else "2 Enter"
        press(page, keys, f"Saved: row {row + 1} is {truth[row][0]}")
        api.answer(truth, 16)
        api.until(lambda status: status["fitted"] or status["error"])
        to_a_guess(page, api)
        look(page)
        go(page, "b")
        page.get_by_label("Guess").select_option("warm")
        expect(page.locator(".grid input").first).to_be_checked()
        expect(page.locator(".grid img").first).not_to_have_js_property("naturalWidth", 0)
        look(page)
        assert [api.request(f"image/0/{row}")[0] for row in (43, 44, 45)] == [200, 404, 404]
        page.keyboard.press("Escape")
        result = finish(page)
    assert (result.warm == (table.truth == "red")).mean() > 0.85
