"""A damaged aircraft in the terms that the onboard filter identifies: changes to the healthy one's aerodynamics."""

from dataclasses import replace

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.design.bank import Trim
from intervalq.models.dynamics import AX, AY, AZ, SLOPES, evaluate
from intervalq.models.failures import Effect, Failure, damage

_ACCELERATIONS = [AX, AY, AZ, af.P, af.Q, af.R]


def parameter_names(airframe: Airframe) -> tuple[str, ...]:
    return (*COEFFICIENTS, *SLOPES, *airframe.effector_names)


def parameter_sizes(airframe: Airframe) -> Floats:
    """For each parameter, the size of what it changes: a derivative's value, or a few degrees' worth of an offset."""
    d, by_alpha = np.abs(airframe.derivatives(airframe.alpha)), np.abs(airframe.alpha_slopes())
    low, high = airframe.travel
    control = (d[:, af.BY_SURFACE :] * ((high - low) / 2)[: airframe.surface_count]).max(axis=1)
    offsets = np.maximum(0.05 * np.maximum(by_alpha, d[:, af.BY_BETA]), 0.15 * control)
    # A derivative may be near zero by design, and still be uncertain.
    slopes = [
        d[af.SIDE, af.BY_BETA],
        by_alpha[af.LIFT],
        max(d[af.ROLLING, af.BY_BETA], 0.05),
        d[af.ROLLING, af.BY_P],
        max(d[af.ROLLING, af.BY_BETA], 0.05) / 2,
        max(by_alpha[af.PITCHING], 0.1 * by_alpha[af.LIFT]),
        d[af.PITCHING, af.BY_Q],
        max(d[af.YAWING, af.BY_BETA], 0.05),
        d[af.YAWING, af.BY_R],
    ]
    return np.maximum([*offsets, *slopes, *np.ones(len(low))], 1e-4)


def tolerances(airframe: Airframe, model_error: float) -> Floats:
    """Each parameter's deviation about a signature, if each derivative is within `model_error` of its value."""
    return 0.7 * model_error * parameter_sizes(airframe)


def signature(healthy: Airframe, damaged: Airframe, near: Trim) -> Floats:
    """The changes that make `healthy` accelerate most nearly as `damaged` does, around the flight `near`."""
    random, count = np.random.default_rng(0), 40
    sizes = parameter_sizes(healthy)
    low, high = healthy.travel
    swing = np.array([0.01 * near.state[af.SPEED], *np.radians([1.5, 1.5, 0, 1.5, 3, 1.5, 0]), 0])
    x = near.state + swing * random.uniform(-1, 1, (count, len(swing)))
    commands = near.commands + 0.1 * (high - low) * random.uniform(-1, 1, (count, len(low)))
    changes = np.vstack([np.zeros(len(sizes)), np.diag(sizes)])
    tried = evaluate(
        healthy, np.tile(x, (len(changes), 1)), np.tile(commands, (len(changes), 1)), 0.0, np.repeat(changes, count, 0)
    )
    scale = np.array([1, 1, 1, *[healthy.span / 2] * 3])
    caused = (tried[:, _ACCELERATIONS] * scale).reshape(len(changes), -1)
    wanted = (evaluate(damaged, x, commands)[:, _ACCELERATIONS] * scale).ravel()
    fit = np.linalg.lstsq((caused[1:] - caused[0]).T, wanted - caused[0], rcond=1e-9)[0]
    return np.round(fit, 9) * sizes


def changes_as_failure(name: str, healthy: Airframe, change: Floats) -> Failure:
    """The failure that an estimate of the parameters describes: the inverse of `signature`."""
    changes = zip(parameter_names(healthy), change.tolist(), strict=True)
    return Failure(name, tuple(Effect("change", by, (parameter,)) for parameter, by in changes if by))


def with_changes(healthy: Airframe, change: Floats) -> Airframe:
    """The airframe that has that failure."""
    return damage(healthy, changes_as_failure("", healthy, change))


def with_derivative_errors(airframe: Airframe, errors: Floats) -> Airframe:
    """The airframe with each derivative off by its entry of `errors`, which has the shape of one knot of the table.

    The first column's errors apply to the slope with angle of attack, so the reference condition stays in trim.
    """
    table = airframe.table * (1 + errors)
    table[:, :, af.BY_ONE] -= errors[:, af.BY_ONE] * airframe.derivatives(airframe.alpha)[:, af.BY_ONE]
    return replace(airframe, table=table)
