"""Small made-up problems, and the way from a user's input to what agents train on."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genens.data.problem import Problem
from genens.data.schema import Schema
from genens.data.tasks import classification_task

BASE_X = [[0], [1], [9], [10], [0.5], [9.5]]
BASE_Y = [0, 0, 1, 1, -1, -1]


def mixed(n_rows=90, n_classes=3, missing=0.1, seed=0):
    """Three correlated numeric columns in unlike units and two categorical ones, with the truth."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    common = rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "length": 50 + 10 * (1.5 * y + common + rng.normal(size=n_rows)),
            "colour": np.array(list("rgb"))[(y + (rng.random(n_rows) < 0.3)) % 3],
            "mass": (common - y + rng.normal(size=n_rows)) / 100,
            "heat": 2 * (y == 1) + rng.normal(size=n_rows),
            "round": np.where(common + y > 1, "yes", "no"),
        }
    )
    return X.mask(rng.random(X.shape) < missing), y


def blobs(n_rows=200, n_columns=4, n_classes=3, gap=2.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return gap * np.eye(n_classes, n_columns)[y] + rng.normal(size=(n_rows, n_columns)), y


def subjects(n_subjects=100, seed=0):
    """Five near-copies of each subject, whose class is hard to tell; the truth; the subjects."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(n_subjects), 5)
    X, y = blobs(n_subjects, 4, 2, gap=0.6, seed=seed)
    X = X[subject] + 0.01 * rng.normal(size=(len(subject), 4))
    return pd.DataFrame(X, columns=list("abcd")), y[subject], np.char.add("s", subject.astype(str))


def keep(y, n_labels):
    """Hide all but the first labels."""
    hidden = np.array(y)
    hidden[n_labels:] = -1
    return hidden


def problem_of(X, y):
    table = Schema.fit(X).encode(X, torch.device("cpu"))
    return Problem.read(table, classification_task(y, -1), y, -1)


def tagged(n_rows=200, n_words=30, n_labels=3, seed=0):
    """Sparse counts in which each label present makes its own few words common."""
    rng = np.random.default_rng(seed)
    Y = (rng.random((n_rows, n_labels)) < 0.35).astype(int)
    own = np.repeat(np.eye(n_labels, n_words // 4 + 1), 4, axis=1)[:, :n_words]
    return sparse.csr_array(rng.poisson(0.15 + 1.5 * Y @ own).astype(float)), Y


SUBJECTS = {
    "latin": ["refund invoice payment charge", "parcel courier delivery late", "login password"],
    "chinese": ["退 款 发 票", "快 递 包 裹", "密 码 登 录"],
    "hindi": ["पैसे वापसी भुगतान बिल", "पार्सल डिलीवरी देरी पता", "पासवर्ड खाता"],
}


def messages(n_rows=150, script="latin", seed=0):
    """Short texts with two words on the class's subject, among words on nothing."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    own = [subject.split() for subject in SUBJECTS[script]]
    filler = [chr(0x4E00 + at) if script == "chinese" else f"w{at}x" for at in range(60)]
    words = [rng.permutation([*rng.choice(own[at], 2), *rng.choice(filler, 4)]) for at in y]
    return pd.DataFrame({"message": list(map(("" if script == "chinese" else " ").join, words))}), y


ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


IMAGE_ENCODER = "facebook/dinov2-small"


def has_encoder(name=ENCODER):
    """Whether the encoder is on this machine already: no test downloads it."""
    if not find_spec("sentence_transformers" if name == ENCODER else "transformers"):
        return False
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def tiny_image_encoder(folder, seed=0):
    """Save a vision transformer with random weights, which is enough to tell colours apart."""
    import torch
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 16, "patch_size": 8}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = ViTModel(ViTConfig(num_hidden_layers=2, num_attention_heads=2, **sizes))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 16}'
    )
    return str(folder)


COLOURS = ("red", "green", "blue")


def photos(folder, n_rows=60, n_labels=24, seed=0):
    """Write noisy images of three colours, the first in their classes' folders. Return a table."""
    from PIL import Image

    rng, rows = np.random.default_rng(seed), []
    for at in range(n_rows):
        colour = COLOURS[at % 3]
        file = f"{colour if at < n_labels else 'unlabeled'}/{at:02}.png"
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(120, size=(20, 24, 3)) + 130 * np.eye(3)[at % 3]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / file)
        rows.append((file, colour if at < n_labels else None, colour))
    return pd.DataFrame(rows, columns=["file", "label", "truth"])


VOTED_CLASSES = ["ash", "birch", "cedar"]


def voted(n, skills, seed=0):
    """Three columns, and sources that are right as often as their ``skills`` on 70% of the rows."""
    rng, names = np.random.default_rng(seed), np.array(VOTED_CLASSES, dtype=object)
    truth = rng.integers(3, size=n)
    X = pd.DataFrame(rng.normal(size=(n, 3)) + 2 * np.eye(3)[truth]).add_prefix("x").round(3)
    for name, skill in skills.items():
        answers = np.where(rng.random(n) < skill, truth, (truth + rng.integers(1, 3, n)) % 3)
        X[name] = np.where(rng.random(n) < 0.7, names[answers], None)
    return X, pd.Series(names[truth], name="target")
