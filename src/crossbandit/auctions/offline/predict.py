"""Pricing a table of requests with a saved model, which stays as it is."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crossbandit import checkpoint
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live import rows
from crossbandit.auctions.logs import Requests, listed
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.tables import Batch, Source, Table, writing


def suggest(model: Bidder | PathLike, requests: Source, **options: Any) -> Floats:
    """The bid for each request, or NaN for none. `options` are `value`, `floor`, `segments` and `explore`.

    >>> from crossbandit import fit
    >>> model = fit({"value": [20] * 100, "bid": [15] * 100, "won": [True] * 100, "min_to_win": [7] * 100}, tick=1)
    >>> suggest(model, {"value": [20, 20, 20], "floor": [0, 9, 25]}).tolist()
    [7.0, 9.0, nan]
    """
    return np.concatenate([np.zeros(0), *(bids for _, bids in _priced(model, Table(requests), **options))])


def write_priced(model: Bidder | PathLike, requests: Source, path: PathLike | None, **options: Any) -> None:
    """Write the requests with a column `bid` after their own: to `path`, or else as CSV to standard output."""
    table, batch = Table(requests), None
    with writing(path) as writer:
        for batch, bids in _priced(model, table, keep_all=True, **options):
            writer.write({"bid": bids}, beside=batch)
        if batch is None:
            writer.write({name: [] for name in table.columns} | {"bid_2" if table.has("bid") else "bid": np.zeros(0)})


def _priced(
    model: Bidder | PathLike,
    table: Table,
    *,
    value: str = "value",
    floor: str | None = None,
    segments: Sequence[str] | None = None,
    explore: bool = False,
    keep_all: bool = False,
) -> Iterator[tuple[Batch, Floats]]:
    """Each batch of requests with its suggested bids or, with `explore`, those that the live bidder would make."""
    model = checkpoint.load_as(Bidder, model)
    if not explore and np.isnan(model.win_curve(model.tick).chances).any():
        raise InputError(f"this {model.settings['strategy']} model has no win curve: give --explore for its own bids")
    names = model.segment_columns if segments is None else listed(segments)
    frozen, tick = Frozen(model), model.engine.tick
    requests = Requests(
        table,
        tick,
        value=value,
        floor=floor,
        segments=names,
        features=model.feature_columns,
        exchange="none",
        time="none",
    )
    first = 0
    for batch in table.batches(requests.columns(), keep_all=keep_all):
        values, floors, keys = map(requests.fields(batch, 0).__getitem__, ("values", "floors", "keys"))
        least = np.ceil(tick.all_ticks(floors))
        least += tick.money(least) < floors  # not under the floor even by floating-point noise
        bids, _ = rows.suggest(frozen.bidder, tick.all_ticks(values), least, keys, None, first if explore else None)
        first += len(bids)
        yield batch, tick.money(bids)
