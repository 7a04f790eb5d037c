"""Hold a flight's claims to the truth: how far each limited signal really went, and whether it touched a limit."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.outlook import Present
from intervalq.models.arrays import Flags, Floats, Integers, Record, Records, fields
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned
from intervalq.models.problem import RISK_SECONDS
from intervalq.onboard.autopilot import Command
from intervalq.onboard.axis import AxisPilot
from intervalq.onboard.laws import ControlLaw
from intervalq.onboard.status import Status
from intervalq.simulation.trial import Trial

LEVELS = (3, 4, 5)  # In claimed deviations.
UNSEEN_SECONDS = 5.0  # No claim covers a failure that has yet to show. It has this long, once it has developed.
_CLAIM = fields("deviation", "below", "above")


def is_unseen(trial: Trial, time: Floats) -> Flags:
    """Whether, at each time, a failure has struck that may not have shown yet, or wrong inputs have begun."""
    unseen = np.zeros(len(time), bool)
    for strike in (strike for strike in trial.strikes if strike.failure.effects or trial.upset):
        unseen |= (time > strike.time - 1e-9) & (time < strike.time + strike.failure.onset_seconds + UNSEEN_SECONDS)
    return unseen


class _Ledger(NamedTuple):
    """One axis's signals, with the `claims` of its latest certified step, which hold `until` that time.

    Each row of `counts` holds a signal's steps under a claim, and then those beyond each of the `LEVELS`.
    """

    state: Record
    signals: Records
    limited: Floats
    rows: Integers
    trim: Floats
    now: Present
    claims: Records
    until: Floats
    counts: Integers


class Claims:
    """Counts every step that the tube flies within a minute of a certified one, whether or not it is certified itself.

    Counting only certified steps would leave out the very ones at which the error has grown.
    """

    def __init__(self, trial: Trial, time: Floats) -> None:
        self._ledgers: dict[AxisPilot, _Ledger] = {}
        self._point = ""
        self._time, self._counted = time.tolist(), (~is_unseen(trial, time)).tolist()

    def check(self, frame: int, truth: Floats, law: ControlLaw, command: Command) -> bool:
        """Take in one step, and say whether a limit of the `law` that flew it was touched.

        A motion touches when the truth is at its limit, whichever law flies, until the scheduler moves on to a
        point whose limits have not been claimed. So does any signal whose error has used up the room that was claimed
        for it: the best effort takes over before an actuator would reach its stop.
        """
        touched, certified = False, command.status is Status.CERTIFIED
        self._point = command.condition if certified else self._point
        for pilot in law.pilots.values():
            ledger = self._ledgers.get(pilot) or self._open(pilot)
            touched |= _check(ledger, truth, self._time[frame], self._counted[frame], certified)
        return touched and command.condition == self._point

    def _open(self, pilot: AxisPilot) -> _Ledger:
        tube, count = pilot.tube, len(pilot.tube.signals)
        fresh = np.zeros(count, _CLAIM), np.full(1, -math.inf), np.zeros((count, 1 + len(LEVELS)), np.int64)
        self._ledgers[pilot] = _Ledger(
            tube.state, tube.signals, tube.limited, tube.filtered, tube.trim, tube.now, *fresh
        )
        return self._ledgers[pilot]

    def tails(self) -> dict[str, tuple[int, ...]]:
        """Each signal's steps under a claim, and then those beyond each of the `LEVELS`."""
        totals: dict[str, Integers] = {}
        for pilot, ledger in self._ledgers.items():
            for name, counts in zip(pilot.policy.controller.problem.names, ledger.counts, strict=True):
                totals[name] = totals.get(name, 0) + counts
        return {name: tuple(counts.tolist()) for name, counts in totals.items() if counts[0]}


@pinned
@in_place
def _check(ledger: _Ledger, truth: Floats, time: float, counted: bool, certified: bool) -> bool:
    state, m, touched = ledger.state, len(ledger.trim), False
    if not state.claimed:
        ledger.until[0] = -math.inf
    for j in range(len(ledger.signals)):
        signal, claim = ledger.signals[j], ledger.claims[j]
        if j < m:
            touched |= not signal.low < truth[ledger.rows[j]] - ledger.trim[j] < signal.top
        if counted and time <= ledger.until[0]:
            departure = signal.departure
            for i in range(m):
                departure += ledger.limited[j, i] * (truth[ledger.rows[i]] - state.motions[i])
            touched |= not -claim.below < departure < claim.above
            ledger.counts[j, 0] += 1
            for k, level in enumerate(LEVELS):
                ledger.counts[j, 1 + k] += not abs(departure) <= level * claim.deviation
        if certified:
            claim.deviation, claim.below, claim.above = signal.deviation, ledger.now.below[j], ledger.now.above[j]
    if certified:
        ledger.until[0] = time + RISK_SECONDS
    return touched
