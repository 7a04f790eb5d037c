"""The loop of Interval Q-learning: experiment where the interval is widest, update, and watch for an inversion."""

import math
import time
import warnings
from typing import Protocol

import numpy as np

from intervalq.controllers.base import Stop
from intervalq.controllers.sloped.base import Inversion, Premises
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.synthesis.learners.result import C, Result

GO_ON, CONVERGED, FULL, INVERTED = range(4)
_STOPS = {CONVERGED: Stop.CONVERGED, FULL: Stop.SIZE, INVERTED: Stop.INVERTED}


class InversionWarning(UserWarning):
    """An upper bound fell below a lower one during learning."""


class Experiments(Protocol):
    """All that a model-free learner may ask of a problem."""

    def outcomes(self, points: Floats) -> Floats:
        """For each row of a state and an action, the next state and then the reward."""


class BoundStore(Protocol[C]):
    """A way of storing the bounds. `point` is one row, which holds the state and action of the widest interval."""

    point: Floats

    def update(self, outcome: Floats) -> int:
        """Take in the outcome at `point`, move `point`, and return `GO_ON` or a reason to stop."""

    def widths(self) -> tuple[float, float]:
        """The mean and the greatest width."""

    def crossing(self) -> tuple[float, float]:
        """After an inversion, the lower and the upper bound that crossed."""

    def controller(self, inversions: tuple[Inversion, ...]) -> C: ...


def reward_limits(premises: Premises) -> tuple[float, float]:
    """The rewards for which the initial interval is sure to hold Q*, give or take rounding."""
    slack = 1e-9 * (premises.most - premises.least)
    return (1 - premises.discount) * (premises.least - slack), (1 - premises.discount) * (premises.most + slack)


def check_outcomes(premises: Premises, points: Floats, outcomes: Floats) -> None:
    """Refuse an outcome that is not finite, or a reward that the initial interval does not allow for."""
    least, most = reward_limits(premises)
    rewards = outcomes[:, -1]
    if math.isfinite(outcomes.sum()) and least <= rewards.min() and rewards.max() <= most:
        return
    row = np.argmin(np.isfinite(outcomes).all(axis=1) & (rewards >= least) & (rewards <= most))
    place = f"{premises.name}: at {premises.box.place(points[row])}"
    if not np.isfinite(outcomes[row]).all():
        raise InputError(f"{place}, the next state or the reward is not finite. Narrow the box, or mend the step.")
    raise InputError(
        f"{place}, the reward is {rewards[row]:.6g}, outside the stated range of {least:.6g} to {most:.6g}. "
        "The initial interval may then miss Q*. Widen `rewards`."
    )


def check_deterministic(problem: Experiments, premises: Premises, points: Floats, repeats: int = 3) -> None:
    """Refuse a problem that gives different outcomes when the same experiments are repeated."""
    first = problem.outcomes(points)
    check_outcomes(premises, points, first)
    for _ in range(repeats):
        differs = np.any(~np.isclose(problem.outcomes(points), first, rtol=1e-12, atol=0), axis=1)
        if differs.any():
            raise InputError(
                f"{premises.name}: it is stochastic, or has hidden state: at {premises.box.place(points[differs][0])} "
                "the same experiment gave different outcomes. Interval Q-learning needs a deterministic problem. "
                "Switch the noise off, or use Q-learning with linear function approximation (linear-q)."
            )


def report_inversion(
    problem: Experiments, premises: Premises, point: Floats, lower: float, upper: float, axis: int | None = None
) -> Inversion:
    """Warn of an inversion near `point`, with its likely cause. `axis` is the slope that is most in doubt."""
    outcomes = problem.outcomes(np.tile(point, (20, 1)))
    if not np.allclose(outcomes, outcomes[0], rtol=1e-12, atol=0):
        cause = "The step is not deterministic there: repeating it gave different outcomes."
    elif premises.derived or not premises.slopes.any():
        cause = "Every premise was proved or checked, so the step has probably changed while it was being learned."
    else:
        which = "A slope bound" if axis is None else f'The slope bound for "{premises.box.names[axis]}"'
        cause = f"{which} is probably too small near there, or Q* jumps. Raise `slopes`, or use the cells method."
    inversion = Inversion(premises.box.place(point), lower, upper, cause)
    warnings.warn(f"{premises.name}: {inversion}", InversionWarning, stacklevel=2)
    return inversion


def rehearse(problem: Experiments, learner: BoundStore[C]) -> None:
    """Make one update of a learner that is then thrown away, so that compilation stays out of the budget."""
    learner.update(problem.outcomes(learner.point))


def explore(
    problem: Experiments, premises: Premises, learner: BoundStore[C], experiments: int | None, seconds: float | None
) -> Result[C]:
    """Run max-width exploration until a budget is spent, the bounds meet, or they invert."""
    updates, seconds = experiments or math.inf, seconds or math.inf
    start, (least, most) = time.thread_time(), reward_limits(premises)
    point, outcomes, update = learner.point, problem.outcomes, learner.update
    history, done, stop, inversions = [(0, *learner.widths())], 0, None, []
    while stop is None:
        # Bursts grow with the run, so that the history is even on a logarithmic axis, but end near the deadline.
        elapsed = time.thread_time() - start
        burst = min(done / 20, updates - done - 1, 0.5 * (seconds - elapsed) * (done + 1) / (elapsed + 1e-9))
        for _ in range(max(int(burst), 0) + 1):
            outcome = outcomes(point)
            numbers = outcome.tolist()[0]
            if not (least <= numbers[-1] <= most and math.isfinite(sum(numbers))):
                check_outcomes(premises, point, outcome)
            done += 1
            if status := update(outcome):
                stop = _STOPS[status]
                break
        history.append((done, *learner.widths()))
        if stop is None and (done >= updates or time.thread_time() - start >= seconds):
            stop = Stop.EXPERIMENTS if done >= updates else Stop.TIME
    if stop is Stop.INVERTED:
        inversions.append(report_inversion(problem, premises, point[0], *learner.crossing()))
    controller, elapsed = learner.controller(tuple(inversions)), time.thread_time() - start
    return Result(controller, *history[-1][1:], done, elapsed, stop, tuple(inversions), np.array(history))
