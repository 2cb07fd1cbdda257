"""Checks that a log can support a model and a verdict.

Each looks, in a sample of the rows, for what a common mistake leaves behind, and says what is likely wrong. Their
thresholds lie far from anything that the sound logs of benchmarks/own_log.py show.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.columns import feature_column, name_number
from crossbandit.auctions.features.keys import MISSING, Keys, name_in
from crossbandit.auctions.features.requests import keys_of
from crossbandit.auctions.logs import listed
from crossbandit.auctions.offline.contrasts import SURE, contrast, grouped, rises
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.offline.outcomes import Outcomes
from crossbandit.errors import InputError
from crossbandit.tables.arrays import from_numpy

SAMPLED = 100_000
_FEWEST = 20  # rows of a kind: fewer show no pattern
_NEARLY_ALL = 0.99
_NEAR = 0.1  # of a bid: an auction that was decided by less could easily have gone the other way
_OTHER_UNIT = 30  # a ratio of amounts that no bidding explains, and that cents, CPM or micros exceed

Findings = Iterator[str]


def check(log: OwnLog, sample: Outcomes, trust: Sequence[str]) -> None:
    """Raise for the first finding of a check that is not named in `trust`."""
    rows = sample[sample.won | sample.lost]
    for name, find in CHECKS.items():
        if name not in listed(trust) and "all" not in listed(trust):
            for finding in find(log, rows):
                raise InputError(f"{finding}. If the log is right as it is, give --trust {name}")


def check_names(trust: Sequence[str]) -> None:
    if unknown := set(listed(trust)) - {*CHECKS, "all"}:
        raise InputError(f"there is no check {min(unknown)!r} to overrule: choose from {', '.join(CHECKS)} or all")


def _skipped(log: OwnLog, rows: Outcomes) -> Findings:
    counts = log.counts
    if counts.contradictory >= max(_FEWEST, counts.learned / 20):
        yield (
            f"{counts.contradictory:,} of {counts.rows:,} rows contradict themselves, and the rest are not a fair "
            "sample. Run without --skip-contradictions to see the first, and correct the cause"
        )


def _units(log: OwnLog, rows: Outcomes) -> Findings:
    buying = rows.auction.sign() > 0
    # Rounding to a tick may put a bid a little past its value, but not at twice that.
    past = -rows.auction.surplus(rows.values, rows.bids)
    losing = float(((past >= 1) | (past > rows.values)).mean()) if len(rows) >= _FEWEST else 0
    if losing > 0.5:
        share = "every bid is" if losing == 1 else f"{losing:.0%} of the bids are"
        yield (
            f"{share} {'above its value' if buying else 'under its cost'}, so a win loses money. The values may be "
            "probabilities, or in another unit than the bids: give --value a column in the bids' unit. "
            + ("If the lowest bid wins, give --auction procurement" if buying else "In procurement it holds your costs")
        )
    small, large = (rows.bids, rows.values) if buying else (rows.values, rows.bids)
    if (both := small > 0).sum() >= _FEWEST and (ratio := np.median(large[both] / small[both])) > _OTHER_UNIT:
        yield (
            f"the usual {'value' if buying else 'bid'} is {ratio:,.0f} times its {'bid' if buying else 'cost'}, so the "
            "two seem to be in different units, such as cents, micros or CPM. Put them in one unit"
        )


def _one_sided(log: OwnLog, rows: Outcomes) -> Findings:
    """A bidder may really win everything, but then not by a hair, time after time."""
    near = (rows.bids != rows.minimums) & (np.abs(rows.bids - rows.minimums) <= _NEAR * rows.bids)
    remedies = {
        "losses": "Add the bids that lost. If an empty outcome means a loss, give --lost-if ''; if losses are never "
        "reported, give the log of all bids and the wins apart, with --wins and --id",
        "wins": "Add the bids that won, with --wins and --id if they are apart, and check --won and --won-if",
    }
    for (lacking, remedy), present, absent in zip(
        remedies.items(), (rows.won, rows.lost), (rows.lost, rows.won), strict=True
    ):
        blind = not absent.any() and np.isnan(rows.minimums).mean() > 0.5
        if present.sum() >= _FEWEST and (blind or (near & present).sum() >= _FEWEST * (absent.sum() + 1)):
            yield f"the log has {'almost ' * bool(absent.any())}no {lacking}, so it misrepresents the market. {remedy}"


def _order(log: OwnLog, rows: Outcomes) -> Findings:
    remedy = "Name a column with the time of each bid, with --time, or put the rows in that order"
    by_chance = 2 * rows.won.sum() * rows.lost.mean()
    if by_chance >= _FEWEST and np.count_nonzero(np.diff(rows.won)) < by_chance / 5:
        yield f"the rows are grouped by outcome, and the model would take that for a change in the market. {remedy}"
    if rows.times is not None:
        return
    for name, amounts in {"value": rows.values, "bid": rows.bids, "minimum to win": rows.minimums}.items():
        steps = np.sign(np.diff(amounts[~np.isnan(amounts)]))
        if np.count_nonzero(steps) >= _FEWEST and abs(steps.sum()) >= 0.9 * np.count_nonzero(steps):
            yield f"the rows are sorted by {name}, so the last ones are no test of the model. {remedy}"
    for name, groups in {"exchange": rows.exchanges, "segment": _column(rows.keys, 1)}.items():
        if groups is not None and len(rows) >= 10 * _FEWEST:
            earlier, later = np.split(groups, [3 * len(rows) // 4])
            if np.isin(later, earlier).mean() < 0.5 and np.count_nonzero(np.diff(groups)) < len(rows) / _FEWEST:
                yield f"the rows are grouped by {name}, so the last ones are no test of the model. {remedy}"


def _gaps(log: OwnLog, rows: Outcomes) -> Findings:
    """Losses with no price to vouch for them, at either end of the log, in a run too long for chance."""
    vouched = np.flatnonzero(rows.won | ~np.isnan(rows.minimums))
    if len(vouched) >= _FEWEST:
        rate = len(vouched) / (vouched[-1] + 1 - vouched[0])
        for end, run in {"first": vouched[0], "last": len(rows) - 1 - vouched[-1]}.items():
            if run * rate > 2 * _FEWEST and run > len(rows) / 100:
                yield (
                    f"the {end} {run / len(rows):.0%} of the bids all lost, so their win notices seem to be missing. "
                    "Leave out those bids, or add the notices"
                )


def _minimums(log: OwnLog, rows: Outcomes) -> Findings:
    for where, part in _exchanges(rows):
        bids, minimums, limits = part.signed()
        for outcome, ended, otherwise in (("win", part.won, part.lost), ("loss", part.lost, part.won)):
            told = ended & ~np.isnan(minimums)
            if (contested := told & (bids > limits)).sum() < _FEWEST:
                continue
            if _repeat_the_bid(bids[contested], (bids == minimums)[contested]):
                yield (
                    f"{where}the minimum to win of a {outcome} mostly equals the bid, so the column seems to hold the "
                    "price paid, not what would have been enough. Name the right one, or give --min-to-win none"
                )
            if part.zeros[told].mean() > 1 - _NEARLY_ALL and log.zero is None and _zeros_are_unknown(part, told):
                yield (
                    f"{where}{part.zeros[told].mean():.0%} of the minimums of a {outcome} are 0, which seems to "
                    "mean unknown. Give --zero unknown, or --zero price if those auctions had no rival"
                )
            far = (minimums <= limits) | (np.abs(np.log(part.minimums.clip(0.5) / part.bids.clip(0.5))) > np.log(10))
            if far[told].mean() >= _NEARLY_ALL and otherwise.sum() >= _FEWEST and not (log.zero and part.zeros.any()):
                yield (
                    f"{where}by the minimums to win, no {outcome} was close, yet many auctions went the other way. "
                    "The column may repeat the floor, or be in another unit. Correct it, or give --min-to-win none"
                )


def _repeat_the_bid(bids: Floats, tied: Mask) -> bool:
    """A good bidder ties often, on the few prices where rivals cluster. It does not tie at every bid."""
    counts = np.sort(np.unique(bids[tied], return_counts=True)[1])
    return bool(tied.mean() >= _NEARLY_ALL or (tied.mean() > 0.25 and counts[-10:].sum() < tied.sum() / 2))


def _zeros_are_unknown(rows: Outcomes, told: Mask) -> bool:
    """An auction with no rival is won at any bid, so true zeros are no more common among high bids than low ones."""
    if rows.auction.sign() < 0 or rows.zeros[told].mean() >= _NEARLY_ALL:
        return True
    zeros = rows.zeros & told
    return contrast(rows.bids, zeros, np.unique(rows.floors, return_inverse=True)[1]) > SURE


def _direction(log: OwnLog, rows: Outcomes) -> Findings:
    """Among like requests a stronger bid wins more often. A minimum that fits its outcome has already shown that."""
    if len(rows) < _FEWEST or np.count_nonzero(np.abs(rows.minimums - rows.bids) * ~rows.zeros > 0) >= _FEWEST:
        return
    if not (rises(rows) < -SURE).all():
        return
    # A bidder that knows which requests are expensive bids more on them, and still wins fewer.
    known = [rows.keys.sum(axis=1), *(_column(rows.keys, name) for name in np.unique(name_in(rows.keys)))]
    known += [] if rows.exchanges is None else [rows.exchanges]
    if not any((rises(rows, column) > -1).any() for column in known):
        buying = rows.auction.sign() > 0
        yield (
            f"{'lower' if buying else 'higher'} bids win more often here, at like values. If the "
            f"{'lowest' if buying else 'highest'} bid wins, give --auction {'procurement' if buying else 'first-price'}"
            ". If your bidder knew which requests are expensive, name the columns that told it with --feature: without "
            "them the model would bid worse than it did. Otherwise check that --won is not reversed"
        )


def _leaks(log: OwnLog, rows: Outcomes) -> Findings:
    for name in log.requests.features:
        column = _column(rows.keys, name_number(name))
        filled = (column != MISSING) & (column != keys_of(features={name: 0})[0])
        agree = (filled == rows.won).mean()
        outcome = min(rows.won.sum(), rows.lost.sum()) >= _FEWEST and _decides(grouped(column), filled, rows.won, agree)
        told = np.abs(rows.minimums - rows.floors) > 0
        prices = log.tick.money(rows.minimums[told])
        copied = column[told] == feature_column(name, from_numpy(prices), str)
        if outcome or (len(np.unique(prices)) >= _FEWEST and np.mean(copied) > 0.9):
            yield (
                f"the feature {name!r} gives away the {'outcome' if outcome else 'price'}, so it seems to be recorded "
                "after the auction. A live bidder would not have it: leave it out"
            )


def _decides(values: Whole, filled: Mask, won: Mask, agree: float) -> bool:
    """Whether having a feature, or one of its few values, tells the outcome with next to no errors."""
    rows, wins = np.bincount(values), np.bincount(values, won)
    errors = min(agree, 1 - agree) * len(won)
    if len(rows) <= len(won) / _FEWEST:
        errors = min(errors, np.minimum(wins, rows - wins).sum())
    return bool(errors <= (1 - _NEARLY_ALL) * min(won.sum(), (~won).sum()))


def _exchanges(rows: Outcomes) -> Iterator[tuple[str, Outcomes]]:
    yield "", rows
    if rows.exchanges is not None and len(rows.exchange_names) > 1:
        yield from (
            (f"on the exchange {name!r}, ", rows[rows.exchanges == key]) for key, name in rows.exchange_names.items()
        )


def _column(keys: Keys, name: int) -> Keys:
    return np.asarray(np.where(name_in(keys) == name, keys, MISSING).max(axis=1, initial=MISSING))


CHECKS: dict[str, Callable[[OwnLog, Outcomes], Findings]] = {
    "contradictions": _skipped,
    "units": _units,
    "outcomes": _one_sided,
    "order": _order,
    "gaps": _gaps,
    "minimums": _minimums,
    "direction": _direction,
    "features": _leaks,
}
