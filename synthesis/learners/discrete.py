"""Bijl's discrete Interval Q-learning: his updates (1) and (2), with a learning rate of 1."""

import heapq

import numpy as np

from intervalq.controllers.sloped.base import Inversion, Premises
from intervalq.controllers.sloped.table import TableController
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.synthesis.learners.explore import CONVERGED, GO_ON, INVERTED, explore
from intervalq.synthesis.learners.premises import checked_premises
from intervalq.synthesis.learners.result import Result


class Discrete:
    """An interval for each state and action, and a heap of their widths."""

    def __init__(self, premises: Premises, states: int, actions: int) -> None:
        self._premises, self._span = premises, premises.most - premises.least
        self._lower = np.full((states, actions), premises.least)
        self._upper = np.full((states, actions), premises.most)
        self._widest = [(-self._span, state, action) for state in range(states) for action in range(actions)]
        self.point = np.zeros((1, 2))

    def update(self, outcome: Floats) -> int:
        (_, state, action), discount = self._widest[0], self._premises.discount
        successor, reward = int(outcome[0, 0]), outcome[0, 1]
        # Intersect rather than assign: a backup from a wide successor must not undo earlier narrowing.
        lower = max(self._lower[state, action], reward + discount * self._lower[successor].max())
        upper = min(self._upper[state, action], reward + discount * self._upper[successor].max())
        self._lower[state, action], self._upper[state, action] = lower, upper
        if lower > upper + 1e-9 * self._span:
            return INVERTED
        heapq.heapreplace(self._widest, (float(lower - upper), state, action))
        self.point[0] = self._widest[0][1:]
        return CONVERGED if -self._widest[0][0] < 1e-9 * self._span else GO_ON

    def widths(self) -> tuple[float, float]:
        return float(np.mean(self._upper - self._lower)), -self._widest[0][0]

    def crossing(self) -> tuple[float, float]:
        _, state, action = self._widest[0]
        return float(self._lower[state, action]), float(self._upper[state, action])

    def controller(self, inversions: tuple[Inversion, ...]) -> TableController:
        return TableController(self._premises, inversions, *self.widths(), self._lower, self._upper)


def train(problem: FiniteProblem, *, experiments: int | None, seconds: float | None) -> Result[TableController]:
    """Learn until the bounds meet, or a budget is spent."""
    known = checked_premises(problem)
    return explore(problem, known, Discrete(known, problem.state_count, problem.action_count), experiments, seconds)
