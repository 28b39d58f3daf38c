"""The figures of a diversity analysis. Each draws on the axes that it is given."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import Bbox
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.decomposition import KernelPCA

from genens.data.number_task import Number
from genens.report import page
from genens.report.fit_targets import Amounts, tick
from genens.report.page import shorten

_MOST_WRITTEN_CELLS = 12
_MOST_TICKS, _MOST_SLANTED = 50, 25
_MOST_ARROWS = 25
_OUTLYING = 5
_MOST_LABELS = 40
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
# A name is tried at these distances in points, and in these directions, from its marker.
_REACHES = (7, 18, 30, 45, 62, 80, 100)
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.8), (0.7, -0.8), (-0.7, 0.8), (-0.7, -0.8))
_MARKS_OF_KINDS = {"generative": (page.BLUE, "o"), "discriminative": (page.ORANGE, "^")}
_MOST_STRUCTURES = 12


def heat_map(
    ax: Axes,
    table: pd.DataFrame,
    unit: str,
    distances: np.ndarray,
    norm: Normalize,
    write: Callable[[float], str],
    undefined: str = "",
) -> Axes:
    """Draw a value for each pair of agents, with those at small ``distances`` side by side."""
    order = leaves_list(linkage(squareform(distances, checks=False), "average"))
    values, edges = table.to_numpy()[np.ix_(order, order)], np.arange(len(order) + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, values, cmap=page.HEAT, norm=norm)
    ax.figure.colorbar(mesh, ax=ax, label=unit, shrink=0.8).outline.set_visible(False)
    _name_grid(ax, table.index[order], table.index[order])
    for (row, column), value in np.ndenumerate(values) if len(order) <= _MOST_WRITTEN_CELLS else ():
        if row != column:
            colour = "white" if norm(value) > 0.6 else page.INK
            written, size = (undefined, 6) if np.isnan(value) else (write(value), 8)
            ax.text(column, row, written, ha="center", va="center", size=size, color=colour)
    return ax


def kl_map(ax: Axes, table: pd.DataFrame, unit: str) -> Axes:
    kl = table.to_numpy()
    # The floor keeps identical agents pale, and stops rounding noise from filling the scale.
    top = max(float(np.nanmax(kl)), 0.05)
    # One far-off agent would leave all other cells pale on an even scale.
    typical = np.nanmedian(kl[~np.eye(len(kl), dtype=bool)])
    norm = PowerNorm(0.5 if top > _OUTLYING * max(typical, 0.05) else 1, 0, top)
    return heat_map(ax, table, unit, kl_distances(kl), norm, _short, "other\ncolumns")


def correlation_map(ax: Axes, table: pd.DataFrame, why_undefined: str) -> Axes:
    values, unit, write = table.fillna(0).to_numpy(), "Correlation of errors", "{:.2f}".format
    distances, norm = np.sqrt(np.abs(1 - values)), Normalize(min(0, values.min()), 1)
    return heat_map(ax, table, unit, distances, norm, write, f"{why_undefined}\nerrors")


def trust_map(ax: Axes, trust: pd.DataFrame) -> Axes:
    apart, norm = 2 - trust.to_numpy() - trust.to_numpy().T, Normalize(0, trust.to_numpy().max())
    ax.set(xlabel="Learns from", ylabel="Agent")
    return heat_map(ax, trust.where(trust > 0), "Trust", apart, norm, "{:.0%}".format)


def _name_grid(ax: Axes, rows: Any, columns: Any) -> None:
    """Name the rows of a grid from the top down, and its columns; of very many, every few."""
    size, angle = (6.5, 90) if len(columns) > _MOST_SLANTED else (9, 40)
    for axis, names in ((ax.xaxis, columns), (ax.yaxis, rows)):
        shown = range(0, len(names), 1 + (len(names) - 1) // _MOST_TICKS)
        axis.set_ticks(shown, [shorten(names[at], 36) for at in shown], size=size, parse_math=False)
    for label in ax.get_xticklabels():
        label.set(rotation=angle, ha="right", va="center", rotation_mode="anchor")
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.tick_params(length=0, pad=7)
    ax.spines[:].set_visible(False)


def agent_map(
    ax: Axes, distances: np.ndarray, agents: pd.DataFrame, unit: str = "√nats", least: float = 0.1
) -> Axes:
    """Draw the agents by classical multidimensional scaling."""
    scaling = KernelPCA(2, kernel="precomputed", eigen_solver="dense")
    points = scaling.fit_transform(-(distances**2) / 2)
    _scatter(ax, points, agents)
    # Both directions share one scale, and identical agents are not magnified apart.
    reach = np.maximum(1.25 * np.abs(points).max(axis=0), least)
    ax.update_datalim([-reach, reach])
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"Main direction of difference ({unit})", ylabel="Second direction")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    _label_points(ax, points, agents.index, np.hypot(*points.T))
    return ax


def score_against_diversity(ax: Axes, agents: pd.DataFrame, score: float, metric: str) -> Axes:
    points = agents[["disagreement", "score"]].to_numpy()
    _scatter(ax, points, agents)
    ax.axhline(score, color=page.GREEN, linestyle="--", zorder=0.9, label="the ensemble")
    low, high = points[:, 0].min(), points[:, 0].max()
    whole = (points.max() or 1.0) if metric == Number.metric else 1.0
    room = max(0.35 * (high - low), min(0.02 * whole, 0.5 * high), 0.001 * whole)
    ax.set_xlim(max(low - room, -0.001 * whole), high + room)
    ax.margins(y=0.15)
    ax.xaxis.set_major_formatter(_ticks(metric))
    if metric in ("accuracy", Number.metric):
        ax.yaxis.set_major_formatter(_ticks(metric))
    metric = metric.upper() if metric == Number.metric else metric
    ax.set(xlabel="Disagreement with the other agents", ylabel=f"Held-out {metric}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    _label_points(ax, points, agents.index, np.abs(points - points.mean(axis=0)).sum(axis=1))
    return ax


def loss_steps(ax: Axes, loss: pd.Series) -> Axes:
    values = loss[["members", "diversity", "ensemble"]].tolist()
    names = ["Agents' mean loss", "− diversity", "= loss of their mean"]
    ax.barh(names, values, 0.65, [0, values[2], 0], color=[page.SKY, page.ORANGE, page.BLUE])
    _write_beside(ax, list(map(Amounts(loss["members"]), values)))
    ax.xaxis.set(major_locator=MaxNLocator(4), major_formatter=tick)
    ax.set_xlabel(f"{str(loss.name).capitalize()} loss")
    return ax


def information_bars(ax: Axes, terms: pd.Series, one_agent: float, level: float) -> Axes:
    """Draw the estimates on the scale of the label. Sums over the agents would dwarf them."""
    bars = {
        "An average agent's decisions": one_agent,
        "The consensus": terms["consensus"],
        "All agents together": terms["joint"],
    }
    ax.barh(list(bars), list(bars.values()), 0.65, color=[page.SKY, page.SKY, page.BLUE])
    interval = f"{100 * level:g}% interval"
    ax.plot(terms[["low", "high"]], [2, 2], "|-", color=page.INK, ms=9, label=interval)
    ax.axvline(terms["target_entropy"], color=page.INK, ls="--", lw=1, label="all of the label")
    _write_beside(ax, [f"{value:.3f}" for value in bars.values()])
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    ax.set(xlabel="Information about the label (nats)", xlim=(0, None))
    return ax


def before_and_after(ax: Axes, agreement: pd.DataFrame, metric: str) -> Axes:
    shown = agreement.nlargest(_MOST_ARROWS, "disagreement_before")
    before, after, rows = shown.disagreement_before, shown.disagreement_after, range(len(shown))
    ax.hlines(rows, before, after, color=page.GREY, zorder=1)
    ax.scatter(before, rows, 45, "white", edgecolors=page.INK, label="before agreement")
    ax.scatter(after, rows, 45, page.GREEN, marker="D", label="after")
    ax.set_yticks(rows, [shorten(name) for name in shown.index], parse_math=False)
    ax.set(xlim=(0, 1.05 * max(*before, *after) or None), ylim=(len(shown) - 0.5, -0.5))
    ax.set_xlabel("Disagreement with the other agents")
    ax.xaxis.set_major_formatter(_ticks(metric))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def agreement_history(ax: Axes, history: pd.DataFrame) -> Axes:
    if few := history.shape[1] <= len(page.MARKERS):
        for name, colour, marker in zip(history, page.MANY_COLOURS, page.MARKERS, strict=False):
            ax.plot(history[name], color=colour, marker=marker, markevery=0.2)
    else:
        ax.plot(history, color=page.GREY, linewidth=0.6)
        ax.plot(history.mean(axis=1), color=page.BLUE, linewidth=2)
    ax.set(xlabel="Step", ylabel="Overlap with the consensus")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    # Left to find the names itself, a legend would skip those that start with an underscore.
    names = [shorten(name) for name in history] if few else ["each agent", "their mean"]
    lines = ax.lines[-len(names) :]
    for text in ax.legend(lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3).texts:
        text.set_parse_math(False)
    return ax


def kl_distances(kl: np.ndarray) -> np.ndarray:
    """Return distances as the root of the symmetric KL. Undefined pairs count as the farthest."""
    symmetric = ((kl + kl.T) / 2).clip(0)
    return np.sqrt(np.nan_to_num(symmetric, nan=np.nanmax(symmetric)))


def _ticks(metric: str) -> Any:
    """Return the format of disagreements: the target's units for a number, else percentages."""
    return tick if metric == Number.metric else PercentFormatter(1)


