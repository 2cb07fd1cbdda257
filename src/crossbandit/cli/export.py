"""`crossbandit export`: a server's journal as a log."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from crossbandit.errors import needs_extra


def export(
    state: Annotated[Path, Option(help="The server's state folder. The server may be running.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The table to write.  [default: print CSV]")] = None,
) -> None:
    """Write a server's bids and their outcomes as a log that fit reads."""
    with needs_extra("service"):
        from crossbandit.service import exporting

    rows, columns = exporting.export(state, output)
    segments = shlex.join(word for column in columns for word in ("--segment", column))
    print(f"Exported {rows:,} bids." + (f" Fit them with {segments}." if columns else ""), file=sys.stderr)
