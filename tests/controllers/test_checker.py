"""The checker must reject every change that makes a claim false, and its bounds must hold in exact arithmetic."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import lfilter

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.certificate import Hull
from intervalq.controllers.linear.responses import deviations, response, run_sizes
from intervalq.models.errors import InputError


def changed(whole, path, change):
    """A copy of a dataclass, with `change` applied to the field at the dotted `path`."""
    if not path:
        return change(whole)
    name, _, rest = path.partition(".")
    if name.isdigit():
        return (changed(whole[0], rest, change), *whole[1:])
    return replace(whole, **{name: changed(getattr(whole, name), rest, change)})


def at(index, change):
    def edit(array):
        array = array.copy()
        array[index] = change(array[index])
        return array

    return edit


def times(factor):
    return lambda value: value * factor


def test_an_honest_certificate_holds(robust_controller):
    assert robust_controller.standing == Standing.CERTIFIED
    assert robust_controller.verify() == []


@pytest.mark.parametrize(
    ("path", "change", "inequality"),
    [
        ("problem.A", at((1, 0), times(1 + 1e-6)), 7),
        ("problem.B", times(1 - 1e-6), 7),
        ("problem.discount", times(1.001), 9),
        ("problem.states.weight", at(0, times(1.001)), 9),
        ("problem.actions.weight", times(0.99), 9),
        ("problem.states.high", at(0, times(1 - 1e-6)), 3),
        ("problem.states.high", at(0, times(1.001)), 3),
        ("problem.actions.low", times(1 - 1e-6), 3),
        ("problem.estimation_error", times(1.5), 2),
        ("problem.disturbances.0.bound", times(1.2), 2),
        ("problem.disturbances.0.E", times(1.2), 2),
        ("problem.reserves.0.low", times(1.001), 3),
        ("problem.dt", times(np.nan), 0),
        ("problem.dt", times(np.inf), 0),
        ("problem.dt", times(0), 0),
        ("problem.dt", times(-1), 0),
        ("problem.discount", times(np.nan), 0),
        ("problem.states.weight", at(0, times(-1)), 0),
        ("problem.states.high", at(0, times(np.inf)), 0),
        ("problem.states.low", lambda low: low[:, None], 0),
        ("problem.states.units", lambda units: units[1:], 0),
        ("problem.estimation_error", times(-1), 0),
        ("problem.disturbances.0.bound", times(-1), 0),
        ("problem.disturbances.0.name", lambda _: "estimation error", 0),
        ("problem.reserves.0.low", times(-1), 0),
        ("quadratic.root", times(1e308), 0),
        ("tube.high", at(0, times(np.nan)), 3),
        ("tube.high", at(0, times(np.inf)), 3),
        ("tube.disturbance_scale", times(np.nan), 0),
        ("hull.costs", at(0, lambda _: 1e-9), 8),
        ("quadratic.P", at((0, 0), times(0.9999)), 9),
        ("quadratic.K", at((0, 1), times(1.001)), 9),
        ("quadratic.root", times(0.999), 9),
        ("quadratic.slack", times(0.1), 9),
        ("tube.gain", times(-1), 1),
        ("tube.gain", times(1.5), 2),
        ("tube.margin", at(3, times(0.8)), 2),
        ("tube.high", at(1, times(1.001)), 3),
        ("tube.low", at(3, times(0.999)), 5),
        ("tube.disturbance_scale", times(2), 2),
        ("tube.disturbance_scale", times(0.9), 4),
        ("tube.reserve_scale", times(0.9), 4),
        ("hull.states", at(-1, times(1 + 1e-6)), 7),
        ("hull.actions", at(-1, lambda u: u + 1e-7), 7),
        ("hull.costs", lambda costs: at(costs.argmax(), times(0.9999))(costs), 8),
        ("hull.costs", at(0, lambda _: -1.0), 8),
        ("hull.weights", at(-1, times(-1)), 6),
        ("hull.weights", times(1.001), 6),
        ("hull.successors", at(-1, lambda j: j - 2), 7),
        ("hull.successors", at(-1, lambda j: j + 1), 0),
        ("hull.successors", at(-1, lambda _: 10**6), 0),
        ("hull.starts", at(-1, lambda end: end - 1), 0),
        ("hull.states", at((-1, 0), lambda _: np.nan), 0),
        ("hull.states", at((1, 1), lambda _: 1e-13), 0),
        ("hull.states", lambda states: states[:-1], 0),
        ("planes.slopes", at(-1, times(1 + 1e-5)), 10),
        ("planes.offsets", at(-1, times(1 - 1e-5)), 10),
        ("planes.multipliers", at(-1, times(-1)), 10),
        ("planes.rows", at(-1, lambda row: row + 4), 10),
        ("planes.rows", at(-1, lambda _: -1), 0),
        ("planes.starts", at(1, lambda end: end - 1), 10),
        ("tolerated", lambda sizes: sizes | {"wind": 1.01 * sizes["wind"]}, 11),
        ("shares", lambda shares: shares | {"wind": 0.99 * shares["wind"]}, 11),
        ("standing", lambda _: Standing.CONDITIONAL, 4),
    ],
)
def test_a_false_claim_is_rejected_by_its_inequality(robust_controller, path, change, inequality):
    failed = changed(robust_controller, path, change).verify()
    assert any(line.startswith(f"({inequality}) ") for line in failed), failed


@pytest.mark.parametrize(
    ("path", "change", "inequality"),
    [
        ("problem.outputs.C", times(1.01), 5),
        ("problem.outputs.D", times(1.1), 5),
        ("problem.outputs.D", times(20), 2),
        ("problem.outputs.high", times(0.999), 3),
        ("problem.outputs.low", lambda _: np.array([-1e9]), 3),
        ("problem.states.high", at(0, lambda _: 1e9), 3),
        ("problem.states.weight", times(0), 12),
        ("scope", lambda _: None, 0),
        ("scope.units", at(0, times(3)), 0),
        ("scope.units", at(0, times(1 / 64)), 5),
        ("scope.units", at(0, times(1024)), 9),
        ("scope.observer", times(-1), 12),
        ("scope.observer", at((0, 3), lambda _: 1e-9), 12),
        ("scope.loss", times(0), 9),
        ("scope.loss", times(-1), 0),
        ("planes.multipliers", times(-1), 10),
    ],
)
def test_a_false_claim_on_outputs_or_open_signals_is_rejected(open_controller, path, change, inequality):
    assert open_controller.standing == Standing.CERTIFIED and open_controller.verify() == []
    failed = changed(open_controller, path, change).verify()
    assert any(line.startswith(f"({inequality}) ") for line in failed), failed


def test_a_hull_whose_origin_has_a_cost_is_rejected():
    from intervalq.models.problem import LinearProblem, Signals
    from intervalq.synthesis.linear import train

    one = np.ones(1)
    state, action = Signals(("x",), ("",), -one, one, one), Signals(("u",), ("",), -2 * one, 2 * one, one)
    honest = train(LinearProblem("scalar", 1.0, 0.95, state, action, np.eye(1), np.eye(1), 0 * one), experiments=1)
    known = honest.quadratic
    # The ends go to 0 at once, with no successors. The origin "stays" as the mean of two points that swap for ever.
    states, actions = np.array([[0, 0.9, -0.9, 0.95, -0.95]]).T, np.array([[0, -0.9, 0.9, -1.9, 1.9]]).T
    stage = 1.001 * ((actions - states @ known.K.T) @ known.root.T)[:, 0] ** 2
    swapping, nearly = stage[3] / (1 - 0.95), 1 - 1e-6
    states[3:] *= 2 / (1 + nearly)
    costs = np.array([swapping, stage[1], stage[2], swapping, swapping])
    starts, successors = np.int32([0, 2, 2, 2, 3, 4]), np.int32([6, 8, 8, 6])
    hull = Hull(states, actions, costs, starts, successors, nearly * np.array([0.5, 0.5, 1, 1]))
    assert replace(honest, hull=hull).verify() == ["(8) the origin must cost nothing"]


def test_the_observer_bounds_the_size_of_a_run_that_leaves_the_units(open_controller):
    proof = open_controller.natural
    problem, sizes = proof.problem, run_sizes(proof.problem, proof.scope.observer)
    # It coasts on from the corner of the units. Nothing limits a climb.
    state, action, flown = np.array([1.0, 1.0]), np.zeros(1), []
    for _ in range(2000):
        flown.append([*state, *action])
        state = problem.A @ state + problem.B @ action
    squares = problem.discount ** np.arange(len(flown)) @ np.square(flown)
    size, cost = np.sqrt((1 - problem.discount) * squares), squares @ problem.weight
    assert size[0] > 1 and (size <= sizes.fixed + sizes.growing * np.sqrt(cost)).all()


def test_a_false_certificate_answers_nothing(robust_controller):
    with pytest.raises(InputError, match=r"certificate fails: \(8\)"):
        changed(robust_controller, "hull.costs", times(0.5)).query(np.zeros(3))


def test_scaling_a_plane_with_its_whole_proof_is_rejected(robust_controller):
    for name in "slopes", "offsets", "multipliers":
        robust_controller = changed(robust_controller, f"planes.{name}", times(2))
    assert robust_controller.verify()[0].startswith("(10) ")


def test_a_statistical_standing_needs_its_margins(robust_controller):
    statistical = replace(robust_controller, standing=Standing.STATISTICAL)
    assert statistical.verify() == []
    assert changed(statistical, "problem.disturbances.0.sigma", times(10)).verify()[0].startswith("(4) ")


def test_the_worst_error_is_just_above_the_exact_series(robust_controller):
    problem, gain = robust_controller.problem, robust_controller.tube.gain
    exact = np.vectorize(Fraction)
    source = problem.disturbances[0]
    closed, outputs = exact(problem.A) + exact(problem.B) @ exact(gain), exact(np.vstack([np.eye(3), gain]))
    pushed, total = exact(source.E) * exact(source.bound), 0
    for _ in range(150):
        total, pushed = total + abs(outputs @ pushed).sum(axis=1), closed @ pushed
    bound = response(problem, gain).sources["wind"]
    assert (exact(bound) >= total).all() and bound == pytest.approx(total.astype(float), rel=1e-5)


def test_the_usual_response_is_that_of_a_long_simulation(robust_controller):
    problem, gain, random = robust_controller.problem, robust_controller.tube.gain, np.random.default_rng(0)
    source, steps = problem.disturbances[0], 40_000
    wind = [lfilter([(1 - rho**2) ** 0.5], [1, -rho], random.normal(size=steps)) for rho in source.correlation]
    noises = random.normal(size=(steps, 3)) * problem.estimation_error / 3.3
    error, seen = np.zeros(3), []
    for push, noise in zip(np.transpose(wind) * source.sigma @ source.E.T, noises, strict=True):
        action = gain @ (error + noise)
        seen.append([*error, *action])
        error = problem.A @ error + problem.B @ action + push
    assert deviations(problem, gain) == pytest.approx(3.3 * np.std(seen, axis=0), rel=0.05)


def test_checking_loads_no_learner_solver_or_compiler():
    code = "import sys, intervalq.controllers.linear.controller; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "intervalq.controllers.linear.checker" in loaded
    assert not {"numba", "scipy", "intervalq.synthesis", "intervalq.controllers.linear.planner"} & set(loaded)