def _short(value: float) -> str:
    return f"{value:.{3 if value < 0.1 else 2 if value < 10 else 0}f}".removeprefix("0")


def _scatter(ax: Axes, points: np.ndarray, agents: pd.DataFrame) -> None:
    sizes = 25 + 75 * (agents.trust / agents.trust.max()).to_numpy()
    for kind in agents.kind.unique():
        own = (agents.kind == kind).to_numpy()
        (x, y), (colour, marker) = points[own].T, _MARKS_OF_KINDS.get(kind, (page.PURPLE, "s"))
        ax.scatter(x, y, sizes[own], colour, marker=marker, ec="white", lw=0.5, label=kind)


def _write_beside(ax: Axes, figures: list[str]) -> None:
    """Write each bar's number beside the axes, where no bar or line runs through it."""
    for row, figure in enumerate(figures):
        ax.text(1.01, row, figure, va="center", transform=ax.get_yaxis_transform())
    ax.set_ylim(len(figures) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def _label_points(ax: Axes, points: np.ndarray, names: Sequence[str], priority: np.ndarray) -> None:
    """Name the points of highest priority first. A name that finds no room nearby gets a line."""
    # Positions on the page are known only once the figure has been laid out.
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    radius = 4 * ax.figure.dpi / 72
    taken = [Bbox([xy - radius, xy + radius]) for xy in ax.transData.transform(points)]
    for at in np.argsort(-priority)[:_MOST_LABELS]:
        xy = tuple(points[at])
        text = ax.annotate(shorten(names[at], 36), xy, (0, 0), textcoords="offset points", size=8)
        text.set(parse_math=False, in_layout=False, zorder=0.95, bbox=_BACKING)
        for reach, (x, y) in product(_REACHES, _DIRECTIONS):
            across = ("center", "left", "right")[round(x)]
            up = ("center", "bottom", "top")[round(y)]
            text.set(position=(reach * x, reach * y), ha=across, va=up)
            box = text.get_window_extent()
            if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                taken.append(box.padded(1))
                line = {"arrowstyle": "-", "color": page.GREY, "lw": 0.5, "shrinkA": 0}
                if reach > _REACHES[0]:
                    ax.annotate("", xy, text.xyann, "data", text.anncoords, line, zorder=0.9)
                break
        else:
            text.remove()


def arc_diagrams(ax: Axes, structures: dict[str, dict[str, list[str]]]) -> Axes:
    """Draw each structure on a line of columns: edges run rightward above it, leftward below."""
    names = list(structures)[:_MOST_STRUCTURES]
    columns = list(structures[names[0]])
    place = {column: at for at, column in enumerate(columns)}
    crowding = min(1.0, 20 / max(1, len(columns)))
    width, alpha = 0.3 + 0.7 * crowding, 0.2 + 0.5 * crowding
    for line, name in enumerate(names):
        edges = [(place[one], place[child]) for child in columns for one in structures[name][child]]
        arcs = [_arc(*edge, len(columns)) + np.array([0, line]) for edge in edges]
        colours = [page.BLUE if parent < child else page.VERMILION for parent, child in edges]
        ax.add_collection(LineCollection(arcs, colors=colours, linewidths=width, alpha=alpha))
        ax.plot(range(len(columns)), [line] * len(columns), "o", ms=4 * crowding, color=page.INK)
    keys = [
        Line2D([], [], color=page.INK, marker="o", ms=4, ls="", label="a column"),
        Line2D([], [], color=page.BLUE, label="above: the left is parent of the right"),
        Line2D([], [], color=page.VERMILION, label="below: the right is parent of the left"),
    ]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    _name_grid(ax, names, columns or [""])
    return ax


def _arc(parent: int, child: int, n_columns: int) -> np.ndarray:
    angles, span = np.linspace(0, np.pi, 16), child - parent
    height = -0.46 * np.sign(span) * (abs(span) / (n_columns - 1)) ** 0.5
    return np.column_stack([parent + span * (1 - np.cos(angles)) / 2, height * np.sin(angles)])
