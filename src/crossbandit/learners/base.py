"""The Python face of every learner: checked calls and checkpoints around a compiled state."""

import itertools
import operator
import os
import secrets
import weakref
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar, Protocol, Self, cast

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, checkpoint
from crossbandit.errors import InputError
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import guards, inputs, tickets
from crossbandit.learners.decisions import PAGE_BITS, PAGE_BYTES, Decision, IssuedDecision, Issuer, LearnedIds
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Arms, Floats, Mask

FIRST_HORIZON = 1024  # of a learner that needs a horizon and is given none
_ID_BITS = 62  # ids count up from a random start, so that copies of a learner issue different ones, and fit an int64
_INT64_END = 2**63
_FLOAT = np.dtype(np.float64)
_ROUND = (0, np.zeros(1), np.ones(1, bool), np.zeros(1))  # the types of an index, features, a mask and a ticket

Entry = Callable[..., int]


class State(Protocol):
    """An algorithm: a `_jit.state` NamedTuple whose methods run compiled, and trust their input.

    One that takes a graph for each round also has `policy_on` and `choose_on`, with an adjacency matrix first.
    """

    @property
    def graph(self) -> CompiledGraph: ...
    @property
    def clock(self) -> NDArray[Any]:
        """One record, of the numbers that change. Its fields' names are their names in a checkpoint."""

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        """Write the probabilities of play into the ticket, and change nothing that affects a later decision."""

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int: ...
    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        """The arms that the decision revealed, and every arm's weight."""

    def learn(self, ticket: Floats, losses: Floats) -> None: ...
    def saved(self) -> dict[str, NDArray[Any]]:
        """The arrays that hold what it has learned, by their names in a checkpoint."""


