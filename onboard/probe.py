"""The probing sine waves in flight, and the last limits on every command."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.actuators import Actuators
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Phasors
from intervalq.models.design.probing import probe_steps
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned


class Probe(NamedTuple):
    """Each effector's `phase` and its `turn` in a frame, as unit phasors, and the share of full amplitude to fly."""

    phase: Phasors
    turn: Phasors
    level: float


def new_probe(airframe: Airframe) -> Probe:
    turn = np.exp(1j * probe_steps(airframe))
    return Probe(np.ones_like(turn), turn, 0.0)


@pinned
@in_place
def finish(commands: Floats, probe: Probe, idle: Floats, actuators: Actuators, dt: float) -> None:
    """Advance the probes, add those of the `idle` surfaces that no axis uses, and keep to travels and rates."""
    for e in range(len(commands)):
        probe.phase[e] *= probe.turn[e]
        probe.phase[e] /= abs(probe.phase[e])
        limits, last = actuators.limits[e], actuators.commands[0, e]
        wanted = commands[e] + probe.level * idle[e] * probe.phase[e].real
        if not math.isfinite(wanted):
            wanted = last
        if not limits.engine:
            wanted = min(max(wanted, last - limits.rate * dt), last + limits.rate * dt)
        commands[e] = min(max(wanted, limits.low), limits.high)
