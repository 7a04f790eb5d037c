"""Choose the stored model that is nearest to the identified aircraft, without chattering."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.tuning import DEFAULT_TUNING, Selecting
from intervalq.models.errors import InputError, suggest
from intervalq.models.kernels import kernel
from intervalq.onboard.distance import Models, departure, fit, weigh, whiten

_LARGEST = 1e6  # No parameter of an aircraft comes near this.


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
        The index of the scenario in use, and `won_by` its lead when it was chosen.
    held
        An index to stay with whatever the estimate says, or None.
    flyable
        Whether the selected model has controllers of its own. Its owner keeps this up to date.
    unknown
        Whether no model has fitted for a while.
    lead
        How far the model in use is ahead of the next; negative when it is behind.
    on_design
        Whether a model that was designed in flight is in use, in place of the selected one.
    change
        The parameters, given that the model in use is the right one.
    """

    def __init__(self, bank: Bank, settings: Selecting = DEFAULT_TUNING.selecting) -> None:
        self.bank, self._settings, count = bank, settings, len(bank.parameters)
        prior = np.array([math.inf if s.same_as else settings.failure_prior for s in bank.scenarios])
        prior[0] = 0.0
        self.models = Models(
            signatures=np.array(bank.signatures.T, order="C"),
            spreads=np.array(bank.spreads.T, order="C"),
            tolerance=np.array(bank.tolerance),
            prior=prior,
            whitener=np.zeros((count, count)),
            distances=np.zeros(len(prior)),
            misfits=np.zeros(len(prior)),
        )
        self.change = np.zeros(count)
        self.selected, self.won_by, self.unknown, self.lead = 0, 0.0, False, math.inf
        self.held: int | None = None
        self.flyable = True
        self.nearest, self.least, self.misfit = 0, 0.0, 0.0
        self._ahead = self._slightly_ahead = self._unfit = self._switches = 0.0
        self._standings = np.zeros(len(prior))
        self._design: Models | None = None
        self.on_design = False

    def offer(self, signature: Floats, spread: Floats, estimate: Floats) -> None:
        """Weigh a model that was designed in flight against the selected one, from the latest `estimate` on."""
        columns = {"signatures": np.array(signature)[:, None], "spreads": np.array(spread)[:, None]}
        prior = np.array([self._settings.failure_prior])
        self._design = self.models._replace(**columns, prior=prior, distances=np.zeros(1), misfits=np.zeros(1))
        if self.on_design:  # It takes the last one's place at once, and not by way of a stored model.
            self._weigh_design(_fit_design(self._design, estimate), doubted=False)
            _condition(*self.in_use, estimate, self.change)

    def withdraw(self) -> None:
        """Go back to the stored models alone."""
        self._design, self.on_design = None, False

    @property
    def in_use(self) -> tuple[Models, int]:
        """The models that the one in use is among, and its index."""
        return (self._design, 0) if self.on_design and self._design else (self.models, self.selected)

    def rule_out(self, names: Collection[str]) -> None:
        """Act as if these failures were not in the bank."""
        self.models.prior[[i for i, name in enumerate(self.bank.names) if i and name in names]] = math.inf

    def measure(self, estimate: Floats, P: Floats) -> None:
        """Find the distances from an estimate of the parameters, whose covariance is `P`."""
        self.nearest, self.least, self.lead, self.misfit = _measure(self.models, estimate, P, self.selected)
        if self._design:
            self.least = min(self.least, _fit_design(self._design, estimate))
            self.misfit = min(self.misfit, self._design.misfits.item())

    def decide(self, estimate: Floats, sensor_lead: float = -math.inf, interval: float | None = None) -> None:
        """Switch if a rival has earned it, after `measure`. It must also make up a sensor fault's lead."""
        s, dt, doubted = self._settings, interval or self.bank.dt, sensor_lead > 0
        margin = s.margin_from_failure if self.selected else s.margin_from_health
        behind = min(-self.lead, 0.0 if doubted else margin if sensor_lead > -s.margin else math.inf)
        unfit = self.misfit > s.unknown and not doubted
        self._unfit = min(max(self._unfit + (dt if unfit else -dt), 0), s.unknown_seconds)
        self.unknown = self._unfit > 0 if self.unknown else self._unfit >= s.unknown_seconds
        slight = s.slight if self.selected else s.slight_from_health
        self._ahead = self._ahead + dt if behind > margin else 0.0
        self._slightly_ahead = self._slightly_ahead + dt if behind > slight else 0.0
        self._switches *= math.exp(-dt / s.forgetting)
        _rank(
            self.models.distances, self._standings, self.nearest, min(dt / s.standing_seconds, 1.0), s.furthest_behind
        )
        if self.held is not None:
            self.selected = self.held
        elif self._switches > s.restless:
            # Switching has not helped, so nothing fits. The model that has been least wrong of late is the safest.
            best = int(self._standings.argmin())
            if (lead := self._standings[self.selected] - self._standings[best]) > s.margin:
                self._switch(best, float(lead))
        elif behind > s.decisive or self._ahead > s.dwell or self._slightly_ahead > s.patience:
            self._switch(self.nearest, behind)
        if self._design:
            self._weigh_design(self._design.distances.item(), doubted)
        _condition(*self.in_use, estimate, self.change)

    def _weigh_design(self, distance: float, doubted: bool) -> None:
        """The stored models keep their own order, so that the bank is there to fall back on."""
        margin, ahead = self._settings.margin, self.models.distances.item(self.nearest) - distance
        if not self.flyable:
            ahead = 2 * margin + self._settings.unknown - distance  # A model with no controllers is no rival.
        if not self.on_design and ahead > margin and not doubted:
            self.on_design, self.won_by = True, ahead
        self.on_design &= ahead > -margin
        if self.on_design:
            self.lead = ahead

    def _switch(self, model: int, lead: float) -> None:
        self.selected, self.won_by, self._switches = model, lead, self._switches + 1
        self._ahead = self._slightly_ahead = 0.0


