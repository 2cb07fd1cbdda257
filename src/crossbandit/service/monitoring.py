"""How the server is doing: as Prometheus metrics, and as the status page.

With thousands of campaigns either takes too long for bids to wait, so each is made in a forked copy. `metrics` and
`page` gather what only the server's own process can read, and return the rest of the work.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from crossbandit.reports.recent_bids import RECENT, RecentBids
from crossbandit.service import openrtb
from crossbandit.service.events import Event, bids_in
from crossbandit.service.handlers import Handlers
from crossbandit.service.latency import Histogram

_SAMPLE_BYTES = 2**21  # of the journal's end: about RECENT bids with a few features, and their outcomes
_Kind = type[CounterMetricFamily | GaugeMetricFamily]
_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily
# By the name of the metric: its kind, the field of the bidder's stats, and its meaning. A correction can lower spend,
# which Prometheus would take for a counter's reset.
_FIELDS: dict[str, tuple[_Kind, str, str]] = {
    "auctions": (_COUNTER, "auctions", "Auctions priced."),
    "bids": (_COUNTER, "bids", "Bids made."),
    "wins": (_COUNTER, "wins", "Bids won."),
    "expired": (_COUNTER, "expired", "Bids that had no outcome in time."),
    "pushed_out": (_COUNTER, "pushed_out", "Bids that had no outcome when max_pending newer ones had been made."),
    "under_tick": (_COUNTER, "under_tick", "Auctions whose value was too small for the tick to allow a bid."),
    "feature_evictions": (_COUNTER, "evictions", "Rare feature values that gave way to others."),
    "feature_values": (_GAUGE, "feature_values", "Feature values that the model holds."),
    "segments": (_GAUGE, "segments", "Segments that the model holds."),
    "pending": (_GAUGE, "pending", "Bids waiting for an outcome."),
    "spend": (_GAUGE, "spend", "Money spent."),
    "reserved": (_GAUGE, "reserved", "Money held for pending bids."),
    "unconfirmed": (_GAUGE, "unconfirmed", "The cost of bids that expired in an outage, which counts against budgets."),
    "overrun": (_GAUGE, "overrun", "Spend that no reservation covered."),
    "surplus": (_GAUGE, "surplus", "Value won, less spend."),
    "budget_left": (_GAUGE, "budget_left", "The budget, less its spend."),
    "pacing_multiplier": (_GAUGE, "multiplier", "The fraction of each value that is bid on."),
    "predicted_wins": (_GAUGE, "predicted_wins", "The sum of predicted win probabilities, over bids learned from."),
    "actual_wins": (_GAUGE, "actual_wins", "Wins among the same bids."),
}
_OF_A_CAMPAIGN = (
    "bids",
    "wins",
    "spend",
    "reserved",
    "unconfirmed",
    "overrun",
    "surplus",
    "budget_left",
    "pacing_multiplier",
)
_OF_AN_EXCHANGE = {
    name: _FIELDS[name] for name in ("bids", "wins", "spend", "unconfirmed", "predicted_wins", "actual_wins")
} | {
    "win_delay_seconds": (_GAUGE, "win_delay", "How long its wins take to be reported."),
    "in_outage": (_GAUGE, "in_outage", "1 while its notices, or its bills, have stopped."),
    "outages": (_COUNTER, "outages", "The times that they have stopped."),
    "ignored_minimums": (_COUNTER, "ignored_minimums", "Minimums to win that only repeated the bid, or were absurd."),
    "silent": (_GAUGE, "silent", "1 if it seems not to report losses."),
    "billed_share": (_GAUGE, "billed_share", "The fraction of its wins that are billed."),
}


def metrics(handlers: Handlers) -> Callable[[], bytes]:
    process, latest = list(ProcessCollector(registry=None).collect()), handlers.store.journal.latest(_SAMPLE_BYTES)
    return lambda: generate_latest(_Families([*process, *_bidding(handlers, latest), *_serving(handlers)]))


def page(handlers: Handlers) -> Callable[[], bytes]:
    latest = handlers.store.journal.latest(_SAMPLE_BYTES)

    def draw() -> bytes:
        from crossbandit.reports import status_page  # only the child loads Matplotlib

        counts = {f"Outcomes with the status {name}": count for name, count in handlers.statuses.items()}
        counts |= {openrtb.ODDITIES[name]: count for name, count in handlers.oddities.items() if count}
        counts |= {f"Requests refused with {code}": count for code, count in sorted(handlers.refusals.items())}
        counts |= {"Rows of batches refused": handlers.refused_rows} if handlers.refused_rows else {}
        return status_page.render(handlers.bidder, _recent(handlers, latest), counts, handlers.store.fault).encode()

    return draw


def _recent(handlers: Handlers, latest: Iterable[Event]) -> RecentBids:
    return RecentBids(handlers.bidder, (bid for event in latest for bid in bids_in(event)))


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self.families = families

    def collect(self) -> list[Metric]:
        return self.families


def _bidding(handlers: Handlers, latest: Iterable[Event]) -> Iterator[Metric]:
    bidder = handlers.bidder
    stats, campaigns, exchanges = bidder.stats(), bidder.campaign_stats(), bidder.exchange_stats()
    for name, (kind, field, meaning) in _FIELDS.items():
        if (value := getattr(stats, field)) is not None:
            yield kind(f"crossbandit_{name}", meaning, value)
    of_a_campaign = {name: _FIELDS[name] for name in _OF_A_CAMPAIGN}
    for label, fields, each in ("campaign", of_a_campaign, campaigns), ("exchange", _OF_AN_EXCHANGE, exchanges):
        for name, (kind, field, meaning) in fields.items():
            values = {key: getattr(totals, field) for key, totals in each.items()}
            yield _labelled(kind, f"{label}_{name}", meaning, label, values)
    amounts = {name: totals.budget and totals.budget.amount for name, totals in campaigns.items()}
    yield _labelled(_GAUGE, "campaign_budget", "The amount of the budget.", "campaign", amounts)
    if gain := stats.gain:
        bounds = {"estimate": gain.per_auction, "low": gain.low, "high": gain.high}
        yield _labelled(_GAUGE, "gain", "Surplus an auction over the baseline's; 95%.", "bound", bounds)
        yield _GAUGE("crossbandit_baseline_surplus", "For each auction.", gain.baseline_per_auction)
    busiest = _recent(handlers, latest).segments()
    for name in ("bids", "wins"):
        counts = {segment.name: getattr(segment, name) for segment in busiest}
        yield _labelled(_GAUGE, f"recent_{name}", f"Among up to {RECENT} of the latest bids.", "segment", counts)


def _serving(handlers: Handlers) -> Iterator[Metric]:
    store = handlers.store
    yield _GAUGE("crossbandit_journal_writable", "0 while work is refused.", store.fault is None)
    yield _COUNTER("crossbandit_snapshot_failures", "Snapshots not taken.", store.snapshot_failures)
    yield _labelled(_COUNTER, "outcomes", "Outcomes and notices taken.", "status", handlers.statuses)
    yield _labelled(_COUNTER, "odd_notices", "Notices not taken as sent.", "cause", handlers.oddities)
    yield _labelled(_COUNTER, "refusals", "Requests refused.", "code", handlers.refusals)
    yield _COUNTER("crossbandit_refused_rows", "Rows of batches that were refused.", handlers.refused_rows)
    by_route = {(route,): times for route, times in handlers.latencies.items()}
    yield _histograms("request_duration_seconds", "From a request's head to its reply.", ["route"], by_route)
    yield _histograms("loop_lag_seconds", "How long ready work waits to be begun.", [], {(): handlers.loop_lag})


def _labelled(kind: _Kind, name: str, meaning: str, label: str, by: Mapping[Any, Any]) -> Metric:
    family = kind(f"crossbandit_{name}", meaning, labels=[label])
    for key, value in by.items():
        if value is not None:
            family.add_metric([str(key)], value)
    return family


def _histograms(name: str, meaning: str, labels: list[str], by: Mapping[Any, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"crossbandit_{name}", meaning, labels=labels)
    for key, histogram in by.items():
        family.add_metric(key, histogram.buckets(), histogram.total)
    return family
