"""Operating points: how far one reaches, and where to put them to cover a region of flight."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import SEA_LEVEL_DENSITY, true_per_equivalent
from intervalq.models.envelope import Setting, airframe_at

# How far a point reaches. Its set points go to 18 % of its true airspeed, and its gains stay near their best while the
# dynamic pressure is within a factor of 1.5.
TRUE_REACH, EQUIVALENT_REACH, FLAP_REACH = 0.14, 0.2, math.radians(5.5)
LOW = 914.4  # 3,000 ft: data for sea level is flown this high, to leave the ground out of it.
LANDING_CEILING = 2500.0  # A point with flaps, or at most this high, may serve for a landing.
SLOWEST = 1.22  # A region starts at this multiple of the speed at the peak of the lift,
FASTEST = 0.92  # and ends at this share of the greatest allowed speed.
_GRID = 13


class OperatingPoint(NamedTuple):
    """An altitude, a true airspeed and an angle of the flaps."""

    altitude: float
    speed: float
    flaps: float = 0.0

    @property
    def place(self) -> tuple[float, float, float]:
        """Its coordinates, in each of which a point reaches 1."""
        true, per_equivalent = math.log(self.speed), math.log(true_per_equivalent(self.altitude))
        return true / TRUE_REACH, (true - per_equivalent) / EQUIVALENT_REACH, self.flaps / FLAP_REACH


class Region(NamedTuple):
    """The ranges of altitude and of equivalent airspeed with the least flaps, and the flaps' further angles."""

    altitudes: tuple[float, float]
    airspeeds: tuple[float, float]
    flaps: tuple[float, ...]


def reaches(places: Floats, place: Sequence[float] | Floats) -> Floats:
    """How far `place` is from each of `places`. Within 1 it is in reach."""
    return np.abs(places - place).max(axis=-1)


def stall_speed(airframe: Airframe) -> float:
    """The equivalent airspeed at which the peak of the lift just carries the weight."""
    peak = airframe.derivatives(airframe.stall_alpha)[af.LIFT, af.BY_ONE]
    return math.sqrt(2 * airframe.mass * GRAVITY / (SEA_LEVEL_DENSITY * airframe.area * peak))


def _flown(airframes: Sequence[Airframe], region: Region) -> Iterator[OperatingPoint]:
    """A grid over the region, without what is too slow or too fast. Further flaps are flown low, at any such speed."""
    least, low = min(a.flap_angle for a in airframes), max(region.altitudes[0], min(LOW, region.altitudes[1]))
    rows = [(altitude, least) for altitude in np.unique(np.linspace(low, region.altitudes[1], _GRID)).tolist()]
    for altitude, flaps in (*rows, *((low, angle) for angle in region.flaps if angle > least)):
        scale, middle = true_per_equivalent(altitude), sum(region.airspeeds) / 2
        slowest, fastest = region.airspeeds if flaps == least else (0.0, math.inf)
        airframe = airframe_at(airframes, altitude, scale * middle, Setting(flaps))
        if flaps > least:
            airframe = airframe_at(airframes, altitude, scale * SLOWEST * stall_speed(airframe), Setting(flaps))
        slowest = max(slowest, SLOWEST * stall_speed(airframe))
        fastest = min(fastest, FASTEST * airframe.fastest(altitude) / scale)
        if slowest <= fastest:
            speeds = scale * np.geomspace(slowest, fastest, _GRID)
            yield from (OperatingPoint(altitude, speed, flaps) for speed in speeds.tolist())


def cover(airframes: Sequence[Airframe], region: Region, given: Sequence[OperatingPoint]) -> list[OperatingPoint]:
    """The points to add to those `given`, so that all the region is in reach of one with its flaps.

    Each is the one that reaches most of what is left, and among those the nearest to it.
    """
    points = list(_flown(airframes, region))
    if not points:
        return []

    def apart(centre: OperatingPoint) -> Floats:
        return np.where(flaps == centre.flaps, reaches(places, centre.place), np.inf)

    places, flaps = np.array([point.place for point in points]), np.array([point.flaps for point in points])
    distances, left, added = np.array([apart(point) for point in points]), np.ones(len(points), bool), []
    for point in given:
        left &= apart(point) > 1
    while left.any():
        reached = (distances <= 1) & left
        furthest = np.where(reached, distances, 0).max(axis=1)
        best = int((reached.sum(axis=1) - furthest / 2).argmax())
        added.append(points[best])
        left &= ~reached[best]
    return sorted(added, key=lambda point: (point.flaps, -point.altitude, -point.speed))
