"""How often `fit` is wrong, on seeded logs whose hidden prices are known.

python benchmarks/own_log.py [--logs 300] [--first-seed N] [--part verdicts|propensities] [--verbose]

Each log mixes a market, an incumbent bidder and a kind of feedback. Half of them are then spoiled by one mistake.
"""

import argparse
import logging
from collections import Counter, defaultdict

import numpy as np

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.cli.console import print_table

MARKETS = ["smooth", "spiky", "tied", "drift", "rise", "fall", "sites", "floors", "no rival", "procurement", "second"]
FEEDBACK = ["full", "price-on-loss", "price-on-win", "binary"]
INCUMBENTS = ["fixed", "random", "flat", "best", "informed", "unshaded", "learner"]


def auctions(name, rows, seed):
    """Columns of requests with their hidden `price`, and the options that `fit` needs for them."""
    rng = np.random.default_rng([seed, 1])
    log = market(name if name in MARKETS[:6] else rng.choice(["smooth", "spiky"]), rows, seed)
    log = {"value": log["value"].round(2), "price": np.maximum(log["price"].round(), 1), "floor": np.zeros(rows)}
    log["time"], options = 1.7e9 + np.cumsum(rng.exponential(5, rows)).round(), {}
    if name == "sites":
        log["site"], options = rng.integers(6, size=rows), {"features": ["site"]}
        log["price"] = np.ceil(log["price"] * rng.lognormal(0, 0.5, 6)[log["site"]])
    elif name == "floors":
        log["floor"] = rng.choice([0.0, 20, 35, 50], rows)
        log["price"] = np.maximum(log["price"], log["floor"])
    elif name == "no rival":
        log["price"] *= rng.random(rows) > 0.2
    elif name == "procurement":
        size = rng.lognormal(8, 1, rows)
        log = {"time": log["time"], "ceiling": size.round(), "value": (size * rng.uniform(0.6, 0.9, rows)).round()}
        log["price"], options = (size * rng.uniform(0.75, 1, rows)).round(), {"auction": "procurement"}
    elif name == "second":
        options = {"auction": "second-price"}
    return log, options


def surplus(log, bids, options):
    if options.get("auction") == "procurement":
        return np.where(bids <= log["price"], bids - log["value"], 0.0)
    paid = log["price"] if options.get("auction") == "second-price" else bids
    return np.where(bids >= log["price"], log["value"] - paid, 0.0)


def incumbent(name, log, options, rng):
    values, rows = log["value"], len(log["value"])
    if options.get("auction") == "procurement":
        markup = rng.uniform(0.05, 0.9, rows if name == "random" else 1)
        return np.ceil(values + markup * (log["ceiling"] - values))
    if name == "learner":  # crossbandit itself, having seen every price
        seen = log | {"bid": log["price"] + 1, "won": np.ones(rows), "min_to_win": log["price"]}
        return cb.suggest(cb.fit(seen, 1, trust="all", **options), log)
    if name == "best":  # the best bid for each value, in hindsight
        ticks = np.arange(1.0, 400)
        wins = np.searchsorted(np.sort(log["price"]), ticks, "right") / rows
        best = np.array([ticks[((value - ticks) * wins).argmax()] for value in ticks])
        return np.maximum(best[np.clip(values.astype(int) - 1, 0, 398)], log["floor"])
    bids = {
        "fixed": values * rng.uniform(0.3, 0.9),
        "random": values * rng.uniform(0.2, 0.95, rows),
        "flat": np.minimum(0.9 * values, rng.uniform(30, 80)),
        "informed": np.minimum(0.95 * values, 1 + 1.2 * log["price"] * rng.lognormal(0, 0.3, rows)),
        "unshaded": values,
    }
    return np.floor(bids[name])


def with_outcomes(log, bids, options, feedback):
    won = bids <= log["price"] if options.get("auction") == "procurement" else bids >= log["price"]
    told = {"full": won | ~won, "price-on-loss": ~won, "price-on-win": won, "binary": won & ~won}[feedback]
    told |= won & (options.get("auction") == "second-price")
    return log | {"bid": bids, "won": won.astype(float), "min_to_win": np.where(told, log["price"], np.nan)}


