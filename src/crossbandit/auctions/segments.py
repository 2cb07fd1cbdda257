"""Segments: paths of names from coarse to fine, numbered as they appear. Number 0 is the whole market."""

import itertools
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.errors import InputError

Path = tuple[str, ...]
Segment = str | Path | None
MOST_PARTS = 8
MOST_CHARACTERS = 512


def path_of(segment: Any) -> Path:
    """`None` and "" are the whole market, and "a" is ("a",). Empty names at the end are dropped."""
    path = () if segment is None else (segment,) if isinstance(segment, str) else segment
    if not isinstance(path, tuple | list) or not all(isinstance(name, str) for name in path):
        raise InputError(f"a segment is a string or a tuple of strings, not {segment!r:.200}")
    if len(path) > MOST_PARTS or sum(map(len, path)) > MOST_CHARACTERS:
        raise InputError(f"a segment has at most {MOST_PARTS} parts and {MOST_CHARACTERS} characters: {segment!r:.80}")
    while path and not path[-1]:
        path = path[:-1]
    return tuple(map(str, path))


class Segments:
    """Once the table is full, a new segment shares the number of its nearest known ancestor."""

    def __init__(self, capacity: int) -> None:
        self.parents: NDArray[np.int32] = np.zeros(capacity + 1, np.int32)
        self.paths: list[Path] = [()]
        self.numbers: dict[Any, int] = {None: 0, "": 0, (): 0}  # by every usual spelling, for speed

    def number(self, segment: Any) -> int:
        """The segment's number, which it is given now if it is new."""
        try:
            return self.numbers[segment]
        except (KeyError, TypeError):
            return self._add(path_of(segment))

    def _add(self, path: Path) -> int:
        number = self.known(path)
        for depth in range(len(self.paths[number]) + 1, len(path) + 1):
            if len(self.paths) == len(self.parents):
                break
            self.parents[len(self.paths)], number = number, len(self.paths)
            self.paths.append(path[:depth])
            self.numbers[path[:depth]] = number
            if depth == 1:
                self.numbers.setdefault(path[0], number)
        return number

    def known(self, path: Path) -> int:
        """The number of `path`, or else of its nearest known ancestor."""
        while path not in self.numbers:
            path = path[:-1]
        return self.numbers[path]

    def all_numbers(self, segments: Iterable[Any]) -> NDArray[np.int64]:
        """Like `number` for each, but if one is bad, none is added."""
        segments = list(segments)
        try:
            numbers = np.fromiter(map(self.numbers.get, segments, itertools.repeat(-1)), np.int64, len(segments))
        except TypeError:  # some are lists
            numbers = np.full(len(segments), -1)
        new = np.flatnonzero(numbers < 0)
        paths = [path_of(segments[row]) for row in new.tolist()]
        numbers[new] = list(map(self._add, paths))
        return numbers

    def spread(self, segments: Any, length: int) -> NDArray[np.int64]:
        """A number for each of `length` requests, from one segment for all or a list with one for each."""
        if segments is None or isinstance(segments, str | tuple):
            return np.full(length, self.number(segments))
        if not isinstance(segments, Sized) or len(segments) != length:
            raise InputError(f"segments must be one segment, or a list of {length}")
        return self.all_numbers(segments)  # type: ignore[arg-type]