def _fit_design(design: Models, estimate: Floats) -> float:
    """Its distance. It shares the stored models' whitener, which `_measure` has brought up to date."""
    fit(design, estimate)
    design.distances[:] += design.prior
    return design.distances.item()


@kernel
def _rank(distances: Floats, standings: Floats, nearest: int, gain: float, most: float) -> None:
    least = distances[nearest]
    for m in range(len(standings)):
        behind = most if not distances[m] - least < most else distances[m] - least
        standings[m] += gain * (behind - standings[m])


@kernel
def _measure(models: Models, estimate: Floats, P: Floats, selected: int) -> tuple[int, float, float, float]:
    """The nearest model, its distance, the selected one's lead over the others, and the least misfit."""
    whiten(models, P)
    fit(models, estimate)
    distances, nearest, rival, misfit = models.distances, 0, math.inf, math.inf
    for m, prior in enumerate(models.prior):
        distances[m] += prior
        misfit = min(misfit, models.misfits[m]) if prior < math.inf else misfit
        nearest = m if distances[m] < distances[nearest] else nearest
        rival = rival if m == selected else min(rival, distances[m])
    return nearest, distances[nearest], rival - distances[selected], misfit


@kernel
def _condition(models: Models, model: int, estimate: Floats, change: Floats) -> None:
    """Write the parameters' mean, given both the estimate and the model."""
    pull, along = weigh(models, model, departure(models, model, estimate)), 0.0
    for i in range(len(change)):
        along += models.spreads[i, model] * pull[i]
    for i in range(len(change)):
        change[i] = models.signatures[i, model] + models.tolerance[i] ** 2 * pull[i] + models.spreads[i, model] * along


def select(bank: Bank, estimate: Mapping[str, float], sigma: Mapping[str, float] | None = None) -> Selection:
    """Rank a bank's models by their distance from an estimate.

    An effector's parameter is given as its effectiveness, 1 when healthy, and any other as its change from the healthy
    value. `sigma` holds the estimate's standard deviations. A parameter that is not given counts as not measured.
    """
    settings = DEFAULT_TUNING.selecting
    values, deviations = np.zeros(len(bank.parameters)), settings.unmeasured * bank.reach
    for given in estimate, sigma or {}:
        for name, value in given.items():
            if name not in bank.parameters:
                raise InputError(f'There is no parameter "{name}". {suggest(name, list(bank.parameters))}')
            if not abs(value) < _LARGEST or (given is sigma and (value < 0 or name not in estimate)):
                raise InputError(f"{name}={value}: give a finite estimate, and a deviation of zero or more for it.")
    for name, value in estimate.items():
        index = bank.parameters.index(name)
        values[index] = value - 1 if name in bank.airframe.effector_names else value
        deviations[index] = (sigma or {}).get(name, 0.0)
    selector = Selector(bank)
    selector.measure(values, np.diag(deviations**2))
    found = selector.models.distances
    ranking = (Ranked(bank.scenarios[i].name, float(found[i])) for i in np.argsort(found, kind="stable"))
    unknown = bool(selector.models.misfits.min() > settings.unknown)
    return Selection(tuple(r for r in ranking if math.isfinite(r.distance)), unknown)
