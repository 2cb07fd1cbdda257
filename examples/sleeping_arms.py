"""Which courier to book, when each is free on only some days. The couriers are simulated.

A booking shows that courier's delay for each kilometre and at the depot, and so what any other parcel would have met.
"""

import numpy as np

import crossbandit as cb

generator = np.random.default_rng(0)
# A courier's mean delay, as a share of the worst allowed: at the depot, and on top of that over the longest trip.
delays = np.array([[0.02, 0.45], [0.30, 0.05], [0.15, 0.25], [0.45, 0.45], [0.02, 0.05]])
free = np.array([0.7, 0.7, 0.5, 1.0, 0.2])

learner = cb.AdaptiveLearner(cb.FeedbackGraph.bandit(len(delays)), features=2, seed=0)
ours, best, blind = [], [], []
for _ in range(10_000):
    trip = np.array([1, generator.random()])
    available = generator.random(len(free)) < free
    decision = learner.choose(trip, available)
    learner.learn(decision, generator.binomial(4, 2 * delays[decision.revealed]) / 8)

    expected = delays @ trip
    ours.append(expected[decision.arm])
    best.append(expected[available].min())
    blind.append(expected[available].mean())

print(f"Mean delay: {np.mean(ours):.3f}")
print(f"Always the best free courier: {np.mean(best):.3f}")
print(f"Any free courier: {np.mean(blind):.3f}")
