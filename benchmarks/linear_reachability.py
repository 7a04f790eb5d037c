"""The CPU time to reach hj_reachability's coverage. Neither side's compilation is counted."""

import time
import tomllib
from importlib.util import find_spec

import numpy as np
from _common import table
from _references import Reference, options, reference

from intervalq.models.arrays import Flags
from intervalq.synthesis.linear import train, warm_up

GRIDS = {"lateral4": 15, "finless5": 11}
SECONDS_AHEAD = 8.0


def reachability(case: Reference, nodes: int) -> tuple[Flags, float]:
    """The states that hj_reachability calls safe, at "high" accuracy in continuous time, and its CPU seconds."""
    import hj_reachability as hj
    import jax
    import jax.numpy as jnp

    dynamics, states, actions = (
        tomllib.loads(case.path.read_text())["dynamics"],
        case.problem.states,
        case.problem.actions,
    )
    A, B, n = jnp.array(dynamics["A"]), jnp.array(dynamics["B"]), len(states.names)

    class Linear(hj.ControlAndDisturbanceAffineDynamics):
        def open_loop_dynamics(self, state: jax.Array, time: float) -> jax.Array:
            return A @ state

        def control_jacobian(self, state: jax.Array, time: float) -> jax.Array:
            return B

        def disturbance_jacobian(self, state: jax.Array, time: float) -> jax.Array:
            return jnp.zeros((n, 1))

    def box(low: np.ndarray, high: np.ndarray) -> hj.sets.Box:
        return hj.sets.Box(jnp.array(low), jnp.array(high))

    plant = Linear("max", "min", box(actions.low, actions.high), box(np.zeros(1), np.zeros(1)))
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(
        box(1.1 * states.low, 1.1 * states.high), (nodes,) * n
    )
    margin = 1 - jnp.maximum(grid.states / states.low, grid.states / states.high).max(axis=-1)
    settings = hj.SolverSettings.with_accuracy(
        "high", value_postprocessor=lambda _, values: jnp.minimum(values, margin)
    )
    solve = jax.jit(lambda values: hj.step(settings, plant, grid, 0.0, values, -SECONDS_AHEAD, progress_bar=False))
    compiled = solve.lower(margin).compile()
    began = time.process_time()
    values = compiled(margin).block_until_ready()
    seconds = time.process_time() - began
    return np.array(jax.vmap(lambda state: grid.interpolate(values, state))(jnp.array(case.states)) >= 0), seconds


def time_to_cover(case: Reference, coverage: float, seed: int) -> tuple[float, float]:
    """Train afresh with a growing budget until `coverage` is reached. Return the last coverage and CPU seconds."""
    for budget in 0.05 * 1.5 ** np.arange(15):
        began = time.process_time()
        controller = train(case.problem, seconds=budget, seed=seed)
        seconds = time.process_time() - began
        reached = controller.query(case.states).certified[np.isfinite(case.values)].mean()
        if reached >= coverage:
            break
    return reached, seconds


def main() -> None:
    given, rows = options(__doc__), []
    if not find_spec("hj_reachability"):
        print("Skipped: install hj_reachability to compare with it.")
        return
    warm_up()
    for name, nodes in GRIDS.items():
        case = reference(given.problems, name)
        (safe, theirs), viable = reachability(case, nodes), np.isfinite(case.values)
        runs = [time_to_cover(case, safe[viable].mean(), seed) for seed in range(given.seeds)]
        coverage, ours = np.median(runs, axis=0)
        peer = f"{nodes}^{case.states.shape[1]}", 100 * safe[viable].mean(), int(safe[~viable].sum()), theirs
        rows.append([name, *peer, 100 * coverage, ours, theirs / ours])
    peer_headers = "Grid", "Its coverage %", "Unviable states it calls safe", "Its CPU s"
    table(["Problem", *peer_headers, "Our coverage %", "Our CPU s", "Times faster"], rows)


if __name__ == "__main__":
    main()
