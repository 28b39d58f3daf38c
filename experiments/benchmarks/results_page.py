"""The Markdown pages in experiments/results, which the benchmarks rewrite."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.protocol import LEAST_ERROR

RESULTS = Path(__file__).parents[1] / "results"


def markdown(frame: pd.DataFrame) -> str:
    cells = frame.astype(object).where(frame.notna(), "").astype(str).reset_index(names="")
    lines = [cells.columns.astype(str), ["---"] * cells.shape[1], *cells.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def ratios(values: pd.DataFrame, yardstick: pd.Series) -> pd.DataFrame:
    each = values.clip(lower=LEAST_ERROR).div(yardstick.clip(lower=LEAST_ERROR), axis=0)
    summary = {"ratio, geometric mean": np.exp(np.log(each).mean()), "ratio, median": each.median()}
    return pd.DataFrame(summary).T


def write_page(name: str, title: str, paragraphs: list[str], script: str = "") -> None:
    command = f"Written by `python -m experiments.benchmarks.{script or name}`."
    text = "\n\n".join([f"# {title}", command, *paragraphs]) + "\n"
    (RESULTS / f"{name}.md").write_text(text)
    print(text)
