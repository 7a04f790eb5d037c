"""Aircraft of six kinds, each with only its file and a list of failures, and JSBSim's B747 with its own fleet.

    python benchmarks/aircraft_campaigns.py [NAME ...] [--runs 200] [--calm-runs 50] [--seed 41] [--workers N]

`--runs` are of the default campaign, in light and moderate turbulence. The oracle flies only those that switching
loses. `--calm-runs` are in 3.1 ft/s, for the certified share. The seeds were not used for tuning.
"""

import argparse
import tempfile
from pathlib import Path

from _common import table

import intervalq as iq
from intervalq.models.files.builtin import locate
from intervalq.models.files.toml_input import read_toml
from intervalq.models.fleet import Fleet, FleetFile, build_fleet
from intervalq.simulation.campaign import Plan, replay_run
from intervalq.simulation.campaign.calibration import calibration
from intervalq.simulation.trial import DESIGN_GUSTS

CASES = Path(__file__).parent.parent / "tests" / "models" / "cases"
FLEETS = {name: CASES / name / "fleet.toml" for name in ("small-uav", "elevons")}
FLEETS |= {name: locate("fleets", name) for name in ("citation", "f16", "vtail", "motorglider", "jsbsim")}
HEADERS = [
    *("aircraft", "frame, s", "stored models", "runs", "lost", "of which healthy", "of which the oracle survives"),
    *("right", "median s to select", "runs in 3.1 ft/s", "lost there", "steps certified there", "calibrated there"),
]


def without_settings(path: Path) -> Fleet:
    tables = read_toml(path)
    conditions = {name: {} for name in tables.get("conditions", {})}
    settings = FleetFile.model_validate(
        {key: tables[key] for key in ("aircraft", "failures")} | {"conditions": conditions}
    )
    return build_fleet(settings, iq.read_aircraft(settings.aircraft, path.parent))


def row(name: str, folder: Path, options: argparse.Namespace) -> list[object]:
    fleet, plant = (name, name) if name == "jsbsim" else (without_settings(FLEETS[name]), None)
    database = iq.synthesize(fleet, folder / f"{name}.h5", experiments=40, progress=False, workers=options.workers)
    flown = {"variants": ["switching"], "plant": plant, "workers": options.workers}
    rough = iq.campaign(database, options.runs, seed=options.seed, **flown)
    calm = iq.campaign(
        database, options.calm_runs, seed=options.seed + 1, plan=Plan(gust_sigmas=(DESIGN_GUSTS,)), **flown
    )
    healthy = survivable = 0
    for run in (run for run in rough.runs if run.scores["switching"].loss):
        ours, oracle = replay_run(database, run.seed, variants=["switching", "oracle"], plant=plant)
        healthy += run.failure == "healthy" or ours.time[-1] < ours.trial.failure_time
        survivable += not oracle.lost
        print(f"{name}, seed {run.seed}, {run.failure}: {ours.loss}. The oracle: {oracle.loss or 'survives'}.")
    s, certified = rough.summary(), calm.statistics("switching")["steps_certified"].value
    claims = calibration([run.scores["switching"] for run in calm.runs])
    print(f"{name}: a limit was touched in {claims.touched} of {claims.minutes} certified minutes.")
    for tail in (tail for tail in claims.tails if not tail.holds):
        print(
            f"{name}: {tail.signal} passed {tail.level} deviations {tail.observed / tail.claimed:.1f} times too often."
        )
    return [
        *(name, f"{next(iter(database.banks.values())).dt:g}", len(database.failures), s["runs"], s["lost"], healthy),
        *(survivable, f"{100 * s['right_share']:.1f} %", s["median_seconds_to_select"], len(calm.runs)),
        *(calm.summary()["lost"], f"{100 * certified:.0f} %", "yes" if claims.holds else "no"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FLEETS))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--calm-runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=41)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table(HEADERS, [row(name, Path(scratch), given) for name in given.names or FLEETS])
