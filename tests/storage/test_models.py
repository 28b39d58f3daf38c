import datetime
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from genens import load_model, save_model
from genens.errors import InputError
from genens.storage import container
from genens.stored import stored

X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > 0).astype(int)


@stored("test-holder")
class Holder(BaseEstimator):
    def __init__(self, size=1, device="cpu"):
        self.size = size
        self.device = device

    def fit(self, value, y=None):
        self.value_ = value
        return self


@stored("test-state")
@dataclass(frozen=True)
class State:
    weights: torch.Tensor
    cache: dict = field(init=False, default_factory=dict)


class OwnClassifier(LogisticRegression):
    pass


def double(values):
    return 2 * values


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.genens"


@pytest.fixture
def round_trip(path):
    def run(value, **options):
        save_model(Holder().fit(value), path)
        return load_model(path, **options).value_

    return run


def edit_record(path, name, change):
    contents = container.unpack(path)
    change(next(record for record in contents.document["records"] if record.get("name") == name))
    path.write_bytes(container.pack(contents))


def test_plain_values_keep_their_types(round_trip):
    values = [
        *(None, True, 2**70, 0.1, -0.0, float("nan"), float("-inf"), "é\ud800", b"", b"\0"),
        *(np.float32(0.1), np.float64("nan"), np.int8(-3), np.bool_(True), np.str_("a"), np.str_()),
        *((1, [2]), range(1, 9, 2), slice(None, 3), {1}, {(1, 2): {"ref": 0}, None: 1, 2.5: 2}),
        *(torch.device("cpu"), pd.NA, pd.NaT, pd.Timestamp("2020-01-02"), Decimal("1.10")),
        *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), pd.Interval(0, 1)),
    ]
    assert repr(round_trip(values)) == repr(values)


def test_tensors(round_trip):
    grid = torch.arange(12.0).reshape(3, 4)
    tensors = [grid, grid.T, grid[1], grid[:, :1], grid[0, 0], grid[:0], grid > 3, grid.bfloat16()]
    tensors += [torch.ones(1).expand(5), grid[:1, 1], grid.clone().requires_grad_()]
    torch.testing.assert_close(round_trip(tensors), tensors, rtol=0, atol=0)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.empty((0, 2), dtype=np.uint16),
        np.array(3),
        np.array(["a", "éé"]),
        np.array([["a", None], [1, 2.5]], dtype=object),
        np.array(["2020-01-01"], dtype="datetime64[D]"),
    ],
)
def test_arrays(round_trip, array):
    loaded = round_trip(array)
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable


@pytest.mark.parametrize("cls", [sparse.csr_matrix, sparse.csr_array])
def test_sparse_matrices(round_trip, cls):
    loaded = round_trip(cls(np.eye(2, 3)))
    assert type(loaded) is cls
    assert loaded.toarray().tolist() == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2),
        pd.Index(["a", "a"], name="agent"),
        pd.Index(["a", "b"], dtype=object),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", "y"]),
    ],
)
def test_pandas(round_trip, index):
    columns = {
        "number": [1.5, np.nan],
        "text": ["a", None],
        "object": pd.Series(["a", "b"], dtype=object),
        "nullable": pd.array([1, None]),
        "binned": pd.cut([1, 5], 2),
        0: pd.to_datetime(["2020-01-01", None], utc=True),
    }
    frame = pd.DataFrame(columns).set_axis(index)
    whole, no_rows, no_columns, series = round_trip([frame, frame[:0], frame[[]], frame["text"]])
    pd.testing.assert_frame_equal(whole, frame)
    pd.testing.assert_frame_equal(no_rows, frame[:0])
    pd.testing.assert_frame_equal(no_columns, frame[[]])
    pd.testing.assert_series_equal(series, frame["text"])


def test_a_random_state_goes_on_where_it_stopped(round_trip):
    generator = np.random.RandomState(1)
    generator.normal()
    assert round_trip(generator).normal(size=3).tolist() == generator.normal(size=3).tolist()


