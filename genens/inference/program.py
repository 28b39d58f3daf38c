"""The one Pyro program that wraps every family, its columns, and checks on a user's family."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.ops.indexing import Vindex
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites, site_is_subsample
from torch import Tensor
from torch.distributions import biject_to

from genens.data.views import level_columns, one_hot
from genens.errors import InputError
from genens.inference.missing import checked_log_density, class_log_density, observed_log_density
from genens.stored import stored, stored_dataclass

# Samples its parameters with Pyro and returns p(x | class): batch (classes,), event (features,).
Family = Callable[[int, int], Any]

# Values of the Pyro program's sample sites, by name. In EM each has a leading batch axis.
Params = dict[str, Tensor]

# A sample site in a Pyro trace.
Site = dict[str, Any]

CLASS_PRIOR = "class_prior"
# Pseudo-rows per class: enough to keep a class without rows possible, and no more.
CLASS_PSEUDO_ROWS = 0.1
# The names that the program gives its own sites and plates.
_OWN_SITES = frozenset(
    {CLASS_PRIOR, "agreement"}
    | {prefix + rows for prefix in ("", "x_", "y_") for rows in ("labeled", "unlabeled")}
)
# Pyro's handlers and store, and torch's generators and default dtype, serve one thread at a time.
_GLOBALS = threading.RLock()


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of one model, with the weight of each kind of row in its objective.

    ``consensus`` holds ``λ·q`` as ``(unlabelled rows, classes)``, or is None. Where the target is a
    cell of the row, it weighs ``agreed``: the unlabelled rows with the consensus in that cell.
    ``discriminative_weight`` times ``log p(x)`` is taken off each labelled and each agreed row.
    """

    labeled: Any
    classes: Tensor
    labeled_weight: float
    unlabeled: Any
    unlabeled_weight: float
    consensus: Tensor | None = None
    agreed: Any = None
    discriminative_weight: float = 0.0

    @property
    def total_weight(self) -> float:
        """How many rows the objective counts; at least one."""
        agreed = 0.0 if self.consensus is None else float(self.consensus.sum())
        unlabeled = self.unlabeled_weight * len(self.unlabeled)
        return max(1.0, self.labeled_weight * len(self.labeled) + unlabeled + agreed)

    def labeled_only(self) -> "Observations":
        """For a first fit: from a random start, unlabelled rows settle under the wrong classes."""
        return replace(self, unlabeled=self.unlabeled[:0], consensus=None)

    def minibatch(self, size: int) -> "Observations":
        """Draw up to ``size`` rows of each kind, weighted to stand for all."""
        known, other = (
            torch.arange(len(rows)) if len(rows) <= size else torch.randint(len(rows), (size,))
            for rows in (self.labeled, self.unlabeled)
        )
        scale = max(1.0, len(self.unlabeled) / size)
        return Observations(
            self.labeled[known],
            self.classes[known],
            self.labeled_weight * max(1.0, len(self.labeled) / size),
            self.unlabeled[other],
            self.unlabeled_weight * scale,
            None if self.consensus is None else self.consensus[other] * scale,
            None if self.agreed is None else self.agreed[other],
            self.discriminative_weight,
        )

    def given(self, log_joint: Tensor) -> Tensor:
        """Return what a row of a given class adds: from ``log p(x, c)`` to ``log p(c | x)``."""
        if not self.discriminative_weight:
            return log_joint
        return log_joint - self.discriminative_weight * log_joint.logsumexp(1, keepdim=True)


