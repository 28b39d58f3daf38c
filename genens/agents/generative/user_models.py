"""A user's Pyro code as an estimator: a family, or a whole model with per-row latents, as a VAE."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, replace
from itertools import product
from typing import Any, ClassVar

import torch
from sklearn.utils import Tags
from torch import Tensor

from genens.agents.estimator import from_settings, stored_estimator
from genens.agents.generative.base import GenerativeAgent, posterior_of
from genens.agents.generative.bayes import NaiveBayes, unfilled
from genens.agents.generative.learners import Evidence, PyroLearner, TracedLearner, as_inference
from genens.agents.generative.predictors import GenerativePredictor, site_tables
from genens.agents.inspectable import Tables, feature_names, scaling
from genens.agents.protocol import ConsensusTarget, Learner, PerReplica, Replicated
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import Layout, Table, chunks
from genens.data.tasks import Task
from genens.data.views import Cells, ModelledView
from genens.errors import Count, InputError, NonNegative, Positive, check_choice
from genens.inference.em import LEAST_SCORE
from genens.inference.posterior import Labels, trace_axes
from genens.inference.program import (
    ModelColumns,
    Observations,
    Params,
    Program,
    WithColumns,
    check_family,
    join_params,
    seeded,
)
from genens.inference.pyro_fits import minimize
from genens.inference.variational import AUTOGUIDES, Blueprint, VariationalProgram
from genens.stored import stored_dataclass

# A row is taken to need about this many numbers in a network, for each class.
_ROW_WIDTH = 256


@stored_dataclass("by-kind-view")
class ByKind:
    """The table's columns in ``order``: numbers that vary, counts as they are, and categories."""

    cells: Cells
    order: Tensor
    columns: ModelColumns

    @classmethod
    def fit(cls, table: Table, standardize: bool, counts: tuple[int, ...] | None) -> "ByKind":
        """``counts`` are columns of the table; None takes all that could be."""
        layout, cells = table.layout, table.shared(Cells.fit, True)
        is_count = ~_not_counts(table.tensor(table.numeric)).any(0)
        if counts is not None:
            is_count = torch.zeros_like(is_count)
            is_count[list(counts)] = True
        numeric, counted = ((cells.varies & mask).nonzero()[:, 0] for mask in (~is_count, is_count))
        categorical = torch.arange(layout.n_numeric, table.n_columns, device=table.device)
        unchanged = cells.varies & (is_count | (not standardize))
        shift, scale = cells.mean.masked_fill(unchanged, 0), cells.scale.masked_fill(unchanged, 1)
        order = (numeric, counted, categorical)
        names = [tuple(map(layout.name, part.tolist())) for part in order]
        moments = (shift[numeric], scale[numeric], cells.mean[counted])
        columns = ModelColumns(names[0], names[1], names[2], layout.categories, *moments)
        return cls(Cells(shift, scale, cells.varies), torch.cat(order), columns)

    def transform(self, table: Table) -> Tensor:
        x, names = self.cells.transform(table)[:, self.order], self.columns.counts
        counts = x.narrow(1, len(self.columns.numeric), len(names))
        for row, at in _not_counts(counts).nonzero()[:1].tolist():
            raise InputError(
                f"The model takes {names[at]!r} as counts, but X holds {float(counts[row, at]):g} "
                "there. Correct that cell, or fit with counts=[...] naming the true counts only."
            )
        return x

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        cells = x.new_zeros(len(x), len(layout.sources))
        return self.cells.inverse(cells.index_copy(1, self.order, x), layout)

    def log_jacobian(self, x: Tensor) -> Tensor:
        scale = self.columns.scale
        return -(~x[:, : len(scale)].isnan() * scale.log()).sum(1)

    def names(self, layout: Layout) -> list[str]:
        return list(self.columns.names)


def _is_constant(x: Tensor) -> bool:
    """Whether no column varies, so that only the class shares are left to learn."""
    return not (x.nan_to_num(-math.inf).amax(0) > x.nan_to_num(math.inf).amin(0)).any()


