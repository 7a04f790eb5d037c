"""A log is checked against itself, and a column that is wrong is named."""

import numpy as np
import pytest

from intervalq.identification.logs import log_columns, read_log
from intervalq.models.aircraft import read_aircraft
from intervalq.models.errors import InputError

CITATION = read_aircraft("citation")["flown"]
G = 9.80665


def flown(fly, airframe=CITATION, seed=0, **settings):
    flight = fly(airframe, seed, **{"gusts": 0.0, "degrees": 5, "seconds": 60, "dt": 0.1} | settings)
    return log_columns(flight.time, flight.measurements, flight.commands, airframe.effector_names)


@pytest.fixture(scope="module")
def clean(fly):
    return flown(fly)


@pytest.mark.parametrize("seed", range(12))
def test_a_sound_log_is_left_as_it_is(fly, saved, uav, seed):
    airframe, seconds, dt = [(CITATION, 30, 0.1), (uav, 12, 0.04)][seed % 2]
    columns = flown(fly, airframe, seed, gusts=seed % 3, degrees=[0.3, 4][seed // 6], seconds=seconds, dt=dt)
    lacking = ("alpha", "beta") if seed % 4 < 2 else ()
    assert read_log(saved({k: v for k, v in columns.items() if not k.startswith(lacking)}), airframe).notes == ()


@pytest.mark.parametrize("gyro", "pqr")
def test_a_reversed_gyro_is_named_and_turned(clean, saved, gyro):
    path = saved(clean | {f"{gyro}_radps": -clean[f"{gyro}_radps"]})
    log = read_log(path, CITATION)
    np.testing.assert_allclose(log.reading(gyro), clean[f"{gyro}_radps"], atol=1e-7)
    assert len(log.notes) == 1 and f"{gyro}_radps ({gyro}) is reversed" in log.notes[0]
    with pytest.raises(InputError, match="Change its sign in the column map"):
        read_log(path, CITATION, {f"{gyro}_radps": {"column": f"{gyro}_radps", "sign": 1}})


@pytest.mark.parametrize(
    ("column", "factor", "message"),
    [
        ("altitude_m", 1 / 0.3048, "altitude_m is in ft, not m"),
        ("climb_rate_mps", 1 / 0.3048, "climb_rate_mps is in fps, not mps"),
        ("climb_rate_mps", -1, "climb_rate_mps is reversed"),
        ("bank_rad", -1, "bank_rad is reversed"),
        ("pitch_rad", -1, "pitch_rad is reversed"),
        ("alpha_rad", -1, "alpha_rad is reversed"),
        ("beta_rad", -1, "beta_rad is reversed"),
        ("az_mps2", -1, "az_mps2 gives a downward specific force of \\+"),
        ("az_mps2", 1 / G, "az_mps2 gives a downward specific force of -0.10 g"),
    ],
)
def test_a_wrong_sign_or_unit_is_refused_by_name(clean, saved, column, factor, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(clean | {column: factor * clean[column]}), CITATION)


@pytest.mark.parametrize(("column", "rows"), [("bank_rad", 2), ("pitch_rad", 1), ("p_radps", 2), ("alpha_rad", 2)])
def test_a_late_sensor_is_named_and_moved(clean, saved, column, rows):
    log = read_log(saved(clean | {column: np.pad(clean[column], (rows, 0), "edge")[:-rows]}), CITATION)
    (note,) = log.notes
    assert note.startswith(f"The column {column} is") and float(note.split()[4]) == pytest.approx(rows / 10, abs=0.02)
    assert np.nanstd(log.reading(column.partition("_")[0]) - clean[column]) < 0.1 * clean[column].std()


@pytest.mark.parametrize("lacking", [(), ("ax", "ay", "az", "alpha"), ("ax", "ay", "az", "altitude")])
def test_a_climb_rate_that_is_far_behind_is_left_out(clean, saved, lacking):
    columns = clean | {"climb_rate_mps": np.pad(clean["climb_rate_mps"], (8, 0), "edge")[:-8]}
    kept = {k: v for k, v in columns.items() if not k.startswith(lacking)}
    log = read_log(saved(kept), CITATION)
    assert "climb_rate" in log.absent and "climb_rate_mps is 0." in log.notes[-1]


@pytest.mark.parametrize(
    ("columns", "rows", "value"),
    [
        (["airspeed_mps"], [50, 200, 201], -999),
        (["airspeed_mps"], slice(100, 120), 0),
        (["altitude_m"], [7], 99999),
        (["altitude_m"], slice(300, 330), -999),
        (["airspeed_mps", "altitude_m", "p_radps", "az_mps2", "pitch_rad"], slice(40, 60), 0),
        (["airspeed_mps"], slice(400, None), 0),
    ],
)
def test_placeholders_are_left_out_with_a_note(clean, saved, columns, rows, value):
    edited, marked = {name: column.copy() for name, column in clean.items()}, np.zeros(600, dtype=bool)
    marked[rows] = True
    for name in columns:
        edited[name][marked] = value
    log = read_log(saved(edited), CITATION)
    for name in columns:
        np.testing.assert_array_equal(np.isnan(log.reading(name.partition("_")[0])), marked)
        assert any(name in note for note in log.notes)


def test_an_attitude_that_is_not_the_gyro_s_is_noted(clean, saved):
    log = read_log(saved(clean | {"p_radps": clean["q_radps"], "q_radps": clean["p_radps"]}), CITATION)
    assert any("bank_rad does not follow p_radps" in note for note in log.notes)
