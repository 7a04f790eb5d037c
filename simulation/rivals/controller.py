"""A controller that flies in the autopilot's place: the user's own, or a rival."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from intervalq.identification.measurement import Measurement
from intervalq.identification.online.belief import belief
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import GUSTS
from intervalq.models.dynamics import GAINS
from intervalq.models.errors import InputError
from intervalq.onboard.autopilot import Autopilot


class Cues(NamedTuple):
    """What a controller is given in each frame, in SI units and radians.

    `bank`, `path` and `airspeed` (equivalent) are the commands, as the autopilot would take them up, and `applied` is
    what the effectors were last given. The rest is from the onboard filter, which knows no stored failure: the `state`
    from the speed to the altitude, carried over the latency, and each effector's `effectiveness`, 1 when healthy.
    """

    time: float
    measurement: Measurement
    bank: float
    path: float
    airspeed: float
    applied: Floats
    state: Floats
    effectiveness: Floats


class Rival(Protocol):
    """It is made anew for each flight, from the starting condition's bank. It may have a `name`."""

    def __init__(self, bank: Bank) -> None: ...

    def step(self, cues: Cues) -> Sequence[float] | Floats:
        """A command for each of the aircraft's effectors, as in `Command.action`."""


def steer(controller: Rival, autopilot: Autopilot, time: float, z: Floats, applied: Floats) -> Floats:
    """The controller's action, once the autopilot has watched this frame."""
    ekf, (bank_angle, path, airspeed) = autopilot.observer.filter, autopilot.commands
    change = ekf.x[ekf.parameters]
    state = belief(ekf, change).x[:GUSTS]
    cues = Cues(time, Measurement(*z.tolist()), bank_angle, path, airspeed, applied.copy(), state, 1 + change[GAINS:])
    action = np.array(controller.step(cues), dtype=float)
    if action.shape != applied.shape or not np.isfinite(action).all():
        raise InputError(
            f"{type(controller).__name__}.step gave {action} at {time:g} s. "
            f"Return one finite command for each of: {', '.join(autopilot.effectors)}."
        )
    return action.clip(*autopilot.bank.airframe.travel)
