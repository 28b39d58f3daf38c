"""The options that commands share, and the reading of those that hold several values."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from genens.errors import InputError

_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx")
# A class's name may itself hold commas and equals signs.
_NAMED_SHARE = re.compile(r"(.+?)=\s*([0-9.eE+%-]+)\s*(?:,|$)")
# A column may be called "[a]", which is not to be read as JSON.
ONE_PER_USE = Parameter(negative="", json_list=False)
Marker = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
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
    bool,
    Parameter(negative="", help="Also copy every column of DATA, as written, to the predictions."),
]


@Parameter(name="*", group="How to read DATA (detected unless given)")
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """How to read a table. For a saved model, the options of its fit hold where they suit the file.

    Parameters
    ----------
    separator
        The character between cells, or tab, or space.
    decimal
        The decimal mark: a point or a comma.
    encoding
        The text encoding, such as utf-8 or cp1252.
    header
        Whether the first row names the columns.
    sheet
        The name of a workbook's sheet. Needed only if several hold a table.
    keep_case
        Keep apart classes that differ only in case, such as hid and hId.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    keep_case: Annotated[bool, Parameter(negative="", show_default=False)] = False


@Parameter(name="*", group="How to open MODEL")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """How to open a saved model.

    Parameters
    ----------
    code
        A Python file that defines your own functions and classes in the model. It is run.
        Repeat the option for several files.
    device
        Where to compute: cpu, cuda or cuda:N. By default the device of the fit if this machine
        has it, or else cpu.
    """

    code: Annotated[tuple[Path, ...], ONE_PER_USE, Parameter(show_default=False)] = ()
    device: str | None = None


@Parameter(name="*", group="The page")
@dataclass(frozen=True, kw_only=True)
class PageFlags:
    """Where the page for labelling is served.

    Parameters
    ----------
    port
        The port, on 127.0.0.1. With 0, any that is free.
    browser
        Whether to open the page in a browser.
    """

    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**16))] = 0
    browser: bool = True


@Parameter(name="*", group="How to fit")
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    """The options that fit and label share.

    Parameters
    ----------
    task
        Whether the target is classes or a number. By default it is a number if it holds fractions,
        or too many different values for classes.
    labels
        A file from suggest with its labels filled in. They train the model, but stay out of the
        estimate. With --id, also a labeller's own file. Repeat the option for several files.
    column
        What a column holds, as NAME=KIND: numeric, categorical, text, date, vector, image,
        identifier or ignore; date-dmy or date-mdy for dates of unclear order. It may be repeated.
    text_encoder
        A sentence-transformers model, by name or folder, whose vectors are one more view of text.
    text_prompt
        What to put before each text for that model. By default its own prompt, if it has one.
    image_encoder
        A transformers model, such as facebook/dinov2-small, that reads the images in a folder, or
        those whose paths a column holds.
    distill
        Also write small.genens: one network that imitates the model, and predicts far faster.
    group
        The column that says which rows belong together, such as a customer. It is no feature, and
        keeps the estimate honest when whole groups are labelled. By default a column that looks
        like one is taken; none takes none.
    time
        The column of dates or years by which to validate forward in time. By default one is taken
        if many unlabelled rows come after the labelled ones; none takes none.
    at_random
        You know that the labelled rows of DATA were drawn at random, and not picked by class.
    level
        How often each interval should hold the truth, such as 0.95. By default 0.9.
    recipe
        The model to fit: a named recipe, such as naive-bayes or aode, or a TOML file. Any Python
        file that it names is run.
    preset
        Which agents to use: best (the default) or fast.
    without
        A member of the default pool to leave out, by its name or its kind in the summary. Repeat
        the option for several.
    class_prior
        The true shares of the classes, such as healthy=0.9,ill=0.1, if you know them. By
        default they are estimated where the labels look picked class by class.
    decision
        argmax (the default) picks the likeliest class; balanced favours rare classes.
    seed
        The same seed gives the same result. By default the recipe's random_state, or else 0.
    device
        Where to compute: cpu, cuda or cuda:N. By default the recipe's device, or else cpu.
    scheduler
        The address of a Dask scheduler, or local for processes on this machine. The agents then
        train on its workers, each at its own pace, so a seed no longer gives the same result.
    """

    task: Literal["classification", "regression"] | None = None
    labels: Annotated[list[Path] | None, ONE_PER_USE] = None
    column: Annotated[list[str] | None, ONE_PER_USE] = None
    text_encoder: str | None = None
    text_prompt: str | None = None
    image_encoder: str | None = None
    keep_columns: KeepColumns = False
    accept: Accept = None
    distill: Annotated[bool, Parameter(negative="")] = False
    group: str | None = None
    time: str | None = None
    at_random: Annotated[bool, Parameter(negative="")] = False
    level: float | None = None
    recipe: str = "default"
    preset: Literal["best", "fast"] | None = None
    without: Annotated[list[str] | None, ONE_PER_USE] = None
    class_prior: Annotated[list[str] | None, ONE_PER_USE, Parameter(allow_leading_hyphen=True)] = (
        None
    )
    decision: Literal["argmax", "balanced"] | None = None
    seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**32))] = None
    unlabeled_marker: Marker = "auto"
    device: str | None = None
    scheduler: str | None = None

    def as_settings(self) -> dict[str, Any]:
        found = vars(self) | {"labels": self.labels or []}
        del found["column"]
        found["column_kinds"] = _read_kinds(self.column or [])
        return found | {"class_prior": _read_prior(self.class_prior or [])}


