"""The built-in nonlinear problems."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from intervalq.models.nonlinear.problems import KnownModel, known_model


def cart(discount: float = 0.85) -> KnownModel:
    """Bijl's cart, to be kept near zero. His paper gives no limits, time step or discount: these are assumed."""

    def dynamics(z: Any, v: Any, force: Any) -> tuple[list[Any], Any]:
        return [z + 0.3 * v + 0.045 * force, v + 0.3 * force], -abs(z)

    states = {"z": (-1, 1), "v": (-1, 1)}
    return known_model("cart", dynamics, states=states, actions={"force": (-1, 1)}, discount=discount, dt=0.3)


def pendulum() -> KnownModel:
    """The equations and the reward of Gymnasium's Pendulum-v1. The angle is zero at the top."""

    def dynamics(angle: Any, rate: Any, torque: Any) -> tuple[list[Any], Any]:
        new_rate = rate + 0.05 * (15 * np.sin(angle) + 3 * torque)
        reward = -(angle**2 + 0.1 * rate**2 + 0.001 * torque**2)
        # The box clips the rate itself, so that the safe set can tell when that happens.
        return [angle + 0.05 * np.clip(new_rate, -8, 8), new_rate], reward

    states = {"angle": (-np.pi, np.pi), "rate": (-8, 8)}
    model = known_model(
        "pendulum", dynamics, states=states, actions={"torque": (-2, 2)}, discount=0.95, periodic=["angle"], dt=0.05
    )
    return replace(model, slopes=np.array([2000.0, 500.0, 80.0]))


def stall_pitch() -> KnownModel:
    """A toy pitch axis, which loses lift beyond 0.25 rad. It is no real aircraft."""

    def dynamics(alpha: Any, q: Any, theta: Any, elevator: Any) -> tuple[list[Any], Any]:
        stalled = 0.5 + 0.5 * np.tanh(25 * (alpha - 0.25))
        alpha_rate = q - 1.2 * (alpha - 0.12 * stalled)
        q_rate = -4 * alpha - 0.3 * stalled - 1.5 * q - 6 * elevator
        return [alpha + 0.1 * alpha_rate, q + 0.1 * q_rate, theta + 0.1 * q], -(4 * theta**2 + 0.1 * q**2 + stalled)

    states = {"alpha": (-0.2, 0.5), "q": (-1, 1), "theta": (-0.5, 0.5)}
    model = known_model(
        "stall_pitch", dynamics, states=states, actions={"elevator": (-0.3, 0.3)}, discount=0.95, dt=0.1
    )
    return replace(model, slopes=np.array([100.0, 20.0, 60.0, 12.0]))


EXAMPLES: dict[str, Callable[[], KnownModel]] = {"cart": cart, "pendulum": pendulum, "stall_pitch": stall_pitch}
