"""Plots of regret."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from crossbandit.errors import InputError
from crossbandit.experiments.charts import Chart
from crossbandit.experiments.comparison import Results
from crossbandit.files import PathLike, replacing
from crossbandit.reports.style import COLOURS, panels

# The usual learners keep their colours from plot to plot.
_USUAL = {"epoch": 0, "adaptive": 1, "schneider-zimmert": 2, "per-context": 3, "uniform": 7}
_DASHES = ("-", "-", "--", ":", "-.")
_ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")


def plot(results: Results, path: PathLike | None = None) -> Figure:
    """Regret over time, with 95% intervals over seeds. With `path`, it is also saved there."""
    figure = draw([results.chart()])
    if path is not None:
        with picture_file(path) as scratch:
            figure.savefig(scratch)
    return figure


@contextmanager
def picture_file(path: PathLike) -> Iterator[Path]:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot tell which format to draw {path} in: end its name with .png, .svg or .pdf")
    with replacing(path) as scratch:
        yield scratch


def draw(charts: Sequence[Chart]) -> Figure:
    """The charts side by side, each series a line in a band that is its interval."""
    figure, row = panels(*((chart.x_label, chart.y_label) for chart in charts))
    for axes, chart in zip(row, charts, strict=True):
        taken = {_USUAL[name] for name in chart.series if name in _USUAL}
        spare = (index for index in range(len(chart.series) + len(COLOURS)) if index not in taken)
        lines = []
        for name, points in chart.series.items():
            lap, colour = divmod(_USUAL[name] if name in _USUAL else next(spare), len(COLOURS))
            x, (mean, low, high) = list(points), np.array(list(points.values())).T
            dashes = _DASHES[(2 * lap + colour) % len(_DASHES)]  # so that a line shows through one that lies on it
            marker = "o" if len(x) < 12 else ""
            lines += axes.plot(x, mean, color=COLOURS[colour], linestyle=dashes, marker=marker, markersize=4)
            if "y" in chart.logarithmic:
                low = np.maximum(low, mean / 10)  # an interval that reaches 0 would run off the axis
            axes.fill_between(x, low, high, color=COLOURS[colour], alpha=0.2, linewidth=0)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            if name in chart.logarithmic:
                axes.set(**{f"{name}scale": "log"})
                least, most = axis.get_data_interval()
                axis.set_major_locator(
                    LogLocator(subs=(1, 2, 5) if most < (40 if name == "x" else 150) * least else (1,))
                )
                axis.set_minor_formatter(NullFormatter())
            axis.set_major_formatter(_PLAIN)
        if "x" not in chart.logarithmic:
            axes.locator_params(axis="x", nbins=5)
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(charts) == 1 else _ABOVE
        for label in axes.legend(lines, list(chart.series), frameon=False, fontsize=9, **place).get_texts():
            label.set_parse_math(False)
    return figure
