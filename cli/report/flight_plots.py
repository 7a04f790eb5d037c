"""The figure of one trial's flights: the motion, the estimates, the selected controller and the warnings."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from intervalq.cli.report.plots import BLUE, GREEN, GREY, ORANGE, RED, label
from intervalq.models.arrays import Floats
from intervalq.models.problem import RISK
from intervalq.onboard.events import Kind

if TYPE_CHECKING:
    from intervalq.simulation.flight import Flight

COLOURS = {"switching": BLUE, "no-switching": RED, "oracle": GREEN, "instant-oracle": "#7a4fb3"}
MOTIONS = {
    "bank": "Bank (deg)",
    "pitch": "Pitch (deg)",
    "beta": "Sideslip (deg)",
    "heading": "Heading (deg)",
    "altitude": "Altitude (m)",
}
LEAST_RISK = 1e-10
BAND_POINTS = 600  # A filled band is not simplified as a line is, so a long flight's is thinned to so many.


def draw_flights(figure: Figure, flights: "Sequence[Flight]") -> None:
    """Flights of the same trial, on shared axes."""
    figure.set_size_inches(12, 9.2)
    figure.set_layout_engine("constrained")
    left, right = figure.subplots(5, 2, sharex=True).T
    longest = max(flights, key=lambda flight: (flight.time[-1], flight.variant == "switching"))
    if not longest.trial.start:  # On the way to a runway, guidance chooses the bank.
        left[0].plot(longest.time, np.degrees(longest.wanted_bank), color=GREY, linestyle="--", label="commanded bank")
    for axes, (name, title) in zip(left, MOTIONS.items(), strict=True):
        axes.set_title(title)
        for flight in flights:
            _draw_motion(axes, flight, name)
    shown = next((flight for flight in flights if flight.variant == "switching"), longest)
    _draw_estimates(right[:2], shown)
    draw_choices(right[2], flights, lambda flight: flight.flown_by)
    right[2].set_title("Selected controller")
    _draw_events(right[3], flights)
    _draw_risks(right[4], flights)
    for axes in (*left, *right):
        mark_failure(axes, longest)
    for axes in left[-1], right[-1]:
        axes.set(xlabel="time (s)", xlim=(0, max(longest.time[-1] * 1.01, 1)))
    share_legend(figure, left[:1])


def colour_of(variant: str) -> str:
    return COLOURS.get(variant, ORANGE)


def mark_failure(axes: Axes, flight: "Flight") -> None:
    """Mark the failure on an axis of time."""
    if flight.trial.failure.effects:
        axes.axvline(flight.trial.failure_time, color="black", linewidth=0.9, linestyle=":", label="failure")


def share_legend(figure: Figure, panels: Sequence[Axes], columns: int = 7) -> None:
    """One legend above the figure, with each label of these panels once."""
    entries = {name: handle for axes in panels for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def draw_choices(axes: Axes, flights: "Sequence[Flight]", names: "Callable[[Flight], Sequence[str]]") -> None:
    """Which of some `names` each flight had in each frame, with a row for each name that was used."""
    chosen = [names(flight) for flight in flights]
    rows = {name: row for row, name in enumerate(dict.fromkeys(name for each in chosen for name in each))}
    for flight, each in zip(flights, chosen, strict=True):
        axes.step(flight.time, [rows[name] for name in each], where="post", color=colour_of(flight.variant))
    axes.set_yticks(range(len(rows)), map(label, rows))
    axes.set_ylim(-0.5, len(rows) - 0.5)


def _draw_motion(axes: Axes, flight: "Flight", name: str) -> None:
    values = flight.true(name) if name == "altitude" else np.degrees(flight.true(name))
    axes.plot(flight.time, values, color=colour_of(flight.variant), label=flight.variant)
    if times := [event.time for event in flight.switches]:
        at = np.interp(times, flight.time, values)
        axes.plot(times, at, "o", color=colour_of(flight.variant), markerfacecolor="white", label="switch")
    if flight.lost:
        axes.plot(
            flight.time[-1], values[-1], "X", color=colour_of(flight.variant), markersize=9, label="aircraft lost"
        )


def _draw_estimates(panels: Sequence[Axes], flight: "Flight") -> None:
    """The parameters that the failure changes most, or else that the filter moved most."""
    bank = flight.bank
    right = bank.signatures[bank.names.index(flight.right[0])]
    moved = (10 * np.abs(right) + np.abs(flight.parameters[-1])) / bank.reach
    for axes, index in zip(panels, np.argsort(-moved), strict=False):
        name = bank.parameters[index]
        base = float(name in bank.airframe.effector_names)
        estimate, spread = base + flight.parameters[:, index], 2 * flight.deviations[:, index]
        band = _thinned(flight.time, estimate - spread, estimate + spread)
        axes.fill_between(*band, color=colour_of(flight.variant), alpha=0.18, lw=0)
        axes.plot(flight.time, estimate, color=colour_of(flight.variant), label="estimate ± 2 sigma")
        model = base + right[index] * (flight.time >= flight.trial.failure_time)
        axes.plot(flight.time, model, color="black", linewidth=0.9, linestyle="--", label="nearest model")
        axes.set_title(f"Effectiveness of {label(name)}" if base else f"Change of {label(name)}")
    panels[0].legend(ncols=2, fontsize=8, loc="lower right", bbox_to_anchor=(1, 0.97))


def _thinned(time: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    starts = np.arange(0, len(time), 1 + len(time) // BAND_POINTS)
    return time[starts], np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)


def _draw_risks(axes: Axes, flights: "Sequence[Flight]") -> None:
    for flight in flights:
        axes.plot(flight.time, flight.risks.clip(LEAST_RISK), color=colour_of(flight.variant), linewidth=1)
    axes.axhline(RISK, color=GREY, linestyle="--", linewidth=1)
    axes.set(yscale="log", ylim=(LEAST_RISK / 3, 3), title="Risk of touching a limit in the next minute")
    axes.set_yticks([LEAST_RISK, RISK, 1], [f"≤ {LEAST_RISK:.0e}", f"certified ≤ {RISK:.0e}", "no claim"])
    axes.minorticks_off()


def _draw_events(axes: Axes, flights: "Sequence[Flight]") -> None:
    raised = {event.kind for flight in flights for event in flight.events} - {Kind.SWITCH}
    kinds = [kind for kind in Kind if kind in raised or kind is Kind.INVERSION]
    height = 0.7 / len(flights)
    for number, flight in enumerate(flights):
        offset, colour = (number + 0.5) * height - 0.35, colour_of(flight.variant)
        edges = np.flatnonzero(np.diff(flight.statuses == 0, prepend=False, append=False))
        starts, ends = flight.time[np.minimum(edges, len(flight.time) - 1)].reshape(-1, 2).T
        spans = list(zip(starts, ends - starts, strict=True))
        axes.broken_barh(spans, (offset - height / 2, height), color=colour, alpha=0.6, lw=0)
        shown = [event for event in flight.events if event.kind in raised]
        rows = [1 + kinds.index(event.kind) + offset for event in shown]
        axes.plot([event.time for event in shown], rows, "v", color=colour, markersize=5, clip_on=False)
    axes.set_yticks(range(len(kinds) + 1), ["certified", *kinds])
    axes.set(title="Warnings, advice and certified steps", ylim=(-0.6, len(kinds) + 0.6))
