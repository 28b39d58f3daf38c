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
from genens.storage import container, label_log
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


def loop_in(folder, name=""):
    X, _ = examples.read_input(TABLES, "mixed")
    X = X.assign(ticket=[f"T-{row}" for row in range(len(X))])
    return genens.LabelingLoop(X, folder=folder, name=name, id_column="ticket")


def state_of(loop):
    return {
        "answers": loop.answers().to_numpy().tolist(),
        "labels": [[row, label] for row, label in loop.y.dropna().items()],
        "selected": loop.selected.nonzero()[0].tolist(),
        "classes": loop.store.classes,
        "rules": list(map(repr, loop.settings()["rules"])),
        "history": list(loop.store.history.values()),
    }


def write_labels(folder):
    """Log an event of each kind."""
    if folder.exists():
        return
    anna, ben = loop_in(folder, "anna"), loop_in(folder, "ben")
    chosen, drawn = anna.next_rows(4), anna.next_rows(4, only_random=True)
    anna.label([*chosen, *drawn], [*"abcabca", None])
    ben.label(chosen[:2], ["b", "a"])
    ben.label(chosen[:1], ["c"], how="review")
    ben.label(ben.next_rows(2), ["a", "b"], how="bulk", passed=drawn[:1].tolist())
    anna.add_class("d")
    anna.add_rule(genens.Rule("ticket", contains="T-1", label="c"))
    anna.rename_class("c", "é")
    anna.rename_class("a", "b")
    anna.undo()
    anna.store.add("anna", "fit", labels=8, estimate=None)
    (folder / "state.json").write_text(json.dumps(state_of(anna)) + "\n")


def keep_output(command, names, folder):
    if not folder.exists():
        with tempfile.TemporaryDirectory() as out:
            assert command(out) == 0
            folder.mkdir()
            for name in names:
                shutil.copy(Path(out, name), folder)


if __name__ == "__main__":
    write_tables()
    write_labels(HERE / f"labels-{label_log.FORMAT_VERSION}")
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
