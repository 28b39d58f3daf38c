"""Self-contained HTML pages, and the style of the matplotlib figures that they hold as SVG."""

import io
import itertools
import re
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.rcsetup
import matplotlib.style
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE)
# For many models. The counts of colours and markers share no factor, so no pair comes twice.
_DARKER = ("#222222", "#882255", "#999933", "#332288", "#8c564b", "#888888")
MANY_COLOURS = (*PALETTE, *_DARKER, "#ee3377", "#44cc44")
MARKERS = "osD^vPX<>p*hd"
INK = "#1f2933"
GREY = "#7b8794"
FAINT = "#e4e7eb"
# One hue from light to dark, so that heat maps survive a black-and-white printer.
HEAT = "Blues"

_ABOUT_VIEWS = "The view is the form in which a model reads the table, such as ranks or words"
_MOST_VECTOR_MARKS = 500
_RASTER_DPI = 200
_MISSING = "–"
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": FAINT,
    "legend.frameon": False,
    # Text stays text, so that it can be searched and the browser finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "genens",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}
# matplotlib takes these settings only from a table that all threads share.
_STYLE_IN_USE = threading.RLock()


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def shorten(name: object, most: int = 24) -> str:
    """Return ``name`` on one line of at most ``most`` characters, keeping both of its ends."""
    if len(text := one_line(str(name))) <= most:
        return text
    tail = (most - 1) // 3
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def axes(ax: Axes | None = None) -> Axes:
    """Return ``ax``, or else the axes of a new figure that pyplot and notebooks will show."""
    if ax is not None:
        return ax
    # Importing pyplot picks a window system, which a report has no need of.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def render(template: Path, **context: Any) -> str:
    """Return the page made by a template that extends base.html. All but ``Markup`` is escaped."""
    page = _TEMPLATES.from_string(template.read_text("utf-8")).render(context)
    numbers = itertools.count(1)
    return re.sub(
        r"<svg\b.*?</svg>", lambda found: _own_ids(found[0], next(numbers)), page, flags=re.DOTALL
    )


def svg(draw: Callable[[Axes], object], width: float, height: float) -> Markup:
    """Return what ``draw`` puts on fresh axes of this size in inches. A page is 8.5 wide.

    Dollar signs in text are not read as mathematics. matplotlib's settings are left as they were.
    """
    with _STYLE_IN_USE, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots())
        for ax in figure.axes:
            _rasterise_dense_artists(ax)
            _write_log_ticks_plainly(ax)
        file = io.StringIO()
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=_RASTER_DPI, metadata=no_metadata)
    document = file.getvalue()
    return Markup(document[document.index("<svg") :])


def _rasterise_dense_artists(ax: Axes) -> None:
    def marks(collection: Collection) -> int:
        return max(len(collection.get_paths()), len(collection.get_offsets()))  # type: ignore[arg-type]

    for collection in ax.collections:
        if marks(collection) > _MOST_VECTOR_MARKS:
            collection.set_rasterized(True)
    for line in ax.lines:
        if len(line.get_path()) > _MOST_VECTOR_MARKS:
            line.set_rasterized(True)


def _write_log_ticks_plainly(ax: Axes) -> None:
    """Write the ticks of log axes as plain numbers, since mathematical text is switched off."""
    for scale, axis in ((ax.get_xscale(), ax.xaxis), (ax.get_yscale(), ax.yaxis)):
        if scale in ("log", "symlog") and axis.isDefault_majfmt:
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())


def _own_ids(drawing: str, number: int) -> str:
    """Prefix the ids of one figure, and the references to them: a page has one namespace."""

    def prefixed(tag: re.Match[str]) -> str:
        return re.sub(r'( id="|href="#|url\(#)', rf"\1figure{number}-", tag[0])

    return re.sub(r"<[^>]+>", prefixed, drawing)


def _cell(value: Any, number_format: str | None = None) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return _MISSING
    if pd.api.types.is_float(value):
        return format(value, number_format or ".3f")
    return format(value, number_format or ",") if pd.api.types.is_integer(value) else str(value)


_TEMPLATES = Environment(
    loader=PackageLoader("genens.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(svg=svg, DataFrame=pd.DataFrame, about_views=_ABOUT_VIEWS)
_TEMPLATES.filters["cell"] = _cell
_TEMPLATES.tests["numeric"] = pd.api.types.is_numeric_dtype
