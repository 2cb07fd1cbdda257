"""Tiny uses of the public API that between them reach every kernel. A test checks that none is left out."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

import crossbandit as cb
from crossbandit._jit import cache
from crossbandit.auctions.policies import NAMES
from crossbandit.errors import InputError
from crossbandit.simulation import scenarios
from crossbandit.simulation.makers import MAKERS, make

_ROWS = 40
_VALUES, _PRICES = np.linspace(20, 60, _ROWS), np.arange(_ROWS) % 7 * 3.0 + 1
_FEATURES: dict[str, Any] = {"site": ["news", "games"] * (_ROWS // 2), "viewability": np.linspace(0, 1, _ROWS)}


def _bidder(strategy: str) -> cb.Bidder:
    options: dict[str, Any] = {"max_value": _VALUES.max()} if strategy == "epoch" else {}
    return cb.Bidder(tick=1, strategy=strategy, **options)


def _bid_live(strategies: Sequence[str]) -> None:
    import pyarrow as pa

    for strategy in strategies:
        bidder = _bidder(strategy)
        if bid := bidder.bid(50, segment="news", features={"hour": 14}):
            bidder.observe(bid, won=True)
            bidder.bill(bid, bid.price)
        bids = bidder.bid_many(_VALUES, segments=_FEATURES["site"], features=pa.table(_FEATURES))
        bidder.observe_many(bids, bids.price >= _PRICES)
        bidder.win_curve(50)
        bidder.stats()
        if strategy == "auto":
            cb.merge([bidder])
            cb.Landscape().observe(at_least=1)
            cb.Landscape().cdf_many(_VALUES)


def _read_logs(strategies: Sequence[str]) -> None:
    log = {
        "value": _VALUES,
        "price": _PRICES,
        "bid": np.full(_ROWS, 10.0),
        "won": _PRICES <= 10,
        "time": np.arange(_ROWS) // 2,
        **_FEATURES,
    }
    columns: dict[str, Any] = {"segments": ["site"], "features": ["viewability"]}
    cb.replay(log, strategies, tick=1, threads=1, **columns)
    cb.assess(log, tick=1, **columns)
    ids = np.arange(_ROWS)
    cb.fit(log | {"id": ids}, tick=1, id="id", wins={"id": ids[_PRICES <= 10]}, trust="all")
    for strategy in strategies:
        with suppress(InputError):  # some strategies have no landscape to price a file with
            cb.suggest(_bidder(strategy), log)


def _learn(strategies: Sequence[str]) -> None:
    graph = cb.FeedbackGraph.bandit(2)
    table = scenarios.gaps(graph, contexts=2)
    for name in MAKERS:
        cb.simulate(table, [name], horizon=_ROWS, seeds=1)
        learner = make(name, table, _ROWS, 0)
        learner.policy(0)
        decision = learner.choose(0)
        learner.learn(decision, np.zeros((1, 2) if learner.cross_learns else 1))
        if learner.takes_round_graphs:
            cb.simulate(scenarios.changing(graph, contexts=2), [name], horizon=_ROWS, seeds=1)
            learner.policy(0, graph=graph)
            learner.choose(0, graph=graph)
    regressor = SimpleNamespace(partial_fit=lambda features, losses: None, predict=lambda features: [0.5])
    fitted = cb.RegressionLearner(graph, contexts=2, regressor=regressor)
    for round_graph in (None, graph):
        fitted.policy(0, graph=round_graph)
        fitted.learn(fitted.choose(0, graph=round_graph), [0.0])
    cb.Exp3G(cb.FeedbackGraph.revealing_action(3), contexts=2)
    own = SimpleNamespace(choose=learner.choose, learn=lambda decision, losses: None)  # as a user's learner runs
    cb.simulate(table, {"own": lambda graph: own}, horizon=_ROWS, seeds=1)


PARTS: dict[str, Callable[[Sequence[str]], None]] = {"bidder": _bid_live, "logs": _read_logs, "learners": _learn}


def main(parts: Sequence[str], strategies: Sequence[str] | None) -> None:
    try:
        for strategy in strategies or ():
            _bidder(strategy)  # so that a wrong name is refused before any long work
        cache.folder().mkdir(parents=True, exist_ok=True)
        for part in parts:
            print(f"Compiling {part}", flush=True)
            PARTS[part](strategies or NAMES)
            if cache.write_errors:
                raise cache.write_errors[0]
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
    print(f"The compiled code is in {cache.folder()}")
