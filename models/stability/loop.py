"""What an aircraft's axis is really flown through, which its stability margins count and its design model does not."""

from dataclasses import dataclass

from intervalq.models.arrays import Floats, Integers
from intervalq.models.design.bank import RequiredMargins


@dataclass(frozen=True, eq=False)
class FlownLoop:
    """The filter, the set point, the actuators and the latency about a problem, in that problem's units.

    Attributes
    ----------
    model
        The continuous `[A B]` of the filter's states, for the channels' positions. The motions come first, then the
        gusts and such slow states as the parameters and the biases.
    correction
        At each sample the filter moves its estimate by this times its error in those states and in the positions.
    told
        The motions that the law is told, for each unit of the estimate. A slow aircraft's hold a share of the gusts.
    allowance, retrim, smoothing
        The accelerations that the set point allows for, for each unit of the estimate, and how its state and its
        action move with those. It takes them up over `smoothing` frames.
    orders, lags, engine_delay
        A channel with one state in the problem is a surface with one lag. Any other has two, and the engines' delay.
    required
        The margins that synthesis aims for, if any.
    """

    model: Floats
    correction: Floats
    told: Floats
    allowance: Floats
    retrim: Floats
    smoothing: float
    orders: Integers
    lags: Floats
    engine_delay: float
    latency: float
    required: RequiredMargins | None
