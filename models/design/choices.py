"""The settings that a bank was designed with, and where each came from."""

import math
from dataclasses import dataclass

from intervalq.models.design.bank import Bank
from intervalq.models.design.mixing import surface_moves

STATED = "stated"
_USUAL = "the same for every aircraft"
_RATE_WEIGHT = "0.05, or more to keep the loop slower than its delays"

RULES = {
    "dt_s": "1/3 rad of the short period and Dutch roll, 0.7 of any time constant, 0.05 of a divergence's",
    "limits.speed": _USUAL,
    "limits.alpha_deg": "10 deg, or less if that would pass the load at which it is lost",
    "limits.q_dps": "alpha's limit at the short period's frequency, or twice the steepest turn's rate",
    "limits.pitch_deg": _USUAL,
    "limits.beta_deg": _USUAL,
    "limits.p_dps": "0.6 of the bank's limit at the Dutch roll's frequency",
    "limits.r_dps": "sideslip's limit at the Dutch roll's frequency, or twice the steepest turn's rate",
    "limits.bank_deg": "15 deg beyond the commanded bank, and at least 35",
    "limits.least_load_g": "that at which it is lost",
    "limits.most_load_g": "that at which it is lost",
    **{f"weights.{name}": _USUAL for name in ("speed", "alpha", "q", "pitch", "beta", "p", "r", "bank")},
    "weights.surfaces": _USUAL,
    "weights.thrust": _USUAL,
    **{f"weights.{role}_rate": _RATE_WEIGHT for role in ("roll", "pitch", "yaw")},
    "commands.acceleration_g": _USUAL,
    "commands.path_dps": "0.04 of q's limit",
    "commands.bank_dps": "a sixth of p's limit, or a third of the rate that the roll surfaces can hold",
    "loss.bank_deg": _USUAL,
    "loss.sideslip_deg": _USUAL,
    "loss.least_pitch_deg": _USUAL,
    "loss.most_pitch_deg": _USUAL,
    "loss.least_load_g": "-0.4 of the greatest",
    "loss.most_load_g": "2.1 + 24,000 / (10,000 + the weight in lb), from 2.5 to 3.8",
    "loss.stall_s": "10 s, and less in proportion below 65 m/s",
}
"""How each key of a fleet file is derived where the file does not state it."""


@dataclass(frozen=True)
class ChosenSetting:
    """A `key` of a fleet file, its `value` in the key's unit, and whether the file `stated` it.

    `source` is "stated", or the rule that derived it.
    """

    key: str
    value: float
    stated: bool
    source: str


def choices(bank: Bank) -> list[ChosenSetting]:
    """What was chosen for one condition. A database that was made without such a record has none."""
    a, pace = bank.assumptions, bank.assumptions.pace
    if not a.chosen:
        return []
    rows = [
        ChosenSetting(key, value, key in a.stated, STATED if key in a.stated else RULES.get(key, ""))
        for key, value in a.chosen.items()
    ]
    rows += [
        ChosenSetting("pace.modes", pace.modes, False, "the frame that its modes call for, over 0.2 s"),
        ChosenSetting("pace.path", pace.path, False, "its speed over 65 m/s, up to 1"),
        ChosenSetting("pace.frames", pace.frames, False, "the frame that its modes call for, over dt_s"),
    ]
    probes = ((move.name, math.degrees(a.probe[move.probe])) for move in surface_moves(bank.airframe))
    return rows + [
        ChosenSetting(f"probe.{name}_deg", float(f"{size:.3g}"), False, "moves its rate by about 4 % of the limit")
        for name, size in probes
        if size
    ]
