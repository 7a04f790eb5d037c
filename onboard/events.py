"""Switches and warnings as data, and their wording for the crew."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from intervalq.models.files.units import KNOT


class Kind(StrEnum):
    """What an event is about."""

    CHANGE = "change"
    SWITCH = "switch"
    INVERSION = "inversion"
    RESIDUAL = "residual"
    UNKNOWN = "unknown"
    SENSOR = "sensor"
    STALL = "stall"
    RECOVERY = "recovery"
    LIMIT = "limit"
    ADVICE = "advice"


class Cause(Enum):
    """What happened. `_WORDING` gives each its kind, and shows its subject and figures."""

    ALARM = auto()
    FITS_BETTER = auto()
    HELD = auto()
    INVERTED = auto()
    STEP_INVERTED = auto()
    STRAYED = auto()
    NO_MODEL = auto()
    NO_BOUNDS = auto()
    REFUSED = auto()
    DESIGNING = auto()
    NO_DESIGN = auto()
    MISSING = auto()
    FROZEN = auto()
    DISAGREES = auto()
    STALLED = auto()
    RECOVERING = auto()
    TOO_SLOW = auto()
    TOO_FAST = auto()
    TOO_STEEP = auto()
    OUT_OF_REACH = auto()
    PLAN = auto()
    GOING_ROUND = auto()


class Event(NamedTuple):
    """A switch or a warning, `time` seconds after the first step.

    `subject` names the scenario, the axis, the sensor or the command. `figures` are in SI units and radians.
    """

    time: float
    cause: Cause
    subject: str = ""
    figures: Mapping[str, Any] = {}

    @property
    def kind(self) -> Kind:
        return _WORDING[self.cause][0]

    @property
    def message(self) -> str:
        wording = _WORDING[self.cause][1]
        return wording(self) if callable(wording) else wording.format(self.subject, **self.figures)

    def row(self) -> dict[str, Any]:
        """What JSON and exports show."""
        cause = self.cause.name.lower()
        return {"time": self.time, "kind": self.kind, "message": self.message, "cause": cause, "subject": self.subject}


def _switch(event: Event) -> str:
    """What the aircraft is taken to be, what it can still do, and why."""
    scenario, why = event.figures["scenario"], "it is held"
    if event.cause is Cause.FITS_BETTER:
        why = f"it fits better by {event.figures['lead']:.0f}"
    if (advice := scenario.advice) is None:
        can = f"{scenario.reason}. The nearest controller flies it as best it can"
    else:
        knots, degrees = math.ceil(advice.min_airspeed / KNOT), math.floor(round(math.degrees(advice.max_bank), 6))
        holds = "can" if advice.holds_height else "cannot"
        can = f"it trims above {knots} kt, and within {degrees} deg of bank. It {holds} hold its height"
    plan = f" {_plan(event)}" if event.figures["plan"] else ""
    return f"{scenario.name}: {can}. Selected because {why}.{plan}"


def _plan(event: Event) -> str:
    plan = event.figures["plan"]
    flaps = f"flaps {math.degrees(plan.flaps):.0f}" if plan.flaps else "flaps up"
    doubt = "" if plan.margins else ", which leaves less than the usual margins"
    return f"Land with {flaps} at {math.ceil(plan.airspeed / KNOT)} kt{doubt}."


def _held_back(why: str) -> Callable[[Event], str]:
    def wording(event: Event) -> str:
        wanted, flown = (
            f"{value / KNOT:.0f} kt" if event.subject == "airspeed" else f"{math.degrees(value):.1f} deg"
            for value in (event.figures["wanted"], event.figures["flown"])
        )
        return f"The {event.subject} is held at {flown}, not {wanted}: {why.format(**event.figures)}."

    return wording


_WORDING: dict[Cause, tuple[Kind, str | Callable[[Event], str]]] = {
    Cause.ALARM: (Kind.CHANGE, "The aircraft has changed, and is being identified."),
    Cause.FITS_BETTER: (Kind.SWITCH, _switch),
    Cause.HELD: (Kind.SWITCH, _switch),
    Cause.INVERTED: (Kind.INVERSION, "The {} value intervals are inverted: the model is not this aircraft."),
    Cause.STEP_INVERTED: (
        Kind.INVERSION,
        "interval inversion: the step was predicted to be worth {predicted[0]:.5g} to {predicted[1]:.5g}, "
        "and was worth {measured[0]:.5g} to {measured[1]:.5g}",
    ),
    Cause.STRAYED: (Kind.RESIDUAL, "The {} motion has left its model by more than the bound."),
    Cause.NO_MODEL: (Kind.UNKNOWN, "The aircraft is near no stored model."),
    Cause.REFUSED: (Kind.UNKNOWN, "The healthy controllers fly in place of those of {}. {why}"),
    Cause.DESIGNING: (Kind.ADVICE, "No stored controller fits, so one is being designed for the estimate, as {}."),
    Cause.NO_DESIGN: (Kind.UNKNOWN, "No controller could be designed for the estimate: {why}."),
    Cause.NO_BOUNDS: (Kind.UNKNOWN, "the step is not finite, or lies where the controller has no bounds"),
    Cause.MISSING: (Kind.SENSOR, "The {} sensor gives no reading, and is not being used."),
    Cause.FROZEN: (Kind.SENSOR, "The {} sensor is frozen, and is not being used."),
    Cause.DISAGREES: (Kind.SENSOR, "The {} sensor disagrees with the others, and is not being used."),
    Cause.STALLED: (Kind.STALL, "The angle of attack is past its limit: recovering, wings level at full thrust."),
    Cause.RECOVERING: (Kind.RECOVERY, "Recovering with the whole aircraft, which may cost height and speed."),
    Cause.TOO_SLOW: (Kind.LIMIT, _held_back("any slower is too near a stall or a loss of control")),
    Cause.TOO_FAST: (Kind.LIMIT, _held_back("any faster is too near an overspeed")),
    Cause.TOO_STEEP: (Kind.LIMIT, _held_back("that is the most that is safe for this aircraft")),
    Cause.OUT_OF_REACH: (Kind.LIMIT, _held_back("the {limit} is at the end of its range")),
    Cause.PLAN: (Kind.ADVICE, _plan),
    Cause.GOING_ROUND: (Kind.ADVICE, "It cannot join the glide path from here, and flies out to try again."),
}


class Announcer:
    """Collects one frame's events. A warning is repeated only after its cause has been away for `quiet` seconds."""

    def __init__(self, quiet: float) -> None:
        self.time, self._quiet = 0.0, quiet
        self._events: list[Event] = []
        self._heard: dict[tuple[Cause, str], float] = {}

    def say(self, cause: Cause, subject: str = "", **figures: Any) -> None:
        self._events.append(Event(self.time, cause, subject, figures))

    def warn(self, cause: Cause, subject: str = "", **figures: Any) -> None:
        if self.time - self._heard.get((cause, subject), -math.inf) > self._quiet:
            self.say(cause, subject, **figures)
        self._heard[cause, subject] = self.time

    def take(self) -> tuple[Event, ...]:
        events = tuple(self._events)
        self._events.clear()
        return events