@dataclass(frozen=True)
class Program:
    """The Pyro model of a generative agent: its parameters, labelled and unlabelled rows."""

    family: Family
    n_classes: int
    n_features: int

    def parameters(self, *_: object) -> tuple[Tensor, Any]:
        """Sample the class shares and the parameters; return the shares and ``p(x | class)``."""
        concentration = torch.full((self.n_classes,), 1 + CLASS_PSEUDO_ROWS)
        shares = pyro.sample(CLASS_PRIOR, dist.Dirichlet(concentration))
        return shares, self.family(self.n_classes, self.n_features)

    def __call__(self, rows: Observations) -> None:
        shares, likelihood = self.parameters()
        if len(rows.labeled):
            joint = class_log_density(likelihood, rows.labeled) + shares.log()
            log_density = rows.given(joint) - shares.log()
            with _plate("labeled", len(rows.labeled), rows.labeled_weight) as index:
                y = pyro.sample("y_labeled", dist.Categorical(shares), obs=rows.classes)
                pyro.factor("x_labeled", log_density[index, y])
        if not len(rows.unlabeled):
            return
        log_density = class_log_density(likelihood, rows.unlabeled)
        if rows.consensus is not None:
            own = log_density if rows.agreed is None else class_log_density(likelihood, rows.agreed)
            pyro.factor("agreement", (rows.consensus * rows.given(own + shares.log())).sum())
        if rows.unlabeled_weight > 0:
            with _plate("unlabeled", len(rows.unlabeled), rows.unlabeled_weight) as index:
                enumerated = {"enumerate": "parallel"}
                y = pyro.sample("y_unlabeled", dist.Categorical(shares), infer=enumerated)
                pyro.factor("x_unlabeled", Vindex(log_density)[index, y])

    def at(self, params: Params) -> tuple[Tensor, Any]:
        """Return the class shares and ``p(x | class)`` at given values of the parameters."""
        return poutine.condition(self.parameters, data=params)()

    def sites(self, given: Params) -> dict[str, Site]:
        """Run the family at ``given`` values, and return its latent and deterministic sites."""
        return sample_sites(poutine.trace(self.at).get_trace(given))

    def simulate(self, params: Params, n_rows: int) -> tuple[Tensor, Tensor]:
        """Draw rows and their classes at given values of the parameters."""
        shares, likelihood = self.at(params)
        classes = dist.Categorical(shares).sample((n_rows,))
        rows = likelihood.sample((n_rows,))[torch.arange(n_rows), classes]
        return rows.flatten(1).double(), classes


class Constrain(Messenger):
    """Gives each site its value from ``free`` ones. A support may depend on earlier sites."""

    def __init__(self, free: Params) -> None:
        super().__init__()
        self.free = free
        self.params: Params = {}
        self.sites: list[Site] = []

    def free_value(self, site: Site) -> Tensor:
        return self.free[site["name"]]

    def _pyro_sample(self, site: Site) -> None:
        if site_is_subsample(site) or site["infer"].get("_deterministic"):
            return
        self.sites.append(site)
        if not site["is_observed"]:
            site["value"] = biject_to(site["fn"].support)(self.free_value(site))
            self.params[site["name"]] = site["value"]

    def log_prior(self) -> Any:
        return sum(
            scale_and_mask(site["fn"].log_prob(site["value"]), site["scale"], site["mask"]).sum()
            for site in self.sites
        )

    def log_jacobian(self) -> Any:
        return sum(
            biject_to(site["fn"].support).log_abs_det_jacobian(self.free[name], site["value"]).sum()
            for site in self.sites
            if (name := site["name"]) in self.params
        )


class RowDistribution(dist.TorchDistribution):
    """The base of our own distributions of whole rows, which allow NaN and so check nothing."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = dist.constraints.real_vector

    def __init__(self, batch_shape: torch.Size, event_shape: torch.Size) -> None:
        super().__init__(batch_shape, event_shape, validate_args=False)


def sample_sites(trace: Any) -> dict[str, Site]:
    """Return a trace's sample sites by name, without those that its plates add."""
    return {
        name: site
        for name, site in trace.nodes.items()
        if site["type"] == "sample" and not site_is_subsample(site)
    }


def take(params: Params, models: int | list[int]) -> Params:
    return {name: value[models] for name, value in params.items()}


def join_params(parts: Sequence[Params], join: Callable[..., Tensor] = torch.stack) -> Params:
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def flattened(params: Params) -> Tensor:
    """Return a batch's parameters as ``(batch, numbers)``."""
    return torch.cat([value.reshape(len(value), -1) for value in params.values()], 1)


def unflattened(flat: Tensor, like: Params) -> Params:
    parts = zip(like.items(), flat.split([one[0].numel() for one in like.values()], 1), strict=True)
    return {name: part.reshape(len(flat), *one.shape[1:]) for (name, one), part in parts}


@contextmanager
def _plate(name: str, n_rows: int, weight: float) -> Iterator[Tensor]:
    with pyro.plate(name, n_rows) as index, poutine.scale(scale=weight):
        yield index


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators inside the block, and restore them after it."""
    cuda = [device] if device.type == "cuda" else []
    with _GLOBALS, torch.random.fork_rng(cuda):
        torch.default_generator.manual_seed(seed)
        if cuda:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Run Pyro code in float64 on ``device``, and leave its and torch's global state as it was."""
    # A default device slows every operation, so it is set only where it would change.
    placed = nullcontext() if torch.get_default_device() == device else device
    with seeded(seed, device), pyro.get_param_store().scope(), placed:
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


