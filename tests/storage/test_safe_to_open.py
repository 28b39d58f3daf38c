"""Files whose checksum is right, but which genens did not write that way."""

import io
import json
import sys
from collections import Counter
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from genens import ForestClassifier, InputError, NaiveBayes, load_model, save_model
from genens.storage import container, models
from tests.storage import fuzzing
from tests.tables import BASE_X, BASE_Y, blobs

CALLS = []


def remember(*arguments):
    CALLS.append(arguments)


class Remembering:
    def __init__(self, *arguments):
        remember(*arguments)


@pytest.fixture
def edited(tmp_path):
    def load(change, extra=None, model=None):
        path, model = tmp_path / "model", (model or NaiveBayes()).fit(BASE_X, BASE_Y)
        model.extra_ = extra
        save_model(model, path)
        contents = container.unpack(path)
        change(contents)
        path.write_bytes(container.pack(contents))
        return load_model(path)

    return load


def root(contents):
    return contents.document["records"][-1]


def last(contents, kind):
    return [record for record in contents.document["records"] if record["kind"] == kind][-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda contents: contents.document.update(root=3),
        lambda contents: contents.document.update(root={"ref": 10**6}),
        lambda contents: contents.document.update(records=None),
        lambda contents: root(contents)["attributes"].update(origin_=3),
        lambda contents: root(contents).update(kind="pickle"),
        lambda contents: root(contents).update(attributes={}),
        lambda contents: root(contents)["attributes"].update(predict=0),
        lambda contents: root(contents)["attributes"].update(__class__=0),
        lambda contents: last(contents, "array")["parts"].append(10**15),
        lambda contents: last(contents, "array")["parts"].__setitem__(0, "O"),
        lambda contents: contents.tensors.clear(),
    ],
)
def test_a_malformed_document(edited, change):
    with pytest.raises(InputError, match=r"^Cannot load .*damaged.*$"):
        edited(change)


@pytest.mark.parametrize(("n_rows", "cause"), [(10**7, "differ in length"), (10**9, "its range")])
def test_a_table_that_declares_rows_that_it_lacks(edited, n_rows, cause):
    def change(contents):
        last(contents, "range-index")["parts"][1] = n_rows

    frame = NaiveBayes().fit(BASE_X, BASE_Y).columns_.reset_index()
    with pytest.raises(InputError, match=cause):
        edited(change, frame)


def test_a_sparse_matrix_whose_indices_point_outside(edited):
    def change(contents):
        last(contents, "tuple")["parts"][1] = 1

    with pytest.raises(InputError, match="damaged"):
        edited(change, sparse.csr_array(np.eye(3)))


def test_a_sparse_matrix_that_hides_its_rows_behind_no_values(edited):
    matrix = sparse.csr_array((2, 3))
    matrix.indptr[1] = 10**6
    with pytest.raises(InputError, match="its sparse matrix cannot be right"):
        edited(lambda _: None, matrix)


def array_of(contents, name, field):
    records = contents.document["records"]
    part = next(one for one in records if one.get("name") == name)["arguments"][field]
    return records[part["ref"]]


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("children", lambda array: np.r_[10**6, array[1:]]),
        ("children", lambda array: np.r_[0.5, array[1:]]),
        ("columns", lambda array: array + 1),
        ("roots", lambda array: array + 10**6),
        ("targets", lambda array: array[:, :1]),
    ],
)
def test_a_forest_is_checked_on_loading(edited, field, change):
    def edit(contents):
        fuzzing.edit_array(contents, array_of(contents, "forest", field), change)

    with pytest.raises(InputError, match="damaged"):
        edited(edit, model=ForestClassifier(2))


def test_a_tensor_of_another_shape_is_refused_on_loading(edited):
    def change(contents):
        name = array_of(contents, "cells-view", "mean")["name"]
        contents.tensors[name] = contents.tensors[name].repeat(3)

    with pytest.raises(InputError, match="damaged"):
        edited(change)


@pytest.mark.parametrize(("depth", "width"), [(1000, 1), (60, 2)])
def test_tuples_that_could_not_be_hashed(edited, depth, width):
    def change(contents):
        records = contents.document["records"]
        for kind in ["tuple"] * depth + ["set"]:
            records.append({"kind": kind, "parts": [{"ref": len(records) - 1}] * width})

    with pytest.raises(InputError, match="its nesting cannot be right"):
        edited(change)


