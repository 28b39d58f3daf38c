"""The default agents that read text.

They see different things, so most of them agree. Naive Bayes on the sparse words gains the most:
the consensus tells it what the words mean that no labelled row has.
"""

from dataclasses import replace
from typing import Any

from genens.agents.classical.kernel import Kernel
from genens.agents.classical.trees import Trees
from genens.agents.generative.gaussian_discriminant import GaussianDiscriminant
from genens.agents.generative.naive_bayes import NaiveBayes
from genens.agents.neural.mlp import MLP
from genens.data.problem import Problem
from genens.data.readings import Reading
from genens.training.specs import AgentSpec

# What one view learns from another takes a few refits to come back, and these are cheap.
_EXCHANGES = 3
_MOST_MODELS = 100
_WORDS = Reading(words=True)
_TOPICS = Reading(topics=True, size=100)
_NEIGHBOURS = Reading(topics=True, neighbours=True, size=60)


def text_specs(
    problem: Problem, steps: int, n_trees: int, has_columns: bool, encoder: str | None
) -> list[AgentSpec]:
    """Return agents on each view of the text, and on text and other columns together."""
    together = Reading(columns=has_columns, topics=True, encoder=encoder, size=60)
    # Every label has its own covariance matrix, and every class its own share of each word.
    n_dimensions = None if problem.n_labels <= _MOST_MODELS else 10
    gaussian = GaussianDiscriminant(unlabeled_weight=0, shrinkage=200, n_dimensions=n_dimensions)
    specs = [
        _apart("words-kernel", Kernel(narrowness=0.5, ridge=0.1), _WORDS),
        _agreeing("topics-gaussian", gaussian, _TOPICS),
        _apart("neighbours-gaussian", gaussian, _NEIGHBOURS),
        _apart("neighbours-kernel", Kernel(ridge=0.5), _NEIGHBOURS),
        AgentSpec("text-mlp", MLP(max_iter=2 * steps // 3, noise=1.5, swap=0.1), reading=together),
    ]
    if problem.n_labels * problem.n_classes <= _MOST_MODELS:
        specs += [
            _agreeing("words-bayes", NaiveBayes(unlabeled_weight=0, smoothing=0.02), _WORDS),
            _agreeing("sharp-words-bayes", NaiveBayes(unlabeled_weight=0, smoothing=0.005), _WORDS),
        ]
    if has_columns:
        specs += [
            _apart("text-trees", Trees(n_trees, max_features=0.4), replace(together, size=30)),
            _apart("text-kernel", Kernel(ridge=0.5, by_relevance=True), together),
        ]
    if encoder is not None:
        vectors = Reading(encoder=encoder, size=150)
        both = replace(_NEIGHBOURS, encoder=encoder)
        specs += [
            _agreeing("vectors-gaussian", gaussian, vectors),
            _apart("vectors-kernel", Kernel(ridge=0.3), vectors),
            _apart("vector-neighbours-gaussian", gaussian, replace(both, topics=False)),
            _apart("all-views-gaussian", gaussian, both),
        ]
    return specs


def _agreeing(name: str, agent: Any, reading: Reading) -> AgentSpec:
    return AgentSpec(name, agent, reading=reading, exchanges=_EXCHANGES)


def _apart(name: str, agent: Any, reading: Reading) -> AgentSpec:
    return AgentSpec(name, agent, agreement_weight=0.0, reading=reading)
