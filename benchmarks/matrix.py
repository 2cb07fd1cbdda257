"""The default strategy in a matrix of markets, judged by its worst cell.

python benchmarks/matrix.py [--data FOLDER] [--first-seed 300] [--seeds 3] [--only TEXT] [--long]
python benchmarks/matrix.py ... --save FILE       keeps the default's scores
python benchmarks/matrix.py ... --against FILE    counts scores kept by another version as one more baseline
python benchmarks/matrix.py ... --rules           turns each rule off in turn

FOLDER has the real logs that docs/benchmarks/matrix.md names. Scores are percent of optimal surplus. No seed from
200 up was used to choose a constant.
"""

import argparse
import functools
import itertools
import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.csv

import crossbandit as cb
from crossbandit.auctions import markets, policies
from crossbandit.auctions.policies.auto import AutoTuning, auto
from crossbandit.cli.console import print_table

BASELINES = ("constant", "histogram", "logistic", "lognormal")
EXTREMES, FEEDBACKS = ("full", "binary"), ("full", "price-on-loss", "price-on-win", "binary")
NOT_FEATURES = ("value", "price", "floor")
# The hyperparameters that turn each rule off.
RULES = {
    "The location's say over the levels": {"landscape.cells.focus": 0, "landscape.cells.trust_rate": 0},
    "Learning how far to trust each part": {"landscape.cells.trust_rate": 0},
    "Emphasis on the levels next to the bid": {"landscape.cells.emphasis": 0},
    "A head start for an exact level": {"landscape.cells.head_start": 0},
    "Higher odds for round numbers": {"landscape.levels.round_odds": 0},
    "Moving the levels": {"landscape.levels.hysteresis": 1e30},
    "Learning each field's gains": {"landscape.weights.gain_rate": 0},
    "Forgetting the first outcomes": {"landscape.location.early_fading": 0, "landscape.location.censored_fading": 0},
    "Following drift": {"landscape.location.response": 0},
    "Not splitting narrow cells": {"landscape.levels.narrowest": 0},
    "Following a sudden change": {"landscape.location.short_response": 0},
    "The limits on the deviation": {"landscape.location.sharpest": 1000, "landscape.location.bluntest": 0},
    "Doubting wild prices": {"landscape.location.outlier": 1e30},
    "Varying the margin": {"exploration.spread": 0},
    "Searching after a long run": {"exploration.searches": 0},
}


@dataclass(frozen=True)
class Cell:
    name: str
    logs: Callable  # from a seed to the logs, whose scores are averaged
    feedback: str
    options: dict = field(default_factory=dict)  # of `replay`
    repeats: int = 1  # short logs are noisy, so each seed stands for this many

    def score(self, strategy, seeds):
        options = {"tick": 1, "feedback": self.feedback, "threads": 1} | self.options
        outcomes = (
            cb.replay(log, [strategy], seed=each, **options)
            for seed in seeds
            for each in range(seed, seed + 1000 * self.repeats, 1000)
            for log in self.logs(each)
        )
        return 100 * float(np.mean([outcome.results[0].share_of_optimal for outcome in outcomes]))


def cells_of(name, logs, feedbacks=EXTREMES, repeats=1, **options):
    return [Cell(f"{name}, {feedback}", logs, feedback, options, repeats) for feedback in feedbacks]


@functools.cache
def read(path):
    table = pyarrow.csv.read_csv(path)
    return {name: table[name].to_numpy() for name in table.column_names}


def slot_means(log):
    _, slots = np.unique(log["slot"].astype(str), return_inverse=True)
    return (np.bincount(slots, log["price"]) / np.bincount(slots))[slots]


VALUES = {
    "independent": lambda log, noise: log["value"],
    "1.5 p LN(0.3)": lambda log, noise: 1.5 * log["price"] * np.exp(0.3 * noise),
    "1.1 p LN(0.1)": lambda log, noise: 1.1 * log["price"] * np.exp(0.1 * noise),
    "from the slot's mean": lambda log, noise: 1.2 * slot_means(log) * np.exp(0.2 * noise),
    "always 110": lambda log, noise: np.full(len(noise), 110.0),
    "always 25": lambda log, noise: np.full(len(noise), 25.0),
}


