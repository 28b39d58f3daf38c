"""The study runner's overhead per cell, and the speed-up of two jobs beside plain joblib.

Usage: python -m experiments.benchmarks.runner_speed [CHEAP_CELLS] [SLOW_CELLS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from genens import MLP
from genens.datasets import load
from genens.studies import Study

STUDY = """
[data.ringnorm]
rows = {rows}
[protocol]
split = "transductive"
labeled = 20
repeats = {cells}
[models.model]
type = "{model}"
"""
SLOW_ROWS = 1000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def study_in(folder: Path, model: str, rows: int, cells: int) -> Study:
    (folder / "study.toml").write_text(STUDY.format(model=model, rows=rows, cells=cells))
    return Study.from_file(folder / "study.toml")


def overhead(folder: Path, cells: int) -> None:
    """All that is not fitting and predicting counts: planning, splits, scores, storage, output."""
    study = study_in(folder, "sklearn.dummy.DummyClassifier", 40, cells)
    start = time.perf_counter()
    models = study.run(folder / "cheap", report=False).frame["seconds"].sum()
    total = time.perf_counter() - start
    print(f"{cells:,} cells: {total:.1f} s, of which {models:.1f} s in the models")
    print(f"  overhead per cell: {1000 * (total - models) / cells:.2f} ms")
    again = seconds(lambda: study.run(folder / "cheap", report=False))
    print(f"  rerun with nothing missing: {again:.2f} s")


def plain_fit(seed: int) -> None:
    data = load("ringnorm")
    X, y = data.X[:SLOW_ROWS], data.y[:SLOW_ROWS]
    with threadpool_limits(1):
        MLP(random_state=seed).fit(X, y.where(y.index < 20)).predict_proba(X)


def speed_up(folder: Path, cells: int) -> None:
    """Starting the processes is included on both sides."""
    study = study_in(folder, "MLP", SLOW_ROWS, cells)
    runners: dict[str, Callable[[int], object]] = {
        "genens": lambda jobs: study.run(folder / f"jobs-{jobs}", jobs=jobs, report=False),
        "plain joblib": lambda jobs: Parallel(jobs)(map(delayed(plain_fit), range(cells))),
    }
    plain_fit(0)
    for name, run in runners.items():
        one, two = (seconds(lambda run=run, jobs=jobs: run(jobs)) for jobs in (1, 2))
        print(f"{name}, {cells} fits: {one:.1f} s, with two jobs {two:.1f} s ({one / two:.2f}x)")


def main(cheap_cells: int = 10_000, slow_cells: int = 100) -> None:
    with tempfile.TemporaryDirectory() as folder:
        overhead(Path(folder), cheap_cells)
        speed_up(Path(folder), slow_cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
