"""`crossbandit merge`: pool what a fleet of bidders has learned."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def merge(
    models: Annotated[list[Path], Argument(help="Saved bidders, or downloads of /model.", metavar="MODEL...")],
    output: Annotated[Path, Option("--output", "-o", help="Where to save the merged model. It may be the base.")],
    base: Annotated[Path | None, Option(help="The model that they all started from, if any.")] = None,
) -> None:
    """Pool what several bidders have learned into one model."""
    from crossbandit.auctions import merging
    from crossbandit.auctions.bidder import Bidder
    from crossbandit.checkpoint import load_as
    from crossbandit.files import check_outputs

    check_outputs([output], inputs=models)
    merged = merging.merge([load_as(Bidder, path) for path in models], load_as(Bidder, base) if base else None)
    merged.save(output)
    print(f"Saved {output}: {merged.lessons:,} outcomes and {merged.stats().segments:,} segments.")
