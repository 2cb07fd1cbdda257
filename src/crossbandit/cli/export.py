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

    exported = exporting.export(state, output)
    words = ["crossbandit", "fit", str(output or "LOG"), "--tick", f"{exported.settings['tick']:.12g}"]
    words += ["--auction", auction] if (auction := exported.settings["auction"]) != "first-price" else []
    for option, columns in ("--segment", exported.segments), ("--feature", exported.features):
        words += [word for column in columns for word in (option, column)]
    print(f"Exported {exported.rows:,} bids. Fit them with: {shlex.join(words)} -o bidder.npz", file=sys.stderr)
