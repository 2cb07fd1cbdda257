"""Replaying a log under several strategies and seeds, and scoring each against the hindsight policy."""

import pathlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbandit import checkpoint
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.logs import Auctions, PriceLog, listed
from crossbandit.auctions.offline.explain import explain_prices
from crossbandit.auctions.policies import NAMES
from crossbandit.auctions.replay.decisions import write_decisions
from crossbandit.auctions.replay.hindsight import Hindsight
from crossbandit.auctions.replay.loop import play, replay_bidder
from crossbandit.auctions.replay.metrics import Score, Summary
from crossbandit.auctions.replay.results import Replay, compare
from crossbandit.auctions.replay.rules import Feedback, Rules, Ties
from crossbandit.auctions.ticks import Tick, tick_of
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.experiments.sweep import Progress, stop_if_abandoned, sweep
from crossbandit.files import PathLike
from crossbandit.tables import Dialect, Source
from crossbandit.tables.sources import anchored, files_of

_FEW_TICKS = 5  # where values are smaller, the tick is checked against the log's prices


@dataclass(frozen=True)
class _Run:
    log: Iterable[Auctions]
    files: list[pathlib.Path]  # so that a resumed sweep notices an edit, and a worker proves that it reads the same
    auctions: int
    rules: Rules
    settings: dict[str, Any]
    model: Bidder | pathlib.Path | None

    def bidder(self) -> Bidder:
        bidder = replay_bidder(self.rules, **self.settings)
        if self.model is not None:
            bidder.adopt(checkpoint.load_as(Bidder, self.model))
        return bidder


def replay(
    log: Source,
    strategies: Sequence[str] | None = None,
    *,
    feedback: Feedback = "full",
    tick: float | None = None,
    auction: str | None = None,
    value: str = "value",
    price: str = "price",
    floor: str | None = None,
    ceiling: str | None = None,
    segments: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    exchange: str | None = None,
    time: str | None = None,
    zero: str | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    ties: Ties = "win",
    delay: int = 0,
    expire_after: int | None = None,
    budget: float | Budget | None = None,
    max_bid: float | None = None,
    model: Bidder | PathLike | None = None,
    levels: int = 32,
    seed: int = 0,
    seeds: int = 1,
    decisions: PathLike | None = None,
    explain: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    resume: PathLike | None = None,
    progress: Progress | None = None,
) -> Replay:
    """Bid through a log that has each auction's price, showing each strategy only what `feedback` reveals.

    Parameters
    ----------
    log : A path, a folder, a glob, a list of them, a pandas, Polars or Arrow table, or a dict of columns.
    strategies : Names that `Bidder` takes as its `strategy`. By default, all that suit the auction.
    feedback : "full", "price-on-loss", "price-on-win" or "binary".
    tick, auction : As for `Bidder`. By default they are the `model`'s, or 0.01 and "first-price".
    value, price, floor, ceiling, exchange, time : The names of columns. The last four are used if the log has them.
    segments, features : The columns of a segment, from coarse to fine, and those that describe the request.
    zero, columns, encoding, decimal : What a file cannot say itself; docs/file-formats.md explains them.
    ties : "win" or "lose": what a bid equal to the price does.
    delay : The auctions that pass before an outcome comes.
    expire_after : If given, losses are never sent, and bids expire after this many auctions.
    budget : An amount for the whole log, or a `Budget`. One in seconds runs on the log's times.
    max_bid : As for `Bidder`.
    model : A bidder, or its checkpoint, for its strategy to start from.
    levels : The levels of bid that "epoch" chooses from.
    seed, seeds : The first seed, and how many to average over.
    decisions : A file for the first strategy's bid in each auction.
    explain : Whether to add an `explanation`: what each feature is worth, the busiest values' curves, and calibration.
    threads, scheduler, resume, progress : As for `simulate`.

    >>> outcome = replay({"value": [10, 10], "price": [4, 6]}, ["constant:0.5"], tick=1)
    >>> outcome.hindsight.surplus, outcome.results[0].surplus, outcome.results[0].share_of_optimal
    (8.0, 5.0, 0.5)
    """
    start = None if model is None else checkpoint.load_as(Bidder, model)
    auction = auction or (start.settings["auction"] if start else "first-price")
    rules = Rules(feedback, ties, delay, expire_after, auction)
    usual = [name for name in NAMES if name != "epoch" or rules.format.sign() > 0]
    names = usual if strategies is None else listed(strategies)
    tick = tick if tick is not None else start.tick if start else 0.01
    segments = segments if segments is not None else start.segment_columns if start else ()
    features = features if features is not None else start.feature_columns if start else ()
    if start and start.settings["strategy"] not in names:
        raise InputError(f"the model is for the strategy {start.settings['strategy']}, which is not being replayed")
    if not names:
        raise InputError("name at least one strategy")
    described: dict[str, Any] = {
        "value": value,
        "floor": floor,
        "ceiling": ceiling,
        "segments": segments,
        "features": features,
    }
    described |= {"exchange": exchange, "time": time, "auction": rules.format}
    log = log if scheduler is None else anchored(log)
    prices = PriceLog(log, tick_of(tick), price, zero, Dialect(columns, encoding, decimal, time_format), described)
    auctions = prices.in_order()
    policy, files = Hindsight(auctions, rules, tick_of(tick)), [path.absolute() for path in files_of(log)]

    _check_tick(auctions, policy, rules, tick_of(tick))
    budget = budget if isinstance(budget, Budget | None) else Budget(budget, auctions=policy.auctions)
    pace = _seconds_an_auction(auctions) if budget and budget.seconds else None

    def run_of(name: str, seed: int) -> _Run:
        settings: dict[str, Any] = {"tick": tick, "strategy": name, "seed": seed}
        settings |= {"budget": budget, "max_bid": max_bid, "seconds_an_auction": pace}
        if name == "epoch":
            settings |= {"max_value": max(policy.largest_value, tick), "horizon": policy.auctions}
            settings |= {"levels": levels, "feedback": feedback}
        warm = model if start and start.settings["strategy"] == name else None
        warm = warm if isinstance(warm, Bidder | None) else pathlib.Path(warm).absolute()
        return _Run(auctions, files, policy.auctions, rules, settings, warm)

    runs = [run_of(name, seed + offset) for name in names for offset in range(whole_number("seeds", seeds, most=10**4))]
    for run in runs[::seeds]:
        run.bidder()  # so that a bad setting is refused before any long work
    report = progress or (lambda done, total: None)
    total = len(runs) * policy.auctions
    scores = []
    if decisions is not None or (len(runs) == 1 and scheduler is resume is None):
        run, score = runs.pop(0), Score(policy.auctions, rules)
        played = _played(run, score, lambda done: report(done, total))
        if decisions is not None:
            write_decisions(decisions, played, prices.rows, timed=prices.requests.time is not None)
        deque(played, maxlen=0)
        scores.append(score.summary())
    scores += sweep(
        _score,
        runs,
        threads=threads,
        scheduler=scheduler,
        resume=resume,
        progress=lambda done, left: report(total - (left - done) * policy.auctions, total),
    )
    named = [(name, scores[index * seeds : (index + 1) * seeds]) for index, name in enumerate(names)]
    outcome = compare(named, auctions, policy, rules, tick_of(tick))
    return (
        replace(outcome, explanation=explain_prices(prices, auctions)) if explain and policy.auctions > 1 else outcome
    )


