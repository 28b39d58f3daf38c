"""``Asynchronous`` beside ``Steps``: the pace with one slow agent, and the accuracy without one.

Run as ``python -m experiments.benchmarks.asynchronous pace [step seconds] [sleep|compute]``, or as
``GENENS_DATA=<folder> python -m experiments.benchmarks.asynchronous accuracy [seed]...``.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn

from experiments.benchmarks.protocol import SEEDS, TARGET, error, load_table, split
from genens import MLP, AgreementEnsemble, Asynchronous, NaiveBayes, Steps, TorchAgent
from genens.parallel import local_cluster

SLOWDOWN = 10
TABLES = ("optdigits", "landsat", "kr-vs-kp", "digit1", "credit-a", "magic")


class Delayed(nn.Sequential):
    """A small network whose training pass takes ``seconds`` more.

    Asleep, it stands for an agent with a machine of its own, whatever the load on this one.
    """

    def __init__(self, seconds, mode, n_features, n_outputs):
        super().__init__(nn.Linear(n_features, 32), nn.ReLU(), nn.Linear(32, n_outputs))
        self.seconds, self.mode = seconds, mode

    def forward(self, x):
        if self.training and self.mode == "sleep":
            time.sleep(self.seconds)
        elif self.training:
            end = time.thread_time() + self.seconds
            while time.thread_time() < end:
                torch.ones(64, 64) @ torch.ones(64, 64)
        return super().forward(x)


def moves_in_time(make_schedule, step_seconds, mode):
    """Return each agent's steps in a fixed time from the first step, and the seconds before it."""
    X, y = load_digits(return_X_y=True)
    delays = {"first": 1, "second": 1, "third": 1, "slow": SLOWDOWN}
    agents = [
        (name, TorchAgent(partial(Delayed, factor * step_seconds, mode)))
        for name, factor in delays.items()
    ]
    found, start, window = {}, time.monotonic(), max(30, 200 * step_seconds)

    def count(state, step):
        elapsed = time.monotonic() - start
        if elapsed <= found.setdefault("seconds to start", elapsed) + window:
            found.update({agent.name: agent.n_moves for agent in state.agents})
        else:
            for agent in state.agents:
                agent.frozen = True

    schedule = make_schedule(max_steps=10**5, patience=10**5, burn_in=0, callback=count)
    known = np.random.default_rng(0).permutation(len(y)) < 100
    AgreementEnsemble(agents, schedule=schedule, random_state=0).fit(X, np.where(known, y, -1))
    return found


def pace(step_seconds=0.02, mode="sleep"):
    """On a busy machine, take steps that are long beside the wait for a core."""
    runs = pd.DataFrame(
        {
            one.__name__: moves_in_time(one, float(step_seconds), mode)
            for one in (Steps, Asynchronous)
        }
    )
    print(runs.assign(ratio=runs.Asynchronous / runs.Steps).round(1).to_string())


def accuracy(*seeds):
    agents, runs = [MLP((32,)), MLP((64, 16)), NaiveBayes()], []
    with local_cluster(len(agents)) as address:
        for name in TABLES:
            for seed in map(int, seeds or SEEDS):
                visible, truth = split(load_table(name), seed)
                run = {"table": name}
                for schedule in (Steps(), Asynchronous(address)):
                    model = AgreementEnsemble(agents, schedule=schedule, random_state=seed)
                    model.fit(visible.drop(columns=TARGET), visible[TARGET])
                    run[type(schedule).__name__] = 100 - error(model.transduction_, visible, truth)
                print(seed, run, flush=True)
                runs.append(run)
    means = pd.DataFrame(runs).groupby("table").mean()
    means.loc["mean"] = means.mean()
    print(means.assign(difference=means.Asynchronous - means.Steps).round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"pace": pace, "accuracy": accuracy}[sys.argv[1]](*sys.argv[2:])
