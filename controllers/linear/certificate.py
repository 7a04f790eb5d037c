"""The arrays that a linear controller's proof consists of (see docs/guarantees.md).

Everything is in the problem's own units, and in cost terms: the value is minus the cost. An array with one entry for
each limit lists the states, then the actions, then the outputs.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem, Noise, Signals

RESIDUAL = 2.0**-32
"""How far a combination of points may be from the state that it stands for, in natural units."""
HEADROOM = 4
"""On a side with no limit, a state's natural unit is this many times its range, so that runs can overshoot."""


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
class Spread:
    """The tube under the problem's noise: each limited signal's largest deviation, and its part of the `margin`.

    `risk` bounds the chance that some signal needs more than that within a minute.
    """

    deviations: Floats
    margin: Floats
    risk: float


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
    spread: Spread | None = None

    @property
    def for_noise(self) -> Floats:
        """The part of each margin that is kept for the noise."""
        return self.spread.margin if self.spread else 0 * self.margin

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
class Scope:
    """What the proof needs where the limits do not bound every signal, or only at an absurd size.

    `units` are the natural units, which the hull keeps within although other runs need not. The `observer` rebuilds
    the states from the signals that a limit or the cost bounds, which shows that a cheap run stays small. Rounding
    errors then grow with the cost, and `loss` is the share of it that each bound gives up for them.
    """

    units: Floats
    observer: Floats
    loss: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """A problem, and the arrays that prove what a controller for it claims."""

    problem: LinearProblem
    quadratic: Quadratic
    tube: Tube
    hull: Hull
    planes: Planes
    scope: Scope | None = field(default=None, kw_only=True)

    @property
    def units(self) -> Floats:
        """The natural unit of each signal."""
        return self.scope.units if self.scope else natural_units(self.problem)

    @property
    def loss(self) -> float:
        """The share of the cost that each bound gives up for rounding, besides the slack."""
        return self.scope.loss if self.scope else 0.0

    @property
    def state_range(self) -> tuple[Floats, Floats]:
        """The finite box of states that training tries to cover: the limits, where there are real ones."""
        states = self.problem.states
        units = self.units[: len(states.low)]
        return in_range(states.low, units, bool(self.scope)), in_range(states.high, units, bool(self.scope))


def in_range(limits: Floats, units: Floats | float, scoped: bool) -> Floats:
    """`limits` of either sign, with those that lie beyond the natural `units` drawn in to the range of training."""
    return np.where(abs(limits) > units, np.sign(limits) * units / (HEADROOM if scoped else 1), limits)


def power_above(sizes: Floats) -> Floats:
    """The next power of two above each size."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def natural_units(problem: LinearProblem) -> Floats:
    """For each signal of a problem whose limits are finite, a power of two that it stays below on any run within them.

    That is near its own limit, unless the limit is so loose that another one would break first, at the next step.
    """
    step = abs(np.hstack([problem.A, problem.B]))
    reach, output_reach = np.split(np.maximum(-problem.low, problem.high), [step.shape[1]])
    for _ in range(3):
        room = reach[: len(step), None] + (step * reach) @ (1 - np.eye(len(reach)))
        with np.errstate(divide="ignore", over="ignore"):  # A signal that moves nothing has infinite room.
            reach = np.minimum(reach, 2 * (room / step).min(axis=0))
    output_reach = np.minimum(output_reach, 2 * abs(problem.limited[len(reach) :]) @ reach)
    return power_above(np.concatenate([reach, output_reach]))


def problem_in(problem: LinearProblem, units: Floats) -> LinearProblem:
    """The same problem, with its signals counted in `units`."""
    x, u, y = np.split(units, np.cumsum(problem.B.shape))

    def signals(old: Signals, unit: Floats) -> Signals:
        return replace(old, low=old.low / unit, high=old.high / unit, weight=old.weight * unit**2)

    if outputs := problem.outputs:
        C, D = outputs.C * x / y[:, None], outputs.D * u / y[:, None]
        outputs = replace(outputs, low=outputs.low / y, high=outputs.high / y, C=C, D=D)
    return replace(
        problem,
        states=signals(problem.states, x),
        actions=signals(problem.actions, u),
        outputs=outputs,
        loop=None,  # It is in the old units.
        A=problem.A * x / x[:, None],
        B=problem.B * u / x[:, None],
        estimation_error=problem.estimation_error / x,
        disturbances=tuple(replace(source, E=source.E / x[:, None]) for source in problem.disturbances),
        reserves=tuple(replace(room, low=room.low / units, high=room.high / units) for room in problem.reserves),
        noise=problem.noise and _noise_in(problem.noise, x, units),
    )


def _noise_in(noise: Noise, x: Floats, units: Floats) -> Noise:
    sources = replace(noise.sources, E=noise.sources.E / x[:, None], felt=noise.sources.felt / units[:, None])
    shocks = noise.shocks / np.pad(x, (0, len(sources.names)), constant_values=1)[:, None]
    return replace(noise, sources=sources, shocks=shocks, error=noise.error / units[:, None])


def certificate_in(old: Certificate, units: Floats) -> Certificate:
    """The same certificate, with its signals counted in `units`, which are powers of two."""
    x, u, _ = np.split(units, np.cumsum(old.problem.B.shape))
    known, tube, hull, planes, scope = old.quadratic, old.tube, old.hull, old.planes, old.scope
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
            spread=tube.spread and Spread(tube.spread.deviations / units, tube.spread.margin / units, tube.spread.risk),
        ),
        replace(hull, states=hull.states / x, actions=hull.actions / u),
        replace(planes, slopes=planes.slopes * x, multipliers=multipliers),
        scope=scope and replace(scope, units=scope.units / units, observer=scope.observer * units / x[:, None]),
    )
