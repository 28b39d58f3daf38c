"""What a saved model, a distilled one, a summary and a report do not give away."""

import warnings

import numpy as np
import pandas as pd
import pytest

import genens
from genens.data.hashes import Lookup, hashed, pooled_quantiles
from genens.data.wording import TableNote
from genens.ensembles import distilled
from genens.storage import container
from genens.storage.models import model_bytes
from genens.storage.privacy import without_cells
from tests.released import examples
from tests.released.make_files import HERE, TABLES
from tests.storage.planted import found_in, planted_table

TABLE, SECRETS = planted_table()
X, Y = TABLE.drop(columns="team"), TABLE.team.replace("", None)


def saved_and_loaded(model, folder):
    genens.save_model(model, folder / "again.genens")
    return genens.load_model(folder / "again.genens", functions=examples.FUNCTIONS)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    TABLE.to_csv(folder / "table.csv", index=False)
    members = [
        genens.Member("words", genens.KernelClassifier(), view=genens.WordView()),
        genens.Member("ranks", genens.LogisticClassifier(), view=genens.RankView()),
    ]
    recipe = genens.AgreementEnsemble(members, column_kinds={"day": "date"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distilled, "_SPARSE_STEPS", 5)
        result = genens.fit_table(folder / "table.csv", "team", recipe=recipe, distill=True)
    result.save(folder)
    return result, folder


@pytest.mark.parametrize("name", ["model.genens", "small.genens", "summary.json", "report.html"])
def test_no_planted_string_is_written(fitted, name):
    assert len(found_in((fitted[1] / "table.csv").read_bytes(), SECRETS)) == 50
    assert found_in((fitted[1] / name).read_bytes(), SECRETS) == []


@pytest.mark.parametrize("name", ["model.genens", "small.genens"])
def test_no_number_of_a_single_row_is_written(fitted, name):
    cells = pd.concat([TABLE.amount, TABLE.weight]).drop_duplicates(keep=False)
    numbers = pd.to_numeric(cells, errors="coerce").dropna().to_numpy()
    contents = container.unpack(fitted[1] / name)
    held = b"".join(map(container.as_bytes, contents.tensors.values()))
    listed = [part for one in contents.document["records"] for part in one.get("parts", ())]
    assert [one for one in numbers if one.tobytes() in held] == []
    assert {part for part in listed if type(part) is float}.isdisjoint(numbers)


def test_a_note_gives_the_place_and_only_python_gets_the_cell(fitted):
    result, folder = fitted
    row = int(TABLE.weight.str.contains("@").argmax())
    assert f"line {row + 2}, column 'weight': the cell is" in (folder / "summary.json").read_text()
    assert TABLE.weight[row] in " ".join(result.summary["reader_notes"])


@pytest.mark.parametrize("cell", ["bob's", "a \"b\" 'c'", "back\\", "x' in row 3"])
def test_a_cell_is_left_out_however_it_is_quoted(cell):
    note = TableNote.WORD(fault=f"ann's.csv, line 2, column 'a': {cell!r} is no number")
    assert without_cells(note).values == {
        "fault": "ann's.csv, line 2, column 'a': the cell is no number"
    }


def test_titles_and_unclear_dates_are_not_quoted():
    title = without_cells(TableNote.TITLE_SKIPPED(titles="'For ann@example.com'"))
    assert title == "Text above the table was skipped."
    rows = pd.DataFrame({"day": ["01/02/1987", "03/04/1990"] * 15, "size": np.sin(range(30))})
    model = genens.NaiveBayes().fit(rows, [0, 1] * 15)
    assert "'01/02/1987' may be" in model.columns_.note["day"]
    assert b"1987' may be" not in model_bytes(model)


def test_a_saved_model_answers_as_before_and_saves_the_same(fitted):
    result, folder = fitted
    for model, name in [(result.model, "model.genens"), (result.small, "small.genens")]:
        loaded = genens.load_model(folder / name)
        with warnings.catch_warnings(action="error"):  # The strays of the fit are no news.
            np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert model_bytes(model) == (folder / name).read_bytes()
        np.testing.assert_array_equal(
            saved_and_loaded(loaded, folder).predict_proba(X), model.predict_proba(X)
        )


def test_a_distilled_model_knows_no_row(fitted):
    held = (fitted[1] / "small.genens").read_bytes()
    prints = fitted[0].model.evaluation_.labeled_fingerprints
    assert not any(one.tobytes() in held for one in prints)
    assert prints.tobytes() in (fitted[1] / "model.genens").read_bytes()


def test_a_hashed_category_is_found_in_its_other_spellings(tmp_path):
    rows = pd.DataFrame(
        {"pack": ["1 kg"] * 5 + ["2 kg"] * 4 + ["7 kg"], "who": ["Ann"] * 5 + ["Bo"] * 4 + ["07"]}
    )
    kinds = dict.fromkeys(rows, "categorical")
    model = saved_and_loaded(genens.NaiveBayes(column_kinds=kinds).fit(rows, [0, 1] * 5), tmp_path)
    named = [[one for one in own if one[0] != "#"] for own in model.schema_.layout.categories]
    assert named == [["1 kg"], ["Ann"]]
    later = pd.DataFrame({"pack": [7, 2, 1, 3], "who": ["BO", "7", "ann", "Cy"]})
    assert model.encode(later).codes.T.tolist() == [[3, 2, 1, 0], [3, 1, 2, 0]]


@pytest.mark.parametrize(
    "model",
    [
        genens.NaiveBayes(inference=genens.SVI(guide="mean-field", max_steps=2)),
        genens.VariationalAgent(examples.unit_cells, max_iter=2),
    ],
)
def test_a_posterior_and_a_program_hold_no_rare_category(model):
    model.fit(X[["plan", "weight"]], Y)
    assert found_in(model_bytes(model), SECRETS) == []


def test_a_check_does_not_name_a_rare_category():
    plan = np.array(["ann@example.com"] * 4 + ["basic"] * 1996)
    y = np.where(np.arange(2000) < 20, np.arange(2000) % 2, -1)
    (message,) = genens.NaiveBayes().fit(pd.DataFrame({"plan": plan}), y).checks_.message
    assert "'plan' is a rare value in 20% of the labelled rows" in message


def test_a_card_number_among_amounts_is_missing():
    amounts = np.r_[4111111111111111, np.arange(29.0)]
    model = genens.NaiveBayes().fit(pd.DataFrame({"paid": amounts}), np.arange(30) % 2)
    np.testing.assert_array_equal(model.encode(amounts[:3, None]).numeric.T, [[np.nan, 0, 1]])
    assert "row 0" in model.columns_.note["paid"]
    wealth = pd.DataFrame({"gdp": np.geomspace(1e8, 2e13, 30).round()})
    assert not np.isnan(model.fit(wealth, np.arange(30) % 2).encode(wealth).numeric).any()


@pytest.mark.parametrize("version", [2, 3])
def test_an_old_file_is_hashed_when_it_is_saved_again(version, tmp_path):
    path = HERE / f"models-{version}" / "MLP-text.genens"
    old, rows = genens.load_model(path), examples.read_input(TABLES, "texts")[0]
    new = saved_and_loaded(old, tmp_path)
    np.testing.assert_array_equal(new.predict_proba(rows), old.predict_proba(rows))
    rare = [word for word in old.schema_.view.parts["topic"].base.words.words if len(word) > 10]
    assert found_in(path.read_bytes(), rare) == rare != []
    assert found_in(model_bytes(new), rare) == []


def test_a_model_without_a_profile_has_all_of_its_categories_hashed(tmp_path):
    old = genens.load_model(HERE / "models-1" / "NaiveBayes.genens")
    new, rows = saved_and_loaded(old, tmp_path), examples.read_input(TABLES, "mixed")[0]
    assert {one[0] for own in new.schema_.layout.categories for one in own} == {"#"}
    np.testing.assert_array_equal(new.predict_proba(rows), old.predict_proba(rows))


def test_the_hash_is_fixed_and_finds_its_cell():
    assert hashed("ann", "0123abcd") == "#0123abcd:7af962524485d714"
    lookup = Lookup.of(["plain", hashed("ann", "0123abcd"), hashed("bo", "ffffffff")])
    assert [lookup[cell] for cell in ("plain", "ann", "bo", "cy")] == [1, 2, 3, 0]


def test_pooled_quantiles_by_hand():
    numbers = np.array([1, 2, 3, 4, 10, np.nan, *[20] * 5, 30, 70])
    assert pooled_quantiles(numbers, np.array([0, 0.4, 0.5, 1])).tolist() == [4, 4, 20, 32]