def _not_counts(values: Tensor) -> Tensor:
    return (values < 0) | (values.frac() > 0)


@from_settings
class UserModelAgent(GenerativeAgent):
    """The base of ``PyroAgent`` and ``VariationalAgent``, whose model is a user's function."""

    _: KW_ONLY
    standardize: bool = True
    counts: Any = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags


def bind_columns(
    agent: UserModelAgent, function: Callable[..., Any], problem: Problem, replicas: Replicas
) -> tuple[Callable[[int, int], Any], Evidence]:
    """Return a user's function as one of ``(n_classes, n_features)``, and the rows it models."""
    name, table, standardize = type(agent).__name__, problem.table, bool(agent.standardize)
    problem.task.require_one_class(f"{name} takes a single target, not multi-label data.")
    if isinstance(agent.counts, str):
        check_choice("counts, unless a list of columns,", agent.counts, ("auto",))
    chosen = None if isinstance(agent.counts, str) else table.layout.locate(agent.counts)
    if not callable(function) or "columns" not in inspect.signature(function).parameters:
        if chosen:
            raise InputError("counts= is for a function that has an argument named columns.")
        view: Any = table.shared(unfilled, standardize)
    elif chosen and chosen[-1] >= table.layout.n_numeric:
        raise InputError(f"counts names {table.layout.name(chosen[-1])!r}, which is categorical.")
    else:
        view = table.shared(ByKind.fit, standardize, chosen)
        function = WithColumns(function, view.columns)
    return function, Evidence.of(agent, problem, replicas, view)


