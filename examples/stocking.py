"""How many portions to stock, when a day that sells out hides how many more would have sold.

The demand is a real restaurant's (see data/README.md). What a portion costs each morning is simulated.
The most profitable stock is the quantile of demand at 1 − cost, so one landscape of demand serves every cost.
"""

from pathlib import Path

import numpy as np

import crossbandit as cb

demands = np.loadtxt(Path(__file__).parent / "data" / "yaz-chicken.csv", skiprows=1)
costs = np.random.default_rng(0).uniform(0.1, 0.9, len(demands))  # as a share of the selling price
weekdays = ["Fri", "Sat", "Sun", "Mon", "Tue", "Wed", "Thu"]

landscape = cb.Landscape(tick=1)
profit = 0.0
for day, (demand, cost) in enumerate(zip(demands, costs, strict=True)):
    features = {"weekday": weekdays[day % 7]}
    stock = landscape.stock(1 - cost, features)
    sold = min(stock, demand)
    profit += sold - cost * stock
    landscape.observe(features, at_least=sold, at_most=None if sold == stock else sold)

levels = np.arange(demands.max())
profits = np.minimum(levels, demands[:, None]) - costs[:, None] * levels
print(f"Profit, in portions sold: {profit:,.0f}")
print(f"The best single stock in hindsight: {profits.sum(axis=0).max():,.0f}")
print(f"Knowing each day's demand: {(demands * (1 - costs)).sum():,.0f}")