def test_a_random_state_that_points_outside(edited):
    def change(contents):
        last(contents, "random-state")["parts"][2] = 10**9

    with pytest.raises(InputError, match="its random state cannot be right"):
        edited(change, np.random.RandomState(0))


@pytest.mark.parametrize(
    ("estimator", "field", "what"),
    [
        (DecisionTreeClassifier(), "left_child", "tree"),
        (DecisionTreeClassifier(), "feature", "tree"),
        (GradientBoostingClassifier(n_estimators=1), "right_child", "tree"),
        (HistGradientBoostingClassifier(max_iter=1), "left", "tree"),
        (HistGradientBoostingClassifier(max_iter=1), "feature_idx", "tree"),
        (KNeighborsClassifier(algorithm="kd_tree"), "idx_end", "neighbour index"),
        (SVC(), None, "support vectors"),
    ],
)
def test_scikit_learns_compiled_parts_are_checked(estimator, field, what):
    def change(_, array):
        if field in (array.dtype.names or ()):
            array[field][0] = 10**6
        return array[:-1] if field is None and array.ndim == 2 else array

    content = models.dump_estimator(estimator.fit(*blobs()))[0]
    assert models.load_estimator(content, {}).score(*blobs()) > 0.5
    with pytest.raises(ValueError, match=f"its {what} cannot be right"):
        models.load_estimator(fuzzing.edited_archive(content, change), {})


def test_seeded_edits_load_or_are_refused(tmp_path):
    sources = fuzzing.originals()
    outcomes = Counter(fuzzing.outcome(seed, sources, tmp_path / "model") for seed in range(50))
    assert set(outcomes) <= {"predicts", "refused", "refused on predicting"}
    assert min(outcomes["predicts"], outcomes["refused"]) > 10


def test_a_header_that_declares_a_huge_tensor(tmp_path):
    tensor = {"dtype": "U8", "shape": [2**50], "data_offsets": [0, 2**50]}
    header = json.dumps({"document": tensor}).encode()
    for length in (len(header), 2**60):
        (tmp_path / "model").write_bytes(length.to_bytes(8, "little") + header)
        with pytest.raises(InputError, match="not a genens model"):
            load_model(tmp_path / "model")


def test_a_pickle_is_not_opened(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "model")
    with pytest.raises(InputError, match="not a genens model"):
        load_model(tmp_path / "model")


def archive(module, name, loader):
    """A skops file of a list or a tuple, whose name and loader are replaced."""
    content, _ = models.dump_estimator(["text"])
    schema = json.loads(ZipFile(io.BytesIO(content)).read("schema.json"))
    if loader != "ListNode":
        schema["content"] = {**schema, "__id__": 1}
    schema |= {"__module__": module, "__class__": name, "__loader__": loader}
    with ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("schema.json", json.dumps(schema))
    return buffer.getvalue()


@pytest.mark.parametrize("loader", ["ConstructorFromReduceNode", "ListNode"])
@pytest.mark.parametrize("code", [remember, Remembering])
def test_the_code_that_a_user_hands_over_is_not_called(code, loader):
    CALLS.clear()
    with pytest.raises(ValueError, match=f"would run mine.{code.__name__}"):
        models.load_estimator(archive("mine", code.__name__, loader), {code.__name__: code})
    assert CALLS == []


@pytest.mark.parametrize("name", ["sklearn.metrics.get_scorer", "scipy.interpolate.Rbf"])
def test_nor_is_a_function_of_a_library(name):
    with pytest.raises(ValueError, match="would run"):
        models.load_estimator(archive(*name.rsplit(".", 1), "ConstructorFromReduceNode"), {})


def test_a_script_that_ships_with_a_library_is_not_imported():
    module = "numpy.random._examples.cffi.extending"
    with pytest.raises(KeyError):
        models.load_estimator(archive(module, "ffi", "FunctionNode"), {})
    assert "numpy.random._examples" not in sys.modules


def test_a_container_of_the_users_still_opens():
    content, names = models.dump_estimator(FunctionTransformer(kw_args=Counter("aab")))
    assert names == ["Counter"]
    assert models.load_estimator(content, {"Counter": Counter}).kw_args == Counter(a=2, b=1)
