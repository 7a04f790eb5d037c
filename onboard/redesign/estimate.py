"""Turn the filter's estimate into a failure that can be designed for."""

import numpy as np

from intervalq.models.airframe import Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.recovering import Redesigning
from intervalq.models.dynamics import GAINS


def settled_changes(bank: Bank, estimate: Floats, P: Floats, s: Redesigning) -> Floats | None:
    """The estimate, given that each effector which seems dead or sound is exactly so. None if it is too unsure.

    A design would otherwise steer with a jammed surface, or lean on an engine's error. The covariance `P` carries
    each such decision to the parameters that it is confounded with.
    """
    change, P = estimate.copy(), P.copy()
    for k in GAINS + np.argsort(P.diagonal()[GAINS:]):
        deviation, effector = np.sqrt(P[k, k]), bank.airframe.effectors[k - GAINS]
        if deviation > s.most_doubt and effector.role not in (Role.TRIM, Role.THRUST):
            return None
        near = max(s.sigmas * deviation, s.dead)
        if abs(change[k]) < near and deviation > s.known:
            exact = 0.0
        elif abs(change[k] + 1) < near:
            exact = -1.0
        else:
            continue
        gain = P[k] / P[k, k]
        change, P = change + gain * (exact - change[k]), P - np.outer(gain, P[k])
        change[k] = exact
    return change
