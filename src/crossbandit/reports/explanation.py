"""The sections of a report that explain a model: its features, its landscapes and its calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crossbandit.auctions.offline.evaluate import Calibration
from crossbandit.auctions.offline.explain import Explanation, Landscapes, Worth
from crossbandit.reports.fit_text import calibration
from crossbandit.reports.page import Section
from crossbandit.reports.style import COLOURS, panels

_MOST_BARS, _LABEL_LENGTH = 15, 28


def sections(explanation: Explanation) -> list[Section]:
    """Sections for `page.write`, about a model that was fitted on the earlier rows of a log."""
    found = [_features(explanation)] if explanation.worths else []
    text = (
        "Each curve is the model's probability of winning at each bid, averaged over requests in the later rows. "
        "Steps are point masses: prices that many auctions share, such as floors and round numbers."
    )
    if explanation.landscapes[0].curves[0].observed is not None:
        text += " A dotted line is the share of those auctions that the bid would really have won."
    pairs = [explanation.landscapes[start : start + 2] for start in range(0, len(explanation.landscapes), 2)]
    found.append(Section("The bid landscape", [text], figures=[landscapes(pair) for pair in pairs]))
    figures = [reliability(explanation.calibration)] if explanation.calibration else []
    return [*found, Section("Calibration", [calibration(explanation.calibration)], figures=figures)]


def _features(explanation: Explanation) -> Section:
    text = [
        f"Each feature in turn was shuffled among {explanation.auctions:,} later auctions, and the model bid again. "
        "The surplus that this loses shows how much the model gains from the feature. Features that say the same "
        "thing share the credit, and the value and the floor are always known."
    ]
    if not explanation.exact:
        text.append("Where the log does not show whether a bid would have won, the model's probability stands in.")
    if explanation.together:
        text.append(f"Shuffling them all at once loses {explanation.together.loss:.1%} of the surplus.")
    table = [[worth.feature, f"{worth.loss:.1%}", f"± {worth.error:.1%}"] for worth in explanation.worths]
    header = ["Feature", "Surplus lost", "95% interval"]
    return Section("Which features carry the gain", text, [header, *table], [worths(explanation.worths[:_MOST_BARS])])


def worths(features: list[Worth]) -> Figure:
    figure, (axes,) = panels(("Surplus lost when the feature is shuffled", ""))
    places, errors = -np.arange(len(features)), [worth.error for worth in features]
    axes.barh(places, [worth.loss for worth in features], 0.6, xerr=errors, color=COLOURS[0])
    axes.set_yticks(places, [_label(worth.feature) for worth in features])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.set_figheight(1.2 + 0.28 * len(features))
    return figure


def landscapes(features: list[Landscapes]) -> Figure:
    labels = [("Bid ÷ cost" if each.relative else "Bid", "Win probability") for each in features]
    figure, row = panels(*labels)
    for axes, each in zip(row, features, strict=True):
        _curves(axes, each)
    figure.set_figheight(5)
    return figure


def _curves(axes: Axes, each: Landscapes) -> None:
    for curve, colour in zip(each.curves, COLOURS, strict=False):
        axes.plot(each.bids, curve.predicted, color=colour, label=f"{_label(curve.value)} ({curve.share:.0%} of rows)")
        if curve.observed is not None:
            axes.plot(each.bids, curve.observed, ":", color=colour)
    axes.set(ylim=(0, 1.02), title=f"By {_label(each.feature)}" if each.feature else "The whole market")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), frameon=False)


def reliability(groups: list[Calibration]) -> Figure:
    figure, (axes,) = panels(("Predicted win probability", "Bids that won"))
    bids, predicted, won = np.array(groups).T
    middle = (won * bids + 2) / (bids + 4)  # Agresti and Coull's interval, which stays open at 0 and 1
    error = 1.96 * np.sqrt(middle * (1 - middle) / (bids + 4))
    axes.plot([0, 1], [0, 1], color=COLOURS[-1], linewidth=1, label="perfect calibration")
    axes.vlines(predicted, (middle - error).clip(0), (middle + error).clip(0, 1), color=COLOURS[0])
    axes.plot(predicted, won, "o", color=COLOURS[0], markersize=4, label="later rows, with 95% intervals")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", fontsize="small")
    return figure


def _label(text: str) -> str:
    """Users' text as Matplotlib will show it: not as a formula, and not hidden for starting with an underscore."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    text = text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")
