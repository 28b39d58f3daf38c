"""The default pools: who takes part, on which view, and under which condition.

Each model that fits some tables well fits others badly, so a pool is broad and trust decides. A
generative model comes in a semi-supervised form, or in a supervised form that then agrees: the
consensus takes the place of its own view of the unlabelled rows.

Each line of a pool is ``(condition, name, view, role, agent)``. `Facts` holds the conditions.
"""
# The pools are tables, whose lines may be long.
# ruff: noqa: E501

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from genens.agents.classical.distances import GraphClassifier, KernelClassifier
from genens.agents.classical.gaussian_process import GaussianProcess
from genens.agents.classical.linear import LogisticClassifier, RidgeRegressor
from genens.agents.classical.trees import ForestClassifier, ForestRegressor
from genens.agents.generative.bayes import GaussianDiscriminant, NaiveBayes
from genens.agents.neural.mlp import MLP, MLPRegressor
from genens.agents.sources.label_model import LabelModel, MajorityVote
from genens.agents.views import (
    ChosenView,
    ColumnView,
    EmbeddingView,
    RankView,
    TopicView,
    VectorView,
    WordView,
)
from genens.data.number_task import Number
from genens.data.pretrained import encoder_name
from genens.data.problem import Problem
from genens.data.table import Table
from genens.data.views import Cells
from genens.errors import InputError
from genens.limits import FEWEST_ROWS
from genens.training.members import Member

Line = tuple[bool, str, ColumnView | None, dict[str, Any], Any]

# The spreads of a longer table are measured on a sample.
_MOST_ROWS = 20_000

ALWAYS = True
COLUMNS, RANKS, WORDS = ColumnView(), RankView(), WordView()
CHOSEN, CHOSEN_RANKS = ChosenView(), ChosenView(ranks=True)
# The roles, as settings of a Member.
AGREES: dict[str, Any] = {"agrees": True}
VOTES: dict[str, Any] = {"agrees": False}
FITTED_ONCE: dict[str, Any] = {"agrees": False, "fitted_once": True}
# What one view of a text learns from another takes a few refits to come back, and these are cheap.
EXCHANGES: dict[str, Any] = {"agrees": True, "exchanges": 3}


class Facts:
    """What a pool may depend on: the preset, and the kind and the size of the data."""

    def __init__(self, problem: Problem, preset: str, encoder: Any, economizes: bool) -> None:
        table, layout, n_labelled = problem.table, problem.table.layout, len(problem.labeled_rows)
        self.encoder = None if encoder is None else encoder_name(encoder, "text_encoder")
        if encoder is not None and "texts" not in table.blocks:
            raise InputError(
                "text_encoder is given, but no column holds text. Name one in column_kinds "
                "(--column NAME=text), or leave the encoder out."
            )
        self.several_texts = len(layout.block_inputs("texts")) > 1
        self.has_embeddings = bool(layout.embeddings)
        self.has_images = max(layout.embeddings.values(), default=0) > 1
        if layout.embeddings:
            plain = (at for at, own in enumerate(layout.sources) if own not in layout.embeddings)
            table = replace(table.select(tuple(plain)), blocks=table.blocks)
        self.has_columns = bool(table.n_columns) or "dates" in table.blocks
        self.wide, self.one_label = table.layout.is_wide, problem.n_labels == 1
        self.one_scale = self.one_label and _on_one_scale(table)
        self.counts = self.one_label and table.is_sparse and table.numeric.data.min(initial=0) >= 0

        self.dozens_of_labels = n_labelled >= 30
        self.all_labelled = not len(problem.unlabeled_rows)
        self.economizes, self.plenty = economizes, economizes and problem.has_plenty_of_labels
        # Suggested rows are those on which the votes fail, so they cannot judge the votes.
        n_random = n_labelled - problem.selected.sum()
        self.enough_labels = n_random >= FEWEST_ROWS and not problem.lacks_classes
        # Every label has its own covariance matrix, so with many labels it must be small.
        self.many_labels = problem.n_labels > 128
        self.text_dimensions = 10 if problem.n_labels > 100 else None
        # Every class of every label has its own share of each word.
        self.few_text_classes = problem.n_labels * problem.n_classes <= 100

        self.best, effort = preset == "best", 1.0 if preset == "best" else 1 / 3
        steps = n_labelled * 0.6 if isinstance(problem.task, Number) else n_labelled / 4
        self.steps = round(effort * float(np.clip(steps, 150, 500 if self.plenty else 1000)))
        self.n_trees = round(effort * 90)


