"""What must hold in every scenario, judged against what the world knows."""

import numpy as np

from benchmarks.faults.scenarios import HOUR, Scenario, draw
from benchmarks.faults.world import Result, run

MOST_OF_BUDGET = 1.01
LEAST_COUNTED = 0.99  # of the invoice, as spend or as unconfirmed money
LAST_BILLS = 2 * HOUR  # longer than nearly all bills take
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

    if abs(stats.spend - result.booked.sum()) > 1e-6:
        yield f"spend is {stats.spend:.2f}, but its wins add up to {result.booked.sum():.2f}"

    for number, exchange in enumerate(scenario.exchanges):
        excess = (result.booked - result.charges) * (result.exchanges == number)
        backlog = exchange.outage.backlog if exchange.outage else None
        # A win that failed in mediation is like one whose bill was lost, until later bills rule that out.
        may_be_over = exchange.mediation & ((backlog is not None) | (result.times > scenario.seconds - LAST_BILLS))
        is_wrong = ((excess < -1e-6) & (backlog != "never")) | ((excess > 1e-6) & ~may_be_over)
        if is_wrong.any():
            yield f"{is_wrong.sum()} bids on exchange {number} are not booked as they were charged"

    if result.lessons > np.isfinite(result.bids).sum():
        yield f"{result.lessons} outcomes were learned from {np.isfinite(result.bids).sum()} bids"

    outage_share = np.mean(
        [each.outage.seconds / scenario.seconds if each.outage else 0 for each in scenario.exchanges]
    )
    if result.surplus < (LEAST_SURPLUS - outage_share) * faultless.surplus:
        yield f"surplus is {result.surplus / faultless.surplus:.1%} of that without faults"
