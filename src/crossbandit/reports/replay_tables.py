"""A replay in words and numbers, for the terminal and the page alike."""

from typing import Any

from crossbandit.auctions.replay.results import Replay
from crossbandit.reports.amounts import money


def summary(replay: Replay) -> str:
    optimal = replay.hindsight.share_of_optimal
    return (
        f"{replay.auctions:,} auctions, {replay.rules.feedback} feedback. "
        f"The hindsight policy, which reads no features, earns {money(replay.hindsight.surplus)}"
        + ("." if optimal is None else f": {optimal:.1%} of optimal surplus.")
    )


def table(replay: Replay) -> list[list[str]]:
    """The header, then a row for each strategy."""
    compared = f"Share less {replay.results[0].strategy}'s (95%)"
    rows = [["Strategy", "% of optimal", "Surplus", "Share", "Win rate", "Spend", compared]]
    for result in replay.results:
        rows.append(
            [
                result.strategy,
                _percent(result.share_of_optimal),
                money(result.surplus),
                *map(_percent, (result.share, result.wins / replay.auctions)),
                money(result.spend),
                " to ".join(f"{100 * end:+.1f}" for end in result.difference or ()),
            ]
        )
    return rows if len(replay.results) > 1 else [row[:-1] for row in rows]


def as_json(replay: Replay) -> dict[str, Any]:
    fields = ("strategy", "surplus", "share", "wins", "spend", "share_of_optimal", "difference")
    return {
        "auctions": replay.auctions,
        "hindsight_surplus": replay.hindsight.surplus,
        "results": [{name: getattr(result, name) for name in fields} for result in replay.results],
    }


def _percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.1%}"
