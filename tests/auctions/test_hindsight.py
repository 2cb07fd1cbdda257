import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.replay.tally import Tally


def brute_force(values, prices, floors, ties):
    needed = np.maximum(np.floor(prices) + 1 if ties == "lose" else np.ceil(prices), np.ceil(floors))
    surplus = 0.0
    for band in np.split(np.argsort(values), 16):
        for row in band:
            bids = np.arange(np.ceil(floors[row]), np.floor(values[row]) + 1)
            expected = (values[row] - bids) * (bids[:, None] >= needed[band]).sum(axis=1)
            if len(bids) and expected.max() > 0 and (bid := bids[expected.argmax()]) >= needed[row]:
                surplus += values[row] - bid
    return surplus


@pytest.mark.parametrize("ties", ["win", "lose"])
@pytest.mark.parametrize("seed", range(4))
def test_the_hindsight_policy_equals_brute_force(seed, ties):
    rng = np.random.default_rng(seed)
    values, prices = rng.uniform(0, 300, 1600), rng.lognormal(4, 1, 1600).round(seed % 2)
    floors = rng.uniform(0, 150, 1600) * (rng.random(1600) < seed / 3)
    outcome = cb.replay({"value": values, "price": prices, "floor": floors}, ["constant:0.5"], tick=1, ties=ties)
    assert outcome.hindsight.surplus == pytest.approx(brute_force(values, prices, floors, ties))


def test_a_tally_stays_small_and_close():
    keys, tally = np.random.default_rng(0).integers(10**6, 10**12, 600_000), Tally()
    for part in np.split(keys, 6):
        tally.add(part)
    kept, counts = tally.counts()
    assert len(kept) <= 2**17
    ratios = np.repeat(kept, counts) / np.sort(keys)
    assert 1 <= ratios.min() <= ratios.max() < 1.001
