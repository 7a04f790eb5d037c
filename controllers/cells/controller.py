"""The controller of a known nonlinear model."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from intervalq.controllers.base import Answers, Standing
from intervalq.controllers.cells.checker import Tables, check, rounding_allowance
from intervalq.controllers.cells.grid import Grid
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.problems import KnownModel

MAX_PIECES = 256


@dataclass(frozen=True, eq=False)
class CellController:
    """Bounds on the optimal value, a policy that earns at least the lower one, and a safe set.

    From a state in the safe set, the policy keeps the model in that set for ever, and no state is ever clipped.
    `lower` and `upper` have a row for each cell: a plane's height at the centre, its slopes, and a constant cap.
    """

    model: KnownModel
    edges: tuple[Floats, ...]
    pieces: int
    lower: Floats
    upper: Floats
    policy: Integers
    safe: Flags

    def __post_init__(self) -> None:
        # The kernels index with these arrays unchecked, so a malformed controller must never exist.
        states, actions, graph = self.model.states, self.model.actions, self.model.graph
        if not (states.well_formed() and actions.well_formed() and graph.well_formed()):
            raise ValueError("the model's limits or its expression graph are malformed")
        if (graph.inputs, len(graph.outputs)) != (len(states) + len(actions), len(states) + 1):
            raise ValueError("the expression graph does not fit the states and actions")
        if len(self.edges) != len(states) or not all(
            edges.ndim == 1 and len(edges) > 1 and (edges[0], edges[-1]) == (low, high) and np.all(np.diff(edges) > 0)
            for edges, low, high in zip(self.edges, states.low, states.high, strict=True)
        ):
            raise ValueError("the cells do not tile the box")
        cells = prod(self.grid.shape)
        rows = (cells, len(states) + 2)
        if (self.lower.shape, self.upper.shape, self.policy.shape, self.safe.shape) != (rows, rows, (cells,), (cells,)):
            raise ValueError("the tables do not have one row for each cell")
        if self.pieces < 1 or self.pieces ** len(actions) > MAX_PIECES:
            raise ValueError("the number of pieces is out of range")
        if self.policy.min() < 0 or self.policy.max() >= len(self.grid.options[0]):
            raise ValueError("the policy names an action that does not exist")

    @property
    def standing(self) -> Standing:
        return Standing.CERTIFIED

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.model.states.names

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.model.actions.names

    @property
    def discount(self) -> float:
        return self.model.discount

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.model, self.edges, self.pieces)

    @property
    def _tables(self) -> Tables:
        return Tables(self.lower, self.upper, self.policy, self.safe)

    @cached_property
    def _rounding(self) -> float:
        return rounding_allowance(self.grid, self._tables, np.zeros(len(self.edges) + 1))

    @cached_property
    def faults(self) -> tuple[str, ...]:
        """What `verify` finds, which is worked out once."""
        return tuple(self.verify())

    def _require_certificate(self) -> None:
        if self.faults:
            raise InputError(f'"{self.model.name}": its certificate fails: {self.faults[0]}. Train it again.')

    @cached_property
    def _lookup(self) -> tuple[list[tuple[list[float], float, float, bool]], list[tuple[float, ...]]]:
        self._require_certificate()
        axes = [
            (edges[1:-1].tolist(), float(edges[0]), float(edges[-1]), bool(periodic))
            for edges, periodic in zip(self.edges, self.model.states.periodic, strict=True)
        ]
        return axes, [tuple(action) for action in self.grid.options[0].tolist()]

    def act(self, state: Sequence[float] | Floats) -> tuple[tuple[float, ...], bool]:
        """The action for one state, and whether the state is in the safe set.

        The first call checks the certificate, so make one before the control loop. Later ones build no array.

        The guarantee is for an action that is held for the model's whole step. A state outside the box gets the
        nearest cell's action, and is not safe. Nor is one that holds a NaN.
        """
        axes, actions = self._lookup
        cell, inside = 0, True
        for x, (cuts, low, high, periodic) in zip(state, axes, strict=True):
            if not low <= x <= high:
                x = min(low + (x - low) % (high - low), high) if periodic else x
                inside = inside and low <= x <= high
            cell = cell * (len(cuts) + 1) + (bisect_right(cuts, x) if x == x else len(cuts) // 2)
        return actions[self.policy.item(cell)], inside and self.safe.item(cell)

    def query(self, states: Floats) -> Answers:
        """Bounds and actions. The bounds hold in the whole box, and `certified` marks the safe set.

        The certificate is checked first, so that nothing answers on a false one.
        """
        self._require_certificate()
        return self._answers(states)

    def _answers(self, states: Floats) -> Answers:
        nearest, inside = self.model.states.admit(states)
        cells = self.grid.locate(nearest)
        offsets = np.column_stack([np.ones(len(cells)), nearest - self.grid.boxes[0][cells]])
        below, above = self.lower[cells], self.upper[cells]
        lower = np.maximum((below[:, :-1] * offsets).sum(axis=1), below[:, -1]) - self._rounding
        upper = np.minimum((above[:, :-1] * offsets).sum(axis=1), above[:, -1]) + self._rounding
        actions = self.grid.options[0][self.policy[cells]]
        return Answers(
            inside & self.safe[cells], np.where(inside, lower, -np.inf), np.where(inside, upper, np.inf), actions
        )

    def action_values(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        """Bounds on Q*: the reward, plus the discounted bounds of the successor that floating point gives."""
        successors, rewards = self.model.step(states, actions)
        answers = self.query(successors)
        inside = self.model.states.admit(states)[1] & self.model.actions.admit(actions)[1]
        lower, upper = rewards + self.discount * answers.lower, rewards + self.discount * answers.upper
        return np.where(inside, lower, -np.inf), np.where(inside, upper, np.inf)

    def widths(self) -> tuple[float, float]:
        """The mean width of the value's interval over 50,000 uniform states, and a bound on the greatest width."""
        answers = self._answers(self.model.states.sample(50_000))
        gap = self.upper - self.lower
        widest = np.minimum(gap[:, 0] + (np.abs(gap[:, 1:-1]) * self.grid.boxes[1]).sum(axis=1), gap[:, -1])
        return float(np.mean(answers.upper - answers.lower)), float(widest.max())

    def verify(self) -> list[str]:
        """Re-check the certificate from the stored graph and tables, and name each inequality that fails."""
        if not (np.isfinite(self.lower).all() and np.isfinite(self.upper).all()):
            return ["a bound is not finite"]
        findings = check(self.grid, self._tables)
        failures = {
            "the lower bound is above the policy's backup": ~(findings.lower <= 0),
            "the upper bound is below the backup": ~(findings.upper <= 0),
            "the policy may be clipped or leave the safe set": findings.leaks,
        }
        return [
            f"{what} in {where.sum()} cells, first at {self.model.states.place(self.grid.boxes[0][where.argmax()])}"
            for what, where in failures.items()
            if where.any()
        ]

    def summary(self) -> dict[str, Any]:
        """What `inspect` shows. The widths are shares of the range of the bounds' midpoints."""
        mean, widest = self.widths()
        answers = self._answers(self.grid.boxes[0])
        span = max(float(np.ptp(answers.lower + answers.upper)) / 2, mean)
        return {
            "method": "cells",
            "rests_on": "the stored nonlinear model, undisturbed, with each action held for one step",
            "assumptions": self.model.notes,
            "dt": self.model.dt,
            "coverage": float(self.grid.shares @ self.safe),
            "mean_width": mean / span,
            "max_width": widest / span,
            "cells": list(self.grid.shape),
            "operations": len(self.model.graph.nodes),
            "table_bytes": sum(table.nbytes for table in self._tables),
        }
