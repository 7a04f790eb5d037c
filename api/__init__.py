"""Interval Q-learning controllers with checkable bounds, for aircraft that fail in flight.

Each name here is loaded when it is first used, so that a program pays only for what it calls.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from intervalq.cli.report import write_report as write_report
    from intervalq.controllers.database import Database as Database
    from intervalq.controllers.export import export as export
    from intervalq.controllers.policy import Policy as Policy
    from intervalq.identification.identify import identify as identify
    from intervalq.identification.measurement import Measurement as Measurement
    from intervalq.identification.measurement import Position as Position
    from intervalq.models.aircraft import read_aircraft as read_aircraft
    from intervalq.models.errors import InputError as InputError
    from intervalq.models.errors import RunError as RunError
    from intervalq.models.fleet import read_fleet as read_fleet
    from intervalq.models.linearize import linearize as linearize
    from intervalq.models.problem_file import linear_problem as linear_problem
    from intervalq.models.problem_file import read_problem as read_problem
    from intervalq.models.trim import trim as trim
    from intervalq.onboard.autopilot import Autopilot as Autopilot
    from intervalq.onboard.replay import replay as replay
    from intervalq.onboard.status import Status as Status
    from intervalq.simulation.campaign import campaign as campaign
    from intervalq.simulation.loop import simulate as simulate
    from intervalq.simulation.synthesize import synthesize as synthesize
    from intervalq.synthesis.learners.learn import learn as learn
    from intervalq.synthesis.linear import train as train

_HOMES = {
    "Autopilot": "onboard.autopilot",
    "Database": "controllers.database",
    "InputError": "models.errors",
    "Measurement": "identification.measurement",
    "Policy": "controllers.policy",
    "Position": "identification.measurement",
    "RunError": "models.errors",
    "Status": "onboard.status",
    "campaign": "simulation.campaign",
    "export": "controllers.export",
    "identify": "identification.identify",
    "learn": "synthesis.learners.learn",
    "linear_problem": "models.problem_file",
    "linearize": "models.linearize",
    "read_aircraft": "models.aircraft",
    "read_fleet": "models.fleet",
    "read_problem": "models.problem_file",
    "replay": "onboard.replay",
    "simulate": "simulation.loop",
    "synthesize": "simulation.synthesize",
    "train": "synthesis.linear",
    "trim": "models.trim",
    "write_report": "cli.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'intervalq' has no attribute '{name}'")
    value = globals()[name] = getattr(importlib.import_module(f"intervalq.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
