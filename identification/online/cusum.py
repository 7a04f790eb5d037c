"""Watch the innovations for a step in any one parameter or sensor.

Each test is Page's CUSUM for a step of one size and sign. It follows how such a step would have travelled through the
filter since it began (Willsky and Jones, 1976), so it also hears a weak surface that shows only as a small echo of the
probe, which a cumulative sum of the innovations themselves would average away.
"""

from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.design.filter_model import GUSTS, MASS, PARAMETERS
from intervalq.models.design.tuning import Alarms
from intervalq.models.kernels import kernel
from intervalq.models.pinning import pinned

NONE, _SIGNS = -1, (1, -1)
# A test is of one `sensor`, or else of the parameter that is the filter's `state`. `score / information` estimates its
# step in units of `size`, and `evidence` is the log-likelihood ratio of that size against no step. It starts afresh
# when that is negative, unless it is `kept` for some more frames.
_TEST = fields("size", "score", "information", "evidence", age=np.int64, kept=np.int64, sensor=np.int64, state=np.int64)


class Cusums(NamedTuple):
    """Column `c` of `errors` is the filter's error that the step of `tests[c]` has left."""

    tests: Records
    errors: Floats


class Update(NamedTuple):
    """One step of the filter: its Jacobians, gain, innovations, their inverse covariance, and the readings used."""

    F: Floats
    H: Floats
    K: Floats
    y: Floats
    inverse: Floats
    used: Floats


def new_cusums(sensors: int, parameters: int, states: int) -> Cusums:
    """Tests for a rise and a fall of each sensor, and then of each parameter. `resize` gives them their steps."""
    tests = np.zeros(len(_SIGNS) * (sensors + parameters), _TEST)
    tests["sensor"] = np.repeat([*range(sensors), *[NONE] * parameters], len(_SIGNS))
    tests["state"] = np.repeat([*[NONE] * sensors, *range(PARAMETERS, PARAMETERS + parameters)], len(_SIGNS))
    return Cusums(tests, np.zeros((states, len(tests))))


def resize(cusums: Cusums, sensor_steps: Floats, parameter_steps: Floats) -> None:
    """Watch for steps of these sizes, from each test's next start. Those of the sensors are in units of their noise."""
    cusums.tests["size"] = np.outer([*sensor_steps, *parameter_steps], _SIGNS).ravel()


def forget(cusums: Cusums) -> None:
    """Let every test start afresh."""
    cusums.tests["evidence"] = cusums.tests["kept"] = 0


def forget_parameters(cusums: Cusums) -> None:
    cusums.tests["evidence"][cusums.tests["sensor"] == NONE] = 0


def keep_sensors(cusums: Cusums, settings: Alarms) -> None:
    """Start the sensors' tests at an alarm's onset, unless they are on to something, and keep them running.

    The re-opened filter hides a sensor's step for a while, and a test that then gave up would lose the onset.
    """
    tests = cusums.tests
    idle = (tests["sensor"] != NONE) & (tests["evidence"] < settings.busy) & (tests["kept"] == 0)
    tests["evidence"][idle], tests["kept"][idle] = 0, settings.kept_frames


@pinned
@kernel(fastmath=True)
def accumulate(cusums: Cusums, update: Update, settings: Alarms) -> tuple[float, int]:
    """Take in one filter step, and return the strongest evidence that a parameter has changed, and its age."""
    tests, errors = cusums
    for c, test in enumerate(tests):
        test.kept = max(test.kept - 1, 0)
        if test.evidence <= 0 and test.kept in (0, settings.kept_frames - 1):
            for i in range(len(errors)):
                errors[i, c] = 0.0
            test.score = test.information = test.evidence = test.age = 0
            if test.state != NONE:
                errors[test.state, c] = test.size
    moved = np.zeros((GUSTS, len(tests)))
    _add_product(moved, update.F, errors, 1.0)
    for i in range(MASS):  # The states from there on are constants.
        for c in range(len(tests)):
            errors[i, c] = moved[i, c] if i < GUSTS else update.F[i, i] * errors[i, c]
    echo, weighted = np.zeros((len(update.y), len(tests))), np.zeros((len(update.y), len(tests)))
    _add_product(echo, update.H, errors, 1.0)
    for c, test in enumerate(tests):
        if test.sensor != NONE:
            echo[test.sensor, c] += update.used[test.sensor] * test.size
    _add_product(weighted, update.inverse, echo, 1.0)
    _add_product(errors, update.K, echo, -1.0)
    scores, informations, strongest, age = np.zeros(len(tests)), np.zeros(len(tests)), 0.0, 0
    for i in range(len(update.y)):
        for c in range(len(tests)):
            scores[c] += weighted[i, c] * update.y[i]
            informations[c] += weighted[i, c] * echo[i, c]
    for c, test in enumerate(tests):
        score, information = scores[c], informations[c]
        test.age += 1
        test.score += score
        test.information += information
        test.evidence += score - information / 2 - settings.leak
        if test.state != NONE and test.evidence > 0:
            evidence = max(test.evidence, test.score**2 / (2 * test.information) - settings.size_penalty)
            if evidence > strongest:
                strongest, age = evidence, test.age
    return strongest, age


@kernel(fastmath=True)
def _add_product(total: Floats, left: Floats, right: Floats, sign: float) -> None:
    for i in range(len(total)):
        for k in range(len(right)):
            factor = sign * left[i, k]
            if factor != 0:
                for c in range(total.shape[1]):
                    total[i, c] += factor * right[k, c]
