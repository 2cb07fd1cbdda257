import math

import numpy as np
import pytest

from crossbandit.learners import maths, tickets


def test_exp_is_good_to_twelve_digits():
    for x in [0.0, -700.0, *(-np.geomspace(1e-9, 700, 3000))]:
        assert maths.exp(x) == pytest.approx(math.exp(x), rel=1e-12, abs=0)


def test_a_far_better_arm_that_is_asleep_does_not_flatten_the_rest():
    scores = np.array([-1e9, 1.0, 2.0])
    maths.exponential_weights(scores, math.log(3), np.array([False, True, True]))
    assert scores.tolist() == [0, pytest.approx(0.75), pytest.approx(0.25)]


@pytest.mark.parametrize(("draw", "arm"), [(0.0, 1), (0.29, 1), (0.3, 3), (1 - 2**-53, 3)])
def test_an_arm_of_probability_zero_is_never_drawn(draw, arm):
    ticket = np.empty(tickets.width(5, 1))
    tickets.parts(ticket, 5)[0][:] = [0, 0.3, 0, 0.7 - 1e-12, 0]
    assert tickets.issue(ticket, 5, np.zeros(1), 0, draw) == arm
