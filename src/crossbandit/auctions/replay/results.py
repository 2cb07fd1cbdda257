"""The results of a replay: each strategy's scores, beside the hindsight policy's and the log's own bids'."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.replay.hindsight import Hindsight
from crossbandit.auctions.replay.metrics import Score, Summary, paired_interval
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.ticks import Tick


@dataclass(frozen=True)
class Result:
    """One strategy's totals, averaged over seeds. Shares are fractions, or None if there was nothing to earn."""

    strategy: str
    surplus: float
    share: float | None  # of the hindsight policy's surplus
    share_of_optimal: float | None  # of what bidding exactly each price would earn
    wins: float
    spend: float
    difference: tuple[float, float] | None  # a 95% interval on its share less the first strategy's
    steps: Floats = field(repr=False)  # surplus in equal steps of the log
    shown: Floats = field(repr=False)  # some rows of (value, bid) from the second half


@dataclass(frozen=True)
class Replay:
    auctions: int
    rules: Rules
    hindsight: Result
    results: list[Result]
    explanation: Any = field(default=None, repr=False)  # an `offline.explain.Explanation`, if one was asked for


def compare(
    named: list[tuple[str, list[Summary]]], log: Iterable[Auctions], policy: Hindsight, rules: Rules, tick: Tick
) -> Replay:
    """Put together each strategy's scores, one for each seed. Differences are from the first strategy."""
    yardsticks, optimal = _yardsticks(log, policy, rules, tick)
    rows = [(name, [score]) for name, score in yardsticks.items()]
    hindsight, *results = _results([rows[0], *named, *rows[1:]], optimal)
    return Replay(policy.auctions, rules, hindsight, results)


def _yardsticks(
    log: Iterable[Auctions], policy: Hindsight, rules: Rules, tick: Tick
) -> tuple[dict[str, Summary], float]:
    """The scores of the hindsight policy and of the log's own bids, and the surplus of knowing every price."""
    scores, optimal, auction = {"hindsight": Score(policy.auctions, rules)}, 0.0, rules.format
    for auctions in log:
        bids = policy.bids(auctions)
        scores["hindsight"].add(auctions, bids, auction.wins(bids, tick.money(rules.needed(auctions, tick))))
        optimal += float(np.maximum(auction.surplus(auctions.values, rules.minimums(auctions)), 0).sum())
        if (own := auctions.bids) is not None:
            scores.setdefault("logged", Score(policy.auctions, rules)).add(auctions, own, rules.wins(auctions, own))
    return {name: score.summary() for name, score in scores.items()}, optimal


def _results(named: list[tuple[str, list[Summary]]], optimal: float) -> list[Result]:
    """The first is the hindsight policy, and the second is what the others are compared with."""
    results: list[Result] = []
    for name, scores in named:
        steps, wins, spend = (np.mean([score[key] for score in scores], axis=0) for key in ("surplus", "wins", "spend"))
        surplus, yardstick = float(steps.sum()), results[0].steps if results else steps
        earnable = yardstick.sum() > 0
        results.append(
            Result(
                strategy=name,
                surplus=surplus,
                share=surplus / float(yardstick.sum()) if earnable else None,
                share_of_optimal=surplus / optimal if optimal > 0 else None,
                wins=int(wins) if wins == int(wins) else float(wins),
                spend=float(spend),
                difference=paired_interval(steps - results[1].steps, yardstick)
                if earnable and len(results) > 1
                else None,
                steps=steps,
                shown=scores[0]["shown"],
            )
        )
    return results
