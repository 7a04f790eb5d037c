"""The risk and the expected return, against simulations that share no code with their proofs."""

import json
import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from scipy.stats import norm

import intervalq
from intervalq.controllers.base import Standing
from intervalq.controllers.database import save
from intervalq.controllers.linear.outlook import Present, bound, new_outlook
from intervalq.controllers.linear.risk import Extended, tail

RUNS, STEPS = 400, 61


def noisy_problem(seed, correlation, strength=1.0, **more):
    random = np.random.default_rng(seed)
    n = int(random.integers(2, 4))
    A = random.normal(size=(n, n))
    A *= random.uniform(0.8, 1.1) / abs(np.linalg.eigvals(A)).max()
    noise = {"E": random.normal(size=(n, 2)), "sigma": [0.02 * strength] * 2, "correlation": [0, correlation]}
    given = intervalq.linear_problem(
        (A, random.normal(size=(n, 2))),
        dt=1.0,
        discrete=True,
        discount=0.85,
        states={f"x{i}": {"min": -1, "max": random.uniform(0.8, 1.5), "weight": 1} for i in range(n)},
        actions={name: {"min": -1, "max": 1, "weight": 0.3} for name in "uv"},
        noise=noise | {"risk": 0.1},
        **more,
    )
    return given, noise


@pytest.mark.parametrize("seed", range(6))
def test_on_random_plants_the_risk_and_the_expected_return_hold(seed):
    problem, noise = noisy_problem(seed, correlation=0.8 * (seed % 2))
    controller = intervalq.train(problem, experiments=40)
    assert controller.standing == Standing.CERTIFIED
    random, start = np.random.default_rng(seed), 0.3 * controller.hull.states[1:].mean(axis=0) + 0.02
    sigma, kept, policy = np.array(noise["sigma"]), np.array(noise["correlation"]), intervalq.Policy(controller)
    signals, left = np.zeros((RUNS, STEPS, len(problem.names))), 0
    for run in signals:
        policy.reset()
        x, w, inside = start, sigma * random.standard_normal(2), True
        for row, fresh in zip(run, sigma * np.sqrt(1 - kept**2) * random.standard_normal((STEPS, 2)), strict=True):
            u, covered = policy.step(x)
            row[:], inside = np.append(x, u), inside and covered
            x, w = problem.A @ x + problem.B @ u + noise["E"] @ w, kept * w + fresh
        left += not (inside and (problem.low < run).all() and (run < problem.high).all())

    spread = controller.tube.spread
    assert left / RUNS <= spread.risk <= 0.1
    observed = signals[:, 20:].std(axis=(0, 1)) / spread.deviations
    assert observed.min() > 0.7 and observed.max() < 1.04
    returns = -(signals**2 @ problem.weight) @ problem.discount ** np.arange(STEPS)
    answer, error = controller.query(start), 3 * returns.std() / math.sqrt(RUNS)
    assert answer.expected_lower[0] - error <= returns.mean() <= answer.expected_upper[0] + error
    assert answer.expected_upper[0] < answer.upper[0] and answer.expected_lower[0] > 1.3 * returns.mean()


@pytest.mark.parametrize("seed", range(6))
def test_a_step_s_risk_covers_the_chance_from_its_present_error(seed):
    random, dt = np.random.default_rng(seed), [1.0, 0.2][seed % 2]
    F, C, shocks = random.normal(size=(4, 4)), random.normal(size=(3, 4)), 0.1 * random.normal(size=(4, 4))
    F *= 0.93 / abs(np.linalg.eigvals(F)).max()
    errors, touched, steps = np.tile(random.normal(size=4) / 4, (20_000, 1)), np.zeros(20_000, bool), round(60 / dt)
    outlook = new_outlook(Extended(F, C), dt, [np.arange(4)])

    mean, X, moments = errors[0], np.zeros((4, 4)), []
    for _ in range(steps + 1):
        moments.append((C @ mean, np.sqrt((C @ X * C).sum(axis=1) + 0.01)))
        mean, X = F @ mean, F @ X @ F.T + shocks @ shocks.T
    means, sizes = np.transpose(moments, (1, 0, 2))
    below, above = 4.2 * sizes[-1], 4.6 * sizes[-1]
    claimed = bound(
        outlook, Present(errors[0], (shocks @ shocks.T)[*outlook.pairs.T], np.full(3, 0.01), below, above, np.ones(3))
    )
    exact = (norm.sf((below + means) / sizes) + norm.sf((above - means) / sizes)).sum()
    assert exact <= claimed <= 3 * exact

    for _ in range(min(steps, 60) + 1):
        signals = errors @ C.T + 0.1 * random.standard_normal((len(errors), 3))
        touched |= ((signals <= -below) | (signals >= above)).any(axis=1)
        errors = errors @ F.T + random.standard_normal(errors.shape) @ shocks.T
    assert 0 < touched.mean() <= claimed + 3 * math.sqrt(claimed / len(errors))


