"""The first points of a hull: a linear law, flown from each half axis until it is back among those starts."""

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.synthesis.linear.experiment import CONTRACTION, PlantArrays
from intervalq.synthesis.linear.memory import Memory

MAX_STEPS = 30_000


def free_runs(plant: PlantArrays) -> Floats:
    """The states and actions of the planner's law from each unit state, until they have died away."""
    n = len(plant.step)
    outputs = np.vstack([np.eye(n), plant.steer])
    powers, power = np.eye(n)[None], plant.step @ outputs / CONTRACTION
    while abs(powers[-1]).max() > 1e-5 and len(powers) < MAX_STEPS:
        powers, power = np.concatenate([powers, power @ powers]), power @ power
    return (outputs @ powers).transpose(2, 0, 1)


def seed_hull(hull: Memory, plant: PlantArrays, name: str) -> None:
    """Fill an empty hull with an invariant set around the origin. It costs nothing where the law is the optimal one."""
    n, g, unit_runs = hull.n, plant.discount * CONTRACTION, free_runs(plant)
    signals = np.concatenate([unit_runs, unit_runs @ plant.outputs.T], axis=2)
    radius = 0.999 / (abs(signals) / np.minimum(-plant.low, plant.high)).max(axis=(1, 2))
    runs = unit_runs * radius[:, None, None]
    back = abs(runs[:, 1:, :n] / radius).sum(axis=2) <= 1
    if not back.any(axis=1).all():
        raise InputError(f'"{name}" takes over {MAX_STEPS:,} steps to settle. Lengthen dt.')
    lengths = 1 + back.argmax(axis=1)
    ends = runs[np.arange(n), lengths, :n] / radius
    stages = (((runs[..., n:] - runs[..., :n] @ plant.K.T) @ plant.root.T) ** 2).sum(axis=2)
    own = np.array([stages[i, :length] @ g ** np.arange(length) for i, length in enumerate(lengths)])
    axis_costs = np.linalg.solve(np.eye(n) - (g**lengths)[:, None] * abs(ends), own).clip(0)
    # The starts come first, as the certificate asks, and then the rest of each run.
    rows = np.zeros((1 + 2 * lengths.sum(), runs.shape[2] + 1))
    successors: list[list[tuple[int, float]]] = [[] for _ in rows]
    free = 2 * n + 1
    for half in range(2 * n):
        i, sign = half // 2, 1 - 2 * (half % 2)
        after = [(1 + 2 * j + int(sign * ends[i, j] < 0), abs(ends[i, j])) for j in range(n)]
        cost = abs(ends[i]) @ axis_costs
        for k in reversed(range(lengths[i])):
            point, free = (free, free + 1) if k else (1 + half, free)
            cost = stages[i, k] + g * cost
            rows[point], successors[point] = [*(sign * runs[i, k]), cost * (1 + 1e-9)], after
            after = [(point, 1.0)]
    points, weights = np.array([pair for pairs in successors for pair in pairs]).T
    hull.append(rows, [len(pairs) for pairs in successors], 2 * points.astype(np.int64), CONTRACTION * weights)
