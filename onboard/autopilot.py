"""The onboard step: identify, select, check and command."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intervalq.controllers.database import Database
from intervalq.identification.measurement import Measurement, remoteness
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Scenario, choose_bank
from intervalq.models.design.signature import with_changes
from intervalq.models.design.tuning import DEFAULT_TUNING, Tuning
from intervalq.models.errors import InputError, suggest
from intervalq.onboard.engagement import Engagement
from intervalq.onboard.events import Event
from intervalq.onboard.guidance import Orders
from intervalq.onboard.laws import control_laws
from intervalq.onboard.observer import Observer
from intervalq.onboard.status import Status, gravest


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

    def __init__(
        self,
        database: Database,
        condition: str | None = None,
        *,
        dt: float | None = None,
        tuning: Tuning = DEFAULT_TUNING,
    ) -> None:
        self._tuning = tuning
        self.bank = choose_bank(database.banks, condition)
        self.dt, self.effectors = self.bank.dt, self.bank.airframe.effector_names
        if dt is not None and not math.isclose(dt, self.dt):
            raise InputError(f"These controllers run every {self.dt:g} s, not {dt:g} s. Set dt_s in the fleet file.")
        self._banks = [self.bank] if condition else list(database.banks.values())
        self._laws = {bank.name: control_laws(bank, database, tuning) for bank in self._banks}
        self._rehearse()

    def reset(self, commands: Sequence[float] | Floats | None = None, without: Sequence[str] = ()) -> None:
        """Forget the flight so far.

        `commands` are what the effectors hold now, by default the healthy trim's. The scenarios named in `without` will
        not be selected, which shows how a failure fares that nobody modelled.
        """
        self._start = None if commands is None else self._checked(commands)
        self._ruled_out = tuple(without)
        self._flight: Engagement | None = None
        self._held: str | None = None

    def hold(self, scenario: str | None) -> None:
        """Fly this scenario's controllers whatever the estimate says, or with None let the selector choose again."""
        banks = [self.bank] if self._flight else self._banks
        if scenario is not None and not any(scenario in bank.names for bank in banks):
            raise InputError(f'There is no scenario "{scenario}". {suggest(scenario, self.bank.names)}')
        self._held = scenario
        if self._flight:
            self.observer.selector.held = None if scenario is None else self.bank.names.index(scenario)

    @property
    def scenario(self) -> Scenario:
        """The selected model, with its advice."""
        return self._flight.scenario if self._flight else self.bank.scenarios[0]

    @property
    def airframe(self) -> af.Airframe:
        """The aircraft as it has been identified, for `trim` and `linearize`."""
        return with_changes(self.bank.airframe, self.observer.selector.change)

    @property
    def action(self) -> Floats:
        """The latest action."""
        return self._engaged.action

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
        flight = self._flight
        if flight is None:
            flight = self._engage(z)
        else:
            flight.observe(z[:-1], None if applied is None else self._checked(applied))
        turn = None if heading is None else float(heading - z[-1])
        status = gravest(flight.command(Orders(float(bank), float(path), airspeed, turn, altitude)))
        return Command(flight.action.copy(), status, flight.scenario.name, flight.announcer.take())

    def _checked(self, commands: Sequence[float] | Floats) -> Floats:
        values = np.array(commands, dtype=float)
        if values.shape != (len(self.effectors),) or not np.isfinite(values).all():
            raise InputError(f"Give one finite command for each of: {', '.join(self.effectors)}.")
        return values

    def _engage(self, z: Floats) -> Engagement:
        banks = [bank for bank in self._banks if self._held is None or self._held in bank.names]
        where = [af.SPEED, af.ALTITUDE]
        self.bank = bank = min(banks, key=lambda bank: remoteness(*z[where].tolist(), *bank.trim.state[where]))
        action = np.array(bank.trim.commands) if self._start is None else self._start
        self._flight = flight = Engagement(bank, self._laws[bank.name], self._tuning, z[:-1], action)
        flight.observer.selector.rule_out(self._ruled_out)
        self.hold(self._held)
        return flight

    def _rehearse(self) -> None:
        """Run every path once, so that no kernel is compiled or read from disk in flight."""
        self.reset()
        x = self.bank.trim.state
        for _ in range(3):
            self.step(Measurement(*x))
        self.reset()
