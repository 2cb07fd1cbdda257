"""`crossbandit reproduce`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from crossbandit.cli.console import progress
from crossbandit.cli.simulate import Scheduler
from crossbandit.errors import InputError

_STUDIES = (
    "Repeatable: together, horizon, alpha, arms, contexts, loopless, conditions, tuning, stress, weak, changing.  "
    "[default: all]"
)


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for report.html, figures and CSV files.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds and shorter runs: under a minute.")] = False,
    study: Annotated[list[str] | None, typer.Option(help=_STUDIES)] = None,
    scheduler: Scheduler = None,
) -> None:
    """Rerun the paper's claims, and give each a verdict. If interrupted, the same command carries on."""
    from crossbandit.experiments.studies import STUDIES, Lab, Study
    from crossbandit.reports.claims import write_report

    names = list(dict.fromkeys(study or STUDIES))
    for name in set(names) - STUDIES.keys():
        raise InputError(f"unknown study {name!r}: choose from {', '.join(STUDIES)}")
    unfinished = out / ".unfinished-runs"
    done: dict[str, Study] = {}
    for name in names:
        with progress(f"{name} ({len(done) + 1} of {len(names)})") as advance:
            done[name] = STUDIES[name](Lab(quick, scheduler, unfinished, advance))
        for finding in done[name].findings:
            print(f"{finding.verdict:<12}  {finding.claim}\n{'':14}{finding.evidence}", flush=True)
    write_report(out, done, quick)
    shutil.rmtree(unfinished)
    print(f"Wrote {out / 'report.html'}")
