"""The gain from suggested bids, estimated from a log whose own bids were drawn with known propensities.

The doubly robust estimate starts from the surplus that the model expects of a bid. It then adds the model's error at
each logged bid that came near that one, divided by its propensity. The same weights, summed, measure how much of the
traffic the randomisation reaches; for the rest, the estimate falls back on the bounds that assume nothing.
"""

from dataclasses import dataclass

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.offline.bounds import RowBounds, logged_surplus, margins
from crossbandit.auctions.offline.outcomes import Outcomes
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.auctions.replay.metrics import STEPS, paired_interval

_WINDOWS = (0.0, 0.01, 0.02, 0.04)  # of a suggested bid: how near a logged one must be. Narrower is less biased
_AMPLE_MATCHES, _FEWEST_MATCHES = 1000, 30  # for an error of about 3%, and for a normal approximation
_MATCHES_A_STRATUM, _MOST_STRATA = 50, 10
_MOST_MULTIPLIERS = 32
_FINE_VALUE = 50  # in ticks: rounding a bid moves its ratio to a higher value by under 0.02
_SURE = 2.8  # standard errors: a gain of this size gets its verdict four times in five


@dataclass(frozen=True)
class DoublyRobust:
    """An estimate of the gain from propensities. Money is the mean for an auction."""

    estimate: float
    interval: tuple[float, float]  # 95%
    reached: float  # the share of the suggested bids' surplus that lies where random bids were made
    randomised: float  # the share of bids that were drawn with a propensity under a half
    enough: float | None  # the share that would have been enough for a verdict, if any would


