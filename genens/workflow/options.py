"""The commands' options, each declared once, and the reading of those that hold several values.

The types are those of the command line. ``fit_table`` takes some as objects too, such as a recipe.
A field's docstring is its line in ``--help``.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cyclopts import Parameter, Token, validators

from genens.errors import InputError, nearest

_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx")
# A class's name may itself hold commas and equals signs.
_NAMED_SHARE = re.compile(r"(.+?)=\s*([0-9.eE+%-]+)\s*(?:,|$)")
_OF_MODEL = Parameter(group="How to open MODEL", show_default=False)
_OF_SOURCES = Parameter(group="Other sources of labels")
_HYPHEN = Parameter(allow_leading_hyphen=True)
# The type of an option that may be repeated, and whose converter makes one value of them all.
_Gathered = Iterable[str] | None
_Classes = list[str] | Path | None
Marker = Annotated[
    str,
    _HYPHEN,
    Parameter(
        help='A target value that means "no label", such as -1; or none. A saved model keeps that '
        "of its fit.",
    ),
]
Accept = Annotated[
    float | None,
    Parameter(
        help="An accuracy, such as 0.95. Adds the column accepted, which marks the surest rows, "
        "as many as are right that often.",
    ),
]
KeepColumns = Annotated[
    bool, Parameter(help="Also copy every column of DATA, as written, to the predictions.")
]


@Parameter(name="*", group="How to read DATA (detected unless given)")
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """How to read a table. A saved model keeps the options of its fit where they suit the file."""

    separator: str | None = None
    """The character between cells, or tab, or space."""
    decimal: str | None = None
    """The decimal mark: a point or a comma."""
    encoding: str | None = None
    """The text encoding, such as utf-8 or cp1252."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns."""
    sheet: str | None = None
    """The name of a workbook's sheet. Needed only if several hold a table."""
    keep_case: Annotated[bool, Parameter(show_default=False)] = False
    """Keep apart classes that differ only in case, such as hid and hId."""


@dataclass(frozen=True, kw_only=True)
class _TableOptions:
    reading: FileFlags = FileFlags()

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Take the keywords of a call in Python, among which are those for reading the file."""
        own, of_file = [one.name for one in fields(cls) if one.name != "reading"], vars(FileFlags())
        for name in given.keys() - own - of_file.keys():
            raise InputError(f"There is no option {name!r}.{nearest(name, [*own, *of_file])}")
        reading = FileFlags(**{name: given.pop(name) for name in of_file if name in given})
        return cls(reading=reading, **given)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(_TableOptions):
    """How to open a saved model."""

    code: Annotated[tuple[Path, ...], _OF_MODEL] = ()
    """A Python file that defines your own functions and classes in the model. It is run. Repeat the
    option for several files."""
    device: Annotated[str | None, _OF_MODEL] = None
    """Where to compute: cpu, cuda or cuda:N. By default the device of the fit if this machine has
    it, or else cpu."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PredictOptions(ModelOptions):
    """What shapes the predictions of predict and ``predict_table``."""

    keep_columns: KeepColumns = False
    accept: Accept = None
    level: float | None = None
    """For a number, how often low to high should hold it, such as 0.95. By default as in the
    fit."""
    force: bool = False
    """Predict even if a column seems to have changed its unit, or to have been emptied."""


@Parameter(name="*", group="The page")
@dataclass(frozen=True, kw_only=True)
class PageFlags:
    """Where the page for labelling is served."""

    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**16))] = 0
    """The port, on 127.0.0.1. With 0, any that is free."""
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True
    """Whether to open the page in a browser."""


