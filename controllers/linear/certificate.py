"""The arrays that a linear controller's proof consists of (see docs/guarantees.md).

Everything is in the problem's own units, and in cost terms: the value is minus the cost. An array with one entry for
each limit lists the states first, then the actions.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem, Signals

RESIDUAL = 2.0**-32
"""How far a combination of points may be from the state that it stands for, in the units of `natural_units`."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The known part of the cost: a run from `x` costs `x'Px` plus the discounted sum of `|root (u - K x)|^2`.

    `slack` is added to both bounds, and covers every rounding error.
    """

    P: Floats
    K: Floats
    root: Floats
    slack: float


@dataclass(frozen=True, eq=False)
class Tube:
    """The feedback that holds the aircraft near its nominal state, and the room that this takes.

    The nominal state and action keep within `low` and `high`, which are also the limits that the value bounds refer to.
    `margin` is the room for the error. The proof covers `disturbance_scale` times the problem's disturbances and
    estimation error, and `reserve_scale` times its reserves. Both are 1 for a certified controller.
    """

    gain: Floats
    margin: Floats
    low: Floats
    high: Floats
    disturbance_scale: float
    reserve_scale: float

    @property
    def symmetric(self) -> bool:
        """Whether the limits are symmetric, so that each point and plane also stands for its mirror image."""
        return bool((self.low == -self.high).all())


@dataclass(frozen=True, eq=False)
class Hull:
    """The pessimistic bound: points with an action, a cost beyond the quadratic one, and a successor among the points.

    Point `i` leads to the combination of `successors[starts[i]:starts[i + 1]]` with those `weights`. Successor `2 j` is
    point `j`, and `2 j + 1` is its mirror image, which may be used where the limits are symmetric. Point 0 is the
    origin, and the next `2 n` lie on the axes, on the positive and the negative side in turn.
    """

    states: Floats
    actions: Floats
    costs: Floats
    starts: NDArray[np.int32]
    successors: NDArray[np.int32]
    weights: Floats


@dataclass(frozen=True, eq=False)
class Planes:
    """The optimistic bound: the cost beyond the quadratic one is at least `max(slope x - offset, 0)^2` for each plane.

    The proof of plane `i` is `multipliers[starts[i]:starts[i + 1]]`. Their `rows` count through the limits of step 0,
    then of step 1, and so on. A positive multiplier belongs to the upper limit.
    """

    slopes: Floats
    offsets: Floats
    starts: NDArray[np.int32]
    rows: NDArray[np.int16]
    multipliers: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Certificate:
    """A problem, and the arrays that prove what a controller for it claims."""

    problem: LinearProblem
    quadratic: Quadratic
    tube: Tube
    hull: Hull
    planes: Planes


def natural_units(problem: LinearProblem) -> Floats:
    """For each state and action, a power of two that it stays below on any run that keeps the limits.

    That is near its own limit, unless the limit is so loose that another one would break first, at the next step.
    """
    reach, step = np.maximum(-problem.low, problem.high), abs(np.hstack([problem.A, problem.B]))
    for _ in range(3):
        room = reach[: len(step), None] + (step * reach) @ (1 - np.eye(len(reach)))
        reach = np.minimum(reach, 2 * (room / np.maximum(step, 1e-100)).min(axis=0))
    return np.ldexp(1.0, np.frexp(reach)[1])


def problem_in(problem: LinearProblem, units: Floats) -> LinearProblem:
    """The same problem, with its states and actions counted in `units`."""
    x, u = np.split(units, [len(problem.A)])

    def signals(old: Signals, unit: Floats) -> Signals:
        return replace(old, low=old.low / unit, high=old.high / unit, weight=old.weight * unit**2)

    return replace(
        problem,
        states=signals(problem.states, x),
        actions=signals(problem.actions, u),
        A=problem.A * x / x[:, None],
        B=problem.B * u / x[:, None],
        estimation_error=problem.estimation_error / x,
        disturbances=tuple(replace(source, E=source.E / x[:, None]) for source in problem.disturbances),
        reserves=tuple(replace(room, low=room.low / units, high=room.high / units) for room in problem.reserves),
    )


def certificate_in(old: Certificate, units: Floats) -> Certificate:
    """The same certificate, with its states and actions counted in `units`, which are powers of two."""
    x, u = np.split(units, [len(old.problem.A)])
    known, tube, hull, planes = old.quadratic, old.tube, old.hull, old.planes
    multipliers = planes.multipliers * units.astype(np.float32)[planes.rows % len(units)]
    return Certificate(
        problem_in(old.problem, units),
        replace(known, P=known.P * x * x[:, None], K=known.K * x / u[:, None], root=known.root * u),
        replace(
            tube,
            gain=tube.gain * x / u[:, None],
            margin=tube.margin / units,
            low=tube.low / units,
            high=tube.high / units,
        ),
        replace(hull, states=hull.states / x, actions=hull.actions / u),
        replace(planes, slopes=planes.slopes * x, multipliers=multipliers),
    )
