"""What the habits of real exchanges cost the bidder, each against the same auctions without that habit.

python benchmarks/exchanges.py [--seeds 5] [--scale 1] [CASE...]

The markets are simulated, and every call goes through the Python API. The tests run these cases too.
"""

import argparse
import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.cli.console import print_table

DAY, MIDNIGHT = 86_400, 1_767_225_600.0


def at_once(rng, count):
    return np.zeros(count)


def after(seconds):
    return lambda rng, count: np.full(count, float(seconds))


def heavy_tailed(median, spread=1.5):
    """Log-normal. With this spread, one notice in a hundred takes over 30 times the median."""
    return lambda rng, count: rng.lognormal(math.log(median), spread, count)


@dataclass(frozen=True)
class Habits:
    """An exchange, which never tells the minimum to win unless `minimums` is set."""

    wins: bool = True  # the notices that it sends
    losses: bool = True
    bills: bool = False
    minimums: bool = False
    delay: Callable = at_once
    mediation: bool = False  # whether a winner must then beat a second price, and is billed only if it does
    mediation_losses: bool = False


def auctions(count, seconds, seed, peak=1.0):
    """A smooth market whose traffic has a daily cycle, with `peak` times as much at 20:00 as at 08:00."""
    rng, log = np.random.default_rng(seed), market("smooth", count, seed)
    grid = np.linspace(0, seconds, 10_001)
    rate = 1 + (peak - 1) / (peak + 1) * np.cos(2 * np.pi * (grid / DAY - 20 / 24))
    times = np.interp(np.sort(rng.uniform(0, rate[1:].sum(), count)), np.cumsum(rate) - rate[0], grid)
    return log | {"time": MIDNIGHT + times, "mediation": np.round(0.8 * rng.permutation(log["price"]))}


def run(bidder, log, exchanges, names=None, seed=0):
    """Bid through a log. Returns each auction's bid, what was really spent and what was really earned."""
    count, rng, due = len(log["value"]), np.random.default_rng(seed), []
    names = [next(iter(exchanges))] * count if names is None else names
    delays = {name: habits.delay(rng, count).tolist() for name, habits in exchanges.items()}
    bids, spend = np.zeros(count), np.zeros(count)

    def deliver(until):
        while due and due[0][0] <= until:
            now, _, kind, bid, minimum = heapq.heappop(due)
            bidder.bill(bid, bid.price, now=now) if kind == "bill" else bidder.observe(bid, kind, minimum, now=now)

    columns = (log[name].tolist() for name in ("value", "price", "mediation", "time"))
    for row, (name, value, price, mediation, now) in enumerate(zip(names, *columns, strict=True)):
        deliver(now)
        if not (bid := bidder.bid(value, now=now, exchange=name)):
            continue
        habits, won, arrival = exchanges[name], bid.price >= price, now + delays[name][row]
        shown = won and (not habits.mediation or bid.price >= mediation)
        bids[row], spend[row] = bid.price, shown * bid.price
        if habits.wins if won else habits.losses:
            heapq.heappush(due, (arrival, 2 * row, won, bid, price if habits.minimums else None))
        if (shown and habits.bills) or (won and not shown and habits.mediation_losses):
            heapq.heappush(due, (arrival + 2 * habits.wins, 2 * row + 1, "bill" if shown else False, bid, None))
    deliver(math.inf)
    return SimpleNamespace(bids=bids, spend=spend, surplus=(log["value"] - spend) * (spend > 0), stats=bidder.stats())


def unpaced_spend(log):
    """What the best bids on the log's own prices would spend."""
    bids = np.arange(300)
    probabilities = np.searchsorted(np.sort(log["price"]), bids, "right") / len(log["price"])
    best = ((log["value"][:2000, None] - bids) * probabilities).argmax(axis=1)
    return len(log["price"]) * np.mean(best * probabilities[best])


def percent(part, whole):
    return 100 * np.sum(part) / np.sum(whole)


def bidder(seed, **settings):
    return cb.Bidder(tick=1, seed=seed, **settings)


def bills_only(seed, scale):
    """Wins come only as bills, and losses never."""
    log, habits = auctions(int(40_000 * scale), 1000 * scale, seed), Habits(losses=False, delay=heavy_tailed(1))
    noticed = run(bidder(seed), log, {None: habits})
    billed = run(bidder(seed), log, {None: replace(habits, wins=False, bills=True)})
    return {"surplus, % of that with win notices": percent(billed.surplus, noticed.surplus)}


def mediation(seed, scale):
    """Winners go on to a second auction, and are billed only if they win that too."""
    log, figures = auctions(int(60_000 * scale), 3000 * scale, seed), {}
    known = run(bidder(seed), log | {"price": np.maximum(log["price"], log["mediation"])}, {None: Habits()})
    for told, label in ((True, "told"), (False, "not told")):
        habits = Habits(bills=True, minimums=True, mediation=True, mediation_losses=told)
        found = run(bidder(seed), log, {None: habits})
        figures[f"{label} of the loss: spend, % of that billed"] = percent(found.stats.spend, found.spend)
        figures[f"{label} of the loss: surplus, % of that in one auction"] = percent(found.surplus, known.surplus)
    return figures


