from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from intervalq.controllers.cells.grid import lattice


@pytest.fixture(scope="session")
def reference():
    """`reference(name)` gives states, actions, Q* and V*, or skips the test."""

    def read(name):
        path = Path(__file__).parents[4] / "shared" / "problems" / f"{name}.csv"
        if not path.exists():
            pytest.skip("the reference values are not here")
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        return rows[:, :-3], rows[:, -3:-2], rows[:, -2], rows[:, -1]

    return read


@pytest.fixture(scope="session")
def fine_values():
    """`fine_values(problem, nodes)` gives V* and Q* as functions, by plain value iteration."""

    def solve(problem, nodes, sweeps=40):
        box = problem.states
        states = lattice(list(np.linspace(box.low, box.high, nodes).T))
        options = np.linspace(problem.actions.low, problem.actions.high, 21)
        steps = [problem.step(states, np.tile(action, (len(states), 1))) for action in options]
        table = np.zeros([nodes] * len(box))

        def value(points):
            return map_coordinates(
                table, ((points - box.low) / (box.high - box.low) * (nodes - 1)).T, order=1, mode="nearest"
            )

        for _ in range(sweeps):
            table.flat = np.max([reward + problem.discount * value(after) for after, reward in steps], axis=0)

        def action_value(points, actions):
            after, reward = problem.step(points, actions)
            return reward + problem.discount * value(after)

        return value, action_value

    return solve
