from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from genens import (
    MLP,
    SPODE,
    SVI,
    AgreementEnsemble,
    GaussianDiscriminant,
    NaiveBayes,
    PyroAgent,
    Rounds,
    load_model,
)
from models.student_t import student_t
from tests.released.examples import FUNCTIONS
from tests.tables import blobs, keep

X, Y = blobs()
X = X * [1, 10, 100, 0.1] + 5


def test_parameters_give_the_predictions_by_hand():
    model = GaussianDiscriminant().fit(X, keep(Y, 30))
    tables = model.parameters_
    normals = [stats.multivariate_normal(m, tables["covariance"]) for m in tables["mean"].values]
    density = np.transpose([one.pdf(X) for one in normals]) @ tables["class_prior"].values[:, 0]
    np.testing.assert_allclose(model.score_samples(X), np.log(density))
    assert (np.diff(model.loss_curve_) <= 0).all()

    model = SPODE(1).fit(X, Y)
    tables = {name: table.to_numpy() for name, table in model.parameters_.items()}
    means = tables["intercept"] + tables["slope"] * X[:, 1, None, None]
    joint = stats.norm.pdf(X[:, None], means, tables["variance"] ** 0.5).prod(2)
    np.testing.assert_allclose(model.score_samples(X), np.log(joint @ tables["class_prior"][0]))

    model = MLP((), max_iter=20).fit(X, Y)
    logits = X @ model.parameters_["weight_1"].values + model.parameters_["bias_1"].values.T
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(logits, 1), atol=1e-6)
    assert len(model.loss_curve_) == 20


@pytest.mark.parametrize(
    "name", ["AODE", "GaussianDiscriminant", "MLP", "NaiveBayes-nuts", "PyroAgent", "TorchAgent"]
)
def test_released_models_show_their_parameters(name):
    path = Path(__file__).parents[1] / f"released/models-1/{name}.genens"
    model = load_model(path, functions=FUNCTIONS)
    assert any("length" in (*one.index, *one.columns) for one in model.parameters_.values())
    assert model.loss_curve_.shape == (0,)


def test_a_short_fit_warns_and_threads_get_the_same_densities():
    with pytest.warns(ConvergenceWarning, match="not converged in 4 steps"):
        own = PyroAgent(student_t, inference=SVI(max_steps=4), random_state=0).fit(X, keep(Y, 9))
    models, state = [own, NaiveBayes().fit(X, Y)] * 20, torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda model: model.score_samples(X), models))
    np.testing.assert_array_equal(found, [model.score_samples(X) for model in models[:2]] * 20)
    assert torch.get_default_dtype() == torch.float32
    assert torch.equal(state, torch.get_rng_state())


def test_autocast_changes_nothing():
    model = MLP(max_iter=10, random_state=0)
    with torch.autocast("cpu"):
        found = model.fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(found, model.fit(X, Y).predict_proba(X))


@pytest.mark.filterwarnings("ignore:SVI has not converged", "ignore:Estimated shape")
def test_a_projection_is_compared_by_its_classes_only():
    import arviz as az

    inference = SVI(guide="mean-field", max_steps=4, n_draws=30)
    full, projected = (
        GaussianDiscriminant(n_dimensions=size, inference=inference, random_state=0).fit(X, Y)
        for size in (None, 1)
    )
    with pytest.warns(UserWarning, match="projection"), pytest.raises(TypeError):
        az.compare({"full": full.to_arviz(), "projected": projected.to_arviz()})
    data = {"full": full.to_arviz("classes"), "projected": projected.to_arviz("classes")}
    assert az.compare(data).index[0] == "full"
    chances = np.exp(data["full"].log_likelihood["y"].values).mean((0, 1))
    np.testing.assert_allclose(chances, full.predict_proba(X)[np.arange(len(Y)), Y])


def test_a_member_is_checked_for_mismatch_as_it_would_be_alone(monkeypatch):
    monkeypatch.setattr("genens.agents.generative.base._REPLICATES", 9)
    X, y = blobs(40)
    agent = NaiveBayes(random_state=0)
    ensemble = AgreementEnsemble([agent], schedule=Rounds(n_rounds=0, folds=0)).fit(X, y)
    found = ensemble.agents_["NaiveBayes"].check_mismatch(X).checks
    np.testing.assert_allclose(found["size"], agent.fit(X, y).check_mismatch(X).checks["size"])
