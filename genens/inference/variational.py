"""A whole Pyro model ``model(x, y)`` with its guide, under Kingma et al.'s M2 objective."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.infer.autoguide import AutoDelta, AutoNormal, init_to_median
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import biject_to
from torch.nn import functional

from genens.errors import InputError
from genens.inference.missing import observed_log_density
from genens.inference.program import (
    Observations,
    Params,
    Site,
    WithColumns,
    isolated,
    sample_sites,
    seeded,
)
from genens.stored import stored_dataclass

_HIDDEN = 128
_CLASS_SITE = "y"
_ODD = 7.390851e-10


def _at_median(site: Site) -> Tensor:
    """Start at the median of many draws: that of Pyro's 15 is too noisy for a short fit to undo."""
    affordable = 2**18 // max(1, site["fn"].shape().numel())
    return init_to_median(site, num_samples=min(1000, max(15, affordable)))


AUTOGUIDES: dict[str, Callable[..., Any]] = {
    "map": partial(AutoDelta, init_loc_fn=_at_median),
    "mean-field": AutoNormal,
}


@stored_dataclass("variational-blueprint")
class Blueprint:
    """What builds a ``VariationalProgram`` anew. ``example`` is a made-up row for a first run."""

    make_model: Callable[[int, int], Any]
    autoguide: Any
    n_classes: int
    example: Tensor

    @contextmanager
    def opened(self, state: Params, seed: int) -> Iterator["VariationalProgram"]:
        """Build the program with any ``state``. It works only inside the block."""
        with isolated(seed, self.example.device), torch.inference_mode(False):
            program = VariationalProgram(self)
            if state:
                program.load(state)
            yield program

    def check_fresh(self) -> None:
        """Refuse a network that outlives its model: folds would learn each other's labels."""
        with self.opened({}, 0) as program:
            first = program.tensors()
        with self.opened({}, 0) as program:
            kept = [name for name, value in program.tensors().items() if value is first.get(name)]
        if kept:
            raise InputError(
                f"Each call of make_model must make its networks and parameters anew, but "
                f"{kept[0]!r} is shared. Create it inside the function."
            )


