"""Derive from the aircraft whatever a fleet leaves unsaid, and refuse a stated value that cannot work.

`choices.RULES` has each rule in words. Their constants are assumed, and give a 747 about what it was tuned to.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.design.axes import CostWeights, motion_sizes
from intervalq.models.design.bank import LossCriteria, Trim
from intervalq.models.design.choices import RULES
from intervalq.models.design.mixing import surface_moves
from intervalq.models.design.tuning import TRANSPORT_FRAME, Pace
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.models.files.units import POUND
from intervalq.models.fleet import Condition, Fleet
from intervalq.models.linearize import Linearization, linearize
from intervalq.models.wind import DOWN_GUST, first_order_lengths

FRAMES = (TRANSPORT_FRAME, 0.1, 0.05, 0.025, 0.02, 0.01, 0.005, 0.0025, 0.002, 0.001)
# The most that a mode may do in a frame: the radians that it turns by, and its time constants of decay and of growth.
MOST_TURN, MOST_DECAY, MOST_GROWTH = 1 / 3, 0.7, 0.05
LONGEST_FRAME = 3.0  # A stated frame may be so many times the longest that those allow.
MOST_LATE_GROWTH = 0.5  # No feedback holds a divergence with any margin once its delay is so many time constants.
TRANSPORT_SPEED = 65.0  # A slower aircraft's path changes more quickly than the one that the runtime was tuned on.
MOST_LAG = 0.5  # The radians that a surface's loop may lose to its delays, where its gain is 1.
RESIDUAL_SECONDS = 0.3  # How long an error of the table lasts, as the surfaces move.
LOAD_ROOM, LOAD_GUSTS = 0.05, 5.0  # A limit on the load leaves so many g, and deviations, beyond steady flight.
UNTIMED = 0.002  # Of a rate's limit.
BANK_ROOM = 15.0  # Degrees.

_STEERED = {Role.ROLL: (af.P, af.BANK), Role.PITCH: (af.Q, af.PITCH), Role.YAW: (af.R, af.BETA)}


@dataclass(frozen=True, eq=False)
class Trimmed:
    """The healthy aircraft at one condition."""

    condition: Condition
    trim: Trim

    @cached_property
    def linear(self) -> Linearization:
        return linearize(self.condition.airframe, self.trim)

    @cached_property
    def roots(self) -> np.ndarray:
        return np.linalg.eigvals(self.linear.A).astype(complex)

    @property
    def longest_frame(self) -> float:
        quickest = np.abs(self.roots).max() / MOST_DECAY, self.roots.real.max() / MOST_GROWTH
        return 1 / float(max(*quickest, self.pitch_frequency / MOST_TURN, self.yaw_frequency / MOST_TURN))

    @property
    def pitch_frequency(self) -> float:
        """The short period's, or where that does not oscillate, the rate of its faster root."""
        rows = [af.ALPHA, af.Q]
        return float(np.abs(np.linalg.eigvals(self.linear.A[np.ix_(rows, rows)])).max())

    @property
    def yaw_frequency(self) -> float:
        """The Dutch roll's, or where that does not oscillate, the rate of the second fastest lateral root."""
        roots = np.linalg.eigvals(self.linear.A[af.BETA :, af.BETA :])
        return float(abs(roots[roots.imag.argmax()]) if roots.imag.any() else np.sort(np.abs(roots))[-2])

    def residual(self, dt: float) -> tuple[Floats, Floats]:
        """What the table's residual adds to each sensor's noise, and to the random walks of p, q and r."""
        a, sensors = self.condition.airframe, np.zeros(len(SENSORS))
        if a.residual is None:
            return sensors, np.zeros(3)
        load = a.residual * 0.5 * atmosphere(self.condition.altitude)[0] * self.condition.airspeed**2 * a.area
        # An error that lasts misleads the filter as much as a larger one that is new in each frame.
        forces = load[: af.ROLLING] / a.mass * math.sqrt(max(RESIDUAL_SECONDS / dt, 1))
        sensors[[SENSORS.index(name) for name in ("ax", "ay", "az")]] = forces
        turning = load[af.ROLLING :] * [a.span, a.chord, a.span] / a.inertia.diagonal()
        return sensors, turning * math.sqrt(RESIDUAL_SECONDS)

    def turn_rates(self, bank_deg: float) -> tuple[float, float]:
        """q and r in a level turn, in deg/s."""
        bank = math.radians(bank_deg)
        yawing = math.degrees(GRAVITY * math.sin(bank) / self.condition.airspeed)
        return yawing * math.tan(bank), yawing


