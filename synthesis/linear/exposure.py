"""How near a tube's gain comes to losing a required stability margin, smoothly enough for a descent.

With `T` a loop's complementary sensitivity, the gain and phase margins hold if `T` keeps within an ellipse about 1/2:
its ends are where the required changes of gain would close the loop, and its top and bottom where those of phase would.
The delay margin holds if `|T| |1 - exp(-i w delay)| < 1`. Both suffice, and ask a little more than is needed.
"""

import math
from collections.abc import Callable

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.stability.margins import Stability, frequencies
from intervalq.models.stability.state_space import Responder

Penalty = Callable[[Floats], tuple[float, Floats]]
"""A value for each gain, and its gradient."""

_PER_DECADE = 14
_AIM = 0.97  # The share of each bound from which the penalty starts, so that a finite weight keeps within the bound.


class Exposure:
    """A penalty on changes to a `gain`, which means something only if the loops are `stable` with it."""

    def __init__(self, stability: Stability, gain: Floats) -> None:
        required, (m, n), parts, angles = stability.required, gain.shape, [], []
        assert required is not None
        self.stable = True
        for loop in stability.loops.values():
            A, B, C = loop.broken(gain)
            # From additions to the action and to the applied commands, to the given state and to the commands.
            inputs = np.hstack([loop.by_action + B @ loop.direct, B])
            closed = Responder(A + B @ C, inputs, np.vstack([loop.given, C]))
            self.stable &= bool(abs(closed.poles).max() < 1)
            angles.append(frequencies(closed.poles, _PER_DECADE))
            parts.append(closed.at(angles[-1]))
            parts[-1][:, n:, :m] += loop.direct
        self._state, self._command = np.split(np.concatenate(parts), [n], axis=1)
        self._by_gain, self._by_phase = 2 * (required.gain - 1) / (required.gain + 1), 2 * math.tan(required.phase / 2)
        turned = np.minimum(np.concatenate(angles) * required.delay / stability.dt, np.pi)
        self._by_delay = 2 * np.sin(turned / 2)[:, None]

    def penalty(self, change: Floats) -> tuple[float, Floats]:
        """The sum over the frequencies of the squared logarithm of each bound's excess, and its gradient."""
        m = len(change)
        fed = change @ self._state
        through = np.linalg.inv(np.eye(m) - fed[..., :m])
        added = through @ fed[..., m:]
        left, right = self._command[..., :m] @ through, self._state[..., m:] + self._state[..., :m] @ added
        T = -(self._command[..., m:] + self._command[..., :m] @ added).diagonal(axis1=1, axis2=2)
        total, by_T = 0.0, np.zeros_like(T)
        for centre, wide, tall in (0.5, self._by_gain, self._by_phase), (0.0, self._by_delay, self._by_delay):
            x, y = wide * (T.real - centre), tall * T.imag
            squared = np.maximum(x**2 + y**2, _AIM**2)
            excess = np.log(squared / _AIM**2) / 2
            total += float((excess**2).sum())
            by_T += 2 * excess / squared * (wide * x - 1j * tall * y)
        return total, -np.einsum("wia,wbi->ab", by_T[..., None] * left, right).real


class Requirement:
    """A problem's required margins, for tube gains in natural `units` about a nominal state that `linear` steers."""

    def __init__(self, problem: LinearProblem, units: Floats, linear: Floats) -> None:
        states, actions, _ = np.split(units, np.cumsum(problem.B.shape))
        self._scale = actions[:, None] / states
        self._stability = Stability(problem, self._scale * linear)

    def shortfall(self, gain: Floats) -> float:
        """The shares of the required margins that are missing, summed over the loops."""
        return float(self._stability.shortfall(self._scale * gain).sum())

    def penalty(self, near: Floats, weight: float) -> Penalty | None:
        """For gains `near` this one, or None if it leaves a loop unstable."""
        exposure = Exposure(self._stability, self._scale * near)

        def weighted(gain: Floats) -> tuple[float, Floats]:
            value, gradient = exposure.penalty(self._scale * (gain - near))
            return weight * value, weight * self._scale * gradient

        return weighted if exposure.stable else None
