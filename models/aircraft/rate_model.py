"""A user's model of an aircraft, in its own order and units, as a function of our state and effectors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import STATE_NAMES, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.files import units
from intervalq.models.files.labels import look_up, spellings

UNUSED = "-"

_NAMES = (*STATE_NAMES, "u", "w", "v")
_FLOW = [af.SPEED, af.ALPHA, af.BETA]
_BODY = [12, 13, 14]
_STATES = spellings(
    dict.fromkeys(_NAMES, units.ANGLE)
    | dict.fromkeys(("speed", "u", "v", "w"), units.SPEED)
    | dict.fromkeys(("p", "q", "r"), units.RATE)
    | dict.fromkeys(("altitude", "north", "east"), units.LENGTH),
    {"airspeed": "speed", "theta": "pitch", "phi": "bank", "psi": "heading", "h": "altitude"},
)


def body_velocity(x: Floats) -> tuple[Floats, Floats]:
    """The velocity (u, w, v) in body axes, and its Jacobian by the speed, alpha and beta."""
    speed, cos_a, sin_a = x[af.SPEED], math.cos(x[af.ALPHA]), math.sin(x[af.ALPHA])
    cos_b, sin_b = math.cos(x[af.BETA]), math.sin(x[af.BETA])
    jacobian = np.array(
        [
            [cos_a * cos_b, -speed * sin_a * cos_b, -speed * cos_a * sin_b],
            [sin_a * cos_b, speed * cos_a * cos_b, -speed * sin_a * sin_b],
            [sin_b, 0.0, speed * cos_b],
        ]
    )
    return speed * jacobian[:, 0], jacobian


class RateModel:
    """`function(x, u)`, whose entries have the labels `states` and `inputs`, called in SI units.

    `mixing` turns the effectors into the function's inputs. `thrust` is all engines' full thrust, if it is known.
    Our engines' commands are shares of full thrust. Where the function's throttle is not, `throttle_curve` holds such
    shares and the throttles that give them.
    """

    def __init__(
        self,
        function: Callable[[Floats, Floats], Any],
        states: Sequence[str],
        inputs: Sequence[str],
        airframe: Airframe,
        thrust: float | None,
        place: str,
    ) -> None:
        self.function, self.states, self.place = function, tuple(states), place
        names, sizes = zip(*(look_up(label, _STATES, f"{place}.states") for label in states), strict=True)
        self._index, self._size = np.array([_NAMES.index(name) for name in names]), np.array(sizes)
        # A body-axis velocity stands in for the speed, alpha or beta.
        self._slot = np.array([_FLOW[i - 12] if i in _BODY else i for i in self._index])
        self._body_axes = bool((self._index >= 12).any())
        for slot, count in enumerate(np.bincount(self._slot, minlength=af.ALTITUDE)):
            if count > 1:
                raise InputError(f"{place}.states: more than one of them gives {STATE_NAMES[slot]}. Keep one.")
            if count == 0 and slot < af.ALTITUDE:
                raise InputError(
                    f"{place}.states: none of them gives {STATE_NAMES[slot]}. An aircraft needs both of its axes: "
                    "add the rest, or write a problem file to train one axis alone."
                )
        self.mixing = _mixing(inputs, airframe, thrust, f"{place}.inputs")
        self.takes_thrust = any(label.startswith("thrust") for label in inputs)
        self.throttle_curve: tuple[Floats, Floats] | None = None
        self._full_throttle = self.mixing[:, airframe.surface_count :].sum(axis=1)

    def arguments(self, x: Floats, effective: Floats) -> tuple[Floats, Floats]:
        """What the function is given for our 12 states and our effectors."""
        if self._body_axes:
            x = np.concatenate([x, body_velocity(x)[0]])
        inputs = self.mixing @ effective
        if self.throttle_curve is not None:
            engines = self._full_throttle > 0
            full = self._full_throttle[engines]
            inputs[engines] = full * np.interp(inputs[engines] / full, *self.throttle_curve)
        return x[self._index] / self._size, inputs

    def __call__(self, x: Floats, effective: Floats) -> Floats:
        """The rates of our 12 states. Those that the model does not have are zero."""
        state, inputs = self.arguments(x, effective)
        try:
            given = np.asarray(self.function(state, inputs), dtype=float).ravel()
        except Exception as error:
            raise InputError(
                f"{self.place}: the function fails with {error!r:.200} at {self.describe(state)}. "
                "It must take the arrays (x, u) and return the rates of x."
            ) from error
        if len(given) != len(state):
            raise InputError(
                f"{self.place}: the function returns {len(given)} rates for {len(state)} states. Return one for each."
            )
        rates = np.zeros(12)
        rates[self._slot] = given * self._size
        if self._body_axes:
            chosen = np.isin(_BODY, self._index)[:, None]
            rates[_FLOW] = np.linalg.solve(np.where(chosen, body_velocity(x)[1], np.eye(3)), rates[_FLOW])
        return rates

    def finite(self, x: Floats, effective: Floats) -> Floats:
        """The same rates, where NaN or infinity is the model's fault."""
        rates = self(x, effective)
        if not np.isfinite(rates).all():
            state = self.describe(self.arguments(x, effective)[0])
            raise InputError(f"{self.place}: the function returns NaN or infinity at {state}. Make it finite there.")
        return rates

    def describe(self, state: Floats) -> str:
        """One of the function's own state vectors, for a message."""
        return ", ".join(f"{label} = {value:.4g}" for label, value in zip(self.states, state, strict=True) if value)

    def label(self, slot: int) -> str:
        """The model's own name for one of our states."""
        return self.states[self._slot.tolist().index(slot)]


def _mixing(inputs: Sequence[str], airframe: Airframe, thrust: float | None, place: str) -> Floats:
    names, surfaces = airframe.effector_names, airframe.surface_count
    controls = dict.fromkeys(names[:surfaces], units.ANGLE) | dict.fromkeys(
        (*names[surfaces:], "throttle"), units.SHARE
    )
    known = spellings(controls | {"thrust": units.FORCE}, {})
    mixing = np.zeros((len(inputs), len(names)))
    for row, label in zip(mixing, inputs, strict=True):
        if label == UNUSED:
            continue
        name, size = look_up(label, known, place)
        if name in names:
            row[names.index(name)] = 1 / size
        elif name == "thrust" and thrust is None:
            raise InputError(f'{place}: "{label}" needs the configuration\'s thrust_each_N or thrust_each_lbf. Add it.')
        else:
            row[surfaces:] = (thrust if name == "thrust" and thrust else 1.0) / size / len(airframe.jets)
    for name, count in zip(names, np.count_nonzero(mixing, axis=0), strict=True):
        if count != 1:
            raise InputError(
                f"{place}: {'more than one' if count else 'none'} of them moves {name}. Name each surface once, and "
                "either throttle, thrust_N, thrust_lbf or every engine."
            )
    return mixing
