"""Finding the files that a user names, and writing one so that a failure leaves the old one whole."""

import glob
import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from crossbandit.errors import InputError

PathLike = str | os.PathLike[str]

_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_unfinished: dict[Path, int] = {}  # each scratch file, and the process that is writing it


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    with _temporary(target.with_name(f".{secrets.token_hex(4)}.{target.name}")) as scratch:
        try:
            scratch.touch(exist_ok=False)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        sync(scratch)
        scratch.replace(target)
    with suppress(OSError):  # Windows, and some network file systems, cannot flush a folder
        sync(target.parent)


def sync(path: PathLike) -> None:
    """Flush a file, or a folder's list of files, so that it survives a power cut."""
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync stops at the drive's own cache
            import fcntl

            with suppress(OSError):  # not every file system offers more
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


@contextmanager
def _temporary(scratch: Path) -> Iterator[Path]:
    """Remove `scratch` after the block, or if SIGTERM or SIGHUP ends the process, which runs no `finally`."""
    _unfinished[scratch] = os.getpid()
    try:
        _swap_handlers(signal.SIG_DFL, _remove_unfinished_and_end)
        yield scratch
    finally:
        with suppress(OSError):
            scratch.unlink()
        del _unfinished[scratch]
        if not _unfinished:
            _swap_handlers(_remove_unfinished_and_end, signal.SIG_DFL)


def _swap_handlers(old: Any, new: Any) -> None:
    """A handler that the program set, or `nohup`, stays in charge. Only the main thread may set one."""
    for number in _TERMINATIONS:
        if signal.getsignal(number) == old and threading.current_thread() is threading.main_thread():
            signal.signal(number, new)


def _remove_unfinished_and_end(number: int, frame: object) -> None:
    for scratch, writer in list(_unfinished.items()):
        if writer == os.getpid():
            with suppress(OSError):
                scratch.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is immune to its own signal


def named_files(pattern: PathLike) -> list[Path]:
    """The file of that very name if there is one, else the matches, with log-2 before log-10."""
    name = os.path.expanduser(pattern)
    matches = [name] if os.path.exists(name) else _matches(name)
    matches.sort(key=lambda match: re.sub(r"\d+", lambda digits: digits[0].zfill(30), match))
    return [Path(match) for match in matches]


def _matches(name: str) -> list[str]:
    return glob.glob(name, recursive=True)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input or another output."""
    named = [os.path.expanduser(path) for path in inputs if path is not None]
    taken = {Path(match).resolve() for name in named for match in (name, *_matches(name))}
    for path in outputs:
        if path is None:
            continue
        target = Path(path).resolve()
        if target in taken:
            raise InputError(f"cannot write {path}: this run also reads it, or writes something else to it")
        if target.is_dir() or not os.access(target.parent, os.W_OK):
            raise InputError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")
        taken.add(target)
