"""What a recovery is asked for: head for the commands, keep the certified limits, and above all survive."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Records
from intervalq.models.design.bank import LossCriteria
from intervalq.models.design.recovering import Recovering
from intervalq.models.envelope import GROUND_FADING
from intervalq.models.trim import STALL_MARGIN
from intervalq.models.wind import FORWARD_GUST, shear
from intervalq.onboard.guidance.profile import heights_at
from intervalq.onboard.guidance.situation import Aim, Glide, Situation
from intervalq.onboard.recovery.planner import LOAD, PATH, TERM, Task

Term = tuple[float, float, float, int]


def cost_terms(now: Situation, aim: Aim, loss: LossCriteria, s: Recovering) -> Records:
    sizes = [(high - low) / 2 for _, low, high in now.law.ranges]
    return np.array([*_goals(now, aim, sizes, s), *_certified(now, sizes, s), *_survival(now, aim, loss, s)], TERM)


def _goals(now: Situation, aim: Aim, sizes: list[float], s: Recovering) -> list[Term]:
    """The commands are at the centre of the certified set."""
    goals = {
        af.SPEED: (aim.speed, s.speed_unit * sizes[af.SPEED]),
        af.BETA: (0.0, s.beta_unit * sizes[af.BETA]),
        af.BANK: (aim.bank, s.bank_unit * sizes[af.BANK]),
        af.P: (0.0, s.rate_unit * sizes[af.P]),
        af.Q: (0.0, s.pitch_rate_unit * sizes[af.Q]),
        af.R: (0.0, s.rate_unit * sizes[af.R]),
        PATH: (aim.path, s.path_unit),
        LOAD: (1 / math.cos(aim.bank), s.load_unit),
    }
    if aim.glide:  # Its heights and slopes are the references.
        goals[af.SPEED] = aim.speed, s.precise_speed_unit * sizes[af.SPEED]
        goals[af.BANK] = aim.bank, s.precise_bank_unit * sizes[af.BANK]
        goals[PATH], goals[af.ALTITUDE] = (0.0, s.sink_unit / now.speed), (0.0, s.height_unit)
    return [(goal, goal, unit, signal) for signal, (goal, unit) in goals.items()]


def _certified(now: Situation, sizes: list[float], s: Recovering) -> list[Term]:
    slowest = min(now.least_airspeed * now.speed / now.airspeed, _fastest(now, s))
    return [
        (slowest, math.inf, s.certified_unit * sizes[af.SPEED], af.SPEED),
        *(
            (trim + s.certified * low, trim + s.certified * high, s.certified_unit * sizes[motion], motion)
            for motion, (trim, low, high) in enumerate(now.law.ranges)
            if motion != af.SPEED
        ),
    ]


def _survival(now: Situation, aim: Aim, loss: LossCriteria, s: Recovering) -> list[Term]:
    fastest = _fastest(now, s)
    lost = {
        af.BANK: (-loss.bank, loss.bank),
        af.BETA: (-loss.sideslip, loss.sideslip),
        af.PITCH: (loss.least_pitch, loss.most_pitch),
        LOAD: (loss.least_load, loss.most_load),
    }
    return [
        *(
            (s.lost * low, s.lost * high, s.lost_unit * (high - low) / 2, signal)
            for signal, (low, high) in lost.items()
        ),
        (-math.inf, fastest, s.overspeed_unit * fastest, af.SPEED),
        (-math.inf, now.stall_alpha - STALL_MARGIN, s.stall_unit * now.stall_alpha, af.ALPHA),
        (-math.inf if aim.glide else s.floor_height, math.inf, s.floor_unit, af.ALTITUDE),
    ]


def _fastest(now: Situation, s: Recovering) -> float:
    return (1 - s.speed_room) * now.greatest_airspeed * now.speed / now.airspeed - s.gust_room * now.gust


def foresee_glide(task: Task, times: Floats, glide: Glide, now: Situation, airframe: Airframe, s: Recovering) -> None:
    """Add what the glide path holds at these `times`: its heights and slopes, the shear, and the ground's effect."""
    heights, slopes = heights_at(glide.profile, glide.along + glide.forward * times)
    task.references[:, af.ALTITUDE] = heights + now.altitude - glide.height
    task.references[:, PATH] = slopes * glide.forward / now.speed
    met = np.maximum(heights + (glide.height - heights[0]) * np.exp(-times / s.closing_seconds), 0.0)
    nearer, gear = np.exp(-met / (GROUND_FADING * airframe.span)), airframe.gear
    task.changes[:, [af.LIFT, af.PITCHING]] += np.outer(nearer - nearer[0], (gear.ground_lift, gear.ground_pitching))
    winds = np.array([shear(height + gear.height) for height in met.tolist()])
    task.gusts[:, FORWARD_GUST] -= glide.headwind * (winds - winds[0])
