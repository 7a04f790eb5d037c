"""The F-16 against the results that Stevens, Lewis and Johnson publish for it."""

import math
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import fsolve

from intervalq.models.aircraft import read_aircraft
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml
from intervalq.models.fleet import read_fleet
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import trim

FILE = builtin("aircraft")["f16"]
REFERENCE = Path(__file__).parents[3] / "shared" / "data" / "f16" / "reference.toml"


@pytest.fixture(scope="module")
def book():
    if not REFERENCE.exists():
        pytest.skip("the book's results are not here")
    return tomllib.loads(REFERENCE.read_text())


@pytest.fixture(scope="module")
def model():
    return runpy.run_path(str(FILE.with_suffix("") / "model.py"))


def at_sea_level(speed, cg):
    """The shipped aircraft file, through the public route, at one of the book's conditions."""
    tables = read_toml(FILE)
    tables["configurations"]["unstable"] |= {"altitude_ft": 0, "true_airspeed_fps": speed, "stall_alpha_deg": 45}
    tables["configurations"]["unstable"]["model"]["arguments"]["cg"] = cg
    airframe = read_aircraft(tables, FILE.parent)["unstable"]
    return airframe, trim(airframe, 0.0, airframe.airspeed)


def test_the_state_rates_are_the_book_s(book, model):
    check = book["derivative_check"]
    *state, power = check["state"]
    throttle, *surfaces = check["input"]
    rates = model["rates"](np.array(state), np.array([power, *surfaces]), check["xcg"])
    assert [*rates, model["power_rate"](power, throttle)] == pytest.approx(check["state_rate"], rel=1e-3)


def test_the_function_s_level_trims_are_the_book_s(book, model):
    for speed, throttle, alpha, elevator in book["level_trim"]["rows"]:

        def unbalanced(z, speed=speed):
            x = np.array([speed, math.radians(z[1]), 0, 0, math.radians(z[1]), *[0] * 7])
            return np.take(model["rates"](x, np.array([model["commanded_power"](z[0]), z[2], 0, 0])), [0, 1, 7])

        found = fsolve(unbalanced, [throttle + 0.02, alpha - 0.5, elevator + 0.3])
        assert np.all(np.abs(found - [throttle, alpha, elevator]) < [0.001, 0.06, 0.06]), speed


def test_the_function_s_turn_and_pull_up_are_the_book_s(book, model):
    for cg, turn, pull, *published in book["trim_502"]["rows"]:

        def unbalanced(z, cg=cg, turn=turn, pull=pull):
            alpha, beta, throttle, elevator, aileron, rudder, bank, pitch = z
            p, q, r = turn * np.array([-math.sin(pitch), *(math.cos(pitch) * f(bank) for f in (math.sin, math.cos))])
            x = np.array([502, alpha, beta, bank, pitch, 0, p, q + pull, r, 0, 0, 0])
            rates = model["rates"](x, np.array([model["commanded_power"](throttle), elevator, aileron, rudder]), cg)
            u, w = (502 * math.cos(beta) * f(alpha) for f in (math.cos, math.sin))
            coordinated = p * w - r * u + 32.17 * math.cos(pitch) * math.sin(bank)
            return [*np.take(rates, [0, 1, 2, 6, 7, 8, 11]), coordinated]

        found = fsolve(unbalanced, [0.1, 0, 0.8 if turn or pull else 0.2, -3, 0, 0, 1.3 if turn else 0, 0.05])
        assert np.all(np.abs(found[:6] - published) < [2e-4, 1e-4, 0.001, 0.01, 0.002, 0.005]), (cg, turn, pull)


@pytest.mark.parametrize("row", [4, 6, 10, 13])
def test_the_table_s_level_trims_are_the_book_s(book, model, row):
    speed, throttle, alpha, elevator = book["level_trim"]["rows"][row]
    _, steady = at_sea_level(speed, book["level_trim"]["xcg"])
    # The table's knots are half a degree apart, and cut the corners of the book's.
    assert math.degrees(steady.state[1]) == pytest.approx(alpha, abs=0.1)
    assert math.degrees(steady.commands[1]) == pytest.approx(elevator, abs=0.02)
    assert 100 * steady.commands[3] == pytest.approx(model["commanded_power"](throttle), abs=0.1)


def test_the_table_s_modes_are_the_book_s(book):
    airframe, steady = at_sea_level(502, 0.30)
    found = modes(linearize(airframe, steady).A)
    assert len(found) == 5
    for name, root in found.items():
        assert root == pytest.approx(complex(*book["modes_502"][name]), rel=0.003, abs=1e-4), name


def test_the_fleet_is_unstable_and_has_over_a_dozen_failures():
    (condition,) = read_fleet("f16").conditions
    steady = trim(condition.airframe, condition.altitude, condition.airspeed)
    assert np.linalg.eigvals(linearize(condition.airframe, steady).A).real.max() > 0.5
    assert len({failure.family for failure in condition.failures[1:]}) >= 12
