"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import io
import logging
import sys

import typer

from crossbandit.cli import bid, compile, export, fit, graph, merge, replay, reproduce, serve, simulate
from crossbandit.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _crossbandit() -> None:
    """Cross-learning bandits with graph feedback, and a bidder for first-price auctions."""


for _command in (
    replay.replay,
    fit.fit,
    bid.bid,
    serve.serve,
    export.export,
    merge.merge,
    simulate.simulate,
    reproduce.reproduce,
    graph.graph,
    compile.compile,
):
    app.command()(_command)


def main() -> None:
    """Run a command, and turn bad input into one line and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it cannot encode every symbol or name
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("crossbandit").addHandler(logging.StreamHandler())
    logging.getLogger("crossbandit").setLevel(logging.INFO)
    try:
        app(prog_name="crossbandit")
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print("Error:", cause, file=sys.stderr)
        sys.exit(2)
