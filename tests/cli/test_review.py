"""What a design review is shown: `margins`, `inspect` and the report's opening."""

import base64
import json
import math
from dataclasses import replace

import numpy as np
import pytest

from intervalq import write_report
from intervalq.cli.report.calibration_plot import draw_calibration
from intervalq.cli.report.plots import picture
from intervalq.cli.report.verdict import Grade, calibration_finding
from intervalq.controllers.database import save
from intervalq.simulation.campaign.calibration import Calibration, Tail

FLEET = """
aircraft = "b747"
[conditions.approach]
[failures]
fin-loss = { kind = "fin" }
"""


@pytest.fixture(scope="module")
def finless(barely_trained):
    """With no fin, the engines are too slow to give their loop its margins."""
    return barely_trained(FLEET)


def report(database, folder):
    write_report(folder / "report.html", database, controllers=["approach/healthy/lateral"])
    return (folder / "report.html").read_text(encoding="utf-8")


def test_every_output_names_the_scenario_that_cannot_have_its_margins(command, finless, tmp_path):
    assert (
        "1 of 2 scenarios have them all.\nThese cannot have them: fin-loss." in command("margins", finless.path).stdout
    )
    (row,) = (
        line for line in command("inspect", finless.path).stdout.splitlines() if line.startswith("approach/fin-loss ")
    )
    assert row.split()[1:4] == ["split", "linear", "flown"]
    page = report(finless, tmp_path)
    assert all(
        text in page for text in ("with reservations", "1 of 2 scenarios have 6 dB, 45 deg", "approach/fin-loss<")
    )
    places = [page.index(f">{title}</h3>") for title in ("Boeing 747", "Trims", "Modes", "Limits", "Assumptions")]
    assert page.index("Every certificate") < min(places) < max(places) < page.index('id="coverage"')


def test_a_database_with_no_stored_loops_gets_the_same_margins(command, finless, tmp_path):
    plain = {name: replace(c, problem=replace(c.problem, loop=None)) for name, c in finless.controllers.items()}
    paths = finless.path, save(tmp_path / "plain.h5", plain, finless.banks).path
    stored, found = (json.loads(command("margins", path, "--json", "--no-hand-over").stdout) for path in paths)
    assert stored == found
    direct = finless.controllers["approach/healthy/longitudinal"].margins()["tube"]["flown"]["elevator"]
    assert stored[0]["loops"][0]["phase_deg"] == pytest.approx(direct.phase_deg)


def test_a_database_that_fails_acceptance_does_not_open_with_its_certificates(finless, tmp_path):
    bank = finless.banks["approach"]
    frail = replace(bank.assumptions, loss=replace(bank.assumptions.loss, most_load=1.03))  # Any turn passes this.
    database = save(tmp_path / "frail.h5", finless.controllers, {"approach": replace(bank, assumptions=frail)})
    assert not any(verdict.faults for verdict in database.verify())
    page = report(database, tmp_path)
    assert ("must not be used" in page, "healthy aircraft was lost" in page) == (True, True)
    assert "every certificate" not in page.lower()


def test_inspect_gives_tables_in_degrees_and_no_coverage_without_the_size(command, finless):
    axes = [finless.controllers[f"approach/healthy/{axis}"] for axis in ("longitudinal", "lateral")]
    healthy = json.loads(command("inspect", finless.path, "--json").stdout)["scenarios"][0]
    assert healthy["strongest_turbulence_mps"] == min(c.summary()["strongest_turbulence_mps"] for c in axes)
    bank_angle = math.degrees(np.abs(axes[1].hull.states[:, 3]).max())
    assert max(healthy["extent_deg"]["bank"].values(), key=abs) ** 2 == pytest.approx(bank_angle**2)
    shown = command("inspect", finless.path).stdout
    assert all(text in shown for text in ("coverage *  set size *", "gusts (m/s)", "bank (deg)"))
    assert "Use one of: approach" in command("inspect", finless.path, "--condition", "cruise").stderr
    lines = command("inspect", finless.path, "--controller", "approach/healthy/lateral").stdout.splitlines()
    assert max(len(line) for line in lines if not line.startswith("warning")) <= 120
    assert next(line for line in lines if line.startswith("coverage")).endswith("of them all")
    assert {"Extent of the set", "Stability margins"} <= set(lines)


def test_a_calibration_that_fails_is_shown_as_failed():
    tails = tuple(Tail("q", k, 1000, math.erfc(k / 2**0.5), 0.05 * (k == 3), 0.001, k != 3) for k in (3, 4, 5))
    failed = Calibration(1.0, tails, 60, 0, 1e-3, False)
    assert (calibration_finding(failed).grade, "q at 3" in calibration_finding(failed).text) == (Grade.FAILED, True)
    assert "too often" in base64.b64decode(picture(draw_calibration, failed).partition(",")[2]).decode()
