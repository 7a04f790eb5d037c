"""Each scenario's controllers, checked against their bank and made ready to fly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from intervalq.controllers.base import Controller
from intervalq.controllers.cells.controller import CellController
from intervalq.controllers.database import Database
from intervalq.controllers.database.entries import problem_of
from intervalq.controllers.linear.controller import LinearController
from intervalq.models import airframe as af
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import AXES, LATERAL, LONGITUDINAL, STALL, Advice, Bank, Scenario, Trim
from intervalq.models.design.certifying import Certifying
from intervalq.models.design.probing import idle_probes
from intervalq.models.design.ties import own_faults, scenario_faults
from intervalq.models.design.tuning import Tuning
from intervalq.models.dynamics import GAINS
from intervalq.models.errors import InputError
from intervalq.models.failures import damage
from intervalq.onboard.axis import AxisPilot, Shared
from intervalq.onboard.datum import Datum
from intervalq.onboard.stall import StallPilot

Substitute = Callable[[LinearController], Callable[[Floats], Floats]]
"""Makes a law on the state, to fly in place of a controller's policy."""


@dataclass(frozen=True, eq=False)
class ControlLaw:
    """The axes of one scenario, about a trim at the true `speed` and the equivalent `airspeed`.

    `ranges` holds each motion's trim, and its certified limits as departures from that. `rates` are the effectors'.
    `engines` are those that work, and `gains` are the filter's parameters for the surfaces that it steers with. The
    limit on alpha is `stall_room` below the healthy stall, and its own stall is `stall_lost` below that one.

    `idle_probe` is the probe of each surface that no axis uses: only by moving it can the filter find that it works
    after all. A scenario with no controllers of its own has `borrowed` the nearest one's. If its own were
    `refused`, that says why.
    """

    pilots: dict[str, AxisPilot]
    trim: Trim
    datum: Datum
    speed: float
    airspeed: float
    advice: Advice
    engines: Flags
    travel: tuple[Floats, Floats]
    rates: Floats
    ranges: list[list[float]]
    gains: Integers
    stall_room: float
    stall_lost: float
    idle_probe: Floats
    stall: StallPilot | None
    borrowed: bool = False
    refused: str = ""

    def engage(self, substitute: Substitute | None = None) -> None:
        """Take over from another law at the next step."""
        self.datum.engage()
        for pilot in self.pilots.values():
            pilot.engage()
            pilot.substitute = substitute and substitute(pilot.policy.controller)
        if self.stall:
            self.stall.active = False

    def with_stall_of(self, other: "ControlLaw") -> "ControlLaw":
        """This law with what the `other` knows of the stall, which no estimate shows."""
        room = max(self.stall_room, other.stall_room * bool(other.stall_lost))
        return replace(self, stall=other.stall, stall_room=room, stall_lost=other.stall_lost)

    def throttle_room(self, s: Certifying) -> dict[str, float]:
        """How far each axis may move the engines from its set point. Its own limits see to that at the trim's datum."""
        engines, commands = self.engines, self.datum.commands
        if abs(commands - self.trim.commands)[engines].max(initial=0.0) <= s.datum:
            return {}
        held = sum((pilot.set_commands for pilot in self.pilots.values()), commands)
        room = float(np.minimum(held - self.travel[0], self.travel[1] - held)[engines].min())
        share = (
            1.0
            if not self.pilots[LATERAL].of_engines.any()
            else 0.5
            if self.pilots[LONGITUDINAL].by_thrust
            else s.speed_share
        )
        return {LONGITUDINAL: share * room, LATERAL: (1 - share) * room}

    def straight_bank(self, speed: float) -> float:
        """The bank at which this aircraft does not turn."""
        lateral = self.pilots[LATERAL]
        return lateral.set_point("bank") - speed * float(self.trim.state[af.R] + lateral.set_point("r")) / af.GRAVITY


class Unsound(InputError):
    """Controllers are not those of their scenario."""


