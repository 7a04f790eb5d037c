"""Deterministic problems with continuous states and actions: known models, and black boxes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import InputError, suggest
from intervalq.models.nonlinear.graph import Graph
from intervalq.models.nonlinear.tracing import trace

MAX_VARIABLES = 8
Limits = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Box:
    """Named variables with limits. A periodic one wraps from `high` to `low`; any other is clipped."""

    names: tuple[str, ...]
    low: Floats
    high: Floats
    periodic: Flags

    @classmethod
    def of(cls, limits: Limits, periodic: Sequence[str] = ()) -> Self:
        """The box with `{name: (low, high)}`, in which the variables named in `periodic` wrap."""
        if not limits:
            raise InputError("A problem needs at least one state and one action. Give each as name: (low, high).")
        for name, ends in limits.items():
            if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise InputError(f'The limits of "{name}" are {ends}. Give finite (low, high), with low below high.')
        for name in periodic:
            if name not in limits:
                raise InputError(f'periodic: "{name}" is not a state. {suggest(name, list(limits))}')
        low, high = np.array(list(limits.values()), float).T
        return cls(tuple(limits), low.copy(), high.copy(), np.array([name in periodic for name in limits]))

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: "Box") -> "Box":
        pairs = (self.low, other.low), (self.high, other.high)
        low, high = (np.concatenate(pair) for pair in pairs)
        return Box(self.names + other.names, low, high, np.concatenate([self.periodic, other.periodic]))

    def rows(self, points: ArrayLike) -> Floats:
        """`points` as an array with one point in each row."""
        rows = np.array(points, float, ndmin=2, order="C")
        if rows.shape[1:] != (len(self),):
            raise InputError(f"Each row needs {', '.join(self.names)}, but the array's shape is {rows.shape}.")
        return rows

    def confine(self, points: Floats) -> Floats:
        """`points`, wrapped or clipped into the box."""
        confined = np.empty(points.shape)
        for axis, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            x = points[..., axis]
            if self.periodic[axis]:
                with np.errstate(invalid="ignore"):
                    x = np.where((x < low) | (x > high), low + (x - low) % (high - low), x)
            confined[..., axis] = np.clip(x, low, high)
        return confined

    def admit(self, points: ArrayLike) -> tuple[Floats, Flags]:
        """The nearest point of the box to each row, and whether the row is finite and needed no clipping."""
        rows = self.rows(points)
        inside = np.isfinite(rows) & (self.periodic | ((rows >= self.low) & (rows <= self.high)))
        nearest = self.confine(rows)
        return np.where(np.isnan(nearest), (self.low + self.high) / 2, nearest), np.all(inside, axis=1)

    def sample(self, count: int, seed: int = 0) -> Floats:
        """Points drawn uniformly from the box."""
        return np.random.default_rng(seed).uniform(self.low, self.high, (count, len(self)))

    def place(self, point: Floats) -> str:
        """A point, in words."""
        return ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.names, point, strict=True))

    def well_formed(self) -> bool:
        """Whether the arrays fit the names, and the limits are finite and in order."""
        if not self.low.shape == self.high.shape == self.periodic.shape == (len(self),) or self.periodic.dtype != bool:
            return False
        return len(self) > 0 and bool(np.all(np.isfinite(self.high - self.low) & (self.low < self.high)))


def check_discount(name: str, discount: float) -> None:
    """Refuse a discount for which returns need not be finite."""
    if not 0 <= discount < 1:
        raise InputError(f"{name}: the discount is {discount}. It must be at least 0 and below 1.")


def value_range(name: str, rewards: tuple[float, float], discount: float) -> tuple[float, float]:
    """The least and the greatest return that rewards in the given range can add up to."""
    check_discount(name, discount)
    if np.shape(rewards) != (2,) or not -np.inf < rewards[0] < rewards[1] < np.inf:
        raise InputError(f"{name}: the range of rewards is {rewards}. Give finite (least, greatest), in that order.")
    return rewards[0] / (1 - discount), rewards[1] / (1 - discount)


@dataclass(frozen=True, eq=False)
class ContinuousProblem:
    """Maximize the discounted sum of rewards. After each step, the state is wrapped or clipped into its box."""

    name: str
    states: Box
    actions: Box
    discount: float

    def __post_init__(self) -> None:
        check_discount(self.name, self.discount)
        names = self.states.names + self.actions.names
        if len(names) > MAX_VARIABLES:
            raise InputError(
                f"{self.name}: it has {len(names)} states and actions, and the limit is {MAX_VARIABLES}. "
                "Leave some out, or linearize it and write a problem file."
            )
        if len(set(names)) < len(names):
            raise InputError(f"{self.name}: a state and an action have the same name. Rename one.")

    def outcomes(self, points: Floats) -> Floats:
        """For each row of a state and an action: the next state, before wrapping or clipping, and then the reward."""
        raise NotImplementedError

    def step(self, states: ArrayLike, actions: ArrayLike) -> tuple[Floats, Floats]:
        """The next state and the reward, for each row of `states` and `actions`."""
        outcomes = self.outcomes(np.hstack([self.states.rows(states), self.actions.rows(actions)]))
        return self.states.confine(outcomes[:, :-1]), outcomes[:, -1]


@dataclass(frozen=True, eq=False)
class KnownModel(ContinuousProblem):
    """A problem whose dynamics and reward are an expression graph. Each step lasts `dt` seconds, where that is given.

    `slopes` are assumed bounds on the slopes of Q*, for the black-box learners to use where none can be derived.
    """

    graph: Graph
    dt: float | None = None
    notes: str = ""
    slopes: Floats | None = None

    def outcomes(self, points: Floats) -> Floats:
        return self.graph(points)


@dataclass(frozen=True, eq=False)
class BlackBox(ContinuousProblem):
    """A problem that can only be tried: `function(state, action)` gives `(next_state, reward)`.

    Every reward lies within `rewards`. `slopes` bounds the slope of Q* along each state and then each action. It may
    have one more leading axis for each state, which divides that state's range into equal regions. A `vectorized`
    function takes and returns one row for each experiment.
    """

    function: Callable[[Floats, Floats], tuple[Any, Any]]
    rewards: tuple[float, float]
    slopes: ArrayLike | None = None
    vectorized: bool = False

    def outcomes(self, points: Floats) -> Floats:
        n = len(self.states)
        points = points.copy()  # Simulators often advance the state in place.
        outcomes = np.empty((len(points), n + 1))
        for rows in [slice(None)] if self.vectorized else range(len(points)):
            successors, rewards = self.function(points[rows, :n], points[rows, n:])
            shape = outcomes[rows, :n].shape
            if np.shape(successors) != shape:
                raise InputError(
                    f"{self.name}: the step function gave a next state of shape {np.shape(successors)}. "
                    f"Return (next_state, reward), with a next state of shape {shape}."
                )
            outcomes[rows, :n], outcomes[rows, n] = successors, rewards
        return outcomes


def known_model(
    name: str,
    dynamics: Callable[..., tuple[Sequence[Any], Any]],
    *,
    states: Limits,
    actions: Limits,
    discount: float,
    periodic: Sequence[str] = (),
    dt: float | None = None,
    notes: str = "",
) -> KnownModel:
    """A problem from `dynamics(*state, *action) -> (next_state, reward)`, written with arithmetic and NumPy.

    `states` and `actions` map each name to its limits, in the order of the function's arguments.
    """

    def flattened(*variables: Any) -> list[Any]:
        match dynamics(*variables):
            case (list() | tuple() | np.ndarray() as successor, reward) if len(successor) == len(states):
                return [*successor, reward]
        raise InputError(f"the dynamics must return (next_state, reward), with next_state as [{', '.join(states)}].")

    try:
        boxes = Box.of(states, periodic), Box.of(actions)
        graph = trace(flattened, len(states) + len(actions))
    except (InputError, TypeError) as error:
        raise InputError(f"{name}: {error}") from error
    return KnownModel(name, *boxes, float(discount), graph, dt, notes)
