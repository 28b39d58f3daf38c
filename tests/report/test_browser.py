import numpy as np
import pandas as pd
import pytest

from genens.cli import main
from tests.report.browser import CHROMIUM, chromium, opened
from tests.studies.made_up import awkward

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

CLASSES = np.array(["$x^$", "<script>document.title='run'</script>", "日本語" + "long" * 40])
RECIPE = """
type = "AgreementEnsemble"
schedule = { type = "Rounds", folds = 3 }
agents = [{ type = "NaiveBayes" }, { type = "GaussianDiscriminant" }]
"""
REGRESSOR = """
type = "AgreementRegressor"
agents = [{ type = "sklearn.linear_model.Ridge", name = "<img>$x^$" }, { type = "sklearn.svm.SVR" }]
"""
PAGES = ["report.html", "diversity.html", "number/report.html", "number/diversity.html"]
FIGURES = """() => [...document.querySelectorAll("figure")].map(figure => {
    const drawing = figure.querySelector("svg");
    const marks = [...drawing.querySelectorAll("path, use, image")].filter(
        mark => mark.getBoundingClientRect().width > 0);
    const {width, height} = drawing.getBoundingClientRect();
    return {width, height, marks: marks.length, words: drawing.querySelectorAll("text").length};
})"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    truth = np.arange(150) % 3
    points = np.random.default_rng(0).normal(truth[:, None], 1, (150, 3))
    table = pd.DataFrame(points, columns=["a", "b" * 200, "<img src=missing.png>"])
    table["kind"] = np.where(np.arange(150) < 45, CLASSES[truth], None)
    data, recipe, model = (str(folder / name) for name in ("data.csv", "r.toml", "model.genens"))
    table.to_csv(data, index=False)
    (folder / "r.toml").write_text(RECIPE)
    assert main(["fit", data, "--target", "kind", "--recipe", recipe, "--out", str(folder)]) == 0
    assert main(["diversity", model, data, "--out", str(folder / "diversity.html")]) == 0
    table[CLASSES[0]] = np.where(np.arange(150) < 45, 1e7 * points[:, 0], np.nan)
    table.drop(columns="kind").to_csv(data, index=False)
    (folder / "r.toml").write_text(REGRESSOR)
    out = folder / "number"
    assert not main(["fit", data, "--target", CLASSES[0], "--recipe", recipe, "--out", str(out)])
    assert not main(["diversity", f"{out}/model.genens", data, "--out", f"{out}/diversity.html"])
    awkward().report(folder / "study")
    return folder


@pytest.mark.parametrize("report", [*PAGES, "study/report.html"])
def test_a_report_is_drawn_offline_and_fits_the_screen(browser, folder, report):
    with opened(browser, folder / report, 1280) as (page, requests):
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            figures = page.evaluate(FIGURES)
            assert len(figures) >= 4
            for figure in figures:
                assert min(figure["width"], figure["height"]) > 50
                assert min(figure["marks"], figure["words"]) >= 3
            assert page.evaluate(OVERFLOW) == 0
        assert requests == []
        assert page.locator("script, img").count() == 0


def test_the_checks_notice_a_faulty_page(browser, tmp_path):
    (tmp_path / "bad.html").write_text('<img src="missing.png"><p style="width: 900px">wide')
    with opened(browser, tmp_path / "bad.html", 360) as (page, requests):
        assert requests == [(tmp_path / "missing.png").as_uri()]
        assert page.evaluate(OVERFLOW) > 500
