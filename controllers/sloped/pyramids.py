"""Bounds that are the exact envelope of every update pyramid so far."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.sloped.base import SlopedController
from intervalq.models.arrays import Floats
from intervalq.models.kernels import kernel

_MAX_BOXES = 2000  # For one maximization. Stopping early loosens the result, and leaves it a bound.


@kernel
def envelope(apexes: Floats, slopes: Floats, centre: Floats, radii: Floats) -> tuple[float, float, float, float]:
    """The lower and upper bound at a box's centre, and then a floor and a ceiling for them over the box.

    A row of `apexes` is a point, and the lower and the upper bound that its experiment gave.
    """
    lower, upper, reach = -math.inf, math.inf, 0.0
    for axis in range(len(slopes)):
        reach += slopes[axis] * radii[axis]
    for k in range(len(apexes)):
        distance = 0.0
        for axis in range(len(slopes)):
            distance += slopes[axis] * abs(centre[axis] - apexes[k, axis])
        lower, upper = max(lower, apexes[k, -2] - distance), min(upper, apexes[k, -1] + distance)
    return lower, upper, lower - reach, upper + reach


def halves(centre: Floats, radii: Floats, slopes: Floats) -> list[tuple[Floats, Floats]]:
    """A box, cut across the axis along which a pyramid rises most."""
    step = np.zeros(len(radii))
    axis = (slopes * radii).argmax()
    step[axis] = radii[axis] / 2
    return [(centre - step, radii - step), (centre + step, radii - step)]


def maxima(
    apexes: Floats, slopes: Floats, state: Floats, low: Floats, high: Floats, tolerance: float
) -> tuple[float, float, Floats]:
    """The maxima of the two bounds over the actions from `low` to `high`, and the best action that the search met.

    The lower one is exact, since it lies at some pyramid's own action. The upper one is found by branch and bound,
    and is above the true maximum by about `tolerance` at most.
    """
    n = len(state)
    lower = (apexes[:, -2] - np.abs(apexes[:, :n] - state) @ slopes[:n]).max(initial=-math.inf)
    boxes = [(np.concatenate([state, (low + high) / 2]), np.concatenate([np.zeros(n), (high - low) / 2]))]
    heap: list[tuple[float, int, Floats, Floats]] = []
    reached, best, action = -math.inf, -math.inf, boxes[0][0][n:]
    for turn in range(_MAX_BOXES):
        for k, (centre, radii) in enumerate(boxes):
            below, above, _, ceiling = envelope(apexes, slopes, centre, radii)
            reached = max(reached, above)
            if below + above > best:
                best, action = below + above, centre[n:]
            heapq.heappush(heap, (-ceiling, 2 * turn + k, centre, radii))
        negated, _, centre, radii = heapq.heappop(heap)
        if -negated <= reached + tolerance:
            break
        boxes = halves(centre, radii, slopes)
    return float(lower), -negated, action


@dataclass(frozen=True, eq=False)
class PyramidController(SlopedController):
    """A row of `apexes` is a state, an action, and the lower and the upper bound that the experiment there gave."""

    apexes: Floats

    def _well_formed(self) -> bool:
        return self.apexes.shape[1:] == (len(self.premises.box) + 2,)

    def _bounds(self, points: Floats) -> Floats:
        slopes = self.premises.steepest
        return np.array([envelope(self.apexes, slopes, x, np.zeros_like(x))[:2] for x in points]).reshape(-1, 2)

    def _maxima(self, states: Floats) -> Floats:
        actions, slopes = self.premises.actions, self.premises.steepest
        rows = np.empty((len(states), 2 + len(actions)))
        for row, state in zip(rows, states, strict=True):
            row[0], row[1], row[2:] = maxima(
                self.apexes, slopes, state, actions.low, actions.high, self.max_width / 1e3
            )
        return rows
