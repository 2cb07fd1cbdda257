"""A bidder and the folder that lets it outlive a crash: no change is acknowledged before it is in the journal."""

import asyncio
import logging
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from time import time
from typing import Any

import filelock

from crossbandit import checkpoint
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.pacing import Budget
from crossbandit.errors import InputError
from crossbandit.service import journal as journals
from crossbandit.service.events import Adopted, Event
from crossbandit.service.forking import in_fork
from crossbandit.service.journal import Journal, Snapshot
from crossbandit.service.recovery import starting_bidder

_SNAPSHOT_EVERY = 64 * 2**20  # bytes of journal, which bounds the time that recovery takes
_UPKEEP_SECONDS = 0.2
_RETRY_SECONDS = 5.0
_SUFFIX = ".snapshot"
_DISK_FAULTS = (OSError, sqlite3.Error)
_log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The disk will not take the work, so it is refused."""


@contextmanager
def opened(folder: Path, settings: dict[str, Any], model: Path | None, keep: int) -> Iterator["Store"]:
    """Lock `folder`, and recover or create its bidder. `keep` is how many bytes of events the journal holds."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / journals.NAME
    if any(folder.glob(f"*{_SUFFIX}")) and not (path.exists() and path.stat().st_size):
        raise InputError(f"{folder} has a snapshot but no {journals.NAME}: put it back, or use another folder")
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / "server.lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"another server is using {folder}") from None
        with journals.readable(folder):
            journal = stack.enter_context(closing(Journal(folder, write=True)))
            budget_option = settings.get("budget", journal.snapshot and journal.snapshot.budget_option)
            store = Store(journal, starting_bidder(journal, settings, model), keep, budget_option)
            store.snapshot_now()
        yield store


class Store:
    """Use it from one event loop: call `check`, change `bidder`, then `record` the change, with no wait between."""

    def __init__(self, journal: Journal, bidder: Bidder, keep: int, budget_option: Budget | None) -> None:
        self.journal, self.bidder, self.keep, self.folder = journal, bidder, keep, journal.path.parent
        self.fault: str | None = None  # why the journal cannot be written
        self.snapshot_failures = 0
        self._budget_option = budget_option
        self._queue: list[Event] = []  # what the bidder has had and the journal has not
        self._snapshot_due = 0  # at this position
        self._chore = asyncio.Lock()  # one slow job at a time, so no thread is at work in a library during a fork

    def check(self) -> None:
        if self.fault:
            raise Unavailable(f"the journal cannot be written: {self.fault}")

    def queue(self, event: Event) -> None:
        self._queue.append(event)

    async def record(self, event: Event) -> None:
        """Return once `event` is in the journal. After a failure it stays queued, since the bidder has had it."""
        queue = self._queue
        queue.append(event)
        await asyncio.sleep(0)  # the other requests that are ready join the same commit
        if queue is self._queue:
            if not self.fault:
                self._commit()
            self.check()

    def _commit(self) -> None:
        try:
            if self._queue:
                self.journal.append(self._queue)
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
                self.journal.trim(self.keep)
                if synced < self.journal.end:
                    synced = self.journal.end
                    await asyncio.to_thread(self.journal.sync)
                    await self.journal.fold()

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
        async with self._chore:
            snapshot = self._next_snapshot()
            await in_fork(lambda: self._save(snapshot))
            self._mark(snapshot)
            await asyncio.to_thread(self._sweep, snapshot)

    def snapshot_now(self) -> None:
        snapshot = self._next_snapshot()
        self._save(snapshot)
        self._mark(snapshot)
        self._sweep(snapshot)

    async def finish(self) -> None:
        """Leave nothing to replay, so that any later version can start from here."""
        async with self._chore:
            try:
                self.snapshot_now()
            except (*_DISK_FAULTS, Unavailable, InputError) as error:
                _log.error("Could not take a last snapshot, so the next start will replay the journal: %s", error)
            self.journal.close()

    def _next_snapshot(self) -> Snapshot:
        self._commit()
        self.check()
        bidder, settings = self.bidder, self.bidder.settings
        rules = settings["silence"], settings["expire_after"], bidder.segment_columns
        return Snapshot(_file_name(), self.journal.end, bidder.id_base, self._budget_option, *rules)

    def _save(self, snapshot: Snapshot) -> None:
        self.bidder.save(self.folder / snapshot.file)
        journals.sync(self.folder)

    def _mark(self, snapshot: Snapshot) -> None:
        self.journal.mark(snapshot)
        # A large snapshot is taken less often, so that snapshots do not take up the disk's time.
        gap = max(_SNAPSHOT_EVERY, (self.folder / snapshot.file).stat().st_size)
        self._snapshot_due = snapshot.position + min(gap, self.keep // 2)

    def _sweep(self, snapshot: Snapshot) -> None:
        """Delete older snapshots and loaded models, once the disk knows that they are not needed."""
        self.journal.sync()
        for path in self.folder.glob(f"*{_SUFFIX}"):
            if path.name != snapshot.file:
                path.unlink(missing_ok=True)

    async def view(self, render: Callable[[Bidder], bytes]) -> bytes:
        """Make something slow from the bidder without holding up bids."""
        async with self._chore:
            try:
                return await in_fork(lambda: render(self.bidder))
            except OSError as error:
                raise Unavailable(str(error)) from None

    async def adopt(self, content: bytes) -> None:
        """Load the model whose file has these bytes. The file stays until a snapshot has taken it in."""
        path = self.folder / _file_name()
        async with self._chore:
            try:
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
        journals.sync(path)
        journals.sync(self.folder)
        return self.bidder.prepare(checkpoint.load_as(Bidder, path))


def _file_name() -> str:
    return secrets.token_hex(8) + _SUFFIX
