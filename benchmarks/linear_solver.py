"""Training's quadratic program solver beside DAQP, from unrelated viable states of the reference problems."""

import time
from collections.abc import Callable

import numpy as np
from _common import table
from _mpc import daqp_mpc
from _references import options, reference

from intervalq.controllers.linear.certificate import natural_units, problem_in
from intervalq.controllers.linear.planner import build_model, new_work, solve
from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import regulator
from intervalq.synthesis.linear.concave import ITERATIONS

NAMES = "lateral4", "finless5", "longitudinal6", "lateral7", "finless8"
HORIZONS = 40, 140
STATES = 60


def ours(problem: LinearProblem, horizon: int) -> Callable[[Floats], Floats]:
    """The first action of the planner's run."""
    (n, m), law = problem.B.shape, regulator(problem.A, problem.B, problem.weight, problem.discount)
    model = build_model(problem, law, problem.low, problem.high, horizon)
    work = new_work(model)

    def act(state: Floats) -> Floats:
        solve(model, work, state, False, ITERATIONS, np.inf)
        return work.signals[n : n + m].copy()

    return act


def timed(act: Callable[[Floats], Floats], states: Floats) -> tuple[float, Floats]:
    """The mean CPU microseconds of a solve, in the better of two rounds, and the actions."""
    seconds = []
    for _ in range(2):
        began = time.process_time()
        actions = np.array([act(state) for state in states])
        seconds.append(time.process_time() - began)
    return 1e6 * min(seconds) / len(states), actions


def main() -> None:
    given, rows = options(__doc__), []
    for name in NAMES:
        case = reference(given.problems, name)
        units = natural_units(case.problem)
        problem = problem_in(case.problem, units)
        states = case.states[np.isfinite(case.values)][:STATES] / units[: len(problem.A)]
        for horizon in HORIZONS:
            own, actions = timed(ours(problem, horizon), states)
            cold, theirs = timed(daqp_mpc(problem, horizon, warm=False), states)
            warm = timed(daqp_mpc(problem, horizon), states)[0]
            gap = np.median(abs(actions - theirs).max(axis=1))
            rows.append([name, horizon, own, cold, warm, min(cold, warm) / own, f"{gap:.0e}"])
    headers = "Ours, us", "DAQP cold, us", "DAQP warm, us", "DAQP's better over ours", "Median gap in the first action"
    table(["Problem", "Steps", *headers], rows)


if __name__ == "__main__":
    main()
