"""Each scenario's controllers, checked against their bank and made ready to fly."""

from dataclasses import dataclass, replace

import numpy as np

from intervalq.controllers.cells.controller import CellController
from intervalq.controllers.database import Database
from intervalq.controllers.linear.controller import LinearController
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import AXES, LATERAL, LONGITUDINAL, STALL, Advice, Bank, Scenario, Trim
from intervalq.models.design.ties import own_faults, scenario_faults
from intervalq.models.design.tuning import Tuning
from intervalq.models.errors import InputError
from intervalq.onboard.axis import AxisPilot
from intervalq.onboard.stall import StallPilot


@dataclass(frozen=True, eq=False)
class ControlLaw:
    """The axes of one scenario, about a trim at the true `speed` and the equivalent `airspeed`.

    `idle_probe` is the probe of each surface that no axis uses: only by moving it can the filter find that it works
    after all. A scenario with no controllers of its own has `borrowed` the nearest one's.
    """

    pilots: dict[str, AxisPilot]
    trim: Trim
    speed: float
    airspeed: float
    advice: Advice
    idle_probe: Floats
    stall: StallPilot | None
    borrowed: bool = False

    def engage(self) -> None:
        """Take over from another law at the next step."""
        for pilot in self.pilots.values():
            pilot.engage()
        if self.stall:
            self.stall.active = False

    def straight_bank(self, speed: float) -> float:
        """The bank at which this aircraft does not turn."""
        lateral = self.pilots[LATERAL]
        return lateral.set_point("bank") - speed * float(self.trim.state[af.R] + lateral.set_point("r")) / af.GRAVITY


def control_laws(bank: Bank, database: Database, tuning: Tuning) -> list[ControlLaw]:
    """One for each scenario of the bank, in its order."""
    _refuse(own_faults(bank), database)
    own = {i: law for i in range(len(bank.scenarios)) if (law := _own_law(bank, i, database, tuning))}
    if 0 not in own:
        raise InputError(
            f'{database.path}: "{bank.name}" has no controllers for the healthy aircraft. Synthesize it again.'
        )
    scaled = bank.signatures / bank.tolerance

    def borrow(index: int) -> ControlLaw:
        return replace(own[min(own, key=lambda i: np.linalg.norm(scaled[i] - scaled[index]))], borrowed=True)

    return [own.get(i) or borrow(i) for i in range(len(bank.scenarios))]


def _refuse(faults: list[str], database: Database) -> None:
    if faults:
        raise InputError(f"{database.path}: {faults[0]}. It is not flown. Synthesize the database again.")


def _own_law(bank: Bank, index: int, database: Database, tuning: Tuning) -> ControlLaw | None:
    scenario = bank.scenarios[index]
    found = {axis: database.controllers.get(scenario.controllers.get(axis, "")) for axis in AXES}
    controllers = {axis: each for axis, each in found.items() if isinstance(each, LinearController)}
    if scenario.trim is None or scenario.advice is None or len(controllers) < len(AXES):
        return None
    _refuse(scenario_faults(bank, index, {axis: each.problem for axis, each in controllers.items()}), database)
    speed, altitude = scenario.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    used = np.vstack([axis.patterns for axis in scenario.axes.values()]).any(axis=0)
    states = controllers[LONGITUDINAL].problem.states
    highest_alpha = float(scenario.trim.state[af.ALPHA] + states.high[states.names.index("alpha")])
    stall = _stall_controller(bank, scenario, database)
    return ControlLaw(
        pilots={axis: AxisPilot(bank, scenario, axis, each, tuning) for axis, each in controllers.items()},
        trim=scenario.trim,
        speed=speed,
        airspeed=speed / true_per_equivalent(altitude),
        advice=scenario.advice,
        idle_probe=np.where(used, 0.0, bank.assumptions.probe),
        stall=StallPilot(stall, bank.airframe, highest_alpha, tuning.steering.recovered, bank.dt) if stall else None,
    )


def _stall_controller(bank: Bank, scenario: Scenario, database: Database) -> CellController | None:
    """The scenario's own, or else that of another severity of the same failure."""
    family = (other for other in bank.scenarios if other.failure.family == scenario.failure.family)
    found = (database.controllers.get(other.controllers.get(STALL, "")) for other in (scenario, *family))
    return next((controller for controller in found if isinstance(controller, CellController)), None)
