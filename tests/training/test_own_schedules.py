from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from genens import (
    MLP,
    AgreementEnsemble,
    InputError,
    NaiveBayes,
    Rounds,
    Schedule,
    Steps,
    load_model,
    save_model,
)
from tests.tables import keep, mixed

X, TRUTH = mixed()
Y = keep(TRUTH, 30)


def fit(schedule, agents=None, **options):
    agents = agents or [MLP((4,), max_iter=3), NaiveBayes(max_iter=2), DummyClassifier()]
    return AgreementEnsemble(agents, schedule=schedule, random_state=0).fit(X, Y, **options)


@dataclass(frozen=True)
class MyRounds(Schedule):
    n_rounds: int = 1

    def run(self, state):
        for agent in state.agents:
            agent.refit()
        state.refit_trust(0)
        state.end_step(0)
        for number in range(1, 1 + self.n_rounds) if state.active else ():
            n_exchanges = max(agent.exchanges for agent in state.active)
            for exchange in range(n_exchanges):
                for agent in state.active:
                    if exchange < agent.exchanges:
                        agent.refit(state.target_for(agent), keep_earlier=exchange == 0)
                state.refit_trust(number if exchange == n_exchanges - 1 else None)
            state.end_step(number)


class Script(Schedule):
    """A schedule that is no dataclass."""

    def __init__(self, *moves):
        self.moves = moves

    def run(self, state):
        for move in self.moves:
            move(state, state.agents[0])


def fit_all(state, agent):
    for one in state.agents:
        one.refit()


def trust(state, agent):
    state.refit_trust(0, warm=True)


def agree(state, agent):
    agent.refit(state.target_for(agent), keep_earlier=True)


def step(state, agent):
    state.step(agent, state.draw_batch(16))


def test_rounds_can_be_written_again_with_public_names_and_saved(tmp_path):
    steps = []
    ours, theirs = fit(Rounds(n_rounds=2)), fit(MyRounds(2, callback=lambda _, n: steps.append(n)))
    np.testing.assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.history_.equals(theirs.history_)
    assert ours.unlabeled_effect_ == theirs.unlabeled_effect_
    assert steps == [0, 1, 2]

    save_model(theirs, tmp_path / "own.genens")
    with pytest.raises(InputError, match=r"functions=\[MyRounds\]"):
        load_model(tmp_path / "own.genens")
    loaded = load_model(tmp_path / "own.genens", functions=[MyRounds])
    assert loaded.schedule == MyRounds(2)
    assert loaded.schedule.callback is None
    np.testing.assert_array_equal(loaded.predict_proba(X), ours.predict_proba(X))


def test_a_callback_sees_each_step_and_can_end_the_training():
    seen = []

    def stop(state, step):
        seen.append(step)
        for agent in state.agents:
            agent.frozen = step == 14

    stopped = fit(Steps(callback=stop))
    assert seen == list(range(15))
    np.testing.assert_array_equal(
        stopped.predict_proba(X), fit(Steps(max_steps=15)).predict_proba(X)
    )


def test_a_callback_does_not_change_the_folds():
    plain, watched = (
        fit(schedule, [NaiveBayes(), NaiveBayes(unlabeled_weight=0)], selected=[0, 1])
        for schedule in (Rounds(), Rounds(callback=lambda *_: None))
    )
    np.testing.assert_array_equal(plain.predict_proba(X), watched.predict_proba(X))


def test_an_agent_without_a_weight_may_be_given_its_peers_target():
    class AllAgree(Schedule):
        def run(self, state):
            for move in (fit_all, trust, agree, trust):
                move(state, state.agents[0])

    model = AgreementEnsemble([NaiveBayes(), NaiveBayes()], schedule=AllAgree(peers=1))
    before, after, _ = model.set_params(agreement_weight=[0, 1]).fit(X, Y).agents_.values()
    np.testing.assert_allclose(after.predict_proba(X), before.predict_proba(X), atol=0.02)


def test_a_vote_that_is_kept_after_steps_stays_as_it_was():
    kept = fit(Script(fit_all, trust, step, trust, agree, trust))
    stepped = fit(Script(fit_all, trust, step, trust))
    assert kept.agent_names_[:2] == ["MLP", "MLP+agreement"]
    np.testing.assert_array_equal(*(m.agents_["MLP"].predict_proba(X) for m in (kept, stepped)))


def test_strength_scales_the_agreement_weight():
    def half(state, agent):
        agent.refit(state.target_for(agent, strength=0.5), keep_earlier=True)

    weighted = AgreementEnsemble([NaiveBayes(), MLP((4,), max_iter=5)], random_state=0)
    weighted.set_params(agreement_weight=[0.5, 0]).fit(X, Y)
    own = fit(Script(fit_all, trust, half, trust), weighted.agents)
    np.testing.assert_array_equal(own.predict_proba(X), weighted.predict_proba(X))


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([fit_all], "Script.run never called state.refit_trust"),
        ([fit_all, trust, agree], "changed the agent 'MLP' after its last"),
        ([trust], "'MLP' has not been trained"),
        ([fit_all, agree], "no consensus yet"),
        ([fit_all, step], "no consensus yet"),
        ([fit_all, trust, agree, trust, step], "after a refit that kept its earlier vote"),
        ([fit_all, trust, lambda s, _: agree(s, s.agents[1]), step], "has gained a vote"),
        ([fit_all, trust, lambda s, _: step(s, s.agents[1])], "'NaiveBayes' cannot take steps"),
        ([lambda _, agent: agent.refit(0.5)], "refit takes state.target_for"),
    ],
)
def test_a_misuse_of_the_state_is_named(moves, message):
    with pytest.raises(InputError, match=message):
        fit(Script(*moves))


def test_a_callback_that_is_never_called_is_an_error():
    class Silent(Schedule):
        def run(self, state):
            fit_all(state, None)
            state.refit_trust()

    assert len(fit(Silent()).history_) == 3
    with pytest.raises(InputError, match=r"never called state\.end_step"):
        fit(Silent(callback=print))


def test_sorting_the_agents_leaves_each_its_trust():
    def reverse(state, agent):
        state.agents.reverse()

    plain, reordered = fit(Script(fit_all, trust)), fit(Script(fit_all, trust, reverse))
    np.testing.assert_array_equal(reordered.predict_proba(X), plain.predict_proba(X))
    assert reordered.leaderboard().equals(plain.leaderboard())
