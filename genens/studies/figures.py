"""The figures of a study: curves, dots and critical-difference diagrams."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from genens.errors import InputError, check_choice
from genens.report.page import FAINT, GREY, INK, MANY_COLOURS, MARKERS, axes, shorten, svg
from genens.studies.digest import DEGENERATE, SIZE, Digest, in_order, line_name, size_note
from genens.studies.statistics import RANK_TESTS_USED, Ranking, amount, sentences
from genens.studies.store import stems

_WIDTH = 8.5
_LEGEND_CHARACTERS = 115
_ROW_COUNTS = {"labeled": "Labelled rows", "unlabeled": "Unlabelled rows"}
_DASHES = ["-", "--", ":", "-."]
_MOST_DOT_PANELS, _MOST_CURVE_PANELS = 4, 5
_MOST_TICKS = 10
# Beyond this many lines, bands hide each other and bars take their place.
_MOST_BANDS = 4
# Lines with bars stand side by side, within this share of the axes' width from their place.
_SIDESTEP = 0.03
_FEWEST_CURVE_POINTS = 3
# In a diagram, a name takes one unit of height and a bar this much.
_BAR = 0.45


@dataclass(frozen=True)
class Chart:
    """One figure of the report. All of its panels share the ``title`` and the ``ylabel``."""

    name: str
    caption: str
    draw: Callable[[np.ndarray], list[Line2D]]  # Fills the axes, and returns the legend's keys.
    height: float  # In inches, at the width of a page.
    shape: tuple[int, int] = (1, 1)
    title: str = ""
    ylabel: str = ""
    shares_x: bool = True

    def as_files(self) -> tuple[Markup, bytes]:
        """Return the SVG and the PDF."""
        pdf = io.BytesIO()

        def draw_and_keep_pdf(ax: Axes) -> None:
            figure = cast(Figure, ax.figure)
            ax.remove()
            self._fill(figure)
            # Publishers refuse Type 3 fonts, and a date would make equal figures differ.
            with matplotlib.rc_context({"pdf.fonttype": 42}):
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            # The layout is settled, and working it out again would double the time.
            figure.set_layout_engine("none")

        return svg(draw_and_keep_pdf, _WIDTH, self.height), pdf.getvalue()

    def on(self, ax: Any) -> Any:
        """Draw on the user's axes, or on a new figure of pyplot, and return the axes."""
        if ax is None:
            # Importing pyplot picks a window system, which a report has no need of.
            from matplotlib import pyplot

            grid = self._fill(pyplot.figure(figsize=(_WIDTH, self.height), layout="constrained"))
            return grid.item() if grid.size == 1 else grid
        grid = np.asarray(ax, dtype=object)
        if grid.size != np.prod(self.shape) or not all(isinstance(a, Axes) for a in grid.flat):
            raise InputError(
                f"This figure needs the axes of subplots{self.shape}, one for each panel. "
                "For fewer panels, select fewer models or label counts first."
            )
        grid = grid.reshape(self.shape)
        if keys := self.draw(grid):
            grid[0, -1].legend(keys, list(map(Line2D.get_label, keys)), fontsize="small")
        for first in grid[:, 0] if self.ylabel else ():
            first.set_ylabel(f"{first.get_ylabel()}\n{self.ylabel}")
        # Dollar signs in names are no mathematics.
        for each in grid.flat:
            in_legend = each.get_legend().get_texts() if each.get_legend() else []
            for text in (each.title, each.xaxis.label, each.yaxis.label, *each.texts, *in_legend):
                text.set_parse_math(False)
        return ax

    @matplotlib.rc_context({"text.parse_math": False})
    def _fill(self, figure: Figure) -> np.ndarray:
        grid = figure.subplots(*self.shape, sharex=self.shares_x, sharey="row", squeeze=False)
        if keys := self.draw(grid):
            labels = [str(key.get_label()) for key in keys]
            across = min(len(keys), _LEGEND_CHARACTERS // (8 + max(map(len, labels))))
            figure.legend(keys, labels, loc="outside lower center", ncols=across, handlelength=2.6)
        if self.title:
            figure.suptitle(self.title)
        if self.ylabel:
            figure.supylabel(self.ylabel, fontsize="medium")
        return grid


def _key(name: str, **look: Any) -> Line2D:
    return Line2D([], [], label=shorten(name, 60), **look)


def _mark(digest: Digest, model: str) -> dict[str, Any]:
    """Return the colour and marker that a model has in every figure of the study."""
    at = digest.models.index(model)
    return {"color": MANY_COLOURS[at % len(MANY_COLOURS)], "marker": MARKERS[at % len(MARKERS)]}


def _dashes(points: pd.DataFrame) -> dict[str, Any]:
    """Return a line style for each variant."""
    # The last value of a grid tends to be the full method, so it gets the solid line.
    named = [variant for variant in points["variant"].unique() if variant]
    # If a model has a variant without a name beside named ones, that one is solid.
    last = len(named) - 1 + (points["variant"].eq("").groupby(points["model"]).nunique() > 1).any()
    patterns = [*_DASHES, *((0, (6, 1) + (1, 1) * dots) for dots in range(2, last))]
    return {variant: patterns[last - at] for at, variant in enumerate(named)}


def _numeric_keys(summary: pd.DataFrame) -> dict[str, int]:
    """Return how many values each grid key takes, for the keys that take only numbers."""
    return pd.DataFrame(list(summary["grid"])).select_dtypes("number").nunique().to_dict()


def _along(digest: Digest, x: str) -> pd.DataFrame:
    """Add the position ``x``, NaN for a model without that key, and the ``variant`` of a line."""
    points = digest.summary if x == SIZE else digest.headline
    several = x != "unlabeled" and points["unlabeled"].nunique() > 1
    rows = list(points.itertuples())
    hidden = [x, SIZE] if SIZE in _numeric_keys(points) else [x]
    return points.assign(
        x=points[f"n_{x}"] if x in _ROW_COUNTS else [row.grid.get(x, np.nan) for row in rows],
        variant=[line_name(row, digest.names, hidden, several) for row in rows],
    )


def _draw_lines(ax: Axes, points: pd.DataFrame, digest: Digest, styles: dict[str, Any]) -> None:
    """Draw a line per model and variant. One with no position is a level across the axes."""
    lines = points[np.isfinite(points["mean"])].groupby(["model", "variant"], sort=False)
    for at, ((model, variant), line) in enumerate(lines):
        line, mark, dashes = line.sort_values("x"), _mark(digest, model), styles.get(variant, "-")
        mean, spread = line["mean"] * digest.about.scale, line["std"] * digest.about.scale
        if line["x"].isna().all():
            ax.axhline(mean.iloc[0], color=mark["color"], ls=dashes, lw=0.8)
            continue
        (curve,) = ax.plot(line["x"], mean, ls=dashes, lw=1.3, ms=4.5, **mark)
        low, high = mean - spread, mean + spread
        if len(lines) <= _MOST_BANDS and len(line) > 1:
            ax.fill_between(line["x"], low, high, color=mark["color"], alpha=0.15, lw=0)
        else:
            bars = ax.vlines(line["x"], low, high, color=mark["color"], alpha=0.5, lw=1)
            step = _SIDESTEP * ax.bbox.width / ax.figure.dpi * ((2 * at + 1) / len(lines) - 1)
            aside = ax.transData + ScaledTranslation(step, 0, ax.figure.dpi_scale_trans)
            curve.set_transform(aside)
            bars.set_transform(aside)


def _mark_positions(ax: Axes, points: pd.DataFrame) -> None:
    """Tick the positions that were run, on a log scale where they span a wide range."""
    positions = np.unique(points["x"].dropna().astype(float))
    if positions[0] > 0 and positions[-1] > 5 * positions[0]:
        ax.set_xscale("log")
    ticks = positions[:: -(-len(positions) // _MOST_TICKS)]
    ax.set_xticks(ticks, [f"{tick:,.0f}" if tick >= 100 else f"{tick:.3g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())


def _axis_name(digest: Digest, x: str) -> str:
    return digest.shown(x, {**_ROW_COUNTS, SIZE: "Ensemble size"}.get(x))


def plot(digest: Digest, x: str, labeled: str | float | None, ax: Axes | None) -> Axes:
    """Draw the curves of a digest of one data set, with a title, axis names and a legend."""
    summary = digest.summary
    keys = [*_ROW_COUNTS, *_numeric_keys(summary)]
    x = x if x in keys else str(x).removeprefix("param_").rpartition(".")[2]
    check_choice("x", x, keys)
    if labeled is None and x != "labeled":
        labeled = summary.loc[summary["n_labeled"].idxmax(), "labeled"]
    if labeled is not None:
        check_choice("labeled", labeled := str(labeled), list(summary["labeled"].unique()))
    return _curves(digest, summary["data"].iloc[0], x, labeled).on(axes(ax))


def charts_of(digest: Digest) -> dict[str, Chart]:
    """Return a metric's ranks, its overview, and its course along each numeric key, by file."""
    headline, found = digest.headline, list[Chart]()
    counts = headline["labeled"].nunique()
    if counts == 1 or (counts < _FEWEST_CURVE_POINTS and digest.lists_data_sets):
        found += (_dots(digest, labeled) for labeled in in_order(headline, "labeled"))
    else:
        found += (_curves(digest, data, "labeled") for data in headline["data"].unique())
    for data, summary in digest.summary.groupby("data", sort=False):
        keys = _numeric_keys(summary).items()
        swept = [key for key, n in keys if n >= (2 if key == SIZE else _FEWEST_CURVE_POINTS)]
        if summary["unlabeled"].nunique() >= _FEWEST_CURVE_POINTS:
            swept.append("unlabeled")
        for key in swept:
            points = _along(digest, key).dropna(subset="x")
            models = points.loc[points["data"] == data, "model"].unique()
            parts = np.array_split(models, -(-len(models) // _MOST_CURVE_PANELS) or 1)
            found += (_panels(digest, data, key, list(part)) for part in parts if len(part))
    # Ranks say little on few data sets, and then come last.
    diagrams = [_diagram(digest, ranking) for ranking in digest.rankings]
    found = [*diagrams, *found] if digest.lists_data_sets else [*found, *diagrams]
    return dict(zip(stems(chart.name for chart in found), found, strict=True))


def _diagram(digest: Digest, ranking: Ranking) -> Chart:
    """Return the critical-difference diagram: a line from each mean rank to its model's name."""
    rows = digest.headline[digest.headline["labeled"] == ranking.labeled]
    caption = sentences(
        f"Mean ranks by {digest.about.words} across {len(ranking.losses)} data sets, with "
        f"{amount(ranking.labeled)} labelled. The best is on the left.",
        ranking.friedman_note(),
        f"A bar joins models of which no two differ significantly ({RANK_TESTS_USED}).",
        *(ranking.too_few_sets_note(), ranking.left_out_note(), size_note(digest.headline)),
        DEGENERATE * bool(rows["degenerate"].any()),
    )
    ranks, groups = ranking.mean_ranks, ranking.groups()
    count, margin = len(ranks), 0.04 * (len(ranks) - 1)
    left, right, bottom = 1 - margin, count + margin, _BAR * (len(groups) + 1) + (count + 1) // 2

    def draw(grid: np.ndarray) -> list[Line2D]:
        ax = grid.item()
        for at, (name, rank) in enumerate(ranks.items()):
            own, on_left = rows[rows["series"] == name], at < count / 2
            depth = _BAR * (len(groups) + 1) + 0.5 + (at if on_left else count - 1 - at)
            edge, offset, side = (left, -6, "right") if on_left else (right, 6, "left")
            look = _mark(digest, own["model"].iloc[0]) | {"lw": 0.9, "ms": 4, "markevery": [2]}
            ax.plot([rank, rank, edge], [0, depth, depth], clip_on=False, **look)
            text = f"{shorten(name, 40)}{' †' * bool(own['degenerate'].any())} ({rank:.2f})"
            place = {"textcoords": "offset points", "ha": side, "va": "center"}
            ax.annotate(text, (edge, depth), (offset, 0), annotation_clip=False, **place)
        for level, group in enumerate(groups, start=1):
            ends = [ranks.iloc[group[0]] - margin / 4, ranks.iloc[group[-1]] + margin / 4]
            ax.plot(ends, [_BAR * level] * 2, color=INK, lw=3, solid_capstyle="butt")
        ax.set(xlim=(left, right), ylim=(bottom, 0), yticks=[])
        ax.set_xlabel(f"Mean rank, {amount(ranking.labeled)} labelled")
        ax.xaxis.set(ticks_position="top", label_position="top")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        ax.spines["top"].set(visible=True, bounds=(1, count))
        ax.grid(False)
        return []

    return Chart(f"{digest.metric}-ranks-{ranking.labeled}", caption, draw, 0.6 + 0.22 * bottom)


def _curves(digest: Digest, data: str, x: str, labeled: Any = None) -> Chart:
    """Return one panel with every model, at each amount of labels or only at ``labeled``."""
    everywhere, title = _along(digest, x), shorten(data, 60)
    points, dashes = everywhere[everywhere["data"] == data], _dashes(everywhere)
    if labeled is not None:
        points, title = points[points["labeled"] == labeled], f"{title}, {amount(labeled)} labelled"

    def draw(grid: np.ndarray) -> list[Line2D]:
        _draw_lines(ax := grid.item(), points, digest, dashes)
        _mark_positions(ax, points)
        ax.set(title=title, xlabel=_axis_name(digest, x), ylabel=digest.about.heading)
        ax.grid(axis="y")
        flags = points.groupby("model", sort=False)["degenerate"].any().items()
        keys = [_key(model + " †" * flag, ms=5, **_mark(digest, model)) for model, flag in flags]
        return keys + [_key(name, color="0.3", ls=style) for name, style in dashes.items()]

    caption = f"{digest.about.heading} on {data} as labels are added."
    return Chart(digest.file_name(data), _explained(caption, points), draw, 4.4)


def _panels(digest: Digest, data: str, key: str, models: list[str]) -> Chart:
    everywhere = _along(digest, key)
    points = everywhere[everywhere["data"] == data]
    placed = points.dropna(subset="x")
    levels = points[points["x"].isna() & (points["model"] == digest.baseline)]
    counts, dashes = placed["labeled"].unique(), _dashes(everywhere)

    def draw(grid: np.ndarray) -> list[Line2D]:
        for row, labeled in zip(grid, counts, strict=True):
            for ax, model in zip(row, models, strict=True):
                shown = pd.concat([levels, placed[placed["model"] == model]])
                _draw_lines(ax, shown[shown["labeled"] == labeled], digest, dashes)
                _mark_positions(ax, placed)
                ax.tick_params(labelsize="small")
            _same_range(row, "y")
            row[0].set_ylabel(f"{amount(labeled)} labelled")
        for top, bottom, model in zip(grid[0], grid[-1], models, strict=True):
            top.set_title(shorten(model, 88 // len(models)), fontsize="medium")
            bottom.set_xlabel(shorten(_axis_name(digest, key), 88 // len(models)))
        _same_range(grid.flat, "x")
        thin = (_key(m, color=_mark(digest, m)["color"], lw=0.8) for m in set(levels["model"]))
        return [*(_key(name, color="0.3", ls=style) for name, style in dashes.items()), *thin]

    subject = _axis_name(digest, key)
    subject = subject if subject == digest.shown(key) else subject.lower()
    caption = f"{digest.about.heading} on {data} against {subject}."
    if len(levels):
        caption += f" The thin level lines are {digest.baseline}."
    caption = _explained(caption, placed, sized=key != SIZE)
    name, height = digest.file_name(data, key), 1.3 + 1.45 * len(counts)
    shape = (len(counts), len(models))
    return Chart(name, caption, draw, height, shape, shorten(data, 60), digest.about.heading)


def _dots(digest: Digest, labeled: str) -> Chart:
    """Return a panel for each data set, on its own scale, with a named row for each model."""
    points, published = (
        rows[rows["labeled"] == labeled] for rows in (digest.headline, digest.published)
    )
    names, series, scale = points["data"].unique(), in_order(points, "series"), digest.about.scale
    marks = {row.series: _mark(digest, row.model) for row in points.itertuples()}
    n_rows = -(-len(names) // _MOST_DOT_PANELS)
    published = published[published["series"].isin(series)]

    def draw(grid: np.ndarray) -> list[Line2D]:
        for ax, data in zip(grid.flat, names, strict=False):
            for row in points[(points["data"] == data) & np.isfinite(points["mean"])].itertuples():
                place = (row.mean * scale, series.index(row.series))
                ax.errorbar(*place, xerr=np.nan_to_num(row.std) * scale, ms=4, **marks[row.series])
                if row.degenerate:
                    ax.annotate("†", place, (3, 1), textcoords="offset points")
            for row in published[published["data"] == data].itertuples():
                place = (row.value * scale, series.index(row.series))
                ax.plot(*place, ms=6, mfc="none", **marks[row.series])
            ax.set_title(shorten(data, 66 // grid.shape[1]), fontsize="medium")
            ax.set_yticks(range(len(series)), [shorten(s, 40) for s in series], parse_math=False)
            ax.set_ylim(len(series) - 0.5, -0.5)
            ax.tick_params(axis="y", length=0, labelleft=ax in grid[:, 0])
            ax.xaxis.set_major_locator(MaxNLocator(16 // (1 + grid.shape[1])))
            ax.grid(axis="y", color=FAINT)
        for ax in grid.flat[len(names) :]:
            ax.set_axis_off()
        hollow = _key("published", color=GREY, marker="o", ls="", mfc="none")
        return [hollow] if len(published) else []

    title = f"{digest.about.heading}, {amount(labeled)} labelled"
    caption = _explained(f"{title}. Each data set has its own scale.", points)
    name = digest.metric + f"-{labeled}" * (digest.headline["labeled"].nunique() > 1)
    height, shape = 0.6 + n_rows * (0.6 + 0.16 * len(series)), (n_rows, -(-len(names) // n_rows))
    return Chart(name, caption, draw, height, shape, title, shares_x=False)


def _explained(caption: str, points: pd.DataFrame, *, sized: bool = True) -> str:
    spread = "Bands and bars are one standard deviation." if points["std"].notna().any() else ""
    flag = DEGENERATE * bool(points["degenerate"].any())
    return sentences(caption, spread, flag, size_note(points) if sized else "")


def _same_range(axes: Iterable[Axes], side: str) -> None:
    """Give panels one scale, even if they are a user's axes that share none."""
    ends = {ax: getattr(ax, f"get_{side}lim")() for ax in axes}
    for ax in ends:
        ax.set(**{f"{side}lim": (np.min([*ends.values()]), np.max([*ends.values()]))})
