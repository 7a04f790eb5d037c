"""Aircraft of any size and kind fly with no settings, and synthesis says so when one does not."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import intervalq as iq
from intervalq.controllers.database import save
from intervalq.models.design.banks import design
from intervalq.models.files.builtin import locate
from intervalq.models.fleet import FleetFile, build_fleet
from intervalq.simulation.acceptance import acceptance

ELEVONS = Path(__file__).parent.parent / "models" / "cases" / "elevons"


def tables_of(name):
    return tomllib.loads(locate("aircraft", name).read_text())


def fleet_of(tables, **settings):
    return build_fleet(FleetFile.model_validate({"aircraft": "mine"} | settings), iq.read_aircraft(tables))


def trained(fleet, folder):
    banks, problems = design(fleet)
    return save(folder / "mine.h5", {name: iq.train(p, experiments=1) for name, p in problems.items()}, banks)


def scaled(tables, mass, random):
    """The aircraft at another mass by Froude's similarity, with each derivative changed by up to a fifth."""
    c = tables["configurations"]["cruise"]
    heavier = mass / c["mass_kg"]
    longer = heavier ** (1 / 3)
    by_unit = {"kg": heavier, "N": heavier, "kgm2": heavier * longer**2, "m2": longer**2, "m": longer}
    by_unit |= dict.fromkeys(("mps", "kt", "s"), longer**0.5) | {"dps": longer**-0.5}
    for table in tables["geometry"], tables["engines"], *tables["surfaces"].values(), c:
        for key in table.keys() - {"altitude_m"}:
            if factor := by_unit.get(key.rpartition("_")[2]):
                table[key] = (factor * np.array(table[key])).tolist()
    for name in sorted(c["derivatives"].keys() - {"CL"}):
        c["derivatives"][name] *= random.uniform(0.8, 1.2)
    return tables


@pytest.mark.parametrize(("seed", "mass"), list(enumerate(np.geomspace(1, 400_000, 5).round().tolist())))
def test_an_aircraft_of_any_mass_flies_through_a_failure_with_no_settings(tmp_path, seed, mass):
    failures = {"weak": {"kind": "effectiveness", "surface": "left-tail", "loss": 0.5}}
    fleet = fleet_of(scaled(tables_of("vtail"), mass, np.random.default_rng(seed)), failures=failures)
    database = trained(fleet, tmp_path)
    dt = database.banks["cruise"].dt
    flight = iq.simulate(database, "weak", seed=seed, at=min(600 * dt, 30), seconds=min(400 * dt, 40), gust_sigma=0.945)
    assert (flight.loss, [event.subject for event in flight.switches]) == ("", ["weak"])
    assert np.degrees(np.abs(flight.true("bank") - flight.wanted_bank).mean()) < 4
    assert np.mean(flight.statuses == 0) > 0.3


def test_elevons_fly_as_they_do_when_mixed_by_hand(tmp_path):
    errors = []
    for name in "mixed_by_hand", "split_roles":
        settings = tomllib.loads((ELEVONS / f"fleet_{name}.toml").read_text()) | {"failures": {}}
        (tmp_path / name).mkdir()
        fleet = fleet_of(tomllib.loads((ELEVONS / settings.pop("aircraft")).read_text()), **settings)
        flight = iq.simulate(trained(fleet, tmp_path / name), at=0, seconds=12, gust_sigma="moderate")
        assert not flight.lost
        errors.append(np.abs(flight.true("bank") - flight.wanted_bank).mean())
    assert errors[1] < 1.5 * errors[0]


def test_a_glider_is_accepted_though_it_descends(tmp_path):
    tables = tables_of("motorglider")
    del tables["engines"], tables["configurations"]["cruise"]["thrust_each_N"]
    (flight,) = acceptance(trained(fleet_of(tables), tmp_path)).flights
    assert flight.fault == ""
    assert flight.height_error_m == pytest.approx(60 * 36 * 0.022 / 0.574, rel=0.5)


def test_a_healthy_aircraft_that_is_lost_fails_acceptance(tmp_path):
    flown = acceptance(trained(fleet_of(tables_of("vtail"), loss={"most_load_g": 1.15}), tmp_path))
    assert not flown.passed
    assert "healthy aircraft was lost" in flown.faults[0] and "load factor" in flown.faults[0]


def test_an_aircraft_that_cannot_hold_its_height_fails_synthesis_and_keeps_its_controllers(command, tmp_path):
    aircraft = locate("aircraft", "citation").read_text().replace("thrust_each_N = 7000", "thrust_each_N = 2200")
    (tmp_path / "weak.toml").write_text(aircraft)
    (fleet := tmp_path / "fleet.toml").write_text('aircraft = "weak.toml"\n[conditions.flown]')
    run = command("synthesize", fleet, "-o", tmp_path / "weak.h5", "--experiments", 1, "--workers", 1, "--json")
    assert (run.returncode, "cannot hold its height" in run.stderr) == (1, True)
    shown = json.loads(run.stdout)
    assert (shown["acceptance"]["passed"], len(shown["controllers"])) == (False, 2)
    assert [shown["choices"]["flown"][0][key] for key in ("key", "value", "stated")] == ["dt_s", 0.1, False]
    with pytest.raises(iq.RunError, match="cannot hold its height"):
        iq.synthesize(fleet, tmp_path / "weak.h5", experiments=1, workers=1)
