"""A sample of a bidder's latest bids, by segment and by feature. The model holds only hashes of their names."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from heapq import nlargest
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.requests import Path, path_of

RECENT = 10_000
_BUSIEST = 20
_Key = TypeVar("_Key", bound=Hashable)


class Request(Protocol):
    """A request on which a bid was made."""

    id: int
    value: float
    floor: float
    ceiling: float | None
    segment: str | Path | None
    features: dict[str, Any] | None
    exchange: str | None


@dataclass(frozen=True)
class Traffic:
    name: str
    requests: list[Request]  # by value
    wins: int

    @property
    def bids(self) -> int:
        return len(self.requests)

    @property
    def median_value(self) -> float:
        return self.requests[self.bids // 2].value


class RecentBids:
    """The last RECENT of `latest`, as far as the bidder still holds them."""

    def __init__(self, bidder: Bidder, latest: Iterable[Request]) -> None:
        held = bidder.held(-RECENT)
        self._won = dict(zip(held.id.tolist(), (held.won == 1).tolist(), strict=True))
        self.requests = sorted((request for request in latest if request.id in self._won), key=attrgetter("value"))

    def segments(self) -> list[Traffic]:
        """The busiest, in order."""
        groups = _grouped((path_of(request.segment), request) for request in self.requests)
        return [self._traffic(_segment_name(path), group) for path, group in _busiest(groups, _BUSIEST)]

    def feature_values(self) -> list[Traffic]:
        """The busiest, in order. Each feature gets its share of the list, or those with few values would fill it."""
        by_feature = _grouped((name, request) for request in self.requests for name in request.features or ())
        groups = {
            f"{name} = {value}": group
            for name, having in by_feature.items()
            for value, group in _busiest(_by_value(name, having), math.ceil(_BUSIEST / len(by_feature)))
        }
        return [self._traffic(name, group) for name, group in _busiest(groups, _BUSIEST)]

    def _traffic(self, name: str, requests: list[Request]) -> Traffic:
        return Traffic(name, requests, sum(self._won[request.id] for request in requests))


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
