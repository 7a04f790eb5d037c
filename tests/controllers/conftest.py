"""A controller with every kind of uncertainty, for the tests of the checker and the policy."""

import numpy as np
import pytest

from intervalq.models.problem import Disturbance, LinearProblem, Reserve, Signals, discretize


@pytest.fixture(scope="session")
def robust_controller():
    """An unstable pendulum with a rate-limited actuator, in wind, with a noisy estimate and lopsided limits."""
    from intervalq.synthesis.linear import train

    A, B = discretize(np.array([[0, 1, 0], [0.5, -0.2, 2], [0, 0, 0.0]]), np.array([[0], [0], [1.0]]), 0.2)
    low, high = np.array([-0.5, -1, -0.4]), np.array([0.7, 1, 0.5])
    states = Signals(("angle", "rate", "torque"), ("",) * 3, low, high, np.array([4, 1, 0.5]))
    actions = Signals(("torque_rate",), ("",), np.array([-1.2]), np.array([1.0]), np.array([0.1]))
    bound = np.array([0.015, 0.002])
    wind = Disturbance("wind", np.array([[0.1, 1], [1, 0], [0, 0]]), bound, bound / 3.3, np.array([0.9, 0]))
    aside = Reserve("set point", np.array([0.1, 0, 0.03, 0]), np.array([0.1, 0, 0.03, 0]))
    problem = LinearProblem("pendulum", 0.2, 0.97, states, actions, A, B, np.array([0.005, 0.01, 0]), (wind,), (aside,))
    return train(problem, experiments=200)


@pytest.fixture(scope="session")
def open_controller():
    """A hover above a floor, in wind. Its speed has no limit and no weight, and a tether's pull is limited one way."""
    from intervalq.models.problem_file import linear_problem
    from intervalq.synthesis.linear import train

    problem = linear_problem(
        ([[0, 1], [0, -0.155]], [[0], [8.5]]),
        name="hover",
        dt=0.1,
        discount=0.99,
        states={"height": {"min": -2, "weight": 10}, "climb": {"weight": 0, "estimation_error": 0.02}},
        actions={"thrust": {"min": -1, "max": 2.4, "weight": 0.4}},
        outputs={"pull": {"C": [0, -0.3], "D": [1], "max": 3}},
        disturbance={"E": [[0], [1]], "bound": [0.5]},
    )
    return train(problem, experiments=200)
