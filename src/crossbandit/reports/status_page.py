"""The status page of `crossbandit serve`."""

import math
from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.bids import WinCurve
from crossbandit.auctions.live.stats import Gain
from crossbandit.reports import page
from crossbandit.reports.recent_bids import RecentBids, Request, Traffic
from crossbandit.reports.style import panels

_CURVES = 5
_REQUESTS_A_CURVE = 40
_CAMPAIGNS = 100  # rows: /campaigns has them all
_NAME_LENGTH = 80
_NONE = "–"


def render(bidder: Bidder, recent: RecentBids, counts: Mapping[str, int], fault: str | None) -> str:
    """`counts` are of what has arrived since the server started, and `fault` is why it refuses work, if it does."""
    state = f"Refusing work, because the journal cannot be written: {fault}." if fault else "Taking work."
    rows = [[name, f"{count:,}"] for name, count in counts.items()]
    sections = [
        _totals(bidder, state),
        *_exchanges(bidder),
        page.Section("Against the baseline", [_comparison(bidder.stats().gain)]),
        *_learned(bidder, recent),
        *_campaigns(bidder),
        page.Section("Since the server started", [] if rows else ["No outcomes yet."], rows and [["", "Count"], *rows]),
    ]
    return page.render("crossbandit status", sections)


def _totals(bidder: Bidder, state: str) -> page.Section:
    stats, settings = bidder.stats(), bidder.settings
    totals = {
        "Auctions": f"{stats.auctions:,}",
        "Bids": f"{stats.bids:,}",
        "Wins": f"{stats.wins:,}",
        "Win rate": _percent(stats.wins, stats.bids),
        "Revenue" if _sells(bidder) else "Spend": _money(stats.spend),
        "Surplus": _money(stats.surplus),
        "Pending": f"{stats.pending:,}",
        "Reserved": _money(stats.reserved),
        "Unconfirmed": _money(stats.unconfirmed),
    }
    notes = [f"{state} Auctions are {settings['auction']}, and the strategy is {bidder.kind}."]
    if settings["price_per"] != 1:
        notes[0] += f" One win costs its price ÷ {settings['price_per']:,g}."
    if stats.budget_left is not None:
        notes.append(f"The budget has {_money(stats.budget_left)} left, and paces values by {stats.multiplier:.2f}.")
    if stats.predicted_wins:
        notes.append(f"The model predicted {stats.predicted_wins:,.0f} wins where there were {stats.actual_wins:,.0f}.")
    if quiet := [name or "(unnamed)" for name, each in bidder.exchange_stats().items() if each.in_outage]:
        notes.append(f"Notices have stopped from {_short(', '.join(quiet))}.")
    if stats.unconfirmed:
        notes.append("Unconfirmed money is for bids that expired in an outage. It counts against their budgets.")
    if stats.under_tick:
        notes.append(f"In {stats.under_tick:,} auctions the tick was too coarse to allow a bid: see --tick.")
    if stats.expired or stats.pushed_out:
        notes.append(f"With no outcome, {stats.expired:,} bids expired and {stats.pushed_out:,} were pushed out.")
    return page.Section("Totals", notes, [list(totals), list(totals.values())])


def _campaigns(bidder: Bidder) -> Iterator[page.Section]:
    campaigns = bidder.campaign_stats()
    places = 2 if bidder.spend >= 10 * len(campaigns) else 4  # the same in every row, so that columns line up
    rows = [
        [
            name,
            f"{stats.budget.amount:,.{places}f}" if stats.budget else "no limit",
            *(
                _NONE if amount is None else f"{amount:,.{places}f}"
                for amount in (stats.budget_left, stats.spend, stats.reserved, stats.unconfirmed, stats.surplus)
            ),
            f"{stats.bids:,}",
            _percent(stats.wins, stats.bids),
            f"{stats.multiplier:.2f}",
        ]
        for name, stats in nlargest(_CAMPAIGNS, campaigns.items(), key=lambda pair: pair[1].spend)
    ]
    if rows:
        about = "Budget and Left are for the present period. Pacing is the fraction of each value that is bid on."
        cut = [f"These are the {len(rows)} of {len(campaigns):,} that have spent most."] * (len(rows) < len(campaigns))
        header = [
            "Campaign",
            "Budget",
            "Left",
            "Total spend",
            "Reserved",
            "Unconfirmed",
            "Surplus",
            "Bids",
            "Win rate",
            "Pacing",
        ]
        yield page.Section("Campaigns", [about, *cut], [header, *rows])


