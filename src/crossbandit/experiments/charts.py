"""Numbers arranged for a plot, with no word on how to draw it."""

from typing import Literal, NamedTuple

from crossbandit.experiments.intervals import Interval

Series = dict[float, Interval]  # by x


class Chart(NamedTuple):
    x_label: str
    y_label: str
    series: dict[str, Series]
    logarithmic: Literal["", "x", "xy"] = ""
