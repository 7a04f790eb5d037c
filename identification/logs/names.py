"""The quantities that a log may hold, and the ways in which people write their names and units."""

import math
import re
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import GRAVITY, Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.files import units
from intervalq.models.files.csv_input import folded
from intervalq.models.files.labels import look_up, spellings

PWM_NEUTRAL, PWM_THROW = 1500.0, 500.0  # A servo's pulse at its centre, and from there to full travel, in microseconds.
OF_TRAVEL: units.Units = {"norm": 1.0, "pwm": 1 / PWM_THROW}
QUATERNION = tuple(f"quaternion_{part}" for part in "wxyz")
STEERED_RATES = {Role.ROLL: "p", Role.PITCH: "q", Role.YAW: "r"}


class Quantity(NamedTuple):
    """Its units, the SI one first, and the largest size that it can have in flight."""

    units: units.Units
    largest: float


class Meaning(NamedTuple):
    """What a column holds. A `loose` name is a guess from everyday words, and gives way to a proper one."""

    name: str
    unit: str
    loose: bool = False


_THROTTLE = Quantity({**units.SHARE, "pwm": 0.5 / PWM_THROW}, 1.2)
_PROXIES = {
    "n1": Quantity({"pct": 0.01}, 1.3),
    "fuel_flow": Quantity({"kgps": 1.0, "kgph": 1 / 3600, "lbph": units.POUND / 3600}, 50),
}
QUANTITIES = {
    "time": Quantity({**units.TIME, "ns": 1e-9}, math.inf),
    **dict.fromkeys(("airspeed", "calibrated_airspeed"), Quantity(units.SPEED, 1000)),
    "climb_rate": Quantity(units.CLIMB, 500),
    "altitude": Quantity(units.LENGTH, 25_000),
    "heading": Quantity(units.ANGLE, math.inf),
    "bank": Quantity(units.ANGLE, 2 * math.pi),
    **dict.fromkeys(("alpha", "beta", "pitch"), Quantity(units.ANGLE, math.pi / 2)),
    **dict.fromkeys(("p", "q", "r"), Quantity(units.RATE, 7)),
    **dict.fromkeys(("ax", "ay", "az", "an"), Quantity(units.ACCELERATION, 15 * GRAVITY)),
    **dict.fromkeys(QUATERNION, Quantity({"": 1.0}, 1.1)),
    "throttle": _THROTTLE,
    **_PROXIES,
}
_ALIASES = {"t": "time", "tas": "airspeed", "alpha_vane": "alpha", "theta": "pitch", "phi": "bank", "hp": "altitude"}
_SURFACE_ALIASES = {Role.PITCH: "de", Role.ROLL: "da", Role.YAW: "dr"}
_EVERYDAY = {
    "time": "timestamp datetime date_time utc",
    "airspeed": "true_airspeed vtrue",
    "calibrated_airspeed": "cas ias indicated_airspeed",
    "climb_rate": "vertical_speed",
    "altitude": "alt pressure_altitude",
    "heading": "psi yaw yaw_angle",
    "bank": "roll roll_angle bank_angle",
    "pitch": "pitch_angle",
    "alpha": "aoa angle_of_attack",
    "beta": "sideslip",
    "p": "roll_rate",
    "q": "pitch_rate",
    "r": "yaw_rate",
    **{name: f"q{name[-1]} q_{name[-1]} q{i} q_{i}" for i, name in enumerate(QUATERNION)},
}
# Each unit as it is written, once brackets, spaces, underscores and carets are gone.
_WRITTEN = {
    "s": "sec secs second seconds",
    "ms": "msec milliseconds",
    "us": "\N{GREEK SMALL LETTER MU}s usec microseconds",
    "rad": "radian radians",
    "deg": "\N{DEGREE SIGN} degree degrees",
    "radps": "rad/s rad/sec rads",
    "dps": "deg/s deg/sec \N{DEGREE SIGN}/s degps degs degrees/s",
    "m": "meters metres",
    "ft": "feet ftmsl",
    "mps": "m/s m/sec ms",
    "fps": "ft/s ft/sec",
    "kt": "kts kn knots ktas kias",
    "fpm": "ft/min",
    "mps2": "m/s2 m/s/s ms2",
    "fps2": "ft/s2",
    "pct": "% percent",
    "kgps": "kg/s",
    "kgph": "kg/h kg/hr",
    "lbph": "lb/h lb/hr lbs/hr pph",
    "": "- 1",
}