def frame_and_pace(fleet: Fleet, points: Sequence[Trimmed]) -> tuple[float, Pace]:
    """The frame time, and the scale of the runtime's tuning. One autopilot flies all the points, so they share both."""
    quickest, settings = min(points, key=lambda point: point.longest_frame), fleet.settings
    own = next((frame for frame in FRAMES if frame <= quickest.longest_frame), FRAMES[-1])
    dt = settings.dt_s or own
    if dt > LONGEST_FRAME * quickest.longest_frame:
        raise InputError(
            f'{fleet.source}: dt_s: {dt:g} s is too long for the aircraft at "{quickest.condition.name}", whose '
            f"fastest mode has a rate of {np.abs(quickest.roots).max():.3g} a second{_diverging(quickest)}. "
            f"Write dt_s = {own:g}, or leave it out."
        )
    unstable = max(points, key=lambda point: point.roots.real.max())
    if (growth := unstable.roots.real.max()) * (settings.latency_s + dt) > MOST_LATE_GROWTH:
        raise InputError(
            f"{fleet.source}: latency_s: {settings.latency_s:g} s is too late for the aircraft at "
            f'"{unstable.condition.name}"{_diverging(unstable)}. It needs a latency of at most '
            f"{math.floor(1000 * (MOST_LATE_GROWTH / growth - dt)) / 1000:g} s."
        )
    fastest = max(point.condition.airspeed for point in points)
    return dt, Pace(own / TRANSPORT_FRAME, min(_rounded(fastest / TRANSPORT_SPEED), 1.0), own / dt)


def _diverging(point: Trimmed) -> str:
    growth = point.roots.real.max()
    return f", and which doubles an upset in {math.log(2) / growth:.2g} s" if growth > 0.1 else ""


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