def check_family(program: Program, x: Tensor) -> None:
    """Run the family once, and refuse what inference could not fit to the rows ``x``."""
    if not callable(family := program.family):
        raise InputError(f"family must be a function (n_classes, n_features), not {family!r}.")
    name = f"The family {getattr(getattr(family, 'function', family), '__name__', '')}".strip()
    with isolated(0, x.device), torch.no_grad():
        trace = poutine.trace(family).get_trace(program.n_classes, program.n_features)
        for site_name, site in prune_subsample_sites(trace).nodes.items():
            _check_site(f"{name}: the site {site_name!r}", site)
        _check_shape(name, likelihood := trace.nodes["_RETURN"]["value"], program)
        try:
            checked_log_density(likelihood, x if len(x) <= 10_000 else x[:: len(x) // 5000])
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{name} gives no density to some values in X. Return a distribution whose "
                "support covers them. Counts and positive values need standardize=False; a family "
                "with an argument named columns also gets counts as they are."
            ) from error


def _check_site(where: str, site: Any) -> None:
    if site["name"] in _OWN_SITES:
        raise InputError(f"{where} has a name that genens's own program uses. Rename it.")
    if site["type"] == "param":
        raise InputError(
            f"{where} is a pyro.param. Give it a prior, with pyro.sample, or use VariationalAgent."
        )
    if site["type"] != "sample" or site["is_observed"]:
        return
    if site["fn"].support.is_discrete:
        raise InputError(f"{where} is discrete. Sum it out, for example with MixtureSameFamily.")
    batch_shape = site["fn"].batch_shape
    plates = {frame.dim for frame in site["cond_indep_stack"]}
    if any(size > 1 and at - len(batch_shape) not in plates for at, size in enumerate(batch_shape)):
        raise InputError(
            f"{where} has the batch shape {tuple(batch_shape)} outside a plate. "
            f"Add .to_event({len(batch_shape)}) to its distribution."
        )


def _check_shape(name: str, likelihood: Any, program: Program) -> None:
    wanted = (
        f"batch shape ({program.n_classes},), which is (n_classes,), and event shape "
        f"({program.n_features},), which is (n_features,)"
    )
    if not isinstance(likelihood, torch.distributions.Distribution):
        raise InputError(
            f"{name} must return a distribution with {wanted}, not a {type(likelihood).__name__}."
        )
    batch, event = tuple(likelihood.batch_shape), tuple(likelihood.event_shape)
    if batch != (program.n_classes,) or not event or math.prod(event) != program.n_features:
        hint = " Add .to_event(1)." if batch == (program.n_classes, program.n_features) else ""
        raise InputError(
            f"{name} returned batch shape {batch} and event shape {event}, but must have "
            f"{wanted}.{hint}"
        )


@stored("model-columns")
@dataclass(frozen=True, eq=False)
class ModelColumns:
    """The columns of ``x``, for a Pyro function that has an argument named ``columns``.

    ``x`` holds the numeric columns, then the counts, then the categorical columns as codes from 0.
    A missing cell is NaN.

    Attributes
    ----------
    numeric, counts, categorical : tuple of str
        The names of the columns of each kind.
    categories : tuple of tuple of str
        The values of each categorical column, in the order of their codes.
    shift, scale : Tensor of shape (numeric columns,)
        ``shift + scale * value`` is a numeric cell in the units of ``X``.
    count_means : Tensor of shape (count columns,)
        Their means over all training rows, for priors and starting values.
    """

    numeric: tuple[str, ...]
    counts: tuple[str, ...]
    categorical: tuple[str, ...]
    categories: tuple[tuple[str, ...], ...]
    shift: Tensor
    scale: Tensor
    count_means: Tensor

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column of ``x``."""
        return self.numeric + self.counts + self.categorical

    @property
    def levels(self) -> tuple[str, ...]:
        """Each value of each categorical column, as "column=value"."""
        pairs = zip(self.categorical, self.categories, strict=True)
        return tuple(f"{name}={value}" for name, values in pairs for value in values)

    @property
    def sizes(self) -> list[int]:
        """The number of numeric columns, of count columns, and of levels."""
        return [len(self.numeric), len(self.counts), sum(map(len, self.categories))]

    def encode(self, x: Tensor) -> Tensor:
        """Return a network's input ``(rows, sum(sizes))``, in which a missing cell is 0.

        It has the numbers, the counts' centred logarithms, and an indicator for each level.
        """
        numbers, counts, codes = _split(self, x)
        logs = counts.log1p() - self.count_means.log1p()
        indicators = one_hot((codes + 1).nan_to_num().long(), tuple(map(len, self.categories)))
        return torch.cat([numbers, logs, indicators], dim=1).nan_to_num()

    def joint(self, numeric: Any = None, counts: Any = None, logits: Tensor | None = None) -> Any:
        """Return a distribution of whole rows with independent cells; missing ones are left out.

        A part may be None if the table has no such column. Leading axes become the batch shape.

        Parameters
        ----------
        numeric : distribution with the batch shape (..., numeric columns)
            Such as ``Normal(loc, scale)``, without ``to_event``.
        counts : distribution with the batch shape (..., count columns)
            Such as ``Poisson(rate)``.
        logits : Tensor of shape (..., levels)
            They are normalized within each categorical column.
        """
        parts = {"numeric": numeric, "counts": counts, "logits": logits}
        shapes = []
        kinds = (self.numeric, self.counts, self.categorical)
        for (name, part), size, columns in zip(parts.items(), self.sizes, kinds, strict=True):
            shape = getattr(part, "shape" if name == "logits" else "batch_shape", ())
            if size and (shape[-1:] != (size,) or getattr(part, "event_shape", ())):
                raise InputError(
                    f"columns.joint needs {name}= with a last axis of {size} and no to_event, for "
                    f"columns such as {columns[0]!r}."
                    + (" With counts=[], the agent takes them as numeric." * (name == "counts"))
                )
            shapes += [shape[:-1]] if size else []
        return _MixedCells(self, numeric, counts, logits, torch.broadcast_shapes(*shapes))


def _split(columns: ModelColumns, x: Tensor) -> tuple[Tensor, ...]:
    return x.split([len(columns.numeric), len(columns.counts), len(columns.categorical)], dim=-1)


class _MixedCells(RowDistribution):
    """Independent numbers, counts and categories."""

    def __init__(
        self, columns: ModelColumns, numeric: Any, counts: Any, logits: Any, batch: torch.Size
    ) -> None:
        self.columns, self.numeric, self.counts = columns, numeric, counts
        tables = logits.split(list(map(len, columns.categories)), -1) if columns.categories else ()
        self.tables = [table.log_softmax(-1) for table in tables]
        super().__init__(batch, torch.Size([len(columns.names)]))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.cell_log_prob(value).sum(-1)

    def cell_log_prob(self, value: Tensor) -> Tensor:
        numbers, counts, codes = _split(self.columns, value)
        kinds = ((self.numeric, numbers), (self.counts, counts))
        parts = [observed_log_density(cells, values) for cells, values in kinds if values.numel()]
        if self.tables:
            sizes = tuple(table.shape[-1] for table in self.tables)
            own = torch.cat([torch.arange(size, device=value.device) for size in sizes])
            columns = level_columns(sizes, value.device)
            chosen = torch.where(codes[..., columns] == own, torch.cat(self.tables, -1), 0.0)
            parts.append(chosen @ value.new_ones(len(sizes)).diag()[columns])
        shape = torch.broadcast_shapes(value.shape[:-1], self.batch_shape)
        return torch.cat([part.expand(*shape, -1) for part in parts], -1)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        kinds = zip((self.numeric, self.counts), self.columns.sizes[:2], strict=True)
        parts = [(cells, size) for cells, size in kinds if size]
        parts += [(dist.Categorical(logits=table[..., None, :]), 1) for table in self.tables]
        shape = (*sample_shape, *self.batch_shape)
        drawn = [part.expand((*shape, size)).sample().double() for part, size in parts]
        return torch.cat(drawn, -1)


@stored_dataclass("with-columns")
class WithColumns:
    """A user's function ``(n_classes, n_features, columns)``, with its columns filled in."""

    function: Callable[..., Any]
    columns: ModelColumns

    def __call__(self, n_classes: int, n_features: int) -> Any:
        return self.function(n_classes, len(self.columns.names), columns=self.columns)

    def grown(self) -> dict[str, tuple[tuple[str, ...], "WithColumns"]]:
        """Return each kind of axis with its labels, and the function with one more along it."""
        old = self.columns
        shift, scale, means = (
            torch.cat([part, part.new_ones(1)]) for part in (old.shift, old.scale, old.count_means)
        )
        numeric = replace(old, numeric=(*old.numeric, ""), shift=shift, scale=scale)
        count = replace(old, counts=(*old.counts, ""), count_means=means)
        level = replace(
            old, categorical=(*old.categorical, ""), categories=(*old.categories, ("",))
        )
        axes = {
            "numeric_feature": (old.numeric, numeric),
            "count_feature": (old.counts, count),
            "level": (old.levels, level),
            "categorical_feature": (old.categorical, level),
            "feature": (old.names, numeric),
        }
        return {axis: (names, replace(self, columns=new)) for axis, (names, new) in axes.items()}
