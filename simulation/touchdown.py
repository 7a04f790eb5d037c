"""How a landing met the ground."""

import math
from typing import NamedTuple

from intervalq.models.arrays import Floats
from intervalq.models.files.units import FOOT
from intervalq.simulation.plant import TRUTH


class TouchdownLimits(NamedTuple):
    nearest: float
    furthest: float
    offset: float
    sink: float
    bank: float


# The box's distances and sink rate are those of CS-AWO 131. The other figures are assumed.
BOX = TouchdownLimits(60.0, 823.0, 15.0, 10 * FOOT, math.radians(7))
SURVIVABLE = TouchdownLimits(0.0, 1500.0, 25.0, 13 * FOOT, math.radians(10))


class Touchdown(NamedTuple):
    """The `distance` past the threshold, the centre of gravity's `offset` to the right, the `sink` and the `bank`."""

    distance: float
    offset: float
    sink: float
    bank: float

    def beyond(self, limits: TouchdownLimits) -> list[str]:
        """What is outside these limits, in words."""
        faults = {
            "short": self.distance < limits.nearest,
            "long": self.distance > limits.furthest,
            "off the centreline": abs(self.offset) > limits.offset,
            "hard": self.sink > limits.sink,
            "banked": abs(self.bank) > limits.bank,
        }
        return [fault for fault, holds in faults.items() if holds]

    def row(self) -> dict[str, float]:
        """What JSON and exports show."""
        return {
            "distance_m": self.distance,
            "offset_m": self.offset,
            "sink_mps": self.sink,
            "bank_deg": math.degrees(self.bank),
        }


def touchdown_between(above: Floats, below: Floats) -> Touchdown:
    """From the truth in the last frame above the ground, and in the first below it."""
    altitude = TRUTH.index("altitude")
    truth = above + above[altitude] / (above[altitude] - below[altitude]) * (below - above)
    at = dict(zip(TRUTH, truth.tolist(), strict=True))
    return Touchdown(at["north"], at["east"], -at["climb_rate"], at["bank"])
