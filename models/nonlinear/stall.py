"""Stall recovery in pitch, as a known nonlinear model."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Trim
from intervalq.models.dynamics import evaluate
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.problems import KnownModel, known_model

HOLD_SECONDS = 0.6  # Assumed. With shorter steps the state barely leaves its cell, and little can be proved safe.
_MARGIN = math.radians(4)  # The recovery ends this far below the stall.
_DEGREE = math.radians(1)


def _curve(alphas: Floats, values: Floats) -> Callable[[Any], Any]:
    """`values` as a function of alpha, which is a plain number if they vary by under 2 %."""
    if np.ptp(values) <= 0.02 * np.abs(values).max():
        return lambda _: float(values.mean())
    return lambda alpha: np.interp(alpha, alphas, values)


def stall_problem(name: str, airframe: af.Airframe, steady: Trim, frame: float = 0.2) -> KnownModel:
    """Bring the angle of attack back below the stall, and hold the flight path, with the pitch surfaces alone.

    The states are `alpha`, `q` and `pitch`, and the action is the absolute position of every pitch surface, held for
    a whole number of frames of `frame` seconds. The rates are sampled from the full equations, and so inherit the
    airframe's lift and moment beyond the stall. The model's `notes` list what is left out.
    """
    surfaces = [k for k, effector in enumerate(airframe.effectors) if effector.role == af.Role.PITCH]
    if not any(airframe.effectors[k].authority for k in surfaces):
        raise InputError(f"{name}: no pitch surface works, so there is no stall recovery. Take it off the list.")
    travel = float(airframe.travel[0][surfaces].max()), float(airframe.travel[1][surfaces].min())
    target, top = airframe.stall_alpha - _MARGIN, airframe.stall_alpha + 10 * _DEGREE

    def rates(speed: float, alphas: Floats, q: float = 0.0, elevator: float = 0.0, path: float = 0.0) -> Floats:
        states, commands = np.zeros((len(alphas), af.ALTITUDE + 1)), steady.commands.copy()
        states[:, af.SPEED], states[:, af.Q], states[:, af.ALTITUDE] = speed, q, steady.state[af.ALTITUDE]
        states[:, af.ALPHA], states[:, af.PITCH] = alphas, alphas + path
        commands[surfaces], commands[airframe.surface_count :] = elevator, airframe.travel[1][airframe.surface_count :]
        return evaluate(airframe, states, commands)[:, [af.ALPHA, af.Q]].T

    def balance(speed: float) -> tuple[float, float]:
        """The elevator that stops the pitching at the target angle, and the rate of alpha that is then left."""
        free, deflected = (rates(speed, np.array([target]), elevator=e)[:, 0] for e in (0.0, 1.0))
        elevator = free[1] / (free[1] - deflected[1])
        return float(elevator), float(free[0] + elevator * (deflected[0] - free[0]))

    slow, fast = 0.3 * steady.state[af.SPEED], 2 * steady.state[af.SPEED]
    if not balance(slow)[1] > 0 > balance(fast)[1]:
        raise InputError(f"{name}: it flies level at no speed just below the stall. Take it off the list.")
    speed = brentq(lambda speed: balance(speed)[1], slow, fast, xtol=1e-6)
    trimmed, bottom = float(np.clip(balance(speed)[0], *travel)), target - 10 * _DEGREE
    alphas = np.linspace(bottom - 3 * _DEGREE, top + 3 * _DEGREE, 31)
    level = rates(speed, alphas)
    parts = (
        level,
        (rates(speed, alphas, q=0.01) - level) / 0.01,
        (rates(speed, alphas, elevator=0.1) - level) / 0.1,
        level - rates(speed, alphas, path=math.pi / 3),
    )
    curves = [[_curve(alphas, part[row]) for part in parts] for row in range(2)]
    dt = round(frame * max(round(HOLD_SECONDS / frame), 1), 12)

    def slopes(state: Sequence[Any], elevator: Any) -> list[Any]:
        alpha, q, pitch = state
        climb = 2 * (np.cos(pitch - alpha) - 1)  # -1 on a path of 60 degrees, where gravity's part was sampled.
        return [
            *(
                free(alpha) + by_q(alpha) * q + by_e(alpha) * elevator + by_g(alpha) * climb
                for free, by_q, by_e, by_g in curves
            ),
            q,
        ]

    def dynamics(alpha: Any, q: Any, pitch: Any, elevator: Any) -> tuple[list[Any], Any]:
        state = alpha, q, pitch
        halfway = [x + dt / 2 * rate for x, rate in zip(state, slopes(state, elevator), strict=True)]
        successor = [x + dt * rate for x, rate in zip(state, slopes(halfway, elevator), strict=True)]
        excess = np.interp(alpha, [target, top], [0, top - target])
        cost = (excess / (3 * _DEGREE)) ** 2 + ((alpha - target) / (8 * _DEGREE)) ** 2 + (q / (6 * _DEGREE)) ** 2
        return successor, -(
            cost + ((pitch - alpha) / (20 * _DEGREE)) ** 2 + ((elevator - trimmed) / (20 * _DEGREE)) ** 2
        )

    return known_model(
        name,
        dynamics,
        states={"alpha": (bottom, top), "q": (-10 * _DEGREE, 10 * _DEGREE), "pitch": (-20 * _DEGREE, 35 * _DEGREE)},
        actions={"elevator": travel},
        discount=0.9,
        dt=dt,
        notes=(
            f"Wings level, full thrust, other surfaces at trim, and the true airspeed frozen at {speed:.1f} m/s, at "
            f"which it flies level 4 deg below the stall. The elevator moves at once and is held for {dt:g} s, over "
            f"one midpoint step. Lift and moment beyond the stall at {airframe.stall_alpha / _DEGREE:.1f} deg are "
            "assumed. Nothing is proved of the full aircraft."
        ),
    )
