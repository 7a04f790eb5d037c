"""One sample of the sensors."""

from math import hypot, isnan, nan
from typing import NamedTuple


class Measurement(NamedTuple):
    """SI units and radians. A sensor that is missing is NaN.

    `airspeed` is true airspeed, and `alpha` and `beta` are the vanes' flow angles. `ax`, `ay` and `az` are the specific
    force at the centre of gravity, forward, right and down, so `az` is about -9.8 in level flight. Only the heading
    hold and the landing use `heading`.
    """

    airspeed: float = nan
    alpha: float = nan
    q: float = nan
    pitch: float = nan
    beta: float = nan
    p: float = nan
    r: float = nan
    bank: float = nan
    altitude: float = nan
    ax: float = nan
    ay: float = nan
    az: float = nan
    climb_rate: float = nan
    heading: float = nan


class Position(NamedTuple):
    """From a runway's threshold: `along` it (negative on the approach), to its `right`, and the wheels' `height`."""

    along: float
    right: float
    height: float


def remoteness(airspeed: float, altitude: float, usual_airspeed: float, usual_altitude: float) -> float:
    """How far two readings are from a flight condition. 10 % of speed counts as much as 2 km of height."""
    offs = (airspeed / usual_airspeed - 1) / 0.1, (altitude - usual_altitude) / 2000
    return hypot(*(off for off in offs if not isnan(off)))
