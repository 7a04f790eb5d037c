"""Bijl's continuous Interval Q-learning with exact update pyramids. An update's cost grows with their number."""

import heapq
import itertools

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.sloped.base import Inversion, Premises
from intervalq.controllers.sloped.pyramids import PyramidController, envelope, halves, maxima
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.problems import BlackBox, KnownModel
from intervalq.synthesis.learners.explore import CONVERGED, GO_ON, INVERTED, explore, rehearse
from intervalq.synthesis.learners.premises import checked_premises
from intervalq.synthesis.learners.result import Result

_SAMPLES = 4096  # The mean width has no closed form, so it is kept at this many uniform points.
_MAX_SPLITS = 500  # For one proposal.


class Pyramids:
    """The widest point is found by branch and bound, whose boxes are kept from one update to the next."""

    def __init__(self, premises: Premises) -> None:
        box = premises.box
        self._premises, self._slopes, self._widest = premises, premises.steepest, premises.most - premises.least
        self._apexes = np.empty((0, len(box) + 2))
        self._samples = box.sample(_SAMPLES)
        self._sampled = np.repeat([[premises.least], [premises.most]], _SAMPLES, axis=1)
        self._ticket, self._crossing = itertools.count(), (0.0, 0.0)
        self.point = ((box.low + box.high) / 2)[None]
        self._boxes = [(-self._widest, next(self._ticket), self.point[0].copy(), (box.high - box.low) / 2)]

    def _clamped(self, centre: Floats, radii: Floats) -> tuple[float, float, float]:
        """The bounds at a box's centre, and a ceiling for the width over the box."""
        lower, upper, floor, ceiling = envelope(self._apexes, self._slopes, centre, radii)
        least, most = self._premises.least, self._premises.most
        return max(lower, least), min(upper, most), min(ceiling, most) - max(floor, least)

    def update(self, outcome: Floats) -> int:
        premises, point = self._premises, self.point[0]
        # The tolerance is a tenth of what the discount takes off the widest interval.
        tolerance = 0.1 * (1 - premises.discount) * self._widest
        successor, actions = premises.states.confine(outcome[0, :-1]), premises.actions
        lower, upper, _ = maxima(self._apexes, self._slopes, successor, actions.low, actions.high, tolerance)
        lower, upper = outcome[0, -1] + premises.discount * np.clip([lower, upper], premises.least, premises.most)
        self._apexes = np.vstack([self._apexes, [*point, lower, upper]])
        distances = np.abs(self._samples - point) @ self._slopes
        np.maximum(self._sampled[0], lower - distances, out=self._sampled[0])
        np.minimum(self._sampled[1], upper + distances, out=self._sampled[1])
        # Pyramids have equal slopes, so two that cross anywhere cross at the newer one's apex.
        self._crossing = self._clamped(point, np.zeros_like(point))[:2]
        if self._crossing[0] > self._crossing[1] + 1e-9 * (premises.most - premises.least):
            return INVERTED
        self._propose(tolerance)
        return CONVERGED if self._widest < 1e-9 * (premises.most - premises.least) else GO_ON

    def _propose(self, tolerance: float) -> None:
        reached = -np.inf
        for _ in range(_MAX_SPLITS):
            negated, _, centre, radii = heapq.heappop(self._boxes)
            lower, upper, ceiling = self._clamped(centre, radii)
            if upper - lower > reached:
                reached, self.point[0] = upper - lower, centre
            # Widths only shrink, so an old ceiling is still one, and is refreshed only when it comes to the top.
            split = ceiling >= -negated and ceiling > reached + 4 * tolerance
            for middle, reach in halves(centre, radii, self._slopes) if split else [(centre, radii)]:
                heapq.heappush(self._boxes, (-ceiling, next(self._ticket), middle, reach))
            self._widest = -self._boxes[0][0]
            if self._widest <= reached + 4 * tolerance:
                break

    def widths(self) -> tuple[float, float]:
        return float(np.mean(self._sampled[1] - self._sampled[0])), self._widest

    def crossing(self) -> tuple[float, float]:
        return self._crossing

    def controller(self, inversions: tuple[Inversion, ...]) -> PyramidController:
        return PyramidController(self._premises, inversions, *self.widths(), self._apexes)


def train(
    problem: KnownModel | BlackBox, *, experiments: int | None, seconds: float | None, slopes: ArrayLike | None = None
) -> Result[PyramidController]:
    """Learn with one pyramid for each experiment."""
    known = checked_premises(problem, slopes)
    rehearse(problem, Pyramids(known))
    return explore(problem, known, Pyramids(known), experiments, seconds)
