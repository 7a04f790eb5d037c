"""Short flights that show whether a database flies its own aircraft, which no certificate does."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from intervalq.controllers.database import Database
from intervalq.models.airframe import ALTITUDE
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.errors import InputError, RunError
from intervalq.models.failures import HEALTHY, Failure
from intervalq.onboard.autopilot import Autopilot
from intervalq.simulation.loop import fly
from intervalq.simulation.trial import Strike, Trial

SECONDS = 60.0
FAILURE_TIME = 10.0
TURNS = ((5.0, 1.0), (20.0, -1.0), (35.0, 0.0))  # When each starts, and its share of the bank that was designed for.
SAMPLED_FAILURES = 4
CLEARANCE = 300.0  # A lower condition is flown at this height, m.
# The height may be off by this many metres, and by what so many deviations of the gusts carry it in the hold's lag.
HEIGHT_SLACK, HEIGHT_GUSTS = 15.0, 2.0


@dataclass(frozen=True)
class AcceptanceFlight:
    """`fault` says what went wrong, or is "". `height_error_m` is the furthest that it was from its first altitude."""

    condition: str
    failure: str
    fault: str
    selected: str = ""
    right: bool = False
    height_error_m: float = 0.0
    certified_share: float = 0.0


@dataclass(frozen=True)
class Acceptance:
    """The healthy aircraft's flight at each condition, and then those of a sample of failures."""

    flights: tuple[AcceptanceFlight, ...]

    @property
    def faults(self) -> list[str]:
        """A sentence for each healthy flight that failed. A failure may be beyond saving, and has none."""
        healthy = (flight for flight in self.flights if flight.failure == HEALTHY and flight.fault)
        return [f'At "{flight.condition}" the healthy aircraft {flight.fault}.' for flight in healthy]

    @property
    def passed(self) -> bool:
        return not self.faults

    def summary(self) -> dict[str, Any]:
        return {"passed": self.passed, "faults": self.faults, "flights": [asdict(flight) for flight in self.flights]}

    def require(self, path: object) -> None:
        """Raise `RunError` unless it passed."""
        if not self.passed:
            raise RunError(
                f"{path} failed its acceptance flight, and must not be flown. {' '.join(self.faults)} Check the "
                "aircraft's data, and leave out settings so that they are derived. The trained controllers are kept, "
                "and `intervalq simulate` with `--report` shows such a flight."
            )


def acceptance(database: Database, conditions: Collection[str] | None = None) -> Acceptance:
    """Fly the database's own nonlinear aircraft for a minute at these `conditions`, by default all of them.

    Each flight but a glider's holds its height in the design turbulence, through a turn to each side. The result is
    the same every time, and for a database with no aircraft it has no flights.
    """
    banks = [choose_bank(database.banks, name) for name in (database.banks if conditions is None else conditions)]
    cases = [(bank, bank.scenarios[0].failure) for bank in banks]
    failures = [
        (bank, s.failure)
        for bank in banks
        for s in bank.scenarios[1:]
        if s.controllers and s.failure.strikes_at(bank.name)
    ]
    count = min(SAMPLED_FAILURES, len(failures))
    cases += [failures[(2 * i + 1) * len(failures) // (2 * count)] for i in range(count)]
    autopilots: dict[tuple[str, ...], Autopilot] = {}
    flights = []
    for bank, failure in cases:
        try:
            if (schedule := bank.schedule or (bank.name,)) not in autopilots:
                autopilots[schedule] = Autopilot(database, bank.name, prepare="none")
            flights.append(_flown(autopilots[schedule], bank, failure))
        except InputError as error:
            flights.append(AcceptanceFlight(bank.name, failure.name, f"could not be flown: {str(error).rstrip('.')}"))
    return Acceptance(tuple(flights))


def _flown(autopilot: Autopilot, bank: Bank, failure: Failure) -> AcceptanceFlight:
    a, usual = bank.assumptions, bank.trim.state.item(ALTITUDE)
    altitude = max(usual, CLEARANCE)
    trial = Trial(
        condition=bank.name,
        strikes=(Strike(FAILURE_TIME, failure),),
        gust_sigma=a.gust_sigma,
        banks=tuple((start, share * a.bank) for start, share in TURNS),
        airspeed=failure.start_airspeed,
        height=altitude - usual,
        model_error=0.0,
        seconds=SECONDS - FAILURE_TIME,
        altitude=altitude,
    )
    flight = fly(autopilot, trial, plant="table")
    error, fault = float(np.abs(flight.true("altitude") - altitude).max()), ""
    allowed = HEIGHT_SLACK + HEIGHT_GUSTS * a.gust_sigma * a.tuning.commanding.hold_seconds
    advice, must_hold = bank.scenarios[0].advice, failure.name == HEALTHY and len(bank.airframe.jets) > 0
    if flight.lost:
        fault = f"was lost after {flight.time[-1]:.1f} s: {flight.loss}"
    elif must_hold and advice and not advice.holds_height:
        fault = f"cannot hold its height: at full thrust it descends at {-np.degrees(bank.trim.path):.2g} deg"
    elif must_hold and error > allowed:
        fault = f"did not hold its height: it strayed by {error:.0f} m, and {allowed:.0f} m is allowed"
    certified = flight.summary()["certified_share"]
    return AcceptanceFlight(
        bank.name, failure.name, fault, flight.selected, flight.selected in flight.right, error, certified
    )
