import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import genens

MODELS = {
    "naive-bayes": lambda: genens.NaiveBayes(),
    "discriminant": lambda: genens.GaussianDiscriminant(),
    "mlp": lambda: genens.MLP(max_iter=10),
    "default-ensemble": lambda: genens.AgreementEnsemble(),
    "own-agents": lambda: genens.AgreementEnsemble(
        [genens.NaiveBayes(), ("forest", RandomForestClassifier(3), ["size"])], consensus="rbm"
    ),
}


@cache
def data():
    generator = np.random.default_rng(0)
    odd = np.arange(80) % 2
    X = pd.DataFrame(
        {
            "size": np.where(generator.random(80) < 0.1, np.nan, generator.normal(2 * odd)),
            "weight": generator.normal(odd),
            "colour": generator.choice(["red", "green", None], 80),
        }
    )
    return X, pd.Series(np.array(["even", "odd"])[odd], name="kind").where(np.arange(80) < 30)


@cache
def fitted(name):
    return MODELS[name]().set_params(random_state=0).fit(*data())


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_predicts_the_same(name, tmp_path):
    X, model = data()[0], fitted(name)
    genens.save_model(model, tmp_path / "model")
    loaded = genens.load_model(tmp_path / "model")
    assert repr(loaded) == repr(model)
    # The rows that explain compares with are not saved.
    assert vars(loaded).keys() == vars(model).keys() - {"_examples"}
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.transduction_, model.transduction_, strict=True)


def test_a_new_process_finds_every_class(tmp_path):
    model = fitted("default-ensemble")
    genens.save_model(model, tmp_path / "model")
    script = "import genens; print(genens.load_model('model').leaderboard().to_csv(), end='')"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == model.leaderboard().to_csv()


@pytest.mark.parametrize("name", ["Vote", "TrainableVote", "RBM"])
def test_a_consensus_saves_alone(name, tmp_path):
    P = np.random.default_rng(0).dirichlet([1, 1], size=(3, 40))
    model = getattr(genens.consensus, name)().fit(P, P[0].argmax(axis=1))
    genens.save_model(model, tmp_path / "model")
    loaded = genens.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(P), model.predict_proba(P))
