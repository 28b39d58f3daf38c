"""Whatever is saved comes back the same, and no damage goes unnoticed."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn.base import clone

from genens import InputError, NaiveBayes, load_model, save_model
from genens.storage import container
from genens.storage.models import decode, encode
from models.student_t import student_t
from tests.estimators import every_estimator, name_of, small_network
from tests.tables import BASE_X, BASE_Y

KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.dates()
LEAVES = (
    KEYS
    | st.floats()
    | st.decimals()
    | st.datetimes().map(lambda moment: moment.replace(fold=0))
    | st.slices(5)
    | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    | arrays.arrays(np.float32, arrays.array_shapes(min_side=0, max_side=3)).map(torch.from_numpy)
    | st.lists(st.text(), max_size=3).map(pd.Series)
    | st.lists(st.integers(0, 3), max_size=4).map(pd.Categorical)
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


def described(value):
    """Types and exact contents, in a form that == compares even where there is a NaN."""
    if isinstance(value, dict):
        return dict, [described(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    if isinstance(value, torch.Tensor):
        return torch.Tensor, described(value.numpy())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, pd.Series | pd.Categorical):
        return type(value), value.dtype, list(value)
    return type(value), repr(value)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "model.genens"


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(value=VALUES)
def test_nested_values_come_back_the_same(path, value):
    path.write_bytes(container.pack(encode(value)))
    assert described(decode(container.unpack(path), [], None)) == described(value)


def random_table(rng):
    n_rows, n_classes = rng.integers(30, 50), rng.integers(2, 4)
    truth = np.arange(n_rows) % n_classes
    columns = {
        "count": pd.array(rng.poisson(1 + 3 * truth)),
        "word": rng.choice(["=a", "é", "NA"], n_rows),
        "level": pd.Categorical(rng.integers(3, size=n_rows)),
        "flag": pd.array(rng.random(n_rows) < 0.5),
        "day": pd.date_range("2020-01-01", periods=n_rows),
        "id": [f"row-{row}" for row in range(n_rows)],
    }
    X = pd.DataFrame({name: cells for name, cells in columns.items() if rng.random() < 0.6})
    X = X.assign(size=rng.normal(truth) * 10.0 ** rng.integers(-3, 4), mass=rng.normal(-truth))
    names = [np.array(["a", "<b>", "ç"]), np.array([7, 0, 2**40])][rng.integers(2)]
    y = pd.Series(names[truth], dtype=object).where(np.arange(n_rows) < 18, None)
    return X.mask(rng.random(X.shape) < 0.05), y


@pytest.mark.parametrize(
    ("seed", "estimator"),
    list(enumerate(every_estimator())),
    ids=lambda each: str(each) if isinstance(each, int) else name_of(each),
)
def test_a_model_of_a_random_table_predicts_the_same(path, seed, estimator):
    X, y = random_table(np.random.default_rng(seed))
    model = clone(estimator).set_params(random_state=seed).fit(X, y)
    save_model(model, path)
    loaded = load_model(path, functions=[student_t, small_network])
    for method in ("predict", "predict_proba"):
        expected = getattr(model, method)(X[::-1])
        np.testing.assert_array_equal(getattr(loaded, method)(X[::-1]), expected, strict=True)


def test_a_cut_or_a_flipped_bit_is_refused_or_changes_nothing(path):
    model, rng = NaiveBayes().fit(BASE_X, BASE_Y), np.random.default_rng(0)
    save_model(model, path)
    whole, refused = path.read_bytes(), 0
    for at in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:at])
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            loaded = load_model(path)
        except InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict_proba(BASE_X), model.predict_proba(BASE_X))
    assert refused > 143
