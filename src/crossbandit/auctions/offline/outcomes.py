"""Rows of a bidder's own log, as everything offline sees them, and how many there are of each kind."""

from dataclasses import dataclass
from typing import Any, Generic, Self

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask
from crossbandit.auctions.formats import Format
from crossbandit.auctions.ordering import R, Rows, joined

FEW_TICKS = 5  # rounding a lower bid to a tick can change it by a fifth or more


@dataclass(frozen=True)
class Outcomes(Rows):
    """Bids and how they ended, with money in ticks, which need not be whole.

    A row that neither `won` nor `lost` had no bid, a bid beyond its floor or ceiling, or an `unknown` outcome.
    """

    auction: Format
    values: Floats
    floors: Floats  # or ceilings; 0 for none
    bids: Floats  # NaN for none
    minimums: Floats  # the hidden price, which is never beyond the floor or ceiling; NaN for unknown
    won: Mask
    lost: Mask
    unknown: Mask
    zeros: Mask  # where the log gave a minimum of 0
    propensities: Floats | None = None
    other_format: Mask | None = None  # rows of a buyer's other format, which are learned but not judged

    @classmethod
    def of_requests(cls, fields: dict[str, Any], auction: Format) -> Self:
        """Auctions in which no bid was made, from their values, their floors and the fields of `Rows`."""
        nothing, never = np.full(len(fields["keys"]), np.nan), np.zeros(len(fields["keys"]), bool)
        return cls(auction, bids=nothing, minimums=nothing, won=never, lost=never, unknown=never, zeros=never, **fields)

    def of_own_format(self) -> Self:
        return self if self.other_format is None else self[~self.other_format]

    def signed(self) -> tuple[Floats, Floats, Floats]:
        """The bids, minimums and limits, negated for a seller, so that in every format a higher bid wins more."""
        sign = self.auction.sign()
        return sign * self.bids, sign * self.minimums, signed_limits(self.floors, self.auction)

    def whole_bids(self) -> Floats:
        """The tick that does what each bid did: the weaker one, unless the limit or a winner's minimum forbids it."""
        bids, minimums, limits = self.signed()
        needed = np.ceil(np.fmax(limits, np.where(self.won, minimums, np.nan)))
        return np.asarray(self.auction.sign() * np.maximum(np.floor(bids), needed))


def signed_limits(floors: Floats, auction: Format) -> Floats:
    """The weakest bid allowed, with the sign of `Outcomes.signed`."""
    return floors if auction.sign() > 0 else np.where(floors > 0, -floors, -np.inf)


def within_limits(prices: Floats, floors: Floats, auction: Format) -> Floats:
    """The prices, or the floor or ceiling where no rival met it. NaN stays."""
    return np.asarray(auction.sign() * np.maximum(auction.sign() * prices, signed_limits(floors, auction)))


@dataclass
class Counts:
    """Every row is either learned, or counted under one of the five names that follow that."""

    rows: int = 0
    learned: int = 0
    no_bid: int = 0
    unknown: int = 0
    under_floor: int = 0  # or over the ceiling
    contradictory: int = 0
    too_recent: int = 0  # for their notices to have come
    lost: int = 0  # these are all among the learned rows
    with_minimum: int = 0
    zeros: int = 0  # minimums of 0
    unshaded: int = 0  # bids of the whole value
    off_tick: int = 0
    tiny: int = 0  # off the tick, and so low that rounding changes them much
    ties_won: int = 0
    ties_lost: int = 0

    def add(self, rows: Outcomes) -> None:
        bids, minimums, limits = rows.signed()
        learned, tied = rows.won | rows.lost, bids == minimums
        off_tick = learned & (bids != np.floor(bids))
        kinds = {
            "learned": learned,
            "no_bid": np.isnan(bids),
            "unknown": rows.unknown,
            "under_floor": bids < limits,
            "lost": rows.lost,
            "with_minimum": learned & ~np.isnan(minimums),
            "zeros": learned & rows.zeros,
            "unshaded": learned & (np.abs(rows.values - rows.bids) < 1),
            "off_tick": off_tick,
            "tiny": off_tick & (rows.bids < FEW_TICKS),
            "ties_won": tied & rows.won & (bids > limits),  # meeting the floor is no tie
            "ties_lost": tied & rows.lost,
        }
        for name, mask in kinds.items():
            setattr(self, name, getattr(self, name) + int(np.count_nonzero(mask)))

    def left_out(self) -> str:
        """The rows that were not learned, in words, or "" if there are none."""
        reasons = {
            "with no bid": self.no_bid,
            "with an unknown outcome": self.unknown,
            "with a bid under the floor or over the ceiling": self.under_floor,
            "skipped as contradictory": self.contradictory,
            "too recent for all notices to have come": self.too_recent,
        }
        words = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        return words and f"Rows not learned: {words}."


class Sample(Generic[R]):
    """At most `size` rows, drawn evenly at random from those that are added, and kept in their order."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._threshold = size, np.random.default_rng(0), 1.0
        self._parts: list[R] = []
        self._draws: list[Floats] = []

    def add(self, rows: R) -> None:
        draws = self._rng.random(len(rows))
        kept = np.flatnonzero(draws <= self._threshold)
        self._parts.append(rows[kept])
        self._draws.append(draws[kept])
        if sum(map(len, self._draws)) > 1.5 * self._size:
            self.rows()

    def rows(self) -> R:
        """Those with the lowest draws."""
        rows, draws = joined(self._parts), np.concatenate(self._draws)
        if len(rows) > self._size:
            self._threshold = float(np.partition(draws, self._size - 1)[self._size - 1])
            rows, draws = rows[draws <= self._threshold], draws[draws <= self._threshold]
        self._parts, self._draws = [rows], [draws]
        return rows
