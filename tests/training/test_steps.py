"""The steps schedule against Algorithm 1 written out plainly."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn import functional

from genens import MLP, AgreementEnsemble, NaiveBayes, Steps, TorchAgent
from genens.agents.neural.base import BatchSource
from genens.consensus import RBM, TrainableVote
from genens.data.problem import Folds
from genens.evaluation.class_weights import ClassWeights
from genens.training.members import AgentSpec, Member
from genens.training.state import Plan, TrainingState
from tests.agents.neural.test_mlp import as_module
from tests.estimators import small_network
from tests.tables import blobs, keep, problem_of, tagged

PAPER = {"noise": 0, "swap": 0, "weight_decay": 0, "standardize": False, "learning_rate": 0.003}


@pytest.mark.parametrize("as_given", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize(
    ("consensus", "target"), [(TrainableVote(), "probability"), (RBM(tol=1e-7), "mode")]
)
def test_the_tuned_path_is_algorithm_1(as_given, consensus, target, monkeypatch):
    X, Y = tagged(120)
    X, Y = X.toarray(), keep(Y, 40)
    schedule = Steps(max_steps=12, batch_size=16, burn_in=2, refit_every=5, target=target)
    drawn, draw = [], BatchSource.draw
    monkeypatch.setattr(
        BatchSource, "draw", lambda *a, **k: drawn.append(draw(*a, **k)) or drawn[-1]
    )
    monkeypatch.setattr("genens.agents.neural.mlp._BLOCK_ELEMENTS", 64)
    problem, rng = problem_of(as_given(X), Y), np.random.default_rng(0)
    shapes = [(1,), (8,), (16, 8)]
    members = [AgentSpec(Member(str(h), MLP(h, **PAPER)), 0.7) for h in shapes]
    folds = Folds.draw(problem, 0, rng)
    plan = Plan(members, problem, folds, consensus, schedule, 0, ClassWeights())
    state = TrainingState(plan, rng)
    networks = [as_module(agent._learner.predictor()) for agent in state.agents]
    schedule.run(state)

    x, y = torch.tensor(X).float(), torch.tensor(Y).float()
    optimizers = [torch.optim.Adam(network.parameters(), 0.003) for network in networks]
    loss_of = functional.binary_cross_entropy_with_logits

    def votes(rows):
        return np.array([network(x[rows]).sigmoid().detach().numpy() for network in networks])

    for step, batch in enumerate(drawn):
        assert (len(batch.labeled), len(batch.unlabeled)) == (16, 16 * (step > 2))
        if step > 2:
            combine = consensus.predict if target == "mode" else consensus.predict_proba
            agreed = torch.tensor(combine(votes(batch.unlabeled))).float()
        for network, optimizer in zip(networks, optimizers, strict=True):
            optimizer.zero_grad()
            loss = loss_of(network(x[batch.labeled]), y[batch.labeled])
            if step > 2:
                loss += 0.7 * loss_of(network(x[batch.unlabeled]), agreed)
            loss.backward()
            optimizer.step()
        if step % 5 == 0:
            consensus.fit(votes(slice(None)), Y, multilabel=True)

    assert len(drawn) == 12
    for network, voter in zip(networks, state.snapshots, strict=True):
        tuned = as_module(voter.predictor).state_dict()
        torch.testing.assert_close(tuned, network.state_dict(), atol=2e-5, rtol=0)


def test_converged_agents_freeze_and_the_history_shows_it():
    X, y = blobs(300, gap=3.0)
    agents = [
        ("bayes", NaiveBayes()),
        ("stuck", MLP(learning_rate=1e-9, noise=0, swap=0), [0, 1]),
        ("torch", TorchAgent(small_network)),
    ]
    schedule = Steps(patience=30, refit_every=20)
    model = AgreementEnsemble(agents, schedule=schedule, random_state=0).fit(X, keep(y, 40))
    history = model.history_.set_index(["agent", "step"])
    last = model.history_.step.max()
    assert last < 1999
    assert history.frozen.xs(last, level="step").all()
    assert history.loss["torch", last] < history.loss["torch", 20]
    assert history.agreement["torch", last] > 0.9 > history.agreement["torch", 0]
    assert history.trust["stuck", last] < 0.1
    assert model.agent_names_ == ["bayes", "stuck", "torch"]
    assert model.score(X, y) > 0.9


def test_with_folds_there_is_an_estimate():
    X, y = blobs(300, gap=3.0)
    schedule = Steps(max_steps=40, folds=3)
    model = AgreementEnsemble([MLP(), MLP((8,))], schedule=schedule, random_state=0)
    assert model.fit(X, keep(y, 90)).estimate_.value == pytest.approx(model.score(X, y), abs=0.07)


@pytest.mark.parametrize(("max_steps", "late"), [(3, "'MLP', 'NaiveBayes'"), (5, "'NaiveBayes'")])
def test_a_note_names_the_agents_whose_turn_to_agree_never_came(max_steps, late):
    X, y = blobs(40)
    for steps, is_noted in ((max_steps, True), (6, False)):
        schedule = Steps(max_steps=steps, burn_in=2, refit_every=5)
        model = AgreementEnsemble([MLP((2,)), NaiveBayes()], schedule=schedule).fit(X, keep(y, 20))
        assert any(f"before {late} could" in note for note in model.notes_) == is_noted
