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
def test_its_flights_are_the_same_up_to_rounding(database, failure):
    # The policy's search has ties, which rounding may break either way, so a few steps may differ by more.
    measurements, commands = RECORDED[f"{failure}/measurements"], RECORDED[f"{failure}/commands"]
    flight = intervalq.simulate(database, failure, seed=FAILURES.index(failure), seconds=25, gust_sigma=0.9)
    assert flight.measurements[0] == pytest.approx(measurements[0], abs=1e-5)
    assert flight.selections.tolist() == RECORDED[f"{failure}/selections"].tolist()
    assert np.mean(flight.statuses == RECORDED[f"{failure}/statuses"]) > 0.98
    assert np.median(np.abs(flight.commands - commands)) < 1e-4
    assert flight.states == pytest.approx(RECORDED[f"{failure}/states"], rel=1e-3, abs=2e-3)