def in_steps(amounts: Floats) -> Floats:
    """Sums over STEPS equal runs of rows."""
    return np.asarray(np.bincount(np.arange(len(amounts)) * STEPS // len(amounts), amounts, STEPS), np.float64)


def mean_interval(low: Floats, high: Floats) -> tuple[float, float]:
    """A 95% interval for a mean that lies between those of `low` and `high`, by a block bootstrap."""
    rows = in_steps(np.ones(len(low)))
    return paired_interval(in_steps(low), rows)[0], paired_interval(in_steps(high), rows)[1]


def doubly_robust(
    model: Frozen, rows: Outcomes, bids: Floats, probabilities: Floats, logged_probabilities: Floats, bounds: RowBounds
) -> DoublyRobust | None:
    """For suggested `bids` with these win `probabilities`. None if too few random bids came near them."""
    assert rows.propensities is not None
    drawn = (rows.propensities < 1) & (rows.won | rows.lost)  # others were outside the experiment
    if drawn.sum() < _FEWEST_MATCHES:
        return None
    inverse = np.divide(1, rows.propensities, out=np.zeros(len(rows)), where=drawn) / drawn[rows.won | rows.lost].mean()
    margin, logged = (
        margins(rows, bids),
        logged_surplus(rows) + rows.unknown * logged_probabilities * margins(rows, rows.bids),
    )
    errors = margin * (rows.won - logged_probabilities)
    expected = margin * probabilities - logged

    reached: Floats
    if (multipliers := _multipliers(rows, drawn)) is not None:
        (weaker, stronger), has, corrections = _between_multipliers(model, rows, bids, multipliers, inverse, errors)
        low, high = np.where(has[0], weaker - logged, bounds.low), np.where(has[1], stronger - logged, bounds.high)
        reached = np.asarray(has[0] & has[1], np.float64)
        estimate = float(np.clip((expected + corrections).mean(), low.mean(), max(low.mean(), high.mean())))
    else:
        weights = _near(rows, bids, inverse, margin)
        if (matches := _effective(weights * margin)) < _FEWEST_MATCHES:
            return None
        reached, scale = _reach(_strata(rows, bids, matches), weights, margin)
        corrections = np.asarray(reached * scale * weights * errors, np.float64)
        low = reached * expected + corrections + (1 - reached) * bounds.low
        high = reached * expected + corrections + (1 - reached) * bounds.high
        # As in Agresti and Coull's interval, two more losses or wins are imagined, since few matches understate both.
        imagined = 2 * reached * margin / matches
        low, high = low - imagined * probabilities, high + imagined * (1 - probabilities)
        estimate = float((expected + corrections).mean())

    tick, randomised = model.bidder.tick, float((drawn & (rows.propensities < 0.5)).mean())
    clear = max(float(low.mean()), -float(high.mean()), 0.0)  # how far the gain is from 0, sampling apart
    room = len(rows) * (clear / _SURE) ** 2 - float((low - corrections).var())
    enough = randomised * float(corrections.var()) / room if room > 0 else np.inf
    return DoublyRobust(
        estimate=estimate * tick,
        interval=mean_interval(low * tick, high * tick),
        reached=float(np.average(reached, weights=margin * probabilities + 1e-12)),
        randomised=randomised,
        enough=enough if 0 < enough <= 1 else None,
    )


def _effective(weights: Floats) -> float:
    """How many rows of equal weight would give the same variance."""
    return float(weights.sum() ** 2 / max((weights**2).sum(), 1e-300))


def _near(rows: Outcomes, bids: Floats, inverse: Floats, margin: Floats) -> Floats:
    """Weights whose mean is 1 if every tick near a suggested bid could be drawn, in the narrowest ample window."""
    logged, (_, _, limits), sign = rows.whole_bids(), rows.signed(), rows.auction.sign()
    for window in _WINDOWS:
        reach = np.rint(window * np.nan_to_num(bids))
        ticks = 1 + reach + np.fmin(reach, sign * bids - np.ceil(limits))  # no bid was made beyond the floor
        weights = np.where(np.abs(logged - bids) <= reach, inverse / ticks, 0.0)
        if _effective(weights * margin) >= _AMPLE_MATCHES:
            break
    return weights


def _strata(rows: Outcomes, bids: Floats, matches: float) -> Whole:
    """Groups of rows by how far the suggestion is shaded, since randomisation usually covers a range of that."""
    shading = np.nan_to_num(bids / np.maximum(rows.values, 1))
    count = int(np.clip(matches // _MATCHES_A_STRATUM, 1, _MOST_STRATA))
    return np.searchsorted(np.quantile(shading[~np.isnan(bids)], np.arange(1, count) / count), shading)


def _reach(strata: Whole, weights: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """For each row's stratum: the share that random bids reach, and the factor that makes its weights average 1."""
    total, matched, squares = (np.bincount(strata, w) for w in (margin, margin * weights, (margin * weights) ** 2))
    total = total.clip(1e-300)
    reached = np.minimum((matched + 2 * np.sqrt(squares)) / total, 1)  # less than all only if sampling cannot be why
    return reached[strata], np.divide(total, matched, out=np.zeros(len(total)), where=matched > 0)[strata]


def _multipliers(rows: Outcomes, drawn: Mask) -> Floats | None:
    """The few multiples of the value from which every random bid was drawn, if that is how they were."""
    assert rows.propensities is not None
    fine = drawn & (rows.values >= _FINE_VALUE)
    count = round(float((1 / rows.propensities[fine]).mean())) if fine.sum() >= _FEWEST_MATCHES else 0
    if not 2 <= count <= _MOST_MULTIPLIERS:
        return None
    ratios = np.sort(rows.bids[fine] / rows.values[fine])
    groups = np.split(ratios, np.flatnonzero(np.diff(ratios) > 0.5 / _FINE_VALUE) + 1)
    if not 2 <= len(groups) <= _MOST_MULTIPLIERS or max(map(np.ptp, groups)) > 1 / _FINE_VALUE:
        return None
    return np.array([np.median(group) for group in groups])


def _between_multipliers(
    model: Frozen, rows: Outcomes, bids: Floats, multipliers: Floats, inverse: Floats, errors: Floats
) -> tuple[list[Floats], list[Mask], Floats]:
    """A suggestion wins at least as often as the next weaker multiplier, and at most as often as the next stronger.

    Returns its surplus at each of those two rates, the rows in which there is each, and the mean of the corrections.
    """
    sign, values, margin = rows.auction.sign(), np.maximum(rows.values, 1e-9), margins(rows, bids)
    levels = np.sort(sign * multipliers)
    logged = np.abs(sign * (rows.bids / values)[:, None] - levels).argmin(axis=1)
    above = np.searchsorted(levels, sign * bids / values)
    ends, found, corrections = [], [], np.zeros(len(rows))
    for level in (above - 1, above):
        exists = (level >= 0) & (level < len(levels)) & ~np.isnan(bids)
        there = np.rint(sign * levels[level.clip(0, len(levels) - 1)] * values)
        exists &= sign * there >= rows.signed()[2]
        correction = exists * (logged == level) * inverse * errors
        ends.append(margin * model.win_probabilities(rows, there) + correction)
        found.append(exists)
        corrections += correction / 2
    return ends, found, corrections