def request_logs(folder, values, seed):
    for name in ("week", "shuffled", "2821"):
        log = read(folder / f"requests-{name}.csv.gz")
        log = log | {"price": np.maximum(np.maximum(log["price"], log["floor"]), 1)}
        yield log | {"value": VALUES[values](log, np.random.default_rng(seed).standard_normal(len(log["price"])))}


def campaign_logs(folder, seed):
    for campaign in (2997, 1458):
        log = read(folder / f"ipinyou-{campaign}.csv")
        yield {"value": log["value"], "price": log["price"]}


def share_auctions(folder, seed):
    log = read(folder / "share-auctions.csv.gz")
    values = log["average"] * np.random.default_rng(seed).uniform(1, 1.25, len(log["price"]))
    yield {"value": values, "price": log["price"], "floor": log["floor"]}


def real_cells(folder):
    features = [name for name in read(folder / "requests-week.csv.gz") if name not in NOT_FEATURES]
    for values in VALUES:
        logs = functools.partial(request_logs, folder, values)
        feedbacks = FEEDBACKS if values in ("independent", "1.1 p LN(0.1)") else EXTREMES
        yield from cells_of(f"Requests, value {values}", logs, feedbacks, features=features)
    yield from cells_of(
        "Requests with no features, value 1.1 p LN(0.1)",
        lambda seed: request_logs(folder, "1.1 p LN(0.1)", seed),
        exchange="none",
    )
    campaigns = functools.partial(campaign_logs, folder)
    yield from cells_of("Campaigns", campaigns)
    yield from cells_of("Campaigns, fine tick", campaigns, ["binary"], tick=0.001)
    yield from cells_of("Campaigns, ties lose", campaigns, ["binary"], ties="lose")
    yield from cells_of("Share auctions", functools.partial(share_auctions, folder), repeats=4, tick=0.01)
    works = {"logs": lambda seed: [read(folder / "procurement-tsuchiura.csv")], "repeats": 4, "auction": "procurement"}
    yield from cells_of("Procurement", **works)
    yield from cells_of("Procurement, scale as a feature", **works, ceiling="none", features=["ceiling"])


def floor_following(rng, auctions):
    floors = rng.lognormal(4, 0.7, auctions).round() + 1
    prices = np.ceil(floors * rng.uniform(1, 1.3, auctions))
    return {"value": rng.lognormal(4.9, 0.5, auctions), "floor": floors, "price": prices}


def constant_price(rng, auctions):
    return {"value": np.full(auctions, 100.0), "price": np.full(auctions, float(rng.integers(30, 97)))}


