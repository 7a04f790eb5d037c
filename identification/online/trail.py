"""Where the effectors have lately been, so that the filter can run behind them by the latency.

To the filter, a delay of all the sensors is a delay of the commands.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.actuators import HALF_STEPS
from intervalq.models.arrays import Floats
from intervalq.models.design.tuning import LONGEST_LATENCY
from intervalq.models.kernels import in_place


class Trail(NamedTuple):
    """Row `i` of `positions` holds the effectors as they were `ages[i]` seconds ago, the latest first."""

    ages: Floats
    positions: Floats


def new_trail(commands: Floats, dt: float) -> Trail:
    """The trail of effectors that have long held `commands`."""
    frames = math.ceil(LONGEST_LATENCY / dt) + 2
    ages = np.linspace(0.0, frames * dt, frames * HALF_STEPS + 1, dtype=np.float64)
    return Trail(ages, np.tile(commands, (len(ages), 1)))


@in_place
def extend(trail: Trail, path: Floats, dt: float) -> None:
    """Add the `path` of a frame of `dt`."""
    fresh = len(path) - 1
    for i in range(len(trail.ages) - 1, -1, -1):
        trail.ages[i] = trail.ages[i - fresh] + dt if i >= fresh else i * dt / fresh
        for e in range(path.shape[1]):
            trail.positions[i, e] = trail.positions[i - fresh, e] if i >= fresh else path[fresh - i, e]


@in_place
def stretch(trail: Trail, age: float, seconds: float, path: Floats) -> None:
    """Write the effectors' `path` over the `seconds` that ended `age` seconds ago."""
    older = len(trail.ages) - 1
    for k in range(len(path)):
        at = age + seconds * (1 - k / (len(path) - 1))
        while older > 1 and trail.ages[older - 1] >= at:
            older -= 1
        share = min((at - trail.ages[older - 1]) / (trail.ages[older] - trail.ages[older - 1]), 1.0)
        for e in range(path.shape[1]):
            path[k, e] = (1 - share) * trail.positions[older - 1, e] + share * trail.positions[older, e]
