"""The default strategy on simulated markets: beside the others, after a jump in prices, and in a fleet.

python benchmarks/markets.py [--first-seed 300] [--markets 4]

A market's seed picks its shape. No seed from 200 up was used to choose the bidder's constants.
"""

import argparse
import copy
import itertools
from statistics import NormalDist

import numpy as np

import crossbandit as cb
from crossbandit.auctions import markets
from crossbandit.auctions.policies import NAMES
from crossbandit.auctions.replay.rules import REVEALS
from crossbandit.cli.console import print_table


def leads(name, feedback, seeds):
    """Auto's mean share, and its lead over the best other strategy: the mean, and the worst."""
    segments = ["segment"] if name == "thin" else []
    outcomes = [
        cb.replay(markets.market(name, seed=seed), NAMES, feedback=feedback, tick=1, segments=segments)
        for seed in seeds
    ]
    shares = 100 * np.array([[result.share for result in outcome.results] for outcome in outcomes])
    lead = shares[:, 0] - shares[:, 1:].max(axis=1)
    return f"{shares[:, 0].mean():.1f} ({lead.mean():+.1f}, {lead.min():+.1f})"


def recovery(name, change, feedback, seeds):
    """The share in auctions 20,000 to 40,000 after a jump, of the hindsight policy for the new prices alone."""
    shares = []
    for seed in seeds:
        log = markets.market(name, 102_400, seed)  # 200 auctions a step
        dear = (np.arange(102_400) < 51_200) == (change == "halve")
        log["price"] = np.where(dear, log["price"], np.ceil(log["price"] / 2))
        after = cb.replay({column: rows[51_200:] for column, rows in log.items()}, ["constant:0.5"], tick=1)
        (result,) = cb.replay(log, ["auto"], feedback=feedback, tick=1, seeds=2).results
        shares.append(100 * result.steps[356:456].sum() / after.hindsight.steps[200:400].sum())
    return f"{np.mean(shares):.1f} ({min(shares):.1f})"


def fleet_surplus(log, size, merge_every):
    """Under binary feedback, with the auctions dealt out in turn."""
    base, surplus = cb.Bidder(tick=1, max_pending=1000), 0.0
    fleet = [copy.deepcopy(base) for _ in range(size)]
    rows = zip(log["value"].tolist(), log["price"].tolist(), map(str, log["segment"].tolist()), strict=True)
    for row, (value, price, segment) in enumerate(rows, 1):
        if bid := fleet[row % size].bid(value, segment=segment):
            fleet[row % size].observe(bid, bid.price >= price)
            surplus += (value - bid.price) * (bid.price >= price)
        if merge_every and row % merge_every == 0:
            base = cb.merge(fleet, base)
            for bidder in fleet:
                bidder.adopt(base)
    return surplus


def fleets(seeds):
    for seed in seeds:
        log = markets.market("thin", seed=seed)
        apart, merged, one = (fleet_surplus(log, *fleet) for fleet in ((4, None), (4, 10_000), (1, None)))
        yield [str(seed), f"{apart / one:.1%}", f"{merged / one:.1%}", f"{(merged - apart) / (one - apart):.0%}"]


def with_features(seeds):
    """Beside a policy that is told how prices are made: rivals on a markup over the floor, and additive features."""
    for name, make in {"floor markup": _markups, "four additive features": _additive}.items():
        cases = [make(np.random.default_rng(seed), 100_000) for seed in seeds]
        ratios = [[_against(*case, feedback) for case in cases] for feedback in REVEALS]
        yield [name, *(f"{np.mean(ratio):.1f} ({min(ratio):.1f})" for ratio in ratios)]


def _against(log, told, feedback):
    features = [name for name in log if name not in ("value", "price", "floor")]
    surplus = cb.replay(log, ["auto"], feedback=feedback, tick=1, features=features).results[0].surplus
    return 100 * surplus / (np.maximum(log["value"] - told, 0) * (told >= log["price"])).sum()


def _markups(rng, auctions):
    floors, values = rng.lognormal(4, 0.7, auctions).round() + 1, rng.lognormal(4.9, 0.5, auctions)
    log = {"value": values, "floor": floors, "price": np.ceil(floors * rng.uniform(1, 1.3, auctions))}
    return log, np.ceil(1.3 * floors)


def _additive(rng, auctions):
    codes = {f"f{size}": rng.integers(size, size=auctions) for size in (5, 10, 20, 40)}
    medians = np.log(50) + sum(rng.normal(0, 0.3, 40)[column] for column in codes.values())
    values, grid = rng.lognormal(4.7, 0.5, auctions), np.linspace(-6, 6, 601)
    bids = np.unique(np.geomspace(1, 500, 200).round())
    chances = np.interp((np.log(bids) - medians[:, None]) / 0.35, grid, list(map(NormalDist().cdf, grid)))
    log = codes | {"value": values, "price": np.ceil(rng.lognormal(medians, 0.35))}
    return log, bids[((values[:, None] - bids) * chances).argmax(axis=1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--markets", type=int, default=4, help="of each kind")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.markets)
    print("Auto's share in percent (its lead over the best other strategy: mean, worst)")
    print_table(
        ["Market", *REVEALS], ([name, *(leads(name, kind, seeds) for kind in REVEALS)] for name in markets.NAMES)
    )
    print("\nShare from 20,000 to 40,000 auctions after prices jump: mean (worst)")
    more = range(options.first_seed, options.first_seed + 3 * options.markets)
    jumps = itertools.product(("smooth", "spiky"), ("halve", "double"))
    print_table(
        ["Prices", *REVEALS], ([", ".join(jump), *(recovery(*jump, kind, more) for kind in REVEALS)] for jump in jumps)
    )
    print("\nSurplus in percent of a policy that is told how prices are made: mean (worst)")
    print_table(["Prices", *REVEALS], with_features(seeds))
    print("\nFour bidders on thin segments, beside one that sees every auction")
    print_table(["Seed", "Never merging", "Merging every 10,000", "Gap recovered"], fleets(seeds))


if __name__ == "__main__":
    main()
