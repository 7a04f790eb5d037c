"""The integrity monitor: does the aircraft still move as the model that its controller was trained on?

The design model is rolled over the last second of real actions, and the result is compared with the estimate twice.
The residual test compares the states. The inversion test compares their value intervals, which must overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Axis
from intervalq.models.design.filter_model import GUSTS
from intervalq.models.kernels import kernel
from intervalq.models.problem import DEVIATIONS, discretize

WINDOW_SECONDS = 1.0
INVERSION_SIGMAS = 5.5  # A normal error passes this once in 26 million frames, or 1,400 hours at 5 Hz.
RESIDUAL_SIGMAS = 4.5


class Roll(NamedTuple):
    """One axis's design model for the motions, and the memory of its errors.

    `step` maps the motions, the channels, the gusts and a constant acceleration to the next motions. `allowed` is how
    far the bounded mismatch can move each motion in one window, and `usual` is its covariance if it is random.
    """

    first: int
    step: Floats
    allowed: Floats
    usual: Floats
    cost: Floats
    inputs: Floats
    errors: Floats
    covariances: Floats
    predicted: Floats


class Monitor:
    """The two tests for one axis."""

    def __init__(self, first: int, axis: Axis, controller: LinearController, policy: Policy, mismatch: Floats) -> None:
        dt, n = controller.problem.dt, len(controller.state_names)
        window = max(round(WINDOW_SECONDS / dt), 1)
        A, B = discretize(axis.model[:, :4], np.hstack([axis.model[:, 4:], np.eye(4)]), dt)
        moved = [np.linalg.matrix_power(A, k) @ B[:, -4:] * mismatch for k in range(window)]
        held = np.sum(moved, axis=0) / DEVIATIONS
        self._policy = policy
        self._roll = Roll(
            first=first,
            step=np.hstack([A, B]),
            allowed=np.abs(moved).sum(axis=(0, 2)),
            usual=held @ held.T,
            cost=np.array(controller.quadratic.P),
            inputs=np.zeros(4 + B.shape[1]),
            errors=np.zeros((window, 4)),
            covariances=np.zeros((window, 4, 4)),
            predicted=np.zeros(n),
        )
        self.reset()

    def reset(self) -> None:
        self._roll.inputs[0] = math.nan
        self._roll.errors[:] = self._roll.covariances[:] = 0

    def step(
        self, x: Floats, P: Floats, P_prior: Floats, now: Floats, offset: Floats, state: Floats
    ) -> tuple[bool, bool]:
        """Whether the residual test fires, and whether the intervals are inverted.

        `x` and the covariances are the filter's, `now` holds the motions and channels about the trim, `offset` is the
        known acceleration, and `state` is what the controller is given.
        """
        strayed, gap, margin, cost = _roll(self._roll, x, P, P_prior, now, offset, state)
        # The quadratic parts are cheap, and only a gap in them is worth a search of the bounds.
        if gap <= margin:
            return strayed, False
        measured, predicted = self._policy.interval(state), self._policy.interval(self._roll.predicted)
        # Where limits bind, the value is steeper than its quadratic part, and so is the effect of noise on it.
        steeper = max(1.0, -min(measured[1], predicted[1]) / cost)
        return strayed, max(measured[0] - predicted[1], predicted[0] - measured[1]) > margin * steeper


@kernel
def _roll(
    r: Roll, x: Floats, P: Floats, P_prior: Floats, now: Floats, offset: Floats, state: Floats
) -> tuple[bool, float, float, float]:
    """The residual test, the gap between the two states' quadratic costs, its margin, and the larger cost."""
    size, window = len(now), len(r.errors)
    if not math.isnan(r.inputs[0]):
        for j in range(4, size):
            r.inputs[j] = (r.inputs[j] + now[j]) / 2
        for i in range(4):
            for age in range(window - 1):
                r.errors[age, i] = r.errors[age + 1, i]
                for j in range(4):
                    r.covariances[age, i, j] = r.covariances[age + 1, i, j]
            r.errors[-1, i] = now[i]
            for j in range(len(r.inputs)):
                r.errors[-1, i] -= r.step[i, j] * r.inputs[j]
            # On the right model, a frame's error is the filter's correction, which is white with this covariance.
            for j in range(4):
                r.covariances[-1, i, j] = P_prior[r.first + i, r.first + j] - P[r.first + i, r.first + j]
    for j in range(len(r.inputs)):
        r.inputs[j] = now[j] if j < size else x[GUSTS + j - size] if j < size + 3 else offset[j - size - 3]

    # Rows 0 to 3 hold the rolled covariance, and row 4 the rolled error.
    rolled, half = np.zeros((5, 4)), np.zeros((5, 4))
    for age in range(window):
        for i in range(5):
            for j in range(4):
                half[i, j] = 0.0
                for k in range(4):
                    half[i, j] += rolled[i, k] * r.step[j, k]
        for j in range(4):
            rolled[4, j] = half[4, j] + r.errors[age, j]
            for i in range(4):
                rolled[i, j] = r.covariances[age, i, j]
                for k in range(4):
                    rolled[i, j] += r.step[i, k] * half[k, j]

    strayed = False
    for i in range(len(state)):
        r.predicted[i] = state[i] - (rolled[4, i] if i < 4 else 0.0)
    for i in range(4):
        strayed |= abs(rolled[4, i]) > r.allowed[i] + RESIDUAL_SIGMAS * math.sqrt(max(rolled[i, i], 0.0))
    # The two costs share nearly all their uncertainty: their difference is exactly `slope` times the error.
    slope, measured, predicted = half[0], 0.0, 0.0
    slope[:] = 0.0
    for i in range(len(state)):
        for j in range(len(state)):
            measured += state[i] * r.cost[i, j] * state[j]
            predicted += r.predicted[i] * r.cost[i, j] * r.predicted[j]
            if i < 4:
                slope[i] += r.cost[i, j] * (state[j] + r.predicted[j])
    variance = 0.0
    for i in range(4):
        for j in range(4):
            variance += slope[i] * (rolled[i, j] + r.usual[i, j]) * slope[j]
    return (
        strayed,
        abs(measured - predicted),
        INVERSION_SIGMAS * math.sqrt(max(variance, 0.0)),
        max(measured, predicted),
    )
