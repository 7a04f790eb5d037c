"""What a campaign compares: ways of choosing among our controllers, and other controllers. All share the filter."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from intervalq.controllers.linear.controller import LinearController
from intervalq.identification.online.screening import SOUND
from intervalq.models.airframe import ALTITUDE, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.failures import HEALTHY
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.laws import Substitute
from intervalq.simulation.nearest import right_models
from intervalq.simulation.plant.turbulence import strengths
from intervalq.simulation.rivals.controller import Rival
from intervalq.simulation.rivals.indi import Indi
from intervalq.simulation.rivals.mmae import MultipleModel
from intervalq.simulation.trial import Trial

ORACLE_DELAY = 1.0
MMAE_START = 8.0  # Filters with steady gains start from the EKF's estimate, once that has settled.

Supervisor = Callable[[float, Floats], None]
"""Called with the time and the measurement before each step of the autopilot."""


def _switching(autopilot: Autopilot, trial: Trial, true: Airframe) -> Supervisor:
    return lambda time, z: None


def _no_switching(autopilot: Autopilot, trial: Trial, true: Airframe) -> Supervisor:
    return lambda time, z: autopilot.hold(HEALTHY) if time == 0 else None


def _bank_only(autopilot: Autopilot, trial: Trial, true: Airframe) -> Supervisor:
    return _keeping_to_bank(autopilot, trial, None)


def _keeping_to_bank(autopilot: Autopilot, trial: Trial, law: Substitute | None) -> Supervisor:
    waiting = [law]
    return lambda time, z: autopilot.keep_to_bank(waiting.pop()) if waiting and time >= trial.rivals_from else None


def _oracle(autopilot: Autopilot, trial: Trial, true: Airframe, delay: float) -> Supervisor:
    """Is told the right model `delay` seconds after each failure strikes."""
    strikes = sorted(trial.strikes, key=lambda strike: strike.time)
    news = [
        (
            strike.time + delay,
            right_models(autopilot.bank, true, replace(trial, strikes=tuple(strikes[: i + 1])).failure)[0],
        )
        for i, strike in enumerate(strikes)
    ]

    def supervise(time: float, z: Floats) -> None:
        if time == 0:
            autopilot.hold(HEALTHY, recover=True)
        elif news and time >= news[0][0] - 1e-9:
            name = news.pop(0)[1]
            if name != autopilot.scenario.name:
                autopilot.hold(name, recover=True)
                autopilot.observer.filter.reopen()

    return supervise


def _mmae(autopilot: Autopilot, trial: Trial, true: Airframe) -> Supervisor:
    """Selects by a bank of filters. It is spared the readings that are wild, or that the autopilot has isolated."""
    rivals: list[MultipleModel] = []

    def supervise(time: float, z: Floats) -> None:
        if time == 0:
            return autopilot.hold(HEALTHY, recover=True)
        ekf = autopilot.observer.filter
        if not rivals and time >= MMAE_START:
            bank = autopilot.bank
            _, _, vertical, rolling = strengths(trial.gust_sigma, bank.airframe.span, bank.trim.state[ALTITUDE])
            rivals.append(MultipleModel(bank, vertical, rolling, ekf))
        for rival in rivals:
            before, readings = rival.selected, z[: ekf.dim_z]
            sound = (np.abs(readings - ekf.sight.expected) < 100 * ekf.sight.sigma) & (ekf.health == SOUND)
            rival.step(readings, autopilot.action, sound)
            if rival.selected != before:
                autopilot.hold(autopilot.bank.names[rival.selected], recover=True)

    return supervise


def _clipped_lqr(controller: LinearController) -> Callable[[Floats], Floats]:
    K, actions = controller.quadratic.K, controller.problem.actions
    return lambda state: (K @ state).clip(actions.low, actions.high)


def _lqr_bank(autopilot: Autopilot, trial: Trial, true: Airframe) -> Supervisor:
    """Each problem's own regulator, clipped, under our selector and our set points."""
    return _keeping_to_bank(autopilot, trial, _clipped_lqr)


_SUPERVISORS: dict[str, Callable[[Autopilot, Trial, Airframe], Supervisor]] = {
    "switching": _switching,
    "no-switching": _no_switching,
    "oracle": partial(_oracle, delay=ORACLE_DELAY),
    "instant-oracle": partial(_oracle, delay=0.0),
    "mmae": _mmae,
    "bank-only": _bank_only,
    "lqr-bank": _lqr_bank,
}
_CONTROLLERS: dict[str, type[Rival]] = {Indi.name: Indi}
VARIANTS = (*_SUPERVISORS, *_CONTROLLERS)

Variant = str | type[Rival]
"""One of `VARIANTS`, or the class of a controller."""


def variant_name(variant: Variant) -> str:
    """The name that a variant's results have. Raises `InputError` if it is no variant."""
    if isinstance(variant, type) and callable(getattr(variant, "step", None)):
        return str(getattr(variant, "name", variant.__name__))
    if variant not in VARIANTS:
        raise InputError(
            f'There is no variant "{variant}". Use one of: {", ".join(VARIANTS)}; or from Python, a class with `step`.'
        )
    return str(variant)


def take_up(variant: Variant, autopilot: Autopilot, trial: Trial, true: Airframe) -> tuple[Supervisor, Rival | None]:
    """A variant's supervisor for one flight, and any controller that flies while the autopilot only watches."""
    name = variant_name(variant)
    if isinstance(variant, str) and name in _SUPERVISORS:
        return _SUPERVISORS[name](autopilot, trial, true), None
    if trial.start:
        raise InputError(
            f'"{name}" cannot land: the landing guidance works through the stored controllers. Leave it out.'
        )
    return _no_switching(autopilot, trial, true), (_CONTROLLERS[name] if isinstance(variant, str) else variant)(
        autopilot.bank
    )
