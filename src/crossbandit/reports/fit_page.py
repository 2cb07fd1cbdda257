"""The page that `crossbandit fit --report` writes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from crossbandit.auctions.offline.assess import Assessment
from crossbandit.auctions.offline.diagnostics import Band, Portrait
from crossbandit.files import PathLike
from crossbandit.reports import fit_text, page
from crossbandit.reports.amounts import money
from crossbandit.reports.style import COLOURS, panels

_BOUNDS = (
    "The lower bound takes every suggested bid whose fate the log leaves open to lose, and the upper takes it to win. "
    "Neither trusts the model; its own guess does. Sampling error is from a bootstrap over 64 blocks of the later "
    "rows. Rivals' reactions, budgets and any later change in the market are not counted."
)
_PORTRAITS = (
    "From here on the model is the one fitted on the whole log. A suggested bid is the best on its win curve, with no "
    "floor and no bonus for exploring. The log says nothing about a range of bids if, at similar values, it has no bid "
    "there and its outcomes settle under 95% of such bids. There, the curve is borrowed from other values and "
    "segments, or is a guess."
)
_UNIT = "(the log's unit of money)"


def write(path: PathLike, assessment: Assessment) -> None:
    verdict = [*fit_text.reading(assessment), *fit_text.verdict(assessment).splitlines(), *fit_text.advice(assessment)]
    sections = [
        page.Section("Verdict", verdict, fit_text.gain_table(assessment)),
        page.Section("The later rows", [_BOUNDS, fit_text.calibration(assessment)], figures=[later_rows(assessment)]),
    ]
    for portrait in assessment.portraits:
        heading = f"Segment {' / '.join(portrait.segment)}" if portrait.segment else "The whole market"
        text = f"About {portrait.share:.1%} of the rows." if portrait.segment else _PORTRAITS
        sections.append(page.Section(heading, [text], _table(portrait), [curves(portrait)]))
    page.write(path, "crossbandit fit", sections)


def later_rows(assessment: Assessment) -> Figure:
    figure, (gains, chances) = panels(
        ("Later auctions", f"Gain so far {_UNIT}"), ("The model's chance for a logged bid", "Bids that won")
    )
    low, high = (np.r_[0, steps.cumsum()] for steps in assessment.gain.steps)
    auctions = np.linspace(0, assessment.gain.auctions, len(low))
    gains.fill_between(auctions, low, high, alpha=0.12)
    gains.plot(auctions, high, label="at most")
    gains.plot(auctions, low, "--", label="at least")
    gains.axhline(0, color="black", linewidth=0.8)
    gains.locator_params(axis="x", nbins=5)
    for axis in (gains.xaxis, gains.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    gains.legend()

    bids, predicted, won = np.array(assessment.calibration).reshape(-1, 3).T
    middle = (won * bids + 2) / (bids + 4)  # Agresti and Coull's interval, which stays open at 0 and 1
    error = 1.96 * np.sqrt(middle * (1 - middle) / (bids + 4))
    chances.plot([0, 1], [0, 1], color="#999999", linewidth=1, label="perfect calibration")
    chances.vlines(predicted, (middle - error).clip(0), (middle + error).clip(0, 1), color=COLOURS[0])
    chances.plot(predicted, won, "o", color=COLOURS[0], markersize=4, label="later rows, with 95% intervals")
    for axis in (chances.xaxis, chances.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    chances.legend(loc="lower right", fontsize="small")
    return figure


def curves(portrait: Portrait) -> Figure:
    figure, (wins, bids) = panels((f"Bid {_UNIT}", "Chance of winning"), (f"Value {_UNIT}", "Bid"))
    bands = portrait.bands
    shown = np.unique((np.array([0.15, 0.45, 0.85]) * len(bands)).astype(int))
    for number, colour in zip(shown, COLOURS, strict=False):
        _win_curve(wins, bands[number], colour)
    wins.plot([], [], ":", color="black", label="the log says nothing")
    wins.plot([], [], "o", color="black", label="suggested bid")
    wins.set(ylim=(0, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    wins.legend(fontsize="small")

    silent = [(band.least, band.most - band.least, low, high - low) for band in bands for low, high in band.silent]
    if silent:
        left, width, bottom, height = np.array(silent).T
        bids.bar(left, height, width, bottom, align="edge", color="#DDDDDD", label="the log says nothing")
    bids.plot(*portrait.logged.T, ".", markersize=2, color=COLOURS[4], label="logged bids")
    bids.plot(portrait.values, portrait.suggested, color="black", label="suggested bid")
    most = 1.02 * portrait.values[-1] or 1.0
    bids.set(xlim=(0, most), ylim=(0, most))
    bids.legend(loc="upper left", fontsize="small", markerscale=4)
    return figure


def _win_curve(axes: Axes, band: Band, colour: str) -> None:
    known = band.chances.copy()
    for low, high in band.silent:
        known[(low <= band.prices) & (band.prices < high)] = np.nan
    axes.plot(band.prices, band.chances, ":", color=colour)
    axes.plot(band.prices, known, color=colour, linewidth=2.5, label=f"value {_money(band.value)}")
    axes.plot(band.suggested, np.interp(band.suggested, band.prices, band.chances), "o", color=colour)


def _table(portrait: Portrait) -> list[list[str]]:
    rows = [["Value", "Median logged bid", "Suggested bid", "Bids about which the log says nothing"]]
    for band in portrait.bands[:: len(portrait.bands) // 10 + 1]:
        silent = ", ".join(f"{_money(low)} to {_money(high)}" for low, high in band.silent)
        rows.append([*map(_money, (band.value, band.logged, band.suggested)), silent or "none"])
    return rows


def _money(amount: float) -> str:
    return "no bid" if np.isnan(amount) else money(amount)
