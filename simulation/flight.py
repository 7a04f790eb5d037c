"""The record of one closed-loop flight."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.design.bank import Bank
from intervalq.models.failures import Failure
from intervalq.onboard.events import Event, Kind
from intervalq.onboard.status import Status
from intervalq.simulation.plant import TRUTH
from intervalq.simulation.touchdown import Touchdown
from intervalq.simulation.trial import Trial

STATUSES = tuple(Status)


@dataclass(frozen=True, eq=False)
class Flight:
    """One row for each frame, up to the end or to the loss of the aircraft.

    Attributes
    ----------
    variant
        Who flew, as in a campaign.
    plant
        What stood for the true aircraft.
    truth, measurements
        Columns as in `TRUTH` and `Measurement`.
    states, parameters, deviations
        The filter's motion up to the altitude, its `bank.parameters`, and their standard deviations.
    commands
        The effectors' commands for the frame that follows.
    wanted_bank
        The commanded bank. The commanded flight path is level.
    selections, statuses
        Indices into `bank.scenarios` and `STATUSES`.
    risks, touched
        Each step's risk, and whether the truth was at a limit of the controllers that flew.
    tails
        For each limited signal, its steps under a claim, and those beyond 3, 4 and 5 claimed deviations.
    recovering, redesigned
        Whether the plan on the whole aircraft flew, and whether a model designed in flight stood in for the selection.
    designs
        The failures that controllers were designed for in flight.
    points
        Indices into `conditions`, which names the schedule's points.
    settings
        The true flaps and gear.
    limits
        The true aircraft's stall angle of attack, and its greatest true airspeed.
    touchdown
        How it met the ground, if it was flown to a runway and got there.
    right
        The stored model nearest to the true aircraft, and those that tie with it.
    loss
        Why the aircraft was lost, or "".
    """

    bank: Bank
    trial: Trial
    variant: str
    plant: str
    time: Floats
    truth: Floats
    measurements: Floats
    states: Floats
    parameters: Floats
    deviations: Floats
    commands: Floats
    wanted_bank: Floats
    selections: Integers
    statuses: Integers
    events: tuple[Event, ...]
    right: tuple[str, ...]
    loss: str
    conditions: tuple[str, ...]
    points: Integers
    settings: Floats
    limits: Floats
    touchdown: Touchdown | None
    risks: Floats
    touched: Flags
    tails: dict[str, tuple[int, ...]]
    recovering: Flags
    redesigned: Flags
    designs: tuple[Failure, ...]

    def true(self, name: str) -> Floats:
        """One column of the truth."""
        return self.truth[:, TRUTH.index(name)]

    @property
    def lost(self) -> bool:
        return bool(self.loss)

    @property
    def selected(self) -> str:
        """The stored model that was held at the end."""
        return self.bank.scenarios[self.selections[-1]].name

    @property
    def flown_by(self) -> list[str]:
        """For each frame, the stored scenario whose controllers flew, or else what flew in their place."""
        stored = np.array(self.bank.names)[self.selections]
        return np.select([self.recovering, self.redesigned], ["recovery", "designed in flight"], stored).tolist()

    @property
    def seconds_to_select(self) -> float | None:
        """From the failure until a right model was selected for good, or None if none was."""
        wrong = ~np.isin(self.selections, [self.bank.names.index(name) for name in self.right])
        if wrong[-1]:
            return None
        settled = self.time[np.flatnonzero(wrong)[-1] + 1] if wrong.any() else -math.inf
        return round(max(float(settled) - self.trial.failure_time, 0.0), 6)

    @property
    def switches(self) -> list[Event]:
        return [event for event in self.events if event.kind is Kind.SWITCH]

    @property
    def warnings(self) -> list[Event]:
        return [event for event in self.events if event.kind not in (Kind.SWITCH, Kind.LIMIT, Kind.ADVICE)]

    def summary(self) -> dict[str, Any]:
        """What `intervalq simulate` shows."""
        return {
            "failure": self.trial.failure.name,
            "condition": self.trial.condition,
            "variant": self.variant,
            "plant": self.plant,
            "lost": self.lost,
            "loss": self.loss or None,
            "selected": self.selected,
            "right": list(self.right),
            "seconds_to_select": self.seconds_to_select,
            "switches": len(self.switches),
            "warnings": len(self.warnings),
            "certified_share": float(np.mean(self.statuses == 0)),
            "recovering_share": float(np.mean(self.recovering)),
            "designs": len(self.designs),
            "touchdown": self.touchdown and self.touchdown.row(),
            "events": [event.row() for event in self.events],
        }
