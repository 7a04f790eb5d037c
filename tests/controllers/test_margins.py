"""Stability margins, against python-control and against the nonlinear aircraft flown with its real filter."""

import math
import re
import sys
from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from intervalq import Autopilot, InputError, Policy, linear_problem, read_fleet, train
from intervalq.controllers.database import save
from intervalq.models.design.bank import AXES
from intervalq.models.design.banks import design
from intervalq.models.files.builtin import builtin
from intervalq.models.regulator import stabilizing_regulator
from intervalq.models.stability.margins import UNSTABLE, Stability
from intervalq.models.stability.weights import with_margins
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.trial import Trial
from intervalq.synthesis.linear.exposure import Exposure


def scalar(pole):
    limits = {"min": -1, "max": 1, "weight": 1}
    problem = linear_problem(([[0.0]], [[1.0]]), dt=0.1, discount=0.9, states={"x": limits}, actions={"u": limits})
    return Stability(replace(problem, A=np.array([[pole]]), B=np.eye(1)))


def test_an_integrator_has_its_textbook_margins():
    # The loop is k / (z - 1): it crosses over where 2 sin(w / 2) = k, with a lag of 90 degrees and half a frame.
    k, crossover = 0.5, 2 * math.asin(0.25)
    found, phase = scalar(1.0).margins(np.array([[-k]]))["design"]["u"], (math.pi - crossover) / 2
    assert (found.gain_up_db, found.gain_down_db) == (pytest.approx(20 * math.log10(2 / k)), math.inf)
    assert (found.phase_deg, found.crossover_rps) == pytest.approx((math.degrees(phase), crossover / 0.1), 1e-3)
    assert (found.delay_s, found.disk) == pytest.approx((0.1 * phase / crossover, 1.2), 1e-3)


def test_an_unstable_plant_needs_a_least_gain_and_an_unstable_loop_has_no_margins():
    assert scalar(1.2).margins(np.array([[-0.5]]))["design"]["u"].gain_down_db == pytest.approx(20 * math.log10(2.5))
    assert scalar(1.2).margins(np.array([[-0.1]]))["design"]["u"] is UNSTABLE


FLEET = """
aircraft = "lagging.toml"
latency_s = 0.13
probing = 0

[conditions.cruise]
"""


@pytest.fixture(scope="module")
def lagging(tmp_path_factory):
    """The 747 at cruise, with a lag in each surface and a latency that is no whole number of frames."""
    folder = tmp_path_factory.mktemp("margins")
    text, count = re.subn(r"(rate_dps = \d\d)", r"\1, lag_s = 0.12", builtin("aircraft")["b747"].read_text())
    assert count == 3
    (folder / "lagging.toml").write_text(text)
    (folder / "fleet.toml").write_text(FLEET)
    banks, problems = design(read_fleet(folder / "fleet.toml"))
    return save(folder / "b747.h5", {name: train(p, experiments=3) for name, p in problems.items()}, banks)


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("law", ["tube", "linear"])
def test_the_margins_are_python_controls(lagging, axis, law):
    control = pytest.importorskip("control")
    controller = lagging.controllers[f"cruise/healthy/{axis}"]
    dt, systems = controller.problem.dt, controller.systems(law)
    omega = np.geomspace(1e-4, 0.9999 * np.pi / dt, 1500)
    for name, actuators in controller.margins()[law].items():
        for actuator, ours in actuators.items():
            loop = systems.loops[name][actuator]
            response = loop.frequency_response(omega)
            _, phases, _, _, crossovers, _ = control.stability_margins(response, returnall=True)
            assert ours.phase_deg == pytest.approx(abs(phases).min(initial=np.inf), abs=0.1)
            assert ours.delay_s == pytest.approx((np.radians(phases % 360) / crossovers).min(initial=np.inf), 0.01)
            assert ours.disk == pytest.approx(control.disk_margins(loop, omega)[0], 0.01)
            for decibels in (each for each in (ours.gain_up_db, -ours.gain_down_db) if abs(each) < 40):
                closed = (control.feedback(10 ** (share * decibels / 20) * loop) for share in (0.99, 1.01))
                assert [abs(each.poles()).max() < 1 for each in closed] == [True, False]


def test_the_plant_and_the_gain_close_to_the_closed_loop(lagging, cart_controller, monkeypatch):
    control = pytest.importorskip("control")
    plant, gain, closed, _ = lagging.controllers["cruise/healthy/lateral"].systems()
    assert (plant.input_labels, gain.input_labels[:2]) == (["aileron_rate", "rudder_rate"], ["beta", "p"])
    np.testing.assert_allclose(control.feedback(plant, gain, sign=1)(0.9 + 0.3j), closed(0.9 + 0.3j))
    near = np.array([1e-3, -2e-3])
    assert cart_controller.systems("linear").gain.D @ near == pytest.approx(Policy(cart_controller).plan(near))
    with pytest.raises(InputError, match="no law"):
        cart_controller.systems("best")
    monkeypatch.setitem(sys.modules, "control", None)
    assert cart_controller.margins()["tube"]["design"]["force"].phase_deg > 0
    with pytest.raises(InputError, match="python-control"):
        cart_controller.systems()


