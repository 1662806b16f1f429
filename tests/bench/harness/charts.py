"""SVG charts. matplotlib is imported late, so that its absence gets a plain message."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.disks import MIB
from harness.study import ORACLE, PLAIN, READAHEAD, SHIM, Point, at_depth, with_io_method

ORANGE, GREY, BLUE = "#d95f02", "#666666", "#3182bd"
DEPTHS = (0, 1, 4, 8, 16, 64, 300)
BLUES = ("#999999", "#444444", "#9ecae1", "#6baed6", BLUE, "#08519c", "#08306b")
HUES = ("#999999", ORANGE, "#e6ab02", "#1b9e77", BLUE, "#6a51a3")
COLOURS = {PLAIN: GREY, SHIM: ORANGE, ORACLE: "black", READAHEAD: "#1b9e77",
           with_io_method("sync"): "#bcbddc", with_io_method("worker"): "#e7298a",
           with_io_method("io_uring"): "#6a51a3",
           **{at_depth(depth): colour for depth, colour in zip(DEPTHS, BLUES)},
           **{at_depth(depth, shim=True): ORANGE for depth in DEPTHS}}
# Where every setting is drawn twice, the two lines share a colour.
BY_SETTING = {at_depth(depth, shim): colour
              for depth, colour in zip(DEPTHS, HUES) for shim in (False, True)}


@dataclass(frozen=True)
class Quantity:
    label: str
    of: Callable[[Point], float]


TIME = Quantity("time (ms)", lambda point: point.ms)
BYTES = Quantity("read from the device (MiB)", lambda point: point.device_bytes / MIB)


def grid(rows: int, columns: int, size: tuple[float, float], **sharing: object) -> tuple[Any, Any]:
    """A figure and its rows of axes."""
    importlib.import_module("matplotlib").rcParams.update({
        "svg.hashsalt": "foreread", "font.size": 9, "axes.axisbelow": True, "grid.color": "#e5e5e5",
        "axes.spines.top": False, "axes.spines.right": False})
    figure = importlib.import_module("matplotlib.figure").Figure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def save(figure: Any, file: Path, title: str, legend_from: Any = None) -> None:
    figure.suptitle(title, fontsize=10)
    if legend_from is not None:
        legend_from.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def number(value: float, _position: object = None) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def logarithmic(axis: Any) -> None:
    """With plain numbers, and with more of them where the range is narrow."""
    ticker = importlib.import_module("matplotlib.ticker")
    low, high = axis.get_data_interval()
    steps = (1, 2, 5) if 0 < high < 100 * low else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.FuncFormatter(number))
    axis.set_minor_formatter(ticker.NullFormatter())


def lines(axes: Any, points: Sequence[Point], quantity: Quantity,
          colours: Mapping[str, str] = COLOURS) -> None:
    """A line for each series, on logarithmic axes. Those with the shim are solid."""
    for series in dict.fromkeys(point.series for point in points):
        own = sorted((point for point in points if point.series == series), key=lambda p: p.x)
        axes.plot([point.x for point in own], [quantity.of(point) for point in own],
                  label=series, color=colours[series], marker="o", markersize=3,
                  linestyle="-" if SHIM in series else ":" if series == ORACLE else "--",
                  linewidth=1.8 if SHIM in series else 1.2)
    axes.set(xscale="log", yscale="log")
    axes.grid()
    logarithmic(axes.xaxis)
    logarithmic(axes.yaxis)


def bars(axes: Any, points: Sequence[Point], quantity: Quantity, series: Sequence[str]) -> None:
    """A labelled bar for each series, top down. One with no point leaves its row empty."""
    values = {point.series: quantity.of(point) for point in points}
    drawn = axes.barh(series, [values.get(name, 0) for name in series],
                      color=[COLOURS[name] for name in series])
    axes.bar_label(drawn, [number(values[name]) if name in values else "" for name in series],
                   padding=2, fontsize=8)
    axes.set_ylim(len(series) - 0.4, -0.6)
    axes.margins(x=0.3)
    axes.set_xlabel(quantity.label)


def bar_panels(points: Sequence[Point], tests: Sequence[str], file: Path, title: str) -> None:
    """A column for each test: time above, bytes below."""
    series = list(dict.fromkeys(point.series for point in points if point.test in tests))
    figure, rows = grid(2, len(tests), (1.6 + 2 * max(len(tests), 3), 2.4 + 0.4 * len(series)),
                        sharey=True)
    for quantity, row in zip((TIME, BYTES), rows):
        for test, axes in zip(tests, row):
            bars(axes, [point for point in points if point.test == test], quantity, series)
            axes.set_title(test if quantity is TIME else "")
    save(figure, file, title)
