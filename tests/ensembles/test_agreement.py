import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import binomtest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.semi_supervised import LabelSpreading

from genens import (
    AODE,
    MLP,
    AgreementEnsemble,
    InputError,
    Member,
    NaiveBayes,
    Rounds,
    default_agents,
)
from genens.consensus import TrainableVote, Vote
from genens.data.problem import Folds
from genens.evaluation.class_weights import ClassWeights
from genens.training.members import AgentSpec
from genens.training.state import Plan, TrainingState
from tests.tables import BASE_X, BASE_Y, blobs, keep, mixed, problem_of

QUICK = {"preset": "fast", "schedule": Rounds(folds=3)}


def fit(X, y, agents=None, **settings):
    return AgreementEnsemble(agents, random_state=0, **settings).fit(X, y)


def test_a_folds_labels_never_reach_its_replicas_agents():
    X, y = mixed()
    problem = problem_of(X, keep(y, 40))
    folds = Folds.draw(problem, 3, rng := np.random.default_rng(0))
    changed = keep(y, 40)
    in_fold = np.flatnonzero(folds.replica == 2)
    changed[in_fold] = (changed[in_fold] + 1) % 3

    def votes(problem):
        members = [*default_agents(X, keep(y, 40)), Member("own", LogisticRegression())]
        members = [AgentSpec.of(member, problem.table.layout) for member in members]
        schedule = Rounds(n_rounds=0, calibrate=False)
        plan = Plan(members, problem, folds, Vote(), schedule, 0, ClassWeights())
        schedule.run(state := TrainingState(plan, rng))
        return state.votes.on_rows(slice(None))

    before, after = votes(problem), votes(problem_of(X, changed))
    assert torch.equal(before[:, 2], after[:, 2])
    assert ((before[:, 1] - after[:, 1]).abs().flatten(1).amax(1) > 0.01).all()


def test_random_labels_get_an_estimate_near_chance():
    estimates = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = keep(rng.integers(2, size=300), 120)
        estimates.append(fit(rng.normal(size=(300, 10)), y, **QUICK).estimate_)
    gains = [estimate.value - estimate.baseline for estimate in estimates]
    assert np.mean(gains) == pytest.approx(0, abs=0.06)
    assert sum(estimate.low <= 0.5 <= estimate.high for estimate in estimates) >= 4


def test_the_estimate_is_near_the_truth_and_has_wilsons_interval():
    X, y = blobs(1000)
    model = fit(X, keep(y, 150), **QUICK)
    estimate = model.estimate_
    assert estimate.value == pytest.approx(model.score(X[150:], y[150:]), abs=0.06)
    # Wilson's interval, as if the rows were a little fewer.
    assert estimate.low < estimate.value < estimate.high
    plain = binomtest(round(150 * estimate.value), 150).proportion_ci(0.9, "wilson")
    assert 1 < (estimate.high - estimate.low) / (plain.high - plain.low) < 1.4
    assert estimate.per_class.labels.tolist() == [50, 50, 50]
    assert estimate.per_class.recall.mean() == pytest.approx(estimate.value)


def test_an_agent_that_memorizes_earns_no_trust():
    X, y = blobs(300)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=(300, 3))])
    agents = [("honest", NaiveBayes(), range(4)), ("parrot", KNeighborsClassifier(1), slice(4, 7))]
    out_of_fold = fit(X, keep(y, 90), agents, agreement_weight=0).leaderboard()
    in_sample = fit(X, keep(y, 90), agents, schedule=Rounds(n_rounds=0, folds=0)).leaderboard()
    assert out_of_fold.trust["parrot"] < 0.1 < 0.9 < in_sample.trust["parrot"]


def test_agreement_teaches_a_weak_agent_and_the_twin_shows_it():
    X, y = blobs(1500, n_columns=300, gap=3.0)
    model = fit(X, keep(y, 60), [("bayes", NaiveBayes(variance="shared")), ("net", MLP())])
    assert model.agent_names_ == ["bayes", "bayes+agreement", "net", "net+agreement"]
    accuracy = (model.agent_proba(X).argmax(2) == y).mean(1)
    assert accuracy[3] > accuracy[2] + 0.1
    assert model.unlabeled_effect_.verdict == "helped"


def test_the_twin_is_the_fit_without_unlabelled_rows():
    X, y = mixed(200)
    effort = {"preset": "fast", "schedule": Rounds(folds=5)}
    twin = fit(X[:60], y[:60], **effort)
    assert fit(X, keep(y, 60), **effort).unlabeled_effect_.supervised == twin.estimate_.value
    assert twin.unlabeled_effect_ is None


def test_an_agent_sees_only_its_columns():
    X, y = mixed()
    model = fit(X, keep(y, 40), [("left", MLP(), ["length", "colour"]), NaiveBayes()])
    before, after = model.agent_proba(X), model.agent_proba(X.assign(heat=0.0))
    np.testing.assert_array_equal(before[0], after[0])
    assert not np.allclose(before[2], after[2])


def test_a_plain_vote_is_the_mean_and_disagreement_is_jensen_shannon():
    X, y = mixed()
    model = fit(X, keep(y, 40), [NaiveBayes(), MLP()], consensus="vote", agreement_weight=0)
    votes = model.agent_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), votes.mean(0), rtol=1e-6)
    np.testing.assert_allclose(
        model.disagreement(X), jensenshannon(*votes, axis=1) ** 2, atol=1e-12
    )


