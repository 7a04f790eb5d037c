"""Coverage, width and regret on the linear reference problems, and the policy's step beside two MPCs."""

import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from _common import table
from _mpc import daqp_mpc, do_mpc_mpc
from _references import Reference, options, reference

from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats
from intervalq.synthesis.linear import train, warm_up

BUDGETS = {"lateral4": 15, "finless5": 15, "longitudinal6": 15, "lateral7": 15, "finless8": 60}
STEPS = 150
REGRET = 0.003


def fly(controller: LinearController, act: Callable[[Floats], Floats], start: Floats) -> tuple[float, Floats]:
    """A flight's return, which is minus infinity if it breaks a limit, and its states."""
    problem, flown, state = controller.problem, [], start
    for _ in range(STEPS):
        action = act(state)
        flown.append([*state, *action])
        state = problem.A @ state + problem.B @ action
    signals, g = np.array(flown), problem.discount
    cost = g ** np.arange(STEPS) @ signals**2 @ problem.weight + g**STEPS * state @ controller.quadratic.P @ state
    kept = (np.maximum(signals / problem.low, signals / problem.high) <= 1 + 1e-5).all()
    return -cost if kept else -np.inf, signals[:, : len(start)].copy()


def policy_flights(controller: LinearController, starts: Floats) -> tuple[Floats, list[Floats]]:
    policy, flights = Policy(controller), []
    for start in starts:
        policy.reset()
        flights.append(fly(controller, lambda state: policy.step(state)[0], start))
    return np.array([earned for earned, _ in flights]), [states for _, states in flights]


def quality(case: Reference, seed: int) -> tuple[LinearController, list[float]]:
    began = time.process_time()
    controller = train(case.problem, seconds=BUDGETS[case.problem.name], seed=seed)
    trained = time.process_time()
    assert not controller.verify()
    verified = time.process_time()
    answers = controller.query(case.states)
    inside, values = answers.certified, case.values
    earned = policy_flights(controller, case.states[inside])[0]
    wrong = (answers.lower > values * (1 - 1e-5)) | (answers.upper < values * (1 + 1e-5))
    states = np.random.default_rng(seed).uniform(case.problem.states.low, case.problem.states.high, case.states.shape)
    asked = time.process_time()
    controller.query(np.vstack([states, case.states]))
    return controller, [
        trained - began,
        100 * inside.sum() / np.isfinite(values).sum(),
        100 * np.mean((answers.upper - answers.lower)[inside] / -values[inside]),
        100 * np.mean(earned / values[inside] - 1),
        wrong.sum() + (earned < answers.lower[inside]).sum(),
        len(controller.hull.costs),
        verified - trained,
        2 * len(states) / (time.process_time() - asked),
    ]


def timed(step: Callable[[Floats], object], flights: list[Floats], reset: Callable[[], None] = lambda: None) -> str:
    """The median, the 99th percentile and the longest of the steps along some flights, each the best of three tries."""
    times = np.zeros((3, len(flights), STEPS))
    for attempt in times:
        for row, states in zip(attempt, flights, strict=True):
            reset()
            for k, state in enumerate(states):
                began = time.perf_counter()
                step(state)
                row[k] = time.perf_counter() - began
    return " / ".join(f"{1e6 * x:,.1f}" for x in np.percentile(times.min(axis=0), [50, 99, 100]))


def steps(case: Reference, controller: LinearController) -> list[object]:
    """DAQP gets the shortest horizon that keeps the limits and the regret from the same starts."""
    rows = np.flatnonzero(controller.query(case.states).certified)[:200]
    starts, policy, problem = case.states[rows], Policy(controller), case.problem
    flights = policy_flights(controller, starts)[1]
    for horizon in 10, 15, 20, 30, 40, 60, 80:
        act = daqp_mpc(problem, horizon)
        if np.mean([fly(controller, act, start)[0] for start in starts] / case.values[rows]) - 1 <= REGRET:
            break
    peer = timed(do_mpc_mpc(problem, horizon), flights[:1]) if find_spec("do_mpc") else "not installed"
    ours = timed(policy.step, flights, policy.reset)
    return [problem.name, ours, horizon, timed(act, flights), timed(daqp_mpc(problem, 40), flights), peer]


def main() -> None:
    given, bounds, speeds = options(__doc__), [], []
    warm_up()
    for name in BUDGETS:
        case = reference(given.problems, name)
        results = [quality(case, seed) for seed in range(given.seeds)]
        figures = np.array([row for _, row in results])
        seconds, coverage, width, regret, _, points, verify, rate = np.median(figures, axis=0).tolist()
        wrong = int(figures[:, 4].sum())
        bounds.append([name, seconds, coverage, width, regret, wrong, f"{points:,.0f}", verify, f"{rate:,.0f}"])
        if find_spec("daqp"):
            speeds.append(steps(case, results[0][0]))
    headers = "CPU s", "Coverage %", "Width %", "Regret %", "Wrong bounds", "Points", "Verify s", "Queries a second"
    table(["Problem", *headers], bounds)
    print(f"One step in us (median / 99th percentile / longest), along flights of {STEPS} steps, entry included.\n")
    table(["Problem", "Policy", "Shortest horizon", "DAQP, shortest", "DAQP, 40 steps", "do-mpc, shortest"], speeds)


if __name__ == "__main__":
    main()
