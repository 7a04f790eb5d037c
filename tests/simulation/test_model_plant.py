"""The plants that fly an aircraft's own function, or JSBSim."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from intervalq.models.aircraft import read_configurations
from intervalq.models.design.banks import design
from intervalq.models.errors import InputError
from intervalq.models.fleet import read_fleet
from intervalq.simulation.loop import plant_maker, simulate
from intervalq.simulation.trial import Strike, Trial, find_failure


def bank_of(fleet):
    whole = read_fleet(fleet)
    (bank,) = design(replace(whole, conditions=whole.conditions[:1], airframes=()))[0].values()
    return bank


def flown(plant, bank, failure, seconds, gust_sigma):
    trial = Trial(bank.name, (Strike(0.4, find_failure(bank, failure)),), gust_sigma=gust_sigma, model_error=0)
    frames = round(seconds / bank.dt)
    aircraft = plant_maker(plant)(bank, trial, frames + 20)
    for time in bank.dt * np.arange(frames):
        aircraft.step(aircraft.commands + np.pad([0.02, 0, 0.02], (0, len(aircraft.commands) - 3)) * np.sin(time), time)
    return aircraft


def test_the_f16_flies_its_own_function_unless_told_otherwise():
    bank, function = bank_of("f16"), read_configurations("f16")["unstable"].function
    plant = flown(None, bank, "healthy", 0, 0.0)
    assert "function" in plant.name and "table" in flown("table", bank, "healthy", 0, 0.0).name
    plant.state[1:8] += [0.2, 0.3, 0.1, 0.15, 0.5, -0.2, 0.4]  # Far from where the table is exact.
    exact = solve_ivp(lambda t, x: function(x, plant.commands), (0, 1), plant.state.copy(), rtol=1e-9).y[:, -1]
    for frame in range(20):
        plant.step(plant.commands, frame * bank.dt)
    np.testing.assert_allclose(plant.state, exact, atol=2e-3)

    own, table = (flown(name, bank, "right-wing-damage", 2, 2.0).truth() for name in (None, "table"))
    assert own[7] > 0.1
    np.testing.assert_allclose(own[1:8], table[1:8], atol=0.01)


@pytest.fixture(scope="module")
def jsbsim_bank():
    pytest.importorskip("jsbsim")
    return bank_of("jsbsim")


@pytest.mark.parametrize("failure", ["healthy", "right-wing-damage", "fin-loss", "engine-1-out", "rudder-jam:5"])
def test_jsbsim_and_our_equations_agree_in_gusts(jsbsim_bank, failure):
    theirs, ours = (flown(plant, jsbsim_bank, failure, 5, 2.0).truth() for plant in ("jsbsim", "table"))
    np.testing.assert_allclose(theirs[1:8], ours[1:8], atol=0.002, rtol=0.05)
    np.testing.assert_allclose(theirs[[0, 8, 9, 10, 11]], ours[[0, 8, 9, 10, 11]], atol=0.3, rtol=0.005)


def test_jsbsim_opens_no_socket_and_writes_no_file(jsbsim_bank, tmp_path, monkeypatch):
    process = pytest.importorskip("psutil").Process()
    monkeypatch.chdir(tmp_path)
    before = process.net_connections()
    plant = flown("jsbsim", jsbsim_bank, "healthy", 1, 0.0)
    assert plant.name == "JSBSim's B747" and set(process.net_connections()) <= set(before)
    assert not list(tmp_path.iterdir())


def test_a_bank_is_not_flown_on_another_aircraft(flight_database):
    with pytest.raises(InputError, match='Synthesize a fleet with aircraft = "f16"'):
        simulate(flight_database, plant="f16")
