"""The figure of one trial's flights against the aircraft's limits."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from intervalq.cli.report.flight_plots import colour_of, mark_failure, share_legend
from intervalq.cli.report.plots import GREY, label
from intervalq.models.airframe import GRAVITY
from intervalq.models.arrays import Floats

if TYPE_CHECKING:
    from intervalq.simulation.flight import Flight

COLUMNS = 4


class _Trace(NamedTuple):
    """One panel's signals, one in each column, and its limits, each a number or a value for each frame."""

    title: str
    signals: Floats
    limits: Sequence[float | Floats]


def draw_limits(figure: Figure, flights: "Sequence[Flight]") -> None:
    """Flights of the same trial: the air data, the load and the thrust, and then each surface above its rate."""
    layouts, longest = [list(_rows(flight)) for flight in flights], max(flights, key=lambda flight: flight.time[-1])
    figure.set_size_inches(12, 0.7 + 1.75 * len(layouts[0]))
    figure.set_layout_engine("constrained")
    panels = figure.subplots(len(layouts[0]), COLUMNS)
    for flight, layout in zip(flights, layouts, strict=True):
        for row, traces in zip(panels, layout, strict=True):
            for axes, trace in zip(row, traces, strict=False):
                axes.plot(flight.time, trace.signals, color=colour_of(flight.variant), lw=1, label=flight.variant)
                _draw_limits(axes, flight.time, trace)
                axes.set(title=trace.title, xlim=(0, max(longest.time[-1] * 1.01, 1)))
    for axes in panels.flat:
        axes.set_visible(axes.has_data())
        mark_failure(axes, longest)
    for axes in panels[-1]:
        axes.set_xlabel("time (s)")
    share_legend(figure, panels[0, :1])


def _draw_limits(axes: Axes, time: Floats, trace: _Trace) -> None:
    for limit in trace.limits:
        axes.plot(time, np.broadcast_to(limit, time.shape), color=GREY, linestyle="--", linewidth=1, label="limit")


def _rows(flight: "Flight") -> Iterator[list[_Trace]]:
    airframe, loss, (stall_alpha, fastest) = flight.bank.airframe, flight.bank.assumptions.loss, flight.limits.T
    count, (low, high) = airframe.surface_count, airframe.travel
    thrust_range = 100 * low[count:].min(), 100 * high[count:].max()
    yield [
        _Trace("True airspeed (m/s)", flight.true("airspeed"), [fastest]),
        _Trace("Angle of attack (deg)", np.degrees(flight.true("alpha")), [np.degrees(stall_alpha)]),
        _Trace("Load factor (g)", -flight.true("az") / GRAVITY, [loss.least_load, loss.most_load]),
        _Trace("Each engine's command (%)", 100 * flight.commands[:, count:], thrust_range),
    ]
    positions, rates = [], []
    for surface, angle in zip(airframe.effectors[:count], np.degrees(flight.commands).T, strict=False):
        travel, most = np.degrees([surface.low, surface.high]).tolist(), math.degrees(surface.rate)
        positions.append(_Trace(f"Command to {label(surface.name)} (deg)", angle, travel))
        rates.append(_Trace("Its rate (deg/s)", np.diff(angle, prepend=angle[0]) / flight.bank.dt, [-most, most]))
    for first in range(0, count, COLUMNS):
        yield from (positions[first : first + COLUMNS], rates[first : first + COLUMNS])
