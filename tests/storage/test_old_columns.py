"""Models of formats 1 and 2 read tables as they did."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genens
from genens.data.notation import RawCells
from genens.storage.container import unpack
from genens.storage.models import decode

pytestmark = pytest.mark.filterwarnings("ignore::genens.TableWarning")
RELEASED = Path(__file__).parents[1] / "released"
TABLE = pd.read_csv(RELEASED / "tables" / "mixed.csv").drop(columns="target")


def first_of(model, kind):
    return next(column for column in model.schema_.columns if column.kind == kind)


def probabilities(model, data):
    return genens.predict_table(model, data).filter(like="p_").to_numpy()


@pytest.fixture(params=["as released", "saved again"])
def first(request, tmp_path):
    model = genens.load_model(RELEASED / "fit-1-1" / "model.genens")
    if request.param == "saved again":
        genens.save_model(model, tmp_path / "m.genens")
        model = genens.load_model(tmp_path / "m.genens")
    name = first_of(model, "numeric").name
    return model, name, TABLE.assign(**{name: np.arange(len(TABLE)) % 3})


def test_the_first_version_gets_the_counts_that_parquet_stores(first, tmp_path):
    model, name, counts = first
    counts.astype({name: "m8[ms]"}).to_parquet(tmp_path / "t.parquet")
    assert np.array_equal(
        probabilities(model, tmp_path / "t.parquet"), probabilities(model, counts)
    )


def test_the_first_version_gets_the_dates_of_arff_as_written(first, tmp_path):
    model, name, counts = first
    kinds = {one: "real" if counts[one].dtype.kind in "if" else "string" for one in counts}
    lines = [f"@attribute {one} {kind}" for one, kind in (kinds | {name: 'date "H"'}).items()]
    rows = counts.to_csv(index=False, header=False, na_rep="?")
    (tmp_path / "t.arff").write_text("\n".join(["@relation r", *lines, "@data", rows]))
    assert np.array_equal(probabilities(model, tmp_path / "t.arff"), probabilities(model, counts))


def test_the_first_version_takes_polars_as_one_array(first):
    model, name, counts = first
    numbers = counts.assign(**{one: 0.5 for one in counts if counts[one].dtype.kind not in "if"})
    days = pl.from_pandas(numbers).with_columns(pl.col(name).cast(pl.Date))
    np.testing.assert_array_equal(model.predict_proba(days), model.predict_proba(numbers))


def test_the_notations_of_a_file_join_the_columns():
    contents = unpack(RELEASED / "fit-2-1" / "model.genens")
    plain = genens.load_model(RELEASED / "fit-2-1" / "model.genens")
    number, word = (first_of(plain, kind).name for kind in ("numeric", "categorical"))
    origin = contents.document["origin"]
    origin["unlabeled_marker"] = "todo"
    origin["notations"][number] |= {"decimal": ",", "unit": "kg"}
    origin["notations"][word] |= {"kind": "mixed", "decimal": ",", "kept": ["NA"]}
    model = decode(contents, (), None)
    assert model.origin_.unlabeled_marker == "todo"
    numbers = first_of(model, "numeric").numbers(RawCells("x", pd.Series(["1.234 kg", "5"])))
    assert numbers.tolist() == [1234, 5]
    cells = RawCells("x", pd.Series(["1,5", "NA", "null", "-", "more"]))
    read = first_of(model, "categorical").notation.read(cells)
    assert read.fillna("").tolist() == ["1.5", "NA", "", "", "more"]


@pytest.mark.parametrize("folder", ["fit-1-1", "fit-2-1"])
def test_in_python_one_columns_decimal_mark_does_not_settle_anothers(folder):
    model = genens.load_model(RELEASED / folder / "model.genens")
    written, meant = TABLE.assign(length="1,234", heat="0,5"), TABLE.assign(length=1234, heat=0.5)
    assert np.array_equal(model.predict_proba(written), model.predict_proba(meant))
