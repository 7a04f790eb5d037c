"""Fleet files, and the banks and problems that they give."""

from dataclasses import replace

import numpy as np
import pytest

from intervalq.models.actuators import HALF_STEPS, drive, settled
from intervalq.models.body import body_of
from intervalq.models.dynamics import GAINS, advance
from intervalq.models.errors import InputError
from intervalq.models.failures import KINDS, damage
from intervalq.models.fleet import read_fleet


def fleet(tmp_path, failures, head="[conditions.approach]"):
    (tmp_path / "fleet.toml").write_text(f'aircraft = "b747"\n{head}\n[failures]\n{failures}')
    return read_fleet(tmp_path / "fleet.toml")


def test_the_library_has_forty_different_failures_at_each_condition_and_every_kind_of_damage():
    for condition in read_fleet("b747").conditions[:2]:
        damaged = [damage(condition.airframe, failure) for failure in condition.failures[1:]]
        assert len({(a.table.tobytes(), a.effectors) for a in damaged}) >= 40
        kinds = {effect.kind for failure in condition.failures for effect in failure.effects}
        assert {kind for kind in KINDS if not kind.startswith(("sensor", "change"))} <= kinds


def test_a_sweep_is_named_by_severity_and_covers_the_gaps(tmp_path):
    failures = (
        fleet(tmp_path, 'jam = { kind = "jam", surface = "rudder", angle_deg = [4, -2, 0] }').conditions[0].failures
    )
    assert [(f.name, f.least, f.most) for f in failures[1:]] == [("jam:-2", -2, -1), ("jam:0", -1, 2), ("jam:4", 2, 4)]


def test_units_are_converted_at_the_edge(tmp_path):
    condition = fleet(tmp_path, "", "[conditions.approach]\naltitude_ft = 0\nequivalent_airspeed_kt = 180").conditions[
        0
    ]
    assert condition.airspeed == pytest.approx(92.6)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ('{ kind = "jamm", surface = "rudder" }', 'Did you mean "jam"'),
        ('{ kind = "jam", surface = "ruder" }', 'Did you mean "rudder"'),
        ('{ kind = "jam", surface = "rudder", angle_deg = 30 }', "moves from -25 to 25 deg"),
        ('{ kind = "jam", surface = "rudder", angle = 3 }', "has no unit"),
        ('{ kind = "jam", surface = "rudder", loss = 0.5 }', '"loss" means nothing'),
        ('{ kind = "effectiveness", surface = "rudder" }', 'needs "loss"'),
        ('{ kind = "effectiveness", surface = "rudder", loss = 50 }', "from 0 to 1"),
        ('{ kind = "fin", loss = nan }', "finite"),
        ('{ kind = "engine-out", engines = [5] }', 'no "engine5"'),
        ('{ kind = "fin", conditions = ["aproach"] }', 'Did you mean "approach"'),
        ('{ kind = "fin", with = [{ kind = "icing", severity = [0.5, 1] }] }', "only the first effect"),
    ],
)
def test_a_bad_failure_gets_one_clear_message(tmp_path, failure, message):
    with pytest.raises(InputError, match=message) as error:
        fleet(tmp_path, f"mine = {failure}")
    assert "fleet.toml" in str(error.value)
    assert "mine" in str(error.value)


def test_signatures_say_what_was_done_to_the_aircraft(flight_database):
    bank = flight_database.banks["approach"]
    found = dict(zip(bank.names, bank.signatures, strict=True))
    expected = np.zeros(len(bank.parameters))
    expected[bank.parameters.index("aileron")] = -2
    assert found["aileron-reversal"] == pytest.approx(expected, abs=1e-6)
    jam = dict(zip(bank.parameters, found["rudder-jam:5"], strict=True))
    assert (jam["rudder"], jam["CY"]) == pytest.approx((-1, 0.175 * np.radians(5)), rel=1e-3)


@pytest.mark.parametrize("name", ["healthy", "rudder-jam:0"])
def test_the_lateral_problem_predicts_the_nonlinear_aircraft_with_its_real_actuators(flight_database, name):
    bank = flight_database.banks["approach"]
    scenario = bank.scenarios[bank.names.index(name)]
    problem = flight_database.controllers[scenario.controllers["lateral"]].problem
    true, axis = damage(bank.airframe, scenario.failure), scenario.axes["lateral"]
    x, linear = np.array(scenario.trim.state), np.zeros(len(problem.A))
    actuators = settled(true, scenario.trim.commands, bank.dt)
    for _ in range(20):
        action = np.array([0.005, 0.002 if name == "healthy" else 0.02])
        linear = problem.A @ linear + problem.B @ action
        commands = scenario.trim.commands + np.where(axis.orders == 1, linear[4:6], action) @ axis.patterns
        drive(actuators, commands, bank.dt)
        advance(body_of(true), x, actuators.path, np.zeros((HALF_STEPS + 1, 3)), np.zeros(GAINS + 8), bank.dt)
    assert x[4:8] == pytest.approx(linear[:4], abs=0.02 * np.abs(linear[:4]).max())


def test_the_axes_may_not_share_out_more_thrust_than_there_is(flight_database):
    bank = flight_database.banks["approach"]
    problems = {name: controller.problem for name, controller in flight_database.controllers.items()}
    assert bank.verify(problems) == []
    greedy = problems["approach/rudder-jam:0/longitudinal"]
    problems[greedy.name] = replace(greedy, actions=replace(greedy.actions, low=1.1 * greedy.actions.low))
    assert "rudder-jam:0: the axes' shares exceed the travel of engine1" in "".join(bank.verify(problems))


def test_a_change_adds_to_a_derivative_or_an_effectiveness(tmp_path):
    weaker = '{ kind = "change", parameter = "rudder", by = -0.4 }'
    text = f'odd = {{ kind = "change", parameter = "Cnb", by = -0.1, with = [{weaker}] }}'
    condition = fleet(tmp_path, text).conditions[0]
    changed = damage(condition.airframe, condition.failures[1])
    assert np.unique((changed.table - condition.airframe.table).round(9)).tolist() == [-0.1, 0]
    assert changed.effectors[2].authority == pytest.approx(0.6)
    with pytest.raises(InputError, match='there is no "Cnbeta"'):
        fleet(tmp_path, text.replace("Cnb", "Cnbeta"))
