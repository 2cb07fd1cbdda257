"""Whatever holds the numbers, a call either does what plain arrays do, or is refused and changes nothing."""

from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph, InputError

GRAPH = FeedbackGraph.cliques(4, 2)


def each(convert):
    return lambda array: np.vectorize(convert, [object])(array.astype(float)).tolist() if array.dtype != bool else array


def spoiled(value):
    return lambda array: np.where(np.arange(array.size).reshape(array.shape) == 0, value, array.astype(object))


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FAITHFUL = [
    np.ndarray.tolist,
    np.asfortranarray,
    np.ma.array,
    unaligned,
    each(Decimal),
    each(Fraction),
    lambda array: deque(array),
    lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    lambda array: array[::-1].copy()[::-1],
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: pd.Series(array, index=np.arange(len(array))[::-1]) if array.ndim == 1 else pd.DataFrame(array),
    lambda array: pl.Series(array) if array.ndim == 1 else pl.DataFrame(array, orient="row"),
]
FAULTY = [
    *map(spoiled, [Decimal("NaN"), Decimal("sNaN"), None, pd.NA, np.inf, "a", 1j]),
    lambda array: np.ma.array(array, mask=np.arange(array.size).reshape(array.shape) == 0),
    lambda array: array[:-1],
    lambda array: np.concatenate([array, array]),
    lambda array: array[None],
    lambda array: array[..., :-1],
    lambda array: pd.DataFrame([array.ravel()] * 3),
    lambda array: dict(enumerate(array)),
    lambda array: (row for row in array[:-1]),
    lambda array: array.tobytes(),
    lambda array: str(array),
    lambda array: array.flat[0],
]


@pytest.mark.parametrize("maker", [cb.AdaptiveLearner, cb.RegressionLearner, cb.EpochLearner, cb.CrossLearningUCB])
def test_odd_containers(maker):
    generator, odd, plain = np.random.default_rng(0), maker(GRAPH, features=3), maker(GRAPH, features=3)
    for faulty in FAULTY * 2:
        context, available = generator.random(3), np.array([True, False, True, generator.random() < 0.5])
        losses = generator.random((2, 3) if plain.cross_learns else 2) / 3
        faithful = [FAITHFUL[index] for index in generator.integers(len(FAITHFUL), size=3)]
        for call in (odd.choose, odd.policy):
            with pytest.raises(InputError):
                call(faulty(context), available)
            with pytest.raises(InputError):
                call(context, faulty(available))
        decision = odd.choose(faithful[0](context), faithful[1](available))
        with pytest.raises(InputError):
            odd.learn(decision, faulty(losses))
        odd.learn(decision, faithful[2](losses))
        plain.learn(plain.choose(context, available), losses)
    for name, array in plain.state.saved().items():
        assert np.array_equal(odd.state.saved()[name], array), name