@Parameter(name="*", group="Other sources of labels")
@dataclass(frozen=True, kw_only=True)
class SourceFlags:
    """What else is known of the classes. With any of these, DATA need not have the target.

    Parameters
    ----------
    votes
        A column of guesses, by a rule, a language model or a labeller; or a pattern such as
        "vote_*". Repeat the option for several.
    rules
        A table with a rule on each row: column, label, and any of contains, equals, above, below.
    classes
        The classes, also those that no row has: a list with commas, or a file with one on each
        line, as "name: description". With --text-encoder, the names alone label texts.
    id
        The column by which --labels files name their rows. Labellers who disagree count as votes.
    """

    votes: Annotated[list[str] | None, ONE_PER_USE] = None
    rules: Path | None = None
    classes: Annotated[list[str] | None, ONE_PER_USE, Parameter(allow_leading_hyphen=True)] = None
    id: str | None = None

    def as_settings(self) -> dict[str, Any]:
        classes: Any = self.classes or None
        if classes is not None and len(classes) == 1:
            path = Path(classes[0])
            is_file = "," not in classes[0] and path.is_file()
            names = [name.strip() for name in classes[0].split(",") if name.strip()]
            classes = path if is_file or path.suffix.lower() in _LIST_SUFFIXES else names
        return vars(self) | {"votes": self.votes or None, "classes": classes}


def _read_kinds(options: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for option in options:
        name, _, kind = (part.strip() for part in option.rpartition("="))
        if not name:
            raise InputError(f"--column takes NAME=KIND, as in zip=categorical, not {option!r}.")
        if kinds.setdefault(name, kind) != kind:
            raise InputError(f"--column gives {name!r} two kinds.")
    return kinds


def _read_prior(options: list[str]) -> dict[str, float] | None:
    from genens.data.cells import plain_number

    shares: dict[str, float] = {}
    for option in options:
        pairs = [(name.strip(), plain_number(x, ".")) for name, x in _NAMED_SHARE.findall(option)]
        for name, share in pairs or [("", None)]:
            if share is None or name in shares or _NAMED_SHARE.sub("", option).strip():
                raise InputError(
                    "--class-prior takes each class once with its share, as in "
                    f"healthy=0.9,ill=0.1, not {option!r}."
                )
            shares[name] = float(share)
    return shares or None
