"""The look that every plot shares."""

from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


def panels(*labels: tuple[str, str]) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each (x label, y label), side by side. It needs no display and no pyplot."""
    figure = Figure(figsize=(7.5 if len(labels) == 1 else 4.8 * len(labels), 4), dpi=110, layout="constrained")
    row = list(figure.subplots(1, len(labels), squeeze=False)[0])
    for axes, (x_label, y_label) in zip(row, labels, strict=True):
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_prop_cycle(cycler(color=COLOURS))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row
