"""Melo and Ribeiro's Q-learning with linear function approximation. It gives estimates, and no bounds."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.base import Standing, Stop
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.stochastic import Basis, StochasticProblem, named_basis
from intervalq.synthesis.learners.result import Result

_DIVERGED = 20  # An estimate this many times beyond any possible return, and beyond its own start, has diverged.


@dataclass(frozen=True)
class Schedule:
    """The step size is `rate / (1 + t / halving)`. A share `exploration` of actions is random, the rest greedy."""

    rate: float = 0.1
    halving: float = 1000
    exploration: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.rate < math.inf and self.halving > 0 and 0 <= self.exploration <= 1):
            raise InputError(f"{self}: give a rate and a halving time above 0, and an exploration from 0 to 1.")


@dataclass(frozen=True, eq=False)
class LinearQ:
    """Q is `basis(state)[action] @ weights`, and the policy is greedy for it."""

    problem: StochasticProblem
    basis: Basis
    weights: Floats
    conditions: "tuple[Hypothesis, ...]" = ()
    standing = Standing.BEST_EFFORT

    def summary(self) -> dict[str, Any]:
        """What the estimate rests on, and which conditions of the paper's theorem its learning did not meet."""
        unmet = [f"Theorem 3.1 asks that {c.name}: {c.evidence}" for c in self.conditions if c.holds is False]
        return {"rests_on": "nothing: it is an estimate, without bounds", "unmet_conditions": unmet}

    def action_values(self, states: ArrayLike) -> Floats:
        """The estimate of Q for each row of `states`, with a column for each action."""
        features = self.basis(self.problem.states.rows(states))
        if features.ndim == 3:
            return features @ self.weights
        return features @ self.weights.reshape(len(self.problem.actions), -1).T

    def returns(self, start: ArrayLike, trials: int = 2000, steps: int = 100, seed: int = 0) -> Floats:
        """The discounted return of each of many runs from one state. Ties between actions are broken at random."""
        generator, total = np.random.default_rng(seed), np.zeros(trials)
        states = np.repeat(self.problem.states.rows(start), trials, axis=0)
        for step in range(steps):
            states, rewards = self.problem.step(states, _greedy(self.action_values(states), generator), generator)
            total += self.problem.discount**step * rewards
        return total


def _greedy(values: Floats, generator: np.random.Generator) -> Integers:
    return ((values == values.max(axis=1, keepdims=True)) * (1 + generator.random(values.shape))).argmax(axis=1)


def _resolve(problem: StochasticProblem, basis: str | Basis) -> Basis:
    return named_basis(problem, basis) if isinstance(basis, str) else basis


def _features(problem: StochasticProblem, basis: Basis, states: Floats) -> Floats:
    """The features as [row, action, feature]."""
    features, actions = basis(states), len(problem.actions)
    if features.shape[:-1] == (len(states),):
        return (np.eye(actions)[:, :, None] * features[:, None, None]).reshape(len(states), actions, -1)
    if features.shape[:-1] != (len(states), actions):
        raise InputError(f"The basis gave shape {features.shape}. Give [row, feature] or [row, action, feature].")
    return features


def train_many(
    problem: StochasticProblem,
    basis: Basis,
    schedule: Schedule,
    runs: int,
    updates: float,
    seconds: float = math.inf,
    start: ArrayLike = 0.0,
    seed: int = 0,
) -> tuple[Floats, Flags, int]:
    """Independent runs of update (7), side by side: each run's weights, whether it diverged, and the updates made."""
    generator, rows, deadline = np.random.default_rng(seed), np.arange(runs), time.thread_time() + seconds
    states = problem.states.sample(runs, seed)
    features = _features(problem, basis, states)
    weights = np.zeros((runs, features.shape[2])) + np.asarray(start, float)
    initial = np.abs(_features(problem, basis, problem.states.sample(200)) @ weights[0]).max()
    largest, diverged, done = 0.0, np.zeros(runs, bool), 0
    while done < updates and not diverged.all() and time.thread_time() < deadline:
        values = (features @ weights[:, :, None])[:, :, 0]
        actions = generator.integers(len(problem.actions), size=runs)
        if schedule.exploration < 1:
            actions = np.where(generator.random(runs) < schedule.exploration, actions, _greedy(values, generator))
        states, rewards = problem.step(states, actions, generator)
        if not math.isfinite(rewards.sum() + states.sum()):
            raise InputError(f"{problem.name}: step {done} gave a state or a reward that is not finite. Mend the step.")
        taken, features = features[rows, actions], _features(problem, basis, states)
        ahead = (features @ weights[:, :, None]).max(axis=(1, 2))
        largest = max(largest, np.abs(rewards).max())
        diverged |= ~(np.abs(values).max(axis=1) <= _DIVERGED * (initial + largest / (1 - problem.discount)))
        errors = np.where(diverged, 0.0, rewards + problem.discount * ahead - values[rows, actions])
        weights += schedule.rate / (1 + done / schedule.halving) * errors[:, None] * taken
        done += 1
    return weights, diverged, done


