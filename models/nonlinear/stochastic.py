"""Stochastic problems with finitely many actions, and the bases that Melo and Ribeiro approximate Q with."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError, suggest
from intervalq.models.nonlinear.problems import Box, check_discount

# The features of each row of states, as [row, action, feature], or as [row, feature] if each action has its own copy.
Basis = Callable[[Floats], Floats]
MAX_FEATURES = 5000


@dataclass(frozen=True, eq=False)
class StochasticProblem:
    """`step(states, actions, generator)` draws a next state and a reward for each row. Actions are numbered from 0."""

    name: str
    states: Box
    actions: tuple[str, ...]
    discount: float
    step: Callable[[Floats, Integers, np.random.Generator], tuple[Floats, Floats]]

    def __post_init__(self) -> None:
        check_discount(self.name, self.discount)


def robot_room(discount: float = 0.92) -> StochasticProblem:
    """Melo and Ribeiro's room. They give no discount, and do not say what a wall does: here it stops the robot."""
    headings = np.array([[0.0, 1.0], [0.0, -1.0], [1.0, 0.0], [-1.0, 0.0]])

    def step(states: Floats, actions: Integers, generator: np.random.Generator) -> tuple[Floats, Floats]:
        draws = generator.random((len(states), 3))
        moved = (states + 0.3 * draws[:, :1] * headings[actions]).clip(0, 1)
        arrived = np.hypot(1 - moved[:, 0], 1 - moved[:, 1]) < 0.1
        return np.where(arrived[:, None], draws[:, 1:], moved), 10.0 * arrived

    return StochasticProblem("robot_room", Box.of({"x": (0, 1), "y": (0, 1)}), ("N", "S", "E", "W"), discount, step)


def _grid(units: Floats, cells: int = 10) -> Floats:
    along = np.minimum(units * cells, cells - 1).astype(int)
    return 1.0 * (np.arange(cells ** units.shape[1]) == (along @ cells ** np.arange(units.shape[1]))[:, None])


def _planes(units: Floats) -> Floats:
    return np.hstack([units, 1 - units]) / units.shape[1]


def _kernels(units: Floats, sigma: float = 0.5) -> Floats:
    corners = np.array(list(product((0.0, 1.0), repeat=units.shape[1])))
    bumps = np.exp(((units[:, None] - corners) ** 2).sum(axis=2) / (-2 * sigma**2))
    return bumps / bumps.sum(axis=1, keepdims=True)


BASES: dict[str, Callable[[Floats], Floats]] = {"grid": _grid, "planes": _planes, "kernels": _kernels}


def named_basis(problem: StochasticProblem, name: str) -> Basis:
    """One of the paper's bases over the problem's box, with a copy for each action. Its features sum to 1.

    `grid` has 10 cells along each state, `planes` a rising and a falling plane along each, and `kernels` a normalized
    Gaussian at each corner, whose deviation is half the box.
    """
    if name not in BASES:
        raise InputError(f'There is no basis "{name}". {suggest(name, list(BASES))}')
    box = problem.states
    if {"grid": 10, "kernels": 2}.get(name, 1) ** len(box) * len(problem.actions) > MAX_FEATURES:
        raise InputError(
            f"{problem.name}: the {name} basis would pass the limit of {MAX_FEATURES} features. Use planes."
        )
    return lambda states: BASES[name](((states - box.low) / (box.high - box.low)).clip(0, 1))
