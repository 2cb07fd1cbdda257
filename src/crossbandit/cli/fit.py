"""`crossbandit fit`: warm-start a bidder from a log of one's own bids, and say whether to switch."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crossbandit.cli.console import print_table, progress


def fit(
    logs: Annotated[list[str], Argument(help="The log: one or more files, oldest first.", metavar="LOG...")],
    output: Annotated[Path | None, Option("--output", "-o", help="Save the fitted bidder here.")] = None,
    tick: Annotated[float, Option(help="The step between bids.")] = 0.01,
    value: Annotated[str, Option(help="The column of values.")] = "value",
    bid: Annotated[str, Option(help="The column of bids; empty for no bid.")] = "bid",
    won: Annotated[str, Option(help="The column of outcomes; empty for unknown.")] = "won",
    min_to_win: Annotated[
        str | None, Option(help="The column of minimum bids to win.  [default: min_to_win, if there is one]")
    ] = None,
    floor: Annotated[str | None, Option(help="The column of floors.  [default: floor, if there is one]")] = None,
    segment: Annotated[list[str] | None, Option(help="A column of segments. Repeatable, from coarse to fine.")] = None,
    skip_contradictions: Annotated[
        bool, Option("--skip-contradictions", help="Leave out rows that contradict themselves.")
    ] = False,
    later: Annotated[float, Option(help="The fraction of rows, at the end, on which the gain is judged.")] = 0.25,
    seed: Annotated[int, Option(help="The bidder's seed.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML page with plots here.")] = None,
) -> None:
    """Learn from a log of your own bids, and bound what switching would gain."""
    from crossbandit.auctions.offline.assess import assess
    from crossbandit.files import check_outputs
    from crossbandit.reports import fit_text

    check_outputs([output, report], inputs=logs)
    with progress("Fitting") as move:
        assessment = assess(
            logs,
            tick,
            value=value,
            bid=bid,
            won=won,
            min_to_win=min_to_win,
            floor=floor,
            segments=segment or (),
            skip_contradictions=skip_contradictions,
            later=later,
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
    print("", *fit_text.advice(assessment), fit_text.calibration(assessment), sep="\n")
