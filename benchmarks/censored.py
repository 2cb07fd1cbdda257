"""The landscape beyond ad auctions: stocking, posted prices and procurement, each beside the usual methods.

python benchmarks/censored.py [--procurement LOG] [--first-seed 300] [--seeds 5]

The log has the columns `value` (the cost), `price` (the lowest rival bid) and `ceiling`. Each peer gets the best of a
search over its settings on the very data that it is scored on. No seed from 200 up was used to choose any constant.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import NormalDist

import numpy as np

import crossbandit as cb
from crossbandit.cli.console import print_table
from crossbandit.tables import Column, Table

SERVICE_LEVEL = 0.7  # a unit costs 0.3 of its price
CUSTOMERS, PRICES = 20_000, np.linspace(0, 100, 21)


def restaurant(seed):
    demands = np.loadtxt(Path(__file__).parents[1] / "examples" / "data" / "yaz-chicken.csv", skiprows=1)
    return demands, [{"weekday": f"day {day % 7}"} for day in range(len(demands))], "weekday"


def hourly(seed):
    """A year of hours, with a trend that doubles demand, a daily cycle, and weather."""
    rng, hours = np.random.default_rng(seed), np.arange(24 * 365)
    temperature = 15 + 8 * np.sin(hours / len(hours) * 2 * np.pi) + np.repeat(rng.normal(0, 4, 365), 24)
    rain = np.repeat(rng.random(365 * 4) < 0.15, 6)
    cycle = rng.uniform(0.5, 1.0) * np.sin((hours % 24 - rng.uniform(6, 10)) / 24 * 2 * np.pi)
    mean = rng.uniform(20, 100) * np.exp(np.log(2) * hours / len(hours) + cycle + 0.03 * (temperature - 15) - rain / 2)
    rows = zip((hours % 24).tolist(), temperature.round(1).tolist(), rain.tolist(), strict=True)
    features = [{"hour": f"{hour}h", "temperature": degrees, "rain": wet} for hour, degrees, wet in rows]
    return rng.poisson(mean * rng.gamma(25, 1 / 25, len(hours))).astype(float), features, "hour"


def stock_by_landscape(demands, features):
    landscape = cb.Landscape(tick=1)
    for demand, row in zip(demands, features, strict=True):
        yield (stock := landscape.stock(SERVICE_LEVEL, row))
        landscape.observe(row, at_least=min(stock, demand), at_most=demand if demand < stock else None)


def stock_by_quantile_regression(demands, features, rate, in_logs):
    """Online gradient descent on the pinball loss, whose gradient needs only whether stock sold out."""
    weights = defaultdict(float, constant=np.log(20) if in_logs else 20.0)
    for demand, row in zip(demands, features, strict=True):
        terms = {"constant": 1.0} | {item: 1.0 for item in row.items() if item[0] != "temperature"}
        terms["temperature"] = (row.get("temperature", 15) - 15) / 8
        score = sum(weights[term] * size for term, size in terms.items())
        yield (stock := max(round(np.exp(score) if in_logs else score), 0))
        for term, size in terms.items():
            weights[term] += rate * (SERVICE_LEVEL - (demand < stock)) * size


def stock_by_kaplan_meier(demands, features, group, growth, kept):
    """The quantile of each group's Kaplan–Meier curve, or `growth` times its largest sale if the curve stops short."""
    counts = defaultdict(lambda: np.zeros((2, int(demands.max()) + 2)))
    for demand, row in zip(demands, features, strict=True):
        exact, at_risk = own = counts[row[group]]
        reached = np.flatnonzero(1 - np.cumprod(1 - exact / np.maximum(at_risk, 1e-300)) >= SERVICE_LEVEL)
        yield (stock := reached[0] + 1 if len(reached) else int(growth * max(np.count_nonzero(at_risk), 15)))
        own *= kept
        at_risk[: min(int(demand) + 1, stock)] += 1
        exact[int(demand)] += demand < stock


