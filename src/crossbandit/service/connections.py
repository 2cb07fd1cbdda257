"""Limits on what one connection may hold, which Uvicorn lacks: time, the size of a head, and a file descriptor."""

import asyncio
import heapq
import resource
from contextlib import suppress
from itertools import count
from operator import attrgetter
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 2**16
REQUEST_SECONDS = 10  # to send a request, which is a hundred times an auction's deadline
IDLE_SECONDS = 120  # between requests: longer than load balancers keep an idle connection
_LEAST_RATE = 10_000  # each so many bytes of a body earn a second more, so that a large model can come slowly
_WANTED_DESCRIPTORS = 10_240  # the most that macOS always grants
_SPARE_DESCRIPTORS = 128  # for the journal, for snapshots, and for connections that are accepted together
_DROPPED_TOGETHER = 16  # so that a flood of connections does not pay for a search each
_numbers = count()


def allow_many() -> None:
    """Raise this process's limit on open files, which is often 256 or 1,024, and fit the connections to it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED_DESCRIPTORS:
        with suppress(ValueError, OSError):
            wanted = hard if 0 <= hard < _WANTED_DESCRIPTORS else _WANTED_DESCRIPTORS
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    Connection.most = max(soft - _SPARE_DESCRIPTORS, soft // 2) if soft > 0 else _WANTED_DESCRIPTORS


class Connection(HttpToolsProtocol):
    """Time is counted down by a timer, so a request reads no clock, and a stall of the server drops no client."""

    most: ClassVar[int] = _WANTED_DESCRIPTORS
    tick: ClassVar[float] = 1.0  # seconds
    _seconds_left: float = REQUEST_SECONDS
    _head_bytes = _unsent = 0

    def connection_made(self, transport: Any) -> None:
        if len(self.connections) >= self.most:
            self._make_room()
        super().connection_made(transport)
        self._number = next(_numbers)
        self._timer: asyncio.TimerHandle = self.loop.call_later(self.tick, self._count_down)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _make_room(self) -> None:
        """Drop the connections nearest to being timed out, oldest first, so that stalled ones shut no others out."""
        others = (other for other in self.connections if isinstance(other, Connection))
        for other in heapq.nsmallest(_DROPPED_TOGETHER, others, key=attrgetter("_seconds_left", "_number")):
            self.connections.discard(other)
            other.transport.abort()

    def _count_down(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == self._unsent:  # a client that is taking a long reply is not stalled
            self._seconds_left -= 1
        self._unsent = unsent
        if self._seconds_left <= 0:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(self.tick, self._count_down)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("")

    def on_message_begin(self) -> None:
        self._seconds_left = REQUEST_SECONDS
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        size = len(self.url)
        for name, value in self.headers:
            size += len(name) + len(value) + len(": \r\n")
        self._head_bytes = size if size > MOST_HEAD_BYTES else 0
        if self._head_bytes:
            raise ValueError  # which stops the parser, and Uvicorn sends a 400
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._seconds_left = min(self._seconds_left + len(body) / _LEAST_RATE, REQUEST_SECONDS)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._seconds_left = 0, IDLE_SECONDS
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        too_long = f"The URL and headers are over the limit of {MOST_HEAD_BYTES // 1024} KiB."
        super().send_400_response(too_long if self._head_bytes > MOST_HEAD_BYTES else msg)
