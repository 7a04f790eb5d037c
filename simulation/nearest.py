"""Which stored model is the right one for a true aircraft."""

import numpy as np

from intervalq.models.airframe import Airframe
from intervalq.models.design.bank import Bank
from intervalq.models.design.signature import signature
from intervalq.models.failures import Failure, damage

TIE_RATIO = 1.5


def right_models(bank: Bank, healthy: Airframe, failure: Failure) -> tuple[str, ...]:
    """The stored model nearest to `healthy` with `failure`, and then those that tie with it.

    Distance is Euclidean between signatures, in units of the bank's tolerance, so it owes nothing to the filter. The
    healthy aircraft's own errors are taken out. A model ties if it is at most `TIE_RATIO` times as far as the nearest:
    between two neighbours in a sweep, either is right in the middle fifth.
    """
    near = next((s.trim for s in bank.scenarios if s.failure.family == failure.family and s.trim), bank.trim)
    candidates = [i for i, scenario in enumerate(bank.scenarios) if not scenario.same_as]
    for _ in range(2):  # A signature depends a little on where it is taken: at the nearest model's trim.
        true = signature(healthy, damage(healthy, failure), near)
        away = np.linalg.norm((bank.signatures[candidates] - true) / bank.tolerance, axis=1)
        near = bank.scenarios[candidates[away.argmin()]].trim or bank.trim
    return tuple(bank.scenarios[candidates[i]].name for i in np.argsort(away) if away[i] <= TIE_RATIO * away.min())
