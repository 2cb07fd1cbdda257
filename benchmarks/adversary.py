"""Searches for instances that break `AdaptiveLearner`, and reruns the worst at longer horizons so that growth shows.

python benchmarks/adversary.py [--seed N]    (about three minutes)

For each small graph, random search and then hill climbing maximise the learner's regret over instances with three
phases and two contexts, whose arms may be tied, noiseless or asleep. The figures are from fresh seeds, in units of
√(αT ln K), beside Algorithm 2's on the same instance.
"""

import argparse
import math

import numpy as np

import crossbandit as cb
from crossbandit.cli.console import print_table
from crossbandit.simulation import Bernoulli

Graph = cb.FeedbackGraph
GRAPHS = {
    "bandit(2)": Graph.bandit(2),
    "bandit(3)": Graph.bandit(3),
    "complete(2)": Graph.complete(2),
    "ordered_up(3)": Graph.ordered_up(3),
    "apple_tasting()": Graph.apple_tasting(),
    "loopless(2)": Graph.loopless(2),
    "loopless(3)": Graph.loopless(3),
    "one loopless arm of 3": Graph.random(3, 0, loopless=1),
}
SEARCH_HORIZONS, REPORT_HORIZONS = (2**11, 2**14), (2**11, 2**14, 2**17, 2**20)
RANDOM_TRIES, CLIMBS = 80, 120


def random_instance(generator, arms):
    spread = generator.choice([0, 0.03, 0.5], (3, 1, 2))  # a tie, a near tie, or far apart
    return {
        "means": (generator.uniform(-0.2, 1.2, (3, 1, 2)) + spread * generator.normal(size=(3, arms, 2))).clip(0, 1),
        "switches": generator.random(2),
        "rare": generator.random(1),
        "awake": generator.uniform(0.05, 2, arms).clip(0, 1),
        "noise": generator.random(1),
    }


def nearby(generator, instance):
    step = generator.choice([0.02, 0.1, 0.4])
    return {
        name: (array + generator.normal(0, step, array.shape) * (generator.random(array.shape) < 0.3)).clip(0, 1)
        for name, array in instance.items()
    }


def regret(graph, instance, learner, horizon, seeds):
    rare = instance["rare"].item() ** 4 / 2
    world = Bernoulli(
        graph,
        instance["means"],
        switches=instance["switches"],
        context_probabilities=[1 - rare, rare],
        awake=instance["awake"],
        noise=instance["noise"].item() > 0.5,
    )
    results = cb.simulate(world, [learner], horizon=horizon, seeds=seeds, threads=1)
    return results.regret(learner).mean / math.sqrt(graph.independence_number * horizon * math.log(graph.arms))


def worst_instance(generator, graph, horizon):
    worst, highest = None, -math.inf
    for attempt in range(RANDOM_TRIES + CLIMBS):
        instance = random_instance(generator, graph.arms) if attempt < RANDOM_TRIES else nearby(generator, worst)
        score = regret(graph, instance, "adaptive", horizon, range(2))
        if score > highest and (score := regret(graph, instance, "adaptive", horizon, range(12))) > highest:
            worst, highest = instance, score
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each instance found")
    options = parser.parse_args()
    generator, table = np.random.default_rng(options.seed), []
    for name, graph in GRAPHS.items():
        for searched in SEARCH_HORIZONS:
            instance, cells = worst_instance(generator, graph, searched), []
            for horizon in REPORT_HORIZONS:
                seeds = range(100, 100 + min(40, 2**23 // horizon))
                pair = [regret(graph, instance, learner, horizon, seeds) for learner in ("adaptive", "epoch")]
                cells.append("{:.2f} / {:.2f}".format(*pair))
            table.append([name, f"{searched:,}", *cells])
            if options.show:
                print(name, {key: array.round(2).tolist() for key, array in instance.items()})
    print_table(["graph", "searched at", *(f"T = {horizon:,}" for horizon in REPORT_HORIZONS)], table)


if __name__ == "__main__":
    main()
