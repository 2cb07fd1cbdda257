"""`crossbandit replay`: bid through a log that has each auction's price."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crossbandit.cli import options
from crossbandit.cli.console import print_table, progress
from crossbandit.errors import InputError


def replay(
    logs: Annotated[list[str] | None, Argument(help="The log: files, folders or globs.", metavar="LOG...")] = None,
    sample: Annotated[bool, Option("--sample", help="Replay the bundled timber sales.")] = False,
    strategy: Annotated[
        list[str] | None,
        Option(
            help="auto, constant, constant:FACTOR, histogram, logistic, lognormal or epoch. Repeatable; default all."
        ),
    ] = None,
    feedback: Annotated[str, Option(help="full, price-on-loss, price-on-win or binary.")] = "full",
    tick: Annotated[float | None, Option(help="The step between bids.  [default: the model's, or 0.01]")] = None,
    auction: Annotated[
        str | None, Option(help="first-price, second-price or procurement.  [default: the model's, or first-price]")
    ] = None,
    value: options.Value = "value",
    price: Annotated[str, Option(help="The column of minimum bids to win.")] = "price",
    floor: options.Floor = None,
    ceiling: options.Ceiling = None,
    segment: options.Segments = None,
    feature: options.Features = None,
    exchange: options.Exchange = None,
    time: options.Time = None,
    time_format: options.TimeFormat = None,
    zero: options.Zero = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    ties: Annotated[str, Option(help="win or lose: what a bid equal to the price does.")] = "win",
    delay: Annotated[int, Option(help="Auctions that pass before an outcome comes.")] = 0,
    expire_after: Annotated[int | None, Option(help="Send no losses: bids expire after this many auctions.")] = None,
    budget: Annotated[float | None, Option(help="The most to spend over the whole log, or in each period.")] = None,
    budget_seconds: Annotated[
        float | None, Option(help="Renew the budget after this many seconds of the log's times.")
    ] = None,
    max_bid: Annotated[float | None, Option(help="The highest bid allowed.")] = None,
    model: Annotated[Path | None, Option(help="A saved bidder for its strategy to start from.")] = None,
    levels: Annotated[int, Option(help="The levels of bid that epoch chooses from.")] = 32,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    seeds: Annotated[int, Option(help="How many seeds to average over.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    decisions: Annotated[Path | None, Option(help="Write the first strategy's bid in each auction here.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page with plots here.")] = None,
    threads: Annotated[int | None, Option(help="Cores to use.  [default: all]")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    resume: Annotated[Path | None, Option(help="A folder that keeps finished runs, to resume from.")] = None,
) -> None:
    """Bid through an auction log, and compare strategies."""
    if sample == bool(logs):
        raise InputError("give either a log to replay or --sample")
    if budget is None and budget_seconds is not None:
        raise InputError("--budget-seconds needs a --budget")
    from crossbandit.auctions import sample as bundled
    from crossbandit.auctions.live.campaigns.budget import Budget
    from crossbandit.experiments import replays
    from crossbandit.files import check_outputs
    from crossbandit.reports import replay_tables
    from crossbandit.tables.sources import files_of

    source: Any = logs or [str(bundled.path())]
    check_outputs([decisions, report], inputs=[*files_of(source), model])
    with progress("Replaying") as move:
        outcome = replays.replay(
            source,
            strategy or None,
            feedback=feedback,  # type: ignore[arg-type]
            tick=tick,
            auction=auction,
            value=value,
            price=price,
            floor=floor,
            ceiling=ceiling,
            segments=segment or None,
            features=feature or None,
            exchange=exchange,
            time=time,
            time_format=time_format,
            zero=zero,
            columns=columns,
            encoding=encoding,
            decimal=decimal,
            ties=ties,  # type: ignore[arg-type]
            delay=delay,
            expire_after=expire_after,
            budget=budget if budget is None or budget_seconds is None else Budget(budget, None, budget_seconds, True),
            max_bid=max_bid,
            model=model,
            levels=levels,
            seed=seed,
            seeds=seeds,
            decisions=decisions,
            explain=report is not None,
            threads=threads,
            scheduler=scheduler,
            resume=resume,
            progress=move,
        )
    notes = [bundled.CREDIT] if sample else []
    if as_json:
        print(json.dumps(replay_tables.as_json(outcome)))
    else:
        print(*notes, replay_tables.summary(outcome), "", sep="\n")
        header, *rows = replay_tables.table(outcome)
        print_table(header, rows)
    if report:
        from crossbandit.reports import replay_page

        replay_page.write(report, outcome, notes)
