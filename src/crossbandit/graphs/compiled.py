"""A feedback graph in the form that compiled code reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit

# A run costs about as much as this many entries of a matrix product, which compiles to vector instructions.
_ENTRIES_PER_RUN = 16


@_jit.inline
def add_observations(adjacency: NDArray[Any], play: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """`out += play @ adjacency`."""
    for played in range(len(adjacency)):
        probability = play[played]
        for arm in range(len(out)):
            out[arm] += probability * adjacency[played, arm]


@_jit.state
class CompiledGraph(NamedTuple):
    """The arms that reveal an arm are held as runs of consecutive arms, and each run is summed by one subtraction.

    Ordered, clique and complete graphs have a run or two an arm, so they cost O(K). A graph with so many runs that a
    matrix product is quicker holds `dense` instead.
    """

    arms: int
    targets: NDArray[np.int64]
    spans: NDArray[np.int64]  # (K, 2): the slice of `targets` that each arm reveals
    runs: NDArray[np.uint32]  # (runs, 3): an arm, and the start and stop of a run of arms that reveal it
    dense: NDArray[np.uint8]  # the adjacency matrix, or empty
    loopless: NDArray[np.int64]
    prefix: NDArray[np.float64]  # scratch

    def span(self, arm: int) -> slice:
        """`targets[span(arm)]` are the arms that playing `arm` reveals, in increasing order."""
        return slice(self.spans[arm, 0], self.spans[arm, 1])

    def observation_probabilities(self, play: NDArray[np.float64], out: NDArray[np.float64]) -> None:
        """Write p(N_in(a)), the probability of observing each arm a when arms are drawn from `play`."""
        total = 0.0
        for arm in range(self.arms):
            out[arm] = 0.0
            total += play[arm]
            self.prefix[arm + 1] = total
        for run in range(len(self.runs)):
            out[self.runs[run, 0]] += self.prefix[self.runs[run, 2]] - self.prefix[self.runs[run, 1]]
        add_observations(self.dense, play, out)

    def rarely_observed_arm(self, rates: NDArray[np.float64], threshold: float) -> int:
        """The loopless arm whose rate of being observed is under `threshold`, or -1.

        Every other arm reveals a loopless arm, so only one that takes over half of the play can be that hard to see.
        """
        for index in range(len(self.loopless)):
            if rates[self.loopless[index]] < threshold:
                return int(self.loopless[index])
        return -1

    def check(self) -> None:
        """Raise ValueError if arrays read from a file would send compiled code out of bounds."""
        arms = np.concatenate([self.targets, self.loopless, self.runs[:, 0]])
        lengths = self.spans[:, 1] - self.spans[:, 0]
        if ((arms < 0) | (arms >= self.arms)).any() or (self.runs > self.arms).any() or self.prefix[0] != 0:
            raise ValueError("the graph names an arm that it does not have")
        if self.spans.min() < 0 or self.spans.max() > len(self.targets) or lengths.max() > self.arms:
            raise ValueError("the graph's edges are out of range")


def compile_graph(adjacency: NDArray[np.bool_]) -> CompiledGraph:
    arms = len(adjacency)
    # An arm that reveals consecutive arms points into the first piece, so structured graphs take O(K) memory.
    pieces, spans, used = [np.arange(arms)], np.zeros((arms, 2), np.int64), arms
    for arm, row in enumerate(adjacency):
        revealed = np.flatnonzero(row)
        if len(revealed) and revealed[-1] - revealed[0] < len(revealed):
            spans[arm] = revealed[0], revealed[-1] + 1
        else:
            spans[arm] = used, used + len(revealed)
            pieces.append(revealed)
            used += len(revealed)

    borders = np.diff(adjacency, axis=0, prepend=False, append=False)
    if np.count_nonzero(borders) // 2 > 2 * arms + arms**2 // _ENTRIES_PER_RUN:
        runs, dense = np.zeros((0, 3)), adjacency
    else:
        owners, places = np.nonzero(borders.T)
        runs, dense = np.column_stack([owners[::2], places[::2], places[1::2]]), adjacency[:0]
    loopless = np.flatnonzero(~adjacency.diagonal())
    return CompiledGraph(
        arms,
        np.concatenate(pieces),
        spans,
        runs.astype(np.uint32, order="C"),
        dense.astype(np.uint8, order="C"),
        loopless,
        np.zeros(arms + 1),
    )
