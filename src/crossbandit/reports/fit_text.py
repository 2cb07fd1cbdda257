"""An assessment in words and numbers, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from crossbandit.auctions.formats import FIRST_PRICE, SECOND_PRICE
from crossbandit.auctions.offline.assess import Assessment
from crossbandit.auctions.offline.evaluate import FEWEST_ROWS, Calibration, GainBounds, calibration_error
from crossbandit.auctions.offline.notices import Matches
from crossbandit.reports.amounts import money


def reading(assessment: Assessment) -> list[str]:
    """What became of the log's rows."""
    counts, requests = assessment.counts, assessment.log.requests
    order = f"in order of {requests.time!r}" if requests.time else "in the order of the file"
    lines = [
        _matched(assessment.matches) if assessment.matches else "",
        f"Learned from {counts.learned:,} of {counts.rows:,} rows, {order}; "
        f"{counts.with_minimum:,} gave the minimum to win.",
        counts.left_out(),
    ]
    if counts.off_tick:
        lines.append(
            f"Bids between ticks of {assessment.bidder.tick:g} were rounded for learning ({counts.off_tick:,}). "
            "If the exchange takes finer bids, give a finer --tick."
        )
    return [line for line in lines if line]


def _matched(matches: Matches) -> str:
    bids = {
        "won": matches.wins,
        "had a loss notice": matches.losses,
        "had no notice and count as losses": matches.silent_losses,
        "have no known outcome": matches.unknown,
        "fall in outages of notices and are not learned": matches.in_outages,
        "are too recent to judge": matches.too_recent,
    }
    extra = {
        "repeated notices": matches.repeated_notices,
        "repeated bids": matches.repeated_bids,
        "notices with no bid": matches.without_bid,
    }
    kinds, ignored = (", ".join(f"{n:,} {words}" for words, n in counts.items() if n) for counts in (bids, extra))
    return f"Of {matches.bids:,} bids, {kinds}." + (ignored and f" Ignored: {ignored}.")


def verdict(assessment: Assessment) -> str:
    gain = assessment.gain
    by_bounds = gain.interval is not None and not gain.interval[0] <= 0 <= gain.interval[1]
    grounds = "whatever the prices that the log hides" if by_bounds else "as its randomised bids show"
    answer = {
        "switch": f"Yes: the suggested bids earn more than the logged ones, {grounds}.",
        "stay": f"No: the suggested bids earn less than the logged ones, {grounds}.",
        "cannot tell": "This log cannot tell whether the suggested bids earn more or less than the logged ones.",
    }[gain.verdict]
    sampled = f"{gain.auctions:,} of " if gain.auctions < assessment.later else ""
    return (
        f"Should you switch? {answer}\n"
        f"They were fitted on the earlier rows and judged on {sampled}the last {assessment.later:,}, "
        f"where the logged bids earned {money(gain.logged)} an auction."
    )


def gain_table(assessment: Assessment) -> list[list[str]]:
    gain, robust = assessment.gain, assessment.gain.doubly_robust
    guesses = gain.estimate_is_supported and gain.low < gain.high and not robust
    ranges = {
        "Bounds on these auctions": (gain.low, gain.high),
        "Bounds with sampling error (95%)": gain.interval,
        "Doubly robust estimate": (robust.estimate,) if robust else None,
        "Its interval (95%)": robust.interval if robust else None,
        "The model's own guess": (gain.estimate,) if guesses else None,
    }
    rows = [["Gain", "An auction", "Of logged surplus"]]
    for name, ends in ranges.items():
        if ends:
            shares = " to ".join(f"{end / gain.logged:+.1%}" for end in ends) if gain.logged > 0 else "n/a"
            rows.append([name, " to ".join("+" * (end >= 0) + money(end) for end in ends), shares])
    return rows


def advice(assessment: Assessment) -> list[str]:
    """What the bounds rest on, why they are apart, and what would settle the question."""
    return [*_assumptions(assessment), *_randomisation(assessment), *_remedy(assessment)]