@stored_estimator
class PyroAgent(UserModelAgent):
    """A generative agent from a Pyro function that says what a class looks like.

    Parameters
    ----------
    family : callable
        ``family(n_classes, n_features)`` samples its parameters with ``pyro.sample``, and returns
        ``p(x | class)`` with the batch shape ``(n_classes,)`` and event shape ``(n_features,)``.
        Its features are the columns that vary, with categories one-hot; missing cells are left
        out. With an argument named ``columns`` it gets a ``ModelColumns``, and models each column
        as its kind.
    standardize : bool
        Centre the features and scale the numeric ones, so that priors can assume unit scale.
    inference : {"em", "svi", "nuts"}, SVI or NUTS
        The posterior mode by quasi-Newton steps, variational inference, or posterior draws.
    max_iter : int
        The search for the mode takes at most ten times as many steps.
    tol : float
        It stops when a step gains less than this per row and feature.
    counts : "auto" or list of names or positions
        For a family that takes ``columns``: the counts, which are never standardized. "auto" takes
        each column of whole numbers from 0.
    unlabeled_weight, discriminative_weight, random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    family: Callable[..., Any]
    _: KW_ONLY
    inference: Any = "em"
    max_iter: Count = 100
    tol: NonNegative = 1e-4

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        family, evidence = bind_columns(self, self.family, problem, replicas)
        if _is_constant(x := evidence.x):
            return NaiveBayes().start_learner(problem, replicas, seed)
        program = Program(family, problem.n_classes, x.shape[1])
        check_family(program, x)
        mode, settings = TracedLearner(program, evidence, self, seed), as_inference(self.inference)
        return mode if settings is None else PyroLearner(mode, settings, seed)


@stored_estimator
class VariationalAgent(UserModelAgent):
    """A generative agent from a whole Pyro model, which may have networks and per-row latents.

    It maximizes the M2 bound of Kingma et al. (2014): an unlabelled row's class is summed out.

    Parameters
    ----------
    make_model : callable
        ``make_model(n_classes, n_features)`` returns a function ``model(x, y)``, or an object with
        that method and perhaps ``guide(x, y)``. The model observes ``x``, and the integer classes
        at the site "y", in a plate of rows. A ``guide(x, y=None)`` that then samples "y" is the
        classifier; otherwise the bounds of the classes are compared. With an argument named
        ``columns``, ``make_model`` learns of the columns as a ``PyroAgent``'s family does. Missing
        cells are left out of the sites that observe them; ``model`` and ``guide`` see them through
        an argument named ``mask``.
    autoguide : {"map", "mean-field"} or a Pyro autoguide class
        For global sites that the guide leaves out. Per-row ones get a network with normal outputs.
    unlabeled_weight : float or "auto"
        The weight of an unlabelled row's bound. 0 is the supervised model; "auto" costs up to 20
        more fits.
    classifier_weight : float
        The weight, per row of the fit, of the guide's mean loss on the labels: their ``α / N``.
    learning_rate : float
        Adam's first step size; it decays to a fiftieth.
    max_iter : int
        Steps on all rows, after a quarter as many on the labelled ones. A round of agreement takes
        a quarter as many too.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    n_draws : int
        Draws from the guide that estimate a row's density, and those of a posterior.
    standardize, counts
        As for ``PyroAgent``.
    discriminative_weight, random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    make_model: Callable[..., Any]
    _: KW_ONLY
    autoguide: Any = "map"
    classifier_weight: NonNegative = 0.1
    learning_rate: Positive = 0.01
    max_iter: Count = 1000
    batch_size: Count = 64
    n_draws: Count = 20

    inference: ClassVar[str] = "svi"  # type: ignore[misc]

    @property
    def draws_by_folds(self) -> bool:
        return self.autoguide == "map"

    def keep_fit(self, learner: Any, problem: Problem) -> None:
        super().keep_fit(learner, problem)
        if not isinstance(predictor := learner.predictor(), VariationalPredictor):
            return
        with predictor.opened() as program, torch.no_grad():
            draws = []
            for draw in range(predictor.n_draws if program.has_posterior else 0):
                with program.at_draw(draw):
                    draws.append(program.named_values(with_parameters=False))
        if draws:
            named = join_params(draws), *predictor.axes(problem.table.layout, problem.task)
            self.posterior_record_ = posterior_of(learner.evidence, predictor, *named)

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        if not callable(self.make_model) or isinstance(self.make_model, torch.nn.Module):
            raise InputError(
                "make_model must be a function or class (n_classes, n_features) that makes a new "
                f"model, not {type(self.make_model).__name__}."
            )
        if not callable(self.autoguide):
            check_choice("autoguide", self.autoguide, AUTOGUIDES)
        make_model, evidence = bind_columns(self, self.make_model, problem, replicas)
        if _is_constant(x := evidence.x):
            return NaiveBayes().start_learner(problem, replicas, seed)
        # Medians lie in the model's support, and give no training row away.
        example = x.nanmedian(0).values
        blueprint = Blueprint(make_model, self.autoguide, problem.n_classes, example)
        return _VariationalLearner(self, blueprint, evidence, seed)


