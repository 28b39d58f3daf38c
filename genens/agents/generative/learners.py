"""Training a family on weighted rows: in closed form, by gradient, or by SVI or NUTS."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.generative.families.priors import SUPPORTS
from genens.agents.generative.predictors import FamilyPredictor, ProgramPredictor
from genens.agents.protocol import ConsensusTarget, Predictor
from genens.data.problem import Problem, Replicas, derive_seed, draw_rows
from genens.data.table import chunks
from genens.errors import check_choice
from genens.inference.ascent import Ascent
from genens.inference.em import EM, Block, ExponentialFamily
from genens.inference.program import CLASS_PRIOR, Observations, Params, Program, join_params, take
from genens.inference.pyro_fits import NUTS, SVI, fit_nuts, fit_svi
from genens.inference.traced import InterpolatedFamily, TracedFamily
from genens.notes import CollapseWarning

# Smaller blocks leave the threads of a matrix product too little to share.
_BLOCK_ELEMENTS = 2**22
# From this many features in all, the matrix products are most of EM's time.
_LARGE = 2**18
# Autograd holds about this many copies of the cells.
_GRAPH_COPIES = 8
# Interpolation may miss a row's log density by this much per cell, on average.
_MISS, _CHECKED_ROWS = 0.01, 128
# The fit to the labelled rows only picks the right hill for the one that follows.
_START_TOL = 0.01
# The consensus is itself a rough target, so a fit toward it stops at this many times the tolerance.
_AGREEMENT_SLACK = 10


def as_inference(choice: Any, names: tuple[str, ...] = ("em", "svi", "nuts")) -> Any:
    """Return the ``SVI`` or ``NUTS`` that an agent's ``inference`` stands for, or None for EM."""
    if isinstance(choice, SVI) or (isinstance(choice, NUTS) and "nuts" in names):
        return choice
    check_choice("inference", choice, names)
    return {"em": None, "svi": SVI(), "nuts": NUTS()}[choice]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows in a family's view, with their weights for each model: a replica and a label."""

    problem: Problem
    replicas: Replicas
    view: Any
    unlabeled_weight: float
    discriminative_weight: float = 0.0

    @classmethod
    def of(cls, agent: Any, problem: Problem, replicas: Replicas, view: Any) -> "Evidence":
        share = float(agent.discriminative_weight)
        return cls(problem, replicas, view, (1 - share) * float(agent.unlabeled_weight), share)

    @property
    def n_models(self) -> int:
        return len(self.replicas) * self.problem.n_labels

    @property
    def x(self) -> Any:
        return self.problem.table.view(self.view)

    def _block(self, rows: np.ndarray, target: ConsensusTarget | None) -> Block:
        labeled, unlabeled = self.problem.cell_weights(self.replicas, rows)
        given = labeled[..., None] * self.problem.targets[rows] if labeled.any() else None
        if target is not None:
            proba = target.proba[:, rows].double()
            agreed = proba * (target.weight * unlabeled / proba.sum(-1))[..., None]
            given = agreed if given is None else given + agreed
        marginal = None
        if self.unlabeled_weight > 0 and unlabeled.any():
            marginal = (self.unlabeled_weight * unlabeled).mT.flatten(0, 1).contiguous()
        elif given is None:
            given = labeled[..., None] * self.problem.targets[rows]
        if given is not None:
            given = given.permute(0, 2, 3, 1).flatten(0, 1).contiguous()
            if self.discriminative_weight:
                taken = self.discriminative_weight * given.sum(1)
                marginal = -taken if marginal is None else marginal - taken
        return Block(self.x[rows], given, marginal)

    def em(self, family: Any, target: ConsensusTarget | None = None, large: bool = False) -> EM:
        """Return EM on the rows that count, in blocks, the labelled ones apart from the rest."""
        groups = [self.problem.labeled_rows]
        if self.unlabeled_weight > 0 or target is not None:
            groups.append(np.setdiff1d(self.problem.unlabeled_rows, groups[0], assume_unique=True))
        n_states = self.n_models * self.problem.n_classes
        # Scores that are not linear hold every cell of every class of every model.
        width = max(n_states, family.width * (1 if family.is_linear else _GRAPH_COPIES * n_states))
        # A block's statistics are as large as the parameters, so small blocks would gain nothing.
        elements = max(_BLOCK_ELEMENTS, n_states * self.x.shape[1])
        parts = [rows[part] for rows in groups for part in chunks(len(rows), width, elements)]
        return EM(family, [partial(self._block, rows, target) for rows in parts], large)

    def labeled_only(self) -> "Evidence":
        return replace(self, unlabeled_weight=0.0, discriminative_weight=0.0)

    def rows(self, model: int, target: ConsensusTarget | None) -> tuple[Tensor, Tensor]:
        """Return the positions of one model's labelled rows, and of the others that count."""
        replica, label = divmod(model, self.problem.n_labels)
        # Pyro allows enumerated rows one weight only, so a row drawn twice appears twice.
        rows = torch.repeat_interleave(self.replicas.weight[replica].long())
        visible = (self.replicas.visible[replica] & self.problem.known[:, label])[rows]
        return rows[visible], rows[~visible & (self.unlabeled_weight > 0 or target is not None)]

    def observations(self, model: int, target: ConsensusTarget | None) -> Observations:
        """Return one model's rows for the Pyro program."""
        replica, label = divmod(model, self.problem.n_labels)
        known, others = self.rows(model, target)
        consensus = None if target is None else target.weight * target.proba[replica, others, label]
        x, classes = self.x, self.problem.targets[known, label].argmax(1)
        rows = Observations(x[known], classes, 1.0, x[others], self.unlabeled_weight, consensus)
        return replace(rows, discriminative_weight=self.discriminative_weight)

    def predictor(self, family: Any, params: Params) -> Predictor:
        """Return the fitted models, whose ``params`` hold one draw or more of each."""
        n_features, n_draws = self.x.shape[1], len(params[CLASS_PRIOR]) // self.n_models
        if not isinstance(family, ExponentialFamily):
            return ProgramPredictor(self.view, family, params, n_features, n_draws)
        sizes = (n_features, self.problem.n_labels, n_draws)
        return FamilyPredictor(self.view, family.for_new_rows(), params, *sizes)

    def seeds(self, seed: int) -> list[int]:
        """Return a seed for each replica."""
        return [derive_seed(seed, stream) for stream in self.replicas.streams]

    def warn_if_collapsed(self, predictor: Predictor) -> None:
        """Warn if the first replica gives one class to all rows, labelled or not."""
        problem, rng = self.problem, np.random.default_rng(0)
        kinds = (problem.labeled_rows, problem.unlabeled_rows)
        rows = np.concatenate([draw_rows(one, _CHECKED_ROWS, rng) for one in kinds])
        raw = predictor.select([0]).predict_raw(problem.table.take(rows))
        chosen = raw.argmax(-1).unique().tolist()
        if len(chosen) == 1 < problem.n_classes and problem.n_labels == 1:
            name = problem.task.classes.tolist()[chosen[0]]
            warnings.warn(
                f"The fit has collapsed: every row gets the class {name!r}. Check that the model "
                "lets classes differ. A learned scale shrinks to zero under a 'map' guide: use "
                "PyroAgent's default inference, a mean-field guide or NUTS.",
                CollapseWarning,
                stacklevel=2,
            )