def test_a_shared_object_is_stored_once(round_trip, path):
    state = State(torch.ones(10_000))
    state.cache["derived"] = object()
    first, second, weights = round_trip([state, state, state.weights])
    assert first is second
    assert first.weights is weights
    assert first.cache == {}
    assert path.stat().st_size < 42_000


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        CalibratedClassifierCV(SVC(), cv=2),
        RandomForestClassifier(3, random_state=0),
        HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(StandardScaler(), SelectKBest(k=2), KNeighborsClassifier()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_estimators(round_trip, estimator):
    fitted = clone(estimator).fit(X, y)
    method = "predict_proba" if hasattr(fitted, "predict_proba") else "decision_function"
    np.testing.assert_array_equal(
        getattr(round_trip(fitted), method)(X), getattr(fitted, method)(X)
    )


def test_a_pipeline_may_end_in_a_genens_estimator(path):
    save_model(make_pipeline(StandardScaler(), Holder()).fit(X), path)
    np.testing.assert_allclose(load_model(path)[-1].value_, (X - X.mean(0)) / X.std(0))


def test_code_comes_only_from_functions(round_trip):
    pipeline = make_pipeline(FunctionTransformer(double), OwnClassifier()).fit(X, y)
    with pytest.raises(InputError, match=r"functions=\[OwnClassifier, double\].*--code"):
        round_trip([double, pipeline])
    function, loaded = round_trip([double, pipeline], functions=[double, OwnClassifier])
    assert function is double
    assert type(loaded[-1]) is OwnClassifier
    np.testing.assert_array_equal(loaded.predict_proba(X), pipeline.predict_proba(X))


def test_the_module_of_a_function_is_never_imported(round_trip, tmp_path, monkeypatch):
    (tmp_path / "own_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(double, "__module__", "own_module")
    assert round_trip(FunctionTransformer(double), functions=[double]).func is double
    assert "own_module" not in sys.modules


def test_a_library_function_that_opens_files_is_not_trusted(round_trip):
    with pytest.raises(InputError, match=r"functions=\[load\]"):
        round_trip(FunctionTransformer(np.load))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([object()], r"Holder\.value_: it holds a object"),
        (namedtuple("Pair", "a b")(1, 2), "holds a Pair"),
        (Holder().fit, "holds a method"),
        (lambda: 0, "define it with def"),
        (FunctionTransformer(lambda x: x), "define it with def"),
        ([type("Twin", (), {}), type("Twin", (), {})], "two functions or classes named Twin"),
        (BaggingClassifier(Holder().fit(torch.ones(1))), "Cannot save BaggingClassifier"),
    ],
)
def test_what_cannot_be_saved_leaves_the_earlier_file(path, value, message):
    path.write_bytes(b"earlier")
    with pytest.raises(InputError, match=message):
        save_model(Holder().fit(value), path)
    assert path.read_bytes() == b"earlier"


def test_a_cycle_an_unfitted_model_and_swapped_arguments_are_refused(path):
    model = Holder()
    with pytest.raises(InputError, match="not fitted"):
        save_model(model, path)
    with pytest.raises(InputError, match="contains itself"):
        save_model(model.fit([model]), path)
    with pytest.raises(InputError, match="estimator and then a path"):
        save_model(path, model)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a genens model"),
        (lambda content: b"a,b\n1,2\n3,4\n", "not a genens model"),
        (lambda content: content[:-5], "cut short"),
        (lambda content: content[:-1] + b"!", "checksum"),
        (lambda content: safetensors.torch.save({"a": torch.ones(1)}), "not a genens model"),
    ],
)
def test_damaged_and_foreign_files(path, damage, message):
    save_model(Holder().fit(torch.ones(3)), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_a_missing_file(path):
    with pytest.raises(InputError, match="No such file"):
        load_model(path)


def test_a_newer_file_is_refused(path, monkeypatch):
    with monkeypatch.context() as next_release:
        next_release.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        save_model(Holder().fit(torch.tensor(1)), path)
    with pytest.raises(InputError, match="Upgrade genens"):
        load_model(path)


def test_a_parameter_that_the_file_lacks_takes_its_default(path):
    save_model(Holder(size=5).fit(0), path)
    assert load_model(path).size == 5
    edit_record(path, "test-holder", lambda record: record["arguments"].pop("size"))
    assert load_model(path).size == 1


def test_a_class_from_a_later_release_is_named(path):
    save_model(Holder().fit(0), path)
    edit_record(path, "test-holder", lambda record: record.update(name="future"))
    with pytest.raises(InputError, match="'future'"):
        load_model(path)


@pytest.mark.parametrize(
    ("saved", "given", "expected"),
    [("cuda:99", None, "cpu"), ("cpu:0", None, "cpu:0"), ("cpu", "cpu:0", "cpu:0")],
)
def test_device(path, saved, given, expected):
    save_model(Holder(device=saved).fit(Holder(device=saved)), path)
    model = load_model(path, device=given)
    assert model.device == model.value_.device == expected


def test_an_absent_device_is_refused(round_trip):
    with pytest.raises(InputError, match="no CUDA device 'cuda:99'"):
        round_trip(0, device="cuda:99")
