"""The autopilot's state through one flight, and the work of one step."""

import math

import numpy as np
from numpy.typing import NDArray

from intervalq.models import airframe as af
from intervalq.models.actuators import COMMAND, HIGH, LOW, RATE, actuator_limits
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import AXES, Bank
from intervalq.models.design.probing import probe_steps
from intervalq.models.kernels import kernel
from intervalq.onboard.announcer import Announcer, advice
from intervalq.onboard.axis import BITS
from intervalq.onboard.guidance import Guidance, bank_for_heading, dive_for_speed, path_for_altitude
from intervalq.onboard.laws import ControlLaw
from intervalq.onboard.observer import Observer
from intervalq.onboard.status import Kind, Status

RESTING_PROBE = 0.5  # The probe's level, as a share of its level after an alarm.
PROBE_FRAMES = 5  # The probe takes this long to go from nothing to its full level.


class Engagement:
    """Starts from the readings `z`, with the effectors at `action`. `laws` are those of the bank's scenarios."""

    def __init__(self, bank: Bank, laws: list[ControlLaw], z: Floats, action: Floats) -> None:
        self.bank, self.action, self._laws = bank, action, laws
        self.observer, self.announcer = Observer(bank, z, action), Announcer()
        x = self.observer.filter.x
        airspeed = x[af.SPEED] / true_per_equivalent(x[af.ALTITUDE])
        self._guidance = Guidance(bank.assumptions, bank.dt, float(airspeed), float(x[af.BANK]))
        self._limits, self._surfaces = actuator_limits(bank.airframe), bank.airframe.surface_count
        self._turns = np.exp(1j * probe_steps(bank.airframe))
        self._waves, self._level = np.ones_like(self._turns), 0.0
        self._covered, self._overridden = False, 0
        self._hand_over(0)

    def observe(self, z: Floats, applied: Floats | None) -> None:
        """Take in the readings that follow `action`, or whatever was `applied` in its place."""
        self._overridden = 0
        if applied is not None and not np.array_equal(applied, self.action):
            self.action, self._overridden = applied, BITS[Status.OVERRIDDEN]
        self.announcer.time = round(self.announcer.time + self.bank.dt, 6)
        self.observer.step(z, self.action)

    def command(
        self, bank: float, path: float, airspeed: float | None, turn: float | None, altitude: float | None
    ) -> int:
        """Set `action`, and return the reasons against certifying it. `turn` is the error in heading."""
        reasons = self._take_stock() | self._overridden
        ekf, law = self.observer.filter, self._law
        speed, height = ekf.x[af.SPEED].item(), ekf.x[af.ALTITUDE].item()
        if turn is not None:
            bank = bank_for_heading(turn, speed, law.straight_bank(speed), self.bank.assumptions.bank)
        if altitude is not None:
            path = path_for_altitude(altitude - height, speed, self.bank.assumptions.path)
        if law.stall and law.stall.watch(ekf.expected[af.ALPHA]):
            bank, reasons = 0.0, reasons | BITS[Status.STALL]
        wanted = law.airspeed if airspeed is None else max(airspeed, law.airspeed) if self.selected else airspeed
        self._guidance.follow(wanted, path, bank, law.advice)
        per_equivalent, guidance = true_per_equivalent(min(height, 20000.0)), self._guidance
        dive = dive_for_speed(speed / per_equivalent, law.advice)
        reasons |= self._fly(guidance.airspeed * per_equivalent - law.speed, guidance.path + dive, guidance.bank)
        self._covered = not reasons
        return reasons

    def _fly(self, faster: float, path: float, bank: float) -> int:
        """Set `action`, for a true airspeed `faster` than the trim. Returns the reasons against certifying."""
        ekf, law, warn = self.observer.filter, self._law, self.announcer.warn
        wanted = 1.0 if self.observer.identifying else RESTING_PROBE
        self._level = level = self._level + min(max(wanted - self._level, -1 / PROBE_FRAMES), 1 / PROBE_FRAMES)
        commands, change, reasons = law.trim.commands.copy(), self.observer.selector.change, 0
        goals = (faster, path), (0.0, bank)
        for name, pilot, (first, second) in zip(AXES, law.pilots, goals, strict=True):
            own = pilot.step(ekf, change, first, second, self._waves, level, self._covered, commands)
            if own & BITS[Status.INVERSION]:
                warn(Kind.INVERSION, f"The {name} value intervals are inverted: the model is not this aircraft.")
            if pilot.strayed:
                warn(Kind.RESIDUAL, f"The {name} motion has left its model by more than the bound.")
            reasons |= own
        if law.stall and law.stall.active:
            warn(Kind.STALL, "The angle of attack is past its limit: recovering, wings level at full thrust.")
            law.stall.step(ekf.expected[af.ALPHA], ekf.x[af.Q], ekf.x[af.PITCH], commands)
            law.pilots[0].engage()
        actuators, waves, dt = ekf.actuators, self._waves, self.bank.dt
        _finish(commands, actuators, self._limits, self._surfaces, dt, waves, self._turns, law.idle_probe, level)
        self.action = commands
        return reasons

    def _hand_over(self, index: int) -> None:
        self.selected, self.scenario, self._law = index, self.bank.scenarios[index], self._laws[index]
        for pilot in self._law.pilots:
            pilot.engage()
        if self._law.stall:
            self._law.stall.active = False

    def _take_stock(self) -> int:
        """Act on what the observer has found, and return the reasons that it gives against certifying."""
        observer, selector, announcer, reasons = self.observer, self.observer.selector, self.announcer, 0
        if observer.filter.alarmed:
            announcer.warn(Kind.CHANGE, "The aircraft has changed, and is being identified.")
        if selector.selected != self.selected:
            self._hand_over(selector.selected)
            announcer.say(Kind.SWITCH, f"{advice(self.scenario)} Selected because {selector.reason}.")
        if selector.unknown:
            announcer.warn(Kind.UNKNOWN, "The aircraft is near no stored model.")
        if selector.unknown or self._law.borrowed:
            reasons |= BITS[Status.UNKNOWN]
        if np.count_nonzero(observer.filter.health):
            announcer.sensors(observer.filter.health)
            reasons |= BITS[Status.SENSOR_FAULT]
        if observer.doubted or observer.filter.discarded:
            reasons |= BITS[Status.SENSOR_FAULT]
        if observer.identifying or selector.lead < 0:
            reasons |= BITS[Status.IDENTIFYING]
        return reasons


@kernel
def _finish(
    commands: Floats, actuators: Floats, limits: Floats, surfaces: int, dt: float, waves: NDArray[np.complex128],
    turns: NDArray[np.complex128], idle_probe: Floats, level: float,
) -> None:  # fmt: skip
    """Advance the probes, add those of the surfaces that are taken for dead, and keep to travels and rates."""
    for e in range(len(commands)):
        waves[e] *= turns[e]
        waves[e] /= abs(waves[e])
        last, wanted = actuators[COMMAND, e], commands[e] + level * idle_probe[e] * waves[e].real
        if not math.isfinite(wanted):
            wanted = last
        if e < surfaces:
            wanted = min(max(wanted, last - limits[e, RATE] * dt), last + limits[e, RATE] * dt)
        commands[e] = min(max(wanted, limits[e, LOW]), limits[e, HIGH])
