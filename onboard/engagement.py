"""The autopilot's state through one flight, and the work of one step."""

import numpy as np

from intervalq.identification.online import screening
from intervalq.identification.online.belief import belief
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import LONGITUDINAL, Bank, Goals
from intervalq.models.design.tuning import Tuning
from intervalq.models.failures import SENSORS
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance import Guidance, Orders
from intervalq.onboard.laws import ControlLaw
from intervalq.onboard.observer import Observer
from intervalq.onboard.probe import Probe, finish, new_probe
from intervalq.onboard.status import Status

_FAULTS = {screening.MISSING: Cause.MISSING, screening.FROZEN: Cause.FROZEN, screening.WRONG: Cause.DISAGREES}


class Engagement:
    """Starts from the readings `z`, with the effectors at `action`. `laws` are those of the bank's scenarios."""

    def __init__(self, bank: Bank, laws: list[ControlLaw], tuning: Tuning, z: Floats, action: Floats) -> None:
        self.bank, self.action, self._laws, self._steering = bank, action, laws, tuning.steering
        self.observer, self.announcer = Observer(bank, tuning, z, action), Announcer(tuning.integrity.quiet_seconds)
        speed, bank_angle, height = self.observer.filter.x[[af.SPEED, af.BANK, af.ALTITUDE]].tolist()
        self._guidance = Guidance(bank, tuning.commanding, speed / true_per_equivalent(height), bank_angle)
        self._probe, self._covered, self._overridden = new_probe(bank.airframe), False, False
        self._hand_over(0)

    def observe(self, z: Floats, applied: Floats | None) -> None:
        """Take in the readings that follow `action`, or whatever was `applied` in its place."""
        self._overridden = applied is not None and not np.array_equal(applied, self.action)
        self.action = self.action if applied is None else applied
        self.announcer.time = round(self.announcer.time + self.bank.dt, 6)
        self.observer.step(z, self.action)

    def command(self, orders: Orders) -> set[Status]:
        """Set `action`, and return the reasons against certifying it."""
        reasons = self._take_stock()
        ekf, law = self.observer.filter, self._law
        if law.stall and law.stall.watch(ekf.sight.expected[af.ALPHA]):
            orders = orders._replace(bank=0.0, turn=None)
            reasons.add(Status.STALL)
        speed, height = ekf.x[af.SPEED].item(), ekf.x[af.ALTITUDE].item()
        reasons |= self._fly(self._guidance.follow(orders, law, bool(self.selected), speed, height))
        self._covered = not reasons
        return reasons

    def _fly(self, goals: Goals) -> set[Status]:
        """Set `action`, and return the controllers' reasons against certifying it."""
        ekf, law, warn, (phase, turn, level) = self.observer.filter, self._law, self.announcer.warn, self._probe
        wanted, most = (
            1.0 if self.observer.identifying else self._steering.resting_probe,
            1 / self._steering.probe_frames,
        )
        self._probe = probe = Probe(phase, turn, level + min(max(wanted - level, -most), most))
        commands, known = law.trim.commands.copy(), belief(ekf, self.observer.selector.change)
        reasons: set[Status] = set()
        for name, pilot in law.pilots.items():
            reasons |= pilot.step(known, goals, probe, self._covered, commands)
            if pilot.inverted:
                warn(Cause.INVERTED, name)
            if pilot.strayed:
                warn(Cause.STRAYED, name)
        if law.stall and law.stall.active:
            warn(Cause.STALLED)
            law.stall.step(ekf.sight.expected[af.ALPHA], known.x[af.Q], known.x[af.PITCH], commands)
            law.pilots[LONGITUDINAL].engage()
        finish(commands, probe, law.idle_probe, ekf.actuators, self.bank.dt)
        self.action = commands
        return reasons

    def _hand_over(self, index: int) -> None:
        self.selected, self.scenario, self._law = index, self.bank.scenarios[index], self._laws[index]
        self._law.engage()

    def _take_stock(self) -> set[Status]:
        """Act on what the observer has found, and return the reasons that it gives against certifying."""
        observer, selector, announcer, reasons = self.observer, self.observer.selector, self.announcer, set()
        if observer.filter.alarmed:
            announcer.warn(Cause.ALARM)
        if selector.selected != self.selected:
            self._hand_over(selector.selected)
            cause = Cause.FITS_BETTER if selector.held is None else Cause.HELD
            announcer.say(cause, self.scenario.name, scenario=self.scenario, lead=selector.won_by)
        if selector.unknown:
            announcer.warn(Cause.NO_MODEL)
        if selector.unknown or self._law.borrowed:
            reasons.add(Status.UNKNOWN)
        for sensor in observer.filter.health.nonzero()[0]:
            announcer.warn(_FAULTS[observer.filter.health[sensor]], SENSORS[sensor])
            reasons.add(Status.SENSOR_FAULT)
        if observer.doubted or observer.filter.discarded:
            reasons.add(Status.SENSOR_FAULT)
        if observer.identifying or selector.lead < 0:
            reasons.add(Status.IDENTIFYING)
        if self._overridden:
            reasons.add(Status.OVERRIDDEN)
        return reasons