class Learner(checkpoint.Saveable):
    """`choose` an arm, then `learn` from the losses that it revealed: at once, late, out of order or never.

    Any number of threads may share a learner. A forked copy behaves as one loaded from a checkpoint does.
    """

    # What every round reads: slots save a tenth of its time.
    __slots__ = (
        "_every_arm",
        "_feature_strides",
        "_ids",
        "_issuer",
        "_learned",
        "_loss_strides",
        "_revealed",
        "ticket_width",
    )

    cross_learns: ClassVar[bool] = True  # whether `learn` takes losses in every context, or only in the one played
    thread_safe: ClassVar[bool] = True
    takes_round_graphs: ClassVar[bool] = False
    runs_compiled = True  # whether the state alone is the whole learner

    def __init__(
        self, graph: FeedbackGraph, contexts: Contexts, state: State, arguments: dict[str, Any], ticket_tail: int = 0
    ) -> None:
        self.graph, self.contexts, self.state, self._arguments = graph, contexts, state, arguments
        self._tabular = contexts.tabular
        self.ticket_width = contexts.ticket_width(graph.arms) + ticket_tail
        self._feature_strides = None if contexts.tabular else (8,)
        self._loss_row = (contexts.width,) if self.cross_learns else ()
        self._loss_strides = (8 * contexts.width, 8) if self.cross_learns else (8,)
        self._every_arm, self._index = np.ones(graph.arms, bool), np.zeros(1)
        self._revealed = [state.graph.targets[state.graph.span(arm)] for arm in range(graph.arms)]
        for arms in self._revealed:
            arms.flags.writeable = False
        self._issuer, self._learned = Issuer(secrets.randbits(_ID_BITS), graph.arms), LearnedIds()
        self._restart_ids()
        _learners.add(self)

    def choose(
        self, context: int | ArrayLike, available: ArrayLike | None = None, graph: FeedbackGraph | None = None
    ) -> IssuedDecision:
        """Pick an arm.

        Args:
            context: An index into the table of contexts, or a vector of features.
            available: The arms that may be played, as a boolean mask or a list. By default, all.
            graph: This round's feedback graph, in place of the learner's own. `AdaptiveLearner`, `RegressionLearner`
                and `UniformLearner` take one.

        >>> import crossbandit as cb
        >>> cb.AdaptiveLearner(cb.FeedbackGraph.ordered_up(3), contexts=2).choose(0, available=[1])
        Decision(arm=1, probability=1, revealed=[1, 2])
        """
        index, features = 0, context
        if not (type(context) is ndarray and context.dtype is _FLOAT and context.strides == self._feature_strides):
            index, features = self._index_and_features(context)
        mask = self._every_arm if available is None else inputs.as_mask(available, self.graph.arms)
        ticket = empty(self.ticket_width)
        if graph is None:
            arm = self._choose(index, features, mask, ticket)
        else:
            self._check_round_graph(graph)
            arm = self._choose_on(graph.adjacency, index, features, mask, ticket)
        if arm < 0:
            raise self._round_fault(arm, context)
        decision: IssuedDecision = IssuedDecision()
        decision.arm = arm
        decision.revealed = self._revealed[arm] if graph is None else graph.adjacency[arm].nonzero()[0]
        decision._ticket = ticket
        decision._issuer = self._issuer
        decision._id = next(self._ids)
        return decision

    def policy(
        self, context: int | ArrayLike, available: ArrayLike | None = None, graph: FeedbackGraph | None = None
    ) -> Floats:
        """The probability that `choose` would now give each arm, for the same arguments. It changes nothing.

        >>> import crossbandit as cb
        >>> cb.AdaptiveLearner(cb.FeedbackGraph.bandit(2), contexts=1).policy(0)
        array([0.5, 0.5])
        """
        mask = self._every_arm if available is None else inputs.as_mask(available, self.graph.arms)
        arguments = *self._index_and_features(context), mask, (ticket := empty(self.ticket_width))
        if graph is not None:
            self._check_round_graph(graph)
        fault = self._policy(*arguments) if graph is None else self._policy_on(graph.adjacency, *arguments)
        if fault:
            raise self._round_fault(fault, context)
        return tickets.parts(ticket, self.graph.arms)[0].copy()

    def learn(self, decision: Decision, losses: ArrayLike) -> None:
        """Learn from a decision's outcome, once. A decision that reveals nothing need not be learned.

        Args:
            decision: What `choose` returned, here or in a copy or checkpoint of this learner.
            losses: A row for each arm in `decision.revealed`, with its loss in [0, 1] in each context of the table.
                With features, a row holds the coefficients θ that make the arm's loss `context @ θ`.
                `RegressionLearner` takes one number for each arm: its loss in the context played.

        >>> import crossbandit as cb
        >>> learner = cb.AdaptiveLearner(cb.FeedbackGraph.bandit(2), contexts=3)
        >>> learner.learn(learner.choose(0), [[0.1, 0.5, 0.9]])
        """
        if not isinstance(decision, IssuedDecision) or decision._issuer is not self._issuer:
            decision = self._check_returned(decision)
        if not (type(losses) is ndarray and losses.dtype is _FLOAT and losses.strides == self._loss_strides):
            losses = inputs.as_floats("losses", losses)
            if losses.shape == (0,):
                losses = losses.reshape(0, *self._loss_row)
            elif losses.shape == self._loss_row == ():
                losses = losses.reshape(1)
            if losses.ndim != len(self._loss_strides):
                raise self._losses_fault(decision, losses)
        number = decision._id
        if fault := self._learn(decision._ticket, losses, self._learned[number >> PAGE_BITS], number):
            if fault == guards.ALREADY_LEARNED:
                raise InputError("this decision has already been learned")
            raise self._losses_fault(decision, losses)

    def _index_and_features(self, context: Any) -> tuple[int, Floats]:
        """As compiled code takes them, which checks their range and length."""
        if self._tabular:
            try:
                if 0 <= (index := operator.index(context)) < _INT64_END:
                    return index, self._index
            except TypeError:
                pass
        elif (features := inputs.as_floats("context", context)).ndim == 1:
            return 0, features
        raise inputs.context_fault(self.contexts, context)

    def _round_fault(self, code: int, context: Any) -> InputError:
        if code == guards.NO_ARM:
            return InputError("no arm is available")
        return inputs.context_fault(self.contexts, context)

    def _check_round_graph(self, graph: FeedbackGraph) -> None:
        if not self.takes_round_graphs:
            raise InputError(f"{type(self).__name__} needs one fixed graph: use AdaptiveLearner or RegressionLearner")
        if not isinstance(graph, FeedbackGraph) or graph.adjacency.shape != self.graph.adjacency.shape:
            raise InputError(f"graph must be a FeedbackGraph with {self.graph.arms} arms, not {graph!r}")

    def _check_returned(self, decision: Decision) -> IssuedDecision:
        """A decision that this very object did not make: its ticket must be checked before compiled code reads it."""
        if not isinstance(decision, IssuedDecision) or decision._issuer != self._issuer:
            raise InputError("this decision was made by another learner, or is not what choose returned")
        ticket, arms = decision._ticket, self.graph.arms
        if not (
            ticket.shape == (self.ticket_width,)
            and np.isfinite(ticket).all()
            and decision._id < _INT64_END
            and all(0 <= ticket[place] < arms for place in (tickets.ARM, tickets.SHIFTED_ARM))
            and (not self._tabular or 0 <= tickets.parts(ticket, arms)[2][0] < self.contexts.width)
        ):
            raise InputError("this decision is damaged")
        return cast(IssuedDecision, decision)

    def _losses_fault(self, decision: IssuedDecision, losses: Floats) -> InputError:
        if not self.cross_learns:
            return inputs.one_loss_each_fault(decision.revealed, losses)
        context = tickets.parts(decision._ticket, self.graph.arms)[2]
        return inputs.losses_fault(self.contexts, context, decision.revealed, losses)

    def _restart_ids(self) -> None:
        self._ids = itertools.count(secrets.randbits(_ID_BITS - PAGE_BITS) << PAGE_BITS)

    def _around_deciding(self, entry: Entry) -> Entry:
        """For a learner that has work to do in Python as well."""
        return entry

    def _around_learning(self, entry: Entry) -> Entry:
        return entry

    @property
    def _guarded(self) -> guards.Guarded:
        return guards.Guarded(self.state, self.contexts, np.zeros((0, self.contexts.width)))

    @_jit.cached_property
    def _choose(self) -> Entry:
        return self._around_deciding(_jit.bind(guards.choose, self._guarded, *_ROUND))

    @_jit.cached_property
    def _choose_on(self) -> Entry:
        return self._around_deciding(_jit.bind(guards.choose_on, self._guarded, self.graph.adjacency, *_ROUND))

    @_jit.cached_property
    def _policy(self) -> Entry:
        return self._around_deciding(_jit.bind(guards.policy, self._guarded, *_ROUND))

    @_jit.cached_property
    def _policy_on(self) -> Entry:
        return self._around_deciding(_jit.bind(guards.policy_on, self._guarded, self.graph.adjacency, *_ROUND))

    @_jit.cached_property
    def _learn(self) -> Entry:
        vector, page = np.zeros(1), np.zeros(PAGE_BYTES, np.uint8)
        if self.cross_learns:
            return self._around_learning(_jit.bind(guards.learn, self._guarded, vector, np.zeros((2, 2)), page, 0))
        return self._around_learning(_jit.bind(guards.learn_one_loss_each, self._guarded, vector, vector, page, 0))

    def _live_arrays(self) -> dict[str, NDArray[Any]]:
        clock = self.state.clock
        return {**self.state.saved(), **{name: clock[name] for name in clock.dtype.names or ()}}

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        live = self._live_arrays()
        # One call into C copies them all, so no other thread can learn between two of them.
        copies = list(map(ndarray.tobytes, itertools.chain(live.values(), self._learned.values())))
        arrays: dict[str, NDArray[Any]] = {
            name: np.frombuffer(copy, array.dtype).reshape(array.shape)
            for (name, array), copy in zip(live.items(), copies, strict=False)
        }
        arrays["learned_ids"] = np.frombuffer(b"".join(copies[len(live) :]), np.uint8).reshape(-1, PAGE_BYTES)
        arrays["adjacency"] = np.packbits(self.graph.adjacency, axis=1)
        tuning = self._tuning()
        return {
            "arguments": {name: _plain(value) for name, value in self._arguments.items()},
            "hyperparameters": {} if tuning is None else tuning._asdict(),
            "lineage": self._issuer.lineage,
        }, arrays

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        packed = arrays["adjacency"]
        learner = cls(FeedbackGraph(np.unpackbits(packed, axis=1, count=len(packed))), **settings["arguments"])
        # The saved hyperparameters give the arrays their meaning, so they hold even if the defaults have changed since.
        if saved := settings["hyperparameters"]:
            tuning = learner._tuning()
            learner._retune(tuning._replace(**{name: type(getattr(tuning, name))(saved[name]) for name in saved}))
        for name, target in learner._live_arrays().items():
            if (arrays[name].shape, arrays[name].dtype) != (target.shape, target.dtype):
                raise ValueError(f"{name} has the wrong shape or type")
            if not np.isfinite(arrays[name]).all() or (target.dtype.kind == "i" and arrays[name].min() < 0):
                raise ValueError(f"{name} holds a negative count, or a number that is not finite")
            target[...] = arrays[name]
        if not np.isfinite(list(saved.values())).all() or not 0 <= settings["lineage"] < 2**_ID_BITS:
            raise ValueError("a setting is out of range")
        learner._check_restored()
        learner._issuer = Issuer(int(settings["lineage"]), learner.graph.arms)
        learner._learned.restore(arrays["learned_ids"])
        return learner

    def _tuning(self) -> Any:
        """The hyperparameters, as a NamedTuple, if there are any."""
        return getattr(self.state, "tuning", None)

    def _retune(self, tuning: Any) -> None:
        self.state = self.state._replace(tuning=tuning)  # type: ignore[attr-defined]

    def _check_restored(self) -> None:
        """Raise ValueError for saved numbers that the compiled code could not work with."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.graph.arms} arms, {self.contexts.describe()}>"


_learners: weakref.WeakSet[Learner] = weakref.WeakSet()


def _restart_every_learners_ids() -> None:
    for learner in _learners:
        learner._restart_ids()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_every_learners_ids)


def _plain(argument: Any) -> Any:
    """As JSON can hold it."""
    return float(argument) if isinstance(argument, Decimal | Fraction) else np.asarray(argument).tolist()


def checked_graph(graph: FeedbackGraph) -> FeedbackGraph:
    if not isinstance(graph, FeedbackGraph):
        raise InputError(f"graph must be a FeedbackGraph, not {type(graph).__name__}")
    return graph


def observable(graph: FeedbackGraph) -> CompiledGraph:
    """For a learner that works on weakly observable graphs."""
    if checked_graph(graph).observability == "none":
        raise InputError(
            f"nothing reveals these arms: {_listed(np.flatnonzero(~graph.adjacency.any(axis=0)).tolist())}"
        )
    return graph.compiled()


def strongly_observable(graph: FeedbackGraph) -> CompiledGraph:
    if poor := checked_graph(graph).poorly_observed_arms:
        raise InputError(
            "the graph is not strongly observable: each arm needs a self-loop or an edge from every other arm, "
            f"and these arms have neither: {_listed(poor)}. AdaptiveLearner takes weakly observable graphs"
        )
    return graph.compiled()


def _listed(arms: list[int], most: int = 10) -> str:
    return ", ".join(map(str, arms[:most])) + (f" and {len(arms) - most} more" if len(arms) > most else "")
