"""A small set of arms that between them reveal all arms: what a learner plays when it must explore."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit

NO_ARM = -1


@_jit.state
class Cover(NamedTuple):
    """A greedy dominating set, which is within a factor 1 + ln K of the smallest. Finding it takes O(K²)."""

    revealer: NDArray[np.int64]  # for each arm, the member of the set that reveals it, or NO_ARM if nothing does
    weak: NDArray[np.bool_]  # the arms that lack both a self-loop and an edge from every other arm
    has_loop: NDArray[np.bool_]
    gains: NDArray[np.int64]  # scratch: how many uncovered arms each arm reveals

    def find(self, adjacency: NDArray[np.bool_]) -> int:
        """Fill in the arrays. Return δ, the members of the set, and at least 1.

        δ leaves out members that serve only strongly observable loopless arms, since at most one of those can be
        short of observations at a time.
        """
        arms = len(adjacency)
        for arm in range(arms):
            self.has_loop[arm] = adjacency[arm, arm]
            self.revealer[arm], self.weak[arm] = NO_ARM, False
        for played in range(arms):
            gain = 0
            for arm in range(arms):
                gain += adjacency[played, arm]
                self.weak[arm] |= not (adjacency[played, arm] | self.has_loop[arm] | (arm == played))
            self.gains[played] = gain

        size = 0
        while True:
            best = 0
            for played in range(arms):
                best = played if self.gains[played] > self.gains[best] else best
            if not self.gains[best]:
                return max(size, 1)
            counts = False
            for arm in range(arms):
                if adjacency[best, arm] and self.revealer[arm] == NO_ARM:
                    self.revealer[arm] = best
                    counts |= self.has_loop[arm] | self.weak[arm]
                    for played in range(arms):
                        self.gains[played] -= adjacency[played, arm]
            size += counts

    def available_revealer(self, adjacency: NDArray[np.bool_], available: NDArray[np.bool_], arm: int) -> int:
        """An available arm that reveals `arm`, which must itself be available, or NO_ARM."""
        if self.revealer[arm] == NO_ARM or available[self.revealer[arm]]:
            return int(self.revealer[arm])
        if self.has_loop[arm]:
            return arm
        for played in range(len(available)):
            if available[played] and adjacency[played, arm]:
                return played
        return NO_ARM


def empty_cover(arms: int) -> Cover:
    return Cover(np.zeros(arms, np.int64), np.zeros(arms, bool), np.zeros(arms, bool), np.zeros(arms, np.int64))


@_jit.kernel
def find_cover(cover: Cover, adjacency: NDArray[np.bool_]) -> int:
    return cover.find(adjacency)
