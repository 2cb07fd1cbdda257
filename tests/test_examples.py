import runpy
from pathlib import Path

import pytest


@pytest.fixture
def figures(capsys):
    def run(name):
        runpy.run_path(Path(__file__).parents[1] / "examples" / name)
        return [float(line.split()[-1].replace(",", "")) for line in capsys.readouterr().out.splitlines()]

    return run


def test_stocking_beats_the_best_single_stock(figures):
    ours, single, clairvoyant = figures("stocking.py")
    assert single < ours < clairvoyant


def test_posted_prices_beat_the_best_single_markup(figures):
    ours, markup = figures("posted_price.py")
    assert ours > 1.1 * markup


def test_sleeping_arms_come_close_to_the_best_free_courier(figures):
    ours, best, blind = figures("sleeping_arms.py")
    assert ours - best < 0.05 * (blind - best)


def test_fraud_review_beats_both_fixed_rules(figures):
    ours, everything, nothing = figures("fraud_review.py")
    assert ours < 0.85 * min(everything, nothing)
