"""The agents that an ensemble takes when the user names none, by the kind and size of the data.

Each model that fits some tables well fits others badly, so the pool is broad and trust decides.
A generative model comes in a semi-supervised form, or in a supervised form that then agrees: the
consensus takes the place of its own view of the unlabelled rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from genens.agents.classical.graph import Graph
from genens.agents.classical.kernel import Kernel
from genens.agents.classical.linear import Logistic
from genens.agents.classical.on_chosen import OnChosen
from genens.agents.classical.on_ranks import OnRanks
from genens.agents.classical.trees import Trees
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.gaussian_discriminant import GaussianDiscriminant
from genens.agents.generative.naive_bayes import NaiveBayes
from genens.agents.generative.predictors import FamilyPredictor
from genens.agents.neural.layers import Perceptron
from genens.agents.neural.mlp import MLP
from genens.agents.protocol import Predictor
from genens.data.problem import Problem
from genens.data.readings import Reading
from genens.data.table import Table
from genens.data.views import Cells
from genens.ensembles.text_pool import text_specs
from genens.stored import NAME_BY_CLASS
from genens.training.specs import AgentSpec

# Every label has its own covariance matrix, so with more labels than this it must be small.
_MANY_LABELS = 128
_PLENTY_IN_ALL, _PLENTY_A_CLASS = 2000, 100
_COSTLY = {
    "mlp",
    "logistic",
    "rank-logistic",
    "trees",
    "greedy-trees",
    "kernel",
    "relevance-kernel",
}
_MANY_CHOSEN = 200
_ALSO_ON_CHOSEN = {"naive-bayes", "naive-bayes-semi", "tied-gaussian-semi", "trees"}
_ONLY_IN_BEST = {
    "naive-bayes",
    "tied-gaussian",
    "gaussian-mixture-semi",
    "logistic",
    "greedy-trees",
    "relevance-kernel",
    "rank-graph",
    "narrow-kernel",
    "smoothed-kernel",
    "word-kernel",
    "words-kernel",
    "neighbours-kernel",
    "sharp-words-bayes",
    "vector-neighbours-gaussian",
}


def default_specs(
    problem: Problem, preset: str, encoder: str | None = None, *, economize: bool = False
) -> list[AgentSpec]:
    effort = 1.0 if preset == "best" else 1 / 3
    steps = round(
        effort * float(np.clip(len(problem.labeled_rows) / 4, 150, 500 if economize else 1000))
    )
    n_trees = round(effort * 90)
    if problem.table.is_sparse:
        specs = _for_sparse_rows(problem, steps, n_trees)
    elif not problem.table.n_columns and "dates" not in problem.table.blocks:
        specs = []
    elif problem.n_labels > 1:
        specs = _for_many_labels(problem, steps, n_trees)
    else:
        em_iterations = 15 if preset == "best" else 8
        specs = _for_a_table(problem.table, steps, n_trees, em_iterations)
        if problem.table.layout.is_wide:
            specs = _for_a_wide_table(specs, steps, n_trees)
        if economize:
            specs = [_fitted_once(spec) if spec.name in _COSTLY else spec for spec in specs]
    if "dates" in problem.table.blocks:
        specs = [replace(spec, reading=Reading(columns=True)) for spec in specs]
    if "texts" in problem.table.blocks:
        specs += text_specs(problem, steps, n_trees, bool(specs), encoder)
    return [spec for spec in specs if preset == "best" or spec.name not in _ONLY_IN_BEST]


def has_plenty_of_labels(problem: Problem) -> bool:
    """Whether a table of classes has so many independent labels that fewer refits lose little."""
    table = problem.table
    if problem.n_labels > 1 or table.is_sparse or "texts" in table.blocks:
        return False
    rows, units = problem.labeled_rows, problem.units.of_row
    rows = rows[~problem.selected[rows]]
    n_units = len(rows if units is None else np.unique(units[rows]))
    return n_units >= max(_PLENTY_IN_ALL, _PLENTY_A_CLASS * problem.n_classes)


def public_agents(specs: list[AgentSpec]) -> dict[str, Any]:
    """Return the pool's agents that users can make themselves, by name."""
    return {spec.name: spec.agent for spec in specs if type(spec.agent) in NAME_BY_CLASS}


def agent_behind(voter: Predictor) -> Any:
    """Return an agent of a voter's class, for a model of version 0.1, which kept no settings."""
    if isinstance(voter, FamilyPredictor):
        return GaussianDiscriminant() if isinstance(voter.family, GaussianFamily) else NaiveBayes()
    return MLP() if isinstance(voter, Perceptron) else None


