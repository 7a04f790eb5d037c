"""The onboard step: identify, select, check and command."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from intervalq.controllers.database import Database
from intervalq.identification.measurement import Measurement, remoteness
from intervalq.models import airframe as af
from intervalq.models.actuators import COMMAND, HIGH, LOW, RATE, actuator_limits
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.bank import AXES, Scenario, choose_bank
from intervalq.models.errors import InputError
from intervalq.models.probing import probe_steps
from intervalq.models.toml_input import suggest
from intervalq.onboard.announcer import Announcer, advice
from intervalq.onboard.axis import BITS, REASONS
from intervalq.onboard.guidance import Guidance, bank_for_heading, path_for_altitude
from intervalq.onboard.laws import ControlLaw, control_laws
from intervalq.onboard.observer import Observer
from intervalq.onboard.status import Event, Kind, Status

RESTING_PROBE = 0.5  # The probe's level, as a share of its level after an alarm.
PROBE_FRAMES = 5  # The probe takes this long to go from nothing to its full level.


class Command(NamedTuple):
    """One step's result.

    `action` holds each effector's command, in the order of `Autopilot.effectors`: a surface's position (rad) to be
    reached by the end of the frame, or an engine's share of full thrust. `scenario` is the selected model's name, and
    `events` are the switches and warnings that this step raised.
    """

    action: Floats
    status: Status
    scenario: str
    events: tuple[Event, ...]


class Autopilot:
    """Flies an aircraft from its sensors alone, with the controllers of a database.

    Everything is loaded and compiled here, and nothing in `step`. Without a `condition`, every flight condition is made
    ready, and the first measurement picks the nearest. `dt` is the caller's frame time, and is refused if it is not the
    database's.
    """

    def __init__(self, database: Database, condition: str | None = None, *, dt: float | None = None) -> None:
        self.bank = choose_bank(database.banks, condition)
        self.dt, self.effectors = self.bank.dt, self.bank.airframe.effector_names
        if dt is not None and not math.isclose(dt, self.dt):
            raise InputError(f"These controllers run every {self.dt:g} s, not {dt:g} s. Set dt_s in the fleet file.")
        self._banks = [self.bank] if condition else list(database.banks.values())
        self._laws = {bank.name: control_laws(bank, database) for bank in self._banks}
        self._rehearse()

    def reset(self, commands: Sequence[float] | Floats | None = None, without: Sequence[str] = ()) -> None:
        """Forget the flight so far.

        `commands` are what the effectors hold now, by default the healthy trim's. The scenarios named in `without` will
        not be selected, which shows how a failure fares that nobody modelled.
        """
        self._start = None if commands is None else self._checked(commands)
        self._engaged, self._held, self._ruled_out = False, None, tuple(without)

    def hold(self, scenario: str | None) -> None:
        """Fly this scenario's controllers whatever the estimate says, or with None let the selector choose again."""
        if scenario is not None and not any(
            scenario in bank.names for bank in ([self.bank] if self._engaged else self._banks)
        ):
            raise InputError(f'There is no scenario "{scenario}". {suggest(scenario, self.bank.names)}')
        self._held = scenario
        if self._engaged:
            self.observer.selector.held = None if scenario is None else self.bank.names.index(scenario)

    @property
    def scenario(self) -> Scenario:
        """The selected model, with its advice."""
        return self.bank.scenarios[self._selected]

    def step(
        self,
        measurement: Measurement | Floats,
        *,
        bank: float = 0.0,
        path: float = 0.0,
        airspeed: float | None = None,
        heading: float | None = None,
        altitude: float | None = None,
        applied: Sequence[float] | Floats | None = None,
    ) -> Command:
        """Take in one frame's measurement, and command the next frame.

        Parameters
        ----------
        bank, path
            The bank and flight path angles to fly. `heading` and `altitude`, where given, are held in their place.
        airspeed
            The equivalent airspeed to fly, by default the trim's. A failure may raise it.
        applied
            What the effectors were really given for the past frame, where that was not the last action.
        """
        z = np.array(measurement, dtype=float)
        if z.shape != (len(Measurement._fields),):
            raise InputError(
                f"A measurement has the shape {z.shape}. Give these numbers: {', '.join(Measurement._fields)}."
            )
        if not math.isfinite(bank + path + (airspeed or 0) + (heading or 0) + (altitude or 0)):
            raise InputError("A command of bank, path, airspeed, heading or altitude is not finite. Give a number.")
        reasons = 0
        if not self._engaged:
            self._engage(z)
        else:
            if applied is not None and not np.array_equal(given := self._checked(applied), self.action):
                self.action, reasons = given, BITS[Status.OVERRIDDEN]
            self._announcer.time = round(self._announcer.time + self.dt, 6)
            self.observer.step(z[:-1], self.action)
        reasons |= self._take_stock()

        ekf, law = self.observer.filter, self._law
        speed, height = ekf.x[af.SPEED].item(), ekf.x[af.ALTITUDE].item()
        if heading is not None:
            bank = bank_for_heading(heading - z[-1], speed, law.straight_bank(speed), self.bank.assumptions.bank)
        if altitude is not None:
            path = path_for_altitude(altitude - height, speed, self.bank.assumptions.path)
        if law.stall and law.stall.watch(ekf.expected[af.ALPHA]):
            bank, reasons = 0.0, reasons | BITS[Status.STALL]
        wanted = law.airspeed if airspeed is None else max(airspeed, law.airspeed) if self._selected else airspeed
        self._guidance.follow(wanted, path, bank, law.advice)
        reasons |= self._fly(self._guidance.airspeed * true_per_equivalent(min(height, 20000.0)) - law.speed)
        status = REASONS[(reasons & -reasons).bit_length() - 1] if reasons else Status.CERTIFIED
        return Command(self.action.copy(), status, self._name, self._announcer.take())

    def _fly(self, faster: float) -> int:
        """Set `action`, for a true airspeed that is `faster` than the trim's. Returns the reasons against certifying."""
        ekf, law, guidance, warn = self.observer.filter, self._law, self._guidance, self._announcer.warn
        wanted = 1.0 if self.observer.identifying else RESTING_PROBE
        self._level = level = self._level + min(max(wanted - self._level, -1 / PROBE_FRAMES), 1 / PROBE_FRAMES)
        commands, change, reasons = law.trim.commands.copy(), self.observer.selector.change, 0
        goals = (faster, guidance.path), (0.0, guidance.bank)
        for name, pilot, (first, second) in zip(AXES, law.pilots, goals, strict=True):
            own = pilot.step(ekf, change, first, second, self._waves, level, commands)
            if own & BITS[Status.INVERSION]:
                warn(Kind.INVERSION, f"The {name} value intervals are inverted: the model is not this aircraft.")
            if pilot.strayed:
                warn(Kind.RESIDUAL, f"The {name} motion has left its model by more than the bound.")
            reasons |= own
        if law.stall and law.stall.active:
            warn(Kind.STALL, "The angle of attack is past its limit: recovering, wings level at full thrust.")
            law.stall.step(ekf.expected[af.ALPHA], ekf.x[af.Q], ekf.x[af.PITCH], commands)
            law.pilots[0].engage()
        actuators, waves = ekf.actuators, self._waves
        _finish(commands, actuators, self._limits, self._surfaces, self.dt, waves, self._turns, law.idle_probe, level)
        self.action = commands
        return reasons

    def _checked(self, commands: Sequence[float] | Floats) -> Floats:
        values = np.array(commands, dtype=float)
        if values.shape != (len(self.effectors),) or not np.isfinite(values).all():
            raise InputError(f"Give one finite command for each of: {', '.join(self.effectors)}.")
        return values

    def _engage(self, z: Floats) -> None:
        banks = [bank for bank in self._banks if self._held is None or self._held in bank.names]
        where = [af.SPEED, af.ALTITUDE]
        self.bank = bank = min(banks, key=lambda bank: remoteness(*z[where].tolist(), *bank.trim.state[where]))
        self.action = np.array(bank.trim.commands) if self._start is None else self._start
        self.observer, self._announcer = Observer(bank, z[:-1], self.action), Announcer()
        x = self.observer.filter.x
        self._guidance = Guidance(
            bank.assumptions, self.dt, x[af.SPEED] / true_per_equivalent(min(x[af.ALTITUDE], 20000.0))
        )
        self._guidance.bank = float(x[af.BANK])
        self._limits, self._surfaces = actuator_limits(bank.airframe), bank.airframe.surface_count
        self._turns = np.exp(1j * probe_steps(bank.airframe))
        self._waves, self._level = np.ones_like(self._turns), 0.0
        self._engaged = True
        self.hold(self._held)
        self.observer.selector.rule_out(self._ruled_out)
        self._hand_over(0)

    def _hand_over(self, index: int) -> None:
        self._selected, self._name = index, self.bank.scenarios[index].name
        self._law: ControlLaw = self._laws[self.bank.name][index]
        for pilot in self._law.pilots:
            pilot.engage()
        if self._law.stall:
            self._law.stall.active = False

    def _take_stock(self) -> int:
        """Act on what the observer has found, and return the reasons that it gives against certifying."""
        observer, selector, announcer, reasons = self.observer, self.observer.selector, self._announcer, 0
        if observer.filter.alarmed:
            announcer.warn(Kind.CHANGE, "The aircraft has changed, and is being identified.")
        if selector.selected != self._selected:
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

    def _rehearse(self) -> None:
        """Run every path once, so that no kernel is compiled or read from disk in flight."""
        self.reset()
        x = self.bank.trim.state
        for _ in range(3):
            self.step(Measurement(*x))
        self.reset()


@njit(cache=True, error_model="numpy")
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
