"""A linear control problem with hard limits, a quadratic cost and bounded uncertainty."""

from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats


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


def discretize(A: Floats, B: Floats, dt: float) -> tuple[Floats, Floats]:
    """The discrete form of `x' = A x + B u`, for a `u` that is held for `dt` seconds."""
    from scipy.linalg import expm  # SciPy is slow to load, and reading a database does not need it.

    n, m = B.shape
    step = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * dt)
    return step[:n, :n].copy(), step[:n, n:].copy()
