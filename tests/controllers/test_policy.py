"""The policy in closed loop: inside its proof, outside it, and on bad input."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

from intervalq.controllers.policy import Policy
from intervalq.models.errors import InputError
from intervalq.models.problem import Outputs
from intervalq.synthesis.linear import train


@pytest.fixture
def policy(robust_controller):
    return Policy(robust_controller)


@pytest.fixture(scope="module")
def output_controller(robust_controller):
    """The pendulum, with tight limits on a sum of its states, and on a sum with its action."""
    C, D = np.array([[1, 0.8, 0], [0, 0.5, 1.0]]), np.array([[0], [0.4]])
    outputs = Outputs(("lean", "load"), ("", ""), np.array([-0.4, -0.45]), np.array([0.5, np.inf]), C, D)
    return train(replace(robust_controller.problem, outputs=outputs, reserves=()), experiments=200)


def attack(policy, estimate, limit, side, steps=40):
    """Fly from an estimate, with the corner disturbances that push one signal furthest at the last step.

    Returns the states and actions, or None if the start is not covered.
    """
    problem, gain = policy.controller.problem, policy.controller.tube.gain
    source, closed = problem.disturbances[0], problem.A + problem.B @ gain
    aim = side * problem.limited[limit] @ np.vstack([np.eye(3), gain])
    effects = [aim @ np.linalg.matrix_power(closed, steps - 1 - k) for k in range(steps)]
    noises = [-effects[0] @ problem.A, *(effect @ problem.B @ gain for effect in effects[1:])]
    noises.append(side * problem.limited[limit, 3:] @ gain)
    noises = np.sign(noises) * problem.estimation_error
    state, flown = estimate - noises[0], []
    policy.reset()
    for k, noise in enumerate(noises):
        action, inside = policy.step(state + noise)
        if not inside:
            assert k == 0
            return None
        flown.append([*state, *action])
        state = problem.A @ state + problem.B @ action
        state += source.E @ (np.sign(effects[min(k, steps - 1)] @ source.E) * source.bound)
    return np.array(flown)


def test_the_worst_disturbances_break_no_limit_from_any_covered_start(policy):
    controller, random = policy.controller, np.random.default_rng(0)
    problem, aside = controller.problem, controller.problem.reserves[0]
    starts = controller.hull.states[random.integers(len(controller.hull.costs), size=400)]
    starts = starts * random.uniform(0.95, 1.3, (400, 1))
    certified = controller.query(starts).certified
    flights = [attack(policy, start, i % 4, (-1) ** (i // 4), random.integers(1, 30)) for i, start in enumerate(starts)]
    covered = np.array([flight is not None for flight in flights])
    assert covered[certified].all() and covered[~certified].any() and not covered.all()
    flown = np.vstack([flight for flight in flights if flight is not None])
    used = np.maximum(flown / (problem.high - aside.high), flown / (problem.low + aside.low))
    assert 0.9 < used.max() < 1


def test_the_worst_disturbances_break_no_limit_on_an_output(output_controller):
    policy, outputs, random = Policy(output_controller), output_controller.problem.outputs, np.random.default_rng(0)
    starts = output_controller.hull.states[random.integers(len(output_controller.hull.costs), size=400)]
    starts = starts * random.uniform(0.95, 1.3, (400, 1))
    flights = [
        attack(policy, start, 4 + i % 2, (-1) ** (i // 2), random.integers(1, 30)) for i, start in enumerate(starts)
    ]
    values = np.vstack([flight for flight in flights if flight is not None]) @ np.hstack([outputs.C, outputs.D]).T
    used = np.maximum(values / outputs.high, values / outputs.low).max(axis=0)
    assert output_controller.standing == "certified" and (used > 0.9).all() and (used < 1).all()


def test_a_state_far_beyond_the_range_gets_a_best_effort_and_an_upper_bound(open_controller):
    policy, problem = Policy(open_controller), open_controller.problem
    state = np.array([1.5 * open_controller.units[0], 0])
    upper, earned, covered = policy.upper(state), 0.0, []
    assert not open_controller.query(state).certified[0] and upper == pytest.approx(
        open_controller.query(state).upper[0]
    )
    for k in range(1000):
        action, inside = policy.step(state)
        earned -= problem.discount**k * problem.weight @ np.append(state, action) ** 2
        state, covered = problem.A @ state + problem.B @ action, [*covered, inside]
    assert not covered[0] and earned < upper < 0.1 * earned


def test_a_search_never_reads_past_the_hull_when_its_costs_overflow_single_precision(cart_problem):
    from intervalq.controllers.linear.bounds import survey

    controller = train(cart_problem, experiments=1)
    dear = replace(controller.hull, costs=np.append(0, controller.hull.costs[1:] + 1e35))
    points, planes = replace(controller, hull=dear).tables
    # What lies after the hull in memory here looks like free points far outside the limits.
    memory = np.vstack([points.rows, np.random.default_rng(0).uniform(-50, 50, (64, 4)) * [1, 1, 0, 0]])
    outside = np.random.default_rng(1).choice([-1, 1], (20, 2)) * 1.5
    assert not survey(points._replace(rows=memory[: len(points.rows)]), planes, outside).covered.any()


def test_a_copy_of_a_policy_flies_on_its_own(policy):
    state = np.array([0.1, -0.1, 0.0])
    assert pickle.loads(pickle.dumps(policy)).step(state)[0] == policy.step(state)[0]


def test_an_error_beyond_the_tube_is_not_covered(policy):
    assert policy.step(np.zeros(3))[1]
    action, inside = policy.step(np.array([0.69, 0.9, 0.4]))
    assert not inside and action == pytest.approx(-1.2, rel=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_bad_sample_gets_no_action_and_poisons_nothing(policy, bad):
    good = np.array([0.1, -0.1, 0.0])
    expected = policy.step(good)[0]
    action, inside = policy.step(np.array([bad, 0, 0]))
    assert not inside and not action.any()
    assert policy.shift(np.array([bad, 0, 0])) == 0 and policy.interval(np.array([0, bad, 0])) == (-np.inf, np.inf)
    action, inside = policy.step(good)
    assert inside and action == pytest.approx(expected)
    answers = policy.controller.query(np.array([[bad, 0, 0]]))
    assert not answers.certified[0] and np.isfinite(answers.actions).all()


def test_a_state_of_the_wrong_length_is_refused(policy):
    for call in policy.step, policy.shift, policy.interval, policy.controller.query:
        with pytest.raises(InputError, match="3 numbers: angle, rate, torque"):
            call(np.zeros(2))


def test_a_set_point_moves_only_as_far_as_keeps_the_nominal_state_in_the_hull(policy):
    problem, state, todo, shares = policy.controller.problem, np.zeros(3), np.array([3.0, 0, -0.75]), []
    policy.step(state)
    for _ in range(300):
        shares.append(policy.shift(todo))
        state, todo = state - shares[-1] * todo, (1 - shares[-1]) * todo
        assert policy.controller.query(state * (1 - 1e-6)).certified[0]
        action, inside = policy.step(state)
        assert inside
        state = problem.A @ state + problem.B @ action
    assert 0 < shares[0] < 0.2 and not todo.any() and abs(state).max() < 1e-3


def test_queries_find_the_cheapest_combination_as_highs_does(robust_controller):
    hull, known, tube = robust_controller.hull, robust_controller.quadratic, robust_controller.tube
    states = np.random.default_rng(1).uniform(tube.low[:3], tube.high[:3], (30, 3))
    states[:6] *= np.tile(np.eye(3), (2, 1))  # On an axis, the pivots are degenerate.
    answers, rows = robust_controller.query(states), np.vstack([hull.states.T, np.ones(len(hull.costs))])
    assert 0 < answers.certified.sum() < len(states)
    for state, certified, lower in zip(states, answers.certified, answers.lower, strict=True):
        best = linprog(hull.costs, A_eq=rows, b_eq=[*state, 1])
        assert best.success == certified
        if certified:
            assert -lower == pytest.approx(best.fun + state @ known.P @ state + known.slack, rel=1e-5)


def test_the_onboard_interval_contains_the_querys(policy):
    states = np.random.default_rng(2).uniform(-0.3, 0.3, (100, 3))
    answers, (lower, upper) = policy.controller.query(states), np.transpose([policy.interval(x) for x in states])
    assert (lower <= answers.lower + 1e-5).all() and (upper >= answers.upper - 1e-9).all()
    assert np.isfinite(lower).sum() > 0.7 * answers.certified.sum()
    assert [policy.upper(state) for state in states] == upper.tolist()


def test_the_best_effort_saves_the_viable_states_when_the_hull_is_small(robust_controller):
    calm = replace(robust_controller.problem, disturbances=(), reserves=(), estimation_error=np.zeros(3))
    states = np.random.default_rng(3).uniform(calm.states.low, calm.states.high, (100, 3))
    viable = states[train(calm, experiments=200).query(states).certified]
    policy, saved = Policy(train(robust_controller.problem, experiments=1)), 0
    assert policy.controller.query(viable).certified.mean() < 0.3
    for state in viable:
        policy.reset()
        kept = True
        for _ in range(60):
            state = calm.A @ state + calm.B @ policy.step(state)[0]
            kept &= (calm.states.low <= state).all() and (state <= calm.states.high).all()
        saved += kept and abs(state).max() < 0.05
    assert saved >= 0.95 * len(viable)
