"""The figures of landings: one trial's way to the runway, and where a campaign's runs touched down."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from intervalq.cli.report.flight_plots import colour_of, draw_choices, mark_failure, share_legend
from intervalq.cli.report.plots import GREEN, GREY, ORANGE
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.simulation.touchdown import BOX, SURVIVABLE, Touchdown

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight

FINAL = 1500.0  # The close view starts so far before the threshold.
MOST_MARKERS = 500  # More touchdowns than this are drawn as pixels, which keeps the page small.
_ALONG = "past the threshold"


def draw_landings(figure: Figure, flights: "Sequence[Flight]") -> None:
    """Flights of one trial to a runway: by distance on the left, by time on the right, and the touchdown below."""
    figure.set_size_inches(12, 9.6)
    figure.set_layout_engine("constrained")
    (track, airspeed), (profile, settings), (final, points), (place, firmness) = figure.subplots(4, 2)
    for flight in flights:
        along, height = flight.true("north"), flight.true("altitude")
        _draw_path(track, flight, along / 1000, flight.true("east") / 1000)
        _draw_path(profile, flight, along / 1000, height)
        _mark_changes(profile, flight, along / 1000, height)
        near = (along > -FINAL) & (along < SURVIVABLE.furthest) & (height < 0.1 * FINAL)
        final.plot(np.where(near, along, np.nan), height, color=colour_of(flight.variant))
    track.plot(
        [0, SURVIVABLE.furthest / 1000],
        [0, 0],
        color=GREY,
        linewidth=6,
        solid_capstyle="butt",
        zorder=1,
        label="runway",
    )
    track.set(title="Ground track", xlabel=f"{_ALONG} (km)", ylabel="to the right (km)", yinverted=True)
    profile.sharex(track)
    profile.set(title="Vertical profile", xlabel=f"{_ALONG} (km)", ylabel="height (m)", ylim=(0, None))
    final.axvspan(BOX.nearest, BOX.furthest, color=GREEN, alpha=0.15, linewidth=0)
    final.set(title="Final approach and flare", xlabel=f"{_ALONG} (m)", ylabel="height (m)")
    final.set(xlim=(-FINAL, SURVIVABLE.furthest), ylim=(0, 0.1 * FINAL))
    _draw_configuration(airspeed, settings, points, flights)
    _draw_limits(place, firmness)
    for flight in flights:
        if flight.touchdown:
            _draw_touchdowns(place, firmness, [flight.touchdown], flight.variant, markersize=8)
    if not any(flight.touchdown for flight in flights):
        place.set_title("Touchdown: none")
    share_legend(figure, [track, profile, place])


def draw_scatter(figure: Figure, campaign: "Campaign") -> None:
    """Every touchdown of a campaign against the box."""
    figure.set_size_inches(12, 3.6)
    figure.set_layout_engine("constrained")
    place, firmness = figure.subplots(1, 2)
    _draw_limits(place, firmness)
    for variant in reversed(campaign.variants):
        found = [touchdown for run in campaign.runs if (touchdown := run.scores[variant].touchdown)]
        name, many = f"{variant}: {len(found)} of {len(campaign.runs)} runs touched down", len(found) > MOST_MARKERS
        _draw_touchdowns(place, firmness, found, variant, label=name, markersize=2 if many else 4, rasterized=many)
    share_legend(figure, [place], columns=4)


def _draw_path(axes: Axes, flight: "Flight", x: np.ndarray, y: np.ndarray) -> None:
    colour, struck = colour_of(flight.variant), np.searchsorted(flight.time, flight.trial.failure_time)
    axes.plot(x, y, color=colour, label=flight.variant)
    if flight.trial.failure.effects and struck < len(x):
        axes.plot(x[struck], y[struck], "*", color="black", markersize=8, label="failure")
    if flight.lost:
        axes.plot(x[-1], y[-1], "X", color=colour, markersize=9, clip_on=False, zorder=3, label="aircraft lost")


def _mark_changes(axes: Axes, flight: "Flight", x: np.ndarray, y: np.ndarray) -> None:
    """Mark where the flaps and the gear come to rest, and where the operating point changes."""
    flaps, gear = (np.flatnonzero(np.diff(1.0 * (np.diff(each) != 0)) < 0) + 1 for each in flight.settings.T)
    points = np.flatnonzero(np.diff(flight.points)) + 1
    for frames, marker, name in (
        (points, "|", "new operating point"),
        (flaps, "s", "flaps set"),
        (gear, "v", "gear set"),
    ):
        if len(frames):
            style: dict[str, Any] = {"markerfacecolor": "white", "markersize": 12 if marker == "|" else 6}
            axes.plot(x[frames], y[frames], marker, color=colour_of(flight.variant), label=name, **style)


def _draw_configuration(airspeed: Axes, settings: Axes, points: Axes, flights: "Sequence[Flight]") -> None:
    for flight in flights:
        colour, (flaps, gear) = colour_of(flight.variant), flight.settings.T
        scale = [true_per_equivalent(altitude) for altitude in flight.true("altitude").tolist()]
        airspeed.plot(flight.time, flight.true("airspeed") / scale, color=colour)
        settings.plot(flight.time, np.degrees(flaps), color=colour)
        settings.plot(flight.time, np.where(gear >= 1, np.degrees(flaps), np.nan), color=colour, lw=7, alpha=0.25)
    draw_choices(points, flights, lambda flight: [flight.conditions[index] for index in flight.points])
    airspeed.set_title("Equivalent airspeed (m/s)")
    settings.set_title("Flaps (deg), shaded while the gear is down")
    points.set_title("Operating point")
    for axes in airspeed, settings, points:
        mark_failure(axes, flights[0])
        axes.set(xlabel="time (s)", xlim=(0, max(1, *(1.01 * flight.time[-1] for flight in flights))))


def _draw_limits(place: Axes, firmness: Axes) -> None:
    for limits, name, colour in (SURVIVABLE, "survivable", ORANGE), (BOX, "the box", GREEN):
        style: dict[str, Any] = {"edgecolor": colour, "facecolor": (colour, 0.1), "label": name}
        length, bank = limits.furthest - limits.nearest, math.degrees(limits.bank)
        place.add_patch(Rectangle((limits.nearest, -limits.offset), length, 2 * limits.offset, **style))
        firmness.add_patch(Rectangle((-bank, 0), 2 * bank, limits.sink, **style))
    place.set(title="Touchdown: where", xlabel=f"{_ALONG} (m)", ylabel="to the right (m)", yinverted=True)
    firmness.set(title="Touchdown: how", xlabel="bank (deg)", ylabel="sink rate (m/s)")
    for axes in place, firmness:
        axes.autoscale()


def _draw_touchdowns(place: Axes, firmness: Axes, found: Sequence[Touchdown], variant: str, **style: Any) -> None:
    """One that is far outside the limits is drawn as a cross at the edge, so that a crash does not hide the box."""
    distance, offset, sink, bank = np.reshape(found, (-1, len(Touchdown._fields))).T
    most = SURVIVABLE
    for axes, points, low, high in (
        (place, [distance, offset], [-most.furthest / 2, -2 * most.offset], [1.5 * most.furthest, 2 * most.offset]),
        (
            firmness,
            [np.degrees(bank), sink],
            [-2 * np.degrees(most.bank), 0],
            [2 * np.degrees(most.bank), 2 * most.sink],
        ),
    ):
        true = np.transpose(points)
        shown = true.clip(low, high)
        far = (shown != true).any(axis=1)
        axes.plot(*shown[~far].T, "o", color=colour_of(variant), markeredgewidth=0, **style)
        if far.any():
            crosses: dict[str, Any] = style | {"label": "off the scale"}
            axes.plot(*shown[far].T, "x", color=colour_of(variant), **crosses)
