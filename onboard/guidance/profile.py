"""The height to fly at each distance along the runway: a glide path, a parabola, and a last gentle slope."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from intervalq.models.arrays import Floats
from intervalq.models.design.tuning import Approaching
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


def new_profile(speed: float, lag: float, wing: float, s: Approaching) -> Profile:
    """For an approach at this `speed`, by an aircraft whose height takes `lag` seconds to answer."""
    glide, end = math.tan(s.glide), s.touchdown - s.settling * lag * speed
    return Profile(glide, min(s.sink / speed, glide), end - s.flare * lag * speed, end, s.touchdown, wing)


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
def foreseen(p: Profile, ahead: Floats, along: float, step: float, per_slope: float, headwind: float) -> Floats:
    """What a height loop's gains `ahead` ask for, in flight along the profile at `step` metres a frame.

    The path through the air is `per_slope` times the slope, and `headwind` is that at 20 ft.
    """
    by_path, by_wind, total = ahead[0], ahead[1], np.zeros(ahead.shape[2])
    height, slope = height_at(p, along)
    for j in range(len(by_path)):
        lower, flatter = height_at(p, along + (j + 1) * step)
        for i in range(len(total)):
            total[i] += by_path[j, i] * per_slope * (flatter - slope)
            total[i] += by_wind[j, i] * headwind * (shear(lower + p.wing) - shear(height + p.wing))
        height, slope = lower, flatter
    return total
