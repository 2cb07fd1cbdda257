"""The page that `crossbandit replay --report` writes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from crossbandit.auctions.replay.results import Replay
from crossbandit.files import PathLike
from crossbandit.reports import explanation, page, replay_tables
from crossbandit.reports.style import COLOURS, panels

_TERMS = (
    "Optimal surplus is what bidding exactly each price would earn, which needs every price in advance. Share is "
    "surplus over that of the hindsight policy, which knows the log's prices in 16 bands of value but nothing of time "
    "or features, so a learner can pass 100%. Differences are in points of share, from a paired bootstrap over 64 "
    "blocks of the log."
)


def write(path: PathLike, replay: Replay, notes: Sequence[str]) -> None:
    sections = [
        page.Section("Results", [*notes, replay_tables.summary(replay), _TERMS], replay_tables.table(replay)),
        *(explanation.sections(replay.explanation) if replay.explanation else ()),
        page.Section(
            "Regret over time",
            ["What the hindsight policy has earned so far, less what each strategy has."],
            figures=[regret(replay)],
        ),
        page.Section("Bid against value", ["Auctions from the second half of the log."], figures=_bids(replay)),
    ]
    page.write(path, "crossbandit replay", sections)


def regret(replay: Replay) -> Figure:
    figure, (axes,) = panels(("Auctions", "Regret (the log's unit of money)"))
    auctions = np.linspace(0, replay.auctions, len(replay.hindsight.steps) + 1)
    for result in replay.results:
        axes.plot(auctions, np.r_[0, np.cumsum(replay.hindsight.steps - result.steps)], label=result.strategy)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.legend()
    return figure


def _bids(replay: Replay) -> list[Figure]:
    """A panel for each strategy, two to a figure, all on the same axes."""
    # A few huge values would squeeze the rest into a corner.
    most_value = float(np.quantile(replay.hindsight.shown[:, 0], 0.99)) or 1.0
    shown = np.concatenate([result.shown for result in (replay.hindsight, *replay.results)])
    most_bid = float(np.nanmax(shown[shown[:, 0] <= most_value, 1], initial=0)) or 1.0
    figures = []
    for first in range(0, len(replay.results), 2):
        pair = replay.results[first : first + 2]
        figure, row = panels(*[("Value (the log's unit of money)", "Bid")] * len(pair))
        for index, (axes, result) in enumerate(zip(row, pair, strict=True), first):
            axes.plot(*replay.hindsight.shown.T, ".", markersize=3, color="#BBBBBB", label="hindsight policy")
            axes.plot(
                *result.shown.T, ".", markersize=3, color=COLOURS[index % (len(COLOURS) - 1)], label=result.strategy
            )
            axes.set(xlim=(0, most_value), ylim=(0, 1.05 * most_bid))
            axes.legend(loc="upper left", markerscale=3)
        figures.append(figure)
    return figures
