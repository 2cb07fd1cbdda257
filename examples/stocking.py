"""How many portions to stock, when a day that sells out hides how many more would have sold.

The demand is a real restaurant's (see data/README.md). What a portion costs each morning is simulated.
Sales at one stock level give the sales at every lower level (the graph), and the profit at any cost (cross-learning).
"""

from pathlib import Path

import numpy as np

import crossbandit as cb

demands = np.loadtxt(Path(__file__).parent / "data" / "yaz-chicken.csv", skiprows=1)
costs = np.random.default_rng(0).uniform(0.1, 0.9, len(demands))  # as a share of the selling price
levels = np.arange(0, 65, 4)
most = levels[-1]

learner = cb.AdaptiveLearner(cb.FeedbackGraph.ordered_down(len(levels)), features=2, seed=0)
profit = 0.0
for demand, cost in zip(demands, costs, strict=True):
    decision = learner.choose([1, cost])
    sold = min(levels[decision.arm], demand)
    profit += sold - cost * levels[decision.arm]

    # The loss is (most - profit) / (2 most), which lies in [0, 1] and is linear in (1, cost).
    stocks = levels[decision.revealed]
    learner.learn(decision, np.column_stack([most - np.minimum(stocks, sold), stocks]) / (2 * most))

profits = np.minimum(levels, demands[:, None]) - costs[:, None] * levels
print(f"Profit, in portions sold: {profit:,.0f}")
print(f"The best single level in hindsight: {profits.sum(axis=0).max():,.0f}")
print(f"A level at random: {profits.mean(axis=1).sum():,.0f}")