class Vocabulary:
    """The names that a log of this aircraft may use."""

    def __init__(self, airframe: Airframe) -> None:
        self.airframe, self.quantities, aliases = airframe, dict(QUANTITIES), dict(_ALIASES)
        roles = [effector.role for effector in airframe.effectors]
        for e in airframe.effectors:
            if e.name in self.quantities:
                raise InputError(f'{airframe.name}: a log cannot tell the surface "{e.name}" from a sensor. Rename it.')
            entry = (
                _THROTTLE if e.role is Role.THRUST else Quantity({**units.ANGLE, **OF_TRAVEL}, 1.5 * (e.high - e.low))
            )
            self.quantities[e.name] = self.quantities[f"{e.name}_command"] = entry
            if e.role is Role.THRUST:
                self.quantities |= {f"{e.name}_{proxy}": quantity for proxy, quantity in _PROXIES.items()}
            elif e.role in _SURFACE_ALIASES and roles.count(e.role) == 1:
                aliases[_SURFACE_ALIASES[e.role]] = e.name
        self._known = spellings({name: quantity.units for name, quantity in self.quantities.items()}, aliases)
        self._stems = {word: (name, True) for name, words in _EVERYDAY.items() for word in words.split()}
        self._stems |= {
            _stem(stem): (name, False) for stem, name in (aliases | {n: n for n in self.quantities}).items()
        }

    def key(self, label: str, place: str) -> Meaning:
        """The meaning of a column map's key, which must be spelt exactly."""
        name, _ = look_up(label, self._known, place)
        unit = label.rpartition("_")[2]
        return Meaning(name, unit if unit in self.quantities[name].units else "")

    def heading(self, cell: str) -> Meaning | None:
        """The meaning of a heading such as `p_dps` or `Roll rate [deg/s]`. Its unit is "?" if it has none we know."""
        text = folded(cell)
        splits = [(text, ""), *((text[: m.start()], text[m.end() :]) for m in re.finditer(r"[\s_,\[(]+", text))]
        named = [(*self._stems[_stem(stem)], rest) for stem, rest in splits if _stem(stem) in self._stems]
        for name, loose, rest in named:
            if (unit := self.unit(name, rest)) is not None:
                return Meaning(name, unit, loose or re.fullmatch(r"\w+", text) is None)
        unitless = (name for name, _, rest in named if not rest or rest.endswith(("]", ")")))
        return next((Meaning(name, "?", True) for name in unitless), None)

    def unit(self, name: str, text: str) -> str | None:
        """The unit of the quantity `name` that is written so, if it has one."""
        written = re.sub(r"[\s_^\[\]()]", "", folded(text))
        return next((u for u in self.quantities[name].units if written in (u, *_WRITTEN.get(u, "").split())), None)

    def in_si(self, name: str, unit: str, values: Floats) -> Floats:
        """A quantity's values in SI units. For a surface, `norm` and `pwm` span its travel to either side of zero."""
        quantity = self.quantities[name]
        if unit == "pwm":
            values = values - (PWM_NEUTRAL - PWM_THROW if quantity is _THROTTLE else PWM_NEUTRAL)
        values = values * quantity.units[unit]
        if unit in OF_TRAVEL and quantity is not _THROTTLE:
            surface = self.airframe.effectors[self.airframe.effector_names.index(name.removesuffix("_command"))]
            return values * np.where(values > 0, surface.high, -surface.low)
        return values


def _stem(text: str) -> str:
    return re.sub(r"[\W_]+", "_", folded(text)).strip("_")
