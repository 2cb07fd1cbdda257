"""What `crossbandit reproduce` writes: one page, and each study's figure and numbers."""

from collections.abc import Mapping
from pathlib import Path

from crossbandit.experiments import columns
from crossbandit.experiments.studies import Lab, Study
from crossbandit.reports import page, regret
from crossbandit.tables import writing


def write_report(folder: Path, studies: Mapping[str, Study], quick: bool) -> None:
    verdicts = [{"study": name, **finding._asdict()} for name, study in studies.items() for finding in study.findings]
    method = (
        "Huang & Huang (arXiv 2502.04678) claim regret Õ(√(αT)) for any number of contexts. Regret here is measured on "
        f"mean losses, against the best fixed policy. Brackets and bands are 95% intervals over {Lab(quick).seeds} "
        "seeds. A claim is supported if its whole interval meets the stated need, contradicted if none of it does, and "
        "inconclusive otherwise. A claim about a learner also needs it to have at most half of uniform play's regret. "
        "The thresholds are ours. In the plots, 'epoch' is the paper's Algorithm 2 and "
        "'known' its Algorithm 1; 'per-context' does not cross-learn, and 'schneider-zimmert' ignores the graph."
    )
    warning = ["This is a quick run, with few seeds and short horizons."] if quick else []
    overview = [["Claim", "Verdict"], *([row["claim"], row["verdict"]] for row in verdicts)]
    sections = [page.Section("Verdicts", [method, *warning], overview)]
    for name, study in studies.items():
        figure = regret.draw(study.charts)
        with regret.picture_file(folder / f"{name}.png") as picture:
            figure.savefig(picture)
        points = [
            {"quantity": chart.y_label, "against": chart.x_label, "series": label, "x": float(x), **point._asdict()}
            for chart in study.charts
            for label, series in chart.series.items()
            for x, point in series.items()
        ]
        with writing(folder / f"{name}.csv") as writer:
            writer.write(columns(points))
        table = [("Claim", "Verdict", "Evidence"), *study.findings]
        sections.append(page.Section(study.title, [study.setup], table, [figure]))
    with writing(folder / "verdicts.csv") as writer:
        writer.write(columns(verdicts))
    page.write(folder / "report.html", "The paper's claims, rerun", sections)
