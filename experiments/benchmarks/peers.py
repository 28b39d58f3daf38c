"""Three peers against one shared consensus: accuracy, the votes computed, and the bytes sent.

The agents are small networks, each on a random third of the columns. They train in one process, so
the bytes are those of the votes and targets that pass between them, without any message's overhead.
"""

import argparse
import warnings
from collections import Counter
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import TARGET
from experiments.benchmarks.results_page import markdown, write_page
from genens import MLP, AgreementEnsemble, Steps
from genens.training import agents, teachers
from genens.training.state import TrainingState

TABLES = ["digit1", "landsat", "optdigits", "spambase"]
COUNTED_ON, SIZES, COMPARED_AT = "landsat", (8, 32, 128), 32
# The counts grow with the steps, so a short fit serves for them.
STEPS, COUNTED_STEPS = 150, 45
# The agreement weight, and the peers.
VARIANTS = {"no agreement": (0, None), "shared": (1, None), "3 peers": (1, 3)}
ROWS = 1000


def accuracy(name, seed, n_agents, steps, variant):
    visible, truth = (rows[:ROWS] for rows in protocol.split(protocol.load_table(name), seed))
    X, rng = visible.drop(columns=TARGET), np.random.default_rng(seed)
    network = MLP((16,), noise=0, swap=0, learning_rate=0.02)
    agents = [
        (f"mlp-{at}", network, rng.choice(X.columns, X.shape[1] // 3, replace=False).tolist())
        for at in range(n_agents)
    ]
    weight, peers = VARIANTS[variant]
    schedule = Steps(max_steps=steps, burn_in=steps // 3, refit_every=steps // 3, peers=peers)
    model = AgreementEnsemble(agents, agreement_weight=weight, schedule=schedule)
    model.set_params(random_state=seed).fit(X, visible[TARGET])
    return 100 - protocol.error(model.transduction_, visible, truth)


class Meter:
    """Counts, in one fit, each vote where it is computed and each target where it is delivered."""

    def __init__(self):
        self.rows, self.bytes = Counter(), Counter()

    def computing(self, module, purpose):
        convert = module.as_raw_votes

        def counted(log_proba):
            vote = convert(log_proba)
            self.rows[purpose] += vote[..., 0, 0].numel()
            self.bytes[purpose] += vote.nbytes
            return vote

        return patch.object(module, "as_raw_votes", counted)

    def delivering(self):
        target_on = TrainingState.target_on

        def counted(state, batch, agent, strength):
            if (target := target_on(state, batch, agent, strength)) is not None:
                self.bytes["delivered"] += target.proba.nbytes
                trust = state._peer_shares.get(agent)
                n_asked = len(state.agents) - 1 if trust is None else np.count_nonzero(trust)
                self.bytes["direct"] += n_asked * target.proba.nbytes
            return target

        return patch.object(TrainingState, "target_on", counted)


def traffic(n_agents, variant, seed):
    meter = Meter()
    with meter.computing(teachers, "targets"), meter.computing(agents, "trust"), meter.delivering():
        accuracy(COUNTED_ON, seed, n_agents, COUNTED_STEPS, variant)
    size = meter.bytes
    return {
        "thousand votes for targets": meter.rows["targets"] / 1e3,
        "thousand votes for trust": meter.rows["trust"] / 1e3,
        "MB agent to agent": size["direct"] / 1e6,
        "MB through a hub": (size["targets"] + size["delivered"]) / 1e6,
        "MB for trust": size["trust"] / 1e6,
    }


def accuracies(seeds):
    scores = pd.DataFrame(index=TABLES, columns=list(VARIANTS), dtype=float)
    for name, variant in product(TABLES, VARIANTS):
        runs = [accuracy(name, seed, COMPARED_AT, STEPS, variant) for seed in seeds]
        scores.loc[name, variant] = np.mean(runs)
    scores.loc["mean"] = scores.mean()
    scores["3 peers less shared"] = scores["3 peers"] - scores["shared"]
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    counts = {
        f"{n_agents} agents, {variant}": traffic(n_agents, variant, seeds[0])
        for n_agents, variant in product(SIZES, ("shared", "3 peers"))
    }
    page = [
        f"Accuracy in percent of {COMPARED_AT} agents after {STEPS} steps, at 100 labels of "
        f"{ROWS:,} rows, over the seeds {seeds}.",
        markdown(accuracies(seeds).round(1)),
        f"One fit of {COUNTED_STEPS} steps on {COUNTED_ON}. A vote is one agent's float32 "
        "probabilities for one row. Agent to agent, each gets the votes that its target needs. A "
        "hub gets the votes and sends each agent its target. The votes for trust and for the "
        "history go to one place.",
        markdown(pd.DataFrame(counts).T.round(2)),
    ]
    write_page("peers", "Learning from three peers", page)


if __name__ == "__main__":
    main()
