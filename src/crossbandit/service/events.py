"""What the journal holds: each call that changed the bidder, with its time and the prices that it gave.

These are stored by position, so a field may only ever be added at the end, with a default.
"""

from msgspec import Struct

Segment = str | tuple[str, ...] | None


class Offered(Struct, tag=0, array_like=True, gc=False):
    """An auction. Where there was no bid, the id and the price are 0."""

    now: float
    value: float
    floor: float
    segment: Segment
    baseline: float | None
    id: int
    price: float


class OfferedMany(Struct, tag=1, array_like=True, gc=False):
    now: float
    values: list[float]
    floors: list[float]
    segments: list[Segment]
    baselines: list[float | None]
    ids: list[int]
    prices: list[float]


class Heard(Struct, tag=2, array_like=True, gc=False):
    """The outcome of the bid with this id and price."""

    now: float
    id: int
    price: float
    won: bool | None
    minimum: float | None


class HeardMany(Struct, tag=3, array_like=True, gc=False):
    now: float
    ids: list[int]
    prices: list[float]
    won: list[bool | None]
    minimums: list[float | None]


class Billed(Struct, tag=4, array_like=True, gc=False):
    now: float
    id: int
    charge: float


class Adopted(Struct, tag=5, array_like=True, gc=False):
    """A model was loaded from this file in the state folder."""

    now: float
    file: str


class Budgeted(Struct, tag=6, array_like=True, gc=False):
    """A new budget began."""

    now: float
    amount: float
    seconds: float


Event = Offered | OfferedMany | Heard | HeardMany | Billed | Adopted | Budgeted
