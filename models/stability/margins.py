"""The gain, phase, delay and disk margins of a law, with the loop broken at one actuator and the others closed.

They are read from that loop's complementary sensitivity `T = L / (1 + L)`. It comes from the closed loop, so it has no
peak at an undamped mode of the aircraft, and needs no count of encirclements where the aircraft is unstable. The loop
times a factor `k` has a pole on the unit circle where `T = 1 / (1 - k)`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from intervalq.models.arrays import Floats, Phasors
from intervalq.models.design.bank import RequiredMargins
from intervalq.models.problem import LinearProblem
from intervalq.models.stability.state_space import OpenLoop, Responder, open_loop

FLOWN, DESIGN = "flown", "design"
TUBE, LINEAR = "tube", "linear"  # The laws that fly: the tube's gain, and the best effort away from the limits.
_PER_DECADE = 50
_RESONANT = 0.2  # A pole with less damping than this gets frequencies of its own.
_LARGEST_GAIN = 1e4  # A factor beyond this, either way, counts as no limit.


@dataclass(frozen=True)
class LoopMargins:
    """How far one loop may change before it is unstable. A margin with no limit is infinite.

    The gain may rise by `gain_up_db` or fall by `gain_down_db`. The phase may move by `phase_deg` either way, which is
    least at `crossover_rps`. `delay_s` is beyond the declared latency. `disk` is the balanced disk margin, by which
    gain and phase may change together. All are 0 if the loop is unstable as it is.
    """

    gain_up_db: float
    gain_down_db: float
    phase_deg: float
    crossover_rps: float
    delay_s: float
    disk: float

    @property
    def gain_db(self) -> float:
        return min(self.gain_up_db, self.gain_down_db)

    def missing(self, required: RequiredMargins) -> dict[str, float]:
        """The share that is missing of each required margin that this loop does not have."""
        pairs = {
            "gain": (self.gain_db, 20 * math.log10(required.gain)),
            "phase": (self.phase_deg, math.degrees(required.phase)),
            "delay": (self.delay_s, required.delay),
        }
        return {name: 1 - has / needs if has else 1.0 for name, (has, needs) in pairs.items() if has < needs or not has}


LawMargins = dict[str, dict[str, LoopMargins]]
"""By the loop's name, and then by the actuator's."""
UNSTABLE = LoopMargins(0.0, 0.0, 0.0, math.nan, 0.0, 0.0)


def frequencies(poles: Phasors, per_decade: int = _PER_DECADE) -> Floats:
    """Angles from 0 to pi that resolve the response of a stable system with these poles."""
    roots = np.log(poles[abs(poles) > 0.5])
    decades = math.ceil(math.log10(30 * math.pi / abs(roots).min(initial=1.0)))
    sharp = roots[-roots.real < _RESONANT * roots.imag][:, None]
    peaks = sharp.imag + sharp.real * np.tan(np.linspace(-1.4, 1.4, per_decade // 2))
    spread = math.pi * np.logspace(-decades, 0, decades * per_decade + 1)
    return np.unique(np.concatenate([[0.0], spread, peaks.ravel()]).clip(0, math.pi))


class Stability:
    """The loops of a problem, in which to try laws: the `FLOWN` one if it has a `loop`, and the `DESIGN` model's.

    A tube's gain is tried about a nominal state, which the `nominal_gain` steers.
    """

    def __init__(self, problem: LinearProblem, nominal_gain: Floats | None = None) -> None:
        self.dt, self.actuators, self.required = problem.dt, problem.actions.names, None
        self.loops = {DESIGN: open_loop(replace(problem, loop=None))}
        if loop := problem.loop:
            self.loops, self.required = {FLOWN: open_loop(problem, nominal_gain), **self.loops}, loop.required
            self.actuators = tuple(problem.names[len(loop.allowance) + i] for i in loop.orders.cumsum() - loop.orders)

    def margins(self, gain: Floats) -> LawMargins:
        """The margins of the law `u = gain x`."""
        return {
            name: dict(zip(self.actuators, _at_each_actuator(loop, gain, self.dt), strict=True))
            for name, loop in self.loops.items()
        }

    def shortfall(self, gain: Floats) -> Floats:
        """For each actuator, the shares of its required margins that are missing, summed. It is 0 if none is."""
        assert self.required is not None
        loops = self.margins(gain).values()
        return np.sum([[sum(each.missing(self.required).values()) for each in loop.values()] for loop in loops], axis=0)


def _at_each_actuator(loop: OpenLoop, gain: Floats, dt: float) -> list[LoopMargins]:
    A, B, C = loop.broken(gain)
    closed = Responder(A + B @ C, B, -C)
    if abs(closed.poles).max() >= 1:
        return [UNSTABLE] * len(gain)
    angles = frequencies(closed.poles)
    T = closed.at(angles).diagonal(axis1=1, axis2=2)
    # A sample at each crossover that this grid suggests leaves a far smaller error to the interpolation.
    more = np.concatenate([_crossings(angles, each, each.real - 0.5)[0] for each in T.T])
    angles, order = np.unique(np.append(angles, more), return_index=True)
    return [_read(angles, each, dt) for each in np.vstack([T, closed.at(more).diagonal(axis1=1, axis2=2)])[order].T]


def _crossings(angles: Floats, T: Phasors, level: Floats) -> tuple[Floats, Phasors]:
    """The angles at which `level` changes its sign, and `T` there."""
    i = np.flatnonzero((level[:-1] < 0) != (level[1:] < 0))
    share = level[i] / (level[i] - level[i + 1])
    return angles[i] + share * (angles[i + 1] - angles[i]), T[i] + share * (T[i + 1] - T[i])


def _read(angles: Floats, T: Phasors, dt: float) -> LoopMargins:
    real = np.append(_crossings(angles[1:-1], T[1:-1], T[1:-1].imag)[1].real, T[[0, -1]].real)
    factors = 1 - 1 / real[(real < -1 / _LARGEST_GAIN) | (real > 1 + 1 / _LARGEST_GAIN)]
    decibels = 20 * np.log10(factors)
    at, crossing = _crossings(angles, T, T.real - 0.5)
    lags = -np.angle(1 - 1 / crossing)
    return LoopMargins(
        gain_up_db=float(decibels[decibels > 0].min(initial=np.inf)),
        gain_down_db=float(-decibels[decibels < 0].max(initial=-np.inf)),
        phase_deg=math.degrees(abs(lags).min(initial=np.inf)),
        crossover_rps=float(at[abs(lags).argmin()] / dt) if len(at) else math.nan,
        delay_s=float((lags % (2 * np.pi) / at).min(initial=np.inf) * dt),
        disk=float(1 / abs(T - 0.5).max()),
    )