class VariationalProgram:
    """A user's model and guide, completed by automatic guides for the sites that it leaves out.

    Every row is run with a known class. An unlabelled row is run once per class, so a user's code
    never meets an axis of enumeration.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._n_classes = blueprint, blueprint.n_classes
        built = blueprint.make_model(blueprint.n_classes, len(blueprint.example))
        self._model = getattr(built, "model", built)
        if not callable(self._model):
            raise InputError(
                "make_model must return a function model(x, y), or an object with that method and "
                f"perhaps guide(x, y), not {built!r}."
            )
        # The user's code gets these in the gaps. No row has them, so they show in a site.
        self._stand_ins = blueprint.example + _ODD * (1 + blueprint.example.abs())
        self._masks_itself, self._model = _takes_mask(self._model), self._with_mask(self._model)
        self._guides = [self._with_mask(built.guide)] if hasattr(built, "guide") else []
        self.modules = [built] if isinstance(built, nn.Module) else []
        # The rows must not be as many as the columns, or a missing to_event would go unseen.
        x = blueprint.example.repeat(7 + (len(blueprint.example) == 7), 1)
        y = torch.zeros(len(x), dtype=torch.int64)
        with _noting_modules(self.modules), pyro.validation_enabled(True):
            self._complete(x, y)
            self.has_classifier = self._class_site(x) is not None
            self.bound(x, y)
        self.train(False)

    def _with_mask(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function, updated=())
        def masked(x: Tensor, *y: Tensor) -> Any:
            return function(x, *y, mask=(x != self._stand_ins) & ~x.isnan())

        return masked if _takes_mask(function) else function

    def _filled(self, x: Tensor) -> Tensor:
        is_raw = isinstance(self._blueprint.make_model, WithColumns) or not x.isnan().any()
        return x if is_raw else torch.where(x.isnan(), self._stand_ins, x)

    def _leave_out_missing(self, model: Any) -> None:
        """Score each site that observes cells of ``x`` on those that are there."""
        scored = False
        for site in sample_sites(model).values():
            if site["is_observed"] and (value := site["value"]).dtype == self._stand_ins.dtype:
                value = value.masked_fill(torch.isin(value, self._stand_ins), torch.nan)
                if value.isnan().any() and not site["infer"].get("_deterministic"):
                    own, scored = observed_log_density(site["fn"], value), True
                    site["log_prob"] = scale_and_mask(own, site["scale"], site["mask"])
        if not (scored or isinstance(self._blueprint.make_model, WithColumns)):
            raise InputError(
                "X has missing cells, but no site observes them as they are. Give the model an "
                "argument named mask, which is False in the gaps, and leave them out by it."
            )

    def _complete(self, x: Tensor, y: Tensor) -> None:
        """Check the model, and add guides for the latent sites that have none."""
        guided = sample_sites(_first_run(self._guide, x, y))
        sites = sample_sites(_first_run(self._model, x, y))
        self._plate = _row_plate(sites.get(_CLASS_SITE), len(x))
        for name, site in sites.items():
            _check_site(name, site, guided.get(name), self._plate)
        for name, site in guided.items():
            if name not in sites and not (site["is_observed"] or site["infer"].get("is_auxiliary")):
                raise InputError(f"The guide samples {name!r}, which is no site of the model.")
        latent = {name: site for name, site in sites.items() if not site["is_observed"]}
        rest = {name: site for name, site in latent.items() if name not in guided}
        local = {name: site for name, site in rest.items() if self._axis(site) is not None}
        choice = self._blueprint.autoguide
        if shared := [name for name in rest if name not in local]:
            make_guide = AUTOGUIDES[choice] if isinstance(choice, str) else choice
            self._guides.append(make_guide(poutine.block(self._model, expose=shared)))
        self.is_exact = not local and len(rest) == len(latent) and (not shared or choice == "map")
        self._has_row_sites = any(self._axis(site) is not None for site in latent.values())
        self._row_guide = None
        if local:
            width = self._inputs(x).shape[1]
            self._row_guide = _RowGuide(local, self._plate, width, self._n_classes)

    def _axis(self, site: Site) -> int | None:
        return _row_axis(site, self._plate)

    def _inputs(self, x: Tensor) -> Tensor:
        make_model = self._blueprint.make_model
        return make_model.columns.encode(x) if isinstance(make_model, WithColumns) else x

    def _guide(self, x: Tensor, y: Tensor) -> None:
        for guide in self._guides:
            guide(x, y)

    def _class_site(self, x: Tensor) -> Site | None:
        """Return the site ``q(y | x)``, if the user's guide runs without a class and draws one."""
        takes = list(inspect.signature(self._guides[0]).parameters.values()) if self._guides else []
        if len(takes) < 2 or takes[1].default is not None:
            return None
        site = poutine.trace(self._guides[0]).get_trace(x).nodes.get(_CLASS_SITE)
        if site is not None and (
            not isinstance(site["fn"], dist.Categorical)
            or site["fn"].logits.shape != (len(x), self._n_classes)
        ):
            raise InputError("The guide's site 'y' must be a Categorical over (rows, n_classes).")
        return site

    def class_logits(self, x: Tensor) -> Tensor:
        """Return ``log q(y | x)`` as ``(rows, classes)``."""
        site = self._class_site(self._filled(x))
        assert site is not None
        return site["fn"].logits

    def _run(self, x: Tensor, y: Tensor, same_noise: bool = False) -> tuple[Any, Any, Any]:
        """Return the traces of model and guide, and each row's log density under the row guide."""
        with _RowDraws(self._plate, same_noise) as drawn:
            guide = poutine.trace(self._guide).get_trace(x, y)
            drawn.normals = {} if self._row_guide is None else self._row_guide(self._inputs(x), y)
            model = poutine.trace(poutine.replay(self._model, guide)).get_trace(x, y)
        return model, guide, drawn.log_density

    def bound(self, x: Tensor, y: Tensor, same_noise: bool = False) -> tuple[Tensor, Any]:
        """Return one draw of each row's bound on ``log p(x, y)``, and of the global sites' term."""
        model, guide, log_density = self._run(self._filled(x), y, same_noise)
        if not self._masks_itself and x.isnan().any():
            self._leave_out_missing(model)
        rows, shared = x.new_zeros(len(x)) - log_density, 0.0
        for trace, sign in ((model, 1), (guide, -1)):
            trace.compute_log_prob(lambda _, site: not site_is_subsample(site))
            for site in sample_sites(trace).values():
                if (axis := self._axis(site)) is None:
                    shared = shared + sign * site["log_prob_sum"]
                else:
                    rows = rows + sign * _by_row(site["log_prob"], axis)
        return rows, shared

    def _every_class(self, x: Tensor) -> tuple[Tensor, Tensor]:
        classes = torch.arange(self._n_classes).repeat(len(x))
        return x.repeat_interleave(self._n_classes, dim=0), classes

    def objective(self, rows: Observations, on_labels: float, on_consensus: float) -> Tensor:
        """Return one draw of the bound on all rows, with the consensus as a factor.

        A classifier adds ``on_labels`` times its mean log probability of the labels, and
        ``on_consensus`` times its summed log probability of the consensus.
        """
        x, y = self._every_class(rows.unlabeled)
        own = (rows.labeled, rows.classes)
        own = self._every_class(rows.labeled) if rows.discriminative_weight else own
        bounds, total = self.bound(torch.cat([own[0], x]), torch.cat([own[1], y]))
        labeled, unlabeled = bounds.split([len(own[0]), len(x)])
        unlabeled = unlabeled.view(-1, self._n_classes)
        if rows.discriminative_weight:
            labeled = rows.given(labeled.view(-1, self._n_classes)).gather(1, rows.classes[:, None])
        total = total + rows.labeled_weight * labeled.sum()
        if rows.consensus is not None:
            total = total + (rows.consensus * rows.given(unlabeled)).sum()
        if not self.has_classifier:
            return total + rows.unlabeled_weight * unlabeled.logsumexp(1).sum()
        logits = self.class_logits(torch.cat([rows.labeled, rows.unlabeled]))
        known, unknown = logits.split([len(rows.labeled), len(rows.unlabeled)])
        total = total + rows.unlabeled_weight * (unknown.exp() * (unlabeled - unknown)).sum()
        if rows.consensus is not None:
            total = total + on_consensus * (rows.consensus * unknown).sum()
        return total + on_labels * known.gather(1, rows.classes[:, None]).sum() / max(1, len(known))

    def log_joint(self, x: Tensor, n_draws: int) -> Tensor:
        """Estimate ``log p(x, class)`` as ``(rows, classes)``, by importance sampling."""
        draws = [
            self.bound(*self._every_class(x), same_noise=True)[0]
            for _ in range(1 if self.is_exact else n_draws)
        ]
        mean = torch.stack(draws).logsumexp(0) - x.new_tensor(len(draws)).log()
        return mean.view(len(x), self._n_classes)

    def _globals(self, trace: Any) -> Any:
        """Return the part of a trace that is latent, and outside the plate of rows."""
        part = Trace()
        for name, site in sample_sites(trace).items():
            if self._axis(site) is None and not site["is_observed"]:
                part.add_node(name, **site)
        return part

    def _global_draw(self) -> Any:
        return self._globals(self._run(*self._every_class(self._blueprint.example[None]))[1])

    @property
    def has_posterior(self) -> bool:
        """Whether the guide gives some site outside the plate of rows more than one value."""
        first, second = self._global_draw().nodes, self._global_draw().nodes
        return any(not first[name]["value"].equal(second[name]["value"]) for name in first)

    @contextmanager
    def at_draw(self, seed: int) -> Iterator[None]:
        """Hold the sites outside the plate of rows at one draw from the guide."""
        with seeded(seed, self._blueprint.example.device):
            drawn = self._global_draw()
        was_exact, self.is_exact = self.is_exact, not self._has_row_sites
        with poutine.replay(trace=drawn):
            yield
        self.is_exact = was_exact

    def named_values(self, with_parameters: bool = True) -> Params:
        """Return the model's parameters, and a draw of its sites outside the plate of rows."""
        model = self._run(*self._every_class(self._blueprint.example[None]))[0]
        sites = {n: site for n, site in sample_sites(model).items() if self._axis(site) is None}
        if with_parameters:
            sites |= {n: site for n, site in model.nodes.items() if site["type"] == "param"}
        kept = {name: site for name, site in sites.items() if not _is_factor(site)}
        return {name.replace("$$$", "."): site["value"] for name, site in kept.items()}

    def simulate(self, n_rows: int) -> tuple[Tensor, Tensor]:
        """Draw rows and their classes, with one draw of the global sites from the guide."""
        x = self._blueprint.example.repeat(n_rows, 1)
        y = torch.zeros(n_rows, dtype=torch.int64)
        sites = sample_sites(model := self._run(x, y)[0])
        observed = [name for name, site in sites.items() if site["value"] is x]
        if len(observed) != 1:
            raise InputError("To draw rows, the model must observe all of x at one site: obs=x.")
        y = sites[_CLASS_SITE]["fn"].sample().flatten()
        trace = poutine.trace(poutine.replay(self._model, self._globals(model))).get_trace(x, y)
        return trace.nodes[observed[0]]["fn"].sample().double(), y

    def train(self, mode: bool) -> None:
        for module in self.modules:
            module.train(mode)

    def tensors(self) -> Params:
        """Return all that a fit changes: Pyro's free parameters, then the modules' other state."""
        found = dict(pyro.get_param_store().named_parameters())
        seen = set(map(id, found.values()))
        for at, module in enumerate(self.modules):
            for name, value in (*module.named_parameters(), *module.named_buffers()):
                if id(value) not in seen:
                    seen.add(id(value))
                    found[f"module_{at}.{name}"] = value
        return found

    def load(self, state: Params) -> None:
        tensors = self.tensors()
        now, then = ({(name, one[name].shape) for name in one} for one in (tensors, state))
        if now != then:
            name = min(now ^ then)[0]
            raise InputError(f"make_model has changed since the fit: {name!r} does not match.")
        with torch.no_grad():
            for name, value in tensors.items():
                value.copy_(state[name])


