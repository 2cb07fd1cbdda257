"""The page that `crossbandit fit --report` writes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from crossbandit.auctions.offline.assess import Assessment
from crossbandit.auctions.offline.evaluate import Backtest
from crossbandit.files import PathLike
from crossbandit.reports import explanation, fit_text, page
from crossbandit.reports.style import COLOURS, panels

_DOTS = 1500
_BOUNDS = (
    "Where the log does not show whether a suggested bid would have won, the lower bound takes it to lose and the "
    "upper bound takes it to win, so neither relies on the model. Sampling error is from a bootstrap over 64 blocks of "
    "the later rows. Rivals' reactions, budgets and any later change in the market are not counted."
)


def write(path: PathLike, assessment: Assessment) -> None:
    verdict = [*fit_text.verdict(assessment).splitlines(), *fit_text.advice(assessment), *fit_text.reading(assessment)]
    sections = [
        page.Section("Verdict", verdict, fit_text.gain_table(assessment)),
        page.Section("The later rows", [_BOUNDS], figures=[later_rows(assessment)]),
        *explanation.sections(assessment.explain()),
    ]
    page.write(path, "crossbandit fit", sections)


def later_rows(assessment: Assessment) -> Figure:
    value = "Value" if assessment.backtest.rows.auction.sign() > 0 else "Cost"
    figure, (gains, bids) = panels(("Later auctions", "Gain so far (the log's unit of money)"), (value, "Bid"))
    low, high = (np.r_[0, steps.cumsum()] for steps in assessment.gain.steps)
    auctions = np.linspace(0, assessment.gain.auctions, len(low))
    gains.fill_between(auctions, low, high, alpha=0.12)
    gains.plot(auctions, high, label="at most")
    gains.plot(auctions, low, "--", label="at least")
    gains.axhline(0, color="black", linewidth=0.8)
    gains.locator_params(axis="x", nbins=5)
    gains.legend()
    _bids(bids, assessment.backtest)
    for axis in (gains.xaxis, gains.yaxis, bids.xaxis, bids.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    return figure


def _bids(axes: Axes, backtest: Backtest) -> None:
    rows, tick = backtest.rows, backtest.model.bidder.tick
    # A few extreme values would squeeze the rest into a corner.
    shown = (rows.values <= np.quantile(rows.values, 0.98)) & (np.arange(len(rows)) % (len(rows) // _DOTS + 1) == 0)
    is_settled = backtest.bounds.wins | backtest.bounds.loses
    kinds = [
        ("logged", rows.bids, shown, COLOURS[-1]),
        ("suggested; the log shows its outcome", backtest.bids, shown & is_settled, COLOURS[0]),
        ("suggested; the log does not", backtest.bids, shown & ~is_settled, COLOURS[1]),
    ]
    for label, bids, chosen, colour in kinds:
        if chosen.any():
            axes.plot(tick * rows.values[chosen], tick * bids[chosen], ".", markersize=2.5, color=colour, label=label)
    axes.locator_params(axis="x", nbins=3)
    axes.legend(loc="upper left", fontsize="small", markerscale=4)
