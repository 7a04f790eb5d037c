"""Flight logs as people record and save them."""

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
    "an_g": 0.5 + 0 * TIME,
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
    assert log.readings[0, [0, 5, 11]] == pytest.approx([92.6, 0.174533, -14.709975], rel=1e-5)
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
        (renamed("p_dps", "p_radps"), None, "line 2, column p_radps: 10 is too large"),
        (COLUMNS | {"p_dps": np.radians(COLUMNS["p_dps"])}, None, "phi_deg changes 57 times as fast as p_dps"),
        (COLUMNS | {"p_dps": -COLUMNS["p_dps"]}, None, "phi_deg changes -1 times as fast"),
        (COLUMNS | {"t_s": TIME * 1000}, None, "100 s apart.*time's unit"),
        (COLUMNS | {"t_s": TIME % 5}, None, "line 52: the time goes from 4.9 to 0 s"),
        (COLUMNS | {"t_s": np.where(TIME == 1, np.nan, TIME)}, None, "line 12 has no time"),
        (COLUMNS | {"bank_rad": 0 * TIME}, None, "both bank_rad and phi_deg give bank"),
        (COLUMNS, {"p_deg": "p_dps"}, '"p_deg" has the wrong unit. Write p_radps or p_dps'),
        (COLUMNS, {"airsped_kt": "tas_kt"}, 'Did you mean "airspeed_kt"'),
        (COLUMNS, {"p_dps": "missing"}, "the header lacks missing"),
        (COLUMNS, {"p_dps": {"column": "p_dps", "sign": 2}}, "p_dps: sign"),
    ],
)
def test_a_wrong_log_gets_one_clear_message(read, columns, mapping, message):
    with pytest.raises(InputError, match=message):
        read(text(columns), mapping)
