"""Which failures are covered where, from the index alone."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from intervalq.controllers.base import Standing
from intervalq.models.design.bank import AXES

NO_CONTROLLER, NO_TRIM = "no controller", "no trim"
ANGLES = ("alpha", "pitch", "beta", "bank", "q", "p", "r")
_STRONGEST_FIRST: list[str] = [*Standing]


def scenario_standing(scenario: Mapping[str, Any], standings: Mapping[str, str]) -> str:
    """The weaker standing of a scenario's axes, given each controller's, or else `NO_TRIM` or `NO_CONTROLLER`.

    `scenario` is one of `Database.scenarios`. A word that is no `Standing`, as for a failed check, is the weakest.
    """
    if scenario["reason"]:  # A bank keeps only the words of its reason.
        return NO_TRIM if NO_TRIM in scenario["reason"] else NO_CONTROLLER
    found = [standings.get(scenario["controllers"].get(axis), NO_CONTROLLER) for axis in AXES]
    return max(found, key=lambda word: [*_STRONGEST_FIRST, word].index(word))


def scenario_reach(scenario: Mapping[str, Any], summaries: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The strongest turbulence that a scenario is certified in, and the least and most of each angle in its sets.

    Rates are in degrees a second. What the controllers' `summaries` do not say is None, or is left out.
    """
    axes = [summaries.get(scenario["controllers"].get(axis), {}) for axis in AXES]
    gusts: list[Any] = [summary.get("strongest_turbulence_mps") for summary in axes]
    return {
        "strongest_turbulence_mps": None if None in gusts else min(gusts),
        "extent_deg": {
            name: {end: math.degrees(ends[end]) for end in ("min", "max")}
            for summary in axes
            for name, ends in summary.get("extent", {}).items()
            if name in ANGLES
        },
    }


def coverage_map(scenarios: Iterable[Mapping[str, Any]], standings: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Each scenario's standing, by its name and then by the operating points that have it."""
    grid: dict[str, dict[str, str]] = {}
    for scenario in scenarios:
        grid.setdefault(scenario["name"], {})[scenario["bank"]] = scenario_standing(scenario, standings)
    return grid


def axis_controllers(scenarios: Iterable[Mapping[str, Any]]) -> set[str]:
    """The controllers that the map speaks for. It leaves out those for a stall, and those of problem files."""
    return {name for scenario in scenarios for axis, name in scenario["controllers"].items() if axis in AXES}
