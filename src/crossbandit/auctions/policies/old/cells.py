"""Outcomes counted by segment, band of value and level of bid, and forgotten at a rate that follows surprise.

A cell holds one band of one segment. Segment 0 is the whole market. Any other segment gets cells of its own once it has
had enough outcomes and while there is room; until then it uses those of its parent.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Outcome
from crossbandit.auctions.policies.old.curve import EXACT, LOSSES, WINS
from crossbandit.auctions.policies.old.levels import PRICES, between, level_of

BANDS = 256  # enough for 10^12 ticks
LEVELS = 320  # the most that a cell spans: down to about a hundredth of its values
MOST_CELLS = 32_768
MOST_SHEETS = 4_096
APPRENTICESHIP = 500  # a segment's outcomes before it gets cells
_AGE_EVERY = 256

# A cell spans `levels` levels from `start`. Of its `outcomes`, some were of `foreign` bids, some `exact`, and some of
# those `beyond` its top. It is refitted when `stale` reaches 1, which takes `due` outcomes, and has been `asked`
# for bids since. For a range of worth, its best bid is in the columns from `first` to `last`.
_CELL = _jit.record(
    whole="sheet band start levels aged_at asked upward first last",
    real="outcomes foreign exact beyond residual residual_variance faded tide_at "
    "stale due since_wide probing least_worth most_worth",
).dtype


class Surprise(NamedTuple):
    """Counts fade faster while wins differ from the chances that they were given."""

    window: float  # outcomes over which the difference is summed
    alarm: float  # the squared z-score of that sum at which it begins to matter
    haste: float  # the extra fading for each outcome and each unit beyond the alarm


class Memory(NamedTuple):
    band_width: float  # in ln(value)
    span: float  # a segment's outcomes over which counts fade by a factor e, when nothing surprises
    exact_haste: float  # how much faster exact minimums fade: they say more, so fewer need be kept
    cell: Surprise
    tide: Surprise  # in all of a segment's bands together


@_jit.state
class Cells(NamedTuple):
    memory: Memory
    parents: NDArray[np.int32]  # of each segment
    used: NDArray[Any]  # one record: how many `cells` and `sheets` there are
    seen: NDArray[np.int64]  # outcomes of each segment, with those of the segments under it
    sheet_of: NDArray[np.int32]  # each segment's row of `sheets`, or 0 for none
    owners: NDArray[np.int32]  # each sheet's segment
    sheets: NDArray[np.int32]  # the cell for each band, or 0 for none
    tides: NDArray[Any]  # a record for each sheet: the surprise in all its bands, and how far that has `faded` them
    about: NDArray[Any]  # a record for each cell
    counts: NDArray[np.float32]  # for each cell, the rows WINS, LOSSES and EXACT

    def band(self, value: float) -> int:
        return min(int(math.log(max(value, 1.0)) / self.memory.band_width), BANDS - 1)

    def find(self, segment: int, band: int) -> int:
        """The cell of `segment`, or else of its nearest ancestor that can have one."""
        while segment and not self.sheet_of[segment]:
            segment = self.parents[segment]
        cell = self.sheets[self.sheet_of[segment], band]
        return int(cell if cell else self.create(segment, band))

    @_jit.outline
    def create(self, segment: int, band: int) -> int:
        used = self.used[0]
        # The last cells are kept for the whole market, so that it never goes without.
        while segment and (used.cells >= MOST_CELLS - BANDS or not self.sheet_of[segment]):
            segment = self.parents[segment]
            if self.sheet_of[segment] and self.sheets[self.sheet_of[segment], band]:
                return int(self.sheets[self.sheet_of[segment], band])
        sheet = self.sheet_of[segment]
        if not self.sheets[sheet, band]:
            top = level_of(int(1.2 * math.exp(min(self.memory.band_width * (band + 1), 28.0)))) + 1
            about = self.about[used.cells]
            about.sheet, about.band, about.levels, about.aged_at = sheet, band, min(top, LEVELS), self.seen[segment]
            about.start, about.tide_at = top - about.levels, self.tides[sheet].faded
            self.sheets[sheet, band] = used.cells
            used.cells += 1
        return int(self.sheets[sheet, band])

    def nearest(self, segment: int, band: int) -> int:
        """Like `find`, but it changes nothing: the fitted cell nearest to `band` stands in. 0 if there is none."""
        while segment:
            if self.sheet_of[segment] and self.about[self.sheets[self.sheet_of[segment], band]].due:
                return int(self.sheets[self.sheet_of[segment], band])
            segment = self.parents[segment]
        for step in range(2 * BANDS):
            other = band + (step + 1) // 2 * (1 if step % 2 else -1)
            if 0 <= other < BANDS and self.about[self.sheets[0, other]].due:
                return int(self.sheets[0, other])
        return 0

    def above(self, cell: int) -> int:
        """The same band's cell in the parent segment, or 0."""
        about = self.about[cell]
        return self.find(self.parents[self.owners[about.sheet]], about.band) if about.sheet else 0

    def attend(self, segment: int) -> None:
        """Count an outcome towards `segment` and its ancestors, and give a sheet to any that has earned one."""
        self.seen[0] += 1
        while segment:
            self.seen[segment] += 1
            if self.seen[segment] >= APPRENTICESHIP:
                self.promote(segment)
            segment = self.parents[segment]

    def promote(self, segment: int) -> None:
        used = self.used[0]
        if not self.sheet_of[segment] and used.sheets < MOST_SHEETS:
            self.sheet_of[segment], self.owners[used.sheets] = used.sheets, segment
            used.sheets += 1

    def add(self, cell: int, outcome: Outcome, weight: float) -> None:
        about = self.about[cell]
        top = PRICES[about.start + about.levels - 1]
        about.outcomes = max(about.outcomes + weight, 0.0)
        about.foreign = max(about.foreign + weight * outcome.foreign, 0.0)
        about.stale += 1 / max(about.due, 1.0)
        if outcome.at_most - outcome.above == 1:
            about.exact = max(about.exact + weight, 0.0)
            if outcome.at_most > top:
                about.beyond = max(about.beyond + weight, 0.0)
            else:
                self.bump(cell, EXACT, level_of(outcome.at_most), weight)
            return
        won = outcome.at_most <= outcome.bid
        level, lower_share = between(min(outcome.at_most if won else outcome.above, top))
        self.bump(cell, WINS if won else LOSSES, level, weight * (1 - lower_share))
        if lower_share:
            self.bump(cell, WINS if won else LOSSES, level - 1, weight * lower_share)

    def bump(self, cell: int, row: int, level: int, weight: float) -> None:
        column = max(level - self.about[cell].start, 0)
        self.counts[cell, row, column] = max(self.counts[cell, row, column] + weight, 0.0)

    def note_surprise(self, cell: int, won: bool, chance: float, weight: float) -> None:
        about, tide, memory = self.about[cell], self.tides[self.about[cell].sheet], self.memory
        fading = _haste(tide, memory.tide)
        tide.faded += 2 * fading  # overdone, since stale counts at bids no longer made would raise no alarm
        _sum_surprise(about, won, chance, weight, 1 / memory.cell.window)
        _sum_surprise(tide, won, chance, weight, min(1 / memory.tide.window + fading, 0.25))

    def age(self, cell: int) -> None:
        """Fade a cell's counts for the time gone by. That waits until the cell is used, so idle cells cost nothing."""
        about = self.about[cell]
        if self.seen[self.owners[about.sheet]] - about.aged_at >= _AGE_EVERY:
            self.fade(cell)

    @_jit.outline
    def fade(self, cell: int) -> None:
        about, memory = self.about[cell], self.memory
        elapsed = self.seen[self.owners[about.sheet]] - about.aged_at
        fading = elapsed / memory.span * (1 + memory.exact_haste * about.exact / (about.outcomes + 1))
        fading += math.log1p(elapsed * _haste(about, memory.cell))
        fading = min(fading + self.tides[about.sheet].faded - about.tide_at, 20.0)
        about.tide_at = self.tides[about.sheet].faded
        kept = math.exp(-fading)
        about.aged_at += elapsed
        about.faded += fading
        about.stale += 3 * fading
        about.outcomes *= kept
        about.exact *= kept
        about.foreign *= kept
        about.beyond *= kept
        about.residual *= kept
        about.residual_variance *= kept * kept
        for row in range(3):
            counts = self.counts[cell, row]
            for column in range(about.levels):
                # Tiny counts go to 0 before they become subnormal numbers, which are slow.
                counts[column] = counts[column] * np.float32(kept) if counts[column] > 1e-6 else np.float32(0)

    def in_use(self) -> Self:
        cells, sheets = self.used[0].item()
        known = np.flatnonzero(self.seen).max(initial=0) + 1
        return self._replace(
            parents=self.parents[:0],  # the names of the segments imply these
            seen=self.seen[:known],
            sheet_of=self.sheet_of[:known],
            sheets=self.sheets[:sheets],
            tides=self.tides[:sheets],
            about=self.about[:cells],
            counts=self.counts[:cells],
        )

    def check(self) -> None:
        cells, sheets = self.used[0].item()
        about = self.about[1:cells]
        spare_for_market = MOST_CELLS - cells - np.count_nonzero(self.sheets[0] == 0)
        ranges = [
            (np.array([cells - 1, spare_for_market]), MOST_CELLS),
            (np.array([sheets - 1]), MOST_SHEETS),
            (self.sheet_of, sheets),
            (self.owners, len(self.parents)),
            (self.sheets, cells),
            (about["sheet"], sheets),
            (about["band"], BANDS),
            (about["levels"] - 1, LEVELS),
            (about["first"], LEVELS),
            (about["last"], LEVELS),
            (about["start"], len(PRICES) - LEVELS),
        ]
        if not all(((numbers >= 0) & (numbers < end)).all() for numbers, end in ranges):
            raise ValueError("a cell is out of range")
        if (self.sheet_of[self.owners[:sheets]] != np.arange(sheets)).any() or self.owners[0]:
            raise ValueError("a sheet has the wrong owner")