def test_the_tail_is_never_below_the_true_chance():
    for z in np.geomspace(0.01, 60, 200):
        assert mpmath.ncdf(-z) <= tail(3 * z, 3.0) <= 1
    assert tail(0.0, 1.0) == tail(-1.0, 0.0) == tail(math.nan, 1.0) == tail(1.0, math.nan) == 1


@pytest.fixture(scope="module")
def mixed():
    """Bounded and random disturbances together."""
    problem = noisy_problem(1, 0.8, disturbance={"E": [[1], [0]], "bound": [0.01]})[0]
    return intervalq.train(problem, experiments=10)


def noise(**changes):
    return lambda c: replace(c, problem=replace(c.problem, noise=_changed(c.problem.noise, changes)))


def sources(**changes):
    return noise(sources=lambda old: _changed(old, changes))


def spread(**changes):
    return lambda c: replace(c, tube=replace(c.tube, spread=_changed(c.tube.spread, changes)))


def _changed(old, changes):
    return replace(old, **{name: change(getattr(old, name)) for name, change in changes.items()})


CHANGES = {
    "shocks": (noise(shocks=lambda old: 1.001 * old), 13),
    "error": (noise(error=lambda old: np.full((len(old), 1), 0.01)), 13),
    "stated risk": (noise(risk=lambda old: old / 100), 4),
    "spared": (noise(spared=lambda old: old + 1), 0),
    "E": (sources(E=lambda old: 1.01 * old), 13),
    "correlation": (sources(correlation=lambda old: old + 0.01), 13),
    "felt": (sources(felt=lambda old: old + 1), 13),
    "deviations": (spread(deviations=lambda old: 0.999 * old), 13),
    "less margin": (spread(margin=lambda old: 0.999 * old), 14),
    "more margin": (spread(margin=lambda old: 1.5 * old), 2),
    "risk": (spread(risk=lambda old: 0.999 * old), 14),
    "no spread": (lambda c: replace(c, tube=replace(c.tube, spread=None)), 0),
    "no noise": (lambda c: replace(c, problem=replace(c.problem, noise=None)), 0),
}


@pytest.mark.parametrize("case", CHANGES)
def test_verify_rejects_each_change_with_the_checksums_redone(mixed, tmp_path, case):
    change, inequality = CHANGES[case]
    assert mixed.standing == Standing.CERTIFIED and not save(tmp_path / "a.h5", {"c": mixed}).verify()[0].faults
    (verdict,) = save(tmp_path / "b.h5", {"c": change(mixed)}).verify()
    assert any(fault.startswith(f"({inequality})") for fault in verdict.faults)


def test_too_much_noise_is_not_certified():
    controller = intervalq.train(noisy_problem(1, 0.8, strength=30)[0], experiments=5)
    assert controller.standing == Standing.BEST_EFFORT and controller.summary()["risk"] == 1


def test_a_noise_table_of_the_wrong_shape_names_its_field():
    with pytest.raises(intervalq.InputError, match=r"noise\.correlation: the row has 1 numbers, but needs 2"):
        intervalq.linear_problem(
            ([[0]], [[1]]),
            dt=0.1,
            discount=0.9,
            states={"x": {"min": -1, "max": 1, "weight": 1}},
            actions={"u": {"min": -1, "max": 1, "weight": 1}},
            noise={"E": [[1, 1]], "sigma": [0.1, 0.1], "correlation": [0.5]},
        )


def test_query_gives_the_expected_return(mixed, command, tmp_path):
    (tmp_path / "states.csv").write_text("x0,x1\n0.1,0\n")
    database = save(tmp_path / "a.h5", {"c": mixed})
    (row,) = json.loads(command("query", database.path, "--states", tmp_path / "states.csv", "--json").stdout)
    assert row["expected_lower"] < row["expected_upper"] < row["upper"] and list(row["action"]) == ["u", "v"]
