"""Simulated test flights of an aircraft whose derivatives are known, as the columns of a log."""

from dataclasses import dataclass

import numpy as np

from intervalq.identification.measurement import Measurement
from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.body import body_of
from intervalq.models.design.filter_model import read_sensors
from intervalq.models.dynamics import GAINS, OUTPUTS, advance, motion
from intervalq.models.fleet.schema import Biases, Noises
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import trim
from intervalq.simulation.plant.turbulence import Turbulence

ROLES = {af.Role.ROLL: af.P, af.Role.PITCH: af.Q, af.Role.YAW: af.R}


@dataclass(frozen=True)
class Recorded:
    """At each time: the noisy `measurements`, the `commands` that follow them, and the effectors' `positions`."""

    time: np.ndarray
    measurements: np.ndarray
    commands: np.ndarray
    positions: np.ndarray


def fly(a: Airframe, seed: int, *, gusts: float | str, degrees: float, seconds: float, dt: float) -> Recorded:
    """Doublets of each surface in turn, in Dryden turbulence, while the bank and the pitch are held by feedback."""
    random, steady, count = np.random.default_rng(seed), trim(a, a.altitude, a.airspeed), round(seconds / dt)
    linear, time = linearize(a, steady), dt * np.arange(count)
    frequency = abs(modes(linear.A)["dutch_roll"])
    air = Turbulence(gusts, a.span, random)
    air.blow(a.altitude, a.airspeed, dt)
    errors = random.normal(0, Biases().values()) + random.normal(0, Noises().values(), (count, len(Noises().values())))
    commands, feedback = np.tile(steady.commands, (count, 1)), np.zeros((len(a.effectors), af.FLIGHT_STATES))
    for turn, (role, rate) in enumerate(ROLES.items()):
        i = [effector.role for effector in a.effectors].index(role)
        phase = (frequency * time / (2 * np.pi) - 0.6 - 1.5 * turn) % 4.5
        commands[:, i] += np.radians(degrees) * np.where(phase < 1, np.sign(0.5 - phase), 0)
        if held := {af.P: af.BANK, af.Q: af.PITCH}.get(rate):
            feedback[i, held] = -((frequency / 2) ** 2) / linear.B[rate, i]
    x, actuators, out = np.pad(steady.state, (0, 3)), settled(a, steady.commands, dt), np.zeros(OUTPUTS)
    measurements, positions = np.zeros((count, len(Measurement._fields))), commands.copy()
    body, unchanged = body_of(a), np.zeros(GAINS + len(a.effectors))
    for row, z in enumerate(measurements):
        air.blow(a.altitude, a.airspeed, dt)
        positions[row] = actuators.path[-1]
        motion(body, x, positions[row], air.gusts[0], unchanged, out)
        read_sensors(x, out, z)
        z[:-1], z[-1] = z[:-1] + errors[row], x[af.HEADING]
        commands[row] += feedback @ (z[: af.FLIGHT_STATES] - steady.state)
        drive(actuators, commands[row], dt)
        advance(body, x, actuators.path, air.gusts, unchanged, dt)
    return Recorded(time, measurements, commands, positions)
