"""How long requests take, and how long the event loop stalls, as histograms that cost a request very little."""

import asyncio
from bisect import bisect_left
from itertools import accumulate
from time import perf_counter

# In seconds: fine around the few milliseconds that a bidder can spare, and coarse up to the slowest download.
_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 10.0)
_PROBE_SECONDS = 0.02


class Histogram:
    def __init__(self) -> None:
        self.counts, self.total = [0] * (len(_BOUNDS) + 1), 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        """Cumulative, as Prometheus takes them."""
        return list(zip([*map(str, _BOUNDS), "+Inf"], accumulate(self.counts), strict=True))


async def watch_loop(lag: Histogram) -> None:
    """A request's own time leaves out its wait to be read, so time how late a timer fires, which waits as it does."""
    while True:
        due = perf_counter() + _PROBE_SECONDS
        await asyncio.sleep(_PROBE_SECONDS)
        lag.add(max(perf_counter() - due, 0.0))
