"""Names for pieces of work, which change whenever the result might."""

import functools
import hashlib
import inspect
import io
import pickle
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from crossbandit.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (str(_PACKAGE), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


@functools.cache
def package_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()


def fingerprint(work: object) -> str:
    """A digest of `work`, of this package's source, of the user's code that `work` names, and of its files' states."""
    stream = io.BytesIO()
    try:
        _Describer(stream).dump((package_digest(), work))
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot resume, because a setting cannot be told apart from others: {error}") from None
    return hashlib.sha256(stream.getvalue()).hexdigest()[:32]


def files_in(work: object) -> list[Path]:
    """The existing files that `work` holds as a `Path`, however deep."""
    found: dict[Path, None] = {}

    class Finder(pickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            if isinstance(thing, Path) and thing.is_file():
                found[thing] = None
            is_code = isinstance(thing, FunctionType | ModuleType | type) and thing is not int
            return (int, ()) if is_code or isinstance(thing, Path) else NotImplemented

    with suppress(pickle.PicklingError, TypeError, AttributeError):  # Dask pickles more than pickle does
        Finder(io.BytesIO(), protocol=5, buffer_callback=lambda buffer: None).dump(work)
    return list(found)


def file_digest(path: Path) -> str | None:
    """A digest of the file's bytes, or None if there is no such file. Each state of a file is read once."""
    status = path.stat() if path.is_file() else None
    return status and _digest(path.resolve(), status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@functools.cache
def _digest(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Described:
    """Stands, with some arguments, for what pickle would only name. Nothing is ever unpickled."""


class _Describer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.fast = True  # no back-references, which depend on whether equal values are one object
        self._seen: dict[object, int] = {}

    def reducer_override(self, thing: Any) -> Any:
        description: tuple[Any, ...]
        if isinstance(thing, Path):
            status = thing.stat() if thing.is_file() else None
            description = (str(thing.resolve()), status and (status.st_size, status.st_mtime_ns))
        elif isinstance(thing, ModuleType):
            description = (thing.__name__,)
        elif isinstance(thing, CodeType):
            description = (thing.co_code, thing.co_consts, thing.co_names)
        elif isinstance(thing, FunctionType | type) and not _is_installed(thing):
            description = (self._seen[thing],) if thing in self._seen else _contents(thing)
            self._seen.setdefault(thing, len(self._seen))
        elif isinstance(thing, FunctionType):
            description = (thing.__module__, thing.__qualname__)
        else:
            return NotImplemented
        return _Described, description


def _is_installed(thing: FunctionType | type) -> bool:
    """Whether its name alone says what it does."""
    if thing.__module__ == "__main__" or "<" in thing.__qualname__:
        return False
    module = sys.modules.get(thing.__module__)
    return module is not None and (getattr(module, "__file__", None) or _INSTALLED[0]).startswith(_INSTALLED)


def _contents(thing: FunctionType | type) -> tuple[Any, ...]:
    """A function's code and the values that it can see, or a class's bases, methods and constants."""
    if isinstance(thing, FunctionType):
        used = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used
    members = {
        name: getattr(member, "__func__", getattr(member, "fget", member)) for name, member in vars(thing).items()
    }
    own = {
        name: member
        for name, member in members.items()
        if inspect.isfunction(member) or not (name.startswith(("__", "_abc")) or hasattr(member, "__get__"))
    }
    return thing.__qualname__, thing.__bases__, own


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]
