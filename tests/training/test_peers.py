"""Personal trust, against weights from SciPy and targets worked out by hand."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.dummy import DummyClassifier

from genens import (
    MLP,
    AgreementEnsemble,
    InputError,
    NaiveBayes,
    Rounds,
    Steps,
    analyze,
    load_model,
    save_model,
)
from genens.consensus import TrainableVote
from genens.consensus.calibration import Calibration
from genens.training.agents import TrainingAgent, Votes
from genens.training.teachers import PersonalTeachers
from tests.tables import blobs, keep, tagged

X, TRUTH = blobs(200, gap=2.0)
Y = keep(TRUTH, 40)


def fit(agents, schedule, X=X, y=Y, **settings):
    return AgreementEnsemble(agents, schedule=schedule, random_state=0, **settings).fit(X, y)


def personal(right, peers, asker=0):
    """Return an agent's trust, from each agent's probability for the truth on each row."""
    right = torch.tensor(np.array(right))
    raw_votes = torch.stack([right, 1 - right], -1)[:, :, None].log()
    targets = torch.tensor([1.0, 0.0]).double().expand(right.shape[1], 1, 2)
    identity, owners = Calibration.identity(len(right), right), range(len(right))
    agents = [SimpleNamespace(snapshots=[None])] * len(right)
    record = SimpleNamespace(method=TrainableVote())
    teachers = PersonalTeachers(agents, None, [], None, record, peers, {})
    return teachers.fit_trust(asker, raw_votes, targets, identity).by_agent(owners)


def test_the_weights_minimise_the_loss_that_counts_own_errors_most():
    right = np.random.default_rng(0).uniform(0.05, 0.95, (4, 60))
    counts = (1.25 - right[1]) / (1.25 - right[1]).mean()

    def loss(free):
        weights = softmax(free)
        return -counts @ np.log(weights @ right[[0, 2, 3]]) - 0.3 * np.log(weights).sum()

    expected = np.insert(softmax(minimize(loss, np.zeros(3)).x), 1, 0)
    np.testing.assert_allclose(personal(right, "all", asker=1), expected, atol=1e-4)


def test_an_agent_prefers_the_peer_that_knows_what_it_does_not():
    first, second = np.repeat([0.95, 0.3], [55, 45]), np.repeat([0.3, 0.95], [55, 45])
    assert personal([first, first, second], 1).tolist() == [0, 0, 1]
    assert personal([second, first, second], 1).tolist() == [0, 1, 0]


def test_without_evidence_agents_ask_their_neighbours_in_the_list():
    model = fit([NaiveBayes()] * 4, Rounds(peers=2), y=keep(TRUTH, 5))
    expected = [np.roll([0, 0.5, 0.5, 0], at) for at in range(4)]
    np.testing.assert_allclose(model.peer_trust_, expected)


@pytest.mark.parametrize("peers", [1, 2, "all", 9])
def test_a_round_trains_each_agent_toward_its_peers_as_they_were(peers, monkeypatch):
    targets, refit = {}, TrainingAgent.refit

    def noted(agent, target=None, **options):
        targets[agent.name] = target
        refit(agent, target, **options)

    monkeypatch.setattr(TrainingAgent, "refit", noted)
    monkeypatch.setattr("genens.training.teachers._KEPT_ELEMENTS", 500)
    agents = [(f"on-{at}", NaiveBayes(), [at]) for at in range(4)]
    model = fit(agents, Rounds(peers=peers, folds=0, calibrate=False, sharpen=1))
    trust = model.peer_trust_
    assert not np.diag(trust).any()
    assert ((trust > 0).sum(axis=1) == {1: 1, 2: 2}.get(peers, 3)).all()
    before = np.array([model.agents_[name].predict_proba(X) for name in trust.columns])
    for name, shares in trust.iterrows():
        expected = np.tensordot(shares, before, 1)
        np.testing.assert_allclose(targets[name].proba[0, :, 0], expected, atol=1e-5)


def test_a_step_trains_each_network_toward_its_peers_before_any_moved(monkeypatch):
    step, votes, checked, states = TrainingAgent.step, {}, [], []

    def noted(agent, table, batch, target):
        if target is not None:
            state = states[0]
            if agent is state.agents[0]:
                votes["all"] = state.votes.on_rows(batch.unlabeled).exp()
            shares = torch.tensor(state.peer_trust().loc[agent.name].to_numpy()).float()
            torch.testing.assert_close(target.proba, torch.tensordot(shares, votes["all"], 1))
            checked.append(agent)
        return step(agent, table, batch, target)

    monkeypatch.setattr(TrainingAgent, "step", noted)
    schedule = Steps(
        max_steps=9, burn_in=2, refit_every=4, peers=2, callback=lambda s, _: states.append(s)
    )
    fit([MLP((size,), noise=0, swap=0) for size in (2, 3, 4, 5)], schedule)
    assert len(checked) == 4 * 6


def test_votes_that_nobody_asks_for_are_not_computed(monkeypatch):
    agents = [("a", MLP(max_iter=30)), ("b", MLP(max_iter=30)), ("guess", DummyClassifier())]
    in_steps, on_all_rows = Counter(), Counter()
    raw_votes, each_on_rows = TrainingAgent.raw_votes, Votes.each_on_rows

    def in_step(agent, *rest):
        in_steps[agent.name] += 1
        return raw_votes(agent, *rest)

    def on_rows(votes, rows, positions):
        if isinstance(rows, slice):
            on_all_rows.update(votes.snapshots[at].name for at in positions)
        return each_on_rows(votes, rows, positions)

    monkeypatch.setattr(TrainingAgent, "raw_votes", in_step)
    monkeypatch.setattr(Votes, "each_on_rows", on_rows)
    fit(agents, Rounds(peers=1))
    assert on_all_rows == {"a": 1, "b": 1}
    schedule = Steps(max_steps=30, burn_in=20, refit_every=20, peers=1)
    model = fit(agents, schedule, agreement_weight={"guess": 0})
    assert in_steps == {"a": 9, "b": 9}
    assert model.peer_trust_.to_numpy().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("consensus", ["vote", "trainable-vote", "rbm"])
def test_peers_work_with_many_labels_and_are_saved_and_drawn(consensus, tmp_path):
    words, tags = tagged(120)
    agents = [(f"<i>${size}$", MLP((size,), max_iter=15)) for size in (4, 5, 6, 7)]
    model = fit(
        agents, Rounds(n_rounds=2, folds=2, peers=2), words, keep(tags, 40), consensus=consensus
    )
    np.testing.assert_allclose(model.peer_trust_.sum(axis=1), 1)
    save_model(model, tmp_path / "peers.genens")
    loaded = load_model(tmp_path / "peers.genens")
    assert loaded.schedule == model.schedule
    pd.testing.assert_frame_equal(loaded.peer_trust_, model.peer_trust_)
    if consensus == "vote":
        analysis = analyze(loaded, words)
        analysis.to_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text("utf-8")
        assert "Who learns from whom?" in page
        assert "<i>" not in page


def test_a_shared_consensus_has_no_peer_trust():
    model = fit([NaiveBayes(), NaiveBayes(unlabeled_weight=0)], Rounds(folds=0))
    assert model.peer_trust_ is None
    with pytest.raises(InputError, match="learned from peers"):
        analyze(model, X).plot_peers()


@pytest.mark.parametrize("peers", [0, 1.5, True, "every"])
def test_bad_peers_are_refused(peers):
    with pytest.raises(InputError, match="peers"):
        Steps(peers=peers)


def test_a_lone_agent_has_no_peers():
    with pytest.raises(InputError, match="only one agent"):
        fit([NaiveBayes()], Rounds(peers=1))
