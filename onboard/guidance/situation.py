"""What guidance is given in each frame."""

from typing import NamedTuple

from intervalq.identification.measurement import Position
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import LONGITUDINAL
from intervalq.models.envelope import Setting
from intervalq.onboard.guidance.profile import Profile
from intervalq.onboard.laws import ControlLaw
from intervalq.onboard.scheduler import Points


class Orders(NamedTuple):
    """The crew's commands. `heading` and `altitude` stand in for `bank` and `path`, and the `runway`'s for all."""

    bank: float
    path: float
    airspeed: float | None
    heading: float | None
    altitude: float | None
    runway: float | None


class Glide(NamedTuple):
    """On the glide path: its `profile`, where the aircraft is `along` it and at what `height`, its speed `forward`
    over the ground, and the `headwind` at 20 ft.
    """

    profile: Profile
    along: float
    height: float
    forward: float
    headwind: float


class Aim(NamedTuple):
    """The commands, with the true `speed`. A `glide` stands in for the path."""

    speed: float
    path: float
    bank: float
    glide: Glide | None = None


class Situation(NamedTuple):
    """The aircraft as it is believed to be, `interval` seconds after the last frame.

    `speed` is true, and the airspeeds are equivalent: the present one, that of the healthy trim at this point, the
    least at which the `scenario` trims, and the greatest that is allowed. `x` is the filter's state, and `z` the
    measurement, which is `latency` old. `gust` is the true airspeed's deviation from `speed`.
    """

    interval: float
    law: ControlLaw
    points: Points
    scenario: int
    stalled: bool
    mass: float
    speed: float
    altitude: float
    bank_angle: float
    heading: float
    airspeed: float
    usual_airspeed: float
    least_airspeed: float
    greatest_airspeed: float
    stall_alpha: float
    setting: Setting
    position: Position | None
    x: Floats
    z: Floats
    latency: float
    gust: float


def thrust_room(now: Situation) -> tuple[float, float]:
    """How far the set point's thrust can fall and rise. To ask for more would leave none to steer with."""
    airframe, thrust = now.points.banks[0].airframe, now.law.pilots[LONGITUDINAL].point.item(-1)
    engine, commands = airframe.effectors[-1], now.law.datum.commands[airframe.surface_count :].tolist()
    return (engine.low - max(commands) - thrust, engine.high - min(commands) - thrust) if commands else (0.0, 0.0)


def within(value: float, most: float) -> float:
    return most if value > most else -most if value < -most else value
