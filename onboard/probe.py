"""The probing sine waves in flight, and the last limits on every command."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.actuators import Actuators
from intervalq.models.arrays import Floats, Phasors
from intervalq.models.design.bank import Bank
from intervalq.models.design.probing import probe_steps
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned


class Probe(NamedTuple):
    """Each probe's `phase` and its `turn` in a frame, as unit phasors, and the share of full amplitude to fly."""

    phase: Phasors
    turn: Phasors
    level: float


def new_probe(bank: Bank) -> Probe:
    turn = np.exp(1j * probe_steps(bank.airframe, bank.assumptions.pace))
    return Probe(np.ones_like(turn), turn, 0.0)


@pinned
@in_place
def finish(commands: Floats, probe: Probe, idle: Floats, actuators: Actuators, dt: float) -> None:
    """Advance the probes, add those of the `idle` surfaces that no axis uses, and keep to travels and rates."""
    for e in range(len(commands)):
        probe.phase[e] *= probe.turn[e]
        probe.phase[e] /= abs(probe.phase[e])
    for e in range(len(commands)):
        limits, last, wanted = actuators.limits[e], actuators.commands[0, e], commands[e]
        for k in range(len(commands)):
            wanted += probe.level * idle[e, k] * probe.phase[k].real
        if not math.isfinite(wanted):
            wanted = last
        if not limits.engine:
            wanted = min(max(wanted, last - limits.rate * dt), last + limits.rate * dt)
        commands[e] = min(max(wanted, limits.low), limits.high)
