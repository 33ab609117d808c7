"""The reports' charts, as SVG. Matplotlib is imported only when one is drawn."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from debias_jax.reports.document import Chart, shortened

Series = Mapping[str, Sequence[Any]]

_NOT_XML = re.compile("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ud800-\\udfff\\ufffe\\uffff]")
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
}


def _chart(description: str, draw: Callable[[Any], object], size: tuple[float, float]) -> Chart:
    def svg() -> str:
        import matplotlib
        from matplotlib.figure import Figure

        # The browser draws the text, so it does not matter which glyphs Matplotlib's font lacks.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure = Figure(size, layout="constrained")
            text = io.StringIO()
            axes = figure.add_subplot(title=description)
            draw(axes)
            if len(axes.get_legend_handles_labels()[0]) > 1:
                figure.legend(loc="outside right center")
            figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return _NOT_XML.sub(" ", text.getvalue())

    return Chart(description, svg)


def curves(title: str, series: Series) -> Chart:
    """Each series is a list of steps and values."""

    def draw(axes: Any) -> None:
        for label, points in series.items():
            axes.plot(*np.transpose(points), label=label, marker="." if len(points) < 10 else "")
        axes.set_xlabel("step")

    return _chart(title, draw, (4.9 if len(series) < 3 else 7.5, 2.7))


def histogram(title: str, series: Series) -> Chart:
    def draw(axes: Any) -> None:
        top = max(max(values) for values in series.values())
        for label, values in series.items():
            weights = np.full(len(values), 100 / len(values))
            axes.hist(values, 40, (0, top + 1e-6), weights=weights, histtype="step", label=label)
        axes.set(xlabel="gate", ylabel="% of examples")

    return _chart(title, draw, (7.5, 2.8))


def bars(title: str, groups: Sequence[str], series: Series, unit: str) -> Chart:
    """A group of bars for each of `groups`, with a bar for each series."""

    def draw(axes: Any) -> None:
        height = 0.8 / len(series)
        for at, (label, values) in enumerate(series.items()):
            places = np.arange(len(groups)) + (at + 0.5) * height - 0.4
            axes.bar_label(axes.barh(places, values, height, label=label), fmt="%.1f", padding=2)
        axes.set_yticks(range(len(groups)), [shortened(group) for group in groups])
        axes.invert_yaxis()
        axes.set_xlabel(unit)
        axes.margins(x=0.08)

    return _chart(title, draw, (8, 1.1 + len(groups) * (0.12 + 0.17 * len(series))))


def calibration(title: str, series: Series) -> Chart:
    """Each series has the stated probabilities, and the shares that were observed, in percent."""

    def draw(axes: Any) -> None:
        axes.plot([0, 100], [0, 100], color="0.7", linewidth=1)
        for label, (stated, observed) in series.items():
            axes.plot(stated, observed, marker="o", markersize=4, label=label)
        axes.set(xlabel="stated probability, in percent", ylabel="how often it was so")

    return _chart(title, draw, (4.6, 3.2))


def points(title: str, series: Series) -> Chart:
    """Each series is a list of x and y. The axes have no meaning and no scale."""

    def draw(axes: Any) -> None:
        style = {"s": 9, "alpha": 0.75, "rasterized": True, "linewidths": 0}
        for at, (label, pairs) in enumerate(series.items()):
            axes.scatter(*np.transpose(pairs), label=label, marker=_marker(at), **style)
        axes.set_axis_off()
        axes.figure.set_dpi(160)

    return _chart(title, draw, (7.5, 5.5))


class Point(NamedTuple):
    x: float
    y: float
    x_spread: float | None = None
    y_spread: float | None = None
    note: str = ""
    is_ringed: bool = False


def paths(
    title: str,
    series: Mapping[str, Sequence[Point]],
    labels: tuple[str, str],
    least_x: tuple[float, str] | None = None,
) -> Chart:
    """Each series is joined by a line. `least_x` is a limit, with its label."""

    def draw(axes: Any) -> None:
        for at, (label, path) in enumerate(series.items()):
            x, y, across, up = np.array([point[:4] for point in path], float).T
            (line,) = axes.plot(x, y, label=label, marker=_marker(at), markersize=5, linewidth=1.2)
            spreads = np.nan_to_num([up, across])
            axes.errorbar(x, y, *spreads, fmt="none", ecolor=line.get_color(), alpha=0.35)
        if least_x:
            axes.axvline(least_x[0], color="0.4", linestyle="--", linewidth=1, label=least_x[1])
        every = [point for path in series.values() for point in path]
        for point in (point for point in every if point.is_ringed):
            axes.plot(*point[:2], "ko", markersize=13, fillstyle="none", label="chosen")
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.margins(0.08)
        axes.grid(alpha=0.3)
        _write_notes(axes, every)

    return _chart(title, draw, (9, max(4.2, 0.5 + 0.2 * len(series))))


def _write_notes(axes: Any, every: Sequence[Point]) -> None:
    """One that would lie on another is left out."""
    room = 0.05 * np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    taken: list[tuple[float, float]] = []
    for point in (point for point in every if point.note):
        if all((np.abs(np.subtract(point[:2], other)) > room).any() for other in taken):
            taken.append(point[:2])
            axes.annotate(point.note, point[:2], (6, 5), textcoords="offset points", fontsize=8)


def _marker(series: int) -> str:
    """Colours repeat after ten series."""
    return "os^D"[series // 10 % 4]


def intervals(title: str, groups: Sequence[str], series: Series) -> Chart:
    """Each series has a percentage and the two ends of its interval for each of `groups`."""

    def draw(axes: Any) -> None:
        for at, (label, figures) in enumerate(series.items()):
            values, lows, highs = np.transpose(figures)
            places = np.arange(len(groups)) + 0.7 * ((at + 0.5) / len(series) - 0.5)
            reach = np.maximum([values - lows, highs - values], 0)
            axes.errorbar(values, places, xerr=reach, fmt="o", label=label, clip_on=False)
        axes.set_yticks(range(len(groups)), [shortened(group, 70) for group in groups])
        axes.set(xlim=(0, 100), ylim=(len(groups) - 0.5, -0.5))
        axes.set_xlabel("answered rightly, in percent, with the 95% interval")
        axes.grid(axis="x", alpha=0.3)

    return _chart(title, draw, (9.5, 1.1 + len(groups) * (0.14 + 0.13 * len(series))))
