"""Seeded edits of saved models, under a right checksum. Each must load or be refused.

For a long run: ``python -m tests.storage.fuzzing FIRST_SEED LAST_SEED``.
"""

import copy
import io
import resource
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import genens
from genens.storage import container, models
from tests.released import examples
from tests.released.make_files import HERE, TABLES

SCALARS = (0, 1, -1, 2, 7, 10**6, 10**9, 2**40, -(2**40), 0.5, 1e300, "", "x", "<i8", None, True)
RELEASED = {
    "AgreementEnsemble": "mixed",
    "AgreementEnsemble-sparse": "words",
    "AgreementEnsemble-text": "texts",
    "AgreementRegressor": "prices",
    "DistilledRegressor": "prices",
    "NaiveBayes-dates": "dated",
    "StructureEnsemble": "mixed",
}


def scikit_members():
    return [
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2),
        KNeighborsClassifier(algorithm="kd_tree", leaf_size=2),
        SVC(),
    ]


def originals():
    """Return ``(contents, rows)`` for models that hold all kinds of arrays between them."""
    found = [
        (
            genens.load_model(HERE / "models-3" / f"{name}.genens"),
            examples.read_input(TABLES, kind)[0],
        )
        for name, kind in RELEASED.items()
    ]
    X, y = examples.read_input(TABLES, "mixed")
    found += [(genens.Bagging(one, 1, random_state=0).fit(X, y), X) for one in scikit_members()]
    return [(models.encode(model), rows) for model, rows in found]


def pick(rng, items):
    return items[rng.integers(len(items))]


def edited_array(array, rng):
    """Return the array with another value, length, shape or type."""
    array, way = array.copy(), rng.integers(7)
    if array.dtype.names:
        field = pick(rng, array.dtype.names)
        array[field].flat[rng.integers(len(array))] = np.int64(pick(rng, SCALARS[:9]))
    elif way < 3 and array.size:
        bad = pick(rng, (np.nan, np.inf)) if array.dtype.kind == "f" else pick(rng, SCALARS[:9])
        array.flat[rng.integers(array.size)] = np.array(bad).astype(array.dtype)
    elif way < 6 and array.ndim:
        axis = rng.integers(array.ndim)
        size = pick(rng, (0, 1, array.shape[axis] - 1, 2 * array.shape[axis]))
        return array.take(range(size), axis, mode="wrap") if array.size else array[None]
    else:
        return pick(rng, (array[None], array.ravel(), array.astype(pick(rng, "?ifd"))))
    return array


def edited_archive(content, change):
    """Return a skops archive in which ``change(name, array)`` has seen each array."""
    with ZipFile(io.BytesIO(content)) as source, ZipFile(buffer := io.BytesIO(), "w") as target:
        for name in source.namelist():
            with target.open(name, "w") as member:
                if name.endswith(".npy"):
                    np.save(member, change(name, np.load(io.BytesIO(source.read(name)))))
                else:
                    member.write(source.read(name))
    return buffer.getvalue()


def tensor_of(contents, reference):
    """Return the name of the tensor that holds a record of bytes."""
    records = contents.document["records"]
    return records[records[reference["ref"]]["parts"][0]["ref"]]["name"]


def edit_array(contents, record, change):
    dtype, content, *shape = record["parts"]
    name = tensor_of(contents, content)
    array = change(
        np.frombuffer(container.as_bytes(contents.tensors[name]), dtype).reshape(shape).copy()
    )
    record["parts"] = [array.dtype.str, content, *array.shape]
    contents.tensors[name] = container.as_tensor(array.tobytes())


def edit(contents, rng):
    records, tensors = contents.document["records"], contents.tensors
    archives = [one for one in records if one["kind"] == "skops"]
    arrays = [one for one in records if one["kind"] == "array" and one["parts"][0][1] in "bif"]
    way = rng.integers(4)
    if archives and way:
        name = tensor_of(contents, pick(rng, archives)["content"])
        content = container.as_bytes(tensors[name])
        chosen = pick(rng, ZipFile(io.BytesIO(content)).namelist())
        content = edited_archive(
            content, lambda own, one: edited_array(one, rng) if own == chosen else one
        )
        tensors[name] = container.as_tensor(content)
    elif way == 1:
        edit_array(contents, pick(rng, arrays), lambda array: edited_array(array, rng))
    elif way == 2:
        name = pick(rng, [name for name, one in tensors.items() if one.dtype != torch.uint8])
        tensors[name] = torch.tensor(edited_array(tensors[name].numpy(), rng)).contiguous()
    else:
        kinds = ("arguments", "attributes") if rng.random() < 0.7 else ("parts",)
        at, slots = pick(
            rng,
            [(at, one[kind]) for at, one in enumerate(records) for kind in kinds if one.get(kind)],
        )
        key = pick(rng, list(slots) if isinstance(slots, dict) else range(len(slots)))
        is_reference = isinstance(slots[key], dict) and rng.random() < 0.7
        slots[key] = {"ref": int(rng.integers(at + 1))} if is_reference else pick(rng, SCALARS)


def outcome(seed, sources, path):
    """Edit a model, load it and predict. Only predicting may raise another error than ours."""
    rng = np.random.default_rng(seed)
    original, rows = pick(rng, sources)
    contents = container.Contents(copy.deepcopy(original.document), dict(original.tensors))
    with warnings.catch_warnings(action="ignore"):
        edit(contents, rng)
        content = bytearray(container.pack(contents))
        if rng.random() < 0.05:
            content[rng.integers(min(len(content), 2000))] ^= int(rng.integers(1, 256))
        path.write_bytes(content)
        try:
            model = genens.load_model(path)
        except genens.InputError:
            return "refused"
        try:
            model.predict(rows)
        except genens.InputError:
            return "refused on predicting"
        except Exception as error:
            return f"{type(model).__name__} fails on predicting: {error!r:.70}"
    return "predicts"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
    sources, outcomes = originals(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(*map(int, sys.argv[1:])):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(seed, end="\r", file=sys.stderr, flush=True)  # A crash leaves its seed on show.
            outcomes[outcome(seed, sources, Path(folder, "model"))] += 1
            if (grown := resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) > 2**18:
                print(f"Seed {seed} took {grown // 1024} MB more.")
    print(*(f"{count:6} {name}" for name, count in outcomes.most_common()), sep="\n")
