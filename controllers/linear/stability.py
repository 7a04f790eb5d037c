"""The stability margins of a controller's two laws, and its loops as python-control systems."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from intervalq.controllers.linear.certificate import Certificate, problem_in
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.regulator import stabilizing_regulator
from intervalq.models.stability.margins import LINEAR, TUBE, LawMargins, Stability


class Systems(NamedTuple):
    """A law's loops, as discrete `StateSpace` systems of python-control with named signals.

    Attributes
    ----------
    plant
        The design model, from the actions to the states.
    gain
        The law, from the states to the actions. It holds its own sign, so it is fed back with `sign=1`.
    closed_loop
        The two together, from what is added to the actions to the states.
    loops
        The open loop at each actuator with the others closed, for negative feedback, as `control.margin` takes it.
        They are named as the margins are: by the loop, and then by the actuator.
    """

    plant: Any
    gain: Any
    closed_loop: Any
    loops: dict[str, dict[str, Any]]


def laws_of(proof: Certificate) -> dict[str, tuple[Floats, Stability]]:
    """The gain and the loops of the tube, and of the best effort where that meets no limit."""
    problem, units = proof.problem, proof.units
    states, actions, _ = np.split(units, np.cumsum(problem.B.shape))
    linear = stabilizing_regulator(problem_in(problem, units)).K * actions[:, None] / states
    return {TUBE: (proof.tube.gain, Stability(problem, linear)), LINEAR: (linear, Stability(problem))}


def margins_of(proof: Certificate) -> dict[str, LawMargins]:
    """The margins of each law, in each loop, at each actuator."""
    return {law: stability.margins(gain) for law, (gain, stability) in laws_of(proof).items()}


def margins_summary(proof: Certificate) -> dict[str, Any]:
    """The same as plain data, with the required margins that each loop `lacks`."""
    required = proof.problem.loop and proof.problem.loop.required
    return {
        law: {
            loop: {name: asdict(m) | {"lacks": [*m.missing(required)] if required else []} for name, m in found.items()}
            for loop, found in loops.items()
        }
        for law, loops in margins_of(proof).items()
    }


def systems_of(proof: Certificate, law: str) -> Systems:
    """One law's `Systems`."""
    try:
        import control
    except ImportError:
        raise InputError('This needs python-control. Install intervalq with its extra "control".') from None

    if law not in (TUBE, LINEAR):
        raise InputError(f'There is no law "{law}". Give "{TUBE}" or "{LINEAR}".')
    problem, (gain, stability) = proof.problem, laws_of(proof)[law]
    A, B, dt, n = problem.A, problem.B, problem.dt, len(problem.A)
    # python-control keeps the dot for itself, to name a signal within a system.
    states, actions = ([name.replace(".", "_") for name in each.names] for each in (problem.states, problem.actions))
    signals = {"inputs": actions, "states": states, "outputs": states}

    def broken_at(i: int, A: Floats, B: Floats, C: Floats) -> Any:
        return control.ss(A + B @ C - np.outer(B[:, i], C[i]), B[:, [i]], -C[[i]], 0, dt)

    return Systems(
        plant=control.ss(A, B, np.eye(n), 0, dt, name="plant", **signals),
        gain=control.ss([], [], [], gain, dt, name=law, inputs=states, outputs=actions),
        closed_loop=control.ss(A + B @ gain, B, np.eye(n), 0, dt, name="closed_loop", **signals),
        loops={
            name: {actuator: broken_at(i, *loop.broken(gain)) for i, actuator in enumerate(stability.actuators)}
            for name, loop in stability.loops.items()
        },
    )
