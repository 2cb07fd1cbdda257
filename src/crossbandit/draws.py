"""Random numbers as a pure function of (key, counter), so that a run resumes exactly and needs no generator."""

import numpy as np

from crossbandit import _jit
from crossbandit.checks import whole_number


def stream(seed: int, name: str) -> int:
    """The key of the stream `name` under `seed`. Streams that differ in either are independent."""
    seed = whole_number("seed", seed, least=0, most=2**128)
    words = np.random.SeedSequence(seed, spawn_key=tuple(name.encode())).generate_state(1, np.uint64)
    return int(words[0]) >> 1


@_jit.inline
def uniform(key: int, counter: int) -> float:
    """Draw number `counter` of a stream, in [0, 1): the SplitMix64 generator, entered at any point."""
    bits = np.add(np.uint64(key), np.multiply(np.uint64(counter), np.uint64(0x9E3779B97F4A7C15)))
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53
