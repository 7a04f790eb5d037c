"""The linear learner, against Clarabel, exact answers and the reference problems."""

from dataclasses import replace
from pathlib import Path

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import solve_discrete_are

from intervalq.controllers.base import Standing, Stop
from intervalq.controllers.policy import Policy
from intervalq.models.errors import InputError
from intervalq.models.problem import Disturbance, LinearProblem, Outputs, Reserve, Signals
from intervalq.models.problem_file import read_problem
from intervalq.synthesis.linear import train

REFERENCES = Path(__file__).parents[3] / "shared" / "problems"
KINDS = ["unstable", "lopsided", "badly scaled", "dead input", "short-sighted", "unweighted"]


def signals(prefix, low, high, weight):
    names = tuple(f"{prefix}{i}" for i in range(len(low)))
    return Signals(names, ("",) * len(low), *(np.array(a, float) for a in (low, high, weight)))


def random_plant(kind, seed):
    """A plant of some kind, and the same plant with limits of about 1, which is what Clarabel is given."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    n, m = random.integers(1, 7), random.integers(1, 3) + (kind == "dead input")
    A = np.eye(n) + 0.25 * random.normal(size=(n, n))
    A *= (random.uniform(1.02, 1.2) if kind == "unstable" else random.uniform(0.9, 1.05)) / abs(
        np.linalg.eigvals(A)
    ).max()
    B = 0.2 * random.normal(size=(n, m))
    B[:, 0] *= kind != "dead input"
    high = random.uniform(0.5, 1.5, n + m)
    low = -high * (10 ** random.uniform(-1.3, 1, n + m) if kind == "lopsided" else 1)
    weight = 10 ** random.uniform(-1.5, 1, n + m)
    weight[: n - 1] *= kind != "unweighted"
    discount = random.choice([0.3, 0.7] if kind == "short-sighted" else [0.95, 0.99])

    def in_units(unit):
        x, u = unit[:n], unit[n:]
        states = signals("x", low[:n] * x, high[:n] * x, weight[:n] / x**2)
        actions = signals("u", low[n:] * u, high[n:] * u, weight[n:] / u**2)
        return LinearProblem(kind, 0.1, discount, states, actions, x[:, None] * A / x, x[:, None] * B / u, np.zeros(n))

    unit = 10 ** random.uniform(-5, 5, n + m) if kind == "badly scaled" else np.ones(n + m)
    return in_units(unit), in_units(np.ones(n + m)), unit[:n]


def signal_rows(problem):
    outputs = [np.hstack([problem.outputs.C, problem.outputs.D])] if problem.outputs else []
    return np.vstack([np.eye(len(problem.weight)), *outputs])


def optimal_value(problem, state, horizon):
    """The value with limits for `horizon` steps and none after, which is at least the true one."""
    (n, m), g = problem.B.shape, problem.discount
    P = solve_discrete_are(g**0.5 * problem.A, g**0.5 * problem.B, *map(np.diag, np.split(problem.weight, [n])))
    costs = [g**k * np.diag(problem.weight) for k in range(horizon)] + [g**horizon * P]
    size = horizon * (n + m) + n
    own = sparse.kron(sparse.eye(horizon + 1), np.eye(n, n + m)).tocsc()[:, :size]
    last = sparse.kron(sparse.eye(horizon + 1, k=-1), np.hstack([problem.A, problem.B])).tocsc()[:, :size]
    each, limits = np.vstack([signal_rows(problem), -signal_rows(problem)]), np.append(problem.high, -problem.low)
    box = sparse.kron(sparse.eye(horizon, horizon + 1), each[limits < np.inf]).tocsc()[:, :size]
    sides = np.concatenate([state, np.zeros(horizon * n), np.tile(limits[limits < np.inf], horizon)])
    cones = [clarabel.ZeroConeT((horizon + 1) * n), clarabel.NonnegativeConeT(box.shape[0])]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    hessian, rows = (
        sparse.triu(2 * sparse.block_diag(costs), format="csc"),
        sparse.vstack([own - last, box], "csc"),
    )
    result = clarabel.DefaultSolver(hessian, np.zeros(size), rows, sides, cones, settings).solve()
    return -np.inf if "Infeasible" in str(result.status) else -result.obj_val


def earned(problem, act, state, steps=300):
    """The return of some steps, during which every limit must hold."""
    total = 0.0
    for k in range(steps):
        both = np.concatenate([state, act(state)])
        limited = signal_rows(problem) @ both
        assert (problem.low <= limited).all() and (limited <= problem.high).all()
        total -= problem.discount**k * problem.weight @ both**2
        state = np.hstack([problem.A, problem.B]) @ both
    return total


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_bounds_on_random_plants_enclose_clarabels_value(kind, seed):
    problem, plain, unit = random_plant(kind, seed)
    controller = train(problem, experiments=100, seed=seed)
    random, policy = np.random.default_rng(seed), Policy(controller)
    states = random.uniform(plain.states.low, plain.states.high, (6, len(unit))) * np.geomspace(1, 0.1, 6)[:, None]
    # The hull's own points are the hardest: they lie on the edge of viability.
    states = np.vstack(
        [states, controller.hull.states[random.integers(len(controller.hull.costs), size=3)] * 0.999 / unit]
    )
    answers = controller.query(states * unit)
    assert answers.certified[-3:].all()
    for state, certified, lower, upper in zip(states, answers.certified, answers.lower, answers.upper, strict=True):
        value = optimal_value(plain, state, max(controller.training.horizon, 80))
        assert lower <= value * (1 - 1e-5) + 1e-7 and value * (1 + 1e-5) - 1e-7 <= upper
        if certified:
            policy.reset()
            assert earned(problem, lambda x: policy.step(x)[0], state * unit, 100) >= lower


def open_plant(seed):
    """A plant with outputs and with limits missing, in odd units and maybe with 1e6 for none, and its plain twin."""
    random = np.random.default_rng([99, seed])
    n, m, q = random.integers(1, 6), random.integers(1, 3), random.integers(0, 4)
    A = np.eye(n) + 0.25 * random.normal(size=(n, n))
    A *= random.uniform(0.9, 1.1) / abs(np.linalg.eigvals(A)).max()
    B, C = 0.2 * random.normal(size=(n, m)), random.normal(size=(q, n))
    D = random.normal(size=(q, m)) * (random.random((q, 1)) < 0.5)
    sides = random.uniform(0.5, 1.5, (2, n + m + q))
    sides[:, random.random(n + m + q) < (0.4 if seed % 4 else 0)] = np.inf
    sides[random.random(sides.shape) < (0.15 if seed % 4 else 0)] = np.inf
    weight = 10 ** random.uniform(-1.5, 1, n + m)
    weight[: n - 1] *= random.random(n - 1) < 0.6
    discount = random.choice([0.8, 0.95, 0.99])

    def in_units(unit, none):
        x, u, y = np.split(unit, [n, n + m])
        low, high = np.where(sides < np.inf, sides * unit, none) * [[-1], [1]]
        states = signals("x", low[:n], high[:n], weight[:n] / x**2)
        actions = signals("u", low[n : n + m], high[n : n + m], weight[n:] / u**2)
        names = tuple(f"y{i}" for i in range(q))
        outputs = Outputs(names, ("",) * q, low[n + m :], high[n + m :], y[:, None] * C / x, y[:, None] * D / u)
        matrices = x[:, None] * A / x, x[:, None] * B / u, np.zeros(n)
        return LinearProblem("open", 0.1, discount, states, actions, *matrices, outputs=outputs if q else None)

    unit = 10 ** random.uniform(-2, 1, n + m + q)
    return in_units(unit, 1e6 if seed % 3 == 0 else np.inf), in_units(np.ones(n + m + q), np.inf), unit[:n]


@pytest.mark.parametrize("seed", [*range(15), 113])
def test_bounds_with_outputs_and_missing_limits_enclose_clarabels_value(seed):
    problem, plain, unit = open_plant(seed)
    controller = train(problem, experiments=150, seed=seed)
    random, policy = np.random.default_rng(seed), Policy(controller)
    # From near the origin to far beyond the range of training, and then the hull's own points.
    states = random.uniform(*controller.state_range, (6, len(unit))) * np.geomspace(0.01, 10, 6)[:, None]
    states = np.vstack([states, 0.999 * controller.hull.states[random.integers(len(controller.hull.costs), size=2)]])
    answers = controller.query(states)
    assert answers.certified[-2:].all()
    for state, certified, lower, upper in zip(states, answers.certified, answers.lower, answers.upper, strict=True):
        value = optimal_value(plain, state / unit, max(controller.training.horizon, 80))
        assert (
            lower <= value * (1 - 1e-5) + 1e-7
            and value * (1 + 1e-5) - 1e-7 <= upper <= policy.upper(state) + 1e-6 * -upper
        )
        if certified:
            policy.reset()
            assert earned(problem, lambda x: policy.step(x)[0], state, 100) >= lower


def test_a_motion_that_no_cost_or_limit_sees_is_refused():
    # The LQR solution would stabilize x1 at a cost, although the best run lets it go.
    states, action = signals("x", [-1, -np.inf], [1, np.inf], [1, 0]), signals("u", [-1], [1], [1])
    problem = LinearProblem("unseen", 1.0, 0.95, states, action, np.diag([0.5, 1.2]), np.ones((2, 1)), np.zeros(2))
    with pytest.raises(InputError, match=r"some motion of x1 can grow .* a weight, or limits on both sides"):
        train(problem, experiments=5)


def test_the_hull_of_a_scalar_plant_is_its_exact_viable_set():
    # x+ = 2 x + u with u in [-0.3, 0.1] can be held exactly on [-0.1, 0.3].
    state, action = signals("x", [-1], [1], [1]), signals("u", [-0.3], [0.1], [1])
    problem = LinearProblem("scalar", 1.0, 0.95, state, action, np.array([[2.0]]), np.eye(1), np.zeros(1))
    answers = train(problem, experiments=50).query(np.array([[-0.1001], [-0.099], [0.297], [0.3001]]))
    assert answers.certified.tolist() == [False, True, True, False]


@pytest.mark.skipif(not REFERENCES.exists(), reason="the reference problems are not part of the project")
@pytest.mark.parametrize(
    ("name", "coverage", "width"),
    [
        ("lateral4", 0.99, 0.005),
        ("finless5", 0.95, 0.02),
        ("longitudinal6", 0.97, 0.02),
        ("lateral7", 0.9, 0.04),
        ("finless8", 0.75, 0.15),
    ],
)
def test_reference_values_lie_within_tight_bounds(name, coverage, width):
    table = np.loadtxt(REFERENCES / f"{name}.csv", delimiter=",", skiprows=1)
    answers = train(read_problem(REFERENCES / f"{name}.toml"), experiments=800).query(table[:, :-1])
    values, certified = table[:, -1], answers.certified
    assert (answers.lower <= values * (1 - 1e-5)).all() and (values * (1 + 1e-5) <= answers.upper).all()
    assert certified.sum() >= coverage * np.isfinite(values).sum()
    assert np.mean((answers.upper - answers.lower)[certified] / -values[certified]) <= width


def test_a_huge_limit_stands_for_none(cart_problem):
    def with_top_speed(speed):
        states = replace(cart_problem.states, low=np.array([-1, -speed]), high=np.array([1, speed]))
        return replace(cart_problem, states=states)

    # Braking at 0.5 within a track of length 2 allows no speed above 1.5, so a limit of 2 never binds.
    states = np.random.default_rng(0).uniform(-1, 1, (12, 2)) * [1, 1.4]
    answers = train(with_top_speed(1e9), experiments=500).query(states)
    values = np.array([optimal_value(with_top_speed(2.0), state, 80) for state in states])
    viable = np.isfinite(values)
    assert (answers.certified == viable).all()
    assert answers.lower[viable] == pytest.approx(values[viable], rel=0.01)
    assert answers.upper[viable] == pytest.approx(values[viable], rel=0.01)


def test_asking_afresh_at_each_step_stays_certified_and_earns_the_lower_bound():
    problem = random_plant("unstable", 1)[0]
    controller = train(problem, experiments=200)

    def act(state):
        answers = controller.query(state)
        assert answers.certified.all()
        return answers.actions[0]

    for state in controller.hull.states[-200::20] * (1 - 1e-6):
        assert earned(problem, act, state, 60) >= controller.query(state).lower[0]


def test_the_same_seed_and_experiments_give_the_same_controller(cart_problem):
    first, again, other = (train(cart_problem, experiments=60, seed=seed) for seed in (1, 1, 2))
    assert first.training.stop == Stop.EXPERIMENTS and first.training.experiments == 60
    assert np.array_equal(first.hull.states, again.hull.states)
    assert np.array_equal(first.planes.multipliers, again.planes.multipliers)
    assert not np.array_equal(first.hull.states, other.hull.states)


def test_resuming_keeps_what_was_learned_and_narrows_it(cart_problem, cart_controller):
    later = train(cart_problem, experiments=200, resume=cart_controller)
    assert later.training.experiments == 220
    states = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    before, after = cart_controller.query(states), later.query(states)
    assert (after.lower >= before.lower - 1e-6).all() and (after.upper <= before.upper + 1e-6).all()
    assert (
        after.upper.sum() < before.upper.sum()
        and after.lower[before.certified].sum() > before.lower[before.certified].sum()
    )


def test_resuming_from_another_problem_is_refused(cart_problem, cart_controller):
    with pytest.raises(InputError, match="cannot resume"):
        train(replace(cart_problem, B=0.9 * cart_problem.B), experiments=5, resume=cart_controller)


def test_resuming_with_wider_limits_is_refused(cart_problem, cart_controller):
    wider = replace(cart_problem, actions=replace(cart_problem.actions, high=np.array([0.51])))
    with pytest.raises(InputError, match=r"cannot resume.*\(3\)"):
        train(wider, experiments=5, resume=cart_controller)


def test_training_stops_at_a_target(cart_problem):
    controller = train(cart_problem, width=0.01, coverage=0.98, experiments=5000)
    answers = controller.query(np.random.default_rng(0).uniform(-1, 1, (500, 2)))
    assert controller.training.stop == Stop.TARGET
    assert np.mean((answers.lower / answers.upper)[answers.certified]) < 1.012


@pytest.mark.parametrize("option", [{"seconds": 0}, {"seconds": np.nan}, {"experiments": -1}, {"coverage": 90}])
def test_a_senseless_budget_is_refused(cart_problem, option):
    with pytest.raises(InputError, match=next(iter(option))):
        train(cart_problem, **option)


def test_a_plant_that_cannot_be_stabilized_is_refused_with_the_mode(cart_problem):
    with pytest.raises(InputError, match=r"cannot be stabilized: a mode that is mostly position .* 1\.1 "):
        train(replace(cart_problem, A=np.diag([1.1, 1.2]), B=np.array([[0.0], [1.0]])))


def pushed(problem, size):
    bound = np.array([size])
    return replace(problem, disturbances=(Disturbance("wind", problem.B, bound, bound / 3.3, np.zeros(1)),))


def test_the_tuned_tube_of_a_scalar_plant_is_the_best_there_is():
    # With x+ = x + u + w and u = -k x, the error reaches w / k and the action w, until k passes 1.
    state, action = signals("x", [-1], [1], [0.01]), signals("u", [-2], [2], [1])
    problem = LinearProblem("scalar", 1.0, 0.95, state, action, np.eye(1), np.eye(1), np.zeros(1))
    controller = train(pushed(problem, 0.25), experiments=2)
    assert controller.tolerated["wind"] == pytest.approx(4, rel=0.01)
    assert controller.shares["wind"] == pytest.approx([0.25, 0.125], rel=0.02)


@pytest.mark.parametrize(
    ("size", "standing"), [(0.2, Standing.CERTIFIED), (0.6, Standing.STATISTICAL), (20, Standing.BEST_EFFORT)]
)
def test_the_standing_falls_as_the_disturbance_grows(cart_problem, size, standing):
    controller = train(pushed(cart_problem, size), experiments=20)
    assert controller.standing == standing
    assert (controller.tube.disturbance_scale == 1) == (controller.tolerated["all"] > 1) == (size < 0.5)
    assert controller.query(np.zeros(2)).certified[0] == (standing == Standing.CERTIFIED)
    assert 0 < controller.summary()["set_share"] < 1


def test_reserves_that_do_not_fit_are_cut_down_and_cost_the_standing(cart_problem):
    greedy = Reserve("set point", np.zeros(3), np.array([1.5, 0, 0]))
    controller = train(replace(cart_problem, reserves=(greedy,)), experiments=20)
    assert controller.standing == Standing.BEST_EFFORT
    assert 0 < controller.tube.high[0] <= 1 - 1.5 * controller.tube.reserve_scale
