"""What agreement brings where the pool has several views: text with vectors, images and votes.

Writes agreement_gain.md. With ``--every N`` it takes every Nth set, and writes nothing.
"""

import argparse
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.benchmarks import images, protocol, sources
from experiments.benchmarks.protocol import TARGET, data_file
from experiments.benchmarks.results_page import markdown, ratios, write_page
from genens import AgreementEnsemble, Rounds

FITS: dict[str, dict[str, Any]] = {
    "no agreement": {"agreement_weight": 0},
    "default": {},
    "three rounds": {"schedule": Rounds(n_rounds=3)},
    "a sharper target": {"schedule": Rounds(sharpen=4)},
}
Case = tuple[str, str, pd.DataFrame, pd.Series, dict[str, Any]]


def cases(seed: int, every: int, folder: Path) -> Iterator[Case]:
    for path in sorted(data_file("text").iterdir())[::every]:
        table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={"target": str})
        rows = protocol.split(table.rename(columns={"target": TARGET}), seed)
        yield "text", path.name.split(".")[0], *rows, {"text_encoder": sources.ENCODER}
    for name in images.SETS[::every]:
        zipfile.ZipFile(data_file(f"images/{name}.zip")).extractall(folder / name)
        rows = protocol.split(images.load(f"images/{name}.csv*", folder / name), seed)
        yield "images", name, *rows, {"image_encoder": images.ENCODER}
    for path in sorted(data_file("sources").glob("*.csv.xz"))[::every]:
        X, truth = sources.load_votes(f"sources/{(name := path.name.split('.')[0])}", seed)
        if len(sources.voters(X)) < X.shape[1]:
            visible = X.assign(**{TARGET: truth.where(truth.index < sources.LABELS)})
            yield "votes", name, visible, truth, {"vote_columns": ["vote_*"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--fits", nargs="+", default=list(FITS), choices=FITS)
    options, found = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for kind, name, visible, truth, given in cases(options.seed, options.every, Path(folder)):
            X, y, own = visible.drop(columns=TARGET), visible[TARGET], {}
            for fit in options.fits:
                model = AgreementEnsemble(unlabeled_marker=None, random_state=options.seed)
                model.set_params(**given, **FITS[fit]).fit(X, y)
                own[fit] = protocol.error(model.transduction_.astype(str), visible, truth)
            found[kind, name] = own
            print(kind, name, pd.Series(own).round(1).to_dict(), flush=True)
    page = ["Error in percent, at 100 labels, or 50 beside votes. Ratios are to the first column."]
    for kind, errors in pd.DataFrame(found).T.groupby(level=0):
        errors = errors.droplevel(0)
        shown = pd.concat([errors.round(1), ratios(errors, errors.iloc[:, 0]).round(3)])
        page += [f"## {kind}", markdown(shown)]
    if options.every == 1:
        write_page("agreement_gain", "What agreement brings", page)
    else:
        print(*page, sep="\n\n")


if __name__ == "__main__":
    main()
