"""The inversion test for controllers of nonlinear and black-box problems."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.base import Answers
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.onboard.events import Cause, Event


class BoundsOnQ(Protocol):
    """A controller from any of the Interval Q-learners for nonlinear, black-box or finite problems."""

    @property
    def discount(self) -> float: ...

    def query(self, states: Floats) -> Answers: ...

    def action_values(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]: ...


class ValueMonitor:
    """Compares the interval that was predicted for each step with the one that the step really led to.

    Q*(state, action) equals the reward plus the discounted value of the successor. If the two intervals do not
    overlap, then the plant is not the one that was learned, or a premise is false. Overlap proves nothing. `margin`,
    in reward units, allows for noise in the measurements.
    """

    def __init__(self, controller: BoundsOnQ, margin: float = 0.0) -> None:
        if not 0 <= margin < np.inf:
            raise InputError(f"The margin is {margin}. Give a finite number that is not negative.")
        self._controller, self._margin = controller, margin

    def check(
        self, state: ArrayLike, action: ArrayLike, reward: float, successor: ArrayLike, time: float = 0.0
    ) -> Event | None:
        """A warning if this step inverted the intervals or could not be tested, and otherwise None."""
        before, taken, after = (np.array(values, float, ndmin=2) for values in (state, action, successor))
        predicted = np.ravel(self._controller.action_values(before, taken))
        ahead = self._controller.query(after)
        bounds = np.concatenate([ahead.lower, ahead.upper])
        if not np.isfinite([*predicted, *bounds, reward]).all():
            return Event(time, Cause.NO_BOUNDS)
        measured = reward + self._controller.discount * bounds
        if max(predicted[0] - measured[1], measured[0] - predicted[1]) <= self._margin + 1e-9 * np.abs(predicted).max():
            return None
        return Event(
            time, Cause.STEP_INVERTED, figures={"predicted": predicted.tolist(), "measured": measured.tolist()}
        )