@stored_dataclass("variational-predictor")
class VariationalPredictor(Replicated, GenerativePredictor):
    """The state of each replica, and the seed that built it."""

    view: ModelledView
    blueprint: Blueprint
    states: PerReplica[list[Params]]
    seeds: PerReplica[list[int]]
    n_draws: Count

    def opened(self, replica: int = 0) -> Any:
        return self.blueprint.opened(self.states[replica], self.seeds[replica])

    def _by_class(self, x: Tensor, replica: int, classify: bool, draw: int | None = None) -> Tensor:
        width, parts = self.blueprint.n_classes * max(_ROW_WIDTH, x.shape[1]), []
        with (
            self.opened(replica) as program,
            torch.no_grad(),
            nullcontext() if draw is None else program.at_draw(draw),
        ):
            for rows in chunks(len(x), width):
                with seeded(self.seeds[replica], x.device):
                    try:
                        if classify and program.has_classifier:
                            parts.append(program.class_logits(x[rows]))
                        else:
                            parts.append(program.log_joint(x[rows], self.n_draws))
                    except ValueError as error:
                        cause = str(error).splitlines()[0]
                        raise InputError(f"The model refuses X: {cause}") from error
        return torch.cat(parts)

    def scores_in_parts(self, x: Tensor, to_classify: bool) -> Iterator[Tensor]:
        # Opening a program is slow, so each replica goes through all parts before the next.
        by_replica = [self._by_class(x, at, to_classify) for at in range(len(self.states))]
        scores = torch.stack(by_replica).mT[:, None, None]
        yield scores.clamp_min(LEAST_SCORE) if to_classify else scores

    def joint_at(self, x: Tensor, draw: int) -> Tensor:
        return self._by_class(x, 0, False, draw)

    def predict_draws(self, table: Table) -> Tensor:
        with self.opened() as program:
            if not program.has_posterior:
                return self.predict_raw(table).exp()
        x, pairs = table.view(self.view), product(range(len(self.states)), range(self.n_draws))
        scores = torch.stack([self._by_class(x, at, True, draw) for at, draw in pairs])
        return scores.clamp_min(LEAST_SCORE).softmax(2)[:, :, None]

    def sample(self, n_rows: int, seed: int) -> tuple[Tensor, Tensor]:
        with self.opened() as program, seeded(seed, self.blueprint.example.device), torch.no_grad():
            return program.simulate(n_rows)

    def tables(self, layout: Layout, task: Task) -> Tables:
        with self.opened() as program, torch.no_grad():
            draws = [program.named_values() for _ in range(self.n_draws)]
        return scaling(self.view, layout) | site_tables(draws, *self.axes(layout, task))

    def axes(self, layout: Layout, task: Task) -> tuple[Labels, Labels]:
        blueprint = self.blueprint

        def values(make_model: Any, n_classes: int, n_features: int) -> Params:
            example = blueprint.example.new_zeros(n_features)
            sized = replace(blueprint, make_model=make_model, n_classes=n_classes, example=example)
            with sized.opened({}, 0) as program:
                return program.named_values()

        names = tuple(feature_names(self.view, layout, len(blueprint.example)))
        return trace_axes(values, blueprint.make_model, tuple(task.classes.tolist()), names)


class _VariationalLearner:
    """Fits the replicas one after another. Each later fit goes on from the last."""

    def __init__(
        self, agent: VariationalAgent, blueprint: Blueprint, evidence: Evidence, seed: int
    ) -> None:
        self._agent, self._blueprint, self.evidence = agent, blueprint, evidence
        self._seeds = evidence.seeds(seed)
        self._states: list[Params] = [{} for _ in self._seeds]
        self._n_fits, self.n_iter = 0, agent.max_iter
        blueprint.check_fresh()

    def fit(self, target: ConsensusTarget | None) -> None:
        brief = max(1, self.n_iter // 4)
        for at, seed in enumerate(self._seeds):
            rows = self.evidence.observations(at, target)
            with (
                self._blueprint.opened(self._states[at], seed) as program,
                seeded(derive_seed(seed, self._n_fits), rows.classes.device),
            ):
                program.train(True)
                if not self._n_fits:
                    self._train(program, rows.labeled_only(), brief, None)
                steps, setting = (brief, None) if self._n_fits else (self.n_iter, "max_iter")
                self.loss_curve = self._train(program, rows, steps, setting)
                self._states[at] = {k: v.detach().clone() for k, v in program.tensors().items()}
        self._n_fits += 1
        self.evidence.warn_if_collapsed(self.predictor())

    def _train(
        self, program: VariationalProgram, rows: Observations, steps: int, setting: str | None
    ) -> list[float]:
        agent, total = self._agent, rows.total_weight
        parameters = [value for value in program.tensors().values() if value.requires_grad]
        if not parameters:
            raise InputError("The model has nothing to fit: no parameter and no latent site.")
        # As for a network: the labels' mean loss, plus λ times the mean against the consensus.
        on_labels = agent.classifier_weight * total
        on_consensus = on_labels / max(1, len(rows.unlabeled))

        def loss() -> Tensor:
            batch = rows.minibatch(agent.batch_size)
            return -program.objective(batch, on_labels, on_consensus) / total

        return minimize(loss, parameters, steps, agent.learning_rate, setting)

    def predictor(self) -> VariationalPredictor:
        fitted = (list(self._states), self._seeds, self._agent.n_draws)
        return VariationalPredictor(self.evidence.view, self._blueprint, *fitted)
