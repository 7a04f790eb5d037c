"""A linear control problem with hard limits, a quadratic cost, and bounded or random uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.stability.loop import FlownLoop

MAX_STATES = 12
MAX_ACTIONS = 8
MAX_OUTPUTS = 12
MAX_LIMITS = MAX_STATES + MAX_ACTIONS + MAX_OUTPUTS
DEVIATIONS = 3.3
"""How many standard deviations a bound stands for."""
ESTIMATION_ERROR, NOISE, ALL_SOURCES = "estimation error", "noise", "all"
"""What a controller's shares call the estimate's own error, the random disturbances, and all the sources together."""

RISK, RISK_SECONDS = 1e-4, 60.0
"""The most that a certified controller's chance of touching a limit may be, and within what time."""

MAX_SOURCES = 12
MOST_CORRELATION = 1 - 1e-4


@dataclass(frozen=True, eq=False)
class Signals:
    """Named states or actions, with hard limits (`low` < 0 < `high`) and the weights of their squares in the cost.

    A side with no limit is infinite.
    """

    names: tuple[str, ...]
    units: tuple[str, ...]
    low: Floats
    high: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Outputs:
    """Named signals `C x + D u`, which have hard limits as `Signals` do, and no part in the cost."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    low: Floats
    high: Floats
    C: Floats
    D: Floats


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
class Sources:
    """Named processes `w`, each of which keeps its `correlation` of itself from one sample to the next.

    They add `E w` to the next state, and `felt w` to the limited signals, as a gust does to the airspeed.
    """

    names: tuple[str, ...]
    E: Floats
    correlation: Floats
    felt: Floats


@dataclass(frozen=True, eq=False)
class Noise:
    """Gaussian disturbances. Each column of these matrices is multiplied by its own white noise of unit variance.

    `shocks` is added to the next state and `sources`, end to end. `error` is how far the true limited signals are from
    those of the state. A certified controller touches a limit within a minute with a chance of at most `risk`.

    The rest is no part of the proof. The tube is tuned to leave `spared` of the room at each limit to the set point.
    `gust_sigma` is the turbulence that an aircraft's noise stands for.
    """

    sources: Sources
    shocks: Floats
    error: Floats
    spared: Floats
    risk: float = RISK
    gust_sigma: float | None = None


@dataclass(frozen=True, eq=False)
class Reserve:
    """Room that is set aside at each limit, for a set point or another known offset.

    Both arrays are non-negative, and in the order of the problem's `names`. `low` raises the lower limits, and `high`
    lowers the upper ones.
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
    outputs: Outputs | None = None
    noise: Noise | None = None
    loop: FlownLoop | None = None

    @property
    def groups(self) -> dict[str, Signals | Outputs]:
        """The signals that have limits, in the order of every array that has one entry for each limit."""
        groups: dict[str, Signals | Outputs] = {"states": self.states, "actions": self.actions}
        return groups | {"outputs": self.outputs} if self.outputs else groups

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the states, the actions and the outputs."""
        return tuple(name for group in self.groups.values() for name in group.names)

    @property
    def low(self) -> Floats:
        """The lower limits, in the order of `names`."""
        return np.concatenate([group.low for group in self.groups.values()])

    @property
    def high(self) -> Floats:
        """The upper limits, in the order of `names`."""
        return np.concatenate([group.high for group in self.groups.values()])

    @property
    def limited(self) -> Floats:
        """The matrix that takes a state and an action, end to end, to the signals of `names`."""
        own = np.eye(sum(self.B.shape))
        return np.vstack([own, np.hstack([self.outputs.C, self.outputs.D])]) if self.outputs else own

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


def size_faults(n: int, m: int, q: int) -> Iterator[str]:
    """What is wrong with having `n` states, `m` actions and `q` outputs."""
    for field, count, most in ("states", n, MAX_STATES), ("actions", m, MAX_ACTIONS):
        if not 1 <= count <= most:
            yield f"{field}: there are {count}, and 1 to {most} are supported. Split the model into axes, or reduce it."
    if q > MAX_OUTPUTS:
        yield f"outputs: there are {q}, and up to {MAX_OUTPUTS} are supported. Leave out those that need no limit."


def _faults(problem: LinearProblem) -> Iterator[str]:
    """Each check may rely on those before it, so only the first fault is to be taken."""
    n, m = len(problem.states.names), len(problem.actions.names)
    yield from size_faults(n, m, len(problem.names) - n - m)
    if not 0 < problem.dt < np.inf:
        yield f"dt: it is {problem.dt}. Give the seconds between samples, as a positive number."
    if not 0 < problem.discount < 1:
        yield f"discount: it must lie strictly between 0 and 1, but it is {problem.discount}. Try 0.99."
    for field, group in problem.groups.items():
        yield from _limit_faults(field, group, problem.names)
    for field, signals in ("states", problem.states), ("actions", problem.actions):
        yield from _form_faults(f"{field}.weight", signals.weight, (len(signals.names),))
        for name, weight in zip(signals.names, signals.weight, strict=True):
            if not 0 <= weight < 1e100 or (weight == 0 and field == "actions"):
                needed = "positive" if field == "actions" else "zero or positive"
                yield f"{field}.{name}.weight: it must be {needed} and below 1e100, but it is {weight:g}. Change it."
    yield from _matrix_faults("A", problem.A, (n, n))
    yield from _matrix_faults("B", problem.B, (n, m))
    if outputs := problem.outputs:
        yield from _matrix_faults("outputs.C", outputs.C, (len(outputs.names), n))
        yield from _matrix_faults("outputs.D", outputs.D, (len(outputs.names), m))
        for name, row in zip(outputs.names, problem.limited[n + m :], strict=True):
            if not row.any():
                yield f"outputs.{name}: its C and D are all zero. Correct them, or leave the output out."
    yield from _uncertainty_faults(problem)
    if problem.noise:
        yield from _noise_faults(problem.noise, n, len(problem.names))


def _limit_faults(field: str, group: Signals | Outputs, names: tuple[str, ...]) -> Iterator[str]:
    if len(group.units) != len(group.names):
        yield f'{field}: the lengths differ. Give each name a unit, which may be "".'
    yield from _form_faults(f"{field}.low", group.low, (len(group.names),))
    yield from _form_faults(f"{field}.high", group.high, (len(group.names),))
    for name, low, high in zip(group.names, group.low, group.high, strict=True):
        if names.count(name) > 1:
            yield f"{field}.{name}: the name is used twice. Give each state, action and output its own."
        if low > high:
            yield f"{field}.{name}: min ({low:g}) is above max ({high:g}). Swap them."
        if not low < 0 < high:
            yield (
                f"{field}.{name}: 0 must lie strictly between min ({low:g}) and max ({high:g}). "
                "Give the limits as departures from the trim."
            )
        if not all(1e-30 < size < 1e30 or size == np.inf for size in (-low, high)):
            yield (
                f"{field}.{name}: the size of a limit must be between 1e-30 and 1e30. "
                "Change the unit, or write inf for no limit."
            )


def _uncertainty_faults(problem: LinearProblem) -> Iterator[str]:
    n, limits = len(problem.A), len(problem.names)
    sizes = [("estimation_error", problem.estimation_error, n)]
    for source in problem.disturbances:
        count = np.size(source.bound)
        yield from _matrix_faults(f"{source.name}.E", source.E, (n, count))
        yield from _matrix_faults(f"{source.name}.correlation", source.correlation, (count,))
        if (abs(source.correlation) > 1).any():
            yield f"{source.name}.correlation: give one number between -1 and 1 for each bound."
        if source.name in (ESTIMATION_ERROR, NOISE, ALL_SOURCES):
            yield f'disturbances: "{source.name}" already names a share of the limits. Give the source another name.'
        sizes += [(f"{source.name}.bound", source.bound, count), (f"{source.name}.sigma", source.sigma, count)]
    for reserve in problem.reserves:
        sizes += [(f"{reserve.name}.low", reserve.low, limits), (f"{reserve.name}.high", reserve.high, limits)]
    for field, array, count in sizes:
        yield from _matrix_faults(field, array, (count,))
        if (array < 0).any():
            yield f"{field}: it holds a negative number. Give sizes, without a sign."


def _noise_faults(noise: Noise, n: int, limits: int) -> Iterator[str]:
    sources, count = noise.sources, len(noise.sources.names)
    if count > MAX_SOURCES:
        yield f"noise: there are {count} correlated sources, and up to {MAX_SOURCES} are supported. Merge some."
    for field, array, shape in (
        ("E", sources.E, (n, count)),
        ("correlation", sources.correlation, (count,)),
        ("felt", sources.felt, (limits, count)),
        ("shocks", noise.shocks, (n + count, *np.shape(noise.shocks)[-1:])),
        ("error", noise.error, (limits, *np.shape(noise.error)[-1:])),
        ("spared", noise.spared, (limits,)),
    ):
        yield from _matrix_faults(f"noise.{field}", array, shape)
    if max(noise.shocks.shape[1], noise.error.shape[1]) > MAX_STATES + MAX_SOURCES:
        yield f"noise: up to {MAX_STATES + MAX_SOURCES} independent parts are supported. Merge some."
    if (abs(sources.correlation) > MOST_CORRELATION).any():
        yield f"noise.correlation: give each a size of at most {MOST_CORRELATION:g}. A slower one is a bounded offset."
    if not ((noise.spared >= 0) & (noise.spared < 1)).all():
        yield "noise.spared: give shares from 0 to below 1."
    if not 1e-12 <= noise.risk <= 0.1:
        yield f"noise.risk: it is {noise.risk:g}. Give a chance from 1e-12 to 0.1."


def _form_faults(field: str, array: Floats, shape: tuple[int, ...]) -> Iterator[str]:
    if not isinstance(array, np.ndarray) or isinstance(array, np.matrix) or array.dtype.kind not in "fi":
        yield f"{field}: it is not a plain array of real numbers. Convert it with np.array(..., dtype=float)."
    if array.shape != shape:
        yield f"{field}: its shape is {array.shape}. Make it {shape}."


def _matrix_faults(field: str, array: Floats, shape: tuple[int, ...]) -> Iterator[str]:
    yield from _form_faults(field, array, shape)
    if not (abs(array.astype(float)) < 1e100).all():
        yield f"{field}: it holds NaN or a number above 1e100. Check the model and its units."


def discretize(A: Floats, B: Floats, dt: float) -> tuple[Floats, Floats]:
    """The discrete form of `x' = A x + B u`, for a `u` that is held for `dt` seconds."""
    from scipy.linalg import expm  # SciPy is slow to load, and reading a database does not need it.

    n, m = B.shape
    step = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * dt)
    return step[:n, :n].copy(), step[:n, n:].copy()