def _read_kinds(_: Any, options: Sequence[Token]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for option in (token.value for token in options):
        name, _, kind = (part.strip() for part in option.rpartition("="))
        if not name:
            raise InputError(f"--column takes NAME=KIND, as in zip=categorical, not {option!r}.")
        if kinds.setdefault(name, kind) != kind:
            raise InputError(f"--column gives {name!r} two kinds.")
    return kinds


def _read_prior(_: Any, options: Sequence[Token]) -> dict[str, float]:
    from genens.data.cells import plain_number

    shares: dict[str, float] = {}
    for option in (token.value for token in options):
        pairs = [(name.strip(), plain_number(x, ".")) for name, x in _NAMED_SHARE.findall(option)]
        for name, share in pairs or [("", None)]:
            if share is None or name in shares or _NAMED_SHARE.sub("", option).strip():
                raise InputError(
                    "--class-prior takes each class once with its share, as in "
                    f"healthy=0.9,ill=0.1, not {option!r}."
                )
            shares[name] = float(share)
    return shares


def _read_classes(_: Any, options: Sequence[Token]) -> list[str] | Path:
    first, *others = (token.value for token in options)
    if others:
        return [first, *others]
    path = Path(first)
    if path.suffix.lower() in _LIST_SUFFIXES or ("," not in first and path.is_file()):
        return path
    return [name.strip() for name in first.split(",") if name.strip()]


@Parameter(name="*", group="How to fit")
@dataclass(frozen=True, kw_only=True)
class FitOptions(_TableOptions):
    """The options of fit, label and ``fit_table``."""

    task: Literal["classification", "regression"] | None = None
    """Whether the target is classes or a number. By default it is a number if it holds fractions,
    or too many different values for classes."""
    labels: list[Path] | None = None
    """A file from suggest with its labels filled in. They train the model, but stay out of the
    estimate. With --id, also a labeller's own file. Repeat the option for several files."""
    column_kinds: Annotated[_Gathered, Parameter("--column", converter=_read_kinds)] = None
    """What a column holds, as NAME=KIND: numeric, categorical, text, date, vector, image,
    identifier or ignore; date-dmy or date-mdy for dates of unclear order. It may be repeated."""
    text_encoder: str | None = None
    """A sentence-transformers model, by name or folder, whose vectors are one more view of text."""
    text_prompt: str | None = None
    """What to put before each text for that model. By default its own prompt, if it has one."""
    image_encoder: str | None = None
    """A transformers model, such as facebook/dinov2-small, that reads the images in a folder, or
    those whose paths a column holds."""
    keep_columns: KeepColumns = False
    accept: Accept = None
    distill: bool = False
    """Also write small.genens: one network that imitates the model, and predicts far faster."""
    group: str | None = None
    """The column that says which rows belong together, such as a customer. It is no feature, and
    keeps the estimate honest when whole groups are labelled. By default a column that looks like
    one is taken; none takes none."""
    time: str | None = None
    """The column of dates or years by which to validate forward in time. By default one is taken if
    many unlabelled rows come after the labelled ones; none takes none."""
    at_random: bool = False
    """You know that the labelled rows of DATA were drawn at random, and not picked by class."""
    level: float | None = None
    """How often each interval should hold the truth, such as 0.95. By default 0.9."""
    recipe: str = "default"
    """The model to fit: a named recipe, such as naive-bayes or aode, or a TOML file. Any Python
    file that it names is run."""
    preset: Literal["best", "fast"] | None = None
    """Which agents to use: best (the default) or fast."""
    without: list[str] | None = None
    """A member of the default pool to leave out, by its name or its kind in the summary. Repeat the
    option for several."""
    class_prior: Annotated[_Gathered, _HYPHEN, Parameter(converter=_read_prior)] = None
    """The true shares of the classes, such as healthy=0.9,ill=0.1, if you know them. By default
    they are estimated where the labels look picked class by class."""
    decision: Literal["argmax", "balanced"] | None = None
    """argmax (the default) picks the likeliest class; balanced favours rare classes."""
    seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**32))] = None
    """The same seed gives the same result. By default the recipe's random_state, or else 0."""
    unlabeled_marker: Marker = "auto"
    device: str | None = None
    """Where to compute: cpu, cuda or cuda:N. By default the recipe's device, or else cpu."""
    scheduler: str | None = None
    """The address of a Dask scheduler, or local for processes on this machine. The agents then
    train on its workers, each at its own pace, so a seed no longer gives the same result."""
    votes: Annotated[list[str] | None, _OF_SOURCES] = None
    """A column of guesses, by a rule, a language model or a labeller; or a pattern such as
    "vote_*". Repeat the option for several."""
    rules: Annotated[Path | None, _OF_SOURCES] = None
    """A table with a rule on each row: column, label, and any of contains, equals, above, below."""
    classes: Annotated[_Classes, _OF_SOURCES, _HYPHEN, Parameter(converter=_read_classes)] = None
    """The classes, also those that no row has: a list with commas, or a file with one on each line,
    as "name: description". With --text-encoder, the names alone label texts."""
    id: Annotated[str | None, _OF_SOURCES] = None
    """The column by which --labels files name their rows. Labellers who disagree count as votes."""
