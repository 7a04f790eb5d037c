"""One sample of the sensors."""

from math import nan
from typing import NamedTuple


class Measurement(NamedTuple):
    """SI units and radians. A sensor that is missing is NaN.

    `airspeed` is true airspeed, and `alpha` and `beta` are the vanes' flow angles. `ax`, `ay` and `az` are the specific
    force at the centre of gravity, forward, right and down, so `az` is about -9.8 in level flight. Only the heading
    hold uses `heading`.
    """

    airspeed: float = nan
    alpha: float = nan
    q: float = nan
    pitch: float = nan
    beta: float = nan
    p: float = nan
    r: float = nan
    bank: float = nan
    altitude: float = nan
    ax: float = nan
    ay: float = nan
    az: float = nan
    climb_rate: float = nan
    heading: float = nan
