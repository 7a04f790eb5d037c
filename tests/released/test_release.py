"""What was written or documented by release 0.1.0 keeps working. `record.py` made the recording."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import intervalq

HERE = Path(__file__).parent
RECORDED = np.load(HERE / "recorded.npz")
FAILURES = ["healthy", "aileron-reversal", "engine-4-out", "thrust-only"]


@pytest.fixture(scope="module")
def database():
    return intervalq.Database.open(HERE / "fleet1.h5")


@pytest.mark.parametrize("example", sorted(HERE.glob("manual/*.txt")), ids=lambda path: path.stem)
def test_the_released_manual_s_examples_run_unchanged(example, tmp_path):
    (tmp_path / "example.py").write_bytes(example.read_bytes())
    run = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr


def test_its_database_opens_whole_verifies_and_answers_alike(database):
    assert (database.failures, len(database.controllers)) == (FAILURES, 8)
    assert [verdict.faults for verdict in database.verify()] == [[]] * 9
    for name, controller in database.controllers.items():
        answers = controller.query(RECORDED[f"{name}/states"])
        for field in "certified", "lower", "upper", "actions":
            assert getattr(answers, field) == pytest.approx(RECORDED[f"{name}/{field}"], rel=1e-5, abs=1e-7), name


@pytest.mark.parametrize("failure", FAILURES)
def test_its_flights_are_followed_alike(database, failure):
    autopilot, commands = intervalq.Autopilot(database), RECORDED[f"{failure}/commands"]
    autopilot.reset(commands[0])
    states = []
    for z, applied in zip(RECORDED[f"{failure}/measurements"], [None, *commands], strict=False):
        command = autopilot.step(z, applied=applied)
        states.append(autopilot.observer.filter.x[:8].copy())
    assert command.scenario == failure == FAILURES[RECORDED[f"{failure}/selections"][-1]]
    # Within the sensors' noise: 0.5 m/s, and 0.25 deg.
    off = np.abs(states - RECORDED[f"{failure}/states"][:, :8]).mean(axis=0)
    assert off[0] < 0.5 and off[1:].max() < np.radians(0.25)


@pytest.mark.parametrize("failure", FAILURES)
def test_its_database_flies(database, failure):
    flight = intervalq.simulate(database, failure, at=40, seconds=40, gust_sigma=0.9)
    assert (flight.lost, flight.selected) == (False, failure)
    assert flight.summary()["certified_share"] > 0
