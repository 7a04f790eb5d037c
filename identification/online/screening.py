"""Keep bad readings out of the filter, and keep track of which sensors are out and why."""

import math

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.kernels import kernel

# A sensor's health.
SOUND, MISSING, FROZEN, WRONG = range(4)
FAULTS = ("", "gives no reading", "is frozen", "disagrees with the others")

# Rows of the screen's memory.
HEALTH, LAST, REPEATS, STRIKES, AGREEMENT, RESIDUAL = range(6)

REPEATS_TO_FREEZE = 3
MOST_REPEATS = 50
FRAMES_TO_READMIT = 50
_WILD = 1e6  # In units of a sensor's noise: not a reading at all.


def new_screen(sensors: int) -> Floats:
    memory = np.zeros((6, sensors))
    memory[LAST] = np.nan
    return memory


@kernel
def screen(memory: Floats, z: Floats, expected: Floats, sigma: Floats, H: Floats, y: Floats, used: Floats) -> None:
    """Write the innovations `y`, in units of the noise. A reading that is not `used` gets none, and no row in `H`."""
    for i in range(len(y)):
        innovation = (z[i] - expected[i]) / sigma[i]
        memory[REPEATS, i] = memory[REPEATS, i] + 1 if z[i] == memory[LAST, i] else 0
        memory[LAST, i] = z[i]
        memory[STRIKES, i] *= 0.8
        health, present = memory[HEALTH, i], math.isfinite(innovation) and abs(innovation) < _WILD
        if health == WRONG:
            if present:
                memory[RESIDUAL, i] += 0.2 * (innovation**2 - memory[RESIDUAL, i])
            agrees = present and memory[REPEATS, i] == 0 and memory[RESIDUAL, i] < 3
            memory[AGREEMENT, i] = memory[AGREEMENT, i] + 1 if agrees else 0
            health = SOUND if memory[AGREEMENT, i] >= FRAMES_TO_READMIT else WRONG
        elif not present:
            health = MISSING
        elif memory[REPEATS, i] < REPEATS_TO_FREEZE:
            health = SOUND
        elif abs(innovation) > 3 or memory[REPEATS, i] >= MOST_REPEATS:
            # A coarse sensor may repeat itself in calm flight. It is frozen once the aircraft has moved on without it.
            health = FROZEN
        memory[HEALTH, i] = health
        used[i] = health == SOUND and memory[REPEATS, i] == 0
        y[i] = innovation if used[i] else 0.0
        if not used[i]:
            for j in range(H.shape[1]):
                H[i, j] = 0.0
