"""Design in flight: when no stored model fits, train controllers for the estimate, and offer them to the selector."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from intervalq.identification.online.screening import SOUND
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank, Scenario
from intervalq.models.design.signature import changes_as_failure
from intervalq.models.design.tuning import Tuning
from intervalq.models.errors import InputError
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.laws import ControlLaw, control_law
from intervalq.onboard.observer import Observer
from intervalq.onboard.redesign.estimate import settled_changes
from intervalq.onboard.redesign.workshop import Found, Ordered, Workshop

DESIGNED = "identified"  # The family of a design's failure.


class Design(NamedTuple):
    """A scenario that was designed in flight, with its `signature`, its `spread` and its checked `law`."""

    scenario: Scenario
    signature: Floats
    spread: Floats
    law: ControlLaw


def _checked(tuning: Tuning, found: Found) -> Design | str:
    """Hold a design to the checks that a stored scenario gets."""
    if isinstance(found, str):
        return found
    bank, controllers = found
    scenario = bank.scenarios[-1]
    try:
        law = control_law(bank, -1, controllers, None, tuning) if scenario.trim else None
    except (InputError, ArithmeticError, ValueError) as error:
        return str(error)
    return Design(scenario, bank.signatures[-1], bank.spreads[-1], law) if law else scenario.reason


class Redesigner:
    """One flight's `designs`. The latest is `current` until the aircraft leaves the point that it was made for.

    With no `workshop`, each is worked out in the step at which it is due, so that a flight can be repeated.
    """

    def __init__(self, tuning: Tuning, announcer: Announcer, workshop: Workshop | None) -> None:
        self._tuning, self._settings, self._announcer, self._workshop = tuning, tuning.redesigning, announcer, workshop
        self.designs: list[Design] = []
        self.current: Design | None = None
        self._ordered: Ordered[Design | str] | None = None
        self._wanted_for = self._due = self._rests_until = 0.0
        self._pause = self._settings.pause_seconds

    def forget(self, observer: Observer) -> None:
        """Give up the current design, and any that is on its way."""
        self.current = self._ordered = None
        self._pause, self._rests_until = self._settings.pause_seconds, 0.0
        observer.selector.withdraw()

    def follow(self, observer: Observer, bank: Bank) -> None:
        """Take in a frame."""
        s, selector, now = self._settings, observer.selector, self._announcer.time
        if self._ordered:
            if now >= self._due - 1e-9 and (found := self._ordered.result()) is not None:
                self._take_delivery(observer, found)
            return
        if not observer.is_unfit(s.misfit if selector.flyable or selector.on_design else 0.0):
            pace = -1.0
        else:
            pace = 1.0 if selector.unknown or selector.on_design or not selector.flyable else s.patience
        self._wanted_for = min(max(self._wanted_for + pace * observer.filter.interval, 0.0), s.wanted_seconds)
        settled = observer.since_alarm > s.settle_seconds and not observer.will_look_again
        if settled and self._wanted_for >= s.wanted_seconds and now >= self._rests_until:
            self._order(observer, bank)

    def _order(self, observer: Observer, bank: Bank) -> None:
        s, ekf, now = self._settings, observer.filter, self._announcer.time
        if observer.doubted or ekf.health.max() > SOUND or not bank.assumptions.chosen:
            return
        if (change := settled_changes(bank, ekf.x[ekf.parameters], ekf.P[ekf.parameters, ekf.parameters], s)) is None:
            return
        failure = changes_as_failure(f"{DESIGNED}-{len(self.designs) + 1}", bank.airframe, change)
        # The design needs none of the stored failures, and no approach speeds, which come from the nearest of those.
        first = slice(1)
        alone = replace(bank, scenarios=bank.scenarios[first], signatures=bank.signatures[first], airframes=())
        alone = replace(alone, spreads=bank.spreads[first], schedule=(), masses=())
        failure = replace(failure, conditions=(bank.name,))
        self._ordered = Ordered(alone, failure, partial(_checked, self._tuning), self._workshop)
        self._due, self._rests_until, self._pause = now + s.delay_seconds, now + self._pause, 2 * self._pause
        self._announcer.say(Cause.DESIGNING, failure.name)

    def _take_delivery(self, observer: Observer, found: Design | str) -> None:
        self._ordered, self._wanted_for = None, 0.0
        if isinstance(found, str):
            return self._announcer.say(Cause.NO_DESIGN, why=found)
        self.designs.append(found)
        self.current = found
        observer.selector.offer(found.signature, found.spread, observer.filter.x[observer.filter.parameters])