@_jit.inline
def _sum_surprise(sums: Any, won: bool, chance: float, weight: float, fade: float) -> None:
    sums.residual += weight * (won - chance - fade * sums.residual)
    sums.residual_variance += abs(weight) * (chance * (1 - chance) - 2 * fade * sums.residual_variance)


@_jit.inline
def _haste(sums: Any, surprise: Surprise) -> float:
    return float(surprise.haste * max(sums.residual**2 / (sums.residual_variance + 1) - surprise.alarm, 0.0))


def cells(memory: Memory, parents: NDArray[np.int32]) -> Cells:
    """Room for every cell. The system gives memory only to the part that is written."""
    used = _jit.record(whole="cells sheets")
    used[0] = (1, 1)
    return Cells(
        memory=memory,
        parents=parents,
        used=used,
        seen=np.zeros(len(parents), np.int64),
        sheet_of=np.zeros(len(parents), np.int32),
        owners=np.zeros(MOST_SHEETS, np.int32),
        sheets=np.zeros((MOST_SHEETS, BANDS), np.int32),
        tides=np.zeros(MOST_SHEETS, _jit.record(real="residual residual_variance faded").dtype),
        about=np.zeros(MOST_CELLS, _CELL),
        counts=np.zeros((MOST_CELLS, 3, LEVELS), np.float32),
    )
