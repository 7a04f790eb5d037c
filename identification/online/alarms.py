"""Watch the innovations for a step in any one parameter or sensor.

Each watch is Page's test for a step of one size and sign. It follows how such a step would have travelled through the
filter since it began (Willsky and Jones, 1976), so it also hears a weak surface that shows only as a small echo of the
probe, which a cumulative sum of the innovations themselves would average away.
"""

from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.design.filter_model import GUSTS, PARAMETERS
from intervalq.models.kernels import kernel

KEPT_FRAMES = 50
LEAK = 0.02  # Taken from each test in each frame, so that one which has stopped learning starts afresh.


class Watches(NamedTuple):
    """Watches `2i` and `2i + 1` are for a rise and a fall: first of each sensor, and then of each parameter.

    Column `w` of `errors` is the filter's error that a step of `sizes[w]` has left. `score / information` estimates the
    step in units of that size, and `evidence` is the log-likelihood ratio of that size against no step. A watch starts
    afresh when that is negative, unless it is `kept` for some more frames.
    """

    sizes: Floats
    errors: Floats
    score: Floats
    information: Floats
    evidence: Floats
    age: Floats
    kept: Floats


def new_watches(sensor_steps: Floats, parameter_steps: Floats, states: int) -> Watches:
    """Watches for steps of these sizes. Those of the sensors are in units of their noise."""
    sizes = np.outer(np.concatenate([sensor_steps, parameter_steps]), [1, -1]).ravel()
    return Watches(sizes, np.zeros((states, len(sizes))), *np.zeros((5, len(sizes))))


def keep_sensor_watches(w: Watches, sensors: int) -> None:
    """Start the sensors' watches at an alarm's onset, unless they are on to something, and keep them running.

    The re-opened filter hides a sensor's step for a while, and a watch that then gave up would lose the onset.
    """
    idle = np.flatnonzero((w.evidence[: 2 * sensors] < 4) & (w.kept[: 2 * sensors] == 0))
    w.evidence[idle], w.kept[idle] = 0, KEPT_FRAMES


@kernel(fastmath=True)
def watch(w: Watches, F: Floats, H: Floats, K: Floats, SI: Floats, y: Floats, used: Floats) -> tuple[float, int]:
    """Take in one filter step, and return the strongest evidence that a parameter has changed, and its age."""
    sensors, count = len(y), len(w.sizes)
    errors = w.errors
    for c in range(count):
        w.kept[c] = max(w.kept[c] - 1, 0)
        if w.evidence[c] <= 0 and w.kept[c] in (0, KEPT_FRAMES - 1):
            for i in range(len(errors)):
                errors[i, c] = 0.0
            w.score[c] = w.information[c] = w.evidence[c] = w.age[c] = 0.0
            if c >= 2 * sensors:
                errors[PARAMETERS + c // 2 - sensors, c] = w.sizes[c]
    moved = np.zeros((GUSTS, count))
    _add_product(moved, F, errors, 1.0)
    for i in range(PARAMETERS):
        for c in range(count):
            errors[i, c] = moved[i, c] if i < GUSTS else F[i, i] * errors[i, c]
    echo, weighted = np.zeros((sensors, count)), np.zeros((sensors, count))
    _add_product(echo, H, errors, 1.0)
    for c in range(2 * sensors):
        echo[c // 2, c] += used[c // 2] * w.sizes[c]
    _add_product(weighted, SI, echo, 1.0)
    _add_product(errors, K, echo, -1.0)
    strongest, age = 0.0, 0
    for c in range(count):
        score = information = 0.0
        for i in range(sensors):
            score += weighted[i, c] * y[i]
            information += weighted[i, c] * echo[i, c]
        w.age[c] += 1
        w.score[c] += score
        w.information[c] += information
        w.evidence[c] += score - information / 2 - LEAK
        if c >= 2 * sensors and w.evidence[c] > 0:
            # A step much larger than the one watched for shows sooner at its own size, for a small penalty.
            evidence = max(w.evidence[c], w.score[c] ** 2 / (2 * w.information[c]) - 2.0)
            if evidence > strongest:
                strongest, age = evidence, int(w.age[c])
    return strongest, age


@kernel(fastmath=True)
def _add_product(total: Floats, left: Floats, right: Floats, sign: float) -> None:
    for i in range(len(total)):
        for k in range(len(right)):
            factor = sign * left[i, k]
            if factor != 0:
                for c in range(total.shape[1]):
                    total[i, c] += factor * right[k, c]
