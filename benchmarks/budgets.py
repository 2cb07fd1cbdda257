"""How well a budget is spent on real logs, by the bidder's pacer and by a PID controller in its place.

python benchmarks/budgets.py LOG... [--tick 1] [--seeds 10] [--search]

A log has the columns `value` and `price`. Each cell gives a figure for each log, and then their mean.
"""

import argparse
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

import crossbandit as cb
from crossbandit import _jit
from crossbandit.auctions.live import calls
from crossbandit.auctions.live.campaigns.accounts import CURRENT
from crossbandit.auctions.live.pending import LOST, WON
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.replay.hindsight import Hindsight
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.ticks import tick_of
from crossbandit.cli.console import print_table

# Whether outcomes come with the minimum, their delay, and whether losses come at all. Time is counted in auctions.
FEEDBACK = {
    "full": (True, 0, True),
    "binary": (False, 0, True),
    "full, delay 1,000": (True, 1000, True),
    "full, silence": (True, 100, False),
}
PARTS = (0.5, 0.25, 0.1)
EXPIRE_AFTER = 5000
GRID = list(itertools.product((100, 400), (0.0, 0.1), (0.03, 0.1, 0.3), (0.0, 0.05)))
BEST_PID = (400, 0.0, 0.1, 0.0)  # the updates in a period, and the three gains: see --search


@_jit.state
class Pid(NamedTuple):
    """The usual pacer: ln(multiplier) is a PID of the shortfall in each interval's spend, against what is left.

    It takes the pacer's place in the same engine, so it has the same landscape, reservations and hard cap.
    """

    length: int
    interval: int
    proportional: float
    integral: float
    derivative: float
    memory: Any
    plans: Any  # the breaker reads these

    def resume_after(self, account, breakers_closed):
        pass

    def count_refusal(self, account, side):
        pass

    def multiplier(self, account, side, accounts, clock, traffic, serial):
        memory, period = self.memory[0], accounts.periods[account, CURRENT]
        if memory.auctions and not memory.auctions % self.interval:
            planned = (period.amount - memory.spend) * self.interval / (self.length - memory.auctions + self.interval)
            error = 1 - (period.spend - memory.spend) / max(planned, 1e-12)
            memory.summed = min(memory.summed + self.integral * error, 0.0)  # no wind-up past a multiplier of 1
            change = self.proportional * error + self.derivative * (error - memory.error)
            memory.output, memory.error, memory.spend = min(memory.summed + change, 0.0), error, period.spend
        memory.auctions += 1
        return math.exp(memory.output)


def _play(engine, values, prices, minimums, delay, losses, keys, ids, bids):
    for row in range(len(values)):
        ids[row], bids[row] = calls.bid_once(engine, values[row], 0.0, keys, 0, float(row))
        due = row - delay
        if due >= 0 and ids[due] and (losses or bids[due] >= prices[due]):
            minimum = prices[due] if minimums else math.nan
            calls.observe_once(engine, ids[due], WON if bids[due] >= prices[due] else LOST, minimum, float(row))


class Log:
    def __init__(self, path, tick):
        batches, self.tick = list(PriceLog(path, tick_of(tick))), tick
        self.values, self.prices = (
            np.concatenate([getattr(b, name) for b in batches]) for name in ("values", "prices")
        )
        policy = Hindsight(batches, Rules(), tick_of(tick))
        bids = (np.concatenate([policy.bids(batch, m) for batch in batches]) for m in np.linspace(0.02, 1, 99))
        self.spends, self.surpluses = np.transpose(sorted(map(self.score, bids)))  # for each fixed multiplier

    def score(self, bids):
        won = bids >= self.prices
        return bids[won].sum(), (self.values - bids)[won].sum()

    def pace(self, feedback, part, seed, pid=None):
        """The percent of the budget spent, and the percent of the best fixed multiplier's surplus."""
        rows, amount = len(self.values), part * self.spends[-1]
        budget = cb.Budget(amount, auctions=rows)
        engine = cb.Bidder(self.tick, seed=seed, budget=budget, expire_after=EXPIRE_AFTER, max_pending=8192).engine
        if pid:
            memory = _jit.record(whole="auctions", real="spend summed error output")
            engine = engine.replaced(pacer=Pid(rows, rows // pid[0], *pid[1:], memory, engine.pacer.plans))
            engine.pacer.plans["target"], engine.pacer.plans["slack"] = amount / rows, 1.0
        scratch = np.zeros(0, np.int64), np.zeros(rows, np.int64), np.zeros(rows)
        arguments = self.values, self.prices, *FEEDBACK[feedback], *scratch
        _jit.bind(_play, engine, *arguments)(*arguments)
        spend, surplus = self.score(scratch[-1])
        return 100 * spend / amount, 100 * surplus / np.interp(amount, self.spends, self.surpluses)


def figures(logs, feedback, part, seeds, pid=None):
    return np.mean([[log.pace(feedback, part, seed, pid) for log in logs] for seed in range(seeds)], axis=0).T


def cell(numbers):
    return " / ".join(f"{number:.1f}" for number in numbers) + f" = {np.mean(numbers):.1f}" * (len(numbers) > 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--tick", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--search", action="store_true", help="only score each of the PID's settings, on one seed")
    options = parser.parse_args()
    logs, cases = [Log(path, options.tick) for path in options.logs], list(itertools.product(FEEDBACK, PARTS))
    if options.search:
        scores = [(np.mean([figures(logs, *case, 1, pid)[1] for case in cases]), pid) for pid in GRID]
        rows = ([*map(str, pid), f"{score:.1f}"] for score, pid in sorted(scores, reverse=True))
        print_table(["Updates", "P", "I", "D", "% of best fixed multiplier"], rows)
        return
    rows = []
    for feedback, part in cases:
        ours, pid = (figures(logs, feedback, part, options.seeds, pid) for pid in (None, BEST_PID))
        rows.append(
            [feedback, f"{part:.0%}", f"{ours[0].mean():.1f}", cell(ours[1]), f"{pid[0].mean():.1f}", cell(pid[1])]
        )
    print_table(["Feedback", "Budget", "% spent", "% of best fixed multiplier", "PID: % spent", "PID: % of best"], rows)


if __name__ == "__main__":
    main()