def _exchanges(bidder: Bidder) -> Iterator[page.Section]:
    rows = [
        [
            name or "(unnamed)",
            f"{stats.bids:,}",
            _percent(stats.wins, stats.bids),
            _percent(stats.actual_wins, stats.predicted_wins),
            _money(stats.spend),
            _money(stats.unconfirmed),
            f"{stats.outages:,}" + " (one now)" * stats.in_outage,
            f"{stats.ignored_minimums:,}",
            "silent" if stats.silent else "reported",
            f"{stats.win_delay:,.1f} s",
            f"{stats.billed_share:.0%}" if stats.bills else "no bills",
            "lose" if stats.ties_lose else "win",
        ]
        for name, stats in bidder.exchange_stats().items()
        if stats.bids
    ]
    if rows:
        header = [
            "Exchange",
            "Bids",
            "Win rate",
            "Actual ÷ predicted",
            "Spend",
            "Unconfirmed",
            "Outages",
            "Minimums ignored",
            "Losses",
            "Win delay",
            "Billed",
            "Ties",
        ]
        yield page.Section("Exchanges", ["The last four columns are learned from notices."], [header, *rows])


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


def _learned(bidder: Bidder, recent: RecentBids) -> Iterator[page.Section]:
    if not recent.requests:
        return
    tables = {"Feature value": recent.feature_values(), "Segment": recent.segments()}
    tables = {kind: busiest for kind, busiest in tables.items() if any(traffic.name for traffic in busiest)}
    about = "The learned probability of winning, averaged over recent requests: for each third of them by value"
    about += ", and for the first rows below." if tables else "."
    yield page.Section("Bid landscape", [about], figures=[_curves(bidder, recent.requests, tables)])
    for kind, busiest in tables.items():
        rows = [
            [f"{rank}. {_short(row.name)}", f"{row.bids:,}", _percent(row.wins, row.bids), _money(row.median_value)]
            for rank, row in enumerate(busiest, 1)
        ]
        about = f"In the last {len(recent.requests):,} bids, some of which may still win."
        yield page.Section(f"Busiest {kind.lower()}s", [about], [[kind, "Bids", "Won", "Median value"], *rows])


def _curves(bidder: Bidder, requests: list[Request], tables: Mapping[str, list[Traffic]]) -> Figure:
    unit = "CPM" if bidder.settings["price_per"] == 1000 else "the unit of values"
    figure, row = panels(*[(f"Bid ({unit})", "Win probability")] * (1 + len(tables)))
    size = math.ceil(len(requests) / 3)
    # These coincide where price does not depend on value, so the longest is drawn first, and thinnest.
    for rank, first in enumerate(reversed(range(0, len(requests), size))):
        third = requests[first : first + size]
        label = f"values {_money(third[0].value)} to {_money(third[-1].value)}"
        row[0].plot(*_mean_curve(bidder, third), linewidth=1.5 + rank, label=label)
    # By number: Matplotlib would read a name as markup, and may have no glyphs for it.
    for axes, (kind, busiest) in zip(row[1:], tables.items(), strict=True):
        for rank, traffic in enumerate(busiest[:_CURVES], 1):
            axes.plot(*_mean_curve(bidder, traffic.requests), label=f"{kind.lower()} {rank}")
    for axes in row:
        axes.set(xlim=(None if _sells(bidder) else 0, None), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure


def _mean_curve(bidder: Bidder, requests: list[Request]) -> WinCurve:
    """Over the bids that the request with the median value could make."""

    def curve(request: Request, prices: Floats | None) -> WinCurve:
        described: dict[str, Any] = {
            name: getattr(request, name) for name in ("floor", "ceiling", "features", "exchange")
        }
        return bidder.win_curve(request.value, request.segment, prices, **described)

    prices = curve(requests[len(requests) // 2], None).prices
    sample = requests[:: math.ceil(len(requests) / _REQUESTS_A_CURVE)]
    return WinCurve(prices, np.mean([curve(request, prices).chances for request in sample], axis=0))


def _sells(bidder: Bidder) -> bool:
    return bool(bidder.settings["auction"] == "procurement")


def _short(name: str) -> str:
    return name[:_NAME_LENGTH] + "…" * (len(name) > _NAME_LENGTH) or "(none)"


def _percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else _NONE


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if abs(amount) >= 1 else f"{amount:.3g}"
