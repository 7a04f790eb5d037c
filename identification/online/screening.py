"""Keep bad readings out of the filter, and keep track of which sensors are out and why."""

import math

import numpy as np

from intervalq.models.arrays import Flags, Floats, Records, fields
from intervalq.models.design.filter_model import Sight
from intervalq.models.design.tuning import Screening
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned

ABSENT, SOUND, MISSING, FROZEN, WRONG = range(5)  # A sensor's health. Those past `SOUND` are faults.
_SENSOR = fields("last", "strikes", "residual", health=np.int64, repeats=np.int64, agreements=np.int64)


def new_screen(fitted: Flags) -> Records:
    records = np.zeros(len(fitted), _SENSOR)
    records["last"], records["health"] = np.nan, np.where(fitted, SOUND, ABSENT)
    return records


@pinned
@in_place
def screen(sensors: Records, settings: Screening, z: Floats, sight: Sight, y: Floats, used: Floats) -> None:
    """Write the innovations `y`, in units of the noise. A reading that is not `used` gets none, and no row in `H`."""
    for i in range(len(sensors)):
        sensor, innovation = sensors[i], (z[i] - sight.expected[i]) / sight.sigma[i]
        sensor.repeats = sensor.repeats + 1 if z[i] == sensor.last else 0
        sensor.last = z[i]
        sensor.strikes *= settings.strike_fading
        present = math.isfinite(innovation) and abs(innovation) < settings.wild
        if sensor.health == ABSENT:
            pass
        elif sensor.health == WRONG:
            if present:
                sensor.residual += settings.residual_gain * (innovation**2 - sensor.residual)
            agrees = present and sensor.repeats == 0 and sensor.residual < settings.agreeing
            sensor.agreements = sensor.agreements + 1 if agrees else 0
            sensor.health = SOUND if sensor.agreements >= settings.frames_to_readmit else WRONG
        elif not present:
            sensor.health = MISSING
        elif sensor.repeats < settings.repeats_to_suspect:
            sensor.health = SOUND
        elif abs(innovation) > settings.moved_on or sensor.repeats >= settings.repeats_to_freeze:
            # A coarse sensor may repeat itself in calm flight. It is frozen once the aircraft has moved on without it.
            sensor.health = FROZEN
        used[i] = sensor.health == SOUND and sensor.repeats == 0
        y[i] = innovation if used[i] else 0.0
        if not used[i]:
            for j in range(sight.H.shape[1]):
                sight.H[i, j] = 0.0
