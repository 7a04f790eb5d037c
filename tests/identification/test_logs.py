"""Flight logs as people record and save them."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from intervalq.identification.logs import read_log
from intervalq.models.aircraft import read_aircraft
from intervalq.models.errors import InputError

CITATION = read_aircraft("citation")["course"]
TIME = np.arange(100) / 10
COLUMNS = {
    "t_s": TIME,
    "tas_kt": 180 + TIME,
    "p_dps": 10 * np.cos(TIME),
    "q_dps": 0.1 * np.sin(3 * TIME),
    "r_dps": 0 * TIME,
    "phi_deg": 10 * np.sin(TIME),
    "an_g": 0.1 + 0 * TIME,
    "da_deg": np.sin(TIME),
    "de_deg": 1 + 0 * TIME,
    "dr_deg": 2 + 0 * TIME,
}


def text(columns=COLUMNS):
    rows = (",".join("" if np.isnan(x) else f"{x:.5f}" for x in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows]) + "\n"


def renamed(old, new):
    return {new if name == old else name: column for name, column in COLUMNS.items()}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None):
        (tmp_path / "log.csv").write_bytes(content.encode())
        return read_log(tmp_path / "log.csv", CITATION, columns)

    return read


def test_a_recorder_s_columns_become_si(read):
    log = read(text())
    assert log.readings[0, [0, 5, 11]] == pytest.approx([92.6, 0.174533, -10.787315], rel=1e-5)
    assert log.effectors[0, :3] == pytest.approx([0, 0.0174533, 0.0349066], rel=1e-5)
    assert "beta" in log.absent and log.unsigned == (0, 1, 2)


def test_a_spreadsheet_s_file_is_the_clean_one(read):
    saved = "\ufeffFlight 7;;\r\n\r\n" + text().upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n")
    clean, log = read(text()), read(saved)
    np.testing.assert_array_equal(log.readings, clean.readings)
    np.testing.assert_array_equal(log.effectors, clean.effectors)


def test_a_map_renames_turns_and_holds_columns(read, tmp_path):
    (tmp_path / "map.toml").write_text("""
        p_dps = "Roll rate"
        rudder_deg = { column = "dr_deg", sign = -1 }
        elevator_rad = 0.01
    """)
    log, clean = read(text(renamed("p_dps", "Roll rate")), tmp_path / "map.toml"), read(text())
    np.testing.assert_array_equal(log.readings, clean.readings)
    assert log.effectors[5, 1:3] == pytest.approx([0.01, -clean.effectors[5, 2]])
    assert log.unsigned == (0,)


def test_only_a_long_gap_in_a_surface_cuts_the_log(read):
    columns = COLUMNS | {"da_deg": np.where((TIME > 2.05) & (TIME < 2.25), np.nan, COLUMNS["da_deg"])}
    columns["dr_deg"] = np.where((TIME > 3.95) & (TIME < 4.95), np.nan, 2)
    kept = (TIME < 6.95) | (TIME > 7.95)
    pieces = read(text({name: column[kept] for name, column in columns.items()})).pieces(3)
    assert [(piece.time[0], piece.time[-1]) for piece in pieces] == [(0, 3.9), (5, 6.9), (8, 9.9)]


@pytest.mark.parametrize(
    ("columns", "mapping", "message"),
    [
        (renamed("p_dps", "roll"), None, "no column with numbers gives p\\."),
        (renamed("dr_deg", "dr"), None, "no column with numbers gives rudder"),
        (renamed("p_dps", "p_radps"), None, "line 2, column p_radps: the value is too large"),
        (COLUMNS | {"p_dps": np.radians(COLUMNS["p_dps"])}, None, "p_dps is in radps, not dps"),
        (COLUMNS | {"p_dps": -COLUMNS["p_dps"]}, None, "(p_dps|phi_deg) is reversed, or (p_dps|phi_deg) is reversed"),
        (COLUMNS | {"t_s": TIME * 1000}, None, "100 s apart.*time's unit"),
        (COLUMNS | {"t_s": TIME % 5}, None, "line 52: the time goes from 4.9 to 0 s"),
        (COLUMNS | {"t_s": np.where(TIME == 1, np.nan, TIME)}, None, "line 12 has no time"),
        (COLUMNS | {"bank_rad": 0 * TIME}, None, "both phi_deg and bank_rad give bank"),
        (COLUMNS, {"p_deg": "p_dps"}, '"p_deg" has the wrong unit. Write p_radps or p_dps'),
        (COLUMNS, {"airsped_kt": "tas_kt"}, 'Did you mean "airspeed_kt"'),
        (COLUMNS | {"tas_kt": 18 + TIME}, None, "never flies: tas_kt reaches 14.4 m/s"),
        (COLUMNS | {"an_g": 1 + 0 * TIME}, None, "an_g gives a downward specific force of -2.00 g"),
        (renamed("t_s", "timestamp"), None, "no column gives the time with its unit"),
        (COLUMNS, {"p_dps": {"column": "p_dps", "scale": 0}}, "a scale of 0"),
        (COLUMNS, {"p_dps": "missing"}, "the header lacks missing"),
        (COLUMNS, {"p_dps": {"column": "p_dps", "sign": 2}}, "p_dps: sign"),
    ],
)
def test_a_wrong_log_gets_one_clear_message(read, columns, mapping, message):
    with pytest.raises(InputError, match=message):
        read(text(columns), mapping)


def assert_same(log, clean):
    np.testing.assert_allclose(log.readings, clean.readings, atol=1e-5)
    np.testing.assert_allclose(log.effectors, clean.effectors, atol=1e-5)
    np.testing.assert_allclose(np.diff(log.time), np.diff(clean.time), atol=1e-5)


@pytest.mark.parametrize(
    "header",
    [
        "Time [s],TAS [kts],p [deg/s],q [°/s],Yaw rate (deg/s),Roll [°],an [g],Aileron [deg],de [deg],dr [deg]",
        "time,airspeed,p,q,r,bank,an,aileron,elevator,rudder\ns,kt,deg/s,deg/s,deg/s,deg,g,deg,deg,deg",
        ",".join(COLUMNS) + "\n[s],[kt],[deg/s],,-,[deg],[g],[deg],[deg],[deg]",
        "# " + ",".join(COLUMNS).replace("_", " ").title(),
    ],
)
def test_a_header_in_everyday_words_is_read(read, header):
    assert_same(read(header + "\n" + text().partition("\n")[2]), read(text()))


def test_a_row_of_units_may_not_contradict_the_names(read):
    with pytest.raises(InputError, match='p_dps has "rad/s" in the row of units'):
        read(text().replace("\n", "\ns,kt,rad/s,,,,,,,\n", 1))


def test_an_everyday_name_gives_way_to_ours_and_an_unknown_unit_is_noted(read):
    log = read(text(COLUMNS | {"roll_deg": TIME, "alpha [counts]": TIME}))
    assert_same(log, read(text()))
    assert log.notes == ("The column alpha [counts] has no unit that is known, so it is not used.",)


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %H:%M:%S.%f", "%H:%M:%S.%f", "%I:%M:%S.%f %p"])
def test_clock_times_run_on_past_midnight(read, form):
    start = datetime(2024, 1, 31, 23, 59, 55)
    header, *rows = (line.partition(",")[2] for line in text().splitlines())
    lines = [f"{start + timedelta(seconds=t):{form}},{row}" for t, row in zip(TIME, rows, strict=True)]
    assert_same(read("\n".join([f"Time,{header}", *lines])), read(text()))


def test_a_map_scales_and_offsets_and_pulses_span_the_travel(read):
    pulses = COLUMNS | {"da_deg": 1500 + 500 * COLUMNS["da_deg"] / 17, "dr_deg": 1540 + 0 * TIME}
    columns = {"aileron_pwm": "da_deg", "rudder_deg": {"column": "dr_deg", "scale": 0.05, "offset": -75}}
    assert_same(read(text(pulses), columns), read(text()))


def test_a_calibrated_airspeed_becomes_the_true_one(read):
    # In the standard atmosphere at 20,000 ft, 250 kt calibrated is Mach 0.547, and sound travels at 316.0 m/s.
    log = read(text(renamed("tas_kt", "CAS [kt]") | {"CAS [kt]": 250 + 0 * TIME, "hp_ft": 20_000 + 0 * TIME}))
    assert log.reading("airspeed") == pytest.approx(0.547 * 316.0, rel=1e-3)


def test_files_at_different_rates_are_put_on_one_clock(tmp_path):
    def columns(time, *names):
        bank = 10 * np.sin(time)
        quaternion = {"qw": np.cos(np.radians(bank) / 2), "qx": np.sin(np.radians(bank) / 2), "qy": 0, "qz": 0}
        every = quaternion | {"p_dps": 10 * np.cos(time), "q_dps": 0, "r_dps": 0, "speed": 90 + time, "da_deg": bank}
        return {"time_us": 1e6 * (600 + time)} | {name: every.get(name, 1) + 0 * time for name in names}

    files = {
        "gyros": columns(np.arange(0, 10, 0.004), "p_dps", "q_dps", "r_dps"),
        "attitude": columns(np.arange(0.013, 10, 0.04), "qw", "qx", "qy", "qz"),
        "pitot": columns(np.arange(0.5, 10), "speed"),
        "wind": columns(np.arange(0.5, 10), "speed"),
        "surfaces": columns(np.arange(0, 10.1, 0.05), "da_deg", "de_deg", "dr_deg"),
    }
    for name, content in files.items():
        (tmp_path / f"{name}.csv").write_text(text(content))
    with pytest.raises(InputError, match=r'put the file first, as in "pitot\.speed"'):
        read_log(tmp_path, CITATION, {"airspeed_mps": "speed"})
    log = read_log(tmp_path, CITATION, {"airspeed_mps": "pitot.speed"})
    time = log.time - 600
    assert np.diff(time) == pytest.approx(0.02)
    truths = {"p": np.radians(10 * np.cos(time)), "bank": np.radians(10 * np.sin(time)), "airspeed": 90 + time}
    for (name, true), count in zip(truths.items(), (500, 250, 10), strict=True):
        errors = (log.reading(name) - true)[np.isfinite(log.reading(name))]
        assert len(errors) == count and np.median(np.abs(errors)) < 1e-4, name
    np.testing.assert_allclose(log.effectors[:, 0], truths["bank"], atol=1e-4)


def test_a_slow_sensor_s_repeats_are_no_readings(read):
    log = read(text(COLUMNS | {"tas_kt": 180 + np.repeat(np.random.default_rng(0).normal(size=20), 5)}))
    assert np.flatnonzero(np.isfinite(log.reading("airspeed"))).tolist() == list(range(0, 100, 5))


def test_the_take_off_and_the_landing_are_left_out(read):
    time = np.arange(0, 200, 0.5)
    knots = np.interp(time, [10, 50, 150, 190], [0, 180, 180, 0]) + np.random.default_rng(0).normal(size=len(time))
    still = dict.fromkeys(COLUMNS, 0 * time) | {"t_s": time, "tas_kt": knots}
    log = read(text(still | {"hp_m": np.interp(time, [40, 100, 160], [100, 400, 100])}))
    assert 40 < log.time[0] < 45 and 155 < log.time[-1] < 160 and np.diff(log.time).max() == 0.5
    assert "time on the ground" in log.notes[-1]
