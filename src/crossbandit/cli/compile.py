"""`crossbandit compile`: fill the cache of compiled code ahead of time."""

import os
import subprocess
import sys
from typing import Annotated

from typer import Argument, Exit, Option

from crossbandit.errors import InputError


def compile(
    parts: Annotated[
        list[str] | None,
        Argument(metavar="PART...", help="bidder (and serve), logs (replay, fit, bid) or learners.  [default: all]"),
    ] = None,
    strategy: Annotated[
        list[str] | None, Option(help="A strategy to compile bidder and logs for. Repeatable.  [default: all]")
    ] = None,
    native: Annotated[bool, Option("--native", help="Compile for this processor only, with all its features.")] = False,
) -> None:
    """Compile ahead of time, such as in an image build. CROSSBANDIT_CACHE names the folder."""
    from crossbandit import _jit
    from crossbandit._jit import cache
    from crossbandit.cli.warmup import PARTS

    for part in set(parts or ()) - PARTS.keys():
        raise InputError(f"unknown part {part!r}: choose from {', '.join(PARTS)}")
    if not _jit.COMPILED:
        raise InputError("NUMBA_DISABLE_JIT is set, so nothing would be compiled")
    # Numba fixes its target processor when it starts, so the work needs a new process.
    program = f"from crossbandit.cli.warmup import main; main({parts or [*PARTS]!r}, {strategy!r})"
    environment = {**os.environ, **cache.target_settings(native), "PYTHONPATH": os.pathsep.join(sys.path)}
    if subprocess.run([sys.executable, "-P", "-c", program], env=environment).returncode:
        raise Exit(2)
