"""What a simulated run consists of, and how a random one is drawn from a seed."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

HOUR, DAY = 3600, 86_400
INTERFACES = ("single", "batch", "http")


@dataclass(frozen=True)
class Outage:
    """Notices stop from `start` for `seconds`.

    What was held back then comes at once ("later"), an eighth of a run after fresh notices do ("behind"), or "never".
    """

    start: float
    seconds: float
    stops: Literal["all", "wins", "bills"] = "all"  # "wins" stops bills too, but lets loss notices through
    backlog: Literal["later", "behind", "never"] = "later"
    by_arrival: bool = False  # whether it takes the notices that are due then, and not those of the bids made then
    leak: float = 0.0  # the share of auctions whose notices get through it


@dataclass(frozen=True)
class Exchange:
    wins: bool = True  # the notices that it sends
    losses: bool = True
    bills: bool = False
    mediation: bool = False  # whether a winner must beat a second price to be charged, and is not told if it fails
    second_price: bool = False
    minimums: Literal["none", "true", "own bid", "micros"] = "none"
    delay: float = 0.0  # the median, in seconds
    spread: float = 0.0  # of the logarithm of the delay
    interval: float = 0.0  # notices are collected, and sent once in this many seconds
    repeats: float = 0.0  # the share of notices that are sent twice
    outage: Outage | None = None


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    interface: str = "batch"
    steps: int = 720  # each has one delivery of notices, and then `rows` auctions
    rows: int = 25
    seconds: float = DAY
    exchanges: tuple[Exchange, ...] = (Exchange(),)
    order: Literal["sent", "shuffled", "losses first"] = "sent"  # within one delivery
    silence: str = "loss"
    budget: float | None = None  # for each auction. Without a budget, an auction costs about 1 on average
    campaigns: int = 0  # they split the auctions and the budget evenly
    blocked_from: float | None = None  # when the first campaign silently stops winning
    price_jump: tuple[float, float] | None = None  # when prices change, and by what factor
    close_rivals: bool = False  # whether rivals bid 70% to 80% of the value
    wrong_clock: tuple[float, int, float] | None = None  # when it starts, for how many steps, and its error
    budget_edit: tuple[float, float] | None = None  # when the amount is changed, and by what factor
    restarts: tuple[float, ...] = ()
    score_from: float = 0.0

    def without_faults(self) -> "Scenario":
        """The same market, in which every outcome is reported at once, and true minimums are the only ones."""
        exchanges = tuple(
            Exchange(
                bills=each.bills,
                mediation=each.mediation,
                second_price=each.second_price,
                minimums="true" if each.minimums == "true" and each.losses else "none",
            )
            for each in self.exchanges
        )
        return replace(self, interface="batch", exchanges=exchanges, order="sent", wrong_clock=None, restarts=())


def draw(seed: int) -> Scenario:
    """A day with several habits and faults at once."""
    rng = np.random.default_rng([seed, 1])

    def maybe(chance, thing):
        return thing if rng.random() < chance else None

    def moment():
        return float(rng.uniform(0.05, 0.9) * DAY)

    exchanges = tuple(_exchange(rng) for _ in range(rng.integers(1, 4)))
    reports_losses = all(each.losses for each in exchanges)
    return Scenario(
        seed=seed,
        interface=str(rng.choice(INTERFACES, p=[0.45, 0.45, 0.1])),
        rows=30,
        exchanges=exchanges,
        order=str(rng.choice(["sent", "shuffled", "losses first"])),
        silence="unknown" if reports_losses and rng.random() < 0.4 else "loss",
        budget=maybe(0.8, float(rng.uniform(0.15, 0.6))),
        campaigns=int(rng.choice([0, 0, 2])),
        price_jump=maybe(0.25, (moment(), float(rng.choice([0.5, 1.5])))),
        wrong_clock=maybe(0.25, (moment(), int(rng.integers(1, 6)), float(rng.choice([-DAY, DAY])))),
        budget_edit=maybe(0.25, (moment() / 2, float(rng.uniform(0.8, 1.3)))),
        restarts=tuple(sorted(moment() for _ in range(rng.choice([0, 0, 1, 2])))),
    )


def _exchange(rng: np.random.Generator) -> Exchange:
    bills = rng.random() < 0.5
    wins = not bills or rng.random() < 0.8
    outage = Outage(
        start=float(rng.uniform(1, 11) * HOUR),
        seconds=float(rng.uniform(1, 11) * HOUR),
        stops=str(rng.choice(["all", "wins", "bills" if bills else "all"])),
        backlog=str(rng.choice(["later", "behind", "never"])),
        by_arrival=bool(rng.random() < 0.5),
    )
    exchange = Exchange(
        wins=bool(wins),
        losses=bool(rng.random() < 0.5),
        bills=bool(bills),
        mediation=bool(bills and wins and rng.random() < 0.3),
        second_price=bool(rng.random() < 0.15),
        minimums=str(rng.choice(["none", "true", "own bid", "micros"], p=[0.4, 0.4, 0.1, 0.1])),
        delay=float(rng.choice([0, 10, 60, 200])),
        spread=float(rng.choice([0, 0.5, 1.2])),
        interval=float(rng.choice([0, 0, 600])),
        repeats=float(rng.choice([0, 0.1])),
        outage=outage if rng.random() < 0.4 else None,
    )
    # Where losses are not reported, a steady leak cannot be told from a rise in prices, so only strays get through.
    leak = float(rng.choice([0, 0, 0.0005, 0.02 if exchange.losses and outage.stops == "all" else 0]))
    return replace(exchange, outage=exchange.outage and replace(outage, leak=leak))
