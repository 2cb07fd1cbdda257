"""Chosen scenarios, each with one kind of fault. Every figure is a percentage."""

import itertools
from dataclasses import replace

import numpy as np

from benchmarks.faults.scenarios import DAY, HOUR, Exchange, Outage, Scenario
from benchmarks.faults.world import run

WINS_ONLY = Exchange(losses=False, delay=1)
QUARTER_HOUR = Scenario(steps=900, rows=100, seconds=900, exchanges=(WINS_ONLY,))
DAILY_BUDGET = Scenario(budget=0.28)


def _wins_only(score_from=0, **habits):
    return replace(QUARTER_HOUR, exchanges=(replace(WINS_ONLY, **habits),), score_from=score_from)


DELIVERIES = {
    "They come after a second": QUARTER_HOUR,
    "Delays are log-normal, with a median of 10 s": _wins_only(delay=10, spread=1),
    "The median is 30 s, with a heavy tail": _wins_only(delay=30, spread=1.5),
    "Bids go 3,000 at a time": replace(QUARTER_HOUR, steps=40, seconds=40, rows=3000),
    "Notices stall for 60 s": _wins_only(300, outage=Outage(300, 60)),
    "That backlog comes behind fresh notices": _wins_only(300, outage=Outage(300, 60, backlog="behind")),
    "60 s of notices are lost": _wins_only(300, outage=Outage(300, 60, backlog="never")),
    "Rivals bid 70% to 80% of the value from the start": replace(QUARTER_HOUR, close_rivals=True),
    "Prices rise three times": replace(QUARTER_HOUR, price_jump=(300, 3), score_from=300),
    "Prices rise ten times": replace(QUARTER_HOUR, price_jump=(300, 10), score_from=300),
    "Losses are reported too, before the wins of each 2,000": Scenario(
        steps=40, seconds=40, rows=2000, exchanges=(Exchange(delay=1),), order="losses first"
    ),
}


def percent_of_faultless(scenario):
    return 100 * run(scenario).surplus / run(scenario.without_faults()).surplus


def deliveries(seed):
    return {name: percent_of_faultless(replace(scenario, seed=seed)) for name, scenario in DELIVERIES.items()}


def outages(seed, lengths=(1, 6, 12)):
    """The budget that is charged, at its least and its most over the kinds of exchange and of outage."""
    kinds = [
        (Exchange(), "all", "loss"),
        (Exchange(), "all", "unknown"),
        (Exchange(losses=False), "all", "loss"),
        (Exchange(bills=True), "bills", "loss"),
        (Exchange(bills=True), "bills", "unknown"),
    ]
    figures = {}
    for hours, end in itertools.product(lengths, (22, 24)):
        charged = []
        for (exchange, stops, silence), backlog in itertools.product(kinds, ("later", "never")):
            faulty = replace(exchange, outage=Outage((end - hours) * HOUR, hours * HOUR, stops, backlog))
            result = run(replace(DAILY_BUDGET, seed=seed, exchanges=(faulty,), silence=silence))
            charged.append(100 * result.shares_of_budget().max())
        figures[f"{hours} h, until {end}:00: the least charged"] = min(charged)
        figures[f"{hours} h, until {end}:00: the most charged"] = max(charged)
    return figures


def leaks(seed):
    """An outage from 06:00 to 18:00, which lets a few notices through, and loses the others."""
    figures = {}
    for losses, leak in itertools.product((True, False), (0.001, 0.01, 0.05)):
        exchange = Exchange(losses=losses, outage=Outage(6 * HOUR, 12 * HOUR, backlog="never", leak=leak))
        result = run(replace(DAILY_BUDGET, seed=seed, exchanges=(exchange,)))
        name = f"{'Wins and losses' if losses else 'Wins only'}, {leak:.1%} get through: budget charged"
        figures[name] = 100 * result.shares_of_budget().max()
    return figures


def rare_wins(seed):
    """Only wins are reported, and a tight budget or a dear market makes them rare."""
    usual = Scenario(seed, exchanges=(WINS_ONLY,), budget=0.02)
    figures = {}
    for name, scenario in {"A tight budget": usual, "And a dear market": replace(usual, price_jump=(0, 8))}.items():
        result = run(scenario)
        figures[f"{name}: auctions won"] = 100 * np.mean(result.charges > 0)
        figures[f"{name}: budget charged"] = 100 * result.shares_of_budget().max()
        figures[f"{name}: surplus"] = percent_of_faultless(scenario)
    return figures


def silent_exchange(seed):
    silent = Exchange(outage=Outage(DAY / 4, DAY, backlog="never"))
    result = run(replace(DAILY_BUDGET, seed=seed, exchanges=(silent, Exchange(), Exchange(losses=False))))
    afterwards = result.times >= DAY / 4
    return {
        "Budget charged": 100 * result.shares_of_budget().max(),
        "Share of the later charges that the other two have": 100
        * result.charges[afterwards & (result.exchanges > 0)].sum()
        / result.charges[afterwards].sum(),
    }


def wrong_clock(seed):
    figures = {}
    for error, steps in itertools.product((DAY, -DAY), (2, 10)):
        result = run(replace(DAILY_BUDGET, seed=seed, interface="single", wrong_clock=(0.8 * DAY, steps, error)))
        name = f"A day {'ahead' if error > 0 else 'behind'} for {steps * DAILY_BUDGET.rows} bids: budget charged"
        figures[name] = 100 * result.shares_of_budget().max()
    return figures


def blocked_campaign(seed):
    usual = replace(QUARTER_HOUR, seed=seed, campaigns=3)
    spends = []
    for result in (run(replace(usual, blocked_from=300)), run(usual)):
        spends.append(result.charges[(result.campaigns > 0) & (result.times >= 300)].sum())
    return {"The other campaigns' spend, of that without the block": 100 * spends[0] / spends[1]}


def false_minimums(seed):
    scenarios = {name: Scenario(seed, exchanges=(Exchange(minimums=name),)) for name in ("own bid", "micros")}
    return {f"{name}: surplus, of that with none": percent_of_faultless(each) for name, each in scenarios.items()}


def summary(table, seeds):
    """A row for each figure: its name, its mean over the seeds, and its range."""
    runs = [table(seed) for seed in range(seeds)]
    for name in runs[0]:
        each = [found[name] for found in runs]
        yield [table.__name__, name, f"{np.mean(each):.1f}", f"{min(each):.1f} to {max(each):.1f}"]


TABLES = {
    table.__name__: table
    for table in (deliveries, rare_wins, outages, leaks, silent_exchange, wrong_clock, blocked_campaign, false_minimums)
}
