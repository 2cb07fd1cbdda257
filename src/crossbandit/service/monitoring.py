"""How the server is doing: as Prometheus metrics, and as the status page."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from crossbandit.reports.recent_bids import RECENT, recent_bids
from crossbandit.service.desk import Desk

_COUNTERS = {
    "auctions": "Auctions priced.",
    "bids": "Bids made.",
    "wins": "Bids won.",
    "expired": "Bids that had no outcome in time.",
    "pushed_out": "Bids that had no outcome when max_pending newer ones had been made.",
}
# A billing notice can lower spend, so money is not a counter.
_GAUGES = {
    "pending": "Bids waiting for an outcome.",
    "spend": "Money spent.",
    "reserved": "Money held for pending bids.",
    "overrun": "Spend booked after its reservation was released.",
    "surplus": "Value won, less spend.",
    "segments": "Segments known.",
}


def metrics(desk: Desk) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Metrics(desk))
    return generate_latest(registry)


def page(desk: Desk) -> bytes:
    from crossbandit.reports import status_page  # Matplotlib is loaded only by the child process that draws

    return status_page.render(desk.bidder, desk.statuses, desk.oddities, desk.store.fault).encode()


class _Metrics(Collector):
    def __init__(self, desk: Desk) -> None:
        self.desk = desk

    def collect(self) -> Iterator[Metric]:
        desk, store, stats = self.desk, self.desk.store, self.desk.bidder.stats()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"crossbandit_{name}", meaning, getattr(stats, name))
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"crossbandit_{name}", meaning, getattr(stats, name))
        if stats.budget_left is not None:
            yield GaugeMetricFamily("crossbandit_budget_left", "The budget, less its spend.", stats.budget_left)
        if gain := stats.gain:
            bounds = {"estimate": gain.per_auction, "low": gain.low, "high": gain.high}
            yield _labelled(GaugeMetricFamily, "gain", "Surplus an auction over the baseline's; 95%.", "bound", bounds)
            yield GaugeMetricFamily("crossbandit_baseline_surplus", "For each auction.", gain.baseline_per_auction)
        yield GaugeMetricFamily("crossbandit_journal_writable", "0 while work is refused.", store.fault is None)
        yield CounterMetricFamily("crossbandit_snapshot_failures", "Snapshots not taken.", store.snapshot_failures)
        yield _labelled(CounterMetricFamily, "outcomes", "Outcomes and notices taken.", "status", desk.statuses)
        yield _labelled(CounterMetricFamily, "odd_notices", "Notices not taken as sent.", "cause", desk.oddities)
        yield _labelled(CounterMetricFamily, "refusals", "Requests refused.", "code", desk.refusals)
        busiest = recent_bids(desk.bidder).segments
        for name in ("bids", "wins"):
            counts = {segment.name: getattr(segment, name) for segment in busiest}
            yield _labelled(GaugeMetricFamily, f"recent_{name}", f"Among the last {RECENT} bids.", "segment", counts)


def _labelled(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str, label: str, by: Mapping[Any, float]
) -> Metric:
    family = kind(f"crossbandit_{name}", meaning, labels=[label])
    for key, value in by.items():
        family.add_metric([str(key)], value)
    return family
