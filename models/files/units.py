"""The units that files may use, by dimension, with their sizes in SI. It is light enough to import in flight."""

import math
from collections.abc import Mapping

STANDARD_GRAVITY = 9.80665
FOOT = 0.3048
KNOT = 1852 / 3600
POUND = 0.45359237
POUND_FORCE = POUND * STANDARD_GRAVITY
SLUG = POUND_FORCE / FOOT

Units = Mapping[str, float]

ANGLE: Units = {"rad": 1.0, "deg": math.pi / 180}
RATE: Units = {"radps": 1.0, "dps": math.pi / 180}
LENGTH: Units = {"m": 1.0, "ft": FOOT}
AREA: Units = {"m2": 1.0, "ft2": FOOT**2}
SPEED: Units = {"mps": 1.0, "fps": FOOT, "kt": KNOT}
CLIMB: Units = {**SPEED, "fpm": FOOT / 60}
ACCELERATION: Units = {"mps2": 1.0, "fps2": FOOT, "g": STANDARD_GRAVITY}
MASS: Units = {"kg": 1.0, "lb": POUND, "slug": SLUG}
INERTIA: Units = {"kgm2": 1.0, "slugft2": SLUG * FOOT**2}
FORCE: Units = {"N": 1.0, "lbf": POUND_FORCE}
TIME: Units = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
SHARE: Units = {"": 1.0, "pct": 0.01}
