"""What must hold in every scenario, judged against what the world knows."""

import numpy as np

from benchmarks.faults.scenarios import Scenario, draw
from benchmarks.faults.world import Result, run

MOST_OF_BUDGET = 1.01
LEAST_COUNTED = 0.99  # of the invoice, as spend or as unconfirmed money
LEAST_SURPLUS = 0.9  # of that without faults, less the share of auctions that fall in an outage


def failures(seed: int) -> list[str]:
    """The invariants that the scenario of this seed breaks."""
    scenario = draw(seed)
    result, faultless = run(scenario), run(scenario.without_faults())
    return [f"seed {seed}: {failure}" for failure in _check(scenario, result, faultless)]


def _check(scenario: Scenario, result: Result, faultless: Result):
    stats, invoice = result.stats, result.charges.sum()
    if result.amount and result.shares_of_budget().max() > MOST_OF_BUDGET:
        yield f"the invoice is {result.shares_of_budget().max():.1%} of the budget"

    counted = stats.spend + stats.reserved + stats.unconfirmed
    if counted < LEAST_COUNTED * invoice:
        yield f"only {counted / invoice:.1%} of the invoice is counted"

    for number, exchange in enumerate(scenario.exchanges):
        charged, booked = result.charges[result.exchanges == number].sum(), result.exchange_stats[f"x{number}"].spend
        backlog = exchange.outage.backlog if exchange.outage else None
        # Where bills seem to have stopped, a win that failed in mediation is like one whose bill was lost.
        may_be_over = exchange.mediation and (backlog is not None or booked < MOST_OF_BUDGET * charged)
        is_under, is_over = booked < charged - 1e-6, booked > charged + 1e-6
        if (is_under and backlog != "never") or (is_over and not may_be_over):
            yield f"{booked:.2f} is booked on exchange {number}, whose invoice is {charged:.2f}"

    if result.lessons > np.isfinite(result.bids).sum():
        yield f"{result.lessons} outcomes were learned from {np.isfinite(result.bids).sum()} bids"

    outage_share = np.mean(
        [each.outage.seconds / scenario.seconds if each.outage else 0 for each in scenario.exchanges]
    )
    if result.surplus < (LEAST_SURPLUS - outage_share) * faultless.surplus:
        yield f"surplus is {result.surplus / faultless.surplus:.1%} of that without faults"
