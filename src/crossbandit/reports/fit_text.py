"""An assessment in words and numbers, for the terminal and the page alike."""

from dataclasses import asdict
from typing import Any

from crossbandit.auctions.offline.assess import Assessment
from crossbandit.auctions.offline.evaluate import FEWEST_ROWS, GainBounds


def reading(assessment: Assessment) -> list[str]:
    """What became of the log's rows."""
    counts = assessment.counts
    lines = [
        f"Learned from {counts.learned:,} of {counts.rows:,} rows; {counts.with_minimum:,} gave the minimum to win.",
        counts.left_out(),
    ]
    if counts.off_tick:
        lines.append(
            f"Bids between ticks of {assessment.bidder.tick:g} were rounded for learning ({counts.off_tick:,}). "
            "If the exchange takes finer bids, give a finer --tick."
        )
    return [line for line in lines if line]


def verdict(assessment: Assessment) -> str:
    gain = assessment.gain
    answer = {
        "switch": "Yes: the suggested bids earn more than the logged ones, whatever the prices that the log hides.",
        "stay": "No: the suggested bids earn less than the logged ones, whatever the prices that the log hides.",
        "cannot tell": "This log cannot tell whether the suggested bids earn more or less than the logged ones.",
    }[gain.verdict]
    return (
        f"Should you switch? {answer}\n"
        f"They were fitted on the earlier rows and judged on the last {gain.auctions:,}, "
        f"where the logged bids earned {gain.logged:.4g} an auction."
    )


def gain_table(assessment: Assessment) -> list[list[str]]:
    gain = assessment.gain
    ranges = {
        "Bounds on these auctions": (gain.low, gain.high),
        "Bounds with sampling error (95%)": gain.interval,
        "The model's own guess": (gain.estimate,),
    }
    rows = [["Gain", "An auction", "Of logged surplus"]]
    for name, ends in ranges.items():
        if ends:
            shares = " to ".join(f"{end / gain.logged:+.1%}" for end in ends) if gain.logged > 0 else "n/a"
            rows.append([name, " to ".join(f"{end:+.4g}" for end in ends), shares])
    return rows


def advice(assessment: Assessment) -> list[str]:
    """What the bounds rest on, why they are apart, and what would settle the question."""
    gain, counts = assessment.gain, assessment.counts
    reasons = {
        "under a logged win": gain.open_below,
        "over a logged loss": gain.open_above,
        "with no logged bid or outcome, or in a tie": gain.open_other,
    }
    lines = []
    if listed := "; ".join(f"{share:.1%} {reason}" for reason, share in reasons.items() if share):
        lines.append(f"Auctions where the log does not say if the suggested bid would have won: {listed}.")
    if gain.ties == "either":
        lines.append(f"The log's ties went both ways ({counts.ties_won:,} won, {counts.ties_lost:,} lost).")
    elif gain.from_ties and not counts.ties_won:
        lines.append(
            "The log shows no tie, so a bid equal to the minimum is taken to win. "
            f"If ties lose, take {gain.from_ties:.4g} an auction off the gain."
        )
    if gain.interval is None:
        lines.append(f"A verdict needs at least {FEWEST_ROWS} later rows.")
    elif gain.verdict == "cannot tell":
        lines.append(_remedy(gain))
    return lines


def _remedy(gain: GainBounds) -> str:
    trial = (
        f"try the suggested bids on about {float(f'{gain.trial_auctions:.2g}'):,.0f} auctions picked at random, beside "
        f"as many of your own: that measures the gain to within {gain.trial_margin:.2g} an auction"
    )
    if gain.low == gain.high or not gain.low <= 0 <= gain.high:
        return "Only sampling error stands in the way: a longer log would narrow it."
    if gain.open_below or gain.open_above:
        side = "wins" if not gain.open_above else "losses" if not gain.open_below else "wins and losses"
        return f"More rows like these would not settle it. Log min_to_win on {side}, or {trial}."
    return f"More rows like these would not settle it. Instead, {trial}."


def calibration(assessment: Assessment) -> str:
    bins = assessment.calibration
    if not (bids := sum(group.bids for group in bins)):
        return "No later row has an outcome to check the model's chances against."
    predicted, won = (sum(group.bids * group[column] for group in bins) / bids for column in (1, 2))
    error = sum(group.bids * abs(group.predicted - group.won) for group in bins) / bids
    return (
        f"The model expected {predicted:.1%} of the later logged bids to win, and {won:.1%} did. "
        f"Grouped by chance, it was out by {100 * error:.1f} points on average."
    )


def as_json(assessment: Assessment) -> dict[str, Any]:
    gain = {name: number for name, number in asdict(assessment.gain).items() if name != "steps"}
    return {
        "counts": asdict(assessment.counts),
        "verdict": assessment.gain.verdict,
        "gain": gain,
        "calibration": [group._asdict() for group in assessment.calibration],
    }