def diverges(autopilot, pattern, delay):
    """Whether a small kick grows, once the actuators of one channel are late by so many seconds."""
    dt, kicked = autopilot.dt, 100.0  # By then the filter has settled.
    frames, part = divmod(delay / dt, 1)

    class Late(TablePlant):
        def __init__(self, *given):
            super().__init__(*given)
            self.past = deque([self.commands] * (int(frames) + 2), int(frames) + 2)

        def step(self, commands, time, levers=None):
            self.past.append(commands)
            late = np.where(pattern * (time > kicked), part * self.past[0] + (1 - part) * self.past[1], commands)
            super().step(late + 3e-4 * pattern * (kicked < time < kicked + 1), time, levers)

    trial = Trial("cruise", (), gust_sigma=0.0, model_error=0.0, noise=1e-4, seconds=kicked + 200)
    moves = np.diff(fly(autopilot, trial, "no-switching", Late).commands @ pattern)[round(kicked / dt) :]
    _, early, _, late = (quarter.std() for quarter in np.array_split(moves, 4))
    return late > min(early, 1e-3)  # A limit stops the growth somewhere beyond that.


@pytest.mark.parametrize("law", ["tube", "linear"])
def test_the_simulated_loop_goes_unstable_at_its_delay_margin(lagging, monkeypatch, law):
    # The filter would learn the delay and allow for it, and in the calm air that shows a small kick it would slow
    # down. So its latency is held at the declared one, and its noises at the design's. All else is as it flies.
    bank = lagging.banks["cruise"]
    tuning = bank.assumptions.tuning
    doubts = tuning.doubts._replace(
        latency=1e-9, latency_walk=0.0, first_weather=1.0, first_down_weather=tuning.doubts.first_down_gust**-2
    )
    held = tuning._replace(doubts=doubts, weather=tuning.weather._replace(least_frames=1e12, first_noise=1.0))
    autopilot = Autopilot(lagging, tuning=held)
    if law == "linear":
        monkeypatch.setattr("intervalq.onboard.tube.prepare", lambda *_: False)
    for name, axis in bank.scenarios[0].axes.items():
        found = lagging.controllers[f"cruise/healthy/{name}"].margins()[law]["flown"]
        for pattern, (actuator, margins) in zip(axis.patterns, found.items(), strict=True):
            if actuator != "thrust":  # Its margin is minutes long.
                ends = [diverges(autopilot, pattern, share * margins.delay_s) for share in (0.9, 1.15)]
                assert ends == [False, True], actuator


def test_synthesis_gives_the_required_margins_and_changes_no_more_than_it_must(lagging):
    for axis in AXES:
        controller = lagging.controllers[f"cruise/healthy/{axis}"]
        found = [m for loops in controller.margins().values() for loop in loops.values() for m in loop.values()]
        assert all(m.gain_db >= 6 and m.phase_deg >= 45 and m.delay_s >= 0.2 for m in found)
    problem = controller.problem
    assert with_margins(problem) is problem
    # A cheap rudder makes a loop that is too fast, and it is made just dear enough. The aileron is left alone.
    cheap = replace(problem, actions=replace(problem.actions, weight=problem.actions.weight * [1, 0.03]))
    dearer = with_margins(cheap)
    step = np.where(dearer.weight > cheap.weight, 1.2, 1.0)
    states, actions = np.split(dearer.weight / step, [len(problem.A)])
    barely = replace(
        problem, states=replace(problem.states, weight=states), actions=replace(problem.actions, weight=actions)
    )
    lacks = [Stability(p).shortfall(stabilizing_regulator(p).K).any() for p in (cheap, barely, dearer)]
    assert (lacks, dearer.actions.weight[0]) == ([True, True, False], cheap.actions.weight[0])
    unasked = train(replace(problem, loop=replace(problem.loop, required=None)), experiments=1)
    assert min(m.phase_deg for loop in unasked.margins()["tube"].values() for m in loop.values()) < 45


def test_the_penalty_has_the_gradient_of_its_value(lagging):
    controller = lagging.controllers["cruise/healthy/lateral"]
    gain, random = controller.tube.gain, np.random.default_rng(0)
    exposure = Exposure(Stability(controller.problem), gain)
    change, direction = 0.3 * gain, 1e-6 * gain * random.standard_normal(gain.shape)
    value, gradient = exposure.penalty(change)
    ahead, behind = (exposure.penalty(change + sign * direction)[0] for sign in (1, -1))
    assert value > 0
    assert (ahead - behind) / 2 == pytest.approx((gradient * direction).sum(), 1e-4)


@pytest.mark.parametrize("field", ["model", "correction", "allowance", "retrim", "lags", "latency", "required"])
def test_verify_refuses_a_loop_that_is_not_the_aircrafts(lagging, tmp_path, field):
    name = "cruise/healthy/lateral"
    controller = lagging.controllers[name]
    loop = controller.problem.loop
    loop = replace(loop, **{field: None if field == "required" else 0.9 * getattr(loop, field)})
    changed = {**lagging.controllers, name: replace(controller, problem=replace(controller.problem, loop=loop))}
    faults = [fault for row in save(tmp_path / "changed.h5", changed, lagging.banks).verify() for fault in row.faults]
    assert faults == ["cruise/healthy: its lateral problem does not have its aircraft's loop"]
