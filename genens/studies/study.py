"""A study: read from a file or made in Python, checked, and run."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd

from genens.errors import InputError, check_integer
from genens.files.paths import as_path
from genens.parallel import DIED, Workers, start_workers
from genens.progress import track
from genens.recipes.files import beside, noting_files, read_toml
from genens.storage.atomic import check_writable
from genens.studies.cells import SOURCE, library_versions, run_batch
from genens.studies.digest import check_names
from genens.studies.metrics import CLASS_METRICS, NUMBER_METRICS
from genens.studies.plan import Cell, check_size, plan, variants_of
from genens.studies.results import Results
from genens.studies.results_file import COUNTS, Failure, Outline
from genens.studies.sets import StudySet, load_set
from genens.studies.settings import Settings, known, read_settings
from genens.studies.store import CELLS, Records, Store, outputs

_LARGEST_BATCH = 200


class Study:
    """A comparison of models over data sets, numbers of labelled rows, and repeats.

    Make one here, or with `Study.from_file`. The arguments are the keys of a study file, and paths
    are relative to the current folder.

    Parameters
    ----------
    data : dict
        By name: ``(X, y)``, ``(X, y, groups)``, a ``Dataset``, or a dict of a data set's keys,
        in which ``table`` may hold one of those.
    models : dict
        By name: an unfitted estimator, or a dict of a model's keys.
    protocol : dict
        Such as ``{"labeled": [10, 30]}``. With ``extends``, it and ``models`` may be left out.
    **keys
        The file's other keys: ``title``, ``seed``, ``metrics``, ``compare`` and so on.
    """

    def __init__(
        self, data: Mapping[str, Any], models: Any = None, protocol: Any = None, **keys: Any
    ) -> None:
        data_keys, tables = _keys_and_objects("data", data)
        model_keys, estimators = _keys_and_objects("models", {} if models is None else models)
        tables |= {name: one.pop("table") for name, one in data_keys.items() if "table" in one}
        content = {"data": data_keys, "models": model_keys, "protocol": protocol or {}, **keys}
        with noting_files() as self._recipe_files:
            self._read(content, Path("Study"), tables, estimators)
        self._folder = Path.cwd()

    def _read(
        self, content: dict[str, Any], path: Path, tables: dict[str, Any], models: dict[str, Any]
    ) -> None:
        self._path, self._folder, self._tables = path, path.parent, tables
        self._settings = read_settings(content, path)
        check_size(self._settings, path)
        self._variants = list(variants_of(self._settings, models, path))
        self._is_number = {data: self._has_regressors(data) for data in self._settings.data}
        if "metrics" not in self._settings.model_fields_set:
            defaults = dict.fromkeys("rmse" if one else "error" for one in self._is_number.values())
            self._settings.metrics = list(defaults)
        self._check_names()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Study":
        """Read a study's TOML file. A model that names "file.py:function" runs that file."""
        study, file = cls.__new__(cls), as_path(path)
        with noting_files() as study._recipe_files:
            study._read(read_toml(file), file, {}, {})
        return study

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        quick: bool = False,
        jobs: int = 1,
        scheduler: str | None = None,
        data: str | Sequence[str] | None = None,
        report: bool = True,
    ) -> Results:
        """Run the cells that ``out`` does not hold yet, and write the results and their report.

        Parameters
        ----------
        out : str or path
            The folder that keeps each cell as soon as it is done.
        quick : bool
            Run a small version, to try the file out.
        jobs : int
            How many processes run cells, at most one per core. The results do not depend on it.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then run the cells.
        data : str or list of str, optional
            Run only these data sets. The results cover the others as far as they are stored.
        report : bool
            With False, only results.csv and results.json are written.

        Returns
        -------
        Results
            A cell that fails has no row; it is listed in ``failures``.
        """
        check_integer("jobs", jobs, 1)
        if scheduler is not None and jobs > 1:
            raise InputError("Give jobs or a scheduler, not both: a cluster has its own workers.")
        settings, folder = self._settings, as_path(out)
        chosen = [data] if isinstance(data, str) else list(data or settings.data)
        for name in chosen:
            known("data set", name, settings.data, str(self._path))
        named = ((*one.files, one.splits, one.rules, one.classes) for one in settings.data.values())
        files = [beside(self._folder, name) for name in chain(*named) if isinstance(name, str)]
        check_writable(outputs(folder), inputs=[*self._recipe_files, *files])
        store = Store(folder / CELLS)
        done, failures = store.records(settings.metrics), {}
        sets, cells = self._plan(chosen, quick)
        _warn_of_other_versions(cells, done)

        missing = [each for each in cells if each.data in sets and each.key not in done]
        if missing:
            work = partial(run_batch, metrics=settings.metrics)
            kept = "Finished cells are kept: run the study again for the rest."
            with start_workers(work, sets, jobs, scheduler, kept) as workers:
                failures = _run(missing, workers, store)
        results = _gather(settings, cells, store.records(settings.metrics), failures, quick)
        results.save(folder)
        if report:
            results.report(folder)
        return results

    def _has_regressors(self, data: str) -> bool:
        """Check that a set's models are of one kind, which a metric scores, and say which."""
        settings = self._settings
        models = {one.predicts_number: one.name for one in self._variants if one.role.runs_on(data)}
        if len(models) > 1:
            raise InputError(
                f"{self._path}: models.{models[True]} predicts a number and models.{models[False]} "
                f"classes, but both run on data.{data}. Part them with only or skip."
            )
        own = NUMBER_METRICS if True in models else CLASS_METRICS
        if "metrics" in settings.model_fields_set and own.keys().isdisjoint(settings.metrics):
            raise InputError(
                f"{self._path}, metrics: none of them scores the models on data.{data}. Add one of "
                f"{', '.join(own)}."
            )
        return True in models

    def _check_names(self) -> None:
        """Refuse two models whose rows could not be told apart, and mistakes in ``[names]``."""
        settings, owners, rows = self._settings, dict[tuple[str, str, str], str](), []
        for one, data in product(self._variants, settings.data):
            rows.append({"data": data, "model": one.label, "params": one.description} | one.columns)
            place = (data, one.label, one.description)
            if one.role.runs_on(data) and owners.setdefault(place, one.name) != one.name:
                raise InputError(
                    f"{self._path}: models.{owners[place]} and models.{one.name} would both appear "
                    f"as {one.label!r} on {data}. Change a label, or part them with only or skip."
                )
        try:
            check_names(settings.names, pd.DataFrame(rows), settings.metrics, {})
        except InputError as error:
            raise InputError(f"{self._path}, names: {error}") from None

    def _plan(self, chosen: list[str], quick: bool) -> tuple[dict[str, StudySet], list[Cell]]:
        settings, sets, cells = self._settings, {}, []
        for name in track("Reading data", list(settings.data)):
            try:
                table, of_numbers = self._tables.get(name), self._is_number[name]
                data = load_set(name, settings, self._folder, table, of_numbers, quick)
                cells += list(plan(name, data, settings, self._variants, quick))
            except InputError as error:
                if name in chosen:
                    raise InputError(f"{self._path}, data.{name}: {error}") from error
                warnings.warn(f"The results leave out data.{name}: {error}", stacklevel=3)
            if name in chosen:
                sets[name] = data
        return sets, cells


