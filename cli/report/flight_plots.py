"""The figure of one trial's flights: the motion, the estimates, the selected controller and the warnings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from intervalq.cli.report.plots import BLUE, GREEN, GREY, ORANGE, RED, label
from intervalq.onboard.events import Kind

if TYPE_CHECKING:
    from intervalq.simulation.flight import Flight

COLOURS = {"switching": BLUE, "no-switching": RED, "oracle": GREEN, "instant-oracle": "#7a4fb3"}
MOTIONS = {"bank": "Bank (deg)", "pitch": "Pitch (deg)", "beta": "Sideslip (deg)", "altitude": "Altitude (m)"}


def draw_flights(figure: Figure, flights: "Sequence[Flight]") -> None:
    """Flights of the same trial, on shared axes."""
    figure.set_size_inches(12, 7.6)
    figure.set_layout_engine("constrained")
    left, right = figure.subplots(4, 2, sharex=True).T
    longest = max(flights, key=lambda flight: (flight.time[-1], flight.variant == "switching"))
    left[0].plot(longest.time, np.degrees(longest.wanted_bank), color=GREY, linestyle="--", label="commanded bank")
    for axes, (name, title) in zip(left, MOTIONS.items(), strict=True):
        axes.set_title(title)
        for flight in flights:
            _draw_motion(axes, flight, name)
    shown = next((flight for flight in flights if flight.variant == "switching"), longest)
    _draw_estimates(right[:2], shown)
    _draw_selections(right[2], flights)
    _draw_warnings(right[3], flights)
    for axes in (*left, *right):
        if longest.trial.failure.effects:
            axes.axvline(longest.trial.failure_time, color="black", linewidth=0.9, linestyle=":", label="failure")
    for axes in left[-1], right[-1]:
        axes.set(xlabel="time (s)", xlim=(0, max(longest.time[-1] * 1.01, 1)))
    handles, names = left[0].get_legend_handles_labels()
    entries = dict(zip(names, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=len(entries))


def _colour(flight: "Flight") -> str:
    return COLOURS.get(flight.variant, ORANGE)


def _draw_motion(axes: Axes, flight: "Flight", name: str) -> None:
    values = flight.true(name) if name == "altitude" else np.degrees(flight.true(name))
    axes.plot(flight.time, values, color=_colour(flight), label=flight.variant)
    if times := [event.time for event in flight.switches]:
        at = np.interp(times, flight.time, values)
        axes.plot(times, at, "o", color=_colour(flight), markerfacecolor="white", label="switch")
    if flight.lost:
        axes.plot(flight.time[-1], values[-1], "X", color=_colour(flight), markersize=9, label="aircraft lost")


def _draw_estimates(panels: Sequence[Axes], flight: "Flight") -> None:
    """The parameters that the failure changes most, or else that the filter moved most."""
    bank = flight.bank
    right = bank.signatures[bank.names.index(flight.right[0])]
    moved = (10 * np.abs(right) + np.abs(flight.parameters[-1])) / bank.reach
    for axes, index in zip(panels, np.argsort(-moved), strict=False):
        name = bank.parameters[index]
        base = float(name in bank.airframe.effector_names)
        estimate, spread = base + flight.parameters[:, index], 2 * flight.deviations[:, index]
        axes.fill_between(flight.time, estimate - spread, estimate + spread, color=_colour(flight), alpha=0.18, lw=0)
        axes.plot(flight.time, estimate, color=_colour(flight), label="estimate ± 2 sigma")
        model = base + right[index] * (flight.time >= flight.trial.failure_time)
        axes.plot(flight.time, model, color="black", linewidth=0.9, linestyle="--", label="nearest model")
        axes.set_title(f"Effectiveness of {label(name)}" if base else f"Change of {label(name)}")
    panels[0].legend(ncols=2, fontsize=8, loc="lower right", bbox_to_anchor=(1, 0.97))


def _draw_selections(axes: Axes, flights: "Sequence[Flight]") -> None:
    rows = {index: row for row, index in enumerate(dict.fromkeys(i for flight in flights for i in flight.selections))}
    for flight in flights:
        axes.step(flight.time, [rows[index] for index in flight.selections], where="post", color=_colour(flight))
    axes.set_yticks(range(len(rows)), [label(flights[0].bank.scenarios[index].name) for index in rows])
    axes.set(title="Selected controller", ylim=(-0.5, len(rows) - 0.5))


def _draw_warnings(axes: Axes, flights: "Sequence[Flight]") -> None:
    raised = {event.kind for flight in flights for event in flight.warnings}
    kinds = [kind for kind in Kind if kind in raised or kind is Kind.INVERSION]
    height = 0.7 / len(flights)
    for number, flight in enumerate(flights):
        offset = (number + 0.5) * height - 0.35
        certified = flight.statuses == 0
        band = offset - height / 2, offset + height / 2
        axes.fill_between(flight.time, *band, where=certified, step="post", color=_colour(flight), alpha=0.6, lw=0)
        rows = [1 + kinds.index(event.kind) + offset for event in flight.warnings]
        axes.plot([event.time for event in flight.warnings], rows, "v", color=_colour(flight), markersize=5)
    axes.set_yticks(range(len(kinds) + 1), ["certified", *kinds])
    axes.set(title="Warnings, and certified steps", ylim=(-0.6, len(kinds) + 0.6))
