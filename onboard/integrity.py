"""The integrity monitor: does the aircraft still move as the model that its controller was trained on?

The design model is rolled over the last second of real actions, and the result is compared with the estimate twice.
The residual test compares the states. The inversion test compares their value intervals, which must overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats, Integers, Record
from intervalq.models.design.filter_model import GUSTS
from intervalq.models.design.setpoint import Steady
from intervalq.models.design.tuning import Integrity
from intervalq.models.kernels import in_place, kernel
from intervalq.models.pinning import pinned
from intervalq.models.problem import DEVIATIONS, discretize
from intervalq.models.wind import ALL_GUSTS


class Window(NamedTuple):
    """One axis's design model for the motions, and its `errors` and their `covariances` in each recent frame.

    `step` maps the `inputs` of the latest frame to the next motions: they are the motions, the channels, the gusts
    and a constant acceleration. A unit of each motion's mismatch can move the motions by `reach` in one
    window, and moves them by `held` if it lasts. `usual` is the mismatch's deviation.
    `predicted` is the controller's state, had the model been right.
    """

    rows: Integers
    step: Floats
    reach: Floats
    held: Floats
    usual: Floats
    cost: Floats
    inputs: Floats
    errors: Floats
    covariances: Floats
    predicted: Floats


class Monitor:
    """The two tests for one axis, whose mismatch has the deviations `usual`. Those may change."""

    def __init__(self, steady: Steady, policy: Policy, usual: Floats, settings: Integrity) -> None:
        controller, m = policy.controller, len(steady.rows)
        frames = max(round(settings.window_seconds / controller.problem.dt), 1)
        A, B = discretize(steady.model[:, :m], np.hstack([steady.model[:, m:], np.eye(m)]), controller.problem.dt)
        moved = [B[:, -m:]]
        for _ in range(frames - 1):
            moved.append(A @ moved[-1])
        self._policy, self._settings = policy, settings
        self._window = Window(
            rows=steady.rows,
            step=np.hstack([A, B]),
            reach=np.abs(moved).sum(axis=0),
            held=np.sum(moved, axis=0),
            usual=usual,
            cost=np.array(controller.quadratic.P),
            inputs=np.zeros(m + B.shape[1]),
            errors=np.zeros((frames, m)),
            covariances=np.zeros((frames, m, m)),
            predicted=np.zeros(len(controller.state_names)),
        )
        self.reset()

    def skip(self) -> None:
        """Leave out the frame that has just passed, which was not of the model's length."""
        self._window.inputs[:] = math.nan

    def reset(self) -> None:
        self.skip()
        self._window.errors[:] = self._window.covariances[:] = 0

    def step(self, course: Record, x: Floats, corrections: Floats, state: Floats) -> tuple[bool, bool]:
        """Whether the residual test fires, and whether the intervals are inverted.

        `x` is the filter's state, and `corrections` the covariance of its latest correction. `state` is what the
        controller is given.
        """
        strayed, gap, deviation, cost = _test(self._window, course, x, corrections, self._settings.residual_sigmas)
        margin = self._settings.inversion_sigmas * deviation
        # The quadratic parts are cheap, and only a gap in them is worth a search of the bounds.
        if gap <= margin:
            return strayed, False
        low, high = self._policy.interval(state)
        predicted_low, predicted_high = self._policy.interval(self._window.predicted)
        # Where limits bind, the value is steeper than its quadratic part, and so is the effect of noise on it.
        steeper = max(1.0, -min(high, predicted_high) / cost)
        return strayed, max(low - predicted_high, predicted_low - high) > margin * steeper


@pinned
@kernel
def _test(w: Window, course: Record, x: Floats, corrections: Floats, sigmas: float) -> tuple[bool, float, float, float]:
    """The residual test, the gap between the two states' quadratic costs, its deviation, and the larger cost."""
    _remember(w, course, x, corrections)
    error, covariance = _roll(w)
    m, n, state, strayed = len(error), len(w.predicted), course.given, False
    for i in range(n):
        w.predicted[i] = state[i] - (error[i] if i < m else 0.0)
    for i in range(m):
        allowed = sigmas * math.sqrt(max(covariance[i, i], 0.0))
        for j in range(m):
            allowed += DEVIATIONS * w.reach[i, j] * w.usual[j]
        strayed |= abs(error[i]) > allowed
    # The two costs share nearly all their uncertainty: their difference is exactly `slope` times the error.
    slope, measured, predicted, variance = np.zeros(m), 0.0, 0.0, 0.0
    for i in range(n):
        for j in range(n):
            measured += state[i] * w.cost[i, j] * state[j]
            predicted += w.predicted[i] * w.cost[i, j] * w.predicted[j]
            if i < m:
                slope[i] += w.cost[i, j] * (state[j] + w.predicted[j])
    for i in range(m):
        by_mismatch = 0.0
        for j in range(m):
            variance += slope[i] * covariance[i, j] * slope[j]
            by_mismatch += slope[j] * w.held[j, i] * w.usual[i]
        variance += by_mismatch * by_mismatch
    return strayed, abs(measured - predicted), math.sqrt(max(variance, 0.0)), max(measured, predicted)


@in_place
def _remember(w: Window, course: Record, x: Floats, corrections: Floats) -> None:
    """Move the window on by a frame."""
    m = len(w.rows)
    size = len(w.inputs) - ALL_GUSTS - m
    if not math.isnan(w.inputs[0]):
        for j in range(m, size):
            w.inputs[j] = (w.inputs[j] + course.now[j]) / 2
        # The other axis's motion and an actuator's lag are no fault of this axis's model.
        for i in range(m):
            w.inputs[size + ALL_GUSTS + i] = (w.inputs[size + ALL_GUSTS + i] + course.coupled[i]) / 2
        for i in range(m):
            for age in range(len(w.errors) - 1):
                w.errors[age, i] = w.errors[age + 1, i]
                for j in range(m):
                    w.covariances[age, i, j] = w.covariances[age + 1, i, j]
            w.errors[-1, i] = course.now[i]
            for j in range(len(w.inputs)):
                w.errors[-1, i] -= w.step[i, j] * w.inputs[j]
            # On the right model, a frame's error is the filter's correction, which is white.
            for j in range(m):
                w.covariances[-1, i, j] = corrections[w.rows[i], w.rows[j]]
    for j in range(size):
        w.inputs[j] = course.now[j]
    for g in range(ALL_GUSTS):
        w.inputs[size + g] = x[GUSTS + g]
    for i in range(m):
        w.inputs[size + ALL_GUSTS + i] = course.coupled[i]


@kernel
def _roll(w: Window) -> tuple[Floats, Floats]:
    """The error that the window's frames have left together, and its covariance."""
    m = len(w.rows)
    error, covariance, moved, half = np.zeros(m), np.zeros((m, m)), np.zeros(m), np.zeros((m, m))
    for age in range(len(w.errors)):
        for j in range(m):
            moved[j] = 0.0
            for k in range(m):
                moved[j] += w.step[j, k] * error[k]
            for i in range(m):
                half[i, j] = 0.0
                for k in range(m):
                    half[i, j] += covariance[i, k] * w.step[j, k]
        for j in range(m):
            error[j] = moved[j] + w.errors[age, j]
            for i in range(m):
                covariance[i, j] = w.covariances[age, i, j]
                for k in range(m):
                    covariance[i, j] += w.step[i, k] * half[k, j]
    return error, covariance