def stocking(data, seeds):
    """Each method's profit, in percent of that from knowing every demand."""
    cases = [data(seed) for seed in seeds]

    def share(method):
        stocks = [(np.fromiter(method(*case), float), case[0]) for case in cases]
        profits = [(np.minimum(s, d) - (1 - SERVICE_LEVEL) * s).sum() / (SERVICE_LEVEL * d.sum()) for s, d in stocks]
        return 100 * np.mean(profits)

    regressions = [(rate, True) for rate in (0.01, 0.02, 0.05, 0.1)] + [(rate, False) for rate in (0.3, 1, 3)]
    curves = [(growth, kept) for growth in (1.2, 1.6) for kept in (1.0, 0.97, 0.9)]
    return [
        share(lambda d, f, g: stock_by_landscape(d, f)),
        max(share(lambda d, f, g, s=s: stock_by_quantile_regression(d, f, *s)) for s in regressions),
        max(share(lambda d, f, g, s=s: stock_by_kaplan_meier(d, f, g, *s)) for s in curves),
    ]


def posted_prices(seed, shift):
    """Expected profit in percent of the best policy's: ours, and Thompson sampling's over all and for each group."""
    rng = np.random.default_rng(seed)
    costs, groups = rng.uniform(10, 40, CUSTOMERS), rng.integers(4, size=(2, CUSTOMERS))
    medians = np.log(rng.uniform(40, 60)) + sum(rng.normal(0, shift, 4)[group] for group in groups)
    spread, grid = rng.uniform(0.25, 0.45), np.linspace(-8, 8, 1601)
    willing, normal = rng.lognormal(medians, spread), list(map(NormalDist().cdf, grid))

    def expected(prices):
        return (prices - costs) * np.interp((medians - np.log(prices)) / spread, grid, normal)

    def thompson(cells):
        counts, prices = np.ones((16, 2, len(PRICES))), []
        for cost, cell, most in zip(costs, cells, willing, strict=True):
            arm = ((PRICES - cost) * rng.beta(*counts[cell])).argmax()
            counts[cell, int(PRICES[arm] > most), arm] += 1
            prices.append(PRICES[arm])
        return np.array(prices)

    seller, ours = cb.Bidder(auction="procurement", seed=seed), []
    for cost, first, second, most in zip(costs, *groups, willing, strict=True):
        quote = seller.bid(cost, features={"region": f"r{first}", "plan": f"p{second}"} if shift else None)
        seller.observe(quote, quote.price <= most)
        ours.append(quote.price)
    best = np.max([expected(price) for price in np.geomspace(10, 300, 400)], axis=0).sum()
    policies = [np.array(ours), thompson(0 * groups[0]), thompson((4 * groups[0] + groups[1]) * bool(shift))]
    return [100 * expected(prices).sum() / best for prices in policies]


def procurement(path):
    names = ("value", "price", "ceiling")
    batches = list(Table(path).batches([Column(name) for name in names]))
    log = {name: np.concatenate([batch.money(name) for batch in batches]) for name in names}
    for label, settings in {"as the ceiling": {}, "as a feature": {"ceiling": "none", "features": ["ceiling"]}}.items():
        for feedback in ("full", "binary"):
            outcome = cb.replay(log, auction="procurement", feedback=feedback, seeds=5, **settings)
            yield [label, feedback, *(f"{100 * result.share_of_optimal:.1f}" for result in outcome.results)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--procurement", metavar="LOG")
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    rows = {"restaurant": stocking(restaurant, [0]), "hourly": stocking(hourly, seeds)}
    table = [[name, *(f"{share:.1f}" for share in shares)] for name, shares in rows.items()]
    print_table(["Stocking", "Landscape", "Quantile regression", "Kaplan–Meier"], table)
    rows = {
        name: np.mean([posted_prices(seed, shift) for seed in seeds], 0) for name, shift in (("none", 0), ("two", 0.2))
    }
    table = [[name, *(f"{share:.1f}" for share in shares)] for name, shares in rows.items()]
    print_table(["Posted prices: features", "Bidder", "Thompson sampling", "The same for each group"], table)
    if options.procurement:
        header = [
            "Procurement: the ceiling given",
            "Feedback",
            "auto",
            "constant",
            "histogram",
            "logistic",
            "lognormal",
        ]
        print_table(header, procurement(options.procurement))


if __name__ == "__main__":
    main()
