"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and nothing has changed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports of an optional dependency: say what to install if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}, which comes with the '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of crossbandit'
        ) from None
