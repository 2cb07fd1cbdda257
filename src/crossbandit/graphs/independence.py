"""The independence number, by branch and bound on sets of arms held as the bits of an integer.

The search stops after a fixed amount of work, not of time, so a graph gets the same answer on every machine.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_WORK = 8_000_000  # arms placed in a clique: about a second


def independence_bounds(adjacency: NDArray[np.bool_], work: int = _WORK) -> tuple[int, int]:
    """Certified lower and upper bounds on α. They are equal if the search finished."""
    joined = adjacency | adjacency.T
    np.fill_diagonal(joined, True)
    # Covers that start from the arms with the fewest neighbours are tighter.
    order = np.argsort(joined.sum(axis=1), kind="stable")
    near = [int.from_bytes(np.packbits(joined[arm][order], bitorder="little").tobytes(), "little") for arm in order]
    work //= 1 + len(near) // 1000  # longer integers make each step slower

    taken, rest = _take_safe_arms(near)
    lower = upper = taken
    for component in sorted(_components(near, rest), key=int.bit_count):
        found, bound, work = _search(near, component, work)
        lower, upper = lower + found, upper + bound
    return lower, upper


def _members(arms: int) -> Iterator[int]:
    while arms:
        yield (arms & -arms).bit_length() - 1
        arms &= arms - 1


def _take_safe_arms(near: list[int]) -> tuple[int, int]:
    """Take arms whose neighbours form a clique, as some largest independent set does. Return how many, and the rest."""
    taken = 0
    rest = unchecked = (1 << len(near)) - 1
    while unchecked:
        arm = next(_members(unchecked))
        unchecked ^= 1 << arm
        clique = near[arm] & rest
        if all(near[other] & clique == clique for other in _members(clique)):
            taken += 1
            rest ^= clique
            unchecked = (unchecked | _reach(near, clique)) & rest
    return taken, rest


def _reach(near: list[int], arms: int) -> int:
    reached = 0
    for arm in _members(arms):
        reached |= near[arm]
    return reached


def _components(near: list[int], arms: int) -> Iterator[int]:
    while arms:
        component, frontier = 0, arms & -arms
        while frontier:
            component |= frontier
            frontier = _reach(near, frontier) & arms & ~component
        yield component
        arms ^= component


def _cover(near: list[int], arms: int) -> list[tuple[int, int]]:
    """Cover `arms` with cliques: (arm, cliques so far), which bounds α among the arms listed up to there."""
    listed = []
    cliques = 0
    while arms:
        cliques += 1
        fitting = arms
        while fitting:
            lowest = fitting & -fitting
            arm = lowest.bit_length() - 1
            arms ^= lowest
            fitting = fitting & near[arm] ^ lowest
            listed.append((arm, cliques))
    return listed


def _search(near: list[int], arms: int, work: int) -> tuple[int, int, int]:
    """The largest independent set found among `arms`, a bound on the largest there is, and the work left."""
    best, free = 0, arms
    while free:
        best += 1
        free &= ~near[next(_members(free))]

    stack = [(arms, _cover(near, arms))]
    ceiling = stack[0][1][-1][1]
    while stack:
        candidates, listed = stack.pop()
        if not listed or len(stack) + listed[-1][1] <= best:
            continue
        arm, cliques = listed.pop()
        if not stack:
            ceiling = cliques
        if work <= 0:
            return best, max(best, ceiling), 0
        stack.append((candidates ^ (1 << arm), listed))
        best = max(best, len(stack))
        candidates &= ~near[arm]
        stack.append((candidates, _cover(near, candidates)))
        work -= candidates.bit_count() + 5
    return best, best, work
