"""Controls and thrust in the wrong unit are refused, right ones never are, and a propeller's drag is not guessed."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

from intervalq.models import airframe as af
from intervalq.models.aircraft import read_aircraft, read_configurations
from intervalq.models.dynamics import evaluate
from intervalq.models.errors import InputError
from intervalq.models.failures import damage
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml
from intervalq.models.fleet import FleetFile, build_fleet, read_fleet
from intervalq.models.linearize import linearize
from intervalq.models.trim import trim

CASES = Path(__file__).parent / "cases"
PROPELLER = CASES / "propeller-drag"


def times(control, factor):
    return {name: value * factor for name, value in control.items()}


def uav():
    tables = read_toml(CASES / "controls-per-degree" / "aircraft.toml")
    cruise = tables["configurations"]["cruise"]
    cruise["controls"] = {name: times(control, 180 / math.pi) for name, control in cruise["controls"].items()}
    return tables


def right_aircraft():
    return [uav(), *(read_toml(builtin("aircraft")[name]) for name in ("b747", "citation"))]


def test_controls_as_avl_prints_them_are_refused():
    with pytest.raises(InputError, match=r"aileron gives a Cl of -0\.0049.*per degree, it is -0\.28"):
        read_aircraft(CASES / "controls-per-degree" / "aircraft.toml")
    airframe = read_aircraft(uav())["cruise"]
    assert airframe.derivatives(airframe.alpha)[af.PITCHING, af.BY_SURFACE + 1] == pytest.approx(-1.19, abs=0.005)


@pytest.mark.parametrize("tables", right_aircraft(), ids=lambda tables: tables["name"])
def test_any_one_surface_per_degree_and_thrust_in_kilonewtons_are_refused(tables):
    for name, configuration in tables["configurations"].items():
        for surface, control in configuration["controls"].items():
            wrong = configuration | {"controls": configuration["controls"] | {surface: times(control, math.pi / 180)}}
            with pytest.raises(InputError, match=f"{surface} gives .* per degree"):
                read_aircraft(tables | {"configurations": {name: wrong}})
        wrong = {key: value / 1000 if key.startswith("thrust") else value for key, value in configuration.items()}
        with pytest.raises(InputError, match="not kN"):
            read_aircraft(tables | {"configurations": {name: wrong}})


@pytest.mark.parametrize("mass", [1, 30, 1000, 400_000])
def test_a_right_aircraft_is_taken_at_any_size(mass):
    tables = uav()
    cruise = tables["configurations"]["cruise"]
    length = (mass / cruise["mass_kg"]) ** (1 / 3)
    powers = {"kg": 3, "N": 3, "kgm2": 5, "mps": 0.5, "m2": 2, "m": 1}
    for table in cruise, tables["geometry"]:
        for key in table.keys() - {"altitude_m", "derivatives", "controls"}:
            table[key] *= length ** powers.get(key.rpartition("_")[2], 0)
    assert read_aircraft(tables)["cruise"].mass == pytest.approx(mass)


def test_the_747_s_weak_ailerons_may_be_four_panels_with_two_locked_out():
    tables = read_toml(builtin("aircraft")["b747"])
    shares = {"a": 0.3, "b": 0.3, "c": 0, "d": 0}
    tables["surfaces"] |= dict.fromkeys(shares, tables["surfaces"].pop("aileron"))
    cruise = tables["configurations"]["cruise"]
    aileron = cruise["controls"].pop("aileron")
    cruise["controls"] |= {name: times(aileron, share) for name, share in shares.items()}
    assert read_aircraft(tables | {"configurations": {"cruise": cruise}})["cruise"].surface_count == 7


def propeller(**changes):
    tables = read_toml(PROPELLER / "aircraft.toml")
    tables["configurations"]["cruise"] |= changes
    return tables


def test_a_model_s_input_with_the_wrong_unit_is_refused():
    tables = propeller(thrust_each_N=37)
    inputs = tables["configurations"]["cruise"]["model"][0]["inputs"]
    inputs[:] = "elevator_deg", "throttle"
    with pytest.raises(InputError, match=r"elevator gives a Cm of -5\d.*Check _rad and _deg"):
        read_aircraft(tables, PROPELLER)
    inputs[:] = "elevator_rad", "thrust_N"
    with pytest.raises(InputError, match="times the weight"):
        read_aircraft(tables, PROPELLER)


def drag(airframe):
    return airframe.derivatives(airframe.alpha)[af.DRAG, af.BY_ONE]


@pytest.mark.parametrize(("given", "expected"), [({"trim_CD": 0.049}, 0.049), ({"trim_CD": 0.4}, 0.4), ({}, 0.0517)])
def test_a_propeller_s_drag_is_given_or_assumed_and_the_motion_stays_the_model_s(given, expected):
    airframe = read_aircraft(propeller(**given), PROPELLER)["cruise"]
    assert drag(airframe) == pytest.approx(expected, rel=0.005)
    steady, matrices = trim(airframe, airframe.altitude, airframe.airspeed), loadmat(PROPELLER / "model.mat")
    found = linearize(airframe, steady)
    ours, theirs = (np.sort_complex(np.linalg.eigvals(A[:4, :4])) for A in (found.A, matrices["A_lon"]))
    np.testing.assert_allclose(ours, theirs, rtol=0.005)
    at_full_throttle = matrices["B_lon"][0, 1] * math.cos(airframe.alpha) * (1 - 0.677)
    assert found.B[af.SPEED, -1] * (1 - steady.commands[-1]) == pytest.approx(at_full_throttle, rel=0.005)


@pytest.mark.parametrize(
    ("thrust", "given"),
    [(lambda throttle: throttle**2, {}), (lambda throttle: 1.5 * throttle**2 - 0.5, {"trim_CD": 0.09})],
    ids=["square", "braking"],
)
def test_a_function_with_a_propeller_has_its_true_drag_and_thrust(thrust, given):
    tables = uav()
    true, cruise = read_aircraft(tables)["cruise"], tables["configurations"]["cruise"]
    del cruise["derivatives"], cruise["controls"]
    states = ["speed_mps", "alpha_rad", "q_radps", "pitch_rad", "beta_rad", "p_radps", "r_radps", "bank_rad", "h_m"]
    cruise |= given | {
        "model": {"states": states, "inputs": ["aileron_rad", "elevator_rad", "rudder_rad", "throttle_pct"]}
    }
    aircraft = read_configurations(
        tables, model=lambda x, u: evaluate(true, x, np.array([*u[:3], thrust(u[3] / 100)]))[:9]
    )["cruise"]
    assert drag(aircraft.airframe) == pytest.approx(0.09, rel=0.03)
    assert aircraft.airframe.jets[0, 0] == pytest.approx(45, rel=0.02)
    x = np.array([21, 0.04, 0, 0.04, 0, 0, 0, 0, 50, 0, 0, 0])
    for commands in np.outer([0, 0.5, 1], [0, 0, 0, 1]):
        assert aircraft.function(x, commands)[af.SPEED] == pytest.approx(
            evaluate(true, x, commands)[af.SPEED], abs=0.02
        )


def test_a_motor_failure_asks_for_the_drag_and_then_glides_at_lift_over_drag():
    with pytest.raises(InputError, match=r"motor-out.*Add trim_CD"):
        read_fleet(PROPELLER / "fleet.toml")
    settings = FleetFile.model_validate(read_toml(PROPELLER / "fleet.toml"))
    (cruise,) = build_fleet(settings, read_aircraft(propeller(trim_CD=0.049), PROPELLER)).conditions
    glider = damage(cruise.airframe, cruise.failures[1])
    usual = trim(cruise.airframe, cruise.altitude, cruise.airspeed)
    assert trim(glider, cruise.altitude, cruise.airspeed, usual).path == pytest.approx(-0.049 / 0.517, rel=0.06)
