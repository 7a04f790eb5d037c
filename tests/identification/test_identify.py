"""Identification from flights whose aircraft is known, and from real ones."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from intervalq.identification.identify import identify, noise
from intervalq.identification.identify.likelihood import Parameters, Sensitivity
from intervalq.identification.identify.log_filter import LogFilter
from intervalq.identification.identify.survey import survey
from intervalq.identification.logs import log_columns, read_log
from intervalq.models import airframe as af
from intervalq.models.aircraft import read_aircraft
from intervalq.models.dynamics import AX, AY, AZ, evaluate
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import trim

START = builtin("templates")["aircraft"]
TRUE = {"Cma": -0.35, "Cmq": -16, "Clb": -0.075, "Cnb": 0.09, "Clp": -0.45, "Cnr": -0.11}
TRUE_CONTROLS = {"Cl_aileron": -0.15, "Cm_elevator": -0.75, "Cn_rudder": -0.1}
RECORDINGS = Path(__file__).parents[3] / "shared" / "data" / "flight" / "citation"


@pytest.fixture(scope="module")
def truth():
    tables = read_toml(START)
    cruise = tables["configurations"]["cruise"]
    cruise["derivatives"] |= TRUE
    for name, value in TRUE_CONTROLS.items():
        cruise["controls"][name[3:]][name[:2]] = value
    return read_aircraft(tables)["cruise"]


@pytest.fixture(scope="module")
def log(truth, tmp_path_factory):
    """Doublets, unevenly sampled, with a gap, empty cells, no sideslip, offset surfaces and a reversed rudder."""
    random, steady = np.random.default_rng(1), trim(truth, truth.altitude, truth.airspeed)

    def commands(t):
        doublets = np.exp(-(((t % 14 - np.array([7, 10, 3])) / 1.3) ** 4)) * np.sin(2.2 * t)
        return steady.commands + np.pad(np.radians([3, 1.5, 4]) * doublets, (0, 2))

    time = np.cumsum(random.uniform(0.06, 0.14, 290))
    time = time[(time < 14) | (time > 15.2)]
    flight = solve_ivp(lambda t, x: evaluate(truth, x, commands(t))[:9], (0, 31), steady.state, t_eval=time, rtol=1e-7)
    x, inputs = flight.y.T, np.array([commands(t) for t in time])
    felt = evaluate(truth, x, inputs)
    angles = {"alpha_deg": af.ALPHA, "pitch_deg": af.PITCH, "bank_deg": af.BANK, "p_dps": af.P, "q_dps": af.Q}
    sensors = {name: (np.degrees(x[:, i]), 0.1) for name, i in (angles | {"r_dps": af.R}).items()}
    sensors |= {"airspeed_mps": (x[:, af.SPEED], 0.5), "altitude_m": (x[:, af.ALTITUDE], 2)}
    sensors |= {f"{name}_mps2": (felt[:, i], 0.05) for name, i in {"ax": AX, "ay": AY, "az": AZ}.items()}
    columns = {"time_s": time} | {name: random.normal(*sensor) for name, sensor in sensors.items()}
    columns["p_dps"][random.random(len(time)) < 0.1] = np.nan
    columns |= dict(zip(("da_deg", "de_deg", "dr_deg"), (np.degrees(inputs[:, :3]) * [1, 1, -1] + 1.5).T, strict=True))
    path = tmp_path_factory.mktemp("log") / "doublets.csv"
    np.savetxt(path, np.column_stack(list(columns.values())), "%.5f", ",", header=",".join(columns), comments="")
    return path


@pytest.fixture(scope="module")
def found(log):
    return identify(log, START)


def test_the_true_derivatives_are_found_within_their_uncertainty(found):
    for name, true in (TRUE | TRUE_CONTROLS).items():
        estimate = found.parameters[name]
        assert abs(estimate.value - true) < min(3 * estimate.sigma, 0.5 * abs(estimate.start - true)), name


def test_the_true_modes_are_found(found, truth):
    true = modes(linearize(truth, trim(truth, truth.altitude, found.airspeed)).A)
    for name in "dutch_roll", "short_period":
        assert abs(found.modes[name] - true[name]) < min(2 * abs(found.mode_sigmas[name]), 0.05 * abs(true[name]))
        assert found.start_modes[name] != pytest.approx(true[name], rel=0.1)
    assert found.fit.identified["all"] < 0.3 * found.fit.start["all"]


def test_the_reversed_record_and_the_gap_are_announced(found):
    assert [note[:22] for note in found.notes if "against" in note] == ["The rudder acts agains"]
    assert any("2 stretches" in note for note in found.notes)


@pytest.mark.parametrize(("given", "message"), [({"mass": 13700}, "in kg"), ({"density": 0.00186}, "in kg/m3")])
def test_us_units_are_refused(log, given, message):
    with pytest.raises(InputError, match=message):
        identify(log, START, **given)


def table(name):
    if not RECORDINGS.exists():
        pytest.skip("the recordings are not here")
    return list(csv.DictReader((RECORDINGS / name).read_text().splitlines()))


@pytest.mark.parametrize("flight", "AC")
def test_a_real_dutch_roll_is_found_and_predicts_the_next_manoeuvre(flight, command):
    (row,) = (row for row in table("index.csv") if row["file"] == f"{flight}_dutch_roll.csv")
    (mode,) = (row for row in table("measured_modes.csv") if (row["flight"], row["mode"]) == (flight, "dutch_roll"))
    air = "--mass", row["mass_kg"], "--density", row["rho_kgm3"]
    other = RECORDINGS / f"{flight}_dutch_roll_yaw_damper.csv"
    run = command("identify", RECORDINGS / row["file"], "--aircraft", "citation", *air, "--predict", other, "--json")
    result = json.loads(run.stdout)
    assert result["configuration"] == "course" and result["excited"] == ["lateral"]
    assert result["modes"]["dutch_roll"][0] == pytest.approx(float(mode["fitted_real_per_s"]), rel=0.15)
    assert result["modes"]["dutch_roll"][1] == pytest.approx(float(mode["fitted_imag_radps"]), rel=0.03)
    assert all(result["prediction"]["identified"][rate] < 0.5 * result["prediction"]["start"][rate] for rate in "pqr")


@pytest.mark.parametrize("gusts", [0.0, 2.3])
def test_small_inputs_give_honest_deviations_and_the_true_gusts(fly, saved, truth, gusts):
    errors = []
    for seed in range(2):
        flight = fly(truth, seed, gusts=gusts, degrees=0.5, seconds=50, dt=0.1)
        found = identify(
            saved(log_columns(flight.time, flight.measurements, flight.commands, truth.effector_names)), START
        )
        errors += [
            (found.parameters[k].value - true) / found.parameters[k].sigma for k, true in (TRUE | TRUE_CONTROLS).items()
        ]
        noted = [float(note.split()[6]) for note in found.notes if "gusts" in note]
        assert noted == ([pytest.approx(gusts, rel=0.2)] if gusts else [])
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 1.4


def test_the_likelihood_s_slopes_are_those_of_its_cost(fly, saved, truth):
    flight = fly(truth, 0, gusts=0.5, degrees=0.5, seconds=10, dt=0.1)
    log = read_log(saved(log_columns(flight.time, flight.measurements, flight.commands, truth.effector_names)), truth)
    recording = survey(log, truth)
    u, (part,) = recording.unknowns, recording.stretches
    free = np.isin(u.names, ["Cnb", "Cma", "Clp", "Cn_rudder", "accelerometer_ahead_m", "vane_excess_gain", "q_bias"])
    parameters, levels = Parameters(u.terms[free], with_noise=True), len(recording.levels)
    recording.levels[: noise.FACTORS] = 0.01  # The slopes leave out how the wander depends on the estimate.

    def evidence(step):
        changes = np.zeros(len(free))
        changes[free] = step[levels:]
        follower = LogFilter(u, changes, recording.levels * (1 + step[:levels]), part, outlier=np.inf)
        return Sensitivity(follower, parameters).take(0, len(part.log.time))

    at = evidence(np.zeros(levels + free.sum()))
    steps = np.diag(np.minimum(at.information.diagonal() ** -0.5, 1) / 100)
    differences = [(evidence(step).cost - evidence(-step).cost) / 2 for step in steps]
    np.testing.assert_allclose(steps @ at.gradients.sum(axis=0), differences, rtol=0.1, atol=2e-3)