def control_law(
    bank: Bank, index: int, trained: Mapping[str, Controller], stall: CellController | None, tuning: Tuning
) -> ControlLaw:
    """The law of one scenario, whose controllers are among those `trained`. It checks them first."""
    scenario, steering = bank.scenarios[index], tuning.steering
    assert scenario.trim and scenario.advice
    found = {axis: trained[scenario.controllers[axis]] for axis in AXES}
    if faults := scenario_faults(bank, index, {axis: problem_of(each) for axis, each in found.items()}):
        raise Unsound(faults[0])
    controllers = {axis: each for axis, each in found.items() if isinstance(each, LinearController)}
    speed, altitude = scenario.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    pitch = controllers[LONGITUDINAL].problem
    highest_alpha = float(scenario.trim.state[af.ALPHA] + pitch.states.high[pitch.states.names.index("alpha")])
    damaged = damage(bank.airframe, scenario.failure)
    datum = Datum(damaged, scenario, pitch, steering)
    shared = Shared(datum.commands, {axis: np.zeros(af.MOTIONS + len(datum.commands)) for axis in AXES})
    surfaces = np.flatnonzero(scenario.used[: bank.airframe.surface_count])
    ranges = np.zeros((af.MOTIONS, 3))
    for axis, each in controllers.items():
        rows, limits = AXES[axis].rows, each.problem.states
        ranges[rows] = np.transpose([scenario.trim.state[rows], limits.low[: len(rows)], limits.high[: len(rows)]])
    return ControlLaw(
        pilots={axis: AxisPilot(bank, scenario, axis, each, shared, tuning) for axis, each in controllers.items()},
        trim=scenario.trim,
        datum=datum,
        speed=speed,
        airspeed=speed / true_per_equivalent(altitude),
        advice=scenario.advice,
        engines=np.array([e.role is af.Role.THRUST and e.authority != 0 for e in damaged.effectors]),
        travel=damaged.travel,
        rates=np.array([e.rate for e in damaged.effectors]),
        ranges=ranges.tolist(),
        gains=GAINS + surfaces,
        stall_room=bank.airframe.stall_alpha - highest_alpha,
        stall_lost=bank.airframe.stall_alpha - damaged.stall_alpha,
        idle_probe=idle_probes(bank, scenario),
        stall=StallPilot(stall, bank.airframe, highest_alpha, steering.recovered, bank.dt) if stall else None,
    )


class Laws:
    """The law of each scenario of a bank, by the scenario's number. Each is made when it is first asked for.

    Controllers that fail their checks are refused, or once the bank is `in_flight` are replaced by the healthy ones.
    """

    def __init__(self, bank: Bank, database: Database, tuning: Tuning) -> None:
        self._bank, self._database, self._tuning = bank, database, tuning
        if faults := own_faults(bank, database.banks):
            raise self._refusal(faults[0])
        self.in_flight = False
        self._made: dict[int, ControlLaw] = {}
        self._own = [i for i, scenario in enumerate(bank.scenarios) if self._has_controllers(scenario)]
        if 0 not in self._own:
            raise InputError(f'{database.path}: "{bank.name}" has no controllers for the healthy aircraft. Train them.')

    def __getitem__(self, index: int) -> ControlLaw:
        if index not in self._made:
            try:
                self._made[index] = self._own_law(index) if index in self._own else self._borrowed(index)
            except InputError as error:
                if not self.in_flight:
                    raise
                self._made[index] = replace(self[0], borrowed=True, refused=str(error))
        return self._made[index]

    def make(self, count: int) -> None:
        """Make the first `count` laws now."""
        for index in range(count):
            self[index]

    def _has_controllers(self, scenario: Scenario) -> bool:
        named = all(scenario.controllers.get(axis) in self._database.controllers for axis in AXES)
        return named and scenario.trim is not None and scenario.advice is not None

    def _refusal(self, fault: object) -> InputError:
        return InputError(f"{self._database.path}: {fault}. It is not flown. Synthesize the database again.")

    def _borrowed(self, index: int) -> ControlLaw:
        scaled = self._bank.signatures / self._bank.tolerance
        return replace(self[min(self._own, key=lambda i: np.linalg.norm(scaled[i] - scaled[index]))], borrowed=True)

    def _own_law(self, index: int) -> ControlLaw:
        stall = self._stall_controller(self._bank.scenarios[index])
        try:
            return control_law(self._bank, index, self._database.controllers, stall, self._tuning)
        except Unsound as fault:
            raise self._refusal(fault) from None

    def _stall_controller(self, scenario: Scenario) -> CellController | None:
        """The scenario's own, or else that of another severity of the same failure."""
        family = (other for other in self._bank.scenarios if other.failure.family == scenario.failure.family)
        found = (self._database.controllers.get(other.controllers.get(STALL, "")) for other in (scenario, *family))
        return next((controller for controller in found if isinstance(controller, CellController)), None)
