"""The loops on height and on offset from the centreline, which move a stored controller's set point.

Each is designed for the controller that it commands. Away from its limits that controller is its linear law, so the
two together are a linear system with the set point's moves as its inputs, and the outer loop is that system's optimal
regulator. An aircraft that answers slowly, as it does to thrust alone, thus gets a loop of its own pace.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are, solve_discrete_lyapunov

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.approaching import Approaching
from intervalq.models.wind import LINEAR_GUSTS, first_order_lengths
from intervalq.onboard.axis import AxisPilot

_FADING = 0.9999  # A slight discount, so that a motion which nothing can steer does not leave the design unsolved.
_MOST_GROWTH = 4.0


class OuterLoop(NamedTuple):
    """Each input is minus the sum of its row of these gains, times their errors. It `moves` the set point.

    `state` is on the controller's state and `inputs` on the inputs, both a frame old, since guidance runs before the
    controller, and `motions` is on the aircraft's motions' change since then. `place` and `rate` are on the error in
    position and on its rate. `ahead[k, j]` is on the known push `k` that comes `j` frames from now. The error in
    position settles in about `lag` seconds. If the last input falls short by one, the first best adds `makes_up`.
    """

    moves: Floats
    state: Floats
    inputs: Floats
    motions: Floats
    gusts: Floats
    place: Floats
    rate: Floats
    ahead: Floats
    lag: float
    makes_up: float


class _Closed:
    """`x+ = F x + G inputs` under the controller, whose set point each input moves by a column of `pairs`.

    The state ends with the gusts, whose deviation is `gust`.
    """

    def __init__(
        self, pilot: AxisPilot, pairs: Floats, efforts: Floats | float, speed: float, gust: float, s: Approaching
    ) -> None:
        problem, K, self._motions = pilot.policy.controller.problem, pilot.linear_law, pilot.motions
        self._n = n = len(problem.A)
        self._moves, feed, self.dt = pairs, pairs[n:] - K @ pairs[:n], problem.dt
        lengths = first_order_lengths(math.inf, s.gust_height)[:LINEAR_GUSTS]
        self.F = block_diag(problem.A + problem.B @ K, np.diag(np.exp(-self.dt * speed / lengths)))
        self.F[:n, n:], self._G = pilot.by_gust, problem.B @ feed
        self._fresh, self._settings = gust**2 * (1 - self.F.diagonal()[n:] ** 2), s
        # Only the actuators' part of the controller's cost counts: the motions are the outer loop's to choose.
        actuators = slice(len(self._motions), len(pairs))
        self._C, self._D = np.vstack([np.eye(n), K])[actuators], np.vstack([0 * pairs[:n], feed])[actuators]
        self._weights = (efforts**2 * problem.weight)[actuators]
        self._sizes = (problem.high - problem.low)[actuators] / 2

    def row(self, **motions: float) -> Floats:
        """A sum of motions, as a row for the state."""
        row = np.zeros(len(self.F))
        row[[self._motions.index(name) for name in motions]] = list(motions.values())
        return row

    def over_a_frame(self, row: Floats) -> Floats:
        """That sum's integral over a frame."""
        return self.dt * (row + row @ self.F) / 2

    def regulator(self, F: Floats, errors: Floats, units: Floats, pushes: Floats, preview: float) -> OuterLoop:
        """For a system `F` that extends this one by the position's rate, if it needs that, and then by the position.

        A column of `pushes` is what one disturbance adds to the state. Those are known `preview` seconds ahead.
        """
        n, more = self._n, len(F) - self._n
        G, C = np.pad(self._G, ((0, more), (0, 0))), np.pad(self._C, ((0, 0), (0, more)))
        s, D, weights = self._settings, self._D, self._weights
        shaken = np.diag(np.pad(self._fresh, (n, more - LINEAR_GUSTS)))
        # The loop is linear only within the actuators' limits, so one that the gusts would use too much costs more.
        for _ in range(s.usage_passes):
            Q, R, N = C.T * weights @ C + errors.T @ errors, D.T * weights @ D + np.diag(units**-2), C.T * weights @ D
            P = solve_discrete_are(_FADING * F, _FADING * G, Q, R, s=N)
            scale = np.linalg.inv(R + G.T @ P @ G)
            gain = scale @ (G.T @ P @ F + N.T)
            used, spread = C - D @ gain, solve_discrete_lyapunov(_FADING * (F - G @ gain), shaken)
            excess = ((used @ spread) * used).sum(axis=1) / (s.usage * self._sizes) ** 2
            if excess.max() <= 1:
                break
            weights = weights * np.clip(excess, 1, _MOST_GROWTH) ** 2
        steered, pushed, ahead = F - G @ gain, P @ np.pad(pushes, ((0, more), (0, 0))), []
        for _ in range(math.ceil(preview / self.dt) + 1):
            ahead.append(scale @ G.T @ pushed)
            pushed = steered.T @ pushed
        m, gusts = len(self._motions), slice(n, len(self.F))
        carried = gain[:, m:n] @ self.F[m:n]
        carried[:, :m] += gain[:, :m]
        return OuterLoop(
            moves=self._moves,
            state=carried[:, :n],
            inputs=gain[:, m:n] @ self._G[m:],
            motions=gain[:, :m] @ np.eye(af.MOTIONS)[[af.STATE_NAMES.index(name) for name in self._motions]],
            gusts=gain[:, gusts] + carried[:, gusts],
            place=gain[:, -1],
            rate=gain[:, gusts.stop : -1].sum(axis=1),
            ahead=np.array(ahead).transpose(2, 0, 1).copy(),
            lag=self.dt * float(np.linalg.inv(np.eye(len(F)) - _FADING * steered)[-1, -1]),
            makes_up=float(-scale[0, -1] / scale[-1, -1]),
        )


