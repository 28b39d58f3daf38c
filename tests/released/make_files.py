"""Write a small file of each stored format, in folders named by its version.

A file that exists is never rewritten: it stands for what users of that release have.
"""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import genens
from genens.cli import main
from genens.report import fit_summary
from genens.storage import container
from genens.studies import results_file, store
from tests.released import examples
from tests.tables import photos

HERE = Path(__file__).parent
TABLES = HERE / "tables"


def write_tables():
    TABLES.mkdir(exist_ok=True)
    if not (TABLES / "photos").exists():
        photos(TABLES / "photos", 6)
    for kind, table in examples.tables().items():
        if not (TABLES / f"{kind}.csv").exists():
            table.to_csv(TABLES / f"{kind}.csv", index=False)


def write_models(folder):
    folder.mkdir(exist_ok=True)
    for name, (model, kind) in examples.unfitted().items():
        if not (folder / f"{name}.genens").exists():
            X, y = examples.read_input(TABLES, kind)
            genens.save_model(model.fit(X, y), folder / f"{name}.genens")
            expected = {"table": kind, "answers": examples.answers(model, X)}
            (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


def inputs_of(folder):
    """Return the table and the recipe behind a folder of fit's output."""
    is_number = folder.name.endswith("-number")
    names = ("prices.csv", "regressor.toml") if is_number else ("mixed.csv", "recipe.toml")
    return [TABLES / name for name in names]


def fit_command(folder, out):
    table, recipe = inputs_of(folder)
    arguments = [table, "--target", "target", "--recipe", recipe]
    return main(["fit", *map(str, arguments), "--out", str(out)])


def study_command(out):
    return main(["study", str(TABLES / "study.toml"), "--out", str(out)])


def keep_output(command, names, folder):
    if not folder.exists():
        with tempfile.TemporaryDirectory() as out:
            assert command(out) == 0
            folder.mkdir()
            for name in names:
                shutil.copy(Path(out, name), folder)


if __name__ == "__main__":
    write_tables()
    write_models(HERE / f"models-{container.FORMAT_VERSION}")
    for kind in ("", "-number"):
        fit = HERE / f"fit-{container.FORMAT_VERSION}-{fit_summary.FORMAT_VERSION}{kind}"
        names = ["model.genens", "predictions.csv", "summary.json"]
        keep_output(partial(fit_command, fit), names, fit)
    keep_output(
        study_command,
        ["results.json", "results.csv", "summary.csv", "comparisons.csv", "cells.sqlite"],
        HERE / f"study-{results_file.FORMAT_VERSION}-{store.FORMAT_VERSION}",
    )
