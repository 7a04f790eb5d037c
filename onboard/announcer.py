"""Put switches and warnings into words for the crew, without repeating them in every frame."""

import math

from intervalq.identification.online.screening import FAULTS
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Scenario
from intervalq.models.failures import SENSORS
from intervalq.models.files.units import KNOT
from intervalq.onboard.status import Event, Kind

QUIET_SECONDS = 5.0  # A warning is repeated only after its cause has been away this long.


def advice(scenario: Scenario) -> str:
    """What the aircraft is taken to be, and what it can still do."""
    if scenario.advice is None:
        return f"{scenario.name}: {scenario.reason}. The nearest controller flies it as best it can."
    limits = scenario.advice
    height = "It can hold its height." if limits.holds_height else "It cannot hold its height."
    return (
        f"{scenario.name}: it trims above {math.ceil(limits.min_airspeed / KNOT)} kt, "
        f"and within {math.floor(math.degrees(limits.max_bank) + 1e-6)} deg of bank. {height}"
    )


class Announcer:
    """Collects one frame's events."""

    def __init__(self) -> None:
        self.time = 0.0
        self._events: list[Event] = []
        self._heard: dict[str, float] = {}

    def say(self, kind: Kind, message: str) -> None:
        self._events.append(Event(self.time, kind, message))

    def warn(self, kind: Kind, message: str) -> None:
        if self.time - self._heard.get(message, -math.inf) > QUIET_SECONDS:
            self.say(kind, message)
        self._heard[message] = self.time

    def sensors(self, health: Floats) -> None:
        for name, fault in zip(SENSORS, health.tolist(), strict=True):
            if fault:
                self.warn(Kind.SENSOR, f"The {name} sensor {FAULTS[int(fault)]}, and is not being used.")

    def take(self) -> tuple[Event, ...]:
        events = tuple(self._events)
        self._events.clear()
        return events
