"""FeedbackGraph, and its named families."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.compiled import CompiledGraph, compile_graph
from crossbandit.graphs.independence import independence_bounds

MAX_ARMS = 10_000


class FeedbackGraph:
    """A directed graph on the arms: `adjacency[i, j]` says that playing arm i reveals the loss of arm j.

    Args:
        adjacency: A square matrix of 0 and 1, or of booleans, with up to 10,000 arms. The class methods build the
            usual families, and convert edge lists and NetworkX graphs.

    >>> graph = FeedbackGraph([[1, 1, 0], [0, 1, 0], [0, 0, 1]])
    >>> graph.observability, graph.independence_number
    ('strong', 2)
    >>> graph.revealed(0)
    array([0, 1])
    """

    def __init__(self, adjacency: ArrayLike) -> None:
        try:
            matrix = np.asarray(adjacency)
        except ValueError:
            raise InputError("adjacency must be a square matrix, but its rows differ in length") from None
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"adjacency must be a square matrix, not of shape {matrix.shape}; see also from_edges and from_networkx"
            )
        self.arms = _arms(len(matrix))
        if np.ma.is_masked(adjacency):
            raise InputError("adjacency has masked entries")
        if matrix.dtype != bool and not ((matrix == 0) | (matrix == 1)).all():
            raise InputError("adjacency must hold only 0 and 1, or True and False")
        self.adjacency: NDArray[np.bool_] = matrix.astype(bool, order="C")
        self.adjacency.flags.writeable = False

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[int, int]], arms: int | None = None, *, self_loops: bool = False) -> Self:
        """From pairs (played, revealed), with arms numbered from 0.

        Args:
            edges: The pairs.
            arms: The number of arms. By default, up to the highest that an edge names.
            self_loops: Adds a loop to every arm.

        >>> FeedbackGraph.from_edges([(0, 2)], self_loops=True).revealed(0)
        array([0, 2])
        """
        last = (MAX_ARMS if arms is None else _arms(arms)) - 1
        try:
            pairs = [(played, revealed) for played, revealed in edges]
        except (TypeError, ValueError):
            raise InputError("edges must be pairs of arms: (played, revealed)") from None
        ends = np.array([whole_number("an edge's arm", arm, 0, last) for pair in pairs for arm in pair], np.int64)
        size = _arms(arms or ends.max(initial=-1).item() + 1)
        adjacency = np.eye(size, dtype=bool) & self_loops
        adjacency[ends[::2], ends[1::2]] = True
        return cls(adjacency)

    @classmethod
    def from_networkx(cls, graph: Any, *, self_loops: bool = False) -> Self:
        """From a NetworkX `graph`, with a loop on every arm if `self_loops`.

        Arm i is `list(graph)[i]`, and an undirected edge goes both ways.

        >>> import networkx
        >>> FeedbackGraph.from_networkx(networkx.path_graph(3), self_loops=True).revealed(0)
        array([0, 1])
        """
        arm = {node: index for index, node in enumerate(graph)}
        edges = [(arm[node], arm[neighbour]) for node in graph for neighbour in graph.adj[node]]
        return cls.from_edges(edges, len(arm), self_loops=self_loops)

    @classmethod
    def bandit(cls, arms: int) -> Self:
        """Each arm reveals itself alone.

        >>> FeedbackGraph.bandit(3).revealed(1)
        array([1])
        """
        return cls(np.eye(_arms(arms), dtype=bool))

    @classmethod
    def complete(cls, arms: int) -> Self:
        """Each arm reveals every arm.

        >>> FeedbackGraph.complete(3).revealed(1)
        array([0, 1, 2])
        """
        return cls(np.ones((_arms(arms), arms), bool))

    @classmethod
    def cliques(cls, arms: int, groups: int) -> Self:
        """Groups of consecutive arms, as equal as can be. Each arm reveals its own group, so α is `groups`.

        >>> FeedbackGraph.cliques(4, 2).revealed(3)
        array([2, 3])
        """
        group = np.arange(_arms(arms)) * whole_number("groups", groups, 1, arms) // arms
        return cls(group[:, None] == group)

    @classmethod
    def ordered_up(cls, arms: int) -> Self:
        """Each arm reveals itself and the arms above it.

        >>> FeedbackGraph.ordered_up(3).revealed(1)
        array([1, 2])
        """
        return cls(np.tri(_arms(arms), dtype=bool).T)

    @classmethod
    def ordered_down(cls, arms: int) -> Self:
        """Each arm reveals itself and the arms below it.

        >>> FeedbackGraph.ordered_down(3).revealed(1)
        array([0, 1])
        """
        return cls(np.tri(_arms(arms), dtype=bool))

    @classmethod
    def loopless(cls, arms: int) -> Self:
        """The complete graph without loops: each arm reveals every arm but itself.

        >>> FeedbackGraph.loopless(3).revealed(1)
        array([0, 2])
        """
        return cls(~np.eye(_arms(arms), dtype=bool))

    @classmethod
    def apple_tasting(cls) -> Self:
        """Arm 0 (taste, review) reveals both arms, and arm 1 (let it pass) reveals nothing.

        >>> FeedbackGraph.apple_tasting().revealed(0)
        array([0, 1])
        """
        return cls([[1, 1], [0, 0]])

    @classmethod
    def revealing_action(cls, arms: int) -> Self:
        """Arm 0 reveals every arm, and the others reveal nothing. From three arms up, it is weakly observable.

        >>> FeedbackGraph.revealing_action(3).revealed(0)
        array([0, 1, 2])
        """
        adjacency = np.zeros((_arms(arms), arms), bool)
        adjacency[0] = True
        return cls(adjacency)

    @classmethod
    def random(cls, arms: int, density: float, *, loopless: int = 0, seed: int = 0) -> Self:
        """A random, strongly observable graph.

        Args:
            arms: The number of arms.
            density: The probability of each edge between two arms.
            loopless: How many of the first arms are revealed by all but themselves. The rest have self-loops.
            seed: Fixes the graph.

        >>> FeedbackGraph.random(5, 0.3, loopless=2).loopless_arms
        [0, 1]
        """
        if not isinstance(density, int | float | np.number) or not 0 <= density <= 1:
            raise InputError(f"density must be a number from 0 to 1, not {density!r}")
        generator = np.random.default_rng(draws.stream(seed, "graph"))
        adjacency = generator.random((_arms(arms), arms), np.float32) < density
        adjacency[:, : whole_number("loopless", loopless, 0, arms)] = True
        np.fill_diagonal(adjacency, np.arange(arms) >= loopless)
        return cls(adjacency)

    def revealed(self, arm: int) -> NDArray[np.int64]:
        """The arms that playing `arm` reveals, in increasing order."""
        return np.nonzero(self.adjacency[whole_number("arm", arm, 0, self.arms - 1)])[0]

    def self_loops_only(self) -> "FeedbackGraph":
        """The graph of a learner that ignores what an arm reveals of other arms."""
        if self.loopless_arms:
            raise InputError(f"arm {self.loopless_arms[0]} has no self-loop, so without the graph it is never observed")
        return FeedbackGraph.bandit(self.arms)

    @property
    def loopless_arms(self) -> list[int]:
        """The arms that do not reveal themselves."""
        return [int(arm) for arm in np.flatnonzero(~self.adjacency.diagonal())]

    @cached_property
    def poorly_observed_arms(self) -> list[int]:
        """The arms that have no loop and that some other arm does not reveal. The paper assumes there are none."""
        return [arm for arm in self.loopless_arms if np.count_nonzero(self.adjacency[:, arm]) < self.arms - 1]

    @property
    def observability(self) -> Literal["strong", "weak", "none"]:
        """`strong` if no arm is poorly observed, `none` if nothing at all reveals some arm, and otherwise `weak`."""
        if not self.poorly_observed_arms:
            return "strong"
        return "weak" if self.adjacency.any(axis=0).all() else "none"

    @cached_property
    def independence_bounds(self) -> tuple[int, int]:
        """Certified lower and upper bounds on α, from a search of about a second at most."""
        return independence_bounds(self.adjacency)

    @property
    def independence_number(self) -> int:
        """α, the most arms with no edge between any two; an upper bound on it unless `independence_is_exact`."""
        return self.independence_bounds[1]

    @property
    def independence_is_exact(self) -> bool:
        return self.independence_bounds[0] == self.independence_bounds[1]

    def compiled(self) -> CompiledGraph:
        """The form that a learner's compiled state holds."""
        return compile_graph(self.adjacency)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeedbackGraph) and np.array_equal(self.adjacency, other.adjacency)

    def __reduce__(self) -> tuple[type[Self], tuple[NDArray[np.bool_]]]:
        return type(self), (self.adjacency,)

    def __hash__(self) -> int:
        return hash(self.adjacency.tobytes())

    def __repr__(self) -> str:
        return f"<FeedbackGraph: {self.arms} arms, {np.count_nonzero(self.adjacency)} edges>"


def _arms(arms: int) -> int:
    return whole_number("the number of arms", arms, 1, MAX_ARMS)
