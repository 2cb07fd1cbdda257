"""`crossbandit bid`: price a file of requests."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crossbandit.cli import options


def bid(
    model: Annotated[Path, Argument(help="A saved bidder, which is not changed.", metavar="MODEL")],
    requests: Annotated[list[str], Argument(help="Files, folders or globs of requests.", metavar="REQUESTS...")],
    output: Annotated[Path | None, Option("--output", "-o", help="Write here.  [default: print CSV]")] = None,
    auction: Annotated[
        str | None, Option(help="first-price, second-price or procurement.  [default: the model's]")
    ] = None,
    value: options.Value = "value",
    floor: options.Floor = None,
    ceiling: options.Ceiling = None,
    segment: options.Segments = None,
    feature: options.Features = None,
    exchange: options.Exchange = None,
    explore: Annotated[
        bool, Option("--explore", help="Bid as the live bidder would, which tries bids that it knows little about.")
    ] = False,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
) -> None:
    """Add a bid to each request in a file, keeping its columns.

    Segments, features and the exchange are read from the columns that the model was fitted with.
    """
    from crossbandit.auctions.offline.predict import write_priced
    from crossbandit.files import check_outputs
    from crossbandit.tables.sources import files_of

    check_outputs([output], inputs=[model, *files_of(requests)])
    write_priced(
        model,
        requests,
        output,
        auction=auction,
        value=value,
        floor=floor,
        ceiling=ceiling,
        segments=segment or None,
        features=feature or None,
        exchange=exchange,
        explore=explore,
        columns=columns,
        encoding=encoding,
        decimal=decimal,
    )
