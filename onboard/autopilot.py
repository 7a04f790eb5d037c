"""The onboard step: identify, select, check and command."""

import math
import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from intervalq.controllers.database import Database
from intervalq.identification.measurement import Measurement, Position, remoteness
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank, Scenario, choose_bank, schedule_of
from intervalq.models.design.schedule import FLAP_REACH
from intervalq.models.design.signature import with_changes
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Aeroplane
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import Failure
from intervalq.onboard.engagement import Engagement, Flies, Readings, Ready
from intervalq.onboard.events import Event
from intervalq.onboard.guidance.plan import ApproachPlan
from intervalq.onboard.guidance.profile import rehearse_flare
from intervalq.onboard.guidance.situation import Orders
from intervalq.onboard.laws import ControlLaw, Laws, Substitute
from intervalq.onboard.observer import Observer
from intervalq.onboard.redesign.workshop import workshop_of
from intervalq.onboard.scheduler import Points
from intervalq.onboard.status import Status, gravest

MASS_RANGE = 3.0  # A mass that is given may be so many times lighter or heavier than the condition's.


class Command(NamedTuple):
    """One step's result.

    `action` holds each effector's command, in the order of `Autopilot.effectors`: a surface's position (rad) to be
    reached by the end of the frame, or an engine's share of full thrust. `scenario` is the selected model's name, and
    `events` are the switches, warnings and advice that this step raised. `flaps` (rad) and `gear` (1 for down) are
    where it wants those, and `condition` names the operating point whose controllers flew. `risk` bounds the chance
    of touching a limit in the next minute, and is 1 where nothing is claimed.
    """

    action: Floats
    status: Status
    scenario: str
    events: tuple[Event, ...]
    flaps: float
    gear: float
    condition: str
    risk: float


