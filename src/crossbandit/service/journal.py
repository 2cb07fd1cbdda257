"""The journal: one SQLite file with the events, the name of the latest snapshot, and the key that signs ids."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from crossbandit.auctions.live.pacing import Budget
from crossbandit.errors import InputError
from crossbandit.service.events import Event

NAME = "journal.sqlite"
_FORMAT = 1
# A row holds the events of one commit. Its position is the number of bytes of events before it, ever.
_TABLES = f"""
BEGIN;
CREATE TABLE events (position INTEGER PRIMARY KEY, events BLOB NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
INSERT INTO facts VALUES ('secret', x'{{secret}}');
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
# A commit reaches the operating system, which is enough to outlive the process. `sync` takes it to the disk.
_WRITING = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = 100000000;
PRAGMA secure_delete = OFF;
"""
_FOLD = "PRAGMA wal_checkpoint(PASSIVE)"
_FOLD_EVERY = 2**21  # bytes of events
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Event]).decode


class Snapshot(msgspec.Struct):
    """A saved bidder that has had every event before `position`, and the settings of it that an export needs."""

    file: str
    position: int
    id_base: int
    budget_option: Budget | None  # the last that the command line gave
    silence: str
    expire_after: float
    segment_columns: list[str]


@contextmanager
def readable(folder: Path) -> Iterator[None]:
    """Around the use of a journal from the command line."""
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(f"cannot use {folder / NAME}: {error}") from None


class Journal:
    """One process writes, and others may read meanwhile."""

    def __init__(self, folder: Path, *, write: bool) -> None:
        self.path = folder.resolve() / NAME
        self.database = sqlite3.connect(
            f"{self.path.as_uri()}?mode={'rwc' if write else 'ro'}", uri=True, isolation_level=None
        )
        if write and not self.database.execute("SELECT 1 FROM sqlite_master").fetchone():
            self.database.executescript(_WRITING + _TABLES.format(secret=secrets.token_hex(32)))
        (found,) = self.database.execute("PRAGMA user_version").fetchone()
        if found != _FORMAT:
            raise InputError(f"{self.path} has format {found}, and this crossbandit reads journals of {_FORMAT}")
        if write:
            self.database.executescript(_WRITING)
        facts = dict(self.database.execute("SELECT name, value FROM facts"))
        self.secret: bytes = facts["secret"]
        self.snapshot = msgspec.json.decode(facts.get("snapshot", b"null"), type=Snapshot | None)
        last = self.database.execute("SELECT position + length(events) FROM events ORDER BY position DESC LIMIT 1")
        self.end: int = max(*last.fetchone() or [0], self.snapshot.position if self.snapshot else 0)
        self._folded = self.end

    def append(self, events: list[Event]) -> None:
        encoded = _encode(events)
        self.database.execute("INSERT INTO events VALUES (?, ?)", (self.end, encoded))
        self.end += len(encoded)

    def events(self, start: int = 0) -> Iterator[Event]:
        """From `start` to `end`, in short reads, because a long one would stop a server from reusing its log."""
        query = "SELECT position, events FROM events WHERE position >= ? AND position < ? ORDER BY position LIMIT 32"
        while rows := self.database.execute(query, (start, self.end)).fetchall():
            for _, encoded in rows:
                yield from _decode(encoded)
            start = rows[-1][0] + 1

    def mark(self, snapshot: Snapshot) -> None:
        self.database.execute("REPLACE INTO facts VALUES ('snapshot', ?)", (msgspec.json.encode(snapshot),))
        self.snapshot = snapshot

    def trim(self, keep: int) -> None:
        """Drop the events that are both in the snapshot and older than the last `keep` bytes."""
        if self.snapshot and self.end > keep:
            before = min(self.snapshot.position, self.end - keep)
            self.database.execute("DELETE FROM events WHERE position < ?", (before,))

    def sync(self) -> None:
        """Make what has been committed outlive a power cut. It does not use the connection, so any thread may call."""
        sync(self.path.with_name(f"{NAME}-wal"))

    async def fold(self) -> None:
        """Move the write-ahead log into the file, if that is due.

        A thread moves the bulk. Commits wait only for what came meanwhile, without which the log is never reused.
        """
        if self.end - self._folded >= _FOLD_EVERY:
            await asyncio.to_thread(self._fold_apart)
            self.database.execute(_FOLD)
            self._folded = self.end

    def _fold_apart(self) -> None:
        with closing(sqlite3.connect(self.path)) as database:
            database.execute(_FOLD)

    def close(self) -> None:
        self.database.close()


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
