"""Turn a fleet into banks of scenarios, and the control problems that they need."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.design.axes import Requirements, requirements
from intervalq.models.design.bank import STALL, Assumptions, Bank, Scenario, Trim
from intervalq.models.design.defaults import Chooser, Trimmed, frame_and_pace
from intervalq.models.design.probing import probe_amplitudes, probe_steps
from intervalq.models.design.scenario import design_scenario, severity_spread
from intervalq.models.design.schedule import LANDING_CEILING
from intervalq.models.design.signature import parameter_names, parameter_sizes, tolerances
from intervalq.models.errors import InputError
from intervalq.models.failures import Failure, damage
from intervalq.models.fleet import Condition, Fleet
from intervalq.models.nonlinear.problems import KnownModel
from intervalq.models.nonlinear.stall import stall_problem
from intervalq.models.problem import LinearProblem
from intervalq.models.trim import NoTrim, trim

Problems = dict[str, LinearProblem | KnownModel]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
HEAVIEST, MASSES = 1.16, 6  # Approach speeds are found for so many masses, up to this multiple of the greatest stated.


def design(fleet: Fleet, mapper: Mapper = map) -> tuple[dict[str, Bank], Problems]:
    """One bank for each condition, and the problems that its scenarios name as their controllers.

    `mapper` works like `map`, and may spread a condition's failures over workers.
    """
    banks: dict[str, Bank] = {}
    problems: Problems = {}
    schedule = tuple(condition.name for condition in fleet.conditions) if fleet.airframes else ()
    points = [_trimmed(condition, fleet) for condition in fleet.conditions]
    dt, pace = frame_and_pace(fleet, points)
    # Every setting is checked before any failure is worked on.
    for chosen in [Chooser(fleet, point, dt, pace) for point in points]:
        bank = _bank(chosen, problems, mapper)
        banks[bank.name] = replace(bank, schedule=schedule, airframes=fleet.airframes)
    return banks, problems


def _trimmed(condition: Condition, fleet: Fleet) -> Trimmed:
    try:
        return Trimmed(condition, trim(condition.airframe, condition.altitude, condition.airspeed))
    except NoTrim as error:
        raise InputError(
            f'{fleet.source}: the healthy aircraft has no trim at "{condition.name}": {error}. '
            "Change the airspeed, the altitude or the mass, or check the aircraft's data."
        ) from None


def _assumptions(chosen: Chooser) -> Assumptions:
    condition, settings = chosen.point.condition, chosen.fleet.settings
    frequencies = probe_steps(condition.airframe, chosen.pace) / chosen.dt
    probe = probe_amplitudes(condition.airframe, chosen.point.linear, chosen.limits, frequencies)
    unmodelled, buffet = chosen.unmodelled()
    return Assumptions(
        gust_sigma=condition.gust_sigma,
        model_error=settings.model_error,
        bank=condition.bank,
        path=condition.path,
        command_rates=chosen.command_rates,
        noise=settings.noise.values(),
        bias=settings.bias.values(),
        buffet=buffet + np.radians([settings.buffet.p_dps, settings.buffet.q_dps, settings.buffet.r_dps]),
        probe=settings.probing * probe,
        latency=settings.latency_s,
        absent=tuple(dict.fromkeys(settings.absent)),
        margins=settings.margins.required(chosen.dt),
        loss=chosen.loss,
        pace=chosen.pace,
        chosen=chosen.chosen,
        stated=chosen.stated,
        unmodelled=unmodelled,
        load_limits=chosen.load_limits,
    )


def _landing_masses(condition: Condition, fleet: Fleet) -> tuple[float, ...]:
    """The masses to find approach speeds for, or none if the condition is too high to land from."""
    if condition.altitude > LANDING_CEILING:
        return ()
    heaviest = max(each.airframe.mass for each in (fleet.conditions if fleet.airframes else [condition]))
    return tuple(np.geomspace(condition.airframe.mass / HEAVIEST, HEAVIEST * heaviest, MASSES).tolist())


def _bank(chosen: Chooser, problems: Problems, mapper: Mapper) -> Bank:
    fleet, condition, usual, dt = chosen.fleet, chosen.point.condition, chosen.point.trim, chosen.dt
    settings, masses = fleet.settings, _landing_masses(condition, fleet)
    healthy, assumptions = condition.airframe, _assumptions(chosen)
    sizes = parameter_sizes(healthy)
    scenarios: list[Scenario] = []
    signatures, spreads = [], []
    seen: dict[bytes, str] = {}
    needs = requirements(dt, assumptions, condition.airspeed)
    each = partial(_scenario, condition, usual, needs, masses)
    for failure, (scenario, fit, own) in zip(condition.failures, mapper(each, condition.failures), strict=True):
        first = seen.setdefault((np.round(fit / sizes, 4) + 0.0).tobytes(), failure.name)
        scenarios.append(scenario if first == failure.name else replace(scenario, same_as=first))
        problems.update(own)
        signatures.append(fit)
        spreads.append(severity_spread(healthy, failure, scenario.trim or usual, fit))
    reach = np.maximum(np.abs(signatures).max(axis=0), 0.5 * sizes)
    return Bank(
        name=condition.name,
        dt=dt,
        airframe=healthy,
        assumptions=assumptions,
        scenarios=tuple(scenarios),
        parameters=parameter_names(healthy),
        signatures=np.array(signatures),
        spreads=np.array(spreads),
        tolerance=tolerances(healthy, settings.model_error),
        reach=reach,
        masses=masses,
    )


def _scenario(
    condition: Condition, usual: Trim, needs: Requirements, masses: tuple[float, ...], failure: Failure
) -> tuple[Scenario, Floats, Problems]:
    scenario, fit, linear = design_scenario(condition.name, condition.airframe, usual, needs, masses, failure)
    problems: Problems = {**linear}
    if scenario.trim and failure.name in condition.stall_recovery:
        scenario.controllers[STALL] = name = f"{condition.name}/{failure.name}/{STALL}"
        problems[name] = stall_problem(name, damage(condition.airframe, failure), scenario.trim, needs.dt)
    return scenario, fit, problems
