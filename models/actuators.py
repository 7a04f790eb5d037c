"""How surfaces and engines follow their commands. The plant and the onboard model of it share this."""

import math

import numpy as np

from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.kernels import kernel

HALF_STEPS = 4  # Each frame is integrated in two Runge-Kutta steps.

LOW, HIGH, RATE, LAG, GAIN, STUCK_SHARE, STUCK_AT = range(7)
# Rows of the actuators' state. The rows from COMMAND on are the commands so far, the latest first.
POSITION, SPOOL, STUCK, COMMAND = range(4)


def actuator_limits(airframe: Airframe) -> Floats:
    """The effectors as an array for `drive`."""
    return np.array([[e.low, e.high, e.rate, e.lag, e.gain, e.stuck_share, e.stuck_at] for e in airframe.effectors])


def settled(airframe: Airframe, commands: Floats, dt: float) -> Floats:
    """The state of actuators that have long held `commands`. The engines' delay is rounded to whole frames."""
    return np.tile(commands, (COMMAND + 1 + round(airframe.engine_delay / dt), 1))


@kernel
def drive(limits: Floats, surfaces: int, state: Floats, commands: Floats, dt: float, path: Floats) -> None:
    """Run the actuators through one frame, and write their effective values at every half step to `path`.

    A surface's command is the position to be reached at the frame's end, along a ramp from the previous command.
    """
    h = dt / (len(path) - 1)
    for i in range(len(commands)):
        previous = state[COMMAND, i]
        for row in range(len(state) - 1, COMMAND, -1):
            state[row, i] = state[row - 1, i]
        state[COMMAND, i] = min(max(commands[i], limits[i, LOW]), limits[i, HIGH])
        lag, most, share = limits[i, LAG], limits[i, RATE] * h, limits[i, STUCK_SHARE]
        decay = math.exp(-h / lag) if lag > 0 else 0.0
        for k in range(len(path)):
            if k > 0 and i < surfaces:
                target = previous + (state[COMMAND, i] - previous) * k * h / dt
                slope = (state[COMMAND, i] - previous) / dt
                # The exact response of a lag to a ramp.
                reached = target - slope * lag + decay * (state[POSITION, i] - target + slope * (h + lag))
                state[POSITION, i] += min(max(reached - state[POSITION, i], -most), most)
            elif k > 0:
                target = state[-1, i]
                behind = state[SPOOL, i] - target
                state[POSITION, i] = target + decay * (state[POSITION, i] - target + behind * h / max(lag, 1e-9))
                state[SPOOL, i] = target + decay * behind
            if share == 0:
                state[STUCK, i] = state[POSITION, i]
            elif k > 0:
                state[STUCK, i] += min(max(limits[i, STUCK_AT] - state[STUCK, i], -most), most)
            path[k, i] = limits[i, GAIN] * ((1 - share) * state[POSITION, i] + share * state[STUCK, i])