def _keys_and_objects(key: str, given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the tables that a file could hold, where an object's is empty, and the objects."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"{key} must be a dict by name, not a {type(given).__name__}. "
            "To read a study file, use Study.from_file."
        )
    objects = {name: one for name, one in given.items() if not isinstance(one, Mapping)}
    return {name: {} if name in objects else dict(one) for name, one in given.items()}, objects


def _run(cells: list[Cell], workers: Workers, store: Store) -> dict[str, str]:
    """Run and store the cells, and return why any of them failed."""
    sets = list(dict.fromkeys(cell.data for cell in cells))
    cells = list({cell.key: cell for cell in cells}.values())
    # Fold by fold, so that the models can be compared early and the pace so far is typical.
    cells.sort(key=lambda cell: (sets.index(cell.data), cell.draw.repeat, cell.draw.fold))
    failures, have_warned = {}, set()
    ticks = track("Running cells", cells)
    next(ticks)
    for batch in workers.run(cells, lambda cell: cell.data, _LARGEST_BATCH):
        outcomes = [(cell, *(outcome or (None, DIED))) for cell, outcome in batch]
        store.add({cell.key: record for cell, record, _ in outcomes if record})
        for cell, record, message in outcomes:
            if not record:
                failures[cell.key] = message
            elif message and (label := cell.variant.label) not in have_warned:
                have_warned.add(label)
                warnings.warn(f"{label}: {message}", stacklevel=3)
            next(ticks, None)
    return failures