@pytest.mark.parametrize("consensus", ["rbm", TrainableVote(concentration=2.0)])
def test_any_classifier_with_any_consensus(consensus):
    X, y = blobs(150, gap=4.0)
    agents = [RidgeClassifier(), ExtraTreesClassifier(5), LabelSpreading(), MultinomialNB()]
    model = fit(X - X.min(), keep(y, 30), agents, consensus=consensus, schedule=Rounds(folds=2))
    assert model.score(X - X.min(), y) > 0.95
    assert model.leaderboard().trust.sum() == pytest.approx(1)


def test_with_one_label_a_class_trust_follows_copies_neighbours_and_shares():
    rng, y = np.random.default_rng(0), np.r_[0, 1, np.full(60, -1)]
    X = rng.normal(size=(62, 2))
    agents = [(name, NaiveBayes(), [0]) for name in "abc"] + [("other", NaiveBayes(), [1])]
    model = fit(X, y, agents, agreement_weight=0)
    # Six of the 16 pairs differ, each by 16/6 of the mean distance.
    likeness = np.exp(-2 * 16 / 6)
    weights = 1 / np.array([3 + likeness] * 3 + [1 + 3 * likeness])
    neighbours = NearestNeighbors().fit((X / X.std(0))[2:]).kneighbors()[1]
    for at, choices in enumerate(model.agent_proba(X[2:]).argmax(2)):
        shares = np.bincount(choices) / 60
        kappa = 1 - (choices[neighbours] != choices[:, None]).mean() / (1 - shares @ shares)
        weights[at] *= np.exp(6 * kappa) * np.sqrt(np.prod(0.97 * shares + 0.015))
    trust = model.leaderboard().trust[["a", "b", "c", "other"]]
    assert trust.tolist() == pytest.approx(weights / weights.sum())
    plain = fit(X, y, agents, agreement_weight=0, consensus="vote")
    assert plain.leaderboard().trust.tolist() == [0.25] * 4


def test_too_few_labels_give_two_agents_equal_trust_and_say_so():
    model = fit(BASE_X[1:3] + BASE_X[4:], [0, 1, -1, -1], [NaiveBayes(), NaiveBayes()])
    assert model.estimate_ is None
    assert "no estimate" in model.notes_[0]
    assert model.leaderboard().trust.to_dict() == {"NaiveBayes-1": 0.5, "NaiveBayes-2": 0.5}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agents": []}, "at least one"),
        ({"agents": [NaiveBayes]}, "not a class"),
        ({"agents": [("a", MLP()), ("a", MLP())]}, "named 'a'"),
        ({"agents": [("a", MLP(), [3])]}, "no column 3"),
        ({"agents": [MLP()], "agreement_weight": [1, 1]}, "2 entries for 1"),
        ({"agents": [("mlp", MLP())], "agreement_weight": {"mpl": 0}}, "Did you mean 'mlp'"),
        ({"schedule": "daily"}, "schedule"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        fit(BASE_X, BASE_Y, **settings)


def test_a_classs_only_label_trains_every_replica_and_counts_as_a_miss():
    X, y = blobs(300, gap=6.0)
    given = np.where((np.arange(300) < 60) & ((y < 2) | (np.arange(300) == 2)), y, -1)
    model = fit(X, given, [NaiveBayes(variance="shared")])
    assert model.score(X, y) > 0.99
    assert model.estimate_.per_class.recall.tolist() == [1, 1, 0]


def test_a_sample_of_the_unlabelled_rows_trains_and_all_are_labelled(monkeypatch):
    X, y = blobs(3000, gap=5.0)
    sizes, start = [], AgentSpec.start
    monkeypatch.setattr(
        AgentSpec, "start", lambda m, p, *a: sizes.append(len(p)) or start(m, p, *a)
    )
    model = fit(X, keep(y, 30), [NaiveBayes()], schedule=Rounds(max_unlabeled=200))
    assert sizes == [230, 30]
    assert (model.transduction_ == y).mean() > 0.99


def test_rounds_by_name_and_as_an_object_are_the_same_with_selected_rows():
    X, y = mixed()
    by_name, as_object = (
        AgreementEnsemble([NaiveBayes(), AODE()], schedule=schedule, random_state=0)
        .fit(X, keep(y, 40), selected=range(30, 40))
        .predict_proba(X)
        for schedule in ("rounds", Rounds())
    )
    np.testing.assert_array_equal(by_name, as_object)


def test_a_schedule_decides_who_moves():
    class OnlyTheFirstAgrees(Rounds):
        def run(self, state):
            for agent in state.agents:
                agent.refit(None)
            state.refit_trust(0)
            state.agents[0].refit(state.target_for(state.agents[0]), keep_earlier=True)
            state.refit_trust(1)

    X, y = mixed()
    agents = [("a", NaiveBayes()), ("b", AODE())]
    own = fit(X, keep(y, 40), agents, schedule=OnlyTheFirstAgrees())
    by_weight = fit(X, keep(y, 40), agents, agreement_weight=[1, 0])
    assert own.agent_names_ == ["a", "a+agreement", "b"]
    np.testing.assert_array_equal(own.predict_proba(X), by_weight.predict_proba(X))
