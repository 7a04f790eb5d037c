"""Surfaces that serve both axes."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import intervalq as iq
from intervalq.models import airframe as af
from intervalq.models.design.banks import design
from intervalq.models.design.mixing import surface_moves
from intervalq.models.failures import Effect, Failure, damage
from intervalq.models.fleet import FleetFile, build_fleet

ELEVONS = Path(__file__).parent / "cases" / "elevons"


def wing(change=lambda tables: None):
    tables = tomllib.loads((ELEVONS / "both_pitch.toml").read_text())
    change(tables)
    return iq.read_aircraft(tables)["cruise"]


def effects(airframe):
    """The six coefficients of a unit of each role's move."""
    table = airframe.derivatives(airframe.alpha)[:, af.BY_SURFACE :]
    return {m.role: table @ airframe.effective(m.pattern)[: len(table.T)] for m in surface_moves(airframe)}


def damaged(airframe, kind, severity, *targets):
    return damage(airframe, Failure("mine", (Effect(kind, severity, targets),)))


@pytest.fixture(scope="module")
def designed():
    banks, problems = design(iq.read_fleet(ELEVONS / "fleet.toml"))
    return banks["cruise"], problems


@pytest.mark.parametrize("roles", [("pitch", "pitch"), ("pitch", "roll"), ("roll", "roll")])
@pytest.mark.parametrize("sign", [1, -1])
def test_elevons_are_mixed_as_they_were_by_hand_whatever_their_roles_and_signs(roles, sign):
    def change(tables):
        tables["surfaces"]["left"]["role"], tables["surfaces"]["right"]["role"] = roles
        controls = tables["configurations"]["cruise"]["controls"]
        controls["right"] = {name: sign * value for name, value in controls["right"].items()}

    by_hand, mixed = effects(iq.read_aircraft(ELEVONS / "mixed_by_hand.toml")["cruise"]), effects(wing(change))
    assert mixed.keys() == by_hand.keys()
    for role, column in by_hand.items():
        assert mixed[role] == pytest.approx(column, abs=2e-4)


@pytest.mark.parametrize(("kind", "severity"), [("effectiveness", 0.5), ("reversal", 0.7)])
def test_with_one_elevon_damaged_neither_axis_disturbs_the_other(kind, severity):
    moved = effects(damaged(wing(), kind, severity, "left"))
    assert abs(moved["pitch"][af.ROLLING]) < 1e-4 < 0.05 < abs(moved["pitch"][af.PITCHING])
    assert abs(moved["roll"][af.PITCHING]) < 2e-4 < 0.05 < abs(moved["roll"][af.ROLLING])


def test_a_lone_twin_serves_the_axis_that_has_nothing_else():
    vtail = iq.read_aircraft("vtail")["cruise"]
    assert [(m.name, m.role) for m in surface_moves(damaged(wing(), "jam", 0, "left"))] == [("right", "roll")]
    tail = [(m.name, m.role) for m in surface_moves(damaged(vtail, "jam", 0, "left-tail"))]
    assert tail == [("aileron", "roll"), ("right-tail", "pitch")]


def test_damage_to_a_wing_takes_its_own_elevon_and_to_the_fin_both_halves_of_a_v_tail():
    assert [e.gain for e in damaged(wing(), "wing", 0.5, "right").effectors] == [1, 0.5, 1]
    assert [e.gain for e in damaged(iq.read_aircraft("vtail")["cruise"], "fin", 0.5).effectors] == [1, 0.5, 0.5, 1]


def test_ordinary_surfaces_are_not_taken_for_twins():
    for name in "b747", "citation", "f16", "motorglider":
        assert not any(e.twin for airframe in iq.read_aircraft(name).values() for e in airframe.effectors)


def test_two_surfaces_that_cannot_roll_are_refused():
    def change(tables):
        tables["configurations"]["cruise"]["controls"] = {"left": {"Cm": -0.2}, "right": {"Cm": -0.2}}

    with pytest.raises(iq.InputError, match='one "roll" or "yaw"'):
        wing(change)


def test_a_stall_controller_may_not_take_the_surfaces_that_roll():
    settings = FleetFile.model_validate({"aircraft": "", "conditions": {"cruise": {"stall_recovery": ["healthy"]}}})
    with pytest.raises(iq.InputError, match="also steers with"):
        build_fleet(settings, {"cruise": wing()})


@pytest.mark.parametrize("failure", ["weak", "jam"])
@pytest.mark.parametrize("axis", ["longitudinal", "lateral"])
def test_mirror_image_failures_pose_the_same_problem(designed, failure, axis):
    left, right = (designed[1][f"cruise/{side}-{failure}/{axis}"] for side in ("left", "right"))
    for name in "A", "B", "low", "high", "weight":
        assert abs(getattr(left, name)) == pytest.approx(abs(getattr(right, name)), rel=0.005, abs=1e-9), name
    assert np.sort(left.reserved, axis=0) == pytest.approx(np.sort(right.reserved, axis=0), rel=0.05)
    noises = [np.linalg.norm(problem.noise.shocks, axis=1) for problem in (left, right)]
    assert noises[0] == pytest.approx(noises[1], rel=0.05, abs=1e-6)


@pytest.mark.parametrize(("group", "word"), [("states", "travel"), ("actions", "rate")])
def test_verify_checks_the_shares_of_a_surface(designed, group, word):
    bank, problems = designed
    problems = {name: problem for name, problem in problems.items() if "healthy" in name}
    assert bank.verify(problems) == []
    greedy = problems["cruise/healthy/lateral"]
    signals = getattr(greedy, group)
    high = np.append(signals.high[:-1], 1.05 * signals.high[-1])
    problems[greedy.name] = replace(greedy, **{group: replace(signals, high=high)})
    assert f"the axes' shares exceed the {word} of left" in "".join(bank.verify(problems))
