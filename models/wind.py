"""Turbulence and wind shear after MIL-F-8785C, which the certificates, the filter and the simulation agree on.

The standard's figures were read second-hand. Heights are above the ground, which is at sea level in a simulation.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from intervalq.models.arrays import Floats
from intervalq.models.files.units import FOOT, KNOT

GUST_LENGTH = 1750 * FOOT  # Dryden's scale length above 2,000 ft.
# The low-altitude model holds between the first two heights, and gives way to the other up to the third.
_LOWEST, _LOW, GROUND_LAYER = 10 * FOOT, 1000 * FOOT, 2000 * FOOT
_ROUGHNESS, WIND_HEIGHT = 0.15 * FOOT, 20 * FOOT

# A gust is the air's velocity in body axes. It may go on to the air's rate of roll about the aircraft.
FORWARD_GUST, SIDE_GUST, DOWN_GUST, ROLLING_GUST = range(4)
LINEAR_GUSTS, ALL_GUSTS = ROLLING_GUST, ROLLING_GUST + 1


class Level(NamedTuple):
    """A strength of turbulence: the wind at 20 ft that gives it near the ground, and its deviation at `_ALTITUDES`."""

    wind: float
    sigmas: Floats


_ALTITUDES = FOOT * np.array([500, 1750, 3750, 7500, 15000, 25000, 35000, 45000])
LEVELS = {
    "light": Level(15 * KNOT, FOOT * np.array([6.6, 6.9, 7.4, 6.7, 4.6, 2.7, 0.4, 0.0])),
    "moderate": Level(30 * KNOT, FOOT * np.array([8.6, 9.6, 10.6, 10.1, 8.0, 6.6, 5.0, 4.2])),
    "severe": Level(45 * KNOT, FOOT * np.array([15.6, 17.6, 23.0, 23.6, 22.1, 20.0, 16.0, 15.1])),
}


def _near_ground(height: float) -> tuple[float, float, float]:
    """The height within the low-altitude model, that model's factor there, and the weight of the other model."""
    low = min(max(height, _LOWEST), _LOW)
    return low, 0.177 + 0.000823 * low / FOOT, min(max((height - _LOW) / (GROUND_LAYER - _LOW), 0.0), 1.0)


def scale_lengths(height: float) -> tuple[float, float]:
    """Dryden's lengths for the level gusts, and for the vertical one."""
    low, factor, aloft = _near_ground(height)
    return aloft * GUST_LENGTH + (1 - aloft) * low / factor**1.2, aloft * GUST_LENGTH + (1 - aloft) * low


def gust_sigmas(level: Level, height: float) -> tuple[float, float]:
    """The deviations of the level gusts, and of the vertical one."""
    *_, aloft = _near_ground(height)
    high, low = (
        aloft * float(np.interp(max(height, GROUND_LAYER), _ALTITUDES, level.sigmas)),
        (1 - aloft) * 0.1 * level.wind,
    )
    return high + low * level_share(height), high + low


def level_share(height: float) -> float:
    """The level gusts' deviation for each unit of the vertical one's."""
    return _near_ground(height)[1] ** -0.4


def rolling_length(span: float) -> float:
    return 4 * span / math.pi


def rolling_share(span: float, vertical_length: float) -> float:
    """The rolling gust's deviation for each unit of the vertical one's."""
    return math.sqrt(0.4 * math.pi / (vertical_length ** (2 / 3) * rolling_length(span) ** (4 / 3)))


def first_order_lengths(span: float, height: float) -> Floats:
    """The distance over which each gust is forgotten, as a first-order process.

    Over short times, Dryden's sideways and vertical gusts are first-order ones of two thirds the length.
    """
    level, vertical = scale_lengths(height)
    return np.array([level, level / 1.5, vertical / 1.5, rolling_length(span)])


@register_jitable
def shear(height: float) -> float:
    """The mean wind as a multiple of that at 20 ft. Above 1,000 ft it is assumed to stay as it is there."""
    return math.log(min(max(height, 3 * FOOT), _LOW) / _ROUGHNESS) / math.log(WIND_HEIGHT / _ROUGHNESS)
