"""Where one axis is and where it is going: its state about the trim, its set point, and the certificate's assumptions.

A *point* holds the axis's motions and then its channels. A *pair* holds the design model's state and then its action.
"""

from typing import NamedTuple

import numpy as np

from intervalq.identification.online.belief import Belief
from intervalq.models.airframe import PITCH
from intervalq.models.arrays import Floats, Integers, Phasors, Record, Records, fields
from intervalq.models.design.bank import Goals
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.setpoint import PATH_GOAL, Flying, Steady, aim, unmodelled
from intervalq.models.kernels import in_place, kernel
from intervalq.models.pinning import pinned
from intervalq.models.problem import DEVIATIONS, MAX_ACTIONS, MAX_STATES
from intervalq.models.wind import LINEAR_GUSTS
from intervalq.onboard.probe import Probe

_VECTORS = (
    "now",  # The present point,
    "state",  # and the design model's state there.
    "target",  # The point that the goals ask for,
    "point",  # and the set point, which follows it.
    "offset",  # The smoothed accelerations that the linear model misses at the target,
    "used_offset",  # and those that the set point allows for.
    "missed",  # What it misses at the present point.
    "probe",  # The pair that the probe causes at its full level.
    "move",  # From the set point's pair and its probe's to the target's.
    "given",  # The state, less the set point's pair and its probe's.
)
# `level` is the probe's as the set point has it. A `fresh` course has just taken over.
COURSE = fields("level", "wanted_level", fresh=bool, **dict.fromkeys(_VECTORS, (MAX_STATES + MAX_ACTIONS,)))
# What the certificate assumes of each entry of a point.
BOUNDS = fields("least", "most", "envelope", "flow", "mismatch", "error")


class Wiring(NamedTuple):
    """`reader` takes the effectors' departures from `trim` to the channels, and `slots` are the channels' first states.

    `dynamics` is the design model's `[A B]`, and `phasors` are its pair's response to each effector's probe.
    An axis `can_trade` speed for path if it has a surface to pitch with.
    """

    trim: Floats
    reader: Floats
    slots: Integers
    dynamics: Floats
    phasors: Phasors
    bounds: Records
    gust_bound: float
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
    """Find where the set point should move."""
    _locate(c, wiring, s, belief)
    (pairs, size), m = s.lift.shape, len(s.rows)
    now, target, positions = c.now[:size], c.target[:size], np.empty(len(wiring.trim))
    for e in range(len(positions)):
        positions[e] = belief.actuators.state[e].position
    flying, calm = Flying(belief.x[:GUSTS], positions, now[m:], belief.change), np.zeros(LINEAR_GUSTS)
    for _ in range(wiring.first_passes if c.fresh else 1):
        unmodelled(s, belief.body, flying, calm, target, c.missed[:])
        for i in range(m + len(s.outputs)):
            c.offset[i] += (c.missed[i] - c.offset[i]) / (1.0 if c.fresh else wiring.smoothing_frames)
        aim(s, c.offset[:], goals, target)
    if wiring.can_trade:
        _trade(s, c.offset[:], goals, target)
    unmodelled(s, belief.body, flying, belief.x[GUSTS:MASS], now, c.missed[:])

    c.wanted_level, c.fresh = probe.level, False
    for i in range(pairs):
        c.probe[i] = 0.0
        for e in range(len(probe.phase)):
            c.probe[i] += (wiring.phasors[i, e] * probe.phase[e]).real
        c.move[i] = (probe.level - c.level) * c.probe[i]
        for j in range(size):
            c.move[i] += s.lift[i, j] * (target[j] - c.point[j])


@pinned
@in_place
def accept(
    c: Record, wiring: Wiring, s: Steady, x: Floats, deviations: Floats, share: float
) -> tuple[bool, bool, bool, bool, bool]:
    """Move the set point by `share` of the way.

    Returns whether each of these is beyond its bound: the residual, the estimate, the gusts, the set point and the
    departure from it. A NaN is beyond any bound.
    """
    residual = estimate = gust = set_point = envelope = False
    c.level += share * (c.wanted_level - c.level)
    for j in range(len(wiring.bounds)):
        bounds = wiring.bounds[j]
        c.point[j] += share * (c.target[j] - c.point[j])
        set_point |= not bounds.least <= c.point[j] <= bounds.most
        envelope |= not abs(c.now[j] - c.point[j]) <= bounds.envelope
    for i in range(len(s.rows)):
        bounds, met = wiring.bounds[i], c.now[i] - c.point[i]
        for g in range(LINEAR_GUSTS):
            met += s.flow[i, g] * x[GUSTS + g]
        c.used_offset[i] += share * (c.offset[i] - c.used_offset[i])
        envelope |= not abs(met) <= bounds.flow
        residual |= not abs(c.missed[i] - c.used_offset[i]) <= bounds.mismatch
        estimate |= not DEVIATIONS * deviations[s.rows[i]] <= bounds.error
    for g in range(LINEAR_GUSTS):
        gust |= not abs(x[GUSTS + g]) <= wiring.gust_bound
    for i in range(len(s.lift)):
        c.given[i] = c.state[i] - c.level * c.probe[i]
        for j in range(len(wiring.bounds)):
            c.given[i] -= s.lift[i, j] * c.point[j]
    return residual, estimate, gust, set_point, envelope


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
