"""The International Standard Atmosphere, up to 20 km."""

import math

SEA_LEVEL_DENSITY = 1.225
CEILING = 20_000.0


def atmosphere(altitude: float) -> tuple[float, float]:
    """Density and speed of sound."""
    temperature = 288.15 - 0.0065 * min(altitude, 11000.0)
    density = SEA_LEVEL_DENSITY * (temperature / 288.15) ** 4.25588
    if altitude > 11000.0:
        density *= math.exp((11000.0 - altitude) / 6341.62)
    return density, math.sqrt(401.874 * temperature)


def true_per_equivalent(altitude: float) -> float:
    """True airspeed divided by equivalent airspeed."""
    return math.sqrt(SEA_LEVEL_DENSITY / atmosphere(altitude)[0])