def height_loop(pilot: AxisPilot, trim: Floats, ground: dict[str, float], gust: float, s: Approaching) -> OuterLoop:
    """For an aircraft near the state `trim`. Its inputs lean the set point in pitch, if a surface can, and in thrust.

    Its pushes are a rise of the planned path, a rise of the headwind, and the accelerations of the `ground`.
    """
    speed, per_path = float(trim[af.SPEED]), pilot.pair_per_goal("path")
    pitched, faster = np.eye(len(per_path))[[pilot.motions.index("pitch"), pilot.motions.index("speed")]]
    leans, units = np.column_stack([pitched * (not pilot.by_thrust), pilot.of_engines]), np.array(s.leans)
    # What pitches the aircraft is weak, and must be kept from its stops. Engines that only hold the speed may work.
    efforts = np.where(pilot.of_engines, s.effort_by_thrust if pilot.by_thrust else s.thrust_effort, s.pitch_effort)
    usage = s.usage_by_thrust if pilot.by_thrust else s.pitch_usage
    closed = _Closed(pilot, leans, efforts, speed, gust, s._replace(usage=usage))
    climb, none = closed.row(pitch=speed, alpha=-speed), closed.row()
    F = np.block([[closed.F, none[:, None]], [closed.over_a_frame(climb), 1.0]])
    errors = np.vstack([none, climb / s.sink_unit, closed.row(speed=1 / s.speed_unit)])
    errors = np.column_stack([errors, np.eye(len(errors), 1) / s.height_unit])
    n = len(pilot.state)
    pushes = np.column_stack([-per_path[:n], faster[:n], closed.dt * closed.row(**ground)[:n]])
    return closed.regulator(F, errors, units, pushes, s.preview_seconds)


def offset_loop(pilot: AxisPilot, trim: Floats, gust: float, s: Approaching) -> OuterLoop:
    """Its input is the goal for the bank. The sideways velocity changes with the sideslip and with the heading."""
    speed, alpha = trim[[af.SPEED, af.ALPHA]].tolist()
    efforts = np.where(pilot.of_engines, s.split_effort, s.roll_effort)
    closed = _Closed(pilot, pilot.pair_per_goal("bank")[:, None], efforts, speed, gust, s)
    slip, turn = closed.row(beta=speed), closed.row(r=speed * math.cos(alpha), p=-speed * math.sin(alpha))
    gained = slip @ closed.F - slip + closed.over_a_frame(turn)
    F = np.block([[closed.F, np.zeros((len(slip), 2))], [gained, 1.0, 0.0], [closed.dt * gained / 2, closed.dt, 1.0]])
    errors = block_diag(closed.row(bank=1 / s.roll_unit), 1 / s.drift_unit, 1 / s.offset_unit)
    return closed.regulator(F, errors, np.array([s.bank_unit]), np.zeros((len(pilot.state), 0)), 0.0)
