"""A bidder and the folder that lets it outlive a crash: no change is acknowledged before it is in the journal."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import time

from crossbandit import checkpoint, files
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.errors import InputError
from crossbandit.service import snapshots
from crossbandit.service.events import Adopted, Event
from crossbandit.service.forking import Child
from crossbandit.service.journal import Journal, Setup
from crossbandit.service.snapshots import Snapshot

_SNAPSHOT_EVERY = 64 * 2**20  # bytes of journal, which bounds the time that recovery takes
_UPKEEP_SECONDS = 0.2
_RETRY_SECONDS = 5.0
_DISK_FAULTS = (OSError, sqlite3.Error)
_log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The disk will not take the work, so it is refused."""


class Store:
    """Use it from one event loop: call `check`, change `bidder`, then `record` the change, with no wait between."""

    def __init__(
        self, journal: Journal, bidder: Bidder, keep: int, budget_option: Budget | None, origin: Snapshot | None
    ) -> None:
        self.journal, self.bidder, self.keep, self.folder = journal, bidder, keep, journal.path.parent
        self.fault: str | None = None  # why the journal cannot be written
        self.snapshot_failures = 0
        self._budget_option = budget_option
        self._queue: list[Event] = []  # what the bidder has had and the journal has not
        self._snapshot_due = 0  # at this position
        self._kept = [origin] if origin else []  # the last two snapshots: if one is damaged, the other will do
        self._files = asyncio.Lock()  # over the making and deleting of snapshots and models
        self._forking = asyncio.Lock()  # no thread may be at work in a library during a fork
        self._views: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def begin(self, events: list[Event]) -> None:
        """Record the events with which the server starts, which the bidder has had."""
        self.journal.begin(self._setup(), events, self.bidder.spend)
        self.snapshot_now()

    def _setup(self) -> Setup:
        return Setup.of(self.bidder, self._budget_option)

    def check(self) -> None:
        if self.fault:
            raise Unavailable(f"the journal cannot be written: {self.fault}")

    def queue(self, event: Event) -> None:
        self._queue.append(event)

    async def record(self, *events: Event) -> None:
        """Queue `events`, and return once all are in the journal. A failure keeps them queued: the bidder has them."""
        queue = self._queue
        queue += events
        await asyncio.sleep(0)  # the other requests that are ready join the same commit
        if queue is self._queue:
            if not self.fault:
                self._commit()
            self.check()

    def _commit(self) -> None:
        try:
            if self._queue:
                self.journal.append(self._queue, self.bidder.spend)
        except sqlite3.Error as error:
            if not self.fault:
                _log.error("Refusing work, because the journal cannot be written: %s", error)
            self.fault = str(error)
        else:
            if self.fault:
                _log.warning("The journal can be written again.")
            self._queue, self.fault = [], None

    async def tend_journal(self) -> None:
        """For as long as the server runs: retry a failed commit, drop old events, and flush to the disk."""
        synced = self.journal.end
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            self._commit()
            with suppress(*_DISK_FAULTS):  # the next commit meets the same fault, and reports it
                if len(self._kept) > 1 and self.journal.end > self.keep:
                    self.journal.trim(min(self._kept[-1].position, self.journal.end - self.keep))
                if synced < self.journal.end:
                    synced = self.journal.end
                    await asyncio.to_thread(self.journal.sync)
                    await self.journal.checkpoint()

    async def tend_snapshots(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            if self.journal.end >= self._snapshot_due and not self.fault:
                try:
                    await asyncio.shield(self._snapshot_in_fork())
                except (*_DISK_FAULTS, Unavailable) as error:
                    self.snapshot_failures += 1
                    _log.error("Could not take a snapshot, so the journal keeps growing: %s", error)
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _snapshot_in_fork(self) -> None:
        async with self._files:
            async with self._forking:
                snapshot = self._next_snapshot()
                child = Child(lambda: self._save(snapshot))
            await child.output()
            self._keep(snapshot)
            await asyncio.to_thread(snapshots.sweep, self.folder, self._kept)

    def snapshot_now(self) -> None:
        snapshot = self._next_snapshot()
        self._save(snapshot)
        self._keep(snapshot)
        snapshots.sweep(self.folder, self._kept)

    async def finish(self) -> None:
        """Leave nothing to replay, so that any later version can start from here."""
        async with self._files:
            try:
                self.snapshot_now()
            except (*_DISK_FAULTS, Unavailable, InputError) as error:
                _log.error("Could not take a last snapshot, so the next start will replay the journal: %s", error)
            self.journal.close()

    def _next_snapshot(self) -> Snapshot:
        self._commit()
        self.check()
        return Snapshot(self.journal.end, snapshots.new_path(self.folder, self.journal.end, snapshots.SNAPSHOT))

    def _save(self, snapshot: Snapshot) -> None:
        self.journal.sync()  # or a power cut could leave a gap between this snapshot and the last
        self.bidder.save(snapshot.path)

    def _keep(self, snapshot: Snapshot) -> None:
        self.journal.describe(self._setup())
        self._kept = [snapshot, *self._kept[:1]]
        # A large snapshot is taken less often, so that snapshots do not take up the disk's time.
        gap = max(_SNAPSHOT_EVERY, snapshot.path.stat().st_size)
        self._snapshot_due = snapshot.position + min(gap, self.keep // 2)

    async def view(self, kind: str, prepare: Callable[[], Callable[[], bytes]]) -> bytes:
        """Make something slow from the bidder, one of each `kind` at a time, without holding up bids.

        `prepare` runs in this process when the turn comes, and what it returns runs in a forked copy.
        """
        async with self._views[kind]:
            try:
                async with self._forking:
                    child = Child(prepare())
                return await child.output()
            except OSError as error:
                raise Unavailable(str(error)) from None

    async def adopt(self, content: bytes) -> None:
        """Load the model whose file has these bytes. The file stays until the snapshots have taken it in."""
        async with self._files:
            path = snapshots.new_path(self.folder, self.journal.end, snapshots.MODEL)
            try:
                async with self._forking:
                    swap = await asyncio.to_thread(self._prepare, content, path)
                self.check()
                swap()
            except (InputError, Unavailable, OSError) as error:
                path.unlink(missing_ok=True)
                if isinstance(error, InputError):
                    raise InputError(str(error).replace(str(path), "the body")) from None
                raise Unavailable(f"the model cannot be stored: {error}") from None
            self._snapshot_due = 0
            await self.record(Adopted(time(), path.name))

    def _prepare(self, content: bytes, path: Path) -> Callable[[], None]:
        path.write_bytes(content)
        files.sync(path)
        files.sync(self.folder)
        return self.bidder.prepare(checkpoint.load_as(Bidder, path))
