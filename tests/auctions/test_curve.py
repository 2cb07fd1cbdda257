"""The curve fit against the textbook estimators that it generalises."""

import numpy as np
import pytest

from crossbandit.auctions.policies.curve import EXACT, LOSSES, WINS, newton_step, variances

LEVELS = 8


def fitted(counts, prior=1e-4):
    mass = np.full(LEVELS + 1, 1 / (LEVELS + 1))
    for _ in range(300):
        newton_step(counts, np.full(LEVELS + 1, prior), mass, np.zeros((3, LEVELS + 1)))
    return mass.cumsum()[:-1]


def outcomes(seed, wins_tell):
    rng, counts = np.random.default_rng(seed), np.zeros((3, LEVELS + 1))
    for price, bid in zip(rng.integers(LEVELS + 1, size=300), rng.integers(LEVELS, size=300), strict=True):
        if bid >= price and wins_tell:
            counts[EXACT, price] += 1
        else:
            counts[WINS if bid >= price else LOSSES, bid] += 1
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_right_censored_outcomes_give_kaplan_meier(seed):
    counts = outcomes(seed, wins_tell=True)
    at_risk = (counts[EXACT] + counts[LOSSES])[::-1].cumsum()[::-1][:LEVELS]
    assert fitted(counts) == pytest.approx(1 - np.cumprod(1 - counts[EXACT, :LEVELS] / at_risk), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_wins_and_losses_give_isotonic_regression(seed):
    counts = outcomes(seed, wins_tell=False)

    def rate(first, last):
        return counts[WINS, first : last + 1].sum() / counts[:, first : last + 1].sum()

    isotonic = [max(min(rate(i, j) for j in range(k, LEVELS)) for i in range(k + 1)) for k in range(LEVELS)]
    assert fitted(counts) == pytest.approx(isotonic, abs=1e-3)


def test_variances_are_those_of_the_full_gaussian_posterior():
    counts, rng = outcomes(0, wins_tell=False), np.random.default_rng(0)
    mass, centre, scratch = *rng.dirichlet(np.ones(LEVELS + 1), 2), np.zeros((3, LEVELS + 1))
    variances(counts, centre, 5.0, mass, scratch)
    times, chances = centre.cumsum()[:-1], mass.cumsum()[:-1]
    bridge = (np.minimum.outer(times, times) - np.outer(times, times)) / 5
    data = np.diag(counts.sum(axis=0)[:-1] / (chances * (1 - chances)))
    assert scratch[2, :-1] == pytest.approx(np.linalg.inv(np.linalg.inv(bridge) + data).diagonal())
