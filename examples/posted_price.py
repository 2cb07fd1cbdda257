"""What price to quote, when a customer only says yes or no.

A posted price is a procurement auction with one bidder: the sale happens if the price is at or under the customer's
hidden willingness to pay. The customers and the costs are simulated.
"""

import numpy as np

import crossbandit as cb

rng = np.random.default_rng(0)
customers = 20_000
costs = rng.uniform(10, 40, customers)
plans = rng.choice(["personal", "business"], customers)
willing = rng.lognormal(np.log(np.where(plans == "business", 80, 45)), 0.3)

seller = cb.Bidder(tick=0.01, auction="procurement")
for cost, plan, most in zip(costs, plans, willing, strict=True):
    if quote := seller.bid(cost, features={"plan": plan}):
        seller.observe(quote, won=quote.price <= most)

prices = costs[:, None] * np.linspace(1, 4, 61)
by_markup = ((prices - costs[:, None]) * (prices <= willing[:, None])).sum(axis=0)
print(f"Profit: {seller.stats().surplus:,.0f}")
print(f"The best single markup in hindsight: {by_markup.max():,.0f}")
