"""What every kind of controller offers, whichever learner made it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from intervalq.models.arrays import Flags, Floats


class Standing(StrEnum):
    """What a controller's guarantee rests on, the strongest first."""

    CERTIFIED = "certified"
    STATISTICAL = "statistical"
    CONDITIONAL = "conditional"
    BEST_EFFORT = "best effort"


class Stop(StrEnum):
    """Why training stopped."""

    TIME = "time budget"
    EXPERIMENTS = "experiment budget"
    TARGET = "target reached"
    CONVERGED = "converged"
    SIZE = "size limit"
    INVERTED = "the bounds inverted, so an assumption is false"
    DIVERGED = "the weights diverged: change the basis, or learn with a policy nearer the greedy one"


@dataclass(frozen=True, eq=False)
class Answers:
    """One row for each state that was asked about.

    `lower` and `upper` bound the optimal value, and are infinite where there is no bound. `certified` is true only
    where the controller's standing is certified and the state is in its certified set. Under a problem's noise,
    `expected_lower` and `expected_upper` enclose the expected return of the policy, and that of the best one.
    """

    certified: Flags
    lower: Floats
    upper: Floats
    actions: Floats
    expected_lower: Floats | None = None
    expected_upper: Floats | None = None


class Controller(Protocol):
    """A frozen dataclass of arrays, numbers and text, so that the database can store it as it is."""

    @property
    def standing(self) -> Standing: ...

    @property
    def state_names(self) -> tuple[str, ...]: ...

    @property
    def action_names(self) -> tuple[str, ...]: ...

    def query(self, states: Floats) -> Answers:
        """Bounds and actions for unrelated states, one in each row."""

    def verify(self) -> list[str]:
        """Re-check the certificate from the stored arrays, and name each inequality that fails."""

    def summary(self) -> dict[str, Any]:
        """What `inspect` shows: plain numbers, text, lists and dictionaries."""


def merit(controller: Controller) -> tuple[float, ...]:
    """What orders two controllers of one kind for one problem, the better one last.

    The standing counts first. Then comes the share of the states that it covers, over 1 plus its relative width. Sets
    too small to be sampled all have a share of zero, so the longer training, or else the narrower bounds, breaks a tie.
    """
    summary, rank = controller.summary(), list(Standing).index(controller.standing)
    width = summary["mean_width"]
    return -rank, summary["coverage"] / (1 + width), summary.get("experiments", 0), -width