def _assumptions(assessment: Assessment) -> Iterator[str]:
    gain, counts, auction = assessment.gain, assessment.counts, assessment.log.auction
    weaker, stronger = ("under", "over") if auction.sign() > 0 else ("over", "under")
    reasons = {
        f"{weaker} a logged win": gain.open_below,
        f"{stronger} a logged loss": gain.open_above,
        "with no logged bid or outcome, or in a tie": gain.open_other,
    }
    if listed := "; ".join(f"{share:.1%} {reason}" for reason, share in reasons.items() if share):
        yield f"Auctions where the log does not say if the suggested bid would have won: {listed}."
    if not gain.estimate_is_supported and not gain.doubly_robust:
        yield (
            "The model offers no guess at the gain, because this log does not show how bids like its own would do. "
            "If your bidder used other facts about each request, give them with --feature."
        )
    if gain.ties == "either":
        yield f"The log's ties went both ways ({counts.ties_won:,} won, {counts.ties_lost:,} lost)."
    elif gain.from_ties and not counts.ties_won:
        yield (
            "The log shows no tie, so a bid equal to the minimum is taken to win. "
            f"If ties lose, take {money(gain.from_ties)} an auction off the gain."
        )
    if counts.zeros > counts.with_minimum / 100 and assessment.log.zero is None:
        yield f"{counts.zeros:,} minimums of 0 are taken to mean no rival. If they mean unknown, give --zero unknown."
    if auction.code == FIRST_PRICE and 2 * counts.unshaded > counts.learned:
        yield "Most bids equal their values. If winners paid the second price, give --auction second-price."
    if auction.code == SECOND_PRICE:
        yield "In a second-price auction the suggested bid is the value itself, and no other bid can earn more."
        if counts.with_minimum < counts.learned - counts.lost:
            yield "A win with no min_to_win is taken to have cost its bid, so the logged surplus is understated."


def _randomisation(assessment: Assessment) -> Iterator[str]:
    robust = assessment.gain.doubly_robust
    if robust is None:
        if assessment.log.propensity and assessment.gain.verdict == "cannot tell":
            yield "Too few of the randomised bids came near the suggested ones to estimate the gain from propensities."
        return
    if robust.reached < 0.95:
        yield (
            f"Randomised bids reach {robust.reached:.0%} of the suggested bids' surplus, and the interval takes the "
            "worst and the best case for the rest. Randomising over a wider range of ticks would narrow it."
        )
    if robust.enough is not None:
        verb = "would have been enough for" if robust.enough <= robust.randomised else "would make sure of"
        yield (
            f"{robust.randomised:.1%} of the bids were randomised. In a log of this length, about "
            f"{100 * robust.enough:.2g}% {verb} a verdict.".replace("1e+02", "100")
        )


def _remedy(assessment: Assessment) -> Iterator[str]:
    gain = assessment.gain
    more = "a larger --judge" if gain.auctions < assessment.later else "a longer log"
    if gain.interval is None:
        yield f"A verdict needs at least {FEWEST_ROWS} later rows."
    elif gain.verdict != "cannot tell" or assessment.log.auction.code == SECOND_PRICE:
        return
    elif gain.low == gain.high or not gain.low <= 0 <= gain.high or (gain.doubly_robust and gain.doubly_robust.enough):
        yield f"Only sampling error stands in the way: {more} would narrow it."
    elif gain.open_below or gain.open_above:
        side = "wins" if not gain.open_above else "losses" if not gain.open_below else "wins and losses"
        randomise = "" if assessment.log.propensity else "randomise some bids and log their propensity, "
        yield f"To settle it, log min_to_win on {side}, {randomise}or {_trial(gain)}."
    else:
        yield f"To settle it, {_trial(gain)}."


def _trial(gain: GainBounds) -> str:
    return (
        f"try the suggested bids on about {float(f'{gain.trial_auctions:.2g}'):,.0f} auctions picked at random, beside "
        f"as many of your own: that measures the gain to within {money(float(f'{gain.trial_margin:.2g}'))} an auction"
    )


def calibration(groups: list[Calibration]) -> str:
    if not (bids := sum(group.bids for group in groups)):
        return "No later row has an outcome to check the model's win probabilities against."
    predicted, won = (sum(group.bids * group[column] for group in groups) / bids for column in (1, 2))
    error = calibration_error(groups)
    return (
        f"The model expected {predicted:.1%} of the later bids to win, and {won:.1%} did. "
        f"With bids grouped by win probability, it was out by {100 * error:.1f} points on average."
    )


def as_json(assessment: Assessment) -> dict[str, Any]:
    gain = {name: number for name, number in asdict(assessment.gain).items() if name != "steps"}
    return {
        "counts": asdict(assessment.counts),
        "matches": assessment.matches and asdict(assessment.matches),
        "verdict": assessment.gain.verdict,
        "gain": gain,
        "calibration": [group._asdict() for group in assessment.calibration],
    }
