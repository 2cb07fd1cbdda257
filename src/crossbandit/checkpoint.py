"""Saving and loading: a NumPy `.npz` archive of arrays and one JSON header, with no pickle."""

import io
import json
import os
import tokenize
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import IO, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.files import PathLike, replacing

FORMAT_VERSION = 3
Kind = TypeVar("Kind")
Arrays = Mapping[str, NDArray[Any]]

_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class Saveable(ABC):
    """A public class of crossbandit that `load` can bring back."""

    @abstractmethod
    def _dump(self) -> tuple[dict[str, Any], Arrays]:
        """Settings that JSON can hold, and arrays that no other thread will change."""

    @classmethod
    @abstractmethod
    def _restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        """Undo `_dump`. Compiled code trusts its indices, so raise ValueError for any that is out of range."""

    def save(self, path: PathLike) -> None:
        """Write a checkpoint. If this fails, a file already at `path` stays whole."""
        with replacing(path) as scratch, scratch.open("wb") as file:
            self._write(file)

    def _write(self, file: IO[bytes]) -> None:
        kind = type(self).__name__
        if getattr(import_module("crossbandit"), kind, None) is not type(self):
            raise InputError(f"{kind} cannot be saved or copied: a checkpoint holds only crossbandit's own classes")
        settings, arrays = self._dump()
        header = {"crossbandit": FORMAT_VERSION, "kind": kind, "settings": settings}
        np.savez(file, allow_pickle=False, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        # A member-by-member copy would share the original's compiled state.
        file = io.BytesIO()
        self._write(file)
        return _read, (io.BytesIO(file.getvalue()), "the copy")


def load(path: PathLike) -> Any:
    """Read back the learner or bidder that `save` wrote. A damaged file raises InputError."""
    with open(path, "rb") as file:
        return _read(file, str(path))


def load_as(kind: type[Kind], source: Kind | PathLike) -> Kind:
    """`source` itself if it is of that kind, or else the checkpoint that it names, which must be."""
    loaded = load(source) if isinstance(source, str | os.PathLike) else source
    if not isinstance(loaded, kind):
        raise InputError(f"expected a {kind.__name__}, not a {type(loaded).__name__}: {source}")
    return loaded


def _read(file: IO[bytes], name: str) -> Saveable:
    if not zipfile.is_zipfile(file):
        raise InputError(f"{name} is damaged, or is not a crossbandit checkpoint")
    try:
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            if broken := archive.zip.testzip():
                raise ValueError(f"the checksum of {broken} is wrong")
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        if 1 <= header["crossbandit"] <= FORMAT_VERSION:
            kind: type[Saveable] = getattr(import_module("crossbandit"), header["kind"])
            contents: tuple[dict[str, Any], Arrays] = header["settings"], arrays
            if header["crossbandit"] < FORMAT_VERSION:  # by name, like the kind, since it lies above this module
                contents = import_module("crossbandit.migrations").upgraded(header["crossbandit"], kind, *contents)
            return kind._restore(*contents)
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged, or is not a crossbandit checkpoint: {error}") from None
    raise InputError(f"{name} has format {header['crossbandit']}, and this crossbandit reads {FORMAT_VERSION}: upgrade")


def arrays_of(state: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Every array in a NamedTuple and in those nested in it, by dotted name. These are not copies."""
    found = {}
    for name, member in state._asdict().items():
        if isinstance(member, np.ndarray):
            found[prefix + name] = member
        elif hasattr(member, "_asdict"):
            found |= arrays_of(member, f"{prefix}{name}.")
    return found


def fill(state: Any, arrays: Arrays, prefix: str = "", *, short: bool = False) -> None:
    """Copy saved arrays into a fresh state, whose shapes and types they must have. If `short`, rows may be missing."""
    for name, whole in arrays_of(state, prefix).items():
        saved = arrays[name]
        target = whole[: len(saved)] if short else whole
        if (saved.shape, saved.dtype) != (target.shape, target.dtype):
            raise ValueError(f"{name} has the wrong shape or type")
        target[...] = saved
