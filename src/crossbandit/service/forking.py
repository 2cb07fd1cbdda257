"""Slow work on a frozen copy of the server, so that bidding goes on meanwhile."""

import asyncio
import gc
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_NICENESS = 5  # where they must share a core, bids come first


class Child:
    """Starts `work` in a process that sees memory as it is now.

    A thread would have to lock the bidder while it copied it, and would then compete for the interpreter.
    """

    def __init__(self, work: Callable[[], bytes | None]) -> None:
        self._pipe, writing = os.pipe()
        try:
            self._pid = os.fork() or _be_child(work, writing)
        except OSError:
            os.close(self._pipe)
            raise
        finally:
            os.close(writing)

    async def output(self) -> bytes:
        """What the work returned. Raises OSError if it failed. Cancelling this ends the process."""
        loop = asyncio.get_running_loop()
        reading = loop.run_in_executor(None, self._read)
        try:
            output = await asyncio.shield(reading)
        except asyncio.CancelledError:
            os.kill(self._pid, signal.SIGKILL)
            raise
        finally:
            ending = loop.run_in_executor(None, os.waitpid, self._pid, 0)  # only now may its id be reused
        _, status = await asyncio.shield(ending)
        if status:
            raise OSError(output.decode(errors="replace") or f"a child process ended with status {status}")
        return output

    def _read(self) -> bytes:
        with open(self._pipe, "rb") as pipe:
            return pipe.read()


def _be_child(work: Callable[[], bytes | None], pipe: int) -> NoReturn:
    status = 1
    try:
        gc.disable()  # the parent's garbage may own files
        try:
            # If the server is killed, its child must not hold on to the port or to the lock on the folder. The open
            # descriptors are listed, because macOS may give the highest possible one as 2**63 - 1.
            for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, pipe}:
                with suppress(OSError):  # the listing's own
                    os.close(descriptor)
            os.nice(_NICENESS)
            output, ending = work() or b"", 0
        except Exception as error:
            output, ending = "".join(traceback.format_exception_only(error)).strip().encode(), 1
        with open(pipe, "wb") as file:
            file.write(output)
        status = ending
    finally:
        os._exit(status)
