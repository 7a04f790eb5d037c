"""The height to fly at each distance along the runway: a glide path, a parabola, and a last gentle slope."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from intervalq.models.arrays import Floats
from intervalq.models.design.approaching import Approaching
from intervalq.models.kernels import kernel
from intervalq.models.wind import shear


class Profile(NamedTuple):
    """The flare runs from `start` to `end`, from the slope `glide` down to `last`, which meets the ground at `aim`.

    The wing is `wing` above the wheels that follow it.
    """

    glide: float
    last: float
    start: float
    end: float
    aim: float
    wing: float


def new_profile(speed: float, lag: float, aim: float, wing: float, s: Approaching) -> Profile:
    """For an approach at this `speed`, by an aircraft whose height takes `lag` seconds to answer."""
    glide, slower = math.tan(s.glide), math.sqrt(max(lag / s.usual_lag, 1.0))
    end = aim - s.settle_seconds * speed
    return Profile(glide, min(slower * s.sink / speed, glide), end - slower * s.flare_seconds * speed, end, aim, wing)


def joins_at(profile: Profile, height: float) -> float:
    """Where the glide path is at this height."""
    return profile.start - (height - height_at(profile, profile.start)[0]) / profile.glide


@register_jitable
def height_at(p: Profile, along: float) -> tuple[float, float]:
    """The height and its slope."""
    curved, straight = min(max(p.end - along, 0.0), p.end - p.start), max(p.start - along, 0.0)
    steeper = (p.glide - p.last) * curved / (p.end - p.start)
    return p.last * (p.aim - along) + steeper * (curved / 2 + straight), -p.last - steeper


@kernel
def heights_at(p: Profile, alongs: Floats) -> Floats:
    """A row of heights, and a row of slopes."""
    found = np.empty((2, len(alongs)))
    for k, along in enumerate(alongs):
        found[0, k], found[1, k] = height_at(p, along)
    return found


class Pushes(NamedTuple):
    """The path through the air `per_slope` of the profile, the `headwind` at 20 ft, and the ground's `fading`."""

    per_slope: float
    headwind: float
    fading: float


@kernel
def foreseen(p: Profile, ahead: Floats, along: float, step: float, pushes: Pushes) -> Floats:
    """What a height loop's gains `ahead` ask for, in flight along the profile at `step` metres a frame."""
    by_path, by_wind, by_ground, total = ahead[0], ahead[1], ahead[2], np.zeros(ahead.shape[2])
    height, slope = height_at(p, along)
    for j in range(len(by_path)):
        lower, flatter = height_at(p, along + (j + 1) * step)
        for i in range(len(total)):
            total[i] += by_path[j, i] * pushes.per_slope * (flatter - slope)
            total[i] += by_wind[j, i] * pushes.headwind * (shear(lower + p.wing) - shear(height + p.wing))
            total[i] += by_ground[j, i] * math.exp(-max(height, 0.0) / pushes.fading)
        height, slope = lower, flatter
    return total


def rehearse_flare(s: Approaching) -> None:
    """Load the kernels that only a final approach calls."""
    heights_at(profile := new_profile(1.0, 1.0, 0.0, 1.0, s), np.zeros(1))
    foreseen(profile, np.zeros((3, 1, 1)), 0.0, 1.0, Pushes(1.0, 0.0, 1.0))