def _gather(
    settings: Settings, cells: list[Cell], done: Records, failures: dict[str, str], quick: bool
) -> Results:
    metrics = tuple(dict.fromkeys(settings.metrics))
    finished = [(cell, done[cell.key]) for cell in cells if cell.key in done]
    rows = [cell.place | cell.variant.columns | one | one["metrics"] for cell, one in finished]
    grid = dict.fromkeys(name for cell in cells for name in cell.variant.columns)
    columns = ["data", "model", "params", *grid, "labeled", "unlabeled", *COUNTS, *metrics]
    columns += ["seconds", "degenerate"]
    halves = [name for name in map("{}_half".format, metrics) if any(name in row for row in rows)]
    planned = {(cell.data, str(cell.draw.labeled)) for cell in cells}
    published = [p for p in settings.published if not quick or (p.data, str(p.labeled)) in planned]
    notes = {name: keys.note for name, keys in settings.data.items()}
    for name in settings.data:
        if bias := settings.bias_on(name):
            notes[name] += f" Labels were drawn with a bias by {bias.by}, at odds of {bias.odds}."
    outline = Outline(
        **settings.model_dump(include={"title", "description", "names", "seed"}),
        split=settings.protocol.split,
        metrics=metrics,
        baseline=settings.baseline,
        data_notes={name: note.strip() for name, note in notes.items() if note.strip()},
        models=list(dict.fromkeys(settings.labels.values())),
        published=published,
        per_class=settings.protocol.sampling == "per-class",
        quick=quick,
        versions=_versions([record["versions"] for _, record in finished] or [library_versions()]),
        failures=[Failure(**c.place, message=failures[c.key]) for c in cells if c.key in failures],
    )
    return Results(pd.DataFrame(rows, columns=[*columns, *halves]), outline)


def _warn_of_other_versions(cells: list[Cell], done: Records) -> None:
    """Warn if stored cells were made with other versions of the libraries.

    They are kept, so that an upgrade does not throw days of work away.
    """
    now = library_versions()
    kept = [done[cell.key]["versions"] for cell in cells if cell.key in done]
    used = ((name, one) for name, own in _versions(kept).items() for one in own if name in now)
    others = [f"{name} {one} (now {now[name]})" for name, one in used if one != now[name]]
    if others:
        made = f"Stored cells were made with {', '.join(others)}, and are kept."
        warnings.warn(f"{made} To run them again, choose another folder.", stacklevel=3)


def _versions(of_cells: list[dict[str, str]]) -> dict[str, list[str]]:
    seen: dict[str, dict[str, None]] = {}
    for versions in of_cells:
        for name, version in (versions | {SOURCE: versions.get(SOURCE, "unrecorded")}).items():
            seen.setdefault(name, {})[version] = None
    return {name: list(found) for name, found in seen.items()}