def stepped_price(rng, auctions):
    """One price, which changes without warning at each quarter."""
    prices = np.repeat(rng.permutation([10.0, 35.0, 60.0, 90.0]), auctions // 4)
    return {"value": np.full(auctions, 100.0), "price": prices}


def one_value(rng, auctions):
    return markets.market("spiky", auctions, int(rng.integers(1000))) | {"value": np.full(auctions, 100.0)}


def leaping(rng, auctions):
    log = markets.market("smooth", auctions, int(rng.integers(1000)))
    return log | {"price": np.ceil(log["price"] / np.repeat([1, 10, 1, 10], auctions // 4))}


def often_uncontested(rng, auctions):
    prices = np.where(rng.random(auctions) < 0.4, 1, np.ceil(rng.lognormal(5.1, 0.4, auctions)))
    return {"value": rng.lognormal(5.4, 0.4, auctions), "price": prices}


def two_peaks(rng, auctions):
    prices = rng.lognormal(np.where(rng.random(auctions) < 0.3, 1.6, 5.6), 0.15)
    return {"value": rng.lognormal(5.9, 0.3, auctions), "price": np.ceil(prices)}


def inflating(rng, auctions):
    scale = np.geomspace(100, 15_000, auctions)
    return {
        "value": scale * rng.lognormal(0.6, 0.3, auctions),
        "price": np.ceil(scale * rng.lognormal(0, 0.3, auctions)),
    }


def thin_sales(rng, auctions):
    costs = rng.lognormal(8.6, 1, auctions)
    return {"value": costs, "price": np.ceil(costs * rng.normal(1.05, 0.03, auctions))}


def rare_buyers(rng, auctions):
    willing = np.where(rng.random(auctions) < 0.05, rng.lognormal(8.1, 0.3, auctions).round(), 100)
    return {"value": np.full(auctions, 1000.0), "price": willing}


def unlike_lots(rng, auctions):
    prices = rng.lognormal(6.9, 1.4, auctions).clip(1, 30_000).round()
    floors = np.where(rng.random(auctions) < 0.43, prices, (prices * rng.random(auctions)).round())
    return {"value": prices * rng.lognormal(0.25, 0.3, auctions), "price": prices, "floor": floors}


def customers(rng, auctions):
    willing = rng.lognormal(np.log(rng.uniform(400, 600)), rng.uniform(0.25, 0.45), auctions)
    return {"value": rng.uniform(100, 400, auctions), "price": willing.round()}


def described(rng, auctions):
    """Prices depend on `site` and `size`, and not on the other features."""
    site, size = rng.integers(10, size=auctions), rng.uniform(1, 3, auctions)
    prices = np.ceil(100 * size * rng.lognormal(-1 + 0.15 * site, 0.2))
    noise = {f"noise{count}": rng.integers(count, size=auctions).astype(str) for count in (2, 5, 20, 100, 1000)}
    return {"value": rng.uniform(200, 800, auctions), "price": prices, "site": site, "size": size} | noise


def with_gaps(rng, auctions):
    log = described(rng, auctions)
    is_missing = (rng.random(auctions) < 0.5) & (np.arange(auctions) > auctions / 2)
    return log | {"size": np.where(is_missing, np.nan, log["size"])}


def with_first_outlier(rng, auctions):
    log = described(rng, auctions)
    log["size"][0] = 1e9
    return log


def with_wild_prices(rng, auctions):
    log = described(rng, auctions)
    log["price"][auctions // 10 :][:20] = 15_000
    return log


def after_a_calm(rng, auctions):
    log = markets.market("smooth", auctions, int(rng.integers(1000)))
    log["price"][: -auctions // 30], log["value"][: -auctions // 30] = 50, 52
    return log


def simulated_cells(long):
    def made(market, auctions):
        return lambda seed: [market(np.random.default_rng(seed), auctions)]

    def named(name, auctions):
        return lambda seed: [markets.market(name, auctions, seed)]

    for name in ("smooth", "spiky", "tied"):
        yield from cells_of(f"{name.capitalize()}, 500", named(name, 500), repeats=20)
        yield from cells_of(f"{name.capitalize()}, 30,000", named(name, 30_000), repeats=2)
    for name in ("drift", "rise", "fall"):
        yield from cells_of(f"{name.capitalize()}, 30,000", named(name, 30_000), repeats=2)
    yield from cells_of("Spiky, coarse tick", named("spiky", 10_000), ["binary"], repeats=2, tick=10)
    yield from cells_of("Floor-following", made(floor_following, 20_000))
    yield from cells_of("Constant price", made(constant_price, 5000), repeats=6)
    yield from cells_of("Stepped price", made(stepped_price, 20_000), repeats=3)
    yield from cells_of("Spiky, one value", made(one_value, 50_000), ["binary"], repeats=3)
    yield from cells_of("Tenfold jumps", made(leaping, 20_000), repeats=2)
    yield from cells_of("Unlike lots, 1,200", made(unlike_lots, 1200), repeats=8)
    yield from cells_of("Unlike lots, 12,000", made(unlike_lots, 12_000))
    yield from cells_of("Selling to customers", made(customers, 5000), repeats=3, auction="procurement")
    censored = ["price-on-loss", "binary"]
    yield from cells_of("Often uncontested", made(often_uncontested, 20_000), censored, repeats=2)
    yield from cells_of("Two peaks", made(two_peaks, 20_000), censored, repeats=2)
    yield from cells_of("Inflation", made(inflating, 20_000))
    yield from cells_of("Selling at thin margins", made(thin_sales, 20_000), auction="procurement")
    yield from cells_of("Selling to rare buyers", made(rare_buyers, 20_000), auction="procurement")
    useful, noise = ["site", "size"], [f"noise{count}" for count in (2, 5, 20, 100, 1000)]
    yield from cells_of("Useful features", made(described, 10_000), features=useful)
    yield from cells_of("Noise features", made(described, 10_000), features=noise)
    yield from cells_of("A feature goes missing", made(with_gaps, 10_000), features=useful)
    yield from cells_of("An outlier in the first row", made(with_first_outlier, 10_000), features=useful)
    yield from cells_of("Twenty wild prices", made(with_wild_prices, 10_000), ["price-on-loss"], features=useful)
    yield from cells_of("A change after a calm, 300,000", made(after_a_calm, 300_000))
    if long:
        yield from cells_of("A change after a calm, 3 million", made(after_a_calm, 3_000_000))
        yield from cells_of("Spiky, 3 million", named("spiky", 3_000_000), ["binary"])


@functools.cache
def matrix(folder, long):
    return {cell.name: cell for cell in itertools.chain(real_cells(folder) if folder else (), simulated_cells(long))}


def changed(tuning, changes):
    """`changes` has names such as "exploration.spread"."""
    for name, setting in changes.items():
        part, _, rest = name.partition(".")
        tuning = tuning._replace(**{part: changed(getattr(tuning, part), {rest: setting}) if rest else float(setting)})
    return tuning


def score(folder, long, seeds, name, strategy, changes):
    with mock.patch.object(policies, "auto", functools.partial(auto, tuning=changed(AutoTuning(), changes))):
        return matrix(folder, long)[name].score(strategy, seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="TEXT", help="the cells whose names have this")
    parser.add_argument("--long", action="store_true", help="adds the cells with 3 million auctions")
    parser.add_argument("--save", type=Path, metavar="FILE")
    parser.add_argument("--against", type=Path, metavar="FILE")
    parser.add_argument("--rules", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    names = [name for name in matrix(options.data, options.long) if options.only in name]

    def column(strategy="auto", changes=None):
        task = functools.partial(score, options.data, options.long, seeds, strategy=strategy, changes=changes or {})
        with ProcessPoolExecutor() as pool:
            return np.array(list(pool.map(task, names)))

    ours = column()
    if options.save:
        options.save.write_text(json.dumps(dict(zip(names, ours.tolist(), strict=True))))
    elif options.rules:
        losses = {rule: ours - column(changes=changes) for rule, changes in RULES.items()}
        rows = (
            [rule, f"{lost.mean():.1f}", f"{lost.max():.1f}", names[lost.argmax()]] for rule, lost in losses.items()
        )
        print_table(["Without", "Mean loss", "Worst loss", "In the cell"], rows)
    else:
        others = {strategy: column(strategy) for strategy in BASELINES}
        if options.against:
            others["other version"] = np.array(list(map(json.loads(options.against.read_text()).get, names)))
        leads = ours - np.max(list(others.values()), axis=0)
        table = np.column_stack([ours, *others.values(), leads])
        rows = ([name, *(f"{cell:.1f}" for cell in row)] for name, row in zip(names, table, strict=True))
        print_table(["Cell", "auto", *others, "Lead"], rows)
        print(f"The worst lead is {leads.min():.1f}, in: {names[leads.argmin()]}")


if __name__ == "__main__":
    main()
