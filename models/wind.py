"""The scales of turbulence, which the certificates, the filter and the simulation agree on."""

import math

import numpy as np

from intervalq.models.arrays import Floats

GUST_LENGTH = 533.4  # 1,750 ft: the Dryden scale length of MIL-F-8785C above 2,000 ft.

# A gust is the air's velocity in body axes. It may go on to the air's rate of roll about the aircraft.
FORWARD_GUST, SIDE_GUST, DOWN_GUST, ROLLING_GUST = range(4)
LINEAR_GUSTS, ALL_GUSTS = ROLLING_GUST, ROLLING_GUST + 1


def first_order_lengths(span: float) -> Floats:
    """The distance over which each gust is forgotten, as a first-order process.

    Over short times, Dryden's sideways and vertical gusts are first-order ones of two thirds the length.
    """
    return np.array([GUST_LENGTH, GUST_LENGTH / 1.5, GUST_LENGTH / 1.5, 4 * span / math.pi])
