"""What the controllers of the model-free learners share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from intervalq.controllers.base import Answers, Standing
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.problems import Box


@dataclass(frozen=True)
class Inversion:
    """An upper bound fell below a lower one at `place`, so an assumption is false. `cause` names the likely one."""

    place: str
    lower: float
    upper: float
    cause: str

    def __str__(self) -> str:
        return (
            f"interval inversion at {self.place}: lower {self.lower:.6g} is above upper {self.upper:.6g}. {self.cause}"
        )


@dataclass(frozen=True, eq=False)
class Premises:
    """What is known before the first experiment: Q* lies between `least` and `most`, and its slopes are bounded.

    `slopes` has one axis for each state, which divides its range into equal regions, and a last axis with a bound for
    each state and action. They were `derived` from a model, or else given.
    """

    name: str
    states: Box
    actions: Box
    discount: float
    least: float
    most: float
    slopes: Floats
    derived: bool

    @property
    def box(self) -> Box:
        return self.states + self.actions

    @property
    def steepest(self) -> Floats:
        """The slopes that hold in every region."""
        return self.slopes.reshape(-1, self.slopes.shape[-1]).max(axis=0)


@dataclass(frozen=True, eq=False)
class SlopedController:
    """Bounds on Q* that hold if the premises do, and the policy that is greedy for their midpoint.

    It has no safe set, so no state is ever `certified`, and its policy may earn less than the lower bound. After an
    inversion it claims no bounds at all. `mean_width` and `max_width` are those of Q, in reward units.
    """

    premises: Premises
    inversions: tuple[Inversion, ...]
    mean_width: float
    max_width: float

    def __post_init__(self) -> None:
        premises = self.premises
        boxes = premises.states.well_formed() and premises.actions.well_formed()
        if not (boxes and premises.slopes.shape[-1:] == (len(premises.box),) and self._well_formed()):
            raise ValueError("its arrays do not fit one another")

    def _well_formed(self) -> bool:
        raise NotImplementedError

    def _bounds(self, points: Floats) -> Floats:
        """The lower and the upper bound on Q, for each row of a state and an action in the box."""
        raise NotImplementedError

    def _maxima(self, states: Floats) -> Floats:
        """For each state in the box: the two bounds' maxima over the actions, and then the greedy action."""
        raise NotImplementedError

    @property
    def standing(self) -> Standing:
        return Standing.BEST_EFFORT if self.inversions else Standing.CONDITIONAL

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.premises.states.names

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.premises.actions.names

    @property
    def discount(self) -> float:
        return self.premises.discount

    def _claim(self, bounds: Floats, inside: Any) -> tuple[Floats, Floats]:
        lower, upper = np.clip(bounds[:, :2], self.premises.least, self.premises.most).T
        holds = inside & (not self.inversions)
        return np.where(holds, lower, -np.inf), np.where(holds, upper, np.inf)

    def action_values(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        """Bounds on Q*, for each row of `states` and `actions`."""
        points = np.hstack([self.premises.states.rows(states), self.premises.actions.rows(actions)])
        nearest, inside = self.premises.box.admit(points)
        return self._claim(self._bounds(nearest), inside)

    def query(self, states: Floats) -> Answers:
        """Bounds on the optimal value, and the greedy action, for each row of `states`."""
        nearest, inside = self.premises.states.admit(states)
        maxima = self._maxima(nearest)
        actions = self.premises.actions.confine(maxima[:, 2:])
        return Answers(np.zeros(len(nearest), bool), *self._claim(maxima, inside), actions)

    def verify(self) -> list[str]:
        """There is no certificate to re-check. This names any inversion, from training or at 2,000 sampled points."""
        box, tolerance = self.premises.box, 1e-6 * (self.premises.most - self.premises.least)
        points = box.sample(2000)
        lower, upper = self._bounds(points).T
        crossed = [f"the bounds cross at {box.place(point)}" for point in points[~(lower <= upper + tolerance)][:1]]
        return [*map(str, self.inversions), *crossed]

    def summary(self) -> dict[str, Any]:
        """What `inspect` shows. The widths are shares of the initial interval."""
        premises = self.premises
        source = "derived from the model" if premises.derived else "assumed: a false one may go unnoticed"
        return {
            "rests_on": "nothing: the bounds inverted" if self.inversions else f"bounds on Q's slopes, {source}",
            "slopes": dict(zip(premises.box.names, premises.steepest.tolist(), strict=True)),
            "slopes_derived": premises.derived,
            "mean_width": self.mean_width / (premises.most - premises.least),
            "max_width": self.max_width / (premises.most - premises.least),
            "inversions": [str(inversion) for inversion in self.inversions],
        }
