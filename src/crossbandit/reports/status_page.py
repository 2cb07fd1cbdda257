"""The status page of `crossbandit serve`."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.stats import Gain
from crossbandit.reports import page
from crossbandit.reports.recent_bids import RECENT, RecentBids, recent_bids
from crossbandit.reports.style import panels

_CURVES = 5


def render(bidder: Bidder, statuses: Mapping[str, int], oddities: Mapping[str, int], fault: str | None) -> str:
    recent = recent_bids(bidder)
    state = f"Refusing work, because the journal cannot be written: {fault}." if fault else "Taking work."
    counts = [[name.replace("_", " "), f"{count:,}"] for name, count in {**statuses, **oddities}.items()]
    sections = [
        _totals(bidder, state),
        page.Section("Against the baseline", [_comparison(bidder.stats().gain)]),
        *(_learned(bidder, recent) if recent.values else []),
        page.Section("Outcomes and notices since the server started", table=[["Kind", "Count"], *counts]),
    ]
    return page.render("crossbandit status", sections)


def _totals(bidder: Bidder, state: str) -> page.Section:
    stats = bidder.stats()
    totals = {
        "Auctions": f"{stats.auctions:,}",
        "Bids": f"{stats.bids:,}",
        "Wins": f"{stats.wins:,}",
        "Win rate": f"{stats.wins / stats.bids:.1%}" if stats.bids else "–",
        "Spend": _money(stats.spend),
        "Surplus": _money(stats.surplus),
        "Pending": f"{stats.pending:,}",
        "Reserved": _money(stats.reserved),
    }
    notes = [f"{state} The strategy is {bidder.kind}. One win costs its price ÷ {bidder.settings['price_per']:,g}."]
    if stats.budget_left is not None:
        notes.append(f"The budget has {_money(stats.budget_left)} left.")
    if stats.expired or stats.pushed_out:
        notes.append(f"With no outcome, {stats.expired:,} bids expired and {stats.pushed_out:,} were pushed out.")
    return page.Section("Totals", notes, [list(totals), list(totals.values())])


def _comparison(gain: Gain | None) -> str:
    if gain is None:
        return "Nothing to compare yet. Send your own bid as baseline, and some auctions will use it."
    numbers = gain.per_auction, gain.low, gain.high, gain.baseline_per_auction
    estimate, low, high, baseline = (_money(1000 * number) for number in numbers)
    return (
        f"The gain in surplus is {estimate} per 1,000 auctions (95% interval: {low} to {high}), on top of the "
        f"baseline's {baseline}. The learned bid went to {gain.auctions:,} auctions, and the baseline to "
        f"{gain.baseline_auctions:,}."
    )


def _learned(bidder: Bidder, recent: RecentBids) -> list[page.Section]:
    rows = [
        [f"{rank}. {row.name or '(none)'}", f"{row.bids:,}", f"{row.wins / row.bids:.1%}", _money(row.median_value)]
        for rank, row in enumerate(recent.segments, 1)
    ]
    about = "Left: the whole market, at three recent values. Right: the busiest segments below, at their median value."
    return [
        page.Section("Learned curves", [about], figures=[curves(bidder, recent)]),
        page.Section(
            "Busiest segments", [f"In the last {RECENT:,} bids."], [["Segment", "Bids", "Won", "Median value"], *rows]
        ),
    ]


def curves(bidder: Bidder, recent: RecentBids) -> Figure:
    unit = "CPM" if bidder.settings["price_per"] == 1000 else "the unit of values"
    figure, (by_value, by_segment) = panels(*[(f"Bid ({unit})", "Chance of winning")] * 2)
    # These coincide where price does not depend on value, so the longest is drawn first, and thinnest.
    for rank, value in enumerate(sorted(set(recent.values), reverse=True)):
        by_value.plot(*bidder.win_curve(value), linewidth=1.5 + rank, label=f"value {_money(value)}")
    # By number: Matplotlib would read a name as markup, and may have no glyphs for it.
    for rank, segment in enumerate(recent.segments[:_CURVES], 1):
        by_segment.plot(*bidder.win_curve(segment.median_value, segment.path), label=f"segment {rank}")
    for axes in (by_value, by_segment):
        axes.set(xlim=(0, None), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if abs(amount) >= 1 else f"{amount:.3g}"
