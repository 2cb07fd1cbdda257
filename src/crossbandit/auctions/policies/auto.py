"""The default policy: the bid with the highest expected surplus on the landscape. Ours, with no proof."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.lanes import Singles
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import UNBOUNDED, Observation
from crossbandit.auctions.landscape import merging, storage
from crossbandit.auctions.landscape.cells import COUNTING, within
from crossbandit.auctions.landscape.levels import LEVELS, LOG_LEVEL, LOWEST, SINGLE, SPAN
from crossbandit.auctions.landscape.location import LocationTuning
from crossbandit.auctions.landscape.model import PriceModel, Tuning, model
from crossbandit.auctions.landscape.weights import CELLS, FIRST_MARKUP, FIRST_RELATIVE
from crossbandit.auctions.policies.base import Census, Choice, census_of
from crossbandit.auctions.policies.exploration import Exploration, Explorer, explorer
from crossbandit.checkpoint import Arrays

_FINE = 0.1  # deviations: between levels this close there is nothing worth searching for
_FINE_MARKUP = 0.03  # and the same in logarithms, where there is a floor
_FAR = 1e30  # below any surplus


class Span(NamedTuple):
    """The bids allowed on the axis, and the levels among them: from `first` to before `end`."""

    low: int
    high: int
    first: int
    end: int


class AutoTuning(NamedTuple):
    # Prices that are sharper than this are left to the levels, so that a long calm cannot freeze the location.
    landscape: Tuning = Tuning(location=LocationTuning(sharpest=12.0))
    exploration: Exploration = Exploration()


@_jit.state
class Auto(NamedTuple):
    model: PriceModel
    explorer: Explorer
    cdfs: Singles  # scratch: the win probability at each level

    @_jit.outline
    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        axis, cells, levels = self.model.axis, self.model.cells, self.model.cells.levels
        self.model.predict(request)
        low, high = self.explorer.plausible(axis.span(choice.low, choice.high), self.model.location.estimate[0])
        first, end = (levels.cell_of(low), levels.cell_of(high + 1)) if self.model.has_levels() else (0, -1)
        cells.cdf_at_levels(first, end + 1, self.cdfs)

        worth = axis.sign * choice.worth
        bid, probability = self.best(worth, Span(low, high, first, end))
        tilted = self.explorer.tilt(worth, worth - bid, choice.draw)
        if tilted != worth:
            bid, probability = self.best(tilted, Span(low, high, first, end))
        searched = self.explorer.search(bid, (low, high), choice.draw)
        if searched != bid:
            bid, probability = searched, cells.cdf(searched)
        return axis.sign * bid, min(max(probability, 0.0), 1.0)

    @_jit.outline
    def best(self, worth: float, span: Span) -> tuple[int, float]:
        """The best bid on the axis, and its win probability. The candidates are the cells' upper edges."""
        cells, levels, placing = self.model.cells, self.model.cells.levels, self.model.cells.placing[0]
        best, probability, most, low, high = span.low, 0.0, -1.0, -math.inf, math.inf
        if span.first < span.end:
            level = self.best_level(worth, span)
            best, probability = levels.prices[level], float(self.cdfs[level])
            most = (worth - best) * probability
            low, high = self.worth_searching(worth, span, most)
        if best != span.low and (span.first >= span.end or (worth - span.low) * self.cdfs[span.first] > most):
            cdf = cells.cdf(span.low)
            if (worth - span.low) * cdf > most:
                best, probability, most = span.low, cdf, (worth - span.low) * cdf
        end, tried = CELLS - 1 if placing.floor > -UNBOUNDED else FIRST_MARKUP - 1, best
        for cell in range(FIRST_RELATIVE if low < high else end, end):
            if low < cells.log_edge(cell) < high:
                bid = min(max(round(levels.axis.price(cells.log_edge(cell))), span.low), span.high)
                cdf, tried = cells.cdf(bid) if bid != tried else 0.0, bid
                if (worth - bid) * cdf > max(most, 0.0):
                    best, probability, most = bid, cdf, (worth - bid) * cdf
        return int(best), probability

    def best_level(self, worth: float, span: Span) -> int:
        most, places = lanes.full(-math.inf), lanes.full(span.first)
        for at in range(span.first & -lanes.WIDTH, span.end, lanes.WIDTH):
            surplus = (worth - lanes.load(self.model.cells.levels.tallies, SINGLE + at)) * lanes.load(self.cdfs, at)
            surplus -= _FAR * (1.0 - within(at, span.first, span.end))
            places += lanes.at_least(surplus, most) * (lanes.load(COUNTING, at) - places)
            most = lanes.maximum(surplus, most)
        level = int(lanes.largest(places * lanes.at_least(most, lanes.largest(most))))
        return min(max(level, span.first), span.end - 1)

    def worth_searching(self, worth: float, span: Span, most: float) -> tuple[float, float]:
        """The logarithms between which a bid off the levels might earn more than `most`.

        It wins no more often than the level above it, which rules out most cells at once.
        """
        tallies, placing = self.model.cells.levels.tallies, self.model.cells.placing[0]
        fine = min(_FINE * placing.deviation, _FINE_MARKUP if placing.floor > -UNBOUNDED else math.inf)
        last, first = lanes.full(0.0), lanes.full(0.0)
        for at in range(span.first & -lanes.WIDTH, span.end + 1, lanes.WIDTH):
            bound = (worth - lanes.maximum(lanes.load(tallies, LOWEST + at), span.low)) * lanes.load(self.cdfs, at)
            hopeful = lanes.at_least(bound, most) * lanes.at_least(lanes.load(tallies, SPAN + at), fine)
            hopeful *= within(at, span.first, span.end + 1)
            last = lanes.maximum(last, hopeful * (lanes.load(COUNTING, at) + 1.0))
            first = lanes.maximum(first, hopeful * (LEVELS - lanes.load(COUNTING, at)))
        lowest, highest = LEVELS - int(lanes.largest(first)), int(lanes.largest(last)) - 1
        if lowest > highest:
            return 0.0, 0.0
        return tallies[LOG_LEVEL + lowest - 1] if lowest else -math.inf, tallies[LOG_LEVEL + highest]

    @_jit.outline
    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        axis = self.model.axis
        interval = axis.interval(observation, request.limit)
        bid, emphasis = axis.sign * observation.bid, max(2 * self.explorer.history[0].censored - 1, 0.0) ** 2
        self.model.update(request, interval, bid, emphasis)
        self.explorer.record(interval, bid, observation.logged, self.model.location.estimate[0].median)

    @_jit.outline
    def win_probability(self, request: Request, bid: int) -> float:
        self.model.predict(request)
        return self.model.cells.cdf(self.model.axis.sign * bid)

    def note_width(self) -> int:
        return 0

    def check_notes(self, notes: Floats) -> None:
        pass

    def census(self) -> Census:
        return census_of(self.model.terms)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        tuning = AutoTuning(self.model.tuning(), self.explorer.tuning)
        return storage.settings_of(tuning), storage.dump(self.model) | {"history": np.array(self.explorer.history)}

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> "Auto":
        tuning = storage.tuning_like(AutoTuning(), hyperparameters)
        policy = auto(self.model.axis.sign, self.model.terms.room(), tuning)
        storage.load(policy.model, arrays)
        storage.copy_in({"history": policy.explorer.history}, arrays)
        return policy

    def merge(self, others: Sequence[Self]) -> None:
        base, *relatives = (storage.dump(policy.model) for policy in [self, *others])
        merged = merging.merge(base, relatives, self.model.tuning())
        self.model.clear()
        storage.load(self.model, merged)
        self.explorer.merge([other.explorer for other in others])


def auto(sign: int, max_values: int, tuning: AutoTuning | None = None) -> Auto:
    tuning = tuning or AutoTuning()
    return Auto(model(sign, max_values, tuning.landscape), explorer(sign, tuning.exploration), lanes.zeros(LEVELS))
