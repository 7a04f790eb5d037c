"""An aircraft in one configuration, healthy or damaged, as plain data.

Axes are x forward, y right and z down. Everything is in SI units and radians.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere, true_per_equivalent
from intervalq.models.files.units import STANDARD_GRAVITY

GRAVITY = STANDARD_GRAVITY

# The rigid-body state. Speed, alpha and beta are relative to the mean air, so a gust does not move them at once.
STATE_NAMES = ("speed", "alpha", "q", "pitch", "beta", "p", "r", "bank", "altitude", "heading", "north", "east")
SPEED, ALPHA, Q, PITCH, BETA, P, R, BANK, ALTITUDE, HEADING, NORTH, EAST = range(12)
STATES = len(STATE_NAMES)
MOTIONS = ALTITUDE  # So many states are the motions that the controllers steer,
FLIGHT_STATES = ALTITUDE + 1  # and so many bear on the forces.

# Rows of the aerodynamic table: forces in stability axes, and moments in body axes.
DRAG, SIDE, LIFT, ROLLING, PITCHING, YAWING = range(6)
ROWS = YAWING + 1
# Its columns multiply 1, beta, pb/2V, qc/2V, rb/2V, alpha'c/2V, the relative change of Mach number, and each surface.
BY_ONE, BY_BETA, BY_P, BY_Q, BY_R, BY_ALPHA_RATE, BY_MACH, BY_SURFACE = range(8)
# A row of `Airframe.jets`: a force and a moment in body axes.
FORWARD, RIGHT, DOWN, ABOUT_X, ABOUT_Y, ABOUT_Z = range(6)
MAX_ENGINES = 8


class Role(StrEnum):
    """What an effector is for. A `trim` surface controls pitch only once the pitch surfaces are lost."""

    ROLL = "roll"
    PITCH = "pitch"
    YAW = "yaw"
    TRIM = "trim"
    THRUST = "thrust"


@dataclass(frozen=True)
class Effector:
    """A control surface (rad) or an engine (share of full thrust).

    A surface follows its command through one `lag` and its `rate` limit, and an engine through two such lags. The
    part `stuck_share` ignores the command and runs to `stuck_at`. `gain` scales the effect of the whole.
    A surface that mirrors another names that `twin`, and the two `also` have a role on the other axis.
    """

    name: str
    role: Role
    low: float
    high: float
    rate: float
    lag: float
    gain: float = 1.0
    stuck_share: float = 0.0
    stuck_at: float = 0.0
    twin: str = ""
    also: Role | None = None

    @property
    def authority(self) -> float:
        """The effect of a command, as a share of a healthy effector's."""
        return self.gain * (1 - self.stuck_share)


@dataclass(frozen=True)
class Flaps:
    """The settings, from 0 up, with the greatest equivalent airspeed at each one past 0, and how fast they move."""

    detents: tuple[float, ...]
    max_airspeeds: tuple[float, ...]
    rate: float


@dataclass(frozen=True)
class Gear:
    """What the lowered gear adds to the drag coefficient, and how long it takes to move.

    On its wheels, the ground adds `ground_lift` and `ground_pitching` to those coefficients, and the wing is
    at `height`.
    """

    drag: float = 0.0
    seconds: float = 10.0
    ground_lift: float = 0.0
    ground_pitching: float = 0.0
    height: float = 0.0


@dataclass(frozen=True, eq=False)
class Airframe:
    """Mass, geometry, aerodynamics and effectors.

    `table[k, row, column]` holds the aerodynamic derivatives at the angle of attack `alphas[k]`; the angles are evenly
    spaced. `effectors` lists the surfaces, in the order of the table's columns, and then the engines. A row of `jets`
    is one engine's force and moment, in body axes, at full thrust and at `altitude`. `altitude`, `airspeed` (true) and
    `alpha` are the flight condition that the data describes. `max_airspeed` is an equivalent airspeed.
    `by_beta_squared` is what the square of the sideslip adds to each row, where that is known.
    `propeller_drag_slope` is the part of the drag's Mach derivative that is really thrust falling with speed.
    `drag_assumed` says that the data gave only thrust less drag. The table is for the flaps at `flap_angle`, and for
    the gear up unless it is `gear_down`. Where it was made from a function, `residual` is how far it misses each of
    that function's coefficients in ordinary flight, as a root mean square.
    """

    name: str
    mass: float
    inertia: Floats
    area: float
    span: float
    chord: float
    alphas: Floats
    table: Floats
    effectors: tuple[Effector, ...]
    jets: Floats
    altitude: float
    airspeed: float
    alpha: float
    stall_alpha: float
    max_airspeed: float
    max_mach: float
    engine_delay: float = 0.0
    engine_mass: float = 0.0
    windmill_drag: float = 0.0
    by_beta_squared: Floats | None = None
    propeller_drag_slope: float | None = None
    drag_assumed: bool | None = None
    flap_angle: float = 0.0
    gear_down: bool = False
    flaps: Flaps | None = None
    gear: Gear = Gear()
    residual: Floats | None = None

    @property
    def surface_count(self) -> int:
        return len(self.effectors) - len(self.jets)

    @property
    def effector_names(self) -> tuple[str, ...]:
        return tuple(effector.name for effector in self.effectors)

    @cached_property
    def travel(self) -> tuple[Floats, Floats]:
        """The lowest and the highest command of each effector."""
        return np.array([e.low for e in self.effectors]), np.array([e.high for e in self.effectors])

    @cached_property
    def _response(self) -> Floats:
        return np.array([[e.authority, e.gain * e.stuck_share * e.stuck_at] for e in self.effectors]).T

    def effective(self, commands: Floats) -> Floats:
        """What the air feels of steady `commands`, once the stuck parts have settled."""
        return self._response[0] * commands + self._response[1]

    @property
    def mach(self) -> float:
        return self.airspeed / atmosphere(self.altitude)[1]

    def placard(self, flap_angle: float) -> float:
        """The greatest equivalent airspeed that the flaps allow at this angle. Between detents it is the next one's."""
        if self.flaps is None or flap_angle <= 0:
            return math.inf
        detent = min(bisect_left(self.flaps.detents, flap_angle - 1e-9), len(self.flaps.max_airspeeds))
        return self.flaps.max_airspeeds[detent - 1] if detent else math.inf

    def fastest(self, altitude: float) -> float:
        """The greatest true airspeed that is allowed at this altitude."""
        return min(self.max_airspeed * true_per_equivalent(altitude), self.max_mach * atmosphere(altitude)[1])

    def with_mass(self, mass: float) -> "Airframe":
        """The airframe at another mass, with its inertia in proportion."""
        return replace(self, mass=mass, inertia=self.inertia * mass / self.mass)

    def with_gear_down(self) -> "Airframe":
        table = self.table.copy()
        table[:, DRAG, BY_ONE] += 0.0 if self.gear_down else self.gear.drag
        return replace(self, table=table, gear_down=True)

    def derivatives(self, alpha: float) -> Floats:
        """The table at one angle of attack, or at its nearer end."""
        place = float(np.interp(alpha, self.alphas, np.arange(len(self.alphas))))
        k = min(int(place), len(self.alphas) - 2)
        return self.table[k] + (place - k) * (self.table[k + 1] - self.table[k])

    def alpha_slopes(self) -> Floats:
        """The slope of each coefficient with the angle of attack, at the reference `alpha`."""
        step = 1e-3
        return (self.derivatives(self.alpha + step) - self.derivatives(self.alpha - step))[:, BY_ONE] / (2 * step)
