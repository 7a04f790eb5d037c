"""The small sine waves on the surfaces that make a failure show in calm flight.

A probe and the design model's steady response to it solve the model exactly. The controller flies the difference, so
the probe costs its certificate only the room that it takes at each limit.

There is one probe for each effector. Those of two twins move both, one together and one apart, so that neither side
is favoured.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Axis, Bank, Scenario
from intervalq.models.design.mixing import surface_moves, twin_of
from intervalq.models.design.tuning import Pace
from intervalq.models.linearize import Linearization
from intervalq.models.problem import LinearProblem

# For each role: the rate that it moves, the probe's radians in one of the aircraft's own frames, and the share of that
# rate's limit which it aims to cause.
_PROBES = {Role.ROLL: (af.P, 0.41, 0.04), Role.PITCH: (af.Q, 0.34, 0.0375), Role.YAW: (af.R, 0.28, 0.05)}
_MOST_TRAVEL, _MOST_RATE = 0.15, 0.2
_MOST_RESPONSE = 0.13  # Of any motion's limit. Near a lightly damped mode, a probe would otherwise take half of one.
_MOST_OF_A_SHARE = 0.3  # Of the travel or the rate that an axis has of two twins.
_APART = 1.37  # The ratio of the frequencies of two probes of one role.
_QUICKEST = 1.0  # The most that the first probe of a role turns in a frame, rad.


def probe_steps(airframe: Airframe, pace: Pace) -> Floats:
    """Each probe's advance of phase in one frame. No two are alike, so that their effects can be told apart."""
    roles = [e.also if twin_of(airframe, i) < i else e.role for i, e in enumerate(airframe.effectors)]
    frames = max(pace.frames, _PROBES[Role.ROLL][1] / _QUICKEST)
    return np.array(
        [_PROBES[r][1] / frames * _APART ** roles[:i].count(r) if r in _PROBES else 0.0 for i, r in enumerate(roles)]
    )


def probe_amplitudes(airframe: Airframe, linear: Linearization, limits: Floats, frequencies: Floats) -> Floats:
    """Each probe's amplitude, from the healthy aircraft's linear model and its motions' limits."""
    amplitudes = np.zeros(len(airframe.effectors))
    for move in surface_moves(airframe):
        if move.role in _PROBES:
            (row, _, share), frequency = _PROBES[move.role], frequencies[move.probe]
            push = linear.B @ move.pattern
            response = np.linalg.solve(1j * frequency * np.eye(af.MOTIONS) - linear.A, push)
            amplitudes[move.probe] = min(
                share * limits[row] * frequency / max(abs(push[row]), 1e-9),
                _MOST_RESPONSE / max((np.abs(response) / limits).max(), 1e-9),
                min(_MOST_TRAVEL / move.share, _MOST_OF_A_SHARE) * move.size(airframe),
                min(_MOST_RATE / move.share, _MOST_OF_A_SHARE) * move.rate(airframe) / frequency,
            )
    return amplitudes


def probe_response(axis: Axis, problem: LinearProblem, amplitudes: Floats, steps: Floats) -> NDArray[np.complex128]:
    """The phasors of the design model's state and action (rows), for each probe (columns)."""
    n, k = problem.B.shape
    phasors = np.zeros((n + k, len(amplitudes)), complex)
    for j, e in axis.probed.items():
        if amplitudes[e] > 0:
            turn = np.exp(1j * steps[e])
            phasors[n + j, e] = amplitudes[e] * (turn - 1) / problem.dt
            phasors[:n, e] = np.linalg.solve(turn * np.eye(n) - problem.A, problem.B[:, j]) * phasors[n + j, e]
    return phasors


def idle_probes(bank: Bank, scenario: Scenario) -> Floats:
    """What each probe (columns) adds to each effector that no axis uses (rows). A twin takes the one that is free."""
    carried = {e for axis in scenario.axes.values() for e in axis.probed.values()}
    idle = np.zeros((len(scenario.used),) * 2)
    for e in np.flatnonzero(~scenario.used).tolist():
        probe = twin_of(bank.airframe, e) if e in carried else e
        idle[e, probe] = bank.assumptions.probe[probe]
    return idle


@lru_cache(maxsize=32)  # A recovery asks for it in each frame.
def every_probe(bank: Bank) -> Floats:
    """What each probe (columns) adds to each effector (rows), when no axis carries any. It must not be changed."""
    every = np.zeros((len(bank.airframe.effectors),) * 2)
    for move in surface_moves(bank.airframe):
        every[:, move.probe] = bank.assumptions.probe[move.probe] * move.pattern
    return every
