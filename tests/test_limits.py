"""Input past a limit, or too large for the machine, under a cap on memory and processor time."""

import json

import pytest

from genens import InputError, NaiveBayes, limits
from genens.data import schema
from tests.capped import run_capped
from tests.estimators import every_estimator
from tests.tables import mixed

# One process serves all cases, since importing torch takes longer than they do.
SCRIPT = """
import json, sys
import numpy as np, pandas as pd
from scipy import sparse
sys.path.insert(0, {root!r})
from genens import *
from genens.limits import *
from tests.estimators import every_estimator

rng, two = np.random.default_rng(0), np.arange(4) % 2

def outcome(model, X, y):
    try:
        return model.fit(X, y).score(X, y)
    except InputError as error:
        return str(error)

def words(n_rows, n_columns):
    codes = rng.permuted(np.tile(np.arange(n_rows) % 100, (n_columns, 1)), axis=1)
    return pd.DataFrame(dict(enumerate(map(pd.Categorical, codes))))

def with_classes(n_classes, n_rows):
    return rng.normal(size=(n_rows, 2)), np.arange(n_rows) % n_classes

past = {{
    "COLUMNS": (np.broadcast_to(1.0, (4, COLUMNS.most + 1)), two),
    "SPARSE_COLUMNS": (sparse.csr_array((4, 10**12)), two),
    "CLASSES": with_classes(CLASSES.most + 1, 50_000),
    "LABELS": (np.eye(4), sparse.csr_array((4, 10**12))),
}}
found = {{name: [outcome(m, *data) for m in every_estimator()] for name, data in past.items()}}

wide, y = rng.normal(size=(20, 5000)), np.arange(20) % 2
hashed = sparse.csr_array((np.ones(20), (np.arange(20), 4_000_000 + y)), (20, SPARSE_COLUMNS.most))
classes = np.arange(2 * CLASSES.most) // 2
pairs = rng.normal(size=(CLASSES.most, 10))[classes], classes
fits = {{
    "wide tied": (GaussianDiscriminant(), wide, y),
    "wide projected": (GaussianDiscriminant(n_dimensions=50), wide + y[:, None], y),
    "wide network": (MLP(hidden=(10**6, 10**6)), wide[:, :2], y),
    "categories": (AODE(), words(200, 30), np.arange(200) % 2),
    "votes": (AgreementEnsemble(), *with_classes(CLASSES.most, 6000)),
    "targets": (NaiveBayes(), *with_classes(CLASSES.most, 200_000)),
    "members": (Bagging(n_estimators=10**9), wide[:, :2], y),
    "most classes": (GaussianDiscriminant(), *pairs),
    "hashed": (AgreementEnsemble(preset="fast", random_state=0), hashed, y),
}}
print(json.dumps(found | {{name: outcome(*fit) for name, fit in fits.items()}}))
"""


def test_large_input_is_fitted_or_refused_but_never_exhausts_memory(pytestconfig):
    script = SCRIPT.format(root=str(pytestconfig.rootpath))
    outcomes = json.loads(run_capped(script, gigabytes=2, cpu_seconds=120))
    for name in ("COLUMNS", "SPARSE_COLUMNS", "CLASSES", "LABELS"):
        limit = getattr(limits, name)
        named = [f"more than {limit.most:,} {limit.what}" in one for one in outcomes[name]]
        assert named == [True] * len(every_estimator()), name
    for name, advice in [
        ("wide tied", "n_dimensions"),
        ("wide network", "smaller hidden layers"),
        ("categories", "max_parents"),
        ("votes", "fewer agents"),
        ("targets", "sample of the rows"),
    ]:
        assert "can use 1.5 GB" in outcomes[name]
        assert advice in outcomes[name]
    assert "Bagging has more than 100,000 members" in outcomes["members"]
    assert outcomes["wide projected"] == outcomes["hashed"] == outcomes["most classes"] == 1


def test_the_categories_of_all_columns_count_together(monkeypatch):
    # A table past the real limit has over 10,000 columns, and takes seconds to build.
    monkeypatch.setattr(schema, "CATEGORIES", limits.Limit(4, "categories"))
    with pytest.raises(InputError, match="more than 4 categories"):
        NaiveBayes().fit(*mixed())