def labeled_start(family: ExponentialFamily, evidence: Evidence, seed: int) -> Params:
    """Fit the labelled rows alone: from a random start, EM and SVI reach poor optima."""
    family.require_room(evidence.n_models, evidence.problem.n_classes, evidence.x.shape[1])
    return evidence.labeled_only().em(family).from_given(torch.Generator().manual_seed(seed))


def find_mode(em: EM, start: Params, agent: Any) -> tuple[Params, int]:
    """Return a built-in family's mode, and the iterations. A hybrid's M-step has no closed form."""
    if not agent.discriminative_weight:
        return em.run(start, agent.max_iter, agent.tol)
    ascent = Ascent(em, start, SUPPORTS)
    params = ascent.run(agent.max_iter, agent.tol)
    ascent.warn_unless_converged()
    return params, ascent.n_steps


class EMLearner:
    """Fits all models of a built-in family at once."""

    def __init__(self, family: Any, evidence: Evidence, agent: Any, seed: int) -> None:
        self.family, self.evidence, self._agent = family, evidence, agent
        self.params, self.n_iter = labeled_start(family, evidence, seed), 1
        self._losses: list[float] = []

    def fit(self, target: ConsensusTarget | None) -> None:
        family, evidence = self.family, self.evidence
        is_hybrid = evidence.discriminative_weight > 0
        is_plain = family.n_components == 1 and family.is_linear and not is_hybrid
        if target is None and evidence.unlabeled_weight == 0 and is_plain:
            return
        large = len(evidence.problem) * family.width >= _LARGE and not is_hybrid
        em = evidence.em(family, target, large)
        if em.has_latents:
            self.params, self.n_iter = find_mode(em, self.params, self._agent)
        else:
            self.params = em.from_given(torch.Generator())
        self._losses = em.losses

    @property
    def loss_curve(self) -> list[float]:
        """A fit in closed form has one point, which is computed only for those who ask."""
        if self._losses:
            return self._losses
        em = self.evidence.labeled_only().em(self.family)
        return [em.loss(em.expect(self.params).objective)]

    def predictor(self) -> Any:
        return self.evidence.predictor(self.family, self.params)


