"""Pricing a table of requests with a saved model, which stays as it is."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crossbandit import checkpoint
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.formats import NAMES, format_of
from crossbandit.auctions.logs import Requests, optional_column
from crossbandit.auctions.offline.logs import deals, format_columns, other_format
from crossbandit.auctions.offline.outcomes import Outcomes
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.tables import Batch, Dialect, Source, Table, writing


def suggest(model: Bidder | PathLike, requests: Source, **options: Any) -> Floats:
    """The bid for each request, in the table's order, or NaN for none. The model does not change.

    Parameters
    ----------
    model : a bidder, or the path of a saved one
    requests : a table, in any form that `fit` takes
    value, floor, ceiling, exchange, segments, features : its columns; by default, those that the model was fitted with
    auction : the format, if it is not the model's. A buyer's model serves first-price and second-price auctions
    explore : whether to bid as the live bidder would, which tries bids that it knows little about
    columns, encoding, decimal : as for `fit`

    Examples
    --------
    >>> from crossbandit import fit
    >>> model = fit({"value": [20] * 100, "bid": [15] * 100, "won": [True] * 100, "min_to_win": [7] * 100}, tick=1)
    >>> suggest(model, {"value": [20, 20, 20], "floor": [0, 19, 25]}).tolist()
    [7.0, 19.0, nan]
    """
    return np.concatenate([np.zeros(0), *(bids for _, bids in _Pricing(model, requests, **options).batches())])


def write_priced(model: Bidder | PathLike, requests: Source, path: PathLike | None, **options: Any) -> None:
    """Write the requests with a column `bid` after their own: to `path`, or else as CSV to standard output."""
    pricing, batch = _Pricing(model, requests, **options), None
    table = pricing.table
    with writing(path) as writer:
        writer.expect(map(len, table.batches([])))
        for batch, bids in pricing.batches(keep_all=True):
            writer.write({"bid": bids}, beside=batch)
        if batch is None:
            writer.write({name: [] for name in table.columns} | {"bid_2" if table.has("bid") else "bid": np.zeros(0)})


def _exchange_column(model: Bidder, table: Table) -> str:
    """`fit` finds this column by itself, so requests may well lack it."""
    name = optional_column(table, None, model.exchange_column or "exchange", "exchange") if model.exchanges else None
    if model.exchange_column and not name:
        logging.getLogger("crossbandit").warning(
            f"The requests have no column {model.exchange_column!r}, so their bids are for an unknown exchange."
        )
    return name or "none"


class _Pricing:
    def __init__(
        self,
        model: Bidder | PathLike,
        source: Source,
        *,
        auction: str | None = None,
        segments: Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        exchange: str | None = None,
        explore: bool = False,
        columns: Sequence[str] | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        **described: Any,
    ) -> None:
        self._model = model = checkpoint.load_as(Bidder, model)
        self._auction = model.engine.auction if auction is None else format_of(auction)
        if self._auction.sign() != model.engine.auction.sign():
            raise InputError(f"the model is for {model.settings['auction']} auctions: fit one with --auction {auction}")
        if not explore and np.isnan(model.win_curve(model.tick, prices=[model.tick]).chances).any():
            strategy = model.settings["strategy"]
            raise InputError(f"this {strategy} model has no win curve: give --explore for its own bids")
        self.table, self._explore = Table(source, Dialect(columns, encoding, decimal)), explore
        self._requests = Requests(
            self.table,
            model.engine.tick,
            segments=model.segment_columns if segments is None else segments,
            features=model.feature_columns if features is None else features,
            exchange=exchange or _exchange_column(model, self.table),
            time="none",
            auction=self._auction,
            **described,
        )

    def batches(self, keep_all: bool = False) -> Iterator[tuple[Batch, Floats]]:
        """Each batch of requests with its suggested bids or, with `explore`, those that the live bidder would make."""
        tick, sign, formats = self._model.engine.tick, self._auction.sign(), format_columns(self.table, self._auction)
        names = [
            NAMES[self._auction.code],
            *(name for name in NAMES[:2] if formats and format_of(name) != self._auction),
        ]
        models, first = [Frozen(self._model, auction=name) for name in names], 0
        for batch in self.table.batches([*self._requests.columns(), *formats], keep_all=keep_all):
            fields = self._requests.fields(batch, first)
            limits = np.ceil(sign * tick.all_ticks(fields["floors"]))
            limits += tick.money(limits) < sign * fields["floors"]  # not beyond it even by floating-point noise
            rows = Outcomes.of_requests(
                fields | {"values": tick.all_ticks(fields["values"]), "floors": np.abs(limits)}, self._auction
            )
            bids = [model.suggest(rows, first if self._explore else None)[0] for model in models]
            chosen = np.where(other_format(batch, self._auction), bids[1], bids[0]) if formats else bids[0]
            if formats:
                price = np.maximum(limits, 1)
                chosen = np.where(deals(batch), np.where(price < rows.values, price, np.nan), chosen)
            if sign < 0 and self._requests.limit:  # to the model, a ceiling of 0 ticks is none
                has_ceiling = ~np.isnan(batch.money(self._requests.limit))
                chosen = np.where(has_ceiling & (limits == 0), np.nan, chosen)
            yield batch, tick.money(chosen)
            first += len(batch)
