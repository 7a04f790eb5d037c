"""The aerodynamic table of an aircraft that is known only by its derivatives at one angle of attack."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats

# The shape of the stall is assumed. On the 747 with flaps 20 it gives NASA CR-114494's rise of lift up to the peak.
ROUND_OFF = math.radians(6.5)
POST_STALL_WIDTH = math.radians(10)
POST_STALL_LOSS = 0.25
ALPHA_STEP = math.radians(0.5)


def knots(alpha: float) -> Floats:
    """The angles of a table. The reference angle lies between two of them, where the slopes are the given ones."""
    return alpha + ALPHA_STEP * (np.arange(-40, 90) + 0.5)


def through_stall(at: Floats, slopes: Floats, alpha: float, stall: float) -> Floats:
    """The table over `knots(alpha)`, from one knot `at` that angle and the `slopes` of its coefficients."""
    alphas = knots(alpha)
    off, table = alphas - alpha, np.tile(at, (len(alphas), 1, 1))
    table[:, :, af.BY_ONE] += np.outer(off, slopes)
    CL, CLa = at[af.LIFT, af.BY_ONE], slopes[af.LIFT]
    width = min(ROUND_OFF, 0.7 * (stall - alpha))
    rounded = np.clip((alphas - stall) / width + 1, 0, 1)
    peak = CL + CLa * (stall - alpha - width / 2)
    lift = CL + CLa * (np.minimum(alphas, stall) - alpha - width * rounded**2 / 2)
    past = np.clip((alphas - stall) / POST_STALL_WIDTH, 0, 1)
    table[:, af.LIFT, af.BY_ONE] = lift - POST_STALL_LOSS * peak * past**2 * (3 - 2 * past)
    # A parabolic polar through the given drag and its slope.
    table[:, af.DRAG, af.BY_ONE] += max(slopes[af.DRAG], 0) * CLa / (2 * CL) * off**2
    table[:, af.ROLLING, af.BY_P] *= 1 - 0.8 * rounded
    return table


def to_body_axes(table: Floats, alpha: float) -> Floats:
    """A knot or a table whose moments and rates are in the stability axes of `alpha`, in body axes."""
    turn = np.array([[math.cos(alpha), -math.sin(alpha)], [math.sin(alpha), math.cos(alpha)]])
    moments, rates, turned = [af.ROLLING, af.YAWING], [af.BY_P, af.BY_R], table.copy()
    turned[..., moments, :] = turn @ turned[..., moments, :]
    turned[..., rates] = turned[..., rates] @ turn.T
    return turned
