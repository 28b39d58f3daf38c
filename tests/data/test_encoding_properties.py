"""Random tables in every dtype and container, against a plain pandas calculation."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from genens import InputError, NaiveBayes
from genens.data.devices import CPU
from genens.data.schema import Schema
from genens.data.tasks import classification_task

SEEDS = range(15)
N_ROWS = 40
NUMBERS = ["float64", "float32", "Float64", "double[pyarrow]", "Sparse[float]", object, "string"]
WHOLE = ["Int64", "UInt8", "int32[pyarrow]", object]
WORDS = [object, "string", "category", pd.ArrowDtype(pa.string())]
BOOLEANS = ["boolean", "bool[pyarrow]", object, "category"]
DATES = ["datetime64[s]", "timestamp[ms][pyarrow]", "date32[pyarrow]", object]
DURATIONS = ["timedelta64[s]", "duration[s][pyarrow]", object]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_column(rng):
    """Return cells in some dtype, and the floats or words that they stand for; None if unused."""
    whole, gaps = pd.Series(rng.integers(2, 60, N_ROWS)), rng.random(N_ROWS) < 0.15
    words = pd.Series(rng.choice(["red", "dark green", "né", "B"], N_ROWS))
    coded = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    values, dtypes, plain = pick(
        rng,
        [
            (whole / 4, NUMBERS, whole / 4),
            (whole, WHOLE, whole * 1.0),
            (whole.map(Decimal) / 4, [object, pd.ArrowDtype(pa.decimal128(6, 2))], whole / 4),
            (words, [*WORDS, coded], words),
            (whole % 3, ["category"], (whole % 3).astype(str)),
            (whole > 30, BOOLEANS, (whole > 30).astype(str)),
            (pd.to_timedelta(whole, unit="s"), DURATIONS, whole * 1.0),
            (pd.to_datetime(whole, unit="D"), DATES, None),
        ],
    )
    dtype = pick(rng, dtypes)
    blank = pick(rng, [None, np.nan, pd.NA]) if dtype is object else None
    cells = pd.Series(np.where(gaps, blank, values.astype(object)), dtype=object)
    cells = (
        pd.Series(cells.tolist(), dtype=dtype)
        if dtype != "Sparse[float]"
        else values.mask(gaps).astype(dtype)
    )
    return cells, None if plain is None else plain.mask(gaps)


def random_table(seed):
    rng = np.random.default_rng(seed)
    columns = [random_column(rng) for _ in range(9)]
    X = pd.DataFrame(dict(enumerate(cells for cells, _ in columns)))
    X.columns = pick(
        rng,
        [
            [f"col {at}" for at in range(9)],
            [10 * at + 1 for at in range(9)],
            ["a", "A", " a", 3, 4.5, ("t", 1), None, "", "ü"],
            pd.MultiIndex.from_product([list("abc"), range(3)]),
        ],
    )
    X.index = pick(
        rng, [rng.permutation(N_ROWS), ["same"] * N_ROWS, pd.date_range("2020", periods=N_ROWS)]
    )
    return X, [plain for _, plain in columns if plain is not None], rng


def assert_encodes(table, plain):
    numbers = [column for column in plain if column.dtype == float]
    words = [pd.Categorical(column).codes + 1 for column in plain if column.dtype != float]
    np.testing.assert_array_equal(table.numeric.T, np.reshape(numbers, (-1, N_ROWS)))
    np.testing.assert_array_equal(table.codes.T, np.reshape(words, (-1, N_ROWS)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_encodes_as_pandas_says_in_any_order_and_container(seed):
    X, plain, rng = random_table(seed)
    untouched, schema = X.copy(deep=True), Schema.fit(X)
    shuffled = X.iloc[:, rng.permutation(9)]
    cells = X.astype(object).to_numpy()
    for form in (X, shuffled, X.astype(object), cells, cells.tolist()):
        assert_encodes(schema.encode(form, CPU), plain)
    pd.testing.assert_frame_equal(X, untouched)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_row_encodes_alone_as_it_does_among_others(seed):
    X, _, rng = random_table(seed)
    schema, row = Schema.fit(X), rng.integers(N_ROWS, size=1)
    alone, among = schema.encode(X.iloc[row], CPU), schema.encode(X, CPU).take(row)
    np.testing.assert_array_equal(alone.numeric, among.numeric)
    np.testing.assert_array_equal(alone.codes, among.codes)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "form",
    [
        read_only,
        np.asfortranarray,
        np.float32,
        np.int16,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(str),
        lambda X: X[::-1].copy()[::-1],
        lambda X: pa.table(list(X.T), list("abc")),
    ],
)
def test_every_form_of_an_array_gives_one_model(form):
    X, y = np.random.default_rng(0).integers(50, size=(30, 3)) * 1.0, np.arange(30) % 2
    given = form(X)
    before = pickle.dumps(np.asarray(given))
    found = NaiveBayes().fit(given, y).predict_proba(given)
    np.testing.assert_array_equal(found, NaiveBayes().fit(X, y).predict_proba(X))
    assert pickle.dumps(np.asarray(given)) == before


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_every_sparse_format_gives_one_block_and_stays_as_it_was(kind, layout, dtype):
    rng = np.random.default_rng(0)
    # Indices out of order and repeated, and stored zeros.
    values, columns = rng.integers(4, size=60).astype(dtype), rng.integers(7, size=60)
    expected = np.zeros((12, 7))
    np.add.at(expected, (np.arange(60) // 5, columns), values)
    X = kind((values, columns, np.arange(13) * 5), shape=(12, 7)).asformat(layout)
    before = pickle.dumps(X)
    block = Schema.fit(X).encode(X, CPU).numeric
    np.testing.assert_array_equal(block.toarray(), expected, strict=True)
    assert block.has_canonical_format
    assert pickle.dumps(X) == before


def test_sparse_columns_with_names_are_matched_by_name():
    dense = pd.DataFrame(np.random.default_rng(0).poisson(1, (20, 3)), columns=list("abc"))
    X = dense.astype(pd.SparseDtype(int, 0))
    schema = Schema.fit(X)
    for form in (X.iloc[:, ::-1], dense.iloc[:, ::-1].assign(more="word")):
        np.testing.assert_array_equal(schema.encode(form, CPU).numeric.toarray(), dense)
    np.testing.assert_array_equal(Schema.fit(dense).encode(X, CPU).numeric, dense)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "two columns named '1'"),
        ([[1, 2], [3]], "rows of one length"),
        ([1, 2], "Reshape"),
        (np.zeros((2, 2, 2)), "must be a table"),
        (pd.DataFrame({"z": [1j, 2]}), "Complex"),
    ],
)
def test_what_is_no_table_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        Schema.fit(X)


def test_a_column_is_never_taken_for_another():
    X = pd.DataFrame([[1.5, 2.5], [3.5, 5.5]])
    with pytest.raises(InputError, match="out of order"):
        Schema.fit(X).encode(X[[1, 0]], CPU)
    X.columns = ["x", "X"]
    with pytest.raises(InputError, match=r"'X'.* is missing\.$"):
        Schema.fit(X).encode(X[["x"]], CPU)


def test_booleans_are_found_as_numbers():
    X = pd.DataFrame({"member": [True, False, True]})
    assert Schema.fit(X).encode(X * 1.0, CPU).codes[:, 0].tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("classes", "dtypes"),
    [
        ([0, 7, -3, 2**60 + 1], [object, "Int64", "int64[pyarrow]", "category"]),
        ([0.0, 2.0, 5.0], [object, "float32", "Float64", "category"]),
        (["b", "a", "nan", "É"], WORDS),
        ([True, False], BOOLEANS),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_targets_come_back_through_the_classes(classes, dtypes, seed):
    rng = np.random.default_rng(seed)
    labels = [*classes, *(pick(rng, [*classes, None]) for _ in range(20)), None]
    known = np.array([label is not None for label in labels])
    forms = [pd.Series(labels, dtype=dtype) for dtype in dtypes]
    forms += [form.array for form in forms] + [form.to_frame() for form in forms]
    for y in (*forms, labels, [-1 if label is None else label for label in labels]):
        task = classification_task(y, -1)
        scores = task.probabilities(task.encode(y, -1)[0])
        assert task.classes.tolist() == sorted(classes)
        np.testing.assert_array_equal(scores.sum(1), known)
        assert task.decide(scores)[known].tolist() == [one for one in labels if one is not None]