def _for_a_table(table: Table, steps: int, n_trees: int, em_iterations: int) -> list[AgentSpec]:
    semi: dict[str, Any] = {"unlabeled_weight": 1.0, "max_iter": em_iterations}
    # A weak prior lets a tied covariance find classes in directions of little variance.
    sharp: dict[str, Any] = {"n_dimensions": 50, "shrinkage": 0.3}
    mixture = GaussianDiscriminant(n_components=3, n_dimensions=25, **semi)
    return [
        _agreeing("naive-bayes", NaiveBayes(unlabeled_weight=0)),
        _apart("naive-bayes-semi", NaiveBayes(**semi)),
        _apart("shared-variance-semi", NaiveBayes(variance="shared", **semi)),
        _agreeing("tied-gaussian", _gaussian(**sharp)),
        _apart("tied-gaussian-semi", GaussianDiscriminant(**sharp, **semi)),
        _agreeing("rank-gaussian", OnRanks(_gaussian(n_dimensions=100, shrinkage=15))),
        _agreeing("full-gaussian", _gaussian(covariance="full", n_dimensions=25)),
        _apart("gaussian-mixture-semi", mixture),
        _agreeing("mlp", OnRanks(MLP(max_iter=steps))),
        _apart("logistic", Logistic(0.1)),
        _apart("rank-logistic", OnRanks(Logistic(0.3))),
        _apart("trees", OnRanks(Trees(n_trees, max_features=0.4))),
        _apart("greedy-trees", Trees(n_trees, max_features=1.0)),
        _apart("kernel", OnRanks(Kernel("laplacian", narrowness=1.5))),
        _apart("relevance-kernel", Kernel(by_relevance=True)),
        _apart(
            "graph",
            Graph(4, reach=0.98, balance=0.7, n_dimensions=None if _on_one_scale(table) else 30),
        ),
        _apart("rank-graph", OnRanks(Graph())),
    ]


def _for_a_wide_table(specs: list[AgentSpec], steps: int, n_trees: int) -> list[AgentSpec]:
    """The class may show in a few columns, or faintly in all, so there are agents for both."""
    agents = {spec.name: spec.agent for spec in specs}
    cheaper = {
        "mlp": OnRanks(MLP(max_iter=steps, n_dimensions=100)),
        "trees": Trees(n_trees, max_features="sqrt"),
        "kernel": OnRanks(Kernel(n_dimensions=100)),
        "rank-logistic": OnChosen(agents["rank-logistic"], _MANY_CHOSEN),
        "greedy-trees": OnChosen(agents["greedy-trees"], _MANY_CHOSEN),
        "relevance-kernel": OnChosen(agents["relevance-kernel"], _MANY_CHOSEN),
    }
    return [replace(spec, agent=cheaper.get(spec.name, spec.agent)) for spec in specs] + [
        replace(spec, name=f"chosen-{spec.name}", agent=OnChosen(spec.agent))
        for spec in specs
        if spec.name in _ALSO_ON_CHOSEN
    ]


def _fitted_once(spec: AgentSpec) -> AgentSpec:
    agent = replace(spec.agent, most_rows=1500) if isinstance(spec.agent, Kernel) else spec.agent
    return replace(spec, agent=agent, agreement_weight=0.0, is_costly=True)


def _for_many_labels(problem: Problem, steps: int, n_trees: int) -> list[AgentSpec]:
    n_dimensions = 30 if problem.n_labels <= _MANY_LABELS else 10
    return [
        _agreeing("gaussian", _gaussian(n_dimensions=n_dimensions, shrinkage=20)),
        _agreeing("mlp", MLP((128,), max_iter=steps, noise=0.6)),
        _apart("trees", Trees(2 * n_trees, max_features="sqrt", leaf_size=2)),
        _apart("kernel", OnRanks(Kernel(narrowness=2, ridge=1))),
        _apart("narrow-kernel", OnRanks(Kernel("laplacian", narrowness=3, ridge=0.5))),
        _apart("relevance-kernel", Kernel(narrowness=3, ridge=0.5, by_relevance=True)),
        _apart("graph", Graph(15, reach=0.8, n_dimensions=50)),
    ]


def _for_sparse_rows(problem: Problem, steps: int, n_trees: int) -> list[AgentSpec]:
    n_dimensions = 100 if problem.n_labels <= _MANY_LABELS else 10
    specs = [
        _agreeing("gaussian", _gaussian(n_dimensions=n_dimensions, shrinkage=200)),
        _agreeing("mlp", MLP((128,), max_iter=steps, n_dimensions=300, noise=1, swap=0.1)),
        _apart("trees", Trees(n_trees, max_features="sqrt", leaf_size=2, n_dimensions=100)),
        _apart("kernel", Kernel(ridge=1, n_dimensions=300)),
        _apart("smoothed-kernel", Kernel(ridge=1, n_dimensions=300, n_neighbours=20)),
        _apart("word-kernel", Kernel(narrowness=0.5, ridge=0.3)),
        _apart("graph", Graph(20, reach=0.8)),
    ]
    if problem.n_labels == 1 and problem.table.numeric.data.min(initial=0) >= 0:
        specs.append(_agreeing("naive-bayes", NaiveBayes(unlabeled_weight=0, smoothing=0.1)))
        specs.append(_apart("naive-bayes-semi", NaiveBayes(smoothing=0.1, max_iter=10)))
    return specs


def _on_one_scale(table: Table) -> bool:
    """Pixels, spectra and embeddings: many like columns, whose own spreads carry meaning."""
    if table.layout.levels or not 20 <= table.n_columns <= 1000:
        return False
    cells = table.shared(Cells.fit, True)
    spreads = cells.scale * cells.varies
    return bool(spreads.max() <= 5 * spreads.median())


def _gaussian(**settings: Any) -> GaussianDiscriminant:
    return GaussianDiscriminant(unlabeled_weight=0, **settings)


def _agreeing(name: str, agent: Any) -> AgentSpec:
    return AgentSpec(name, agent)


def _apart(name: str, agent: Any) -> AgentSpec:
    return AgentSpec(name, agent, agreement_weight=0.0)
