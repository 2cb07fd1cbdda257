"""The options that `fit`, `bid` and `replay` share, for reading a log."""

from typing import Annotated

from typer import Option


def column(holds: str, usual: str) -> object:
    return Option(help=f"The column of {holds}, or none.  [default: {usual}, if there is one]", metavar="COLUMN")


Value = Annotated[str, Option(help="The column of values or, in procurement, of costs.", metavar="COLUMN")]
Floor = Annotated[str | None, column("floors", "floor")]
Ceiling = Annotated[str | None, column("ceilings in procurement", "ceiling")]
Exchange = Annotated[str | None, column("exchanges", "exchange")]
Time = Annotated[str | None, column("times that put the rows in order", "time or timestamp")]
TimeFormat = Annotated[
    str | None, Option(help="The form of its times, such as %m/%d/%Y.  [default: ISO 8601 or Unix time]")
]
Segments = Annotated[
    list[str] | None, Option(help="A column of segments. Repeatable, from coarse to fine.", metavar="COLUMN")
]
Features = Annotated[
    list[str] | None, Option(help="A column that describes the request. Repeatable.", metavar="COLUMN")
]
Auction = Annotated[str, Option(help="first-price, second-price, or procurement, where the lowest bid wins.")]
Zero = Annotated[str | None, Option(help="price or unknown: what a market price of 0 means.")]
Columns = Annotated[str | None, Option(help="The names of the columns of a file with no header.", metavar="A,B,...")]
Encoding = Annotated[str | None, Option(help="The encoding of a text file, such as cp1252.  [default: UTF-8]")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or ,  [default: as the file's numbers show]")]
