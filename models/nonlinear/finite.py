"""Deterministic problems with finitely many states and actions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.problems import Box, value_range

MAX_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class FiniteProblem:
    """States and actions are numbered from 0, and `function(state, action)` gives `(next_state, reward)`.

    Every reward lies within `rewards`.
    """

    name: str
    state_count: int
    action_count: int
    discount: float
    function: Callable[[int, int], tuple[int, float]]
    rewards: tuple[float, float]

    def __post_init__(self) -> None:
        value_range(self.name, self.rewards, self.discount)
        if min(self.state_count, self.action_count) < 1 or self.state_count * self.action_count > MAX_PAIRS:
            raise InputError(f"{self.name}: give at least one state and one action, and at most {MAX_PAIRS} pairs.")

    @cached_property
    def states(self) -> Box:
        return Box.of({"state": (-0.5, self.state_count - 0.5)})

    @cached_property
    def actions(self) -> Box:
        return Box.of({"action": (-0.5, self.action_count - 0.5)})

    def outcomes(self, points: Floats) -> Floats:
        """For each row of a state and an action, the next state and the reward."""
        outcomes = np.empty((len(points), 2))
        for row, (state, action) in enumerate(np.rint(points).astype(int).tolist()):
            successor, _ = outcomes[row] = self.function(state, action)
            if not (0 <= successor < self.state_count and successor % 1 == 0):
                raise InputError(
                    f"{self.name}: action {action} leads from state {state} to {successor}, which is not a state. "
                    f"Return a whole number from 0 to {self.state_count - 1}."
                )
        return outcomes
