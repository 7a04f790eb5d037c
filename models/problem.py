"""A linear control problem with hard limits, a quadratic cost and bounded uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError

MAX_STATES = 12
MAX_ACTIONS = 8
DEVIATIONS = 3.3
"""How many standard deviations a bound stands for."""


@dataclass(frozen=True, eq=False)
class Signals:
    """Named states or actions, with hard limits (`low` < 0 < `high`) and the weights of their squares in the cost."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    low: Floats
    high: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Disturbance:
    """A source that adds `E w` to the next state, for any `w` with `|w| <= bound` in each component.

    `sigma` and `correlation` describe how the source usually behaves, for the statistical standing: each component
    is a first-order process with that standard deviation and that correlation from one sample to the next.
    """

    name: str
    E: Floats
    bound: Floats
    sigma: Floats
    correlation: Floats


@dataclass(frozen=True, eq=False)
class Reserve:
    """Room that is set aside at each limit, states first and then actions, for a set point or another known offset.

    Both arrays are non-negative: `low` raises the lower limits, and `high` lowers the upper ones.
    """

    name: str
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """Keep `x+ = A x + B u` within its limits for ever, at the least discounted cost.

    `A` and `B` are discrete, for actions that are held for `dt` seconds. `estimation_error` bounds how far the state
    that the controller is given may be from the true one, in each component; it is taken to be 3.3 standard deviations.
    """

    name: str
    dt: float
    discount: float
    states: Signals
    actions: Signals
    A: Floats
    B: Floats
    estimation_error: Floats
    disturbances: tuple[Disturbance, ...] = ()
    reserves: tuple[Reserve, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the states, then of the actions."""
        return self.states.names + self.actions.names

    @property
    def low(self) -> Floats:
        """The lower limits of the states, then of the actions."""
        return np.concatenate([self.states.low, self.actions.low])

    @property
    def high(self) -> Floats:
        """The upper limits of the states, then of the actions."""
        return np.concatenate([self.states.high, self.actions.high])

    @property
    def weight(self) -> Floats:
        """The weights of the states, then of the actions."""
        return np.concatenate([self.states.weight, self.actions.weight])

    @property
    def reserved(self) -> tuple[Floats, Floats]:
        """The room that all the reserves set aside at the lower limits, and at the upper ones."""
        none = np.zeros(len(self.names))
        return sum((room.low for room in self.reserves), none), sum((room.high for room in self.reserves), none)


def check_problem(problem: LinearProblem, source: object) -> None:
    """Raise an `InputError` that names `source`, the field and the fix, unless the problem is well formed."""
    fault = next(_faults(problem), None)
    if fault:
        raise InputError(f"{source}: {fault}")


def size_faults(n: int, m: int) -> Iterator[str]:
    """What is wrong with having `n` states and `m` actions."""
    for field, count, most in ("states", n, MAX_STATES), ("actions", m, MAX_ACTIONS):
        if not 1 <= count <= most:
            yield f"{field}: there are {count}, and 1 to {most} are supported. Split the model into axes, or reduce it."


def _faults(problem: LinearProblem) -> Iterator[str]:
    n, m = len(problem.states.names), len(problem.actions.names)
    yield from size_faults(n, m)
    if not 0 < problem.discount < 1:
        yield f"discount: it must lie strictly between 0 and 1, but it is {problem.discount}. Try 0.99."
    for field, signals in ("states", problem.states), ("actions", problem.actions):
        if not len(signals.names) == len(signals.low) == len(signals.high) == len(signals.weight):
            yield f"{field}: the lengths differ. Give each name a lower limit, an upper limit and a weight."
        for name, low, high, weight in zip(signals.names, signals.low, signals.high, signals.weight, strict=True):
            if problem.names.count(name) > 1:
                yield f"{field}.{name}: the name is used twice. Give each state and action its own."
            if low > high:
                yield f"{field}.{name}: min ({low:g}) is above max ({high:g}). Swap them."
            if not low < 0 < high:
                yield (
                    f"{field}.{name}: 0 must lie strictly between min ({low:g}) and max ({high:g}). "
                    "Give the limits as departures from the trim."
                )
            if not 1e-30 < min(-low, high) <= max(-low, high) < 1e30:
                yield f"{field}.{name}: the size of a limit must be between 1e-30 and 1e30. Change the unit."
            if not 0 <= weight < 1e100 or (weight == 0 and field == "actions"):
                needed = "positive" if field == "actions" else "zero or positive"
                yield f"{field}.{name}.weight: it must be {needed} and below 1e100, but it is {weight:g}. Change it."
    matrices = {"A": (problem.A, (n, n)), "B": (problem.B, (n, m))}
    sizes = {"estimation_error": (problem.estimation_error, (n,))}
    for source in problem.disturbances:
        matrices[f"{source.name}.E"] = source.E, (n, source.bound.size)
        sizes[f"{source.name}.bound"] = source.bound, (source.bound.size,)
        sizes[f"{source.name}.sigma"] = source.sigma, (source.bound.size,)
        if source.correlation.shape != source.bound.shape or not (abs(source.correlation) <= 1).all():
            yield f"{source.name}.correlation: give one number between -1 and 1 for each bound."
    for reserve in problem.reserves:
        sizes[f"{reserve.name}.low"] = reserve.low, (n + m,)
        sizes[f"{reserve.name}.high"] = reserve.high, (n + m,)
    for field, (array, shape) in (matrices | sizes).items():
        if array.shape != shape:
            yield f"{field}: its shape is {array.shape}. Make it {shape}."
        if not (abs(array) < 1e100).all():
            yield f"{field}: it holds NaN or a number above 1e100. Check the model and its units."
        if field in sizes and (array < 0).any():
            yield f"{field}: it holds a negative number. Give sizes, without a sign."


def discretize(A: Floats, B: Floats, dt: float) -> tuple[Floats, Floats]:
    """The discrete form of `x' = A x + B u`, for a `u` that is held for `dt` seconds."""
    from scipy.linalg import expm  # SciPy is slow to load, and reading a database does not need it.

    n, m = B.shape
    step = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * dt)
    return step[:n, :n].copy(), step[:n, n:].copy()
