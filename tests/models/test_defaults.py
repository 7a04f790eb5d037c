"""What is derived from the aircraft, what a fleet may state in its place, and what it may not."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import intervalq as iq
from intervalq.models import airframe as af
from intervalq.models.design.airmass import drifting_covariance, join_air, turning_rates
from intervalq.models.design.banks import design
from intervalq.models.design.choices import RULES, choices
from intervalq.models.design.defaults import Chooser, Trimmed, frame_and_pace
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.tuning import DEFAULT_TUNING, Pace, scaled_tuning
from intervalq.models.dynamics import AIRSPEED, evaluate
from intervalq.models.fleet import FleetFile, build_fleet

UAV = iq.read_aircraft(Path(__file__).parent / "cases" / "small-uav" / "aircraft.toml")


def fleet(airframes=UAV, **settings):
    return build_fleet(FleetFile.model_validate({"aircraft": "mine"} | settings), airframes)


def choosers(fleet):
    points = [Trimmed(c, iq.trim(c.airframe, c.altitude, c.airspeed)) for c in fleet.conditions]
    return [Chooser(fleet, point, *frame_and_pace(fleet, points)) for point in points]


def test_the_shipped_747_keeps_what_it_was_tuned_with():
    for chosen in choosers(iq.read_fleet("b747")):
        assert (chosen.dt, scaled_tuning(chosen.pace), chosen.pace.drift) == (0.2, DEFAULT_TUNING, 0)
        assert np.degrees(chosen.limits[1:]) == pytest.approx([10, 8, 13, 10, 15, 8, 35])
        assert np.degrees(chosen.command_rates[1:]) == pytest.approx([0.32, 2.5])
        assert (chosen.loss.least_load, chosen.loss.most_load, chosen.loss.stall_seconds) == (-1, 2.5, 10)


def test_a_747_with_no_settings_gets_about_the_same():
    for chosen in choosers(fleet(iq.read_aircraft("b747"), conditions={"approach": {}, "cruise": {}})):
        assert (chosen.dt, chosen.pace) == (0.2, Pace())
        assert np.degrees(chosen.limits[1:]) == pytest.approx([10, 8, 13, 10, 15, 8, 35], rel=0.35)


def test_what_is_stated_is_used_and_shown_as_stated():
    stated = {"dt_s": 0.02, "limits": {"p_dps": 70}, "weights": {"bank": 20}, "loss": {"bank_deg": 50}}
    banks, problems = design(fleet(**stated))
    rows = {row.key: row for row in choices(banks["cruise"])}
    assert [key for key, row in rows.items() if row.stated] == ["dt_s", "limits.p_dps", "weights.bank", "loss.bank_deg"]
    lateral = problems["cruise/healthy/lateral"]
    assert lateral.dt == 0.02
    assert np.degrees(lateral.high[1:3]) == pytest.approx([70, rows["limits.r_dps"].value], rel=0.01)
    assert lateral.weight[3] * lateral.high[3] ** 2 == pytest.approx(20, rel=0.01)
    assert banks["cruise"].assumptions.loss.bank == math.radians(50)
    assert rows["limits.r_dps"].source == RULES["limits.r_dps"]


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        (None, "dt_s", 0.2),
        ("limits", "r_dps", 5),
        ("limits", "q_dps", 2),
        ("limits", "bank_deg", 15),
        ("limits", "bank_deg", 70),
        ("limits", "beta_deg", 25),
        ("limits", "most_load_g", 1.2),
        ("limits", "least_load_g", 0.9),
        ("loss", "bank_deg", 20),
        ("loss", "most_pitch_deg", 3),
        ("commands", "bank_dps", 500),
    ],
)
def test_a_value_that_cannot_work_is_refused_with_one_that_can(table, key, value):
    def stating(value):
        return fleet(**({table: {key: value}} if table else {key: value}))

    with pytest.raises(iq.InputError, match=key) as error:
        choosers(stating(value))
    offered = float(re.search(rf"Write {key} = (-?[\d.]+\d|\d)", str(error.value))[1])
    assert choosers(stating(offered))[0].chosen[f"{table}.{key}" if table else key] == offered


def test_an_unstable_aircraft_is_refused_a_long_latency():
    with pytest.raises(iq.InputError, match=r"doubles an upset in 1 s.*at most 0\.6"):
        choosers(fleet(iq.read_aircraft("f16"), latency_s=0.9))


def test_the_load_factor_is_the_lift_s_and_verify_holds_a_problem_to_its_limit():
    banks, problems = design(fleet(limits={"most_load_g": 2.5}))
    bank, pitch = banks["cruise"], problems["cruise/healthy/longitudinal"]
    lift = bank.airframe.derivatives(bank.trim.state[af.ALPHA])[af.LIFT, af.BY_ONE]
    assert pitch.outputs.C[0, af.ALPHA] == pytest.approx(5.61 / lift, rel=0.03)
    assert [*pitch.outputs.low, *pitch.outputs.high] == pytest.approx([-2.5, 1.5], abs=0.01)
    assert bank.verify(problems) == []
    problems[pitch.name] = replace(pitch, outputs=replace(pitch.outputs, high=1.01 * pitch.outputs.high))
    assert "limits on the load factor" in "".join(bank.verify(problems))


def test_drifting_with_the_gusts_is_only_a_change_of_coordinates():
    airframe, drift, gust = UAV["cruise"], 0.8, np.array([2.0, -3.0, 1.5])
    steady = iq.trim(airframe, 900, 25)
    x = steady.state + np.array([1, 0.02, 0.2, 0, 0.05, 0.5, -0.3, 0.2, 0])

    def drifting(x, gust):
        moved = x.copy()
        join_air(moved, gust, -drift)
        return np.concatenate([moved, (1 - drift) * gust, [0.0]])

    y, true = drifting(x, gust), evaluate(airframe, x, steady.commands, gust)
    seen = evaluate(airframe, y[:GUSTS], steady.commands, y[GUSTS:-1])
    assert seen[AIRSPEED:] == pytest.approx(true[AIRSPEED:])
    rates = (drifting(x + 1e-7 * true[:GUSTS], gust) - y)[: af.MOTIONS] / 1e-7
    assert seen[: af.MOTIONS] + turning_rates(y, y[GUSTS:], drift) == pytest.approx(rates, abs=1e-4)

    P = np.diag(np.arange(MASS) >= GUSTS) * (np.arange(MASS) < MASS - 1) * 1.0
    slopes = np.array([(drifting(x, gust + step) - y) / 1e-7 for step in 1e-7 * np.eye(3)])
    assert drifting_covariance(P, y, drift) == pytest.approx(slopes.T @ slopes, abs=1e-5)
