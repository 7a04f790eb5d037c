"""Each scenario's controllers, made ready to fly."""

from dataclasses import dataclass, replace

import numpy as np

from intervalq.controllers.cells.controller import CellController
from intervalq.controllers.database import Database
from intervalq.controllers.linear.controller import LinearController
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import AXES, Advice, Bank, Scenario, Trim
from intervalq.models.errors import InputError
from intervalq.onboard.axis import AxisPilot
from intervalq.onboard.stall import StallPilot


@dataclass(frozen=True, eq=False)
class ControlLaw:
    """Both axes of one scenario, about a trim at the true `speed` and the equivalent `airspeed`.

    `idle_probe` is the probe of each surface that neither axis uses: only by moving it can the filter find that it
    works after all. A scenario with no controllers of its own has `borrowed` the nearest one's.
    """

    pilots: tuple[AxisPilot, ...]
    trim: Trim
    speed: float
    airspeed: float
    advice: Advice
    idle_probe: Floats
    stall: StallPilot | None
    borrowed: bool = False

    def straight_bank(self, speed: float) -> float:
        """The bank at which this aircraft does not turn."""
        point = self.pilots[1].point
        return float(point[af.BANK - 4] - speed * (self.trim.state[af.R] + point[af.R - 4]) / af.GRAVITY)


def control_laws(bank: Bank, database: Database) -> list[ControlLaw]:
    """One for each scenario of the bank, in its order."""
    own = {i: law for i, scenario in enumerate(bank.scenarios) if (law := _own_law(bank, scenario, database))}
    if 0 not in own:
        raise InputError(f'{database.path}: "{bank.name}" has no controllers for the healthy aircraft. See `inspect`.')
    scaled = bank.signatures / bank.tolerance

    def borrow(index: int) -> ControlLaw:
        return replace(own[min(own, key=lambda i: np.linalg.norm(scaled[i] - scaled[index]))], borrowed=True)

    return [own.get(i) or borrow(i) for i in range(len(bank.scenarios))]


def _own_law(bank: Bank, scenario: Scenario, database: Database) -> ControlLaw | None:
    found = [database.controllers.get(scenario.controllers.get(axis, "")) for axis in AXES]
    controllers = [controller for controller in found if isinstance(controller, LinearController)]
    if scenario.trim is None or scenario.advice is None or len(controllers) < len(AXES):
        return None
    speed, altitude = scenario.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    used = np.vstack([scenario.axes[axis].patterns for axis in AXES]).any(axis=0)
    return ControlLaw(
        pilots=tuple(AxisPilot(bank, scenario, number, controller) for number, controller in enumerate(controllers)),
        trim=scenario.trim,
        speed=speed,
        airspeed=speed / true_per_equivalent(altitude),
        advice=scenario.advice,
        idle_probe=np.where(used, 0.0, bank.assumptions.probe),
        stall=_stall_pilot(
            bank, scenario, database, scenario.trim.state[af.ALPHA] + controllers[0].problem.high[af.ALPHA]
        ),
    )


def _stall_pilot(bank: Bank, scenario: Scenario, database: Database, limit: float) -> StallPilot | None:
    """With the scenario's own stall controller, or else that of another severity of the same failure."""
    family = (other for other in bank.scenarios if other.failure.family == scenario.failure.family)
    for other in scenario, *family:
        controller = database.controllers.get(other.controllers.get("stall", ""))
        if isinstance(controller, CellController):
            return StallPilot(controller, bank.airframe, float(limit), bank.dt)
    return None
