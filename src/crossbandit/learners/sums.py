"""L̂, the summed loss estimates of every arm in every context, and the policy that follows from them."""

from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.learners import maths, tickets
from crossbandit.learners.tickets import Arms, Floats, Mask

_ALWAYS_FITS = 2**27  # bytes; asking the system about smaller arrays would cost more than making them


@_jit.state
class Contexts(NamedTuple):
    """A table of `width` contexts, each passed as [index], or vectors of `width` features that losses are linear in."""

    width: int
    tabular: bool

    def loss(self, context: Floats, losses: Floats, row: int) -> float:
        """What a row of losses comes to in one context."""
        if self.tabular:
            return float(losses[row, int(context[0])])
        total = 0.0
        for feature in range(self.width):
            total += context[feature] * losses[row, feature]
        return total

    def length(self) -> int:
        """The floats that one context takes."""
        return 1 if self.tabular else self.width

    def ticket_width(self, arms: int) -> int:
        return tickets.width(arms, self.length())

    def describe(self) -> str:
        return f"{self.width:,} {'contexts' if self.tabular else 'features'}"

    def keywords(self) -> dict[str, int]:
        """As a learner's constructor takes them."""
        return {"contexts" if self.tabular else "features": self.width}


def contexts_of(contexts: int | None, features: int | None) -> Contexts:
    if (contexts is None) == (features is None):
        raise InputError("give either contexts, the size of a table, or features, the length of a feature vector")
    if features is None:
        return Contexts(whole_number("contexts", contexts), True)
    return Contexts(whole_number("features", features), False)


@_jit.state
class LossSums(NamedTuple):
    """One or more copies of L̂. Each is laid out so that its long axis is contiguous."""

    contexts: Contexts
    totals: Floats  # (copies, K, M) for a table, and (copies, d, K) for features
    offsets: Floats  # (copies, K): the part of L̂ that is the same in every context

    def read(self, copy: int, context: Floats, out: Floats) -> None:
        """Write L̂(context, ·)."""
        for arm in range(len(out)):
            out[arm] = self.offsets[copy, arm]
        if self.contexts.tabular:
            index = np.uint64(context[0])
            for arm in range(len(out)):
                out[arm] += self.totals[copy, arm, index]
        else:
            for feature in range(len(context)):
                value = context[feature]
                for arm in range(len(out)):
                    out[arm] += value * self.totals[copy, feature, arm]

    def policy(self, copy: int, rate: float, context: Floats, available: Mask, out: Floats) -> None:
        """Write p(context, ·): follow the regularised leader, with negative entropy."""
        self.read(copy, context, out)
        maths.exponential_weights(out, rate, available)

    def add(self, revealed: Arms, ticket: Floats, losses: Floats) -> None:
        """Add a round's estimate to copy 0, for every context at once."""
        _, weights, _ = tickets.parts(ticket, self.offsets.shape[1])
        self.offsets[0, int(ticket[tickets.SHIFTED_ARM])] += ticket[tickets.SHIFT]
        if self.contexts.tabular:
            for row in range(len(revealed)):
                arm = np.uint64(revealed[row])
                weight = weights[arm]
                for index in range(self.contexts.width if weight else 0):
                    self.totals[0, arm, index] += weight * losses[row, index]
        else:
            for feature in range(self.contexts.width):
                for row in range(len(revealed)):
                    arm = np.uint64(revealed[row])
                    self.totals[0, feature, arm] += weights[arm] * losses[row, feature]

    def scale_into(self, copy: int, factor: float) -> None:
        """Set a copy to `factor` times copy 0."""
        for row in range(self.totals.shape[1]):
            for column in range(self.totals.shape[2]):
                self.totals[copy, row, column] = factor * self.totals[0, row, column]
        for arm in range(self.offsets.shape[1]):
            self.offsets[copy, arm] = factor * self.offsets[0, arm]

    def saved(self) -> dict[str, Floats]:
        return {"loss_sums": self.totals, "loss_offsets": self.offsets}


def loss_sums(arms: int, contexts: Contexts, copies: int = 1) -> LossSums:
    shape = (arms, contexts.width) if contexts.tabular else (contexts.width, arms)
    return LossSums(contexts, table(copies, *shape), np.zeros((copies, arms)))


def table(*shape: int) -> Floats:
    check_room(*shape)
    return np.zeros(shape)


def check_room(*shape: int) -> None:
    """Refuse at once an array that would not fit, because the system hands out memory that it does not have."""
    size = 8 * np.prod(shape, dtype=float)
    if size > _ALWAYS_FITS:
        import psutil  # type: ignore[import-untyped, unused-ignore]

        # Half, to leave room for the losses that come in and for a checkpoint's copy.
        if size > (spare := psutil.virtual_memory().available / 2):
            raise InputError(
                f"a table of {' × '.join(f'{side:,}' for side in shape)} numbers needs {size / 1e9:,.1f} GB of memory, "
                f"and {spare / 1e9:,.1f} GB can be spared: use fewer contexts, or describe them by features"
            )
