"""The same cells give the same model, and the same answers, from every container."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genens
from genens.data.columns import KINDS, TextEncoder
from genens.data.devices import CPU
from genens.data.wording import TableNote

pytestmark = pytest.mark.filterwarnings("ignore::genens.TableWarning")
N_ROWS = 48
AT = np.arange(N_ROWS)
Y = np.where(AT < 30, np.array(["no", "yes"])[AT % 2], "")
INCOME = 20_000 + 30_000 * (AT % 2) + 997 * (AT * 7 % N_ROWS)
DAYS = pd.Timestamp("2021-01-13") + pd.to_timedelta(AT * 11 % 47 * 9, "D")
# Each column as people write it, and as a program would store it.
COLUMNS = {
    "income": ([f"{one:,}" for one in INCOME], INCOME),
    "mass": ([f"{40 + one % 17} kg" for one in AT], 40 + AT % 17),
    "price": ([f"${1000 + one * 37.25:,.2f}" for one in AT], 1000 + AT * 37.25),
    "share": ([f"{one % 9 * 5}%" for one in AT], AT % 9 * 5 / 100),
    "gaps": (
        ["N/A" if one % 5 == 0 else f"{one}.5" for one in AT],
        np.where(AT % 5, AT + 0.5, None),
    ),
    "region": 2 * (np.array(["NA", "EU", "APAC"])[AT % 3],),
    "colour": (
        np.array(["red", "null", " blue", "?"])[AT % 4],
        np.array(["red", None, "blue", None])[AT % 4],
    ),
    "zip": 2 * ([f"{one % 4 * 311 + 7:05}" for one in AT],),
    "member": ([str(one % 3 == 0) for one in AT], AT % 3 == 0),
    "seen": (DAYS.strftime("%Y-%m-%d"), DAYS),
    "wait": ([f"{one} days 02:00:00" for one in AT % 7], pd.to_timedelta(AT % 7 * 24 + 2, "h")),
}
WRITTEN, TYPED = (pd.DataFrame({name: pair[at] for name, pair in COLUMNS.items()}) for at in (0, 1))
UNTIDY = WRITTEN.assign(
    rating=["Unrated" if one == 7 else f"{one % 13}.25" for one in AT],
    due=DAYS.strftime("%d/%m/%Y"),
    remark=[f"it was {'good' if one % 2 else 'bad'} on try {one}" for one in AT],
)
EUROPEAN = pd.DataFrame(
    {
        "cost": [f"{1 + one % 7}.{one * 13:03},5" for one in AT],
        "count": [f"{2 + one % 2}.{one * 17:03}" for one in AT],
    }
)


def bayes(X):
    kinds = {"seen": "date", "due": "date", "remark": "text"}
    return genens.NaiveBayes(column_kinds={key: kinds[key] for key in kinds if key in X})


def containers(X, folder):
    X.to_csv(folder / "t.csv", index=False)
    X.to_parquet(folder / "t.parquet")
    # pandas would write a duration to a workbook as a bare number of days.
    X.astype({"wait": str} if "wait" in X else {}).to_excel(folder / "t.xlsx", index=False)
    return [X, X.astype(object), pl.from_pandas(X), *sorted(folder.glob("t.*"))]


@pytest.mark.parametrize("X", [UNTIDY, EUROPEAN, TYPED], ids=["untidy", "European", "typed"])
def test_every_container_gives_one_model(X, tmp_path):
    expected = bayes(X).fit(X, Y)
    proba, tables = expected.predict_proba(X), containers(X.assign(y=Y), tmp_path)
    assert np.array_equal(bayes(X).fit(pl.from_pandas(X), Y).predict_proba(X), proba)
    for table in tables:
        model = genens.fit_table(table, "y", recipe=bayes(X)).model
        pd.testing.assert_frame_equal(model.columns_, expected.columns_)
        np.testing.assert_array_equal(model.predict_proba(X), proba)
        found = genens.predict_table(expected, table)[["p_no", "p_yes"]]
        np.testing.assert_allclose(found, proba, atol=1e-6)


def test_written_cells_are_the_typed_values():
    written, typed = bayes(WRITTEN).fit(WRITTEN, Y), bayes(TYPED).fit(TYPED, Y)
    pd.testing.assert_frame_equal(written.columns_, typed.columns_)
    for name in ("numeric", "codes"):
        expected = getattr(typed.encode(TYPED), name)
        for model, X in (
            (written, WRITTEN),
            (written, TYPED),
            (typed, WRITTEN.drop(columns="mass")),
        ):
            X = X if "mass" in X else X.assign(mass=TYPED["mass"])
            np.testing.assert_allclose(getattr(model.encode(X), name), expected)
    assert written.encode(WRITTEN).numeric[:, 0].tolist() == INCOME.tolist()
    assert written.schema_.columns[5].categories == ("APAC", "EU", "NA")


def test_one_column_settles_the_mark_of_another_and_the_model_keeps_it():
    model = genens.NaiveBayes().fit(EUROPEAN, Y)
    assert model.encode(EUROPEAN[1:2]).numeric.tolist() == [[2013.5, 3017]]
    doubtful = pd.DataFrame({"cost": ["1.500"], "count": ["2,250"]})
    assert model.encode(doubtful).numeric.tolist() == [[1500, 2.25]]
    assert model.encode(doubtful.assign(cost="1.5")).numeric.tolist() == [[1.5, 2250]]


def test_a_new_kind_is_one_row_of_the_table(monkeypatch, tmp_path):
    def initials(found):
        return found.column("initial", TableNote.TEXT(), encoder=TextEncoder(1))

    monkeypatch.setitem(KINDS, "initial", initials)
    WRITTEN.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    options = {"recipe": "naive-bayes", "column_kinds": {"income": "initial"}}
    model = genens.fit_table(tmp_path / "t.csv", "y", **options).model
    assert model.columns_["kind"]["income"] == "initial"
    texts = replace(model.schema_, view=None).encode(WRITTEN, CPU).blocks["texts"]
    assert texts[:, 0].tolist() == [str(one)[0] for one in INCOME]
