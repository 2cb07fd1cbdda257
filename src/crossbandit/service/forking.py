"""Slow work on a frozen copy of the server, so that bidding goes on meanwhile."""

import asyncio
import gc
import os
import traceback
from collections.abc import Callable
from typing import NoReturn


async def in_fork(work: Callable[[], bytes | None]) -> bytes:
    """Run `work` in a child process that sees memory as it is at this call. Raises OSError if it fails.

    A thread would have to lock the bidder while it copied it, and would then compete for the interpreter.
    """
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        try:
            child = os.fork() or _be_child(work, writing)
        finally:
            os.close(writing)
        output, (_, status) = await asyncio.to_thread(lambda: (pipe.read(), os.waitpid(child, 0)))
    if status:
        raise OSError(output.decode(errors="replace") or f"a child process ended with status {status}")
    return output


def _be_child(work: Callable[[], bytes | None], pipe: int) -> NoReturn:
    status = 1
    try:
        gc.disable()  # the parent's garbage may own files
        # If the server is killed, its child must not hold on to the port or to the lock on the folder.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        try:
            output, ending = work() or b"", 0
        except Exception as error:
            output, ending = "".join(traceback.format_exception_only(error)).strip().encode(), 1
        with open(pipe, "wb") as file:
            file.write(output)
        status = ending
    finally:
        os._exit(status)
