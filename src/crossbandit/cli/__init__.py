"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import logging
import pkgutil
import sys
from importlib import import_module

import typer

from crossbandit.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _crossbandit() -> None:
    """Cross-learning bandits with graph feedback, and a bidder for first-price auctions."""


# A module here that has a function of its own name is a command.
for _module in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_module.name}"), _module.name, None):
        app.command()(_command)


def main() -> None:
    """Run a command, and turn bad input into one line and exit status 2."""
    logging.getLogger("crossbandit").addHandler(logging.StreamHandler())
    logging.getLogger("crossbandit").setLevel(logging.INFO)
    try:
        app(prog_name="crossbandit")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print("Error:", f"{error.filename}: {error.strerror}" if named else error, file=sys.stderr)  # type: ignore[union-attr]
        sys.exit(2)