def _check_tick(log: Iterable[Auctions], policy: Hindsight, rules: Rules, tick: Tick) -> None:
    if tick.ticks(policy.median_value) >= _FEW_TICKS:
        return
    exact = rounded = 0.0
    for auctions in log:
        on_tick = tick.money(np.maximum(rules.needed(auctions, tick), 1))
        exact += np.maximum(rules.format.surplus(auctions.values, rules.minimums(auctions)), 0).sum()
        rounded += np.maximum(rules.format.surplus(auctions.values, on_tick), 0).sum()
    if rounded < exact / 2:
        raise InputError(
            f"a tick of {tick.money(1):g} is too coarse for this log, whose median value is {policy.median_value:.3g}: "
            f"bids on the tick could earn at most {rounded / exact:.0%} of the optimal surplus. Give a finer --tick"
        )


def _seconds_an_auction(log: Iterable[Auctions]) -> float:
    ends = [(auctions.times[0], auctions.times[-1], len(auctions)) for auctions in log if auctions.times is not None]
    if not ends or ends[-1][1] <= ends[0][0]:
        raise InputError("a budget in seconds needs the time of each auction: name that column with --time")
    return float((ends[-1][1] - ends[0][0]) / sum(rows for _, _, rows in ends))


def _played(run: _Run, score: Score, report: Callable[[int], None]) -> Iterator[tuple[Auctions, Floats]]:
    for auctions, bids, won in play(run.bidder(), run.log, run.rules):
        stop_if_abandoned()
        score.add(auctions, bids, won)
        report(score.done)
        yield auctions, bids


def _score(run: _Run) -> Summary:
    score = Score(run.auctions, run.rules)
    deque(_played(run, score, lambda done: None), maxlen=0)
    return score.summary()