def _row_axis(site: Site, plate: str) -> int | None:
    """Return the axis of rows in a site's value and log density, or None outside their plate."""
    for frame in site["cond_indep_stack"]:
        if frame.name == plate:
            return len(site["fn"].batch_shape) + frame.dim
    return None


def _by_row(values: Tensor, axis: int) -> Tensor:
    return values.movedim(axis, 0).reshape(values.shape[axis], -1).sum(1)


class _RowGuide(nn.Module):
    """A network from a row and its class to independent normals over the sites' free values."""

    def __init__(self, sites: dict[str, Site], plate: str, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self._n_classes, self._shapes = n_classes, {}
        for name, site in sites.items():
            free = biject_to(site["fn"].support).inv(site["value"])
            self._shapes[name] = free.movedim(_row_axis(site, plate), 0).shape[1:]
        self._sizes = [2 * shape.numel() for shape in self._shapes.values()]
        self.network = nn.Sequential(
            nn.Linear(n_inputs + n_classes, _HIDDEN),
            nn.Softplus(),
            nn.Linear(_HIDDEN, sum(self._sizes)),
        )

    def forward(self, inputs: Tensor, y: Tensor) -> dict[str, dist.Normal]:
        outputs = self.network(torch.cat([inputs, functional.one_hot(y, self._n_classes)], dim=1))
        normals = {}
        parts = outputs.split(self._sizes, dim=1)
        for (name, shape), part in zip(self._shapes.items(), parts, strict=True):
            loc, scale = part.unflatten(1, (2, *shape)).unbind(1)
            normals[name] = dist.Normal(loc, functional.softplus(scale - 1) + 1e-4)
        return normals


class _RowDraws(Messenger):
    """Draws the rows' sites that have ``normals`` from a ``_RowGuide``, and their ``log_density``.

    With ``same_noise``, these and a guide's own normal sites have one noise for all rows and
    classes. A row's prediction then does not depend on the rows beside it.
    """

    def __init__(self, plate: str, same_noise: bool) -> None:
        super().__init__()
        self._plate, self._same_noise = plate, same_noise
        self.normals: dict[str, dist.Normal] = {}
        self.log_density: Any = 0.0

    def _pyro_sample(self, site: Site) -> None:
        fn, is_open = site["fn"], site["value"] is None and not site_is_subsample(site)
        if not is_open or (axis := _row_axis(site, self._plate)) is None:
            return
        if (normal := self.normals.get(site["name"])) is not None:
            drawn = _with_same_noise(normal, 0) if self._same_noise else normal.rsample()
            transform, free = biject_to(fn.support), drawn.movedim(0, axis)
            site["value"] = transform(free)
            stretch = _by_row(transform.log_abs_det_jacobian(free, site["value"]), axis)
            self.log_density += site["scale"] * (_by_row(normal.log_prob(drawn), 0) - stretch)
        elif self._same_noise:
            normal = fn.base_dist if isinstance(fn, dist.Independent) else fn
            if isinstance(normal, dist.Normal):
                site["value"] = _with_same_noise(normal, axis)


def _with_same_noise(normal: dist.Normal, axis: int) -> Tensor:
    return normal.loc + normal.scale * torch.randn(normal.loc.narrow(axis, 0, 1).shape)


def _first_run(function: Callable[..., Any], x: Tensor, y: Tensor) -> Any:
    try:
        trace = poutine.trace(function).get_trace(x, y)
    except RuntimeError as error:
        if "Float" not in str(error) or "Double" not in str(error):
            raise
        raise InputError(
            f"The model mixes two precisions: {str(error).splitlines()[0]}. Rows and new networks "
            "are float64, so write .to(x) in place of .float()."
        ) from error
    for name, site in trace.nodes.items():
        plate = site["fn"] if site_is_subsample(site) else None
        if plate and plate.size == len(x) and plate.subsample_size is not None:
            raise InputError(
                f"The plate {name!r} has a subsample_size. Leave it out: genens draws the "
                "minibatches, of batch_size rows."
            )
    return trace


def _takes_mask(function: Any) -> bool:
    return "mask" in inspect.signature(getattr(function, "forward", function)).parameters


def _is_factor(site: Site) -> bool:
    return isinstance(site["fn"], dist.Unit)


def _row_plate(site: Site | None, n_rows: int) -> str:
    """Return the name of the plate of rows, which is the one around the class."""
    if (
        site is None
        or not site["is_observed"]
        or [frame.size for frame in site["cond_indep_stack"]] != [n_rows]
    ):
        raise InputError(
            "The model must observe the class in a plate of all rows: under "
            "pyro.plate('rows', len(x)), call pyro.sample('y', dist.Categorical(...), obs=y)."
        )
    return site["cond_indep_stack"][0].name


def _check_site(name: str, site: Site, guided: Site | None, plate: str) -> None:
    per_row, drawn = _row_axis(site, plate) is not None, (guided or site)["fn"]
    if site["is_observed"]:
        if guided is not None:
            raise InputError(f"The guide samples {name!r}, which the model observes.")
        if not (per_row or _is_factor(site) or site["infer"].get("_deterministic")):
            raise InputError(f"The site {name!r} is observed outside the plate {plate!r} of rows.")
    elif site["fn"].support.is_discrete:
        raise InputError(
            f"The site {name!r} is discrete. Sum it out, for example with MixtureSameFamily."
        )
    elif guided is not None and not drawn.has_rsample:
        raise InputError(f"The guide's site {name!r} needs a distribution that has rsample.")
    elif guided is not None and (
        per_row != (_row_axis(guided, plate) is not None)
        or guided["value"].shape != site["value"].shape
    ):
        raise InputError(f"The site {name!r} needs the same plates and shape in model and guide.")


@contextmanager
def _noting_modules(modules: list[nn.Module]) -> Iterator[None]:
    """Add the modules that this thread calls. ``pyro.module`` records only parameters."""
    thread = threading.get_ident()

    def note(module: nn.Module, _: object) -> None:
        if threading.get_ident() == thread and module not in modules:
            # Batch normalization must not learn from the made-up rows.
            modules.append(module.eval())

    with nn.modules.module.register_module_forward_pre_hook(note):
        yield
