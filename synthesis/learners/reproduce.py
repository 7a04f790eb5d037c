"""The papers' experiments: Bijl's cart, and Melo and Ribeiro's Table I."""

import math
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.sloped.blocks import BlockController
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.examples import cart
from intervalq.models.nonlinear.stochastic import named_basis, robot_room
from intervalq.synthesis.learners.learn import learn
from intervalq.synthesis.learners.linear_q import LinearQ, Schedule, train_many
from intervalq.synthesis.learners.result import Result

# For each basis: the paper's mean and deviation, and our settings. The paper gives none of its own.
TABLE_ONE = {
    "grid": (8.474, 1.728, Schedule(0.1, 1000, 1.0)),
    "planes": (8.221, 1.751, Schedule(0.1, math.inf, 0.3)),
    "kernels": (8.554, 1.687, Schedule(0.1, 1000, 0.3)),
}
TABLE_ONE_SETTINGS = (
    "As in the paper: 20,000 learning steps, then 2,000 trials of 100 steps. Assumed, since the paper omits them: "
    "a discount of 0.92 (fitted to its table), trials from (0, 0), walls that stop the robot, kernels of deviation "
    "0.5, zero initial weights, and the step sizes and exploration shown."
)


# Discounts and updates. At the paper's 10,000 updates, only a short horizon lets the bounds close.
CART_RUNS = (0.5, 10_000), (0.6, 500_000)


@dataclass(frozen=True)
class TableRow:
    """Discounted returns with one basis. `mean`, `median` and `worst` are over the runs' means.

    `deviation` is that of one run's trials, averaged over the runs. `difference` is `mean` less the paper's.
    """

    basis: str
    paper_mean: float
    paper_deviation: float
    mean: float
    deviation: float
    difference: float
    median: float
    worst: float
    diverged: int
    schedule: Schedule


def table_one(runs: int = 20, seed: int = 0) -> list[TableRow]:
    """Repeat Table I's experiment `runs` times for each basis."""
    room, rows = robot_room(), []
    for name, (mean, deviation, schedule) in TABLE_ONE.items():
        basis = named_basis(room, name)
        weights, diverged, _ = train_many(room, basis, schedule, runs, 20_000, seed=seed)
        returns = np.array([LinearQ(room, basis, w).returns([0, 0], seed=seed + k) for k, w in enumerate(weights)])
        means = returns.mean(axis=1)
        ours = means.mean(), returns.std(axis=1).mean(), means.mean() - mean, np.median(means), means.min()
        rows.append(TableRow(name, mean, deviation, *ours, int(diverged.sum()), schedule))
    return rows


@dataclass(frozen=True, eq=False)
class CartExperiment:
    """The varying-block learner on the cart. `paths[step, start]` is the state under the learned policy."""

    result: Result[BlockController]
    times: Floats
    paths: Floats

    @property
    def rest(self) -> Floats:
        """The greatest size of the position and of the speed, over all starts and the last third of the time."""
        return np.abs(self.paths[2 * len(self.paths) // 3 :]).max(axis=(0, 1))


def cart_experiment(discount: float, updates: int) -> CartExperiment:
    """Bijl's Section IV: learn the cart, and then run it from a grid of starts."""
    problem = cart(discount)
    result = learn(problem, "blocks", updates=updates)
    paths = [np.array([[z, v] for z in (-0.9, -0.45, 0.45, 0.9) for v in (-0.6, 0.0, 0.6)])]
    for _ in range(60):
        paths.append(problem.step(paths[-1], result.controller.query(paths[-1]).actions)[0])
    return CartExperiment(result, (problem.dt or 1.0) * np.arange(len(paths), dtype=float), np.array(paths))
