"""Travel that a certificate leaves unused, for the commands that need it.

A controller counts only on its own share of the engines, and leaves the trim surface where its trim has it. Where a
set point nears the end of its range, the datum that the commands are measured from follows it.
"""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.design.bank import LATERAL, LONGITUDINAL, Scenario
from intervalq.models.design.tuning import Steering
from intervalq.models.kernels import in_place
from intervalq.models.problem import LinearProblem

# One way to move the datum. It follows one `entry` of the set point, whose range is `low` to `high`, by `gain` for
# each unit of that, from `least` to `most`, at up to `rate`. `moved` is how far it has gone.
_FOLLOWER = fields("low", "high", "gain", "least", "most", "rate", "moved", entry=np.int64)
_HOMING = 0.01  # In radians, or in shares of full thrust.


class Datum:
    """`commands` is the trim's, with what the followers have added."""

    def __init__(self, airframe: Airframe, scenario: Scenario, problem: LinearProblem, settings: Steering) -> None:
        assert scenario.trim is not None
        axis, self._trim, self._settings = scenario.axes[LONGITUDINAL], np.array(scenario.trim.commands), settings
        first = axis.slots[axis.motions : -1]
        (low, high), rows, patterns = airframe.travel, [], []
        steers = scenario.axes[LATERAL].orders[-1] > 1 or not (axis.orders == 1).any()
        used = scenario.used
        authorities = [e.authority for e in airframe.effectors[: airframe.surface_count]]
        pitching = airframe.derivatives(airframe.alpha)[af.PITCHING, af.BY_SURFACE :] * authorities
        for j, (pattern, slot) in enumerate(zip(axis.patterns, first, strict=True)):
            ends, entry, served = (problem.states.low[slot], problem.states.high[slot]), axis.motions + j, pattern != 0
            if axis.orders[j] > 1:
                working = served & [abs(e.authority) > 0 for e in airframe.effectors]
                room, mean = steers * settings.steering_room, self._trim[working].mean()
                least, most = low[working].mean() + room - mean - ends[0], high[working].mean() - room - mean - ends[1]
                rows.append((*ends, 1.0, min(least, 0.0), max(most, 0.0), np.inf, 0.0, entry))
                patterns.append(pattern)
                continue
            for e, trimmer in enumerate(airframe.effectors):
                if (
                    trimmer.role is Role.TRIM
                    and trimmer.authority > 0
                    and not used[e]
                    and pitching @ pattern[: len(pitching)]
                ):
                    gain = pitching @ pattern[: len(pitching)] / pitching[e]
                    rows.append(
                        (*ends, gain, low[e] - self._trim[e], high[e] - self._trim[e], trimmer.rate, 0.0, entry)
                    )
                    patterns.append(np.eye(len(used))[e])
        self._followers, self._patterns = np.array(rows, _FOLLOWER), np.reshape(patterns, (len(rows), len(used)))
        self.commands = self._trim.copy()

    def engage(self) -> None:
        self._followers["moved"], self.commands[:] = 0, self._trim

    def follow(self, point: Floats, dt: float) -> bool:
        """Follow the longitudinal set `point` for `dt`, and say whether the datum is away from the trim."""
        s = self._settings
        return _follow(self._followers, self._patterns, point, s.follow_from, dt / s.follow_seconds, dt, self.commands)


@in_place
def _follow(
    followers: Records, patterns: Floats, point: Floats, start: float, share: float, dt: float, commands: Floats
) -> bool:
    away = False
    for f in range(len(followers)):
        follower = followers[f]
        # It wants what the set point has beyond the start of its range's ends, counting what it has taken over.
        total = point[follower.entry] + follower.moved / follower.gain
        wanted = follower.gain * (total - min(max(total, start * follower.low), start * follower.high))
        gap = min(max(wanted, follower.least), follower.most) - follower.moved
        # Its way home has a least speed, so that it gets there.
        step = gap * share if wanted != 0 else math.copysign(min(abs(gap), share * (abs(gap) + _HOMING)), gap)
        step = min(max(step, -follower.rate * dt), follower.rate * dt)
        follower.moved += step
        away |= follower.moved != 0
        for e in range(len(commands)):
            commands[e] += step * patterns[f, e]
    return away
