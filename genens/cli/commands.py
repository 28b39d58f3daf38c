"""The commands and their options. Their work is imported late, so that --help is instant."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from glob import has_magic
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from genens.cli.terminal import emit, paragraph, show, showing_progress, tell
from genens.data.wording import TableWarning
from genens.errors import InputError, require_extra
from genens.files.paths import as_path, check_csv_name, is_parquet_name, missing
from genens.notes import WARNING_BY_CODE
from genens.storage.atomic import check_writable
from genens.workflow.options import FitOptions, Marker, ModelOptions, PageFlags, PredictOptions

_MOST_FAILURES_SHOWN = 10

app = App(
    name="genens",
    help="Label a table from a few labelled rows.",
    version=lambda: version("genens-ssl"),
    # A column may be called "[a]", which is not to be read as JSON.
    default_parameter=Parameter(negative="", json_list=False),
)

AtLeastOne = Annotated[int, Parameter(validator=validators.Number(gte=1))]
ModelFile = Annotated[Path, Parameter(help="A saved model, such as the model.genens of a fit.")]


@app.command
def demo(
    *,
    out: Path = Path("demo-output"),
    on_page: Annotated[bool, Parameter(name="--label")] = False,
    page: PageFlags = PageFlags(),
) -> None:
    """Label 1,797 images of handwritten digits from 100 labels, offline.

    Parameters
    ----------
    out
        The folder for the table and the results.
    on_page
        Instead, open the page for labelling, on 600 made-up support tickets.
    """
    if on_page:
        label(Path(__file__).parents[1] / "page/tickets.csv", target=["team"], out=out, page=page)
        return
    from genens.cli.summary_text import describe
    from genens.workflow.fitting import DEMO_LABELS, fit_demo

    opening = (
        f"Each row is an image of a handwritten digit. All but {DEMO_LABELS} labels are hidden."
    )
    show([*paragraph(opening), ""])
    with _fitting():
        result, is_right = fit_demo(out)
    closing = (
        f"True accuracy on the {len(is_right):,} hidden labels, which the model never saw: "
        f"{is_right.mean():.1%}."
    )
    show([*describe(result.save(out), out), "", *paragraph(closing)])


@app.command
def fit(
    data: Path, /, *, target: list[str] | None = None, out: Path, options: FitOptions = FitOptions()
) -> None:
    """Label every row of a table, and estimate how well that went.

    Parameters
    ----------
    data
        The table. Rows whose target is empty are unlabelled. Or a folder of images: those in a
        subfolder have its name as their label, unless that is "unlabeled".
    target
        The column that holds the labels: its name, or its position from 0. For several yes-or-no
        labels, repeat the option or put commas between them. An ARFF file may declare its own.
    out
        The folder for model.genens, predictions.csv, summary.json and report.html.
    """
    check_fit(data, target, options)
    from genens.cli.summary_text import describe
    from genens.workflow.fitting import fit_job, read_job

    with _fitting():
        result = fit_job(read_job(data, target, options, out))
    show(describe(result.save(out), out))


@app.command
def label(
    data: Path,
    /,
    *,
    target: list[str] | None = None,
    out: Path,
    name: str = "",
    page: PageFlags = PageFlags(),
    options: FitOptions = FitOptions(),
) -> None:
    """Label a table in your browser, from no labels on, with a model that learns as you go.

    Parameters
    ----------
    data
        The table, or a folder of images. It is never written to.
    target
        The column for the labels, which DATA need not have. Name several for yes-or-no labels.
    out
        The folder for your labels and the results. The same command goes on where you stopped.
    name
        Who labels. Each of several people runs the command with their name and the same folder.
    """
    require_extra("page", "The page for labelling", "starlette", "uvicorn")
    check_fit(data, target, options, may_lack_target=True)
    from genens.page.server import serve
    from genens.workflow.fitting import read_job

    def say(address: str) -> None:
        show([f"Label at {address}", f"Each answer is saved at once, in {out}. Ctrl-C stops."])

    job = read_job(data, target, options, out, may_lack_target=True)
    serve(job, as_path(out), name.strip(), page.port, page.browser, say)


@contextmanager
def _fitting() -> Iterator[None]:
    """Show the progress of a fit, but not the warnings that its summary repeats."""
    with showing_progress(), warnings.catch_warnings():
        for category in [*WARNING_BY_CODE.values(), TableWarning]:
            warnings.simplefilter("ignore", category)
        yield


@app.command
def predict(
    model: ModelFile,
    data: list[Path],
    /,
    *,
    out: str | None = None,
    options: PredictOptions = PredictOptions(),
    jobs: AtLeastOne = 1,
    scheduler: str | None = None,
) -> int:
    """Label the rows of a table with a saved model.

    Parameters
    ----------
    data
        The table, whose columns are matched by name. Or many: a folder, several files, or a
        pattern such as "day-*.csv".
    out
        The CSV or Parquet file to write. Without it, CSV goes to standard output. For many tables,
        the folder to write: what it holds already is not predicted again.
    jobs
        How many tables to work on at once, at most one per core.
    scheduler
        The address of a Dask scheduler, whose workers then share the tables. They must see the
        same files.
    """
    check_model(model, options, *(one for one in data if not has_magic(str(one))))
    from genens.workflow.folders import Request, names_many, predict_many

    request = Request(model, options)
    if names_many(data, out):
        if out is None:
            raise InputError("Many tables need a folder for their predictions. Pass --out.")
        with showing_progress("files"):
            return 1 if predict_many(request, data, Path(out), jobs, scheduler, tell) else 0
    file = None if out is None else Path(out)
    if file is not None:
        check_writable([file], inputs=[model, *data, *options.code])
        if not is_parquet_name(file):
            check_csv_name(file, "CSV or Parquet")
    if jobs > 1 or scheduler is not None:
        tell("Note: --jobs and --scheduler share out many tables. This one is predicted here.")
    with showing_progress("rows") as report:
        if file is not None:
            notes = request.predictor.write(data[0], file, report)
        else:
            # A bar would overwrite the predictions on their terminal.
            is_terminal = sys.stdout and sys.stdout.isatty()
            notes = request.predictor.emit(data[0], emit, None if is_terminal else report)
    tell(*notes, *request.predictor.notes(), *([f"Wrote {file}."] if file else []))
    return 0


@app.command
def suggest(
    model: ModelFile,
    data: Path,
    /,
    *,
    out: Path,
    n: Annotated[AtLeastOne, Parameter(name=["-n", "--n"])] = 20,
    labels: list[Path] | None = None,
    unlabeled_marker: Marker = "auto",
    options: ModelOptions = ModelOptions(),
) -> None:
    """Write the rows to label next, to fill in and pass to fit --labels.

    Parameters
    ----------
    data
        The table that the model was fitted on.
    out
        The CSV file to write. It must not exist yet.
    n
        How many rows to suggest.
    labels
        An earlier file of labels, whose labelled rows are skipped. Repeat the option for several.
    """
    check_model(model, options, data, *labels or ())
    from genens.workflow.labels import check_suggestions_file, write_suggestions
    from genens.workflow.saved import SavedModel

    check_suggestions_file(out)
    saved, labels = SavedModel(model, options, unlabeled_marker), labels or []
    with showing_progress():
        notes = write_suggestions(saved, data, out, n, labels)
    column = repr(saved.targets[0]) if len(saved.targets) == 1 else "each label with 0 or 1"
    files = " ".join(f"--labels {path}" for path in (*labels, out))
    tell(*notes, f"Wrote {out}. Fill in {column}, then run genens fit again with {files}")


@app.command
def diversity(
    model: Annotated[Path, Parameter(help="A saved ensemble, such as the model.genens of a fit.")],
    data: Path,
    /,
    *,
    out: Path,
    level: float | None = None,
    unlabeled_marker: Marker = "auto",
    options: ModelOptions = ModelOptions(),
) -> None:
    """Write a report on how the agents of a saved ensemble differ.

    Parameters
    ----------
    data
        The table. If it has the model's target, the report also says whether the differences help.
    out
        The HTML file to write.
    level
        How often an interval should hold the truth, such as 0.95. By default as in the fit.
    """
    check_model(model, options, data)
    from genens.workflow.saved import SavedModel, write_diversity

    check_writable([out], inputs=[model, data, *options.code])
    saved = SavedModel(model, options, unlabeled_marker)
    with showing_progress():
        notes = write_diversity(saved, data, out, level)
    tell(*notes, f"Wrote {out}.")


@app.command
def study(
    file: Path,
    /,
    *,
    out: Path,
    quick: bool = False,
    jobs: AtLeastOne = 1,
    scheduler: str | None = None,
    data: list[str] | None = None,
) -> int:
    """Compare models as a study file describes, and write its tables, figures and report.

    Parameters
    ----------
    file
        The study, in TOML. Python files that it names are run.
    out
        The folder to write. What it holds already is not run again.
    quick
        Run a small version, to try the file out.
    jobs
        How many processes to use, at most one per core.
    scheduler
        The address of a Dask scheduler, whose workers then do the work.
    data
        Run only this data set of the file. Repeat the option for several.
    """
    check_files(file)
    from genens.studies import Study
    from genens.studies.store import REPORT, RESULTS_CSV

    planned = Study.from_file(file)
    try:
        with showing_progress():
            results = planned.run(out, quick=quick, jobs=jobs, scheduler=scheduler, data=data or [])
        failures = results.failures
        causes = Counter(failures[["model", "data", "message"]].itertuples(index=False))
        for (model, name, message), count in causes.most_common(_MOST_FAILURES_SHOWN):
            tell(f"Failed: {model} on {name}, {count} of its cells: {message}")
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Finished cells are kept: the same command goes on.") from None
    tell(f"Wrote {out / RESULTS_CSV} ({len(results.frame):,} rows) and {out / REPORT}.")
    if len(failures):
        tell(f"Cells that failed: {len(failures):,}. The same command tries only those again.")
    return 1 if len(failures) else 0


# A slip is reported at once, before torch is imported. The library checks all of this again, and
# also what only a model or a whole table can tell.
def check_files(*paths: object, preface: str = "") -> None:
    """Refuse the paths that do not exist. Options that are no paths are passed over."""
    for path in (as_path(one) for one in paths if isinstance(one, Path)):
        if not path.exists():
            raise missing(path, preface)


def check_model(model: Path, options: ModelOptions, *tables: Path) -> None:
    check_files(model, preface="Cannot read the model. ")
    check_files(*options.code, preface="Cannot run the code. ")
    check_files(*tables)


def check_fit(
    data: Path, target: list[str] | None, options: FitOptions, may_lack_target: bool = False
) -> None:
    """Refuse a missing file, and a name that the table's headings lack."""
    recipe = Path(options.recipe)
    has_own_recipe = bool(recipe.suffix) or recipe.is_file()
    check_files(data, *(options.labels or ()), options.rules, options.classes)
    check_files(recipe if has_own_recipe else None)
    from genens.files import names
    from genens.files.formats import read_headings
    from genens.files.table import FileOptions

    if (table := read_headings(as_path(data), FileOptions(**vars(options.reading)))) is None:
        return
    may_lack_target |= any([options.votes, options.rules, options.classes])
    may_lack_target |= bool(options.id and options.labels)
    # A recipe of the user's may name sources too.
    wanted = None if has_own_recipe else names.split_at_commas(table, target)
    if wanted and not (may_lack_target and names.new_targets(table, wanted, options.votes)):
        names.find_columns(table, wanted)
    names.vote_inputs(options.votes, table.names)
    for name in options.column_kinds or ():
        names.find_columns(table, name)
    for column in (options.id, *(one for one in (options.group, options.time) if one != "none")):
        if column is not None:
            names.find_column(table, column)
