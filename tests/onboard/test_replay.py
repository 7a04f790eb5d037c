"""The selector over recorded flights: our own, and real ones."""

import csv
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from intervalq.cli.report import export
from intervalq.controllers.database import save
from intervalq.identification.logs import log_columns
from intervalq.models.design.banks import design
from intervalq.models.fleet import read_fleet
from intervalq.onboard.events import Cause
from intervalq.onboard.replay import replay
from intervalq.simulation.loop import simulate
from intervalq.synthesis.linear import train

RECORDINGS = Path(__file__).parents[3] / "shared" / "data" / "flight" / "citation"
CASES = Path(__file__).parents[1] / "identification" / "cases"
MOVED = {"dutch_roll": "rudder", "dutch_roll_yaw_damper": "rudder", "aperiodic_roll": "aileron"}
MOVED |= {"short_period": "elevator"}


def test_our_own_flight_is_replayed_as_it_was_flown(flight_database, tmp_path, command):
    flight = simulate(flight_database, "rudder-jam:5", at=8, seconds=15, seed=3)
    export(tmp_path / "flight.csv", flight_database, [flight], [])
    again = replay(flight_database, tmp_path / "flight.csv")
    assert again.selected == "rudder-jam:5"
    assert np.count_nonzero(again.selections != flight.selections) <= 1  # The switch may move by a frame.
    np.testing.assert_array_less(np.abs(again.parameters[-1] - flight.parameters[-1]), again.deviations[-1])
    assert json.loads(command("replay", flight_database.path, tmp_path / "flight.csv", "--json").stdout)["switches"] > 0


def recording(name):
    if not RECORDINGS.exists():
        pytest.skip("the recordings are not here")
    return RECORDINGS / name


@pytest.fixture(scope="module")
def citation(tmp_path_factory):
    banks, problems = design(read_fleet("citation"))
    controllers = {name: train(problem, experiments=1) for name, problem in problems.items()}
    return save(tmp_path_factory.mktemp("citation") / "citation.h5", controllers, banks)


@pytest.mark.parametrize("flight", "AC")
@pytest.mark.parametrize("manoeuvre", [*MOVED, "spiral", "phugoid"])
def test_a_healthy_recording_selects_no_failure(citation, flight, manoeuvre):
    result = replay(citation, recording(f"{flight}_{manoeuvre}.csv"))
    assert not result.selections.any() and not result.unknown


@pytest.mark.parametrize("flight", "AC")
@pytest.mark.parametrize(("manoeuvre", "surface"), MOVED.items())
def test_a_doubled_record_is_a_half_effective_surface(citation, flight, manoeuvre, surface, tmp_path):
    header, *rows = csv.reader(recording(f"{flight}_{manoeuvre}.csv").read_text().splitlines())
    values = np.array(rows, dtype=float)
    values[:, header.index(f"d{surface[0]}_deg")] *= 2
    np.savetxt(tmp_path / "weak.csv", values, delimiter=",", header=",".join(header), comments="")
    assert replay(citation, tmp_path / "weak.csv").selected == f"{surface}-weak"


def case(name):
    with lzma.open(CASES / f"{name}.csv.xz", "rt") as file:
        table = np.genfromtxt(file, delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def replayed(database, columns, folder):
    np.savetxt(
        folder / "log.csv", np.column_stack(list(columns.values())), "%.9g", ",", header=",".join(columns), comments=""
    )
    return replay(database, folder / "log.csv")


@pytest.mark.parametrize(
    ("name", "every", "noted"),
    [
        ("prompt_climb_rate", 1, "no throttle"),
        ("prompt_climb_rate", 2, "no throttle"),
        ("lagging_climb_rate", 1, "climb_rate_mps is 0.50 s later"),
        ("throttle_not_logged", 1, "hp_m comes in steps"),
    ],
)
def test_a_recorder_s_shortcomings_are_no_damage(citation, tmp_path, name, every, noted):
    result = replayed(citation, {label: column[::every] for label, column in case(name).items()}, tmp_path)
    assert result.events == () and result.selected == "healthy" and not result.unknown
    assert any(noted in note for note in result.notes)


@pytest.mark.parametrize("label", ["n1_pct", "engine1_fuel_flow_kgph,engine2_fuel_flow_kgph"])
def test_thrust_may_come_as_n1_or_fuel_flow(citation, tmp_path, label):
    columns = case("throttle_not_logged")
    proxy = 40 + 40 * np.interp(columns["t_s"], [8, 11, 35, 38], [0.65, 0, 0, 1.1])
    result = replayed(citation, columns | dict.fromkeys(label.split(","), proxy), tmp_path)
    assert result.events == () and any(label.split(",")[0] in note for note in result.notes)


def test_a_real_log_with_every_second_row_dropped_raises_no_warning(citation, tmp_path):
    header, *rows = recording("A_dutch_roll.csv").read_text().splitlines()
    (tmp_path / "slow.csv").write_text("\n".join([header, *rows[::2]]))
    assert replay(citation, tmp_path / "slow.csv").events == ()


@pytest.mark.parametrize(
    ("fleet", "failure", "gusts"),
    [
        ("citation", "left-engine-out", 0.5),
        ("citation", "right-engine-out", 0.5),
        ("citation", "rudder-jam:5", 1.0),
        ("flight_database", "healthy", 2.3),
    ],
)
def test_a_flight_is_told_right_though_thrust_was_not_logged(request, tmp_path, fleet, failure, gusts):
    database = request.getfixturevalue(fleet)
    flight = simulate(database, failure, at=10, seconds=30, seed=2, gust_sigma=gusts)
    columns = log_columns(flight.time, flight.measurements, flight.commands, flight.bank.airframe.effector_names)
    result = replayed(database, {name: column for name, column in columns.items() if "engine" not in name}, tmp_path)
    assert result.selected == failure and bool(result.events) == (failure != "healthy")


@pytest.mark.parametrize(("fault", "cause"), [(np.nan, Cause.MISSING), (0.0, Cause.FROZEN)])
def test_a_sensor_that_stops_for_good_is_still_reported(citation, tmp_path, fault, cause):
    columns = case("prompt_climb_rate")
    columns["theta_rad"][500:] = fault + columns["theta_rad"][500]
    events = [event for event in replayed(citation, columns, tmp_path).events if event.subject == "pitch"]
    assert [event.cause for event in events] == [cause] and 50 <= events[0].time <= 56
