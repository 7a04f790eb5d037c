"""How surfaces and engines follow their commands, and the linear model of that which designs and plans use."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.kernels import in_place

HALF_STEPS = 4  # Each frame is integrated in two Runge-Kutta steps.

_LIMITS = ("low", "high", "rate", "lag", "gain", "stuck_share", "stuck_at")
_STATE = fields("position", "spool", "stuck")


class Actuators(NamedTuple):
    """The effectors' `limits` and `state`. `commands` has a row for each frame of the engines' delay, the latest first.

    `path` holds the effectors as the air felt them, at every half step of the latest frame.
    """

    limits: Records
    state: Records
    commands: Floats
    path: Floats


def actuator_limits(airframe: Airframe) -> Records:
    """The numbers of each `Effector`, and `engine`, which is 1 or 0."""
    rows = [(*(getattr(e, name) for name in _LIMITS), e.role is Role.THRUST) for e in airframe.effectors]
    return np.array(rows, fields(*_LIMITS, "engine"))


def settled(airframe: Airframe, commands: Floats, dt: float) -> Actuators:
    """Actuators that have long held `commands`. The engines' delay is rounded to whole frames."""
    state = np.array([(command, command, command) for command in commands], _STATE)
    waiting = np.tile(commands, (1 + round(airframe.engine_delay / dt), 1))
    return Actuators(actuator_limits(airframe), state, waiting, np.tile(commands, (HALF_STEPS + 1, 1)))


@in_place
def drive(actuators: Actuators, commands: Floats, dt: float) -> None:
    """Run the actuators through one frame.

    A surface's command is the position to be reached at the frame's end, along a ramp from the previous command.
    """
    given, path = actuators.commands, actuators.path
    h = dt / (len(path) - 1)
    for i in range(len(commands)):
        limits, state, previous = actuators.limits[i], actuators.state[i], given[0, i]
        for age in range(len(given) - 1, 0, -1):
            given[age, i] = given[age - 1, i]
        given[0, i] = min(max(commands[i], limits.low), limits.high)
        lag, most, slope = limits.lag, limits.rate * h, (given[0, i] - previous) / dt
        decay = math.exp(-h / lag) if lag > 0 else 0.0
        for k in range(len(path)):
            if k > 0 and limits.engine:
                target = given[-1, i]
                behind = state.spool - target
                state.position = target + decay * (state.position - target + (behind * h / lag if lag > 0 else 0.0))
                state.spool = target + decay * behind
            elif k > 0:
                target = previous + slope * k * h
                # The exact response of a lag to a ramp.
                reached = target - slope * lag + decay * (state.position - target + slope * (h + lag))
                state.position += min(max(reached - state.position, -most), most)
            if limits.stuck_share == 0:
                state.stuck = state.position
            elif k > 0:
                state.stuck += min(max(limits.stuck_at - state.stuck, -most), most)
            path[k, i] = limits.gain * ((1 - limits.stuck_share) * state.position + limits.stuck_share * state.stuck)


def engine_lags(airframe: Airframe, with_delay: bool) -> tuple[float, ...]:
    """The lags of an engine's linear model. Its delay is a lag of its own, or else is spread over the other two."""
    lag, delay = airframe.effectors[-1].lag, airframe.engine_delay
    return (lag, lag, delay) if with_delay and delay > 0 else (max(lag + delay / 2, 0.01),) * 2


def with_actuators(A: Floats, B: Floats, lags: Sequence[tuple[float, ...]]) -> tuple[Floats, Floats]:
    """The continuous model `x' = A x + B positions`, with an actuator behind each column of `B`.

    One with no `lags` is a surface: its state is its position, and its input is its rate. Any other is a chain of
    lags, with its position as its first state, and its command as its input.
    """
    n = len(A)
    size = n + sum(len(chain) or 1 for chain in lags)
    joined, inputs, slot = np.zeros((size, size)), np.zeros((size, len(lags))), n
    joined[:n, :n] = A
    for j, chain in enumerate(lags):
        joined[:n, slot] = B[:, j]
        for i, lag in enumerate(chain, slot):
            joined[i, i] = -1 / lag
            if i + 1 < slot + len(chain):
                joined[i, i + 1] = 1 / lag
        slot += len(chain) or 1
        inputs[slot - 1, j] = 1 / chain[-1] if chain else 1.0
    return joined, inputs
