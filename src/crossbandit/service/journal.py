"""The journal: one SQLite file with the events, the server's settings, and the key that signs ids."""

import asyncio
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from time import time
from typing import Any, NamedTuple, Self

import msgspec
import psutil

from crossbandit import files
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.checkpoint import FORMAT_VERSION
from crossbandit.errors import InputError
from crossbandit.migrations import folders
from crossbandit.service import last_commit, snapshots
from crossbandit.service.events import Event, decode, encode
from crossbandit.service.last_commit import LastCommit
from crossbandit.service.snapshots import Snapshot

NAME = "journal.sqlite"
# A row holds the events of one commit. Its position is the number of bytes of events before it, ever.
_SCHEMA = """
CREATE TABLE events (position INTEGER PRIMARY KEY, events BLOB NOT NULL, checksum INTEGER);
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER);
"""
# A commit reaches the operating system, which is enough to outlive the process. `sync` takes it to the disk.
_WRITING = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA fullfsync = ON;
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = 100000000;
PRAGMA secure_delete = OFF;
"""
_CHECKPOINT = "PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)"  # macOS needs the first on each connection
_CHECKPOINT_EVERY = 2**21  # bytes of events
_ROWS_A_READ = 32  # a long read would stop a running server from reusing its write-ahead log


class Setup(msgspec.Struct):
    """What recovery and export must know without a snapshot."""

    settings: dict[str, Any]  # of `Bidder`
    budget_option: Budget | None  # the last that the command line gave
    segment_columns: list[str]
    campaigns: list[str]
    capacity: int  # how many bids it holds

    @classmethod
    def of(cls, bidder: Bidder, budget_option: Budget | None) -> Self:
        settings = bidder.settings | {"tick": bidder.tick}
        return cls(settings, budget_option, bidder.segment_columns, bidder.campaigns, bidder.capacity)


class Gap(NamedTuple):
    """In place of events that are missing, or fail their checksum."""

    size: int  # in bytes


class Reader:
    """A state folder as it is now. This changes no stored data, and the server may be running.

    Whatever is damaged is left out, and named in `faults`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder.resolve() / NAME
        self.faults: list[str] = []
        self.last_commit = mark = last_commit.read(folder)  # before the journal, which a server writes first
        self.snapshots = snapshots.listed(folder)
        self.secret = mark.secret if mark else None
        self.setup: Setup | None = None
        self.budget_option: Budget | None = None
        self.legacy = folders.Legacy()
        self.format = self.start = self.end = 0
        self._database = sqlite3.connect(":memory:")
        if self.path.exists():
            try:
                self._open()
            except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
                self.faults.append(f"{NAME} cannot be read: {error}")
        if not (self.format or self.faults) and (any(folder.glob(f"*{snapshots.SNAPSHOT}")) or mark):
            self.faults.append(f"{NAME} is missing or empty")
        if not self.end and self.snapshots:  # every event has been trimmed
            self.start = self.snapshots[0].position
        self.end = max([self.end, *(snapshot.position for snapshot in self.snapshots)])
        # After a power cut, commits that had not been flushed are expected to be missing.
        self.power_cut = bool(mark and mark.acknowledged > self.end and mark.time < psutil.boot_time())
        if mark:
            self.end = max(self.end, mark.flushed if self.power_cut else mark.acknowledged)

    def _open(self) -> None:
        self._database = database = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        (self.format,) = database.execute("PRAGMA user_version").fetchone()
        if self.format > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {self.format}, and this crossbandit reads {FORMAT_VERSION}: upgrade"
            )
        if not self.format:
            return
        facts = {}
        for name, value, checksum in database.execute(f"SELECT name, CAST(value AS BLOB), {self._checksum} FROM facts"):
            if _is_intact(0, value, checksum):
                facts[name] = value
            else:
                self.faults.append(f"the entry {name!r} of {NAME} fails its checksum")
        self.secret = self.secret or facts.get("secret")
        self.legacy = legacy = folders.legacy_of(self.format, facts, self.folder)
        self.budget_option = legacy.budget_option
        self.snapshots += map(Snapshot._make, legacy.snapshots)
        if "setup" in facts:
            self.setup = msgspec.json.decode(facts["setup"], type=Setup)
            self.budget_option = self.setup.budget_option
        last = "SELECT position + length(events) FROM events ORDER BY position DESC LIMIT 1"
        (self.end,) = database.execute(f"SELECT coalesce(({last}), 0)").fetchone()
        (self.start,) = database.execute("SELECT coalesce(min(position), ?) FROM events", (self.end,)).fetchone()

    @property
    def _checksum(self) -> str:
        return folders.checksum_column(self.format)

    def events(self, start: int) -> Iterator[Event | Gap]:
        """From the position `start` to the end."""
        expected = start
        for position, encoded in self._intact_rows(start):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a row with no checksum may be damaged
                events = decode(encoded)
                if position > expected:
                    yield Gap(position - expected)
                yield from events
                expected = position + len(encoded)
        if expected < self.end:
            yield Gap(self.end - expected)

    def _intact_rows(self, start: int) -> Iterator[tuple[int, bytes]]:
        query = f"""SELECT position, CAST(events AS BLOB), {self._checksum} FROM events
                    WHERE position >= ? AND position < ? ORDER BY position LIMIT ?"""
        count, skip = _ROWS_A_READ, 1
        while start < self.end:
            try:
                rows = self._database.execute(query, (start, self.end, count)).fetchall()
            except sqlite3.Error:  # a ruined page: go up to it row by row, and then past it in growing steps
                start, count, skip = (start, 1, 1) if count > 1 else (start + skip, 1, skip + skip // 8 + 1)
                continue
            if not rows:
                return
            for position, encoded, checksum in rows:
                if position >= start and _is_intact(position, encoded, checksum):
                    yield position, encoded
                    start = position + len(encoded) - 1
            start, count = max(start, rows[-1][0]) + 1, _ROWS_A_READ

    def close(self) -> None:
        self._database.close()


class Journal:
    """The server's end of the journal, which is made or brought up to the present format. `end` is where it goes on."""

    def __init__(self, folder: Path, secret: bytes, end: int) -> None:
        self.path, self.secret, self.end = folder.resolve() / NAME, secret, end
        self._flushed, self._checkpointed = 0, end
        self.database = sqlite3.connect(self.path, isolation_level=None)
        self.database.executescript(_WRITING)
        (found,) = self.database.execute("PRAGMA user_version").fetchone()
        steps = folders.journal_steps(found) if found else _SCHEMA
        self.database.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION};")
        self._set("secret", secret)
        self.database.execute("COMMIT")
        self._last_commit = open(os.open(folder / last_commit.NAME, os.O_RDWR | os.O_CREAT, 0o600), "wb", 0)  # noqa: SIM115

    def begin(self, setup: Setup, events: list[Event], spend: float) -> None:
        """Record how a server starts, all or nothing."""
        with self.database:
            self.database.execute("BEGIN")
            self.describe(setup)
            self._insert(events)
        self._mark(spend)
        self.sync()
        files.sync(self.path.with_name(last_commit.NAME))

    def describe(self, setup: Setup) -> None:
        self._set("setup", msgspec.json.encode(setup))

    def _set(self, name: str, value: bytes) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?, ?)", (name, value, _checksum(0, value)))

    def append(self, events: list[Event], spend: float) -> None:
        """Commit `events`, after which the bidder has spent `spend`."""
        self._insert(events)
        self._mark(spend)

    def _insert(self, events: list[Event]) -> None:
        encoded = encode(events)
        self.database.execute("INSERT INTO events VALUES (?, ?, ?)", (self.end, encoded, _checksum(self.end, encoded)))
        self.end += len(encoded)

    def _mark(self, spend: float) -> None:
        with suppress(OSError):  # the commit stands, and a record that lags only detects less
            last_commit.write(
                self._last_commit.fileno(), LastCommit(self.secret, self.end, self._flushed, time(), spend)
            )

    def latest(self, size: int) -> Iterator[Event]:
        """The events of about the last `size` bytes. They are read now, and decoded as they are taken."""
        first = "SELECT max(position) FROM events WHERE position <= ?"
        query = f"SELECT position, events, checksum FROM events WHERE position >= coalesce(({first}), 0)"
        rows = []
        with suppress(sqlite3.Error):  # metrics are needed most when the disk fails
            rows = self.database.execute(query, (self.end - size,)).fetchall()
        return (event for row in rows if _is_intact(*row) for event in decode(row[1]))

    def trim(self, before: int) -> None:
        self.database.execute("DELETE FROM events WHERE position < ?", (before,))

    def sync(self) -> None:
        """Make what has been committed outlive a power cut. It does not use the connection, so any thread may call."""
        end = self.end
        files.sync(self.path.with_name(f"{NAME}-wal"))
        self._flushed = end

    async def checkpoint(self) -> None:
        """Move the write-ahead log into the file, if that is due.

        A thread moves the bulk. Commits wait only for what came meanwhile, without which the log is never reused.
        """
        if self.end - self._checkpointed >= _CHECKPOINT_EVERY:
            await asyncio.to_thread(self._checkpoint_apart)
            self.database.executescript(_CHECKPOINT)
            self._checkpointed = self.end

    def _checkpoint_apart(self) -> None:
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(_CHECKPOINT)

    def close(self) -> None:
        self.database.close()
        self._last_commit.close()


def _checksum(position: int, content: bytes) -> int:
    return zlib.crc32(content, position & 0xFFFFFFFF)


def _is_intact(position: int, content: bytes | None, checksum: int | None) -> bool:
    return content is not None and checksum in (None, _checksum(position, content))
