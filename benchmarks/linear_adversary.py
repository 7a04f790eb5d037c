"""A million closed-loop steps on a database's design models, against the worst disturbances that are proved for.

Usage: python benchmarks/linear_adversary.py [DATABASE]. The default is a format 1 database of the 747, whose
disturbances are bounded. Controllers with noise have no worst case, and are left out.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from _common import table

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.responses import under_law
from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats

TOTAL = 1_000_000
STEPS = 100
BOUNDED = Path(__file__).parent.parent / "tests" / "released" / "fleet1.h5"


def worst_corners(controller: LinearController, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The pushes and estimation errors that drive a random signal furthest at a random step, again and again."""
    problem, tube, n = controller.problem, controller.tube, len(controller.problem.A)
    closed = problem.A + problem.B @ tube.gain
    effects = [random.choice([-1, 1]) * random.choice(under_law(problem.limited, tube.gain))]
    for _ in range(random.integers(2, STEPS)):
        effects.append(effects[-1] @ closed)
    ahead = np.array(effects[::-1])
    E = np.hstack([np.zeros((n, 0)), *(source.E * source.bound for source in problem.disturbances)])
    pushes = np.resize(np.copysign(1, ahead @ E) @ E.T, (STEPS, n))
    noises = np.vstack([-ahead[0] @ problem.A, ahead[1:] @ problem.B @ tube.gain])
    noises = np.resize(np.copysign(problem.estimation_error, noises), (STEPS, n))
    return tube.disturbance_scale * pushes, tube.disturbance_scale * noises


def fly(policy: Policy, estimate: Floats, pushes: Floats, noises: Floats) -> tuple[Floats, int]:
    """The true states and the actions, and the number of steps that the policy said were not covered."""
    problem, state, flown, uncovered = policy.controller.problem, estimate - noises[0], [], 0
    policy.reset()
    for push, noise in zip(pushes, noises, strict=True):
        action, inside = policy.step(state + noise)
        flown.append(np.concatenate([state, action]))
        state, uncovered = problem.A @ state + problem.B @ action + push, uncovered + (not inside)
    return np.array(flown), uncovered


def attack(controller: LinearController, flights: int, tally: Counter[str], random: np.random.Generator) -> float:
    """Fly from the hull's own points and between them. Return the largest share of any limit's room that was used."""
    problem, hull, scale, policy = (
        controller.problem,
        controller.hull,
        controller.tube.reserve_scale,
        Policy(controller),
    )
    low = problem.low + scale * problem.reserved[0]
    high = problem.high - scale * problem.reserved[1]
    ends, mix = random.choice(hull.states, (2, flights)), random.uniform(-1, 1, (flights, 1)).clip(0)
    starts = (1 - 1e-6) * (ends[0] + mix * (ends[1] - ends[0]))
    largest, calm = 0.0, np.zeros((STEPS, len(problem.A)))
    for index, (start, lower) in enumerate(zip(starts, controller.query(starts).lower, strict=True)):
        flown, uncovered = fly(policy, start, *worst_corners(controller, random))
        used = np.maximum(*(flown @ problem.limited.T / side for side in (low, high))).max(axis=1)
        tally.update(steps=STEPS, broken=int((used > 1).sum()), uncovered=uncovered)
        largest = max(largest, used.max())
        if index % 5 == 0:
            flown = fly(policy, start, calm, calm)[0]
            state, discounts = flown[-1, : len(start)], problem.discount ** np.arange(STEPS)
            rest = discounts[-1] * state @ controller.quadratic.P @ state
            tally.update(calm=1, short=int(-discounts[:-1] @ flown[:-1] ** 2 @ problem.weight - rest < lower))
    return largest


def main() -> None:
    database = Database.open(sys.argv[1] if len(sys.argv) > 1 else BOUNDED)
    linear = dict.fromkeys(
        c for c in database.controllers.values() if isinstance(c, LinearController) and not c.problem.noise
    )
    rows, random = [], np.random.default_rng(0)
    for standing in Standing:
        if group := [controller for controller in linear if controller.standing == standing]:
            total = TOTAL if standing == Standing.CERTIFIED else TOTAL // 10
            tally: Counter[str] = Counter()
            largest = max(attack(controller, -(-total // (STEPS * len(group))), tally, random) for controller in group)
            counts = [f"{tally[key]:,}" for key in ("steps", "broken", "uncovered", "calm", "short")]
            rows.append([standing, len(group), *counts, f"{100 * largest:.2f}"])
    print("Each controller faces the share of the stated disturbance that it is proved for: all of it, if certified.\n")
    headers = "Steps", "Limit broken", "Not covered", "Calm flights", "Below the lower bound", "Most of a limit used, %"
    table(["Standing", "Controllers", *headers], rows)


if __name__ == "__main__":
    main()