class TracedLearner:
    """Fits all models of a user's family at once, by gradient. Each fit goes on from the last."""

    def __init__(self, program: Program, evidence: Evidence, agent: Any, seed: int) -> None:
        self.evidence, self._max_iter, self._tol = evidence, agent.max_iter, agent.tol
        self.family, self.n_iter = program.family, 1
        self._exact = exact = TracedFamily(program, evidence.x, seed)
        self._quick = None if exact.cells is None else InterpolatedFamily(exact, evidence.x)
        self._free = take(exact.start, [0] * evidence.n_models)
        # From a random start, unlabelled rows settle under the wrong classes.
        has_unlabeled = bool(evidence.problem.cell_weights(evidence.replicas)[1].any())
        if has_unlabeled or evidence.discriminative_weight or agent.inference != "em":
            self._ascend(evidence.labeled_only().em(self._quick or exact), _START_TOL)

    def _ascend(self, em: EM, tol: float, chosen: Tensor | bool = True) -> Ascent:
        ascent = Ascent(em, self._free)
        # A scale without a floor may have shrunk to nothing on repeated values, in the last fit.
        ascent.restart_hopeless(self._exact.start)
        ascent.active &= chosen
        self._free = ascent.run(self._max_iter, tol * self._exact.width)
        self.loss_curve, self.n_iter = em.losses, ascent.n_steps
        return ascent

    def fit(self, target: ConsensusTarget | None) -> None:
        evidence, quick = self.evidence, self._quick
        sample = evidence.x[:: 1 + len(evidence.x) // _CHECKED_ROWS]
        rough: Any = torch.ones(evidence.n_models, dtype=torch.bool, device=sample.device)
        tol = self._tol * (1 if target is None else _AGREEMENT_SLACK)
        if quick is not None:
            ascent = self._ascend(evidence.em(quick, target, large=True), tol)
            rough = ~(quick.miss(self._free, sample) < _MISS) | ascent.active
        if rough.any():
            ascent = self._ascend(evidence.em(self._exact, target), tol, rough)
        ascent.warn_unless_converged()
        self._predictor = evidence.predictor(self.family, self.params)
        evidence.warn_if_collapsed(self._predictor)

    @property
    def params(self) -> Params:
        return self._exact.constrained(self._free)

    def predictor(self) -> Predictor:
        return self._predictor


class PyroLearner:
    """A learner that fits the models one after another, by SVI or NUTS, from another's state."""

    def __init__(self, mode: EMLearner | TracedLearner, settings: SVI | NUTS, seed: int) -> None:
        if isinstance(settings, NUTS):
            mode.fit(None)  # Chains start at the mode.
        self.family, self.evidence, self.settings = mode.family, mode.evidence, settings
        self._seeds, start = self.evidence.seeds(seed), mode.params
        self._draws = [take(start, [model]) for model in range(self.evidence.n_models)]
        self.n_iter = settings.max_steps if isinstance(settings, SVI) else settings.n_draws
        self.loss_curve: list[float] = []
        self.diverging: Tensor | None = None

    def fit(self, target: ConsensusTarget | None) -> None:
        evidence, settings, curves = self.evidence, self.settings, []
        for model, draws in enumerate(self._draws):
            program = Program(self._of([model]), evidence.problem.n_classes, evidence.x.shape[1])
            seed = self._seeds[model // evidence.problem.n_labels]
            task = (program, evidence.observations(model, target), take(draws, -1), seed)
            if isinstance(settings, NUTS):
                self._draws[model], self.diverging = fit_nuts(settings, *task)
            else:
                self._draws[model], losses = fit_svi(settings, *task)
                curves.append(losses)
        self.loss_curve = np.mean(curves, axis=0).tolist() if curves else []
        evidence.warn_if_collapsed(self.predictor())

    def _of(self, models: list[int]) -> Any:
        family = self.family
        return family.select(models) if isinstance(family, ExponentialFamily) else family

    def predictor(self) -> Any:
        models = [at for at, draws in enumerate(self._draws) for _ in draws[CLASS_PRIOR]]
        return self.evidence.predictor(self._of(models), join_params(self._draws, torch.cat))
