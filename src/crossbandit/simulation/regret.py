"""The best fixed policy, against which regret is measured on mean losses.

A policy ranks the arms in each context, and plays the first that is available. Where losses do not depend on the
contexts drawn, as in the paper, the best one ranks them by their total over all rounds. Ranking them by the rounds in
which each context came would then only fit the noise of those draws, and fake a dependence on the number of contexts.

Any other environment, such as labelled data, is scored against the best policy on the contexts that came. For a table
with every arm available, that is exact. With features or sleeping arms the best is hard to find, so it is the best of
three: the ranking above, and least-squares fits to the rounds' own losses, over all rounds and over those in which each
arm was available.
"""

from collections.abc import Iterable

import numpy as np

from crossbandit import _jit
from crossbandit.learners.sums import Contexts, LossSums, loss_sums, table
from crossbandit.learners.tickets import Arms, Floats
from crossbandit.simulation.environment import Block, Environment


def candidates(environment: Environment, blocks: Iterable[Block]) -> LossSums:
    """Policies of which one is the best, each as a copy of scores that it plays the least of."""
    space, arms = environment.contexts, environment.graph.arms
    fits = [] if environment.oblivious else [_Fit(space, arms, False), _Fit(space, arms, True)]
    overall = table(arms, space.width)
    for block in blocks:
        overall += np.einsum("p,pak->ak", np.bincount(block.phase, minlength=len(block.means)), block.means)
        for fit in fits:
            fit.add(block)
    policies = loss_sums(arms, space, copies=1 + len(fits))
    for copy, scores in enumerate([overall, *(fit.scores() for fit in fits)]):
        policies.totals[copy] = scores if space.tabular else scores.T
    return policies


class _Fit:
    """Each arm's loss in the context that came, regressed on that context. For a table, that is a mean by context."""

    def __init__(self, space: Contexts, arms: int, only_available: bool) -> None:
        self.space, self.only_available = space, only_available
        self.moments = table(arms, space.width)
        self.gram = table(arms, space.width) if space.tabular else table(arms, space.width, space.width)

    def add(self, block: Block) -> None:
        counted = np.broadcast_to(block.available | (not self.only_available), (len(block.phase), len(self.moments)))
        if self.space.tabular:
            indices = block.contexts[:, 0].astype(np.intp)
            np.add.at(self.moments.T, indices, counted * block.means[block.phase, :, indices])
            np.add.at(self.gram.T, indices, counted.astype(float))
            return
        for arm, rows in enumerate(counted.T):
            contexts = block.contexts[rows]
            self.moments[arm] += np.einsum("td,td->t", block.means[block.phase[rows], arm], contexts) @ contexts
            self.gram[arm] += contexts.T @ contexts

    def scores(self) -> Floats:
        if self.space.tabular:
            return self.moments / np.maximum(self.gram, 1)
        return np.array([np.linalg.lstsq(*pair)[0] for pair in zip(self.gram, self.moments, strict=True)])


@_jit.kernel
def add_up(
    block: Block, policies: LossSums, copy: int, arms: Arms, so_far: float, scores: Floats, out: Floats
) -> float:
    """Write the regret after each round, against one of the policies."""
    for time in range(len(arms)):
        context, available = block.contexts[time], block.available[block.mask_row(time)]
        policies.read(copy, context, scores)
        best, least = 0, np.inf
        for arm in range(len(scores)):
            if available[arm] and scores[arm] < least:
                best, least = arm, scores[arm]
        means = block.means[block.phase[time]]
        so_far += policies.contexts.loss(context, means, arms[time]) - policies.contexts.loss(context, means, best)
        out[time] = so_far
    return so_far
