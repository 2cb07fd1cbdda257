"""The Python face of every learner: decisions, checked calls and checkpoints around a compiled state."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, checkpoint
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import inputs, tickets
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Floats, Mask

FIRST_HORIZON = 1024  # of a learner that needs a horizon and is given none
_FLOAT = np.dtype(np.float64)


class State(Protocol):
    """An algorithm: a `_jit.state` NamedTuple whose `choose` and `learn` run compiled, and trust their input."""

    @property
    def graph(self) -> Wiring: ...
    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int: ...
    def learn(self, ticket: Floats, losses: Floats) -> None: ...
    def check(self) -> None: ...


class Decision:
    """An `arm`, the `probability` with which it was chosen, and the arms whose losses playing it has `revealed`.

    >>> Decision(arm=2, probability=0.25, revealed=[2, 3])
    Decision(arm=2, probability=0.25, revealed=[2, 3])
    """

    __slots__ = ("arm", "probability", "revealed")

    def __init__(self, arm: int, probability: float, revealed: ArrayLike) -> None:
        self.arm, self.probability, self.revealed = arm, probability, np.asarray(revealed, np.int64)

    def __repr__(self) -> str:
        return f"Decision(arm={self.arm}, probability={self.probability:.4g}, revealed={self.revealed.tolist()})"


class IssuedDecision(Decision):
    """A decision with its ticket. It is made field by field, because a constructor would cost as much as choosing."""

    __slots__ = ("_issuer", "_ticket")
    __init__ = object.__init__
    _issuer: list[NDArray[np.int64]]  # the learner's own list of what each arm reveals
    _ticket: Floats

    @property
    def probability(self) -> float:  # type: ignore[override]
        return self._ticket.item(tickets.HEADER + self.arm)

    @property
    def probabilities(self) -> Floats:
        """The chance that each arm had."""
        return tickets.parts(self._ticket, len(self._issuer))[0].copy()

    def __reduce__(self) -> tuple[type[Decision], tuple[Any, ...]]:
        # A copy is only a record, so that no outcome can be learned twice.
        return Decision, (self.arm, self.probability, self.revealed)


class Learner(checkpoint.Saveable):
    """`choose` an arm, then `learn` from the losses that it revealed: at once, late, out of order or never.

    Any number of threads may share a learner, since each call does its work in one step that holds the GIL.
    """

    def __init__(
        self, graph: FeedbackGraph, contexts: Contexts, state: State, settings: dict[str, Any], ticket_tail: int = 0
    ) -> None:
        self.graph, self.contexts, self.state, self._settings = graph, contexts, state, settings
        self._tabular = contexts.tabular
        self.ticket_width = contexts.ticket_width(graph.arms) + ticket_tail
        self._loss_strides = (8 * contexts.width, 8)
        self._every_arm, self._index = np.ones(graph.arms, bool), np.zeros(1)
        self._revealed = [state.graph.targets[state.graph.span(arm)] for arm in range(graph.arms)]
        for arms in self._revealed:
            arms.flags.writeable = False

    def choose(self, context: int | ArrayLike, available: ArrayLike | None = None) -> IssuedDecision:
        """Pick an arm for a table index or a feature vector. `available` is a boolean mask, or a list of arms."""
        mask = self._every_arm if available is None else inputs.as_mask(available, self.graph.arms)
        ticket = empty(self.ticket_width)
        if self._tabular:
            try:
                arm = self._choose(operator.index(context), self._index, mask, ticket)  # type: ignore[arg-type]
            except (TypeError, OverflowError):
                arm = inputs.BAD_CONTEXT
        elif type(context) is ndarray and context.dtype is _FLOAT and context.strides == (8,):
            arm = self._choose(0, context, mask, ticket)
        else:
            context = inputs.as_floats("context", context)
            arm = self._choose(0, context, mask, ticket) if context.ndim == 1 else inputs.BAD_CONTEXT
        if arm < 0:
            if arm == inputs.NO_ARM:
                raise InputError("no arm is available")
            raise inputs.context_fault(self.contexts, context)
        decision: IssuedDecision = IssuedDecision()
        decision.arm = arm
        decision._ticket = ticket
        decision._issuer = revealed = self._revealed
        decision.revealed = revealed[arm]
        return decision

    def learn(self, decision: IssuedDecision, losses: ArrayLike) -> None:
        """Learn from a row of losses for each arm in `decision.revealed`, with a column for each context or feature.

        With features, a row holds the coefficients θ that make the arm's loss `context @ θ`.
        """
        if type(decision) is not IssuedDecision or decision._issuer is not self._revealed:
            raise InputError("this decision was made by another learner, or is not what choose returned")
        if not (type(losses) is ndarray and losses.dtype is _FLOAT and losses.strides == self._loss_strides):
            losses = inputs.as_floats("losses", losses)
            if losses.shape == (0,):
                losses = losses.reshape(0, self.contexts.width)
            if losses.ndim != 2:
                raise self._refusal(decision, losses)
        if not self._learn(decision._ticket, losses):
            raise self._refusal(decision, losses)

    def _refusal(self, decision: IssuedDecision, losses: Floats) -> InputError:
        if decision._ticket[tickets.LEARNED]:
            return InputError("this decision has already been learned")
        context = tickets.parts(decision._ticket, self.graph.arms)[2]
        return inputs.losses_fault(self.contexts, context, self._revealed[decision.arm], losses)

    @cached_property
    def _choose(self) -> Callable[[int, Floats, Mask, Floats], int]:
        guarded = inputs.Guarded(self.state, self.contexts)
        return _jit.bind(inputs.choose, guarded, 0, self._index, self._every_arm, self._index)

    @cached_property
    def _learn(self) -> Callable[[Floats, Floats], bool]:
        return _jit.bind(inputs.learn, inputs.Guarded(self.state, self.contexts), self._index, np.zeros((2, 2)))

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        live = checkpoint.arrays_of(self.state)
        # One call into C copies them all, so no other thread can learn between two of them.
        copies = list(map(ndarray.tobytes, live.values()))
        arrays = {
            name: np.frombuffer(copy, array.dtype).reshape(array.shape)
            for (name, array), copy in zip(live.items(), copies, strict=True)
        }
        settings = {name: np.asarray(value).tolist() for name, value in self._settings.items()}
        return settings, {**arrays, "adjacency": np.packbits(self.graph.adjacency, axis=1)}

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        packed = arrays["adjacency"]
        learner = cls(FeedbackGraph(np.unpackbits(packed, axis=1, count=len(packed))), **settings)
        checkpoint.fill(learner.state, arrays)
        learner.state.check()
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype == _FLOAT):
            raise ValueError("it holds a number that is not finite")
        if not all(0 <= number < np.inf for number in arrays["clock"].item()):
            raise ValueError("its clock holds a number that is negative or not finite")
        return learner

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.graph.arms} arms, {self.contexts.describe()}>"


def wiring_of(graph: FeedbackGraph) -> Wiring:
    if not isinstance(graph, FeedbackGraph):
        raise InputError(f"graph must be a FeedbackGraph, not {type(graph).__name__}")
    return graph.wiring()
