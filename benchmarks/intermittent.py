"""`Landscape` on demand that is often zero, and on a history that is sorted by its answers.

python benchmarks/intermittent.py [--parts FILE] [--survey FILE] [--first-seed 300] [--seeds 20]

The file of parts has a row for each, with its name and then its sales in each month. The survey has a row for each
answer, which places an amount from `lower` to under `upper`, where 999 is no bound.
"""

import argparse

import numpy as np
import pyarrow.csv

import crossbandit as cb
from crossbandit.cli.console import print_table

HISTORY = 12  # months of exact demand
FOLDS = 4


def stock_one_item(demands, probability):
    landscape = cb.Landscape()
    for demand in demands:
        yield (stock := landscape.stock(probability))
        landscape.observe(at_least=min(stock, demand), at_most=demand if demand < stock else None)


def profit(stocks, demands, probability):
    return (np.minimum(stocks, demands) - (1 - probability) * stocks).sum()


def lumpy(seed):
    """Percent of the best fixed stock's profit."""
    rng = np.random.default_rng(seed)
    demands = (rng.random(1000) < 0.4) * rng.poisson(40, 1000)
    best = max(profit(np.full(1000, stock), demands, 0.7) for stock in range(80))
    return 100 * profit(np.fromiter(stock_one_item(demands, 0.7), float), demands, 0.7) / best


def parts_profit(table, probability):
    features = {"part": [f"part {name}" for name in table.column(0).to_pylist()]}
    landscape, total = cb.Landscape(), 0.0
    for month, demands in enumerate(column.to_numpy() for column in table.columns[1:]):
        if month < HISTORY:
            landscape.observe_many(features, demands, demands)
            continue
        stocks = landscape.stock_many(probability, features)
        total += profit(stocks, demands, probability)
        landscape.observe_many(features, np.minimum(stocks, demands), np.where(demands < stocks, demands, np.inf))
    return total


def survey_log_loss(table, fold):
    lows, uppers = table["lower"].to_numpy(), table["upper"].to_numpy()
    highs = np.where(uppers == 999, np.inf, uppers - 1)
    features, is_held_out = table.drop_columns(["lower", "upper", "answer"]), np.arange(len(lows)) % FOLDS == fold
    landscape = cb.Landscape()
    landscape.observe_many(features.filter(~is_held_out), lows[~is_held_out], highs[~is_held_out])
    up_to_high = np.where(np.isinf(highs), 1.0, landscape.cdf_many(uppers - 1, features))
    under_low = np.where(lows == 0, 0.0, landscape.cdf_many(np.maximum(lows - 1, 0), features))
    return -np.log((up_to_high - under_low)[is_held_out]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", metavar="FILE")
    parser.add_argument("--survey", metavar="FILE")
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    shares = [lumpy(seed) for seed in range(options.first_seed, options.first_seed + options.seeds)]
    stocked = np.fromiter(stock_one_item(np.zeros(2000), 0.7), float)[1000:] > 0
    rows = [
        ["Lumpy demand: percent of the best fixed stock's profit", f"{np.mean(shares):.1f} (worst {min(shares):.1f})"],
        ["No demand: percent of later days stocked", f"{100 * stocked.mean():.1f}"],
    ]
    if options.parts:
        table = pyarrow.csv.read_csv(options.parts)
        rows += [[f"Parts: profit at {level}", f"{parts_profit(table, level):,.0f}"] for level in (0.7, 0.9)]
    if options.survey:
        table = pyarrow.csv.read_csv(options.survey)
        loss = np.mean([survey_log_loss(table, fold) for fold in range(FOLDS)])
        rows.append(["Survey: held-out log loss", f"{loss:.3f}"])
    print_table(["Case", "Figure"], rows)


if __name__ == "__main__":
    main()
