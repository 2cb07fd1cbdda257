"""`crossbandit bid`: price a file of requests."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def bid(
    model: Annotated[Path, Argument(help="A saved bidder, which is not changed.", metavar="MODEL")],
    requests: Annotated[list[str], Argument(help="One or more files of requests.", metavar="REQUESTS...")],
    output: Annotated[Path | None, Option("--output", "-o", help="Write here.  [default: print CSV]")] = None,
    value: Annotated[str, Option(help="The column of values.")] = "value",
    floor: Annotated[str | None, Option(help="The column of floors.  [default: floor, if there is one]")] = None,
    segment: Annotated[
        list[str] | None, Option(help="A column of segments. Repeatable.  [default: those it was fitted with]")
    ] = None,
    explore: Annotated[
        bool, Option("--explore", help="Bid as the live bidder would, with its bonus for bids it knows little of.")
    ] = False,
) -> None:
    """Add a bid to each request in a file, keeping its columns."""
    from crossbandit.auctions.offline.predict import write_priced
    from crossbandit.files import check_outputs

    check_outputs([output], inputs=[model, *requests])
    write_priced(model, requests, output, value=value, floor=floor, segments=segment or None, explore=explore)