def silent_budget(seed, scale):
    """Losses are never reported, wins come with a heavy-tailed delay, and the budget is for one hour."""
    log, figures = auctions(int(72_000 * scale), 3600, seed), {}
    budget = cb.Budget(0.25 * unpaced_spend(log), seconds=3600)
    reported = run(bidder(seed, budget=budget), log, {None: Habits()})
    for median in (2, 20):
        found = run(bidder(seed, budget=budget), log, {None: Habits(losses=False, delay=heavy_tailed(median))})
        figures[f"median {median} s: % spent"] = percent(found.spend, budget.amount)
        figures[f"median {median} s: overrun, % of the budget"] = percent(found.stats.overrun, budget.amount)
        figures[f"median {median} s: surplus, % of that with all reported at once"] = percent(
            found.surplus, reported.surplus
        )
    return figures


def two_exchanges(seed, scale):
    """A reports at once. B, half of the traffic, sends only wins, 300 seconds late."""
    log = auctions(int(100_000 * scale), 20_000 * scale, seed)
    on_b = np.random.default_rng(seed).random(len(log["value"])) < 0.5
    exchanges = {"A": Habits(), "B": Habits(losses=False, delay=after(300))}
    shared = run(bidder(seed), log, exchanges, np.where(on_b, "B", "A").tolist())
    alone = run(bidder(seed), {name: column[on_b] for name, column in log.items()}, {None: exchanges["B"]})
    return {
        "B's spend, % of that with its own bidder": percent(shared.spend[on_b], alone.spend),
        "B's surplus, % of that with its own bidder": percent(shared.surplus[on_b], alone.surplus),
    }


def daily_cycle(seed, scale):
    """A daily budget, with traffic that peaks in the evening."""
    count, figures = int(40_000 * scale), {}
    flat = auctions(2 * count, 2 * DAY, seed)
    budget = cb.Budget(0.25 * unpaced_spend(flat) / 2, seconds=DAY, repeat=True, start=MIDNIGHT)

    def second_day(log, found):
        return found.surplus[log["time"] >= MIDNIGHT + DAY]

    best = second_day(flat, run(bidder(seed, budget=budget), flat, {None: Habits()}))
    for peak in (3, 13):
        log = auctions(2 * count, 2 * DAY, seed, peak)
        found = run(bidder(seed, budget=budget), log, {None: Habits()})
        figures[f"{peak}:1, second day: surplus, % of that on flat traffic"] = percent(second_day(log, found), best)

    first = log["time"] < MIDNIGHT + DAY
    own = {name: log[name][first] for name in ("value", "time")} | {"bid": np.round(0.4 * log["value"][first])}
    fitted = cb.fit(own | {"won": own["bid"] >= log["price"][first]}, tick=1, seed=seed)
    fitted.configure(budget=budget)
    found = run(fitted, {name: column[~first] for name, column in log.items()}, {None: Habits()})
    return figures | {"13:1, first day after a fit: surplus, likewise": percent(found.surplus, best)}


def high_rate(seed, scale):
    """10,000 bids a second for longer than the bids are held, and losses never reported."""
    log, rows = auctions(int(3_000_000 * scale), 300 * scale, seed), 1000
    settings = {} if scale >= 1 else {"max_pending": int(1_000_000 * scale)}
    earned = []
    for silent in (False, True):
        own, surplus, due = bidder(seed, **settings), 0.0, []
        for start in range(0, len(log["value"]), rows):
            values, prices, times = (log[name][start : start + rows] for name in ("value", "price", "time"))
            bids = own.bid_many(values, now=times[0])
            won = bids.price >= prices
            surplus += (values - bids.price)[won].sum()
            due.append((bids[won], won[won]) if silent else (bids, won))
            if len(due) > 20 * scale:
                own.observe_many(*due.pop(0), now=times[0])
        earned.append(surplus)
    return {"surplus, % of that with losses reported": percent(*earned[::-1]), "pushed out": own.stats().pushed_out}


CASES = {case.__name__: case for case in (bills_only, mediation, silent_budget, two_exchanges, daily_cycle, high_rate)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of auctions")
    options, table = parser.parse_args(), []
    for name in options.cases or CASES:
        runs = [CASES[name](seed, options.scale) for seed in range(options.seeds)]
        for figure in runs[0]:
            each = [found[figure] for found in runs]
            table.append([name, figure, f"{np.mean(each):.1f}", f"{min(each):.1f} to {max(each):.1f}"])
    print_table(["Case", "Figure", "Mean", "Range"], table)


if __name__ == "__main__":
    main()
