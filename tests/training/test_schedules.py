"""Matched targets, the warning of a collapse, the burn-in, and weights that change or repel."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import balanced_accuracy_score

from genens import (
    MLP,
    AgreementEnsemble,
    Asynchronous,
    CollapseWarning,
    InputError,
    NaiveBayes,
    Rounds,
    Steps,
    load_model,
    recipe,
    save_model,
)
from genens.agents.neural.base import Batch
from genens.agents.protocol import ConsensusTarget
from genens.data.problem import Folds, Problem, Replicas
from genens.training.agents import TrainingAgent
from genens.training.pacing import above_chance
from genens.training.state import TrainingState, label_shares
from genens.training.teachers import matched
from tests.agents.neural.test_mlp import as_module
from tests.tables import blobs, keep, problem_of, tagged

X, TRUTH = blobs(200, gap=2.0)
Y = keep(TRUTH, 40)
PLAIN = {"noise": 0, "swap": 0, "weight_decay": 0, "standardize": False}


def fit(schedule, agents=None, X=X, y=Y, **settings):
    agents = agents or [MLP((4,)), MLP((8,))]
    return AgreementEnsemble(agents, schedule=schedule, random_state=0, **settings).fit(X, y)


def yes_or_no(present):
    present = torch.tensor(present)
    return torch.stack([1 - present, present], -1)


def test_a_matched_label_goes_to_the_likeliest_rows_and_ties_share_it():
    consensus = yes_or_no(
        [[[0.03, 0.1, 0.9, 0.0], [0.01, 0.1, 0.8, 0.0], [0.04, 0.1, 0.7, 1], [0.02, 0.1, 0.6, 1]]]
    )
    found = matched(consensus, yes_or_no([[0.375, 0.25, 0.0, 1.0]]))[0, :, :, 1].T
    assert found.tolist() == [[0.5, 0, 1, 0], [0.25] * 4, [0] * 4, [1] * 4]


def test_matched_classes_get_their_shares_as_the_best_assignment_gives_them():
    logits = np.random.default_rng(0).normal(size=(200, 4)) + np.array([3, 0, 0, -3])
    slots = np.repeat(range(4), [20, 40, 60, 80])
    best = slots[linear_sum_assignment(-logits[:, slots])[1]]
    consensus = torch.tensor(logits).softmax(-1)[None, :, None]
    found = matched(consensus, torch.tensor([[[0.1, 0.2, 0.3, 0.4]]]))[0, :, 0].argmax(-1)
    assert (found.numpy() != best).sum() <= 2


def test_shares_leave_out_a_fold_and_the_selected_rows():
    plain = problem_of(X, Y)
    problem = Problem.read(plain.table, plain.task, Y, -1, selected=range(10))
    folds = Folds.draw(problem, 3, np.random.default_rng(0))
    for replica, shares in enumerate(label_shares(problem, folds)):
        seen = TRUTH[10:40][folds.replica[10:].numpy() != replica]
        np.testing.assert_allclose(shares[0], np.bincount(seen) / len(seen), atol=1e-5)


def test_the_published_rbm_warns_of_its_collapse_and_a_matched_target_has_none(recwarn):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 5))
    tags = keep((x[:, :3] > 1.1).astype(int), 80)
    agents = [MLP((size,), **PLAIN) for size in (8, 12, 16)]
    with pytest.warns(CollapseWarning, match="no positive row for 3 of 3 labels"):
        lost = fit(Steps(max_steps=80, target="mode"), agents, x, tags, consensus="rbm")
    assert any("target='matched'" in note for note in lost.notes_)
    schedule = Steps(max_steps=80, target="matched", burn_in="auto")
    kept = fit(schedule, agents, x, tags, consensus="rbm")
    assert not recwarn.list
    assert (lost.agent_proba(x[80:]) > 0.5).mean() < 0.02
    assert (kept.agent_proba(x[80:]) > 0.5).mean() > 0.06


def test_a_round_warns_of_a_class_that_is_never_the_likeliest():
    x, y = np.zeros((200, 1)), keep((np.arange(200) % 5 == 0).astype(int), 40)
    x[::2] = 1
    agents = [NaiveBayes(unlabeled_weight=0)] * 2
    with pytest.warns(CollapseWarning, match=r"1 of 2 classes \(1\)"):
        fit(Rounds(target="mode"), agents, x, y)


def test_the_training_score_is_the_adjusted_balanced_accuracy():
    rng = np.random.default_rng(0)
    truth, scores = rng.choice(3, 90, p=[0.7, 0.2, 0.1]), rng.normal(size=(90, 3))
    scores += np.eye(3)[truth]
    found = above_chance(torch.tensor(scores)[:, None], torch.eye(3)[truth][:, None])
    assert found == pytest.approx(balanced_accuracy_score(truth, scores.argmax(1), adjusted=True))
    assert above_chance(yes_or_no([[0.1, 0.1]] * 3), yes_or_no([[0.0, 0], [0, 0], [1, 0]])) == 0


def test_agreement_begins_once_half_of_the_agents_fit_their_labels():
    scores, began = {}, []

    def watch(state, step):
        votes = state.votes.on_rows(slice(40))[:, 0, :, 0].argmax(-1) if step % 10 == 0 else ()
        scores[step] = [balanced_accuracy_score(TRUTH[:40], one, adjusted=True) for one in votes]
        began.extend([step] * state.agents[0].snapshots[0].agreed)

    agents = [MLP((8,), learning_rate=rate, **PLAIN) for rate in (0.02, 0.002, 1e-7, 1e-7)]
    model = fit(Steps(max_steps=99, burn_in="auto", callback=watch), agents)
    ready = next(step for step, each in scores.items() if sum(one > 0.5 for one in each) >= 2)
    assert 10 < ready == began[0] - 1
    assert ready in model.history_.step.tolist()
    assert not any("never began" in note for note in model.notes_)
    too_short = fit(Steps(max_steps=10, burn_in="auto"), agents)
    assert any("never began: after 10 steps" in note for note in too_short.notes_)


@pytest.mark.parametrize("peers", [None, 1])
def test_kept_votes_are_the_agents_at_the_end_of_the_burn_in(peers, tmp_path):
    agents = [("a", MLP((4,), **PLAIN)), ("b", MLP((8,))), ("bayes", NaiveBayes()), ("c", MLP())]
    settings = {"burn_in": 12, "refit_every": 10, "folds": 2, "peers": peers, "target": "matched"}
    weights = {"agreement_weight": {"c": 0}}
    model = fit(Steps(max_steps=25, **settings), agents, **weights)
    early = fit(Steps(max_steps=13, keep_earlier=False, **settings), agents, **weights)
    assert early.agent_names_ == ["a", "b", "bayes", "c"]
    assert model.agent_names_ == [
        *(name + suffix for name in ("a", "b", "bayes") for suffix in ("", "+agreement")),
        "c",
    ]
    for name in ("a", "b", "bayes"):
        then = early.agents_[name].predict_proba(X)
        np.testing.assert_array_equal(model.agents_[name].predict_proba(X), then)
        assert np.abs(model.agents_[f"{name}+agreement"].predict_proba(X) - then).max() > 0.01
    save_model(model, tmp_path / "kept.genens")
    loaded = load_model(tmp_path / "kept.genens")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_kept_votes_count_in_the_target_of_a_step(monkeypatch):
    targets, states, step = [], [], TrainingAgent.step

    def noted(agent, table, batch, target):
        if target is not None and agent is states[0].agents[0]:
            votes = states[0].votes.on_rows(batch.unlabeled).exp()
            targets.append((len(votes), target.proba, votes.mean(0)))
        return step(agent, table, batch, target)

    monkeypatch.setattr(TrainingAgent, "step", noted)
    watch = {"callback": lambda state, _: states.append(state)}
    fit(Steps(max_steps=9, burn_in=3, keep_earlier=True, **watch), consensus="vote")
    assert [n_votes for n_votes, _, _ in targets] == [4] * 5
    for _, found, mean in targets:
        torch.testing.assert_close(found, mean)


def halved(step):
    return 0.5


def test_the_strength_follows_its_points_and_holds_off_freezing(monkeypatch, tmp_path):
    seen, step = [], TrainingState.step

    def noted(state, agent, batch, strength):
        seen.append(strength)
        return step(state, agent, batch, strength=strength)

    monkeypatch.setattr(TrainingState, "step", noted)
    schedule = Steps(burn_in=0, strength=[[2, 0], [6, 1], [20, 1], [22, 0.5]], patience=3, tol=1)
    model = fit(schedule, [MLP((4,)), NaiveBayes()], agreement_weight=[1, 0])
    assert seen == [0, 0, 0, 0.25, 0.5, 0.75, *[1] * 15, 0.75, 0.5, 0.5, 0.5]
    save_model(model, tmp_path / "ramp.genens")
    assert load_model(tmp_path / "ramp.genens").schedule == schedule


def test_a_function_as_strength_scales_the_weight_of_every_kind_of_agent():
    agents, short = [MLP((4,)), NaiveBayes()], {"max_steps": 25, "refit_every": 12}
    scaled = fit(Steps(strength=halved, **short), agents)
    weighted = fit(Steps(**short), agents, agreement_weight=0.5)
    np.testing.assert_array_equal(scaled.predict_proba(X), weighted.predict_proba(X))


def test_a_recipe_takes_the_settings(tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "rbm-al"\nschedule = {target = "matched", burn_in = "auto", peers = "all", '
        "strength = [[0, 0], [500, 0.5]]}"
    )
    assert recipe(tmp_path / "own.toml").schedule == Steps(
        target="matched", burn_in="auto", peers="all", strength=[(0, 0), (500, 0.5)]
    )


@pytest.mark.parametrize("many_labels", [False, True])
def test_a_negative_weight_descends_on_the_overlap_as_autograd_does(many_labels):
    x, y = (tagged(30)[0].toarray(), tagged(30)[1]) if many_labels else (X[:30], TRUTH[:30])
    problem = problem_of(x, y)
    learner = MLP((5,), **PLAIN).start_learner(problem, Replicas.single(problem.table), 0)
    network = as_module(learner.predictor())
    inputs = problem.table.view(learner.predictor().view).float()
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    labels, n_cells = problem.targets[:10], 20 * problem.n_labels
    consensus = torch.randn(20, *labels.shape[1:], generator=torch.manual_seed(0)).softmax(-1)
    batch = Batch(np.arange(10), labels[None] / 10, np.arange(10, 30), torch.tensor(1 / n_cells))
    weights = batch.weights(ConsensusTarget(consensus[None], -2.0))
    for _ in range(5):
        log_proba = problem.task.raw_of(network(inputs))
        overlap = (consensus * log_proba[10:].exp()).sum(-1).mean()
        loss = -(labels * log_proba[:10]).sum() / 10 + 2 * overlap
        assert learner.step(problem.table, weights, True) == pytest.approx(loss.item(), rel=1e-4)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@pytest.mark.parametrize("schedule", [Rounds(folds=0), Steps(max_steps=150)])
def test_a_network_with_a_negative_weight_moves_away_with_a_bounded_loss(schedule):
    agents = [("bayes", NaiveBayes()), ("other", NaiveBayes()), ("rebel", MLP())]
    near, far = (fit(schedule, agents, agreement_weight=[0, 0, weight]) for weight in (1, -3))
    assert far.history_.agreement.iloc[-1] < near.history_.agreement.iloc[-1] - 0.2
    assert not (far.history_.loss < 0).any()
    assert np.abs(np.log(far.agents_[far.agent_names_[-1]].predict_proba(X))).max() < 50


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Steps(burn_in="soon"), "burn_in"),
        (lambda: Steps(keep_earlier="no"), "keep_earlier"),
        (lambda: Asynchronous(keep_earlier=True), "keeps no earlier votes"),
        (lambda: Steps(strength=0.5), "set agreement_weight"),
        (lambda: Steps(strength=[(5, 1), (5, 0)]), "must rise"),
        (lambda: Steps(strength=[(0, -1)]), "factor in strength"),
        (lambda: fit(Steps(strength=lambda step: None)), r"strength\(0\)"),
        (lambda: fit("rounds", [NaiveBayes()], agreement_weight=-1), "only a network"),
        (lambda: fit("rounds", agreement_weight=np.nan), "finite number"),
    ],
)
def test_bad_settings_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_set_params_reaches_into_a_schedule():
    model = AgreementEnsemble().set_params(schedule__n_rounds=2).set_params(schedule__folds=3)
    assert model.schedule == Rounds(n_rounds=2, folds=3)
    assert model.set_params(schedule="steps", schedule__max_steps=9).schedule == Steps(max_steps=9)
    with pytest.raises(InputError, match=r"'max_steps'.*not 'n_rounds'"):
        model.set_params(schedule__n_rounds=1)