def _on_one_scale(table: Table) -> bool:
    """Pixels, spectra and embeddings: many like columns, whose own spreads carry meaning."""
    if table.is_sparse or table.layout.levels or not 20 <= table.n_columns <= 1000:
        return False
    cells = table.take(slice(None, None, len(table) // _MOST_ROWS + 1)).shared(Cells.fit, True)
    spreads = cells.scale * cells.varies
    return bool(spreads.max() <= 5 * spreads.median())


# fmt: off
def classes_on_columns(f: Facts) -> list[Line]:
    """On a wide table the class may show in a few columns, or faintly in all: both have members.

    With plenty of labels, the network learns from the labels alone.
    """
    best, wide, narrow, n = f.best, f.wide, not f.wide, f.n_trees
    semi: dict[str, Any] = {"unlabeled_weight": 1.0, "max_iter": 15 if best else 8}
    # A weak prior lets a tied covariance find classes in directions of little variance.
    sharp: dict[str, Any] = {"n_dimensions": 50, "shrinkage": 0.3}
    graph: dict[str, Any] = {"reach": 0.98, "balance": 0.7, "n_dimensions": None if f.one_scale else 30}
    costly, network = FITTED_ONCE if f.economizes else VOTES, FITTED_ONCE if f.plenty else AGREES
    # On a few labels, more members of this kind would only outvote the semi-supervised ones.
    varied = best and f.dozens_of_labels
    # Some members need other rows than the labelled ones, or they add only noise.
    others = not (best and f.economizes and f.all_labelled)
    mixes = best and others
    nearby = varied and narrow and not f.plenty
    # On a wide table, these are the 200 columns that go most with the class.
    columns, ranks = (ChosenView(200), ChosenView(200, ranks=True)) if wide else (COLUMNS, RANKS)
    kernel_rows, mlp_inputs = 1500 if f.plenty else None, 100 if wide else None
    return [
        (ALWAYS, "naive-bayes-semi",          COLUMNS,      VOTES,   NaiveBayes(**semi)),
        (ALWAYS, "shared-variance-semi",      COLUMNS,      VOTES,   NaiveBayes(variance="shared", **semi)),
        (best,   "tied-gaussian",             COLUMNS,      AGREES,  _gaussian(**sharp)),
        (others, "tied-gaussian-semi",        COLUMNS,      VOTES,   GaussianDiscriminant(**sharp, **semi)),
        (ALWAYS, "rank-gaussian",             RANKS,        AGREES,  _gaussian(n_dimensions=100, shrinkage=15)),
        (ALWAYS, "full-gaussian",             COLUMNS,      AGREES,  _gaussian(covariance="full", n_dimensions=25)),
        (mixes,  "gaussian-mixture-semi",     COLUMNS,      VOTES,   GaussianDiscriminant(n_components=3, n_dimensions=25, **semi)),
        (ALWAYS, "mlp",                       RANKS,        network, MLP(max_iter=f.steps, n_dimensions=mlp_inputs)),
        (best,   "logistic",                  COLUMNS,      costly,  LogisticClassifier(0.1)),
        (ALWAYS, "rank-logistic",             ranks,        costly,  LogisticClassifier(0.3)),
        (narrow, "trees",                     RANKS,        costly,  ForestClassifier(n, max_features=0.4)),
        (wide,   "trees",                     COLUMNS,      costly,  ForestClassifier(n, max_features="sqrt")),
        (best,   "greedy-trees",              columns,      costly,  ForestClassifier(n, max_features=1.0)),
        (varied, "component-trees",           columns,      costly,  ForestClassifier(2 * n // 3, max_features=0.4, n_dimensions=30)),
        (narrow, "process",                   RANKS,        costly,  KernelClassifier("laplacian", tuned=True)),
        (varied, "smooth-process",            columns,      costly,  KernelClassifier(tuned=True, most_rows=kernel_rows)),
        (wide,   "kernel",                    RANKS,        costly,  KernelClassifier(n_dimensions=100)),
        (best,   "relevance-kernel",          columns,      costly,  KernelClassifier(by_relevance=True, most_rows=kernel_rows)),
        (nearby, "narrow-kernel",             COLUMNS,      costly,  KernelClassifier(narrowness=4, ridge=0.02)),
        (nearby, "narrow-rank-kernel",        RANKS,        costly,  KernelClassifier(narrowness=3, ridge=0.02)),
        (others, "graph",                     COLUMNS,      VOTES,   GraphClassifier(4, **graph)),
        (wide,   "chosen-naive-bayes",        CHOSEN,       AGREES,  NaiveBayes(unlabeled_weight=0)),
        (wide,   "chosen-naive-bayes-semi",   CHOSEN,       VOTES,   NaiveBayes(**semi)),
        (wide,   "chosen-tied-gaussian-semi", CHOSEN,       VOTES,   GaussianDiscriminant(**sharp, **semi)),
        (wide,   "chosen-trees",              CHOSEN_RANKS, VOTES,   ForestClassifier(n, max_features=0.4)),
    ]


def labels_on_columns(f: Facts) -> list[Line]:
    n_dimensions = 10 if f.many_labels else 30
    return [
        (ALWAYS, "gaussian",         COLUMNS, AGREES, _gaussian(n_dimensions=n_dimensions, shrinkage=20)),
        (ALWAYS, "mlp",              COLUMNS, AGREES, MLP((128,), max_iter=f.steps, noise=0.6)),
        (ALWAYS, "trees",            COLUMNS, VOTES,  ForestClassifier(2 * f.n_trees, max_features="sqrt", leaf_size=2)),
        (ALWAYS, "kernel",           RANKS,   VOTES,  KernelClassifier(narrowness=2, ridge=1)),
        (f.best, "narrow-kernel",    RANKS,   VOTES,  KernelClassifier("laplacian", narrowness=3, ridge=0.5)),
        (f.best, "relevance-kernel", COLUMNS, VOTES,  KernelClassifier(narrowness=3, ridge=0.5, by_relevance=True)),
        (ALWAYS, "graph",            COLUMNS, VOTES,  GraphClassifier(15, reach=0.8, n_dimensions=50)),
    ]


def classes_on_sparse_rows(f: Facts) -> list[Line]:
    n_dimensions = 10 if f.many_labels else 100
    return [
        (ALWAYS,              "gaussian",         COLUMNS, AGREES, _gaussian(n_dimensions=n_dimensions, shrinkage=200)),
        (ALWAYS,              "mlp",              COLUMNS, AGREES, MLP((128,), max_iter=f.steps, n_dimensions=300, noise=1, swap=0.1)),
        (ALWAYS,              "trees",            COLUMNS, VOTES,  ForestClassifier(f.n_trees, max_features="sqrt", leaf_size=2, n_dimensions=100)),
        (ALWAYS,              "kernel",           COLUMNS, VOTES,  KernelClassifier(ridge=1, n_dimensions=300)),
        (f.best,              "smoothed-kernel",  COLUMNS, VOTES,  KernelClassifier(ridge=1, n_dimensions=300, n_neighbours=20)),
        (f.best,              "word-kernel",      COLUMNS, VOTES,  KernelClassifier(narrowness=0.5, ridge=0.3)),
        (ALWAYS,              "graph",            COLUMNS, VOTES,  GraphClassifier(20, reach=0.8)),
        (f.counts and f.best, "naive-bayes",      COLUMNS, AGREES, NaiveBayes(unlabeled_weight=0, smoothing=0.1)),
        (f.counts,            "naive-bayes-semi", COLUMNS, VOTES,  NaiveBayes(smoothing=0.1, max_iter=10)),
    ]


def classes_on_text(f: Facts) -> list[Line]:
    """The members see different things, so many of them agree.

    Naive Bayes on the sparse words gains the most: the consensus tells it what the words mean that
    no labelled row has.
    """
    best, few, encoded, encoder = f.best, f.few_text_classes, bool(f.encoder), f.encoder or "none"
    topics, neighbours = TopicView(100), TopicView(60, neighbours=True)
    vectors, near_vectors = VectorView(encoder, 150), VectorView(encoder, 60, neighbours=True)
    all_views = VectorView(encoder, 60, neighbours=True, with_topics=True)
    gaussian: dict[str, Any] = {"shrinkage": 200, "n_dimensions": f.text_dimensions}
    return [
        (best,             "words-kernel",               WORDS,         VOTES,     KernelClassifier(narrowness=0.5, ridge=0.1)),
        (ALWAYS,           "topics-gaussian",            topics,        EXCHANGES, _gaussian(**gaussian)),
        (ALWAYS,           "neighbours-gaussian",        neighbours,    VOTES,     _gaussian(**gaussian)),
        (best,             "neighbours-kernel",          neighbours,    VOTES,     KernelClassifier(ridge=0.5)),
        (ALWAYS,           "text-mlp",                   _joint(f, 60), AGREES,    MLP(max_iter=2 * f.steps // 3, noise=1.5, swap=0.1)),
        (few,              "words-bayes",                WORDS,         EXCHANGES, NaiveBayes(unlabeled_weight=0, smoothing=0.02)),
        (few and best,     "sharp-words-bayes",          WORDS,         EXCHANGES, NaiveBayes(unlabeled_weight=0, smoothing=0.005)),
        (f.has_columns,    "text-trees",                 _joint(f, 30), VOTES,     ForestClassifier(f.n_trees, max_features=0.4)),
        (f.has_columns,    "text-kernel",                _joint(f, 60), VOTES,     KernelClassifier(ridge=0.5, by_relevance=True)),
        (encoded,          "vectors-gaussian",           vectors,       EXCHANGES, _gaussian(**gaussian)),
        (encoded,          "vectors-kernel",             vectors,       VOTES,     KernelClassifier(ridge=0.3)),
        (encoded and best, "vector-neighbours-gaussian", near_vectors,  VOTES,     _gaussian(**gaussian)),
        (encoded,          "all-views-gaussian",         all_views,     VOTES,     _gaussian(**gaussian)),
    ]


def classes_on_text_columns(f: Facts) -> list[Line]:
    """A word may mean one thing in a question, and another in its answer."""
    words, vectors = WordView(by_column=True), VectorView(f.encoder or "none", 60, by_column=True)
    gaussian = _gaussian(shrinkage=200, n_dimensions=f.text_dimensions)
    return [
        (f.few_text_classes, "column-words-bayes",      words,                         EXCHANGES, NaiveBayes(unlabeled_weight=0, smoothing=0.02)),
        (ALWAYS,             "column-words-kernel",     words,                         VOTES,     KernelClassifier(narrowness=0.5, ridge=0.1)),
        (ALWAYS,             "column-topics-gaussian",  TopicView(50, by_column=True), AGREES,    gaussian),
        (bool(f.encoder),    "column-vectors-gaussian", vectors,                       AGREES,    clone(gaussian)),
    ]


def classes_on_embeddings(f: Facts) -> list[Line]:
    """An image's subject and its texture are two views, which learn from each other."""
    part: Any = "subject" if f.has_images else None
    own, subject, texture = (EmbeddingView(100, part=one) for one in (None, part, "texture"))
    near, broad = EmbeddingView(30, part=part, neighbours=True), replace(subject, emphasis=0.5)
    joint, kernel = EmbeddingView(30, with_columns=True), KernelClassifier(narrowness=0.5)
    plain = _gaussian(shrinkage=200, n_dimensions=f.text_dimensions)
    semi = clone(plain).set_params(unlabeled_weight=0.2 if f.one_label else 0, max_iter=10)
    return [
        (ALWAYS,        "embedding-gaussian",            own,     EXCHANGES, semi),
        (ALWAYS,        "broad-embedding-gaussian",      broad,   EXCHANGES, plain),
        (ALWAYS,        "embedding-kernel",              own,     VOTES,     kernel),
        (ALWAYS,        "embedding-neighbours-kernel",   near,    VOTES,     clone(kernel)),
        (ALWAYS,        "embedding-graph",               own,     VOTES,     GraphClassifier(n_dimensions=None)),
        (f.has_images,  "subject-gaussian",              subject, EXCHANGES, clone(semi)),
        (f.has_images,  "texture-gaussian",              texture, EXCHANGES, clone(semi)),
        (f.has_columns, "embedding-trees",               joint,   VOTES,     ForestClassifier(f.n_trees, max_features=0.4)),
        (f.has_columns, "embedding-relevance-kernel",    joint,   VOTES,     KernelClassifier(ridge=0.5, by_relevance=True)),
    ]


def classes_on_votes(f: Facts) -> list[Line]:
    """No one reading of the votes wins everywhere. Without labels, nothing could choose among them."""
    return [
        (ALWAYS,          "label-model",       None, VOTES, LabelModel(text_encoder=f.encoder)),
        (f.enough_labels, "majority",          None, VOTES, MajorityVote()),
        (f.enough_labels, "weighted-majority", None, VOTES, MajorityVote(weighted=True)),
    ]


def numbers_on_columns(f: Facts) -> list[Line]:
    """Gaussian processes carry most tables.

    They differ in what they take for granted: that few columns matter or many, that columns count
    singly or in combination, and that effects add or multiply. The network is weak alone, and
    learns from their consensus. A mixture of regressions adds nothing.
    """
    return [
        (f.best, "process",           COLUMNS, VOTES,  GaussianProcess(spread=1.2)),
        (ALWAYS, "selective-process", COLUMNS, VOTES,  GaussianProcess(spread=1.6, with_ranks=True)),
        (ALWAYS, "log-process",       COLUMNS, VOTES,  GaussianProcess(warped=True, with_ranks=True)),
        (f.best, "component-process", COLUMNS, VOTES,  GaussianProcess(n_dimensions=40, n_steps=14)),
        (ALWAYS, "trees",             COLUMNS, VOTES,  ForestRegressor(f.n_trees)),
        (ALWAYS, "mlp",               COLUMNS, AGREES, MLPRegressor(max_iter=f.steps, weight_decay=0.1, noise=0.05, swap=0)),
    ]


def numbers_on_sparse_rows(f: Facts) -> list[Line]:
    return [
        (ALWAYS, "word-ridge",  COLUMNS, VOTES,  RidgeRegressor()),
        (ALWAYS, "ridge",       COLUMNS, VOTES,  RidgeRegressor(standardize=False)),
        (f.best, "process",     COLUMNS, VOTES,  GaussianProcess()),
        (ALWAYS, "log-process", COLUMNS, VOTES,  GaussianProcess(spread=0.6, warped=True)),
        (ALWAYS, "trees",       COLUMNS, VOTES,  ForestRegressor(f.n_trees, max_features=0.4)),
        (ALWAYS, "mlp",         COLUMNS, AGREES, MLPRegressor(max_iter=f.steps, swap=0.1)),
    ]


def numbers_on_text(f: Facts) -> list[Line]:
    return [
        (ALWAYS,          "words-ridge",        WORDS,                    VOTES, RidgeRegressor()),
        (f.several_texts, "column-words-ridge", WordView(by_column=True), VOTES, RidgeRegressor()),
        (ALWAYS,          "text-process",       _joint(f, 60),            VOTES, GaussianProcess(spread=0.6, warped=True, with_ranks=True)),
        (f.best,          "text-trees",         _joint(f, 30),            VOTES, ForestRegressor(f.n_trees, max_features=0.4)),
    ]


def numbers_on_embeddings(f: Facts) -> list[Line]:
    joint = EmbeddingView(40, with_columns=f.has_columns)
    return [
        (ALWAYS, "embedding-ridge",   None,  VOTES, RidgeRegressor()),
        (ALWAYS, "embedding-process", joint, VOTES, GaussianProcess(spread=0.6, warped=True)),
        (f.best, "embedding-trees",   joint, VOTES, ForestRegressor(f.n_trees, max_features=0.4)),
    ]
# fmt: on


def _gaussian(**settings: Any) -> GaussianDiscriminant:
    """Return the supervised form."""
    return GaussianDiscriminant(unlabeled_weight=0, **settings)


def _joint(f: Facts, size: int) -> ColumnView:
    """Return the view of everything: the topics, and any vectors and other columns."""
    with_columns = f.has_columns or f.has_embeddings
    if f.encoder is None:
        return TopicView(size, with_columns=with_columns)
    return VectorView(f.encoder, size, with_columns=with_columns, with_topics=True)


def default_pool(problem: Problem, facts: Facts) -> tuple[list[Member], set[str]]:
    """Return the members that take part, and the names of all that do on some table."""
    table, is_number = problem.table, isinstance(problem.task, Number)
    is_dense, has_text = facts.has_columns and not table.is_sparse, "texts" in table.blocks
    has_embeddings = facts.has_embeddings
    if (has_votes := "votes" in table.blocks) and not facts.enough_labels:
        is_dense = has_text = has_embeddings = False
    of_numbers = {
        numbers_on_columns: is_dense,
        numbers_on_sparse_rows: table.is_sparse,
        numbers_on_text: has_text,
        numbers_on_embeddings: has_embeddings,
    }
    of_classes = {
        classes_on_columns: is_dense and problem.n_labels == 1,
        labels_on_columns: is_dense and problem.n_labels > 1,
        classes_on_sparse_rows: table.is_sparse,
        classes_on_text: has_text,
        classes_on_text_columns: has_text and facts.several_texts,
        classes_on_embeddings: has_embeddings,
        classes_on_votes: has_votes,
    }
    members, names = [], set()
    for pool, applies in (of_numbers if is_number else of_classes).items():
        for condition, name, view, role, agent in pool(facts):
            names.add(name)
            if applies and condition:
                members.append(Member(name, agent, view=view, **role))
    return members, names
