"""The selector over recorded flights: our own, and real ones."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from intervalq.cli.report import export
from intervalq.controllers.database import save
from intervalq.models.design.banks import design
from intervalq.models.fleet import read_fleet
from intervalq.onboard.replay import replay
from intervalq.simulation.loop import simulate
from intervalq.synthesis.linear import train

RECORDINGS = Path(__file__).parents[3] / "shared" / "data" / "flight" / "citation"
MOVED = {"dutch_roll": "rudder", "dutch_roll_yaw_damper": "rudder", "aperiodic_roll": "aileron"}
MOVED |= {"short_period": "elevator"}


def test_our_own_flight_is_replayed_as_it_was_flown(flight_database, tmp_path, command):
    flight = simulate(flight_database, "aileron-weak", at=8, seconds=15, seed=3)
    export(tmp_path / "flight.csv", flight_database, [flight], [])
    again = replay(flight_database, tmp_path / "flight.csv")
    assert again.selected == "aileron-weak"
    np.testing.assert_array_equal(again.selections, flight.selections)
    np.testing.assert_allclose(again.parameters[-1], flight.parameters[-1], atol=0.02)
    assert json.loads(command("replay", flight_database.path, tmp_path / "flight.csv", "--json").stdout)["switches"] > 0


@pytest.fixture(scope="module")
def citation(tmp_path_factory):
    if not RECORDINGS.exists():
        pytest.skip("the recordings are not here")
    banks, problems = design(read_fleet("citation"))
    controllers = {name: train(problem, experiments=1) for name, problem in problems.items()}
    return save(tmp_path_factory.mktemp("citation") / "citation.h5", controllers, banks)


@pytest.mark.parametrize("flight", "AC")
@pytest.mark.parametrize("manoeuvre", [*MOVED, "spiral", "phugoid"])
def test_a_healthy_recording_selects_no_failure(citation, flight, manoeuvre):
    result = replay(citation, RECORDINGS / f"{flight}_{manoeuvre}.csv")
    assert not result.selections.any() and not result.unknown


@pytest.mark.parametrize("flight", "AC")
@pytest.mark.parametrize(("manoeuvre", "surface"), MOVED.items())
def test_a_doubled_record_is_a_half_effective_surface(citation, flight, manoeuvre, surface, tmp_path):
    header, *rows = csv.reader((RECORDINGS / f"{flight}_{manoeuvre}.csv").read_text().splitlines())
    values = np.array(rows, dtype=float)
    values[:, header.index(f"d{surface[0]}_deg")] *= 2
    np.savetxt(tmp_path / "weak.csv", values, delimiter=",", header=",".join(header), comments="")
    assert replay(citation, tmp_path / "weak.csv").selected == f"{surface}-weak"
