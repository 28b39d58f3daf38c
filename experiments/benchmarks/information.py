"""The estimate of the agents' joint information, where the truth is known.

The data are uniringnorm's two Gaussians. The log odds of an agent with unit variances are linear in
the columns, so the information in any set of such agents is that of a projection.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from experiments.benchmarks.results_page import markdown, write_page
from genens import NaiveBayes, RandomSubspace, analyze, datasets
from genens.diversity import information, plug_in_information

AGENTS = (3, 10, 25, 50)
REPEATS_BY_LABELS = {30: 20, 200: 10, 2000: 5, 20_000: 3}
GAP = np.full(20, 2 / 20**0.5)


def information_at(distance):
    """Return the nats that a normal holds on two equal classes, whose means lie so far apart."""
    odds = stats.norm(distance**2 / 2, distance)
    return np.log(2) - odds.expect(lambda value: np.logaddexp(0, -value))


def fitted_agents(n_agents, n_labels, seed):
    """Analyse an ensemble on its own training table, as a user would."""
    data = datasets.uniringnorm(n_labels + 500, random_state=seed)
    X, y = data.X.to_numpy(), data.y.where(data.y.index < n_labels)
    agent = NaiveBayes(variance="identity", unlabeled_weight=0)
    model = RandomSubspace(agent, n_agents, random_state=seed).fit(X, y)
    points = GAP / 2 + np.vstack([np.zeros(20), np.eye(20)])
    odds = logit(model.agent_proba(points)[..., 1].astype(float))
    _, sizes, directions = np.linalg.svd(odds[:, 1:] - odds[:, :1], full_matrices=False)
    truth = information_at(np.linalg.norm(directions[sizes > 1e-4] @ GAP))
    return analyze(model, X, y).information.to_dict() | {"truth": truth}


def hard_voters(n_agents, n_labels, seed):
    """Each agent votes on a column of its own, so their errors are independent."""
    rng, skill = np.random.default_rng(seed), stats.norm.cdf(1 / n_agents**0.5)
    y = rng.integers(2, size=n_labels)
    P = np.eye(2)[y ^ (rng.random((n_agents, n_labels)) > skill)]
    right = np.arange(n_agents + 1)
    loss = -np.log(expit((2 * right - n_agents) * logit(skill)))
    truth = np.log(2) - stats.binom.pmf(right, n_agents, skill) @ loss
    counted = plug_in_information(P, y, n_permutations=0).joint
    return vars(information(P, y)) | {"truth": truth, "plug_in": counted}


def coin_tossers(n_agents, n_labels, seed):
    rng = np.random.default_rng(seed)
    P, y = np.eye(2)[rng.integers(2, size=(n_agents, n_labels))], rng.integers(2, size=n_labels)
    counted = plug_in_information(P, y, n_permutations=0).joint
    return vars(information(P, y)) | {"truth": 0, "plug_in": counted}


def main():
    parts = [f"Means, in nats. The columns hold {information_at(2):.3f}, or 0 for coin tossers."]
    shown = ["truth", "joint", "low", "high", "covered", "consensus", "plug_in"]
    shown += ["relevance", "redundancy", "conditional_redundancy"]
    for kind in (fitted_agents, hard_voters, coin_tossers):
        runs = pd.DataFrame(
            {"case": f"{n_agents} agents, {n_labels:,} labels"}
            | kind(n_agents, n_labels, 1000 * n_agents + repeat)
            for n_labels, repeats in REPEATS_BY_LABELS.items()
            for n_agents in AGENTS
            for repeat in range(repeats)
        )
        runs["covered"] = (runs.low <= runs.truth) & (runs.truth <= runs.high)
        table = runs.groupby("case", sort=False)[shown].mean()
        parts += [f"## {kind.__name__.replace('_', ' ').capitalize()}", markdown(table.round(3))]
        parts += [
            f"The 90% intervals cover {runs.covered.mean():.0%} of {len(runs)} runs. The joint "
            f"value is below the consensus's in {(runs.joint < runs.consensus).sum()}."
        ]
    write_page("information", "Information", parts)


if __name__ == "__main__":
    main()