def part(log, rows):
    return {name: column[rows] for name, column in log.items()}


def without(log, name):
    return {other: column for other, column in log.items() if other != name}


def on_wins(log, amounts):
    return log | {"min_to_win": np.where(log["won"] == 1, amounts, log["min_to_win"])}


def mistakes(log, options, rng):
    """Each is a log as it might be given, and the options that it is given with."""
    rows, won = len(log["won"]), log["won"] == 1
    untimed, by_outcome, half = without(log, "time"), np.argsort(~won, kind="stable"), rng.random(rows) < 0.5
    blind = log | {"min_to_win": np.full(rows, np.nan)}
    spoiled = {
        "wins, then losses, with times": part(log, by_outcome),
        "the same, with dates only": part(log | {"time": log["time"] // 86_400 * 86_400}, by_outcome),
        "shuffled, with times": part(log, rng.permutation(rows)),
        "wins, then losses": part(untimed, by_outcome),
        "the same, day by day": part(untimed, np.lexsort((~won, np.arange(rows) // 1000))),
        "sorted by value": part(untimed, np.argsort(log["value"])),
        "sorted by bid": part(untimed, np.argsort(-log["bid"])),
        "wins only": part(log, won),
        "losses only": part(log, ~won),
        "losses left blank": log | {"won": np.where(won, 1, np.nan)},
        "the last wins missing": blind | {"won": log["won"] * (np.arange(rows) < 0.85 * rows)},
        "outcomes reversed": log | {"won": 1 - log["won"]},
        "the price paid as the minimum": on_wins(log, log["bid"]),
        "the same, on half of the wins": on_wins(log, np.where(half, log["bid"], log["price"])),
        "the floor as the minimum": on_wins(log, log.get("floor", log.get("ceiling"))),
        "minimums in another unit": on_wins(log, log["price"] / 1000),
        "0 for unknown": log | {"min_to_win": np.nan_to_num(log["min_to_win"])},
        "0 for some wins' minimums": on_wins(log, half * log["price"]),
        "values in a smaller unit": log | {"value": log["value"] * 1000},
        "values in a larger unit": log | {"value": log["value"] / 1000},
    }
    found = {name: (given, options) for name, given in spoiled.items()}
    leak = options | {"features": [*options.get("features", ()), "cost"]}
    found["the cost as a feature"] = log | {"cost": np.nan_to_num(log["bid"]) * won}, leak
    if options.get("auction") == "procurement":
        return {"procurement taken for buying": (without(log, "ceiling"), {})} | found
    return found


def verdicts(seeds, verbose):
    tallies, errors = defaultdict(Counter), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        names = [str(rng.choice(each)) for each in (MARKETS, INCUMBENTS, FEEDBACK)]
        rows = int(rng.choice([2000, 8000, 24_000]))
        whole, options = auctions(names[0], rows + rows // 4, seed)
        whole = with_outcomes(whole, incumbent(names[1], whole, options, rng), options, names[2])
        log, following = part(whole, np.s_[:rows]), part(whole, np.s_[rows:])
        kind, given, told = "none", log, options
        if seed % 2:
            spoiled = mistakes(log, options, rng)
            kind = list(spoiled)[seed // 2 % len(spoiled)]
            given, told = spoiled[kind]
        tally = tallies[kind]
        tally["logs"] += 1
        try:
            found = cb.assess(given, 1, **told)
        except cb.InputError as error:
            tally["refused"] += 1
            if verbose and (kind == "none" or "with times" in kind or "dates" in kind):
                print(seed, *names, rows, kind, "REFUSED", error)
            continue
        # The truth is what the saved model earns on the auctions that follow the log, against the incumbent.
        bids = cb.suggest(found.bidder, following | {"cost": np.zeros(rows // 4)})
        logged = surplus(following, following["bid"], options)
        gains = surplus(following, bids, options) - logged
        wrong = {"switch": gains.mean() < 0, "stay": gains.mean() > 0, "cannot tell": False}[found.gain.verdict]
        tally[found.gain.verdict] += 1
        tally["wrong"] += wrong
        scale = max(logged.mean(), (logged + gains).mean())
        miss = (found.gain.estimate - gains.mean()) / scale
        if found.gain.estimate_is_supported:
            errors.append(abs(miss))
        if verbose and (wrong or (found.gain.estimate_is_supported and abs(miss) > 0.2)):
            print(
                seed, *names, rows, kind, found.gain.verdict, f"true {gains.mean() / scale:+.1%}, guess off {miss:+.1%}"
            )
    columns = ["logs", "refused", "switch", "stay", "cannot tell", "wrong"]
    tallies["all"] = sum(tallies.values(), Counter())
    print_table(["Mistake", *columns], [[kind, *(str(t[c]) for c in columns)] for kind, t in sorted(tallies.items())])
    quantiles = ", ".join(f"{error:.1%}" for error in np.quantile(errors, [0.5, 0.95, 1]))
    print(f"\nA guess was shown for {len(errors)} logs. Its median, 95% and worst error in surplus: {quantiles}")


def randomised(design, log, rng):
    """Bids and their propensities."""
    values, rows = log["value"], len(log["value"])
    low, high = np.floor(0.1 * values), np.floor(0.95 * values)
    usual = np.floor(values * rng.uniform(0.3, 0.9))
    if design == "a few multipliers":
        return np.floor(values * rng.choice(np.arange(0.2, 0.95, 0.1), rows)), np.full(rows, 1 / 8)
    if design == "near the usual bid":
        low, high = np.floor(0.8 * usual), np.ceil(np.minimum(1.2 * usual, values))
    drawn, propensities = low + np.floor(rng.random(rows) * (high - low + 1)), 1 / (high - low + 1)
    if design in ("every bid", "near the usual bid"):
        return drawn, propensities
    chosen = rng.random(rows) < 0.2
    bids = np.where(chosen, drawn, usual)
    if design == "a fifth, logged apart":
        return bids, np.where(chosen, propensities, np.nan)
    return bids, 0.2 * propensities + 0.8 * (bids == usual)


def propensities(seeds, verbose):
    designs = ["every bid", "a fifth of the bids", "a fifth, logged apart", "near the usual bid", "a few multipliers"]
    tallies, widths = defaultdict(Counter), defaultdict(list)
    for seed in seeds:
        rng, design = np.random.default_rng(seed), designs[seed % len(designs)]
        name, rows = str(rng.choice(MARKETS[:7])), int(rng.choice([20_000, 80_000]))
        log, options = auctions(name, rows, seed)
        bids, log["propensity"] = randomised(design, log, rng)
        found = cb.assess(with_outcomes(log, bids, options, "binary"), 1, **options)
        later, gain = part(log | {"bid": bids}, found.backtest.rows.positions), found.gain
        truth = (surplus(later, found.backtest.bids, options) - surplus(later, later["bid"], options)).mean()
        low, high = gain.doubly_robust.interval if gain.doubly_robust else (np.nan, np.nan)
        wrong = {"switch": truth < 0, "stay": truth > 0, "cannot tell": False}[gain.verdict]
        for key in (design, "all"):
            counts = {"intervals": low == low, "covered": low <= truth <= high, "wrong": wrong}
            tallies[key].update(
                {k: int(v) for k, v in counts.items()}, logs=1, verdicts=int(gain.verdict != "cannot tell")
            )
            widths[key].append((high - low) / gain.logged)
        if verbose and (truth < low or truth > high):
            print(seed, design, name, rows, *(f"{end / gain.logged:+.1%}" for end in (low, truth, high)))
    columns = ["logs", "intervals", "covered", "verdicts", "wrong"]
    table = [
        [key, *(str(tallies[key][c]) for c in columns), f"{np.nanmedian(widths[key]):.0%}"] for key in [*designs, "all"]
    ]
    print_table(["Randomised", *columns, "median width"], table)


def main():
    parts = {"verdicts": verdicts, "propensities": propensities}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=20_000, help="the checks were designed on seeds below this")
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--verbose", action="store_true", help="print each log that went wrong")
    options = parser.parse_args()
    logging.disable()
    for name in [options.part] if options.part else parts:
        parts[name](range(options.first_seed, options.first_seed + options.logs), options.verbose)


if __name__ == "__main__":
    main()
