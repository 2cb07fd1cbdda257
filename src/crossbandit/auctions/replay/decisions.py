"""Writing a replay's bids so that row n of the file is the bid in row n of the log."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.ordering import Rows, sorted_by
from crossbandit.files import PathLike
from crossbandit.tables import writing


@dataclass(frozen=True)
class _Decisions(Rows):
    bids: Floats


def write_decisions(path: PathLike, played: Iterable[tuple[Auctions, Floats]], log_rows: int, timed: bool) -> None:
    """A `timed` log may have been replayed in another order. A row that was left out has no bid."""
    batches: Iterable[_Decisions] = (
        _Decisions(bids, keys=auctions.keys[:, :0], positions=auctions.positions) for auctions, bids in played
    )
    done = 0
    with writing(path) as writer:
        writer.expect([log_rows])
        for rows in sorted_by("positions", batches) if timed else batches:
            assert rows.positions is not None
            bids = np.full(rows.positions[-1] + 1 - done, np.nan)
            bids[rows.positions - done] = rows.bids
            writer.write({"bid": bids})
            done += len(bids)
        writer.write({"bid": np.full(log_rows - done, np.nan)})
