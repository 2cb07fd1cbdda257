"""The saved bidders in a state folder. A file's name begins with the journal's position when it was made."""

import re
import secrets
from pathlib import Path
from typing import NamedTuple

SNAPSHOT, MODEL = ".snapshot", ".model"  # a whole bidder, and a model that it was given
_NAME = re.compile(r"(\d+)-[0-9a-f]+\.\w+")


class Snapshot(NamedTuple):
    """A saved bidder that has had every event before `position`."""

    position: int
    path: Path


def new_path(folder: Path, position: int, suffix: str) -> Path:
    return folder / f"{position}-{secrets.token_hex(4)}{suffix}"


def listed(folder: Path, suffix: str = SNAPSHOT) -> list[Snapshot]:
    """The newest first."""
    names = ((_NAME.fullmatch(path.name), path) for path in folder.glob(f"*{suffix}"))
    return sorted((Snapshot(int(name[1]), path) for name, path in names if name), reverse=True)


def sweep(folder: Path, kept: list[Snapshot]) -> None:
    """Delete the other snapshots, half-written ones too, and the models that all of `kept` have taken in."""
    for path in {*folder.glob(f"*{SNAPSHOT}")} - {snapshot.path for snapshot in kept}:
        path.unlink(missing_ok=True)
    for model in listed(folder, MODEL):
        if model.position < min(kept).position and len(kept) > 1:
            model.path.unlink(missing_ok=True)