class Autopilot:
    """Flies an aircraft from its sensors alone, with the controllers of a database.

    A flight starts at `condition`, or without one at the nearest to its first measurement, and moves over that
    condition's schedule. `step` compiles nothing and reads no file. `dt` is the caller's frame time, and is refused if
    it is not the database's.

    `prepare` says which controllers are checked and made ready here. With "start" they are all those of the starting
    condition, and the healthy ones of every other. Any other pair is made from memory, by the step that first needs
    it. With "all" no step has that work. With "none", which suits a simulation, each is read from the disk in flight,
    and every flight is `repeatable`. Otherwise one more process is started, for designs in flight.
    """

    def __init__(
        self,
        database: Database,
        condition: str | None = None,
        *,
        dt: float | None = None,
        tuning: Tuning | None = None,
        prepare: Literal["start", "all", "none"] = "start",
    ) -> None:
        if prepare not in ("start", "all", "none"):
            raise InputError(f'prepare is "{prepare}". Give "start", "all" or "none".')
        database = database.in_memory() if prepare == "start" else database
        self.bank = choose_bank(database.banks, condition)
        self._tuning = tuning = tuning or self.bank.assumptions.tuning
        self.dt, self.effectors = self.bank.dt, self.bank.airframe.effector_names
        if dt is not None and not math.isclose(dt, self.dt):
            raise InputError(f"These controllers run every {self.dt:g} s, not {dt:g} s. Set dt_s in the fleet file.")
        self._starts = [self.bank] if condition else list(database.banks.values())
        self._ready: dict[str, Ready] = {}
        for bank in self._starts:
            if bank.name not in self._ready:
                ready = _make_ready(database, bank, tuning, prepare)
                self._ready |= {point.name: ready for point in ready.points.banks}
        self._designs_beside = prepare != "none"
        self._rehearse()

    def reset(
        self,
        commands: Sequence[float] | Floats | None = None,
        without: Sequence[str] = (),
        condition: str | None = None,
        repeatable: bool = False,
    ) -> None:
        """Forget the flight so far.

        `commands` are what the effectors hold now, by default the healthy trim's. The scenarios named in `without` will
        not be selected, which shows how a failure fares that nobody modelled. `condition` starts this flight at
        another point of the schedule. In a `repeatable` flight, which suits a simulation, the step at which a design is
        due works it out, so that nothing depends on the clock.
        """
        banks = {bank.name: bank for ready in self._ready.values() for bank in ready.points.banks}
        self._choices = self._starts if condition is None else [choose_bank(banks, condition)]
        self._start = None if commands is None else self._checked(commands)
        self.bank, self._ruled_out = self._choices[0], tuple(without)
        self._flight: Engagement | None = None
        self._held: str | None = None
        self._flies, self._bank_only, self._repeatable = Flies(), False, repeatable
        self._time: float | None = None

    def hold(self, scenario: str | None, *, recover: bool = False) -> None:
        """Fly this scenario's controllers whatever the estimate says, or with None let the selector choose again.

        With `recover`, the plan on the whole aircraft still takes over far from their certified set.
        """
        banks = [self.bank] if self._flight else self._choices
        if scenario is not None and not any(scenario in bank.names for bank in banks):
            raise InputError(f'There is no scenario "{scenario}". {suggest(scenario, self.bank.names)}')
        self._held = scenario
        if self._flight:
            self.observer.selector.held = None if scenario is None else self.bank.names.index(scenario)
        if not self._bank_only:
            self._allow(Flies(recovery=recover or scenario is None, designs=scenario is None))

    def keep_to_bank(self, substitute: Substitute | None = None) -> None:
        """For the rest of this flight, fly only the stored controllers, or a `substitute` for each one's policy."""
        self._bank_only = True
        self._allow(Flies(False, False, substitute))

    def _allow(self, flies: Flies) -> None:
        self._flies = flies
        if self._flight:
            self._flight.allow(flies)

    @property
    def recovering(self) -> bool:
        """Whether the plan on the whole aircraft flew the latest step."""
        return self._engaged.recovery.active

    @property
    def designs(self) -> list[Failure]:
        """The failures that controllers have been designed for in this flight, the latest last."""
        return [design.scenario.failure for design in self._engaged.redesigner.designs]

    @property
    def commands(self) -> tuple[float, float, float]:
        """The bank, the path and the equivalent airspeed, as far as they have been taken up."""
        guidance = self._engaged.guidance
        return guidance.bank_angle, guidance.path, guidance.airspeed

    @property
    def scenario(self) -> Scenario:
        """The selected model at the present operating point, with its advice."""
        return self._flight.scenario if self._flight else self.bank.scenarios[0]

    @property
    def plan(self) -> ApproachPlan | None:
        """The flaps and the airspeed that the selected model would land with, or None if no point is low enough."""
        return self._engaged.plan

    @property
    def mass(self) -> float:
        """The mass as it was given or is estimated."""
        return self._engaged.mass

    @property
    def airframe(self) -> af.Airframe:
        """The aircraft as it has been identified at the present operating point, for `trim` and `linearize`."""
        return with_changes(self.bank.airframe.with_mass(self.mass), self.observer.selector.change)

    @property
    def action(self) -> Floats:
        """The latest action."""
        return self._engaged.action

    @property
    def law(self) -> ControlLaw:
        """The controllers that flew the latest step, with what they claimed."""
        return self._engaged.law

    @property
    def observer(self) -> Observer:
        """The filter and the selector."""
        return self._engaged.observer

    @property
    def _engaged(self) -> Engagement:
        if self._flight is None:
            raise InputError("The autopilot has no estimate before its first step. Give it a measurement.")
        return self._flight

    def step(
        self,
        measurement: Measurement | Floats,
        *,
        bank: float = 0.0,
        path: float = 0.0,
        airspeed: float | None = None,
        heading: float | None = None,
        altitude: float | None = None,
        runway: float | None = None,
        applied: Sequence[float] | Floats | None = None,
        time: float | None = None,
        mass: float | None = None,
        flaps: float | None = None,
        gear: float | None = None,
        position: Position | Sequence[float] | None = None,
    ) -> Command:
        """Take in one frame's measurement, and command the next frame.

        Parameters
        ----------
        bank, path
            The bank and flight path angles to fly. `heading` and `altitude`, where given, are held in their place.
        airspeed
            The equivalent airspeed to fly, by default the operating point's. A failure may raise it.
        runway
            Land on the runway with this heading, in place of all those commands. It needs `position`.
        applied
            What the effectors were really given for the past frame, where that was not the last action.
        time
            When the measurement was taken, in seconds on any clock. Without it, each step is a frame after the last.
        mass
            The aircraft's mass. Without it, that is estimated.
        flaps, gear
            The flaps' angle, and the gear from 0 to 1 for down. Without them, they are taken to follow the commands.
        position
            Where the aircraft is from the runway's threshold.
        """
        z = np.array(measurement, dtype=float)
        if z.shape != (len(Measurement._fields),):
            raise InputError(
                f"A measurement has the shape {z.shape}. Give these numbers: {', '.join(Measurement._fields)}."
            )
        numbers = bank, path, airspeed, heading, altitude, runway, time, mass, flaps, gear
        if not math.isfinite(sum(filter(None, numbers))):
            raise InputError("A command, the time, the mass, the flaps or the gear is not finite. Give a number.")
        self._check_ranges(mass, flaps, gear)
        place = None if position is None else Position(*map(float, position))
        flight = self._flight
        if runway is not None and not (flight and flight.guidance.landing) and not _is_fixed(place, z):
            raise InputError("A landing starts from a known position and heading. Give both, with no NaN.")
        readings = Readings(z, self._interval(time), mass, flaps, gear, place)
        if flight is None:
            flight = self._engage(readings)
        else:
            flight.observe(readings, None if applied is None else self._checked(applied))
        self._time = time
        status = gravest(flight.command(Orders(float(bank), float(path), airspeed, heading, altitude, runway)))
        self.bank, levers, events = flight.bank, flight.guidance.levers, flight.announcer.take()
        action, scenario = flight.action.copy(), flight.scenario.name
        return Command(action, status, scenario, events, levers.flaps, levers.gear, self.bank.name, flight.risk)

    def _interval(self, time: float | None) -> float:
        if time is None or self._time is None:
            return self.dt
        if not time > self._time:
            raise InputError(
                f"The time went from {self._time:g} s to {time:g} s. Give each measurement once, in order."
            )
        return float(time - self._time)

    def _check_ranges(self, mass: float | None, flaps: float | None, gear: float | None) -> None:
        usual = self.bank.airframe.mass
        if mass is not None and not usual / MASS_RANGE < mass < usual * MASS_RANGE:
            raise InputError(f"The mass is {mass:g}, and this aircraft's is about {usual:.3g} kg. Give it in kg.")
        if flaps is not None and not abs(flaps) <= math.pi / 2:
            raise InputError(f"The flaps are at {flaps:g}. Give their angle in radians.")
        if gear is not None and not 0 <= gear <= 1:
            raise InputError(f"The gear is at {gear:g}. Give 0 for up, 1 for down, or a share between.")

    def _checked(self, commands: Sequence[float] | Floats) -> Floats:
        values = np.array(commands, dtype=float)
        if values.shape != (len(self.effectors),) or not np.isfinite(values).all():
            raise InputError(f"Give one finite command for each of: {', '.join(self.effectors)}.")
        return values

    def _engage(self, first: Readings) -> Engagement:
        where = [af.SPEED, af.ALTITUDE]

        def away(bank: Bank) -> float:
            flaps = 0.0 if first.flaps is None else abs(first.flaps - bank.airframe.flap_angle) / FLAP_REACH
            return flaps + remoteness(*first.z[where].tolist(), *bank.trim.state[where].tolist())

        self.bank = bank = min((each for each in self._choices if self._held in (None, *each.names)), key=away)
        action, ready = np.array(bank.trim.commands) if self._start is None else self._start, self._ready[bank.name]
        workshop = None if self._repeatable or not self._designs_beside else workshop_of(os.getpid())
        self._flight = flight = Engagement(ready, ready.points.banks.index(bank), self._tuning, first, action, workshop)
        flight.observer.selector.rule_out(self._ruled_out)
        flight.observer.selector.held = None if self._held is None else bank.names.index(self._held)
        flight.allow(self._flies)
        return flight

    def _rehearse(self) -> None:
        """Run every path once, so that no kernel is compiled or read from disk in flight."""
        self.reset()
        rehearse_flare(self._tuning.approaching)
        level = Measurement(*self.bank.trim.state)._replace(heading=0.0)
        for runway in None, None, 0.0:
            self.step(level, runway=runway, position=Position(-1e6, 0.0, level.altitude))
        for pilot in self.law.pilots.values():
            pilot.rehearse()
        self.reset()
        self.step(level._replace(bank=self.bank.assumptions.loss.bank))  # That calls for a recovery.
        self.reset()


def _is_fixed(position: Position | None, z: Floats) -> bool:
    return position is not None and math.isfinite(sum(position) + Measurement(*z).heading)


def _make_ready(database: Database, bank: Bank, tuning: Tuning, prepare: str) -> Ready:
    banks = schedule_of(database.banks, bank)
    laws, mass = tuple(Laws(point, database, tuning) for point in banks), banks[0].airframe.mass
    for point, each in zip(banks, laws, strict=True):
        if prepare != "none":
            each.make(len(point.scenarios) if prepare == "all" or point is bank else 1)
            each.in_flight = True
    return Ready(Points(banks), laws, Aeroplane([airframe.with_mass(mass) for airframe in banks[0].aircraft]), mass)
