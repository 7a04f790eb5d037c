"""Where the papers' claims fail, and Melo and Ribeiro's learner. docs/papers.md explains each case."""

import math
import warnings

import numpy as np
import pytest

from intervalq.controllers.base import Stop
from intervalq.models.nonlinear.examples import cart
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.problems import BlackBox, Box
from intervalq.models.nonlinear.stochastic import StochasticProblem, robot_room
from intervalq.synthesis.learners.claims import claimed_drop, claimed_width, volume
from intervalq.synthesis.learners.discrete import Discrete
from intervalq.synthesis.learners.explore import InversionWarning
from intervalq.synthesis.learners.learn import learn
from intervalq.synthesis.learners.linear_q import check_conditions, projected_fixed_point
from intervalq.synthesis.learners.premises import premises
from intervalq.synthesis.learners.pyramids import Pyramids

UNIT = Box.of({"s": (0, 1)}), Box.of({"a": (0, 1)})


def still(slope, discount=0.5):
    """Three dimensions, no motion and no reward, so that Q* is zero."""
    states = Box.of({"x": (0, 1), "y": (0, 1)})
    return BlackBox("still", states, UNIT[1], discount, lambda s, a: (s, 0.0), (-0.5, 0.5), [slope] * 3)


def test_updates_4_and_5_would_widen_the_bounds_if_they_were_assignments():
    problem = still(10)
    controller = learn(problem, "pyramids", updates=1).controller
    *point, _, apex = controller.apexes[0]
    assigned = apex + 10 * np.abs(point).sum()
    assert controller.action_values([0, 0], [0])[1][0] == 1 < assigned


def test_the_discrete_learner_keeps_a_tighter_bound_than_its_backup():
    known = premises(FiniteProblem("pair", 2, 1, 0.5, lambda s, a: (1, 0.0), (-1, 1)))
    learner = Discrete(known, 2, 1)
    learner._lower[0], learner._upper[0] = -0.1, 0.1
    learner.update(np.array([[1.0, 0.0]]))  # Assignment would give -1 to 1.
    assert learner.controller(()).upper[0, 0] == 0.1


def test_bound_8_promises_six_times_the_drop_of_an_update_in_a_corner():
    known = premises(still(0.5))
    learner = Pyramids(known)
    learner.point[:] = 0
    learner.update(np.zeros((1, 3)))
    assert (2 - learner.widths()[0]) / claimed_drop(known, 2) == pytest.approx(1 / math.factorial(3), rel=0.1)
    assert volume(known, 2) == 2


def test_bound_10_fails_for_small_slopes():
    result = learn(still(0.01), "pyramids", updates=1)
    assert result.mean_width > 2.5 * claimed_width(result.controller.premises, 1)


def test_bound_10_promises_almost_nothing_on_the_cart():
    assert claimed_width(premises(cart()), 1e6) / 4.86 == pytest.approx(1.10, abs=0.01)


def test_a_false_slope_can_converge_to_a_wrong_value_without_an_inversion():
    def step(s, a):
        return s, 0.5 * (s[0] + max(0, 1 - 10 * abs(s[0] - 0.5)))

    result = learn(BlackBox("bump", *UNIT, 0.5, step, (0, 0.75), [1, 0]), "blocks")
    assert result.stop is Stop.CONVERGED
    assert result.max_width < 1e-4
    assert 1.5 - result.controller.query([0.5]).upper[0] == pytest.approx(1, abs=1e-4)
    assert "assumed" in result.controller.summary()["rests_on"]


def test_bounds_can_be_wrong_long_before_they_invert():
    problem = cart(0.5)
    sound = learn(problem, "sweeps", updates=300_000).controller
    slopes = [1.2, 0.4, 0.1]
    with pytest.warns(InversionWarning):
        inverted = learn(problem, "blocks", updates=10**5, slopes=slopes)
    early = learn(problem, "blocks", updates=inverted.updates - 1, slopes=slopes)
    points = problem.states.sample(20_000), problem.actions.sample(20_000, 1)
    (lower, upper), (least, most) = early.controller.action_values(*points), sound.action_values(*points)
    assert not early.inversions
    assert np.any((lower > most) | (upper < least))


def test_the_greedy_policy_can_earn_less_than_the_lower_bound():
    # One state, where action 0 earns 0.4 and action 1 nothing. Only the first has been tried.
    result = learn(FiniteProblem("two", 1, 2, 0.5, lambda s, a: (0, 0.4 * (a == 0)), (0, 1)), updates=1)
    answers = result.controller.query([0])
    assert (answers.lower[0], answers.actions[0, 0]) == (0.4, 1)


@pytest.mark.parametrize("slope", [10, 100])
def test_a_penalty_for_leaving_the_box_leaves_no_slope(slope):
    # Past 0.8 the next step would leave the box, whatever the action, so Q* jumps from 0 to -2 there.
    cliff = BlackBox("cliff", *UNIT, 0.5, lambda s, a: (s, -1.0 * (s[0] > 0.8)), (-1, 0), [slope, 0])
    with warnings.catch_warnings(action="ignore", category=InversionWarning):
        result = learn(cliff, "blocks")
    answers = result.controller.query([[0.8 - 1e-6], [0.8 + 1e-6]])
    assert result.inversions or answers.upper[0] < -0.5 or answers.lower[1] > -1.5


@pytest.mark.parametrize(("discount", "diverges"), [(0.8, False), (0.95, True)])
def test_theorem_3_1_fails_above_a_discount_of_0_85(discount, diverges):
    def basis(states):
        return np.tile([[0.25], [1.0]], (len(states), 1, 1))

    problem = StochasticProblem("one", UNIT[0], ("a", "b"), discount, lambda s, a, g: (g.random(s.shape), 0.0 * a))
    assert not any(condition.holds is False for condition in check_conditions(problem, basis, samples=500))
    for result in learn(problem, basis=basis, start=1, updates=4000), projected_fixed_point(problem, basis, 4000, 1):
        assert (result.stop is Stop.DIVERGED) == diverges
        assert diverges or abs(result.controller.weights[0]) < 0.5


def test_the_four_planes_have_rank_three():
    planes, kernels = (check_conditions(robot_room(), name, samples=1000) for name in ("planes", "kernels"))
    assert (planes[0].holds, planes[0].evidence) == (False, "rank 12 of 16 where sampled")
    assert not any(condition.holds is False for condition in kernels)


def test_q_learning_and_the_fixed_point_find_an_exact_answer():
    # The next state is uniform, and action 1 earns s while action 0 earns 0.25: E[V] = 0.53125 / (1 - 0.5).
    problem = StochasticProblem(
        "choice", UNIT[0], ("a", "b"), 0.5, lambda s, a, g: (g.random(s.shape), np.where(a, s[:, 0], 0.25))
    )
    exact = 0.53125 + np.array([[0.25, 0.1], [0.25, 0.9]])
    for result in learn(problem, basis="planes", updates=5000), projected_fixed_point(problem, "planes", 5000):
        np.testing.assert_allclose(result.controller.action_values([[0.1], [0.9]]), exact, atol=0.04)


def test_the_robot_learns_as_well_as_in_table_one():
    returns = learn(robot_room(), basis="kernels", exploration=0.3).controller.returns([0, 0], trials=500)
    assert returns.mean() == pytest.approx(8.554, abs=0.8)
