"""Which payments to review, when only a review shows whether one is fraud. The payments are simulated.

This is apple tasting: arm 0 (review) reveals both arms, and arm 1 (pass) reveals nothing, not even itself. Halfway
through, fraud becomes eight times as common. A learner that had stopped reviewing would never find out.
"""

import numpy as np

import crossbandit as cb

REVIEW, REVIEW_COST, PAYMENTS = 0, 0.06, 40_000  # money is in units of the largest payment
generator = np.random.default_rng(0)
amounts = generator.random(PAYMENTS)
frauds = generator.random(PAYMENTS) < np.repeat([0.04, 0.32], PAYMENTS // 2)

learner = cb.AdaptiveLearner(cb.FeedbackGraph.apple_tasting(), features=2, seed=0)
cost = 0.0
for amount, fraud in zip(amounts, frauds, strict=True):
    decision = learner.choose([1, amount])
    if decision.arm == REVIEW:
        cost += REVIEW_COST
        learner.learn(decision, [[REVIEW_COST, 0], [0, fraud]])  # a fraud that passes loses its amount
    else:
        cost += fraud * amount  # nothing is revealed, so there is nothing to learn

print(f"Cost: {cost:,.0f}")
print(f"Reviewing everything: {REVIEW_COST * PAYMENTS:,.0f}")
print(f"Reviewing nothing: {amounts[frauds].sum():,.0f}")
