"""Where one axis is and where it is going: its state about the trim, and its set point.

A *point* holds the axis's motions and then its channels. A *pair* holds the design model's state and then its action.
"""

from typing import NamedTuple

import numpy as np

from intervalq.identification.online.belief import Belief
from intervalq.models.airframe import MOTIONS, PITCH
from intervalq.models.arrays import Floats, Integers, Phasors, Record, Records, fields
from intervalq.models.design.airmass import turning_rates
from intervalq.models.design.bank import Goals
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.setpoint import PATH_GOAL, Flying, Steady, aim, unmodelled
from intervalq.models.kernels import in_place, kernel
from intervalq.models.pinning import pinned
from intervalq.models.problem import MAX_ACTIONS, MAX_STATES
from intervalq.models.wind import ALL_GUSTS
from intervalq.onboard.probe import Probe

_VECTORS = (
    "now",  # The present point,
    "state",  # and the design model's state there.
    "point",  # The set point, which the goals ask for,
    "pair",  # and its pair.
    "offset",  # The smoothed accelerations that the linear model misses at the set point,
    "coupled",  # the same unsmoothed, and with the other axis's noise,
    "missed",  # and what it misses at the present point.
    "probe",  # The pair that the probe causes at its full level.
    "move",  # How far this step has moved the set point's pair and its probe's.
    "given",  # The state, less the set point's pair and its probe's.
)
# `level` is the probe's. A `fresh` course has just taken over.
COURSE = fields("level", fresh=bool, **dict.fromkeys(_VECTORS, (MAX_STATES + MAX_ACTIONS,)))


class Wiring(NamedTuple):
    """`reader` takes the effectors' departures from `trim` to the channels, and `slots` are the channels' first states.

    `dynamics` is the design model's `[A B]`, and `phasors` are its pair's response to each effector's probe.
    `tremor` is what the noise has added to the other axis's motions, and then to the effectors.
    An axis `can_trade` speed for path if it has a surface to pitch with.
    """

    trim: Floats
    reader: Floats
    slots: Integers
    dynamics: Floats
    phasors: Phasors
    tremor: Floats
    dt: float
    smoothing_frames: float
    first_passes: int
    can_trade: bool


@in_place
def _locate(c: Record, wiring: Wiring, s: Steady, belief: Belief) -> None:
    """Bring the present point and the design model's state up to date."""
    actuators, m, n = belief.actuators, len(s.rows), len(wiring.dynamics)
    for i in range(m):
        c.state[i] = c.now[i] = belief.x[s.rows[i]] - s.trim_state[s.rows[i]]
    for j in range(len(wiring.reader)):
        start, end = wiring.slots[j], wiring.slots[j + 1]
        command = position = spool = 0.0
        for e in range(len(wiring.trim)):
            command += wiring.reader[j, e] * (actuators.commands[0, e] - wiring.trim[e])
            position += wiring.reader[j, e] * (actuators.state[e].position - wiring.trim[e])
            spool += wiring.reader[j, e] * (actuators.state[e].spool - wiring.trim[e])
        for i in range(start, end):
            if i == end - 1 and (i == start or (c.fresh and i > start + 1)):
                c.state[i] = command  # A surface, or an engine's delay.
            elif c.fresh:
                c.state[i] = position if i == start else spool
            else:
                # The engines' design states follow the design model, and what the real ones do differently is mismatch.
                following = wiring.dynamics[i, n + j] * command
                for later in range(i, end):
                    following += wiring.dynamics[i, later] * c.state[later]
                c.state[i] = following
        c.now[m + j] = c.state[start]


@in_place
def _trade(s: Steady, offset: Floats, goals: Goals, target: Floats) -> None:
    """Pitch to the path that the thrust cannot hold. That is steady but for the speed, which is left to change."""
    for g, output in enumerate(s.outputs):
        if output == PATH_GOAL:
            short = goals.path - offset[len(s.rows) + g]
            for i in range(len(target)):
                short -= s.sums[g, i] * target[i]
            for i, row in enumerate(s.rows):
                target[i] += goals.trade * short * (row == PITCH)


@pinned
@kernel
def propose(c: Record, wiring: Wiring, s: Steady, belief: Belief, goals: Goals, probe: Probe) -> None:
    """Move the set point to where the goals ask for it."""
    _locate(c, wiring, s, belief)
    (pairs, size), m = s.lift.shape, len(s.rows)
    now, point, positions = c.now[:size], c.point[:size], np.empty(len(wiring.trim))
    for e in range(len(positions)):
        positions[e] = belief.actuators.state[e].position
    flying = Flying(belief.x[:GUSTS], positions.copy(), now[m:], belief.change)
    unmodelled(s, belief.body, flying, belief.x[GUSTS:MASS], now, c.missed[:])
    turning = turning_rates(belief.x, belief.x[GUSTS:MASS], belief.drift)
    for i in range(m):
        c.missed[i] += turning[s.rows[i]]

    # A set point that chased the other axis's noise would be a feedback that the risk knows nothing of.
    x, calm, missed = belief.x[:GUSTS].copy(), np.zeros(ALL_GUSTS), np.empty(m + len(s.outputs))
    for i in range(MOTIONS):
        x[i] -= wiring.tremor[i]
    for e in range(len(positions)):
        positions[e] -= wiring.tremor[MOTIONS + e]
    for _ in range(wiring.first_passes if c.fresh else 1):
        unmodelled(s, belief.body, Flying(x, positions, now[m:], belief.change), calm, point, missed)
        for i in range(len(missed)):
            c.offset[i] += (missed[i] - c.offset[i]) / (1.0 if c.fresh else wiring.smoothing_frames)
        aim(s, c.offset[:], goals, point)
    unmodelled(s, belief.body, flying, calm, point, c.coupled[:])
    if wiring.can_trade:
        _trade(s, c.offset[:], goals, point)

    for i in range(pairs):
        before, c.pair[i], c.probe[i] = c.pair[i], 0.0, 0.0
        for e in range(len(probe.phase)):
            c.probe[i] += (wiring.phasors[i, e] * probe.phase[e]).real
        for j in range(size):
            c.pair[i] += s.lift[i, j] * point[j]
        c.move[i] = c.pair[i] - before + (probe.level - c.level) * c.probe[i]
        c.given[i] = c.state[i] - c.pair[i] - probe.level * c.probe[i]
    c.level, c.fresh = probe.level, False


@pinned
@in_place
def shake(wiring: Wiring, s: Steady, signals: Records, flying: bool, tremor: Floats) -> None:
    """Write this axis's `tremor` for the other one, from the tube's `signals`."""
    tremor[:] = 0.0
    for i, row in enumerate(s.rows):
        tremor[row] = flying * signals[i].departure
    for j in range(len(s.patterns)):
        for e in range(len(wiring.trim)):
            tremor[MOTIONS + e] += flying * s.patterns[j, e] * signals[wiring.slots[j]].departure


@pinned
@in_place
def add_commands(c: Record, wiring: Wiring, patterns: Floats, action: Floats, commands: Floats) -> None:
    """Add what the policy's `action` asks of each effector to `commands`."""
    for j in range(len(patterns)):
        # Past the states, `given` is minus the set point's and the probe's own actions.
        value = action[j] - c.given[len(wiring.dynamics) + j]
        if wiring.slots[j + 1] - wiring.slots[j] == 1:
            value = c.state[wiring.slots[j]] + wiring.dt * value
        for e in range(len(commands)):
            commands[e] += patterns[j, e] * value
