"""The discrete, pyramid, block and sweep learners against exact answers and plain value iteration."""

from dataclasses import replace

import numpy as np
import pytest

from intervalq.controllers.base import Standing, Stop
from intervalq.controllers.database import save
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.examples import cart, pendulum
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.gym import from_gymnasium
from intervalq.models.nonlinear.problems import BlackBox, Box
from intervalq.synthesis.learners.explore import InversionWarning
from intervalq.synthesis.learners.learn import learn
from intervalq.synthesis.learners.reproduce import cart_experiment

RUNS = [("pyramids", {"updates": 300}), ("blocks", {"updates": 5000}), ("blocks", {"updates": 5000, "splits": 2})]
RUNS += [("sweeps", {"updates": 50_000})]
UNIT = Box.of({"s": (0, 1)}), Box.of({"a": (0, 1)})


@pytest.mark.parametrize("seed", range(20))
def test_the_discrete_learner_agrees_with_value_iteration(seed):
    generator = np.random.default_rng(seed)
    shape, discount = generator.integers(1, [12, 5]), generator.uniform(0, 0.9)
    successors, rewards = generator.integers(shape[0], size=shape), generator.uniform(-1, 2, shape)
    exact = np.zeros(shape)
    for _ in range(400):
        exact = rewards + discount * exact.max(axis=1)[successors]
    problem = FiniteProblem("random", *shape, discount, lambda s, a: (successors[s, a], rewards[s, a]), (-1, 2))
    early, result = learn(problem, updates=30).controller, learn(problem)
    assert np.all((early.lower <= exact + 1e-12) & (exact <= early.upper + 1e-12))
    assert result.stop is Stop.CONVERGED
    np.testing.assert_allclose([result.controller.lower, result.controller.upper], [exact, exact], atol=1e-7)
    assert result.controller.query(np.arange(shape[0])[:, None]).actions[:, 0] == pytest.approx(exact.argmax(axis=1))


@pytest.fixture(scope="module")
def optimum(fine_values):
    return fine_values(cart(0.5), 101, sweeps=16)


@pytest.mark.parametrize(("method", "options"), RUNS)
def test_the_bounds_enclose_the_carts_optimum_and_survive_the_database(optimum, method, options, tmp_path):
    problem = cart(0.5)
    result = learn(problem, method, **options)
    controller = save(tmp_path / "db.h5", {"cart": result.controller}).controllers["cart"]
    states, actions = problem.states.sample(2000, 1), problem.actions.sample(2000, 2)
    (lower, upper), q = controller.action_values(states, actions), optimum[1](states, actions)
    assert np.all((lower - 0.005 <= q) & (q <= upper + 0.005))
    assert np.mean(upper - lower) == pytest.approx(result.mean_width, rel=0.06)
    assert result.mean_width < (1.1 if method == "pyramids" else 0.3)
    assert np.max(upper - lower) <= result.max_width + 1e-6
    answers, value = controller.query(states[:30]), optimum[0](states[:30])
    assert np.all((answers.lower - 0.005 <= value) & (value <= answers.upper + 0.005))
    assert controller.standing is Standing.CONDITIONAL
    assert not answers.certified.any()
    assert controller.verify() == []
    for state, most in zip(states[:5], answers.upper, strict=False):  # Branch and bound, against a scan.
        scanned = controller.action_values(np.tile(state, (999, 1)), np.linspace(-1, 1, 999)[:, None])[1].max()
        assert scanned - 1e-6 <= most <= scanned + 0.02


@pytest.mark.parametrize(("method", "updates"), [("blocks", 10_000), ("sweeps", 300_000)])
def test_the_reference_values_are_enclosed(reference, method, updates):
    states, actions, q, _ = reference("cart")
    lower, upper = learn(cart(), method, updates=updates).controller.action_values(states, actions)
    assert np.all((lower <= q) & (q <= upper))


@pytest.mark.parametrize(("method", "options"), RUNS)
def test_a_slope_that_is_far_too_small_inverts_the_bounds(method, options):
    with pytest.warns(InversionWarning, match=r"inversion at z = .* slope bound"):
        result = learn(cart(0.5), method, slopes=[0.3, 0.6, 0.2], **options)
    assert result.stop is Stop.INVERTED
    assert result.controller.standing is Standing.BEST_EFFORT
    assert result.controller.verify()
    assert result.controller.query([0, 0]).upper[0] == np.inf


def test_slopes_for_each_region_narrow_the_bounds():
    # Every state is its own successor, so Q* is twice the reward, and is flat below 0.75.
    problem = BlackBox("ramp", *UNIT, 0.5, lambda s, a: (s, np.maximum(s[:, 0] - 0.75, 0)), (0, 0.25), vectorized=True)
    everywhere, regional = (
        learn(problem, "sweeps", updates=500, slopes=slopes) for slopes in ([2, 0], [[0, 0], [0, 0], [0, 0], [2, 0]])
    )
    states = problem.states.sample(1000)
    (lower, upper), exact = regional.controller.action_values(states, states), 2 * np.maximum(states[:, 0] - 0.75, 0)
    assert np.all((lower <= exact) & (exact <= upper))
    assert regional.mean_width < 0.6 * everywhere.mean_width


def test_blocks_bring_the_cart_near_zero():
    assert cart_experiment(0.6, 60_000).rest[0] < 0.2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"function": lambda s, a: (np.random.default_rng().random(1), 0.0)}, "stochastic"),
        ({"function": lambda s, a: (s, 2.0)}, "reward is 2, outside"),
        ({"function": lambda s, a: (s * np.nan, 0.0)}, "not finite"),
        ({"function": lambda s, a: (s, np.nan if s[0] == 0 else 0.0)}, "at s = 0, .* not finite"),
        ({"function": lambda s, a: ([0, 0], 0.0)}, "shape"),
        ({"slopes": None}, "Give slopes for s, a"),
        ({"slopes": [1, 1, 1]}, "shape"),
        ({"slopes": [1, -1]}, "negative"),
        ({"rewards": (1, 0)}, "range of rewards"),
    ],
)
def test_a_bad_black_box_is_refused(changes, words):
    good = BlackBox("box", *UNIT, 0.5, lambda s, a: (s, 0.0), (0, 1), [1, 1])
    with pytest.raises(InputError, match=words):
        learn(replace(good, **changes), "blocks", updates=10)


def test_the_adapter_steps_gymnasiums_pendulum_as_our_model_does():
    limits = {"states": {"angle": (-np.pi, np.pi), "rate": (-8, 8)}, "periodic": ["angle"]}
    environment = pytest.importorskip("gymnasium").make("Pendulum-v1")
    problem = from_gymnasium(environment, discount=0.3, rewards=(-16.3, 0), slopes=[12, 3, 0.3], **limits)
    states, actions = problem.states.sample(200), problem.actions.sample(200, 1)
    for theirs, ours in zip(problem.step(states, actions), pendulum().step(states, actions), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-12)
    result = learn(problem, "blocks", updates=1000)
    assert result.mean_width < 0.6 * result.history[0, 1]


def test_the_frozen_lake_is_solved_unless_it_is_slippery():
    make = pytest.importorskip("gymnasium").make
    firm, slippery = (
        from_gymnasium(make("FrozenLake-v1", is_slippery=slips), discount=0.9, rewards=(0, 1))
        for slips in (False, True)
    )
    assert learn(firm).controller.query([0]).lower[0] == pytest.approx(0.9**5)  # The goal is six moves away.
    with pytest.raises(InputError, match="FrozenLake-v1: it is stochastic"):
        learn(slippery)
