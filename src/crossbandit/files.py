"""Finding the files that a user names, and writing one so that a failure leaves the old one whole."""

import glob
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crossbandit.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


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
