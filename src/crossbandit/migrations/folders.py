"""State folders of earlier formats. Format 2 differs from the present one only in its snapshots.

Format 1 had no checksums and no record of its last commit, and named its one snapshot in the journal.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from crossbandit.auctions.live.campaigns.budget import Budget

_ADD_CHECKSUMS = "ALTER TABLE events ADD COLUMN checksum INTEGER; ALTER TABLE facts ADD COLUMN checksum INTEGER;"


class _NamedSnapshot(msgspec.Struct):
    file: str
    position: int
    budget_option: Budget | None


@dataclass
class Legacy:
    """What a folder has from format 1. By default, nothing."""

    has_last_commit: bool = True
    is_first_start: bool = False  # since that format
    budget_option: Budget | None = None
    snapshots: list[tuple[int, Path]] = field(default_factory=list)
    position: int = -1  # of its snapshot

    def rules_at(self, position: int) -> dict[str, Any]:
        """Settings under which events from there on must be played, until a server's start changes them.

        Format 1 booked every win, whether or not a bill followed, and its accounts must come out as they were.
        """
        return {"billing": "optional"} if position <= self.position else {}

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The command line's settings, with the one that ends those rules, and without one that conversion raises."""
        if self.position < 0:
            return given
        kept = {name: value for name, value in given.items() if name != "max_segments"}
        return {"billing": "learned"} | kept if self.is_first_start else kept


def legacy_of(version: int, facts: dict[str, bytes], folder: Path) -> Legacy:
    if "snapshot" not in facts:
        return Legacy(has_last_commit=version > 1)
    named = msgspec.json.decode(facts["snapshot"], type=_NamedSnapshot)
    is_first_start = "setup" not in facts
    path = folder / named.file
    snapshots = [(named.position, path)] if is_first_start or path.exists() else []
    return Legacy(version > 1, is_first_start, named.budget_option, snapshots, named.position)


def checksum_column(version: int) -> str:
    """The SQL for a row's checksum in a journal of this format."""
    return "NULL" if version == 1 else "checksum"


def journal_steps(version: int) -> str:
    """The SQL that brings a journal of this format up to the present one."""
    return _ADD_CHECKSUMS if version == 1 else ""
