"""A sample of a bidder's latest bids, by segment and by feature. The model holds only hashes of their names."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any, Protocol, TypeVar

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.requests import Path, path_of

RECENT = 10_000
_BUSIEST = 20
_VALUES_OF_A_FEATURE = 2  # so that one feature with few values does not fill the list
_Key = TypeVar("_Key", bound=Hashable)


class Request(Protocol):
    """A request on which a bid was made."""

    id: int
    value: float
    floor: float
    ceiling: float | None
    price: float
    segment: str | Path | None
    features: dict[str, Any] | None
    exchange: str | None


@dataclass(frozen=True)
class Traffic:
    name: str
    bids: int
    wins: int
    typical: Request  # the one with the median value


@dataclass(frozen=True)
class RecentBids:
    """Each list has the busiest first."""

    requests: list[Request]  # by value
    segments: list[Traffic]
    features: list[Traffic]


def recent_bids(bidder: Bidder, latest: Sequence[Request]) -> RecentBids:
    """Summarise the last RECENT of `latest`, as far as the bidder still holds them."""
    held = bidder.held(-RECENT)
    won = dict(zip(held.id.tolist(), (held.won == 1).tolist(), strict=True))
    requests = sorted((request for request in latest if request.id in won), key=lambda request: request.value)

    def traffic(name: str, group: list[Request]) -> Traffic:
        return Traffic(name, len(group), sum(won[request.id] for request in group), group[len(group) // 2])

    by_segment = _grouped((path_of(request.segment), request) for request in requests)
    by_feature = _grouped((name, request) for request in requests for name in request.features or ())
    values = {
        f"{name} = {value}": group
        for name, having in by_feature.items()
        for value, group in _busiest(_by_value(name, having), _VALUES_OF_A_FEATURE)
    }
    return RecentBids(
        requests,
        [traffic(_segment_name(path), group) for path, group in _busiest(by_segment, _BUSIEST)],
        [traffic(name, group) for name, group in _busiest(values, _BUSIEST)],
    )


def _by_value(name: str, requests: list[Request]) -> dict[str, list[Request]]:
    values = (((request.features or {})[name], request) for request in requests)
    return _grouped((str(value), request) for value, request in values if value not in (None, ""))


def _grouped(pairs: Iterable[tuple[_Key, Request]]) -> dict[_Key, list[Request]]:
    groups = defaultdict(list)
    for key, request in pairs:
        groups[key].append(request)
    return groups


def _busiest(groups: dict[_Key, list[Request]], count: int) -> list[tuple[_Key, list[Request]]]:
    return nlargest(count, groups.items(), key=lambda pair: len(pair[1]))


def _segment_name(path: Path) -> str:
    """Parts are joined by "/", and one that holds a "/" or a quote is quoted, so no two paths share a name."""
    return "/".join(json.dumps(part) if {*part} & {"/", '"'} else part for part in path)