@dataclass
class Chooser:
    """Settles one condition's settings. `chosen` gathers each by its key, in the key's unit."""

    fleet: Fleet
    point: Trimmed
    dt: float
    pace: Pace
    chosen: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.chosen["dt_s"] = self.dt
        self.loss = self._loss()
        self.limits = self._limits()
        self.load_limits = self._load_limits()
        self._choose_weights()
        self.command_rates = self._command_rates()
        self.chosen = {key: self.chosen[key] for key in RULES if key in self.chosen}

    @property
    def stated(self) -> tuple[str, ...]:
        return tuple(key for key in self.chosen if self._given(key) is not None)

    def _given(self, key: str) -> float | None:
        value: object = reduce(getattr, key.split("."), self.fleet.settings)
        assert value is None or isinstance(value, float)
        return value

    def _take(self, key: str, derived: float, least: float = -math.inf, most: float = math.inf, why: str = "") -> float:
        """The stated value, or else the derived one. Either must lie between `least` and `most`, because of `why`."""
        given, derived = self._given(key), _rounded(derived)
        value = self.chosen[key] = derived if given is None else given
        if not least < value < most:
            bound = f"over {least:.3g}" if value <= least else f"under {most:.3g}"
            works = derived if least < derived < most else (least + min(most, 2 * least)) / 2 if least > 0 else most - 2
            table, _, name = key.partition(".")
            raise InputError(
                f'{self.fleet.source}: {key}: {value:g} cannot work at "{self.point.condition.name}". It must be '
                f"{bound}, {why}. Write {name} = {works:.3g} under [{table}]."
            )
        return value

    def unmodelled(self) -> tuple[Floats, Floats]:
        """What the filter adds to each sensor's noise, and to the random walks of p, q and r."""
        sensors, walks = self.point.residual(self.dt)
        # A quick aircraft's rates change by many times a gyro's noise within a frame, where its timing is not known.
        rates = [af.P, af.Q, af.R]
        sensors[rates] = UNTIMED * (1 - self.pace.modes) * self.limits[rates]
        return sensors, walks

    def _loss(self) -> LossCriteria:
        usual, condition, take = LossCriteria(), self.point.condition, self._take
        pounds, pitch = condition.airframe.mass / POUND, math.degrees(self.point.trim.state[af.PITCH])
        turn, trimmed = "for the commanded turn", "for the pitch in trim"
        # The limit load factors of 14 CFR 25.337 and the former 23.337.
        most_load = min(max(2.1 + 24_000 / (10_000 + pounds), usual.most_load), 3.8)
        angles = (
            take("loss.bank_deg", math.degrees(usual.bank), least=math.degrees(condition.bank) + 2, why=turn),
            take("loss.sideslip_deg", math.degrees(usual.sideslip)),
            take("loss.least_pitch_deg", math.degrees(usual.least_pitch), most=pitch - 2, why=trimmed),
            take("loss.most_pitch_deg", math.degrees(usual.most_pitch), least=pitch + 2, why=trimmed),
        )
        bank, sideslip, least_pitch, most_pitch = map(math.radians, angles)
        return LossCriteria(
            bank=bank,
            sideslip=sideslip,
            least_pitch=least_pitch,
            most_pitch=most_pitch,
            least_load=take("loss.least_load_g", -0.4 * most_load),
            most_load=take("loss.most_load_g", most_load, least=1 / math.cos(condition.bank), why=turn),
            stall_seconds=take("loss.stall_s", usual.stall_seconds * self.pace.path),
        )

    def _limits(self) -> Floats:
        """A size for each motion, in SI units."""
        point, loss, take = self.point, self.loss, self._take
        speed, commanded = point.condition.airspeed, math.degrees(point.condition.bank)
        per_degree = -math.radians(point.linear.A[af.ALPHA, af.ALPHA]) * speed / GRAVITY
        lost_bank, lost_sideslip = math.degrees(loss.bank), math.degrees(loss.sideslip)
        turn = "for the commanded turn"
        take("limits.speed", 0.2)
        take("limits.pitch_deg", 13, least=math.degrees(point.condition.path), why="for the commanded path")
        alpha = take("limits.alpha_deg", min(10, min(loss.most_load - 1, 1 - loss.least_load) / max(per_degree, 1e-9)))
        beta = take("limits.beta_deg", min(10, lost_sideslip / 2), most=lost_sideslip, why="where it counts as lost")
        bank = take(
            "limits.bank_deg",
            min(max(35, commanded + BANK_ROOM), math.floor(lost_bank - 1)),
            least=commanded,
            most=lost_bank,
            why="between the commanded bank and the one at which it counts as lost",
        )
        (steepest_q, steepest_r), (least_q, least_r) = point.turn_rates(bank), point.turn_rates(commanded)
        take("limits.q_dps", max(alpha * point.pitch_frequency, 2 * steepest_q), least=least_q, why=turn)
        take("limits.p_dps", 0.6 * bank * point.yaw_frequency)
        take("limits.r_dps", max(beta * point.yaw_frequency, 2 * steepest_r), least=least_r, why=turn)
        return motion_sizes(self.chosen, speed)

    def _load_limits(self) -> tuple[float, float] | None:
        """The load factor is limited only if the fleet limits it, on either side."""
        keys, turning = ("limits.least_load_g", "limits.most_load_g"), 1 / math.cos(self.point.condition.bank)
        if all(self._given(key) is None for key in keys):
            return None
        # Even an aircraft that only rises and sinks with the gusts feels the part of them that is too quick for that.
        condition, settling = self.point.condition, abs(self.point.linear.A[af.ALPHA, af.ALPHA])
        changing = condition.airspeed / first_order_lengths(condition.airframe.span, math.inf)[DOWN_GUST]
        gusts = condition.gust_sigma * settling / GRAVITY * math.sqrt(changing / (changing + settling))
        room = LOAD_ROOM + LOAD_GUSTS * gusts
        return (
            self._take(keys[0], self.loss.least_load, most=1 - room, why="for the gusts"),
            self._take(keys[1], self.loss.most_load, least=turning + room, why="for the commanded turn and the gusts"),
        )

    def _choose_weights(self) -> None:
        usual, airframe = CostWeights(), self.point.condition.airframe
        motions = [self._take(f"weights.{af.STATE_NAMES[i]}", weight) for i, weight in enumerate(usual.motions)]
        rates = dict(usual.rates)
        for role, (rate, angle) in _STEERED.items():
            for move in (move for move in surface_moves(airframe) if move.role is role):
                # From a surface's rate to the angle are three integrators. The optimal loop around them crosses
                # over at the cube root of their gain times the ratio of the two costs' roots.
                gain = abs(self.point.linear.B[rate] @ move.pattern) * move.rate(airframe) / self.limits[angle]
                late = self.dt + self.fleet.settings.latency_s + airframe.effectors[move.probe].lag
                rates[role] = max(rates[role], motions[angle] * gain**2 * (late / MOST_LAG) ** 6)
            self._take(f"weights.{role}_rate", rates[role])
        self._take("weights.surfaces", usual.surfaces)
        self._take("weights.thrust", usual.thrust)

    def _command_rates(self) -> Floats:
        """How fast commands of speed, path and bank are taken up."""
        airframe, linear = self.point.condition.airframe, self.point.linear
        q, p = np.degrees(self.limits[[af.Q, af.P]]).tolist()
        rolling = [m for m in surface_moves(airframe) if m.role is Role.ROLL]
        power = sum(abs(linear.B[af.P] @ move.pattern) * move.size(airframe) for move in rolling)
        held = math.degrees(power / max(abs(linear.A[af.P, af.P]), 1e-9)) or math.inf
        acceleration = self._take("commands.acceleration_g", 0.015)
        path = self._take("commands.path_dps", 0.04 * q, most=q, why="which is the limit of q")
        bank = self._take("commands.bank_dps", min(p / 6, held / 3), most=p, why="which is the limit of p")
        return np.array([acceleration * GRAVITY, math.radians(path), math.radians(bank)])
