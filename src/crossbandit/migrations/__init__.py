"""Stored data of earlier formats. There is one step from each format to the next, and no other code knows an old one.

`folders` has what differs in a server's state folder.
"""

from importlib import import_module
from typing import Any

from crossbandit.checkpoint import FORMAT_VERSION, Arrays


def upgraded(version: int, kind: type, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The contents of a checkpoint of format `version`, as the present format would hold them."""
    for step in range(version, FORMAT_VERSION):
        settings, arrays = import_module(f"{__name__}.format_{step}").upgraded(kind.__name__, settings, arrays)
    return settings, arrays
