"""Logs as people bring them. Those in `cases` are simulated flights of a small aircraft whose derivatives are known."""

import json
from pathlib import Path

import numpy as np
import pytest

from intervalq.identification.identify import identify
from intervalq.identification.logs import read_log
from intervalq.models.errors import InputError

RECORDING = Path(__file__).parents[3] / "shared" / "data" / "flight" / "citation" / "A_dutch_roll.csv"
PX4_MAP = """
time_us = "timestamp"
p_radps = "xyz[0]"
q_radps = "xyz[1]"
r_radps = "xyz[2]"
aileron_command_pwm = "output[0]"
elevator_command_pwm = "output[1]"
rudder_command_deg = { column = "output[2]", scale = 0.044, offset = -66 }
"""


def columns_of(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def assert_finds(parameters, **truths):
    for name, true in truths.items():
        assert abs(parameters[name].value - true) < 2 * parameters[name].sigma + 5e-4, name


@pytest.mark.parametrize("lacking", [(), ("bank", "pitch")])
def test_a_reversed_yaw_gyro_is_blamed_and_not_the_rudder(case, saved, uav, lacking):
    columns = columns_of(case("reversed_yaw_gyro.csv"))
    found = identify(saved({name: column for name, column in columns.items() if not name.startswith(lacking)}), uav)
    assert [note[:24] for note in found.notes if "reversed" in note] == ["The column r_radps (r) i"]
    assert_finds(found.parameters, Cnb=0.076, Cl_aileron=0.124, Cn_rudder=-0.054)
    assert found.parameters["Cnb"].sigma < 0.003


def test_clock_times_and_pipes_give_the_same_log(case, uav):
    clock, pipes = (read_log(case(name), uav) for name in ("clock_time.csv", "pipes.txt"))
    np.testing.assert_allclose(clock.time - 12 * 3600, pipes.time, atol=1e-9)
    for name in "airspeed", "p", "q", "r":
        np.testing.assert_allclose(clock.reading(name), pipes.reading(name), rtol=5e-4, atol=1e-5)
    assert identify(case("pipes.txt"), uav).excited == ()


def test_parked_rows_are_left_out(case, uav):
    found = identify(case("starts_on_ground.csv"), uav)
    assert found.airspeed == pytest.approx(21, abs=0.1) and "on the ground" in found.notes[0]
    assert found.modes["dutch_roll"] == pytest.approx(-0.908 + 4.93j, abs=0.04)


def test_px4_s_exported_files_are_one_flight(case, command, tmp_path):
    (tmp_path / "map.toml").write_text(PX4_MAP)
    files = [case(f"{name}.csv") for name in ("airspeed", "attitude", "rates", "servos")]
    run = command("identify", *files, "--aircraft", case("uav.toml"), "--columns", tmp_path / "map.toml", "--json")
    parameters = json.loads(run.stdout)["parameters"]
    assert parameters["Cl_aileron"]["sigma"] < 0.025
    for name, true in {"Cl_aileron": 0.124, "Cn_rudder": -0.054}.items():
        assert abs(parameters[name]["value"] - true) < 2 * parameters[name]["sigma"]


def test_shares_of_the_travel_do_not_pass_for_radians(case, uav):
    path = case("normalised_as_rad.csv")
    with pytest.raises(InputError, match=r"aileron_command_rad, elevator_command_rad, rudder_command_rad: .* _norm"):
        identify(path, uav)
    path.write_text(path.read_text().replace("command_rad", "command_norm"))
    assert_finds(identify(path, uav).parameters, Cl_aileron=0.124, Cn_rudder=-0.054)


def test_radians_do_not_pass_for_degrees(case, uav):
    with pytest.raises(InputError, match=r"aileron_rad has \d+ times the effect"):
        identify(case("reversed_yaw_gyro.csv"), uav, columns={"aileron_deg": "aileron_rad"})


@pytest.fixture(scope="module")
def recorded():
    if not RECORDING.exists():
        pytest.skip("the recordings are not here")
    return columns_of(RECORDING), identify(RECORDING, "citation")


@pytest.mark.parametrize(("rows", "value"), [([40, 90, 150], -999), (slice(60, 80), 0)])
def test_placeholders_in_a_real_log_leave_its_result(recorded, saved, rows, value):
    columns, clean = recorded
    speeds = columns["tas_mps"].copy()
    speeds[rows] = value
    found = identify(saved(columns | {"tas_mps": speeds}), "citation")
    assert found.modes["dutch_roll"] == pytest.approx(
        clean.modes["dutch_roll"], abs=abs(clean.mode_sigmas["dutch_roll"]) / 2
    )
    assert "tas_mps" in found.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "edit"), [("hp_m", "hp_m", (1 / 0.3048, 0)), ("an_g", "az_g", (1, 1)), ("an_g", "an_g", (1, 1))]
)
def test_feet_and_load_factors_in_a_real_log_are_named(recorded, saved, old, new, edit):
    columns = dict(recorded[0])
    columns[new] = edit[0] * columns.pop(old) + edit[1]
    with pytest.raises(InputError, match=f"{new} (is in ft|gives a downward)"):
        identify(saved(columns), "citation")


@pytest.mark.parametrize("form", ["{name} [{unit}]", "{name}"])
def test_a_real_log_with_its_units_written_out_is_the_clean_one(recorded, tmp_path, form):
    header, rest = RECORDING.read_text().split("\n", 1)
    parts = [label.replace("t_s", "Time_s").rpartition("_") for label in header.split(",")]
    units = [{"dps": "deg/s", "mps": "m/s"}.get(unit, unit) for _, _, unit in parts]
    lines = [",".join(form.format(name=name, unit=unit) for (name, _, _), unit in zip(parts, units, strict=True))]
    (tmp_path / "log.csv").write_text("\n".join([*lines, *[",".join(units)] * (form == "{name}"), rest]))
    assert identify(tmp_path / "log.csv", "citation").parameters == recorded[1].parameters
