from inspect import getmodule, getsource

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from genens import AgreementEnsemble, InputError, NaiveBayes, Rounds, TorchAgent
from models.mean_teacher import MeanTeacher, consistency
from models.vime import VIME, pretext
from tests.tables import blobs, keep


def zero_linear(n_features, n_outputs):
    layer = nn.Linear(n_features, n_outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def test_training_matches_a_plain_torch_loop():
    X, y = blobs(60)
    module, x = zero_linear(4, 3), torch.tensor(X).float()
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, weight_decay=0.01)
    for _ in range(30):
        optimizer.zero_grad()
        functional.cross_entropy(module(x), torch.tensor(y)).backward()
        optimizer.step()
    model = TorchAgent(zero_linear, max_iter=30, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), module(x).softmax(1).detach(), atol=1e-5)


def test_lazy_layers_and_batch_statistics():
    def make(n_features, n_outputs):
        return nn.Sequential(
            nn.LazyLinear(8), nn.BatchNorm1d(8), nn.ReLU(), nn.LazyLinear(n_outputs)
        )

    X, y = blobs(gap=4.0)
    model = TorchAgent(make, max_iter=60, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1])


@pytest.mark.parametrize(
    ("make_module", "message"),
    [
        (lambda n, _: nn.Linear(n, 1), r"\(2, 3\), but gave \(2, 1\)"),
        (lambda *_: None, "must return a torch.nn.Module"),
        (nn.Linear(4, 3), "must be a function"),
    ],
)
def test_errors_say_what_to_change(make_module, message):
    with pytest.raises(InputError, match=message):
        TorchAgent(make_module).fit(*blobs())


def entropy(module, x):
    return torch.special.entr(module(x).softmax(1)).sum(1).mean()


def test_a_loss_on_unlabelled_rows_matches_a_plain_torch_loop():
    X, y = blobs(60)
    module, x = zero_linear(4, 3), torch.tensor(X).float()
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, weight_decay=0.01)
    for _ in range(30):
        optimizer.zero_grad()
        on_labels = functional.cross_entropy(module(x[:20]), torch.tensor(y[:20]))
        (on_labels + entropy(module, x[20:])).backward()
        optimizer.step()
    model = TorchAgent(zero_linear, unlabeled_loss=entropy, max_iter=30, standardize=False)
    found = model.fit(X, keep(y, 20)).predict_proba(X)
    np.testing.assert_allclose(found, module(x).softmax(1).detach(), atol=1e-5)
    with pytest.raises(InputError, match="must return one number"):
        model.set_params(unlabeled_loss=lambda module, x: module(x)).fit(X, keep(y, 20))


@pytest.mark.parametrize(("module", "loss"), [(MeanTeacher, consistency), (VIME, pretext)])
def test_the_examples_are_short_and_join_an_ensemble(module, loss):
    assert len(getsource(getmodule(module)).splitlines()) < 60
    X, y = blobs(gap=4.0)
    agents = [("own", TorchAgent(module, unlabeled_loss=loss, max_iter=15)), NaiveBayes()]
    model = AgreementEnsemble(agents, schedule=Rounds(folds=2), random_state=0).fit(X, keep(y, 30))
    assert model.agents_["own+agreement"].score(X, y) > 0.95
