"""A study: read from a file, checked, and run."""

import os
import warnings
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from genens.datasets.formats import as_path
from genens.errors import InputError, check_integer
from genens.progress import track
from genens.storage.atomic import check_writable
from genens.studies.cells import library_versions
from genens.studies.plan import Entry, plan
from genens.studies.results import Outline, Results
from genens.studies.runner import run_cells
from genens.studies.sets import StudySet, load_set
from genens.studies.settings import Settings, read_settings, require_name
from genens.studies.store import Store
from genens.studies.variants import Variant, variants_of
from genens.studies.workers import Workers, start_workers

Records = dict[str, dict[str, Any]]


class Study:
    """Data sets × models × amounts of labelled and unlabelled rows × repeats.

    Make one with :meth:`from_file`.
    """

    def __init__(self, path: Path, settings: Settings, variants: dict[str, list[Variant]]) -> None:
        self._path, self._settings, self._variants = path, settings, variants

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Study":
        """Read a study's TOML file. A model that names "file.py:function" runs that file.

        Raises
        ------
        InputError
            If the file holds a mistake. The message names the key.
        """
        file = as_path(path)
        settings, recipes = read_settings(file)
        variants = {
            name: variants_of(name, settings.models[name].grid, recipes, file)
            for name in settings.labels
        }
        study = cls(file, settings, variants)
        study._check_labels()
        return study

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        quick: bool = False,
        jobs: int = 1,
        scheduler: str | None = None,
        data: str | Sequence[str] | None = None,
    ) -> Results:
        """Run the cells that ``out`` does not hold yet, and write results.csv and results.json.

        Parameters
        ----------
        out : str or path
            The folder that keeps each cell as soon as it is done.
        quick : bool
            Run a small version, to try the file out.
        jobs : int
            How many processes run cells. The results do not depend on it.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then run the cells.
        data : str or list of str, optional
            Run only these data sets. The results cover the others as far as they are stored.

        Returns
        -------
        Results
            A cell that fails has no row; it is listed in ``outline.failures``.
        """
        check_integer("jobs", jobs, 1)
        if scheduler is not None and jobs > 1:
            raise InputError("Give jobs or a scheduler, not both: a cluster has its own workers.")
        chosen = [data] if isinstance(data, str) else list(data or self._settings.data)
        for name in chosen:
            require_name(str(self._path), "data set", name, self._settings.data)
        folder = Path(out).expanduser()
        store = Store(folder / "cells.sqlite")
        check_writable([store.path, folder / "results.csv"], inputs=self._files())
        sets, entries = self._plan(chosen, quick)

        done, failures = self._finished(store), {}
        missing = [each for each in entries if each.cell.data in sets and each.cell.key not in done]
        if missing:
            with start_workers(sets, self._settings.metrics, jobs, scheduler) as workers:
                failures = _run(missing, workers, store)
        results = self._results(entries, self._finished(store), failures, quick)
        results.save(folder)
        return results

    def _files(self) -> list[Path]:
        names = (file for each in self._settings.data.values() for file in each.files)
        return [self._path, *(self._path.parent / Path(name).expanduser() for name in names)]

    def _check_labels(self) -> None:
        """Refuse two models whose rows could not be told apart in the results."""
        settings = self._settings
        for pair in combinations(settings.labels, 2):
            first, second = (
                {
                    (settings.labels[name], data, variant.description)
                    for data in filter(settings.models[name].runs_on, settings.data)
                    for variant in self._variants[name]
                }
                for name in pair
            )
            if shared := first & second:
                label, data, _ = min(shared)
                raise InputError(
                    f"{self._path}: models.{pair[0]} and models.{pair[1]} would both appear as "
                    f"{label!r} on {data}. Change a label, or part them with only or skip."
                )

    def _plan(self, chosen: list[str], quick: bool) -> tuple[dict[str, StudySet], list[Entry]]:
        settings, sets, entries = self._settings, {}, []
        split, seed = settings.protocol.split, settings.seed
        for name in track("Reading data", list(settings.data)):
            try:
                data = load_set(name, settings.data[name], self._path.parent, split, seed)
                data = data.shrunk(seed) if quick else data
                entries += list(plan(name, data, settings, self._variants, quick))
            except InputError as error:
                if name in chosen:
                    raise InputError(f"{self._path}, data.{name}: {error}") from error
                warnings.warn(f"The results leave out data.{name}: {error}", stacklevel=3)
            if name in chosen:
                sets[name] = data
        return sets, entries

    def _finished(self, store: Store) -> Records:
        wanted = set(self._settings.metrics)
        return {
            key: each for key, each in store.records().items() if wanted <= set(each["metrics"])
        }

    def _results(
        self, entries: list[Entry], done: Records, failures: dict[str, str], quick: bool
    ) -> Results:
        settings, metrics = self._settings, tuple(dict.fromkeys(self._settings.metrics))
        finished = [(entry, done[entry.cell.key]) for entry in entries if entry.cell.key in done]
        rows = [
            entry.place
            | {f"param_{key}": value for key, value in entry.variant.params.items()}
            | record
            | record["metrics"]
            for entry, record in finished
        ]
        grid_keys = dict.fromkeys(key for each in self._variants.values() for key in each[0].params)
        columns = [
            "data", "model", "params", *(f"param_{key}" for key in grid_keys), "labeled",
            "unlabeled", "n_labeled", "n_unlabeled", "n_test", "repeat", "fold", "seed", *metrics,
            "seconds",
        ]  # fmt: skip
        outline = Outline(
            title=settings.title or self._path.stem,
            description=settings.description,
            split=settings.protocol.split,
            metrics=metrics,
            baseline=settings.baseline,
            data_notes={name: each.note for name, each in settings.data.items() if each.note},
            published=[dict(each) for each in settings.published],
            seed=settings.seed,
            quick=quick,
            versions=_versions([record["versions"] for _, record in finished]),
            failures=[
                entry.place | {"message": failures[entry.cell.key]}
                for entry in entries
                if entry.cell.key in failures
            ],
        )
        return Results(pd.DataFrame(rows, columns=columns), outline)


def _run(entries: list[Entry], workers: Workers, store: Store) -> dict[str, str]:
    """Run and store the cells, and return why any of them failed."""
    by_key = {entry.cell.key: entry for entry in entries}
    sets = list(dict.fromkeys(entry.cell.data for entry in entries))
    # Fold by fold, so that the models can be compared early and the pace so far is typical.
    cells = sorted(
        (entry.cell for entry in by_key.values()),
        key=lambda cell: (sets.index(cell.data), cell.draw.repeat, cell.draw.fold),
    )
    failures, have_warned = {}, set()
    ticks = track("Running cells", cells)
    next(ticks)
    for outcomes in run_cells(cells, workers):
        store.add({each.key: each.record for each in outcomes if each.record is not None})
        for outcome in outcomes:
            if outcome.record is None:
                failures[outcome.key] = outcome.failure
            label = by_key[outcome.key].label
            if outcome.warned and label not in have_warned:
                have_warned.add(label)
                warnings.warn(f"{label}: {outcome.warned[0]}", stacklevel=3)
            next(ticks, None)
    return failures


def _versions(of_cells: list[dict[str, str]]) -> dict[str, str]:
    """List every version that made a cell: a study may be resumed after an upgrade."""
    seen: dict[str, dict[str, None]] = {}
    for versions in of_cells or [library_versions()]:
        for name, version in versions.items():
            seen.setdefault(name, {})[version] = None
    return {name: ", ".join(found) for name, found in seen.items()}
