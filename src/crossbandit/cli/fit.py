"""`crossbandit fit`: warm-start a bidder from a log of one's own bids, and say whether to switch."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crossbandit.cli import options
from crossbandit.cli.console import print_table, progress


def fit(
    logs: Annotated[list[str], Argument(help="The log of your bids: files, folders or globs.", metavar="LOG...")],
    output: Annotated[Path | None, Option("--output", "-o", help="Save the fitted bidder here.")] = None,
    tick: Annotated[float, Option(help="The step between bids.")] = 0.01,
    auction: options.Auction = "first-price",
    value: options.Value = "value",
    bid: Annotated[str, Option(help="The column of bids; empty for no bid.", metavar="COLUMN")] = "bid",
    won: Annotated[str, Option(help="The column of outcomes; empty for unknown.", metavar="COLUMN")] = "won",
    won_if: Annotated[list[str] | None, Option(help="An outcome that is a win. Repeatable.", metavar="WORD")] = None,
    lost_if: Annotated[list[str] | None, Option(help="An outcome that is a loss. Repeatable.", metavar="WORD")] = None,
    min_to_win: Annotated[str | None, options.column("minimum bids to win", "min_to_win")] = None,
    floor: options.Floor = None,
    ceiling: options.Ceiling = None,
    segment: options.Segments = None,
    feature: options.Features = None,
    exchange: options.Exchange = None,
    time: options.Time = None,
    time_format: options.TimeFormat = None,
    propensity: Annotated[str | None, options.column("each bid's probability of being chosen", "propensity")] = None,
    wins: Annotated[list[str] | None, Option(help="Win notices, if apart. Repeatable.", metavar="FILE")] = None,
    losses: Annotated[list[str] | None, Option(help="Loss notices, if apart. Repeatable.", metavar="FILE")] = None,
    id: Annotated[str | None, Option(help="The column that joins notices to bids.", metavar="COLUMN")] = None,
    silence: Annotated[str, Option(help="loss or unknown: what a bid with no notice means.")] = "loss",
    expire_after: Annotated[float, Option(help="The longest wait for a notice, in seconds.")] = 1800.0,
    zero: options.Zero = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    skip_contradictions: Annotated[
        bool, Option("--skip-contradictions", help="Leave out rows that contradict themselves.")
    ] = False,
    trust: Annotated[list[str] | None, Option(help="Overrule this check, or all. Repeatable.", metavar="CHECK")] = None,
    later: Annotated[float, Option(help="The fraction of rows, at the end, on which the gain is judged.")] = 0.25,
    judge: Annotated[
        int | None, Option(help="The most later rows to judge.  [default: 100,000; a million with propensities]")
    ] = None,
    seed: Annotated[int, Option(help="The bidder's seed.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML page with plots here.")] = None,
) -> None:
    """Learn from a log of your own bids, and say what switching would gain."""
    from crossbandit.auctions.offline.assess import assess
    from crossbandit.files import check_outputs
    from crossbandit.reports import fit_text
    from crossbandit.tables.sources import files_of

    check_outputs([output, report], inputs=files_of([*logs, *(wins or ()), *(losses or ())]))
    with progress("Fitting") as move:
        assessment = assess(
            logs,
            tick,
            auction=auction,
            value=value,
            bid=bid,
            won=won,
            won_if=won_if or (),
            lost_if=lost_if or (),
            min_to_win=min_to_win,
            floor=floor,
            ceiling=ceiling,
            segments=segment or (),
            features=feature or (),
            exchange=exchange,
            time=time,
            time_format=time_format,
            propensity=propensity,
            wins=wins or None,
            losses=losses or None,
            id=id,
            silence=silence,
            expire_after=expire_after,
            zero=zero,
            columns=columns,
            encoding=encoding,
            decimal=decimal,
            skip_contradictions=skip_contradictions,
            trust=trust or (),
            later=later,
            judge=judge,
            seed=seed,
            progress=move,
        )
    if report:
        from crossbandit.reports import fit_page

        fit_page.write(report, assessment)
    if output:
        assessment.bidder.save(output)
    if as_json:
        print(json.dumps(fit_text.as_json(assessment)))
        return
    print(*fit_text.reading(assessment), "", fit_text.verdict(assessment), "", sep="\n")
    header, *rows = fit_text.gain_table(assessment)
    print_table(header, rows)
    print("", *fit_text.advice(assessment), fit_text.calibration(assessment.calibration), sep="\n")
