"""Choose the stored model that is nearest to the identified aircraft, without chattering."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.errors import InputError, suggest
from intervalq.models.kernels import kernel
from intervalq.onboard.distance import distances, weigh, whitener

# Distances are minus twice a log-likelihood.
MARGIN = 10.0
DWELL = 0.35  # Seconds for which a rival must lead by the margin.
DECISIVE = 40.0  # A lead that needs no dwell.
PATIENCE = 4.0  # Seconds for which a slight lead must last:
SLIGHT = 2.0  # this one between two failures or back to health,
SLIGHT_FROM_HEALTH = 5.0  # and this one away from it.
FAILURE_PRIOR = 4.0  # What a failure must explain before it is as likely as health.
UNKNOWN = 45.0  # The squared misfit beyond which the aircraft is near no model.
UNKNOWN_SECONDS = 2.0


@dataclass(frozen=True)
class Ranked:
    name: str
    distance: float


@dataclass(frozen=True)
class Selection:
    """The models, nearest first. `unknown` says that even the nearest does not fit."""

    ranking: tuple[Ranked, ...]
    unknown: bool


class Selector:
    """Nearest-model switching with hysteresis.

    Attributes
    ----------
    selected
        The index of the scenario in use, and `reason` why it was chosen.
    held
        An index to stay with whatever the estimate says, or None.
    unknown
        Whether no model has fitted for a while.
    lead
        How far the selected model is ahead of the next; negative when it is behind.
    change
        The parameters, given that the selected model is the right one.
    """

    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.signatures, self.spreads = np.array(bank.signatures.T, order="C"), np.array(bank.spreads.T, order="C")
        self.tolerance = np.array(bank.tolerance)
        self._prior = np.array([math.inf if s.same_as else FAILURE_PRIOR for s in bank.scenarios])
        self._prior[0] = 0.0
        self.whitener = np.zeros((len(bank.parameters),) * 2)
        self.fits = np.zeros((2, len(bank.scenarios)))
        self.change = np.zeros(len(bank.parameters))
        self.selected, self.reason, self.unknown, self.lead = 0, "", False, math.inf
        self.held: int | None = None
        self.nearest, self.least, self.misfit = 0, 0.0, 0.0
        self._ahead = self._slightly_ahead = self._unfit = 0.0

    def rule_out(self, names: Collection[str]) -> None:
        """Act as if these failures were not in the bank."""
        self._prior[[i for i, name in enumerate(self.bank.names) if i and name in names]] = math.inf

    def measure(self, estimate: Floats, P: Floats, first: int = 0) -> None:
        """Find the distances. The parameters' covariance is the block of `P` that starts at `first`."""
        self.nearest, self.least, self.lead, self.misfit = _measure(
            estimate, P, first, self.tolerance, self.signatures, self.spreads, self._prior, self.selected,
            self.whitener, self.fits,
        )  # fmt: skip

    def decide(self, estimate: Floats, sensor_lead: float = -math.inf) -> None:
        """Switch if a rival has earned it, after `measure`. It must also make up a sensor fault's lead."""
        dt, doubted = self.bank.dt, sensor_lead > 0
        behind = min(-self.lead, 0.0 if doubted else MARGIN if sensor_lead > -MARGIN else math.inf)
        self._unfit = min(max(self._unfit + (dt if self.misfit > UNKNOWN and not doubted else -dt), 0), UNKNOWN_SECONDS)
        self.unknown = self._unfit > 0 if self.unknown else self._unfit >= UNKNOWN_SECONDS
        slight = SLIGHT if self.selected else SLIGHT_FROM_HEALTH
        self._ahead = self._ahead + dt if behind > MARGIN else 0.0
        self._slightly_ahead = self._slightly_ahead + dt if behind > slight else 0.0
        if self.held is not None:
            self.selected, self.reason = self.held, "it is held"
        elif behind > DECISIVE or self._ahead > DWELL or self._slightly_ahead > PATIENCE:
            self.selected, self.reason = self.nearest, f"it fits better by {behind:.0f}"
            self._ahead = self._slightly_ahead = 0.0
        _condition(self.whitener, estimate, self.tolerance, self.signatures, self.spreads, self.selected, self.change)


@kernel
def _measure(
    estimate: Floats, P: Floats, first: int, tolerance: Floats, signatures: Floats, spreads: Floats, prior: Floats,
    selected: int, W: Floats, fits: Floats,
) -> tuple[int, float, float, float]:  # fmt: skip
    """The nearest model, its distance, the selected one's lead over the others, and the least misfit."""
    whitener(P, first, tolerance, W)
    distances(W, estimate, signatures, spreads, fits)
    nearest, rival, misfit = 0, math.inf, math.inf
    for m in range(len(prior)):
        fits[0, m] += prior[m]
        misfit = min(misfit, fits[1, m]) if prior[m] < math.inf else misfit
        nearest = m if fits[0, m] < fits[0, nearest] else nearest
        rival = rival if m == selected else min(rival, fits[0, m])
    return nearest, fits[0, nearest], rival - fits[0, selected], misfit


@kernel
def _condition(
    W: Floats, estimate: Floats, tolerance: Floats, signatures: Floats, spreads: Floats, model: int, change: Floats
) -> None:
    spread, off = np.empty(len(W)), np.empty(len(W))
    for i in range(len(W)):
        spread[i], off[i] = spreads[i, model], estimate[i] - signatures[i, model]
    pull, along = weigh(W, spread, off), 0.0
    for i in range(len(W)):
        along += spread[i] * pull[i]
    for i in range(len(W)):
        change[i] = signatures[i, model] + tolerance[i] ** 2 * pull[i] + spread[i] * along


def select(bank: Bank, estimate: Mapping[str, float], sigma: Mapping[str, float] | None = None) -> Selection:
    """Rank a bank's models by their distance from an estimate.

    An effector's parameter is given as its effectiveness, 1 when healthy, and any other as its change from the healthy
    value. `sigma` holds the estimate's standard deviations. A parameter that is not given counts as not measured.
    """
    values, deviations = np.zeros(len(bank.parameters)), 3 * bank.reach
    for given in estimate, sigma or {}:
        for name, value in given.items():
            if name not in bank.parameters:
                raise InputError(f'There is no parameter "{name}". {suggest(name, list(bank.parameters))}')
            if not abs(value) < 1e6 or (given is sigma and (value < 0 or name not in estimate)):
                raise InputError(f"{name}={value}: give a finite estimate, and a deviation of zero or more for it.")
    for name, value in estimate.items():
        index = bank.parameters.index(name)
        values[index] = value - 1 if name in bank.airframe.effector_names else value
        deviations[index] = (sigma or {}).get(name, 0.0)
    selector = Selector(bank)
    selector.measure(values, np.diag(deviations**2))
    found = selector.fits[0]
    ranking = (Ranked(bank.scenarios[i].name, float(found[i])) for i in np.argsort(found, kind="stable"))
    return Selection(tuple(r for r in ranking if math.isfinite(r.distance)), bool(selector.fits[1].min() > UNKNOWN))