def train(
    problem: StochasticProblem,
    *,
    experiments: int | None,
    seconds: float | None,
    basis: str | Basis = "grid",
    start: ArrayLike = 0.0,
    seed: int = 0,
    **schedule: float,
) -> Result[LinearQ]:
    """Learn along one trajectory, from the weights `start`. `schedule` holds the fields of `Schedule`."""
    updates, seconds = experiments or math.inf, seconds or math.inf
    began, features = time.thread_time(), _resolve(problem, basis)
    weights, diverged, done = train_many(problem, features, Schedule(**schedule), 1, updates, seconds, start, seed)
    stop = Stop.DIVERGED if diverged[0] else Stop.EXPERIMENTS if done >= updates else Stop.TIME
    elapsed, conditions = time.thread_time() - began, check_conditions(problem, features, 10_000, seed, **schedule)
    return Result(LinearQ(problem, features, weights[0], conditions), math.inf, math.inf, done, elapsed, stop)


def _stationary(problem: StochasticProblem, basis: Basis, samples: int, seed: int) -> tuple[Floats, Floats, Floats]:
    """Under uniform actions, after 200 steps to forget the start: the features taken, the rewards, the next states."""
    generator, states = np.random.default_rng(seed), problem.states.sample(samples, seed)
    for _ in range(200):
        before, actions = states, generator.integers(len(problem.actions), size=samples)
        states, rewards = problem.step(before, actions, generator)
    parts = np.array_split(np.arange(samples), samples // 1000 + 1)
    taken = [_features(problem, basis, before[part])[np.arange(len(part)), actions[part]] for part in parts]
    return np.vstack(taken), rewards, states


@dataclass(frozen=True)
class Hypothesis:
    """One condition of Theorem 3.1. `holds` is None where no finite test can tell."""

    name: str
    holds: bool | None
    evidence: str


def check_conditions(
    problem: StochasticProblem, basis: str | Basis = "grid", samples: int = 10_000, seed: int = 0, **schedule: float
) -> tuple[Hypothesis, ...]:
    """Test the conditions of Theorem 3.1 on samples. Meeting them all does not ensure convergence."""
    plan, features = Schedule(**schedule), _resolve(problem, basis)
    taken = _stationary(problem, features, samples, seed)[0]
    rank, count = int(np.linalg.matrix_rank(taken.T @ taken, hermitian=True)), taken.shape[1]
    anywhere = np.abs(_features(problem, features, problem.states.sample(1000, seed))).sum(axis=2).max()
    total = max(anywhere, np.abs(taken).sum(axis=1).max())
    return (
        Hypothesis("the features are linearly independent", rank == count, f"rank {rank} of {count} where sampled"),
        Hypothesis(
            "the features' sizes sum to at most 1", bool(total <= 1 + 1e-9), f"greatest sampled sum {total:.4g}"
        ),
        Hypothesis("the learning policy is fixed", plan.exploration == 1, f"exploration {plan.exploration:g}"),
        Hypothesis("every action may be tried", plan.exploration > 0, f"exploration {plan.exploration:g}"),
        Hypothesis("the squared steps have a finite sum", plan.halving < math.inf, f"halving time {plan.halving:g}"),
        Hypothesis("the chain is geometrically ergodic", None, "samples cannot show it"),
    )


def projected_fixed_point(
    problem: StochasticProblem,
    basis: str | Basis = "grid",
    samples: int = 20_000,
    start: ArrayLike = 0.0,
    seed: int = 0,
) -> Result[LinearQ]:
    """Solve equation (8), `Q = P H Q`, for uniform actions, by iterating it on sampled transitions.

    `stop` says whether the iteration settled or diverged. Dependent features get the least weights that fit.
    """
    began, features = time.thread_time(), _resolve(problem, basis)
    taken, rewards, successors = _stationary(problem, features, samples, seed)
    project = np.linalg.pinv(taken.T @ taken, rtol=1e-10, hermitian=True) @ taken.T
    ahead, weights = features(successors), np.zeros(taken.shape[1]) + np.asarray(start, float)
    scale = np.abs(taken @ weights).max() + np.abs(rewards).max() / (1 - problem.discount)
    stop, done = Stop.EXPERIMENTS, 0
    while stop is Stop.EXPERIMENTS and done < 5000:
        values = LinearQ(problem, lambda _: ahead, weights).action_values(successors).max(axis=1)
        previous, weights, done = weights, project @ (rewards + problem.discount * values), done + 1
        if not np.abs(values).max() <= _DIVERGED * scale:
            stop = Stop.DIVERGED
        elif np.abs(taken @ (weights - previous)).max() <= 1e-9 * scale:
            stop = Stop.CONVERGED
    return Result(LinearQ(problem, features, weights), math.inf, math.inf, done, time.thread_time() - began, stop)
