"""Draw a campaign's trials. Each depends only on the plan and on its own seed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from intervalq.models import airframe as af
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import Failure
from intervalq.simulation.trial import LIGHT, MODERATE, SECONDS_AFTER_FAILURE, Strike, Trial, turns

SPEED_SPREAD = 0.05
HEIGHT_SPREAD = 300.0
MODEL_ERROR = 0.05


@dataclass(frozen=True)
class Plan:
    """What a campaign draws from.

    Every scenario of the `conditions` and `failures` (names or families) is equally likely; none means all. The
    turbulence is one of `gust_sigmas`, and the flight one of `turning`. With `spread`, a flight starts up to 5 % and
    300 m from its condition. With `leave_out`, the selector has no model of the failure's family.
    """

    conditions: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    gust_sigmas: tuple[float, ...] = (LIGHT, MODERATE)
    turning: tuple[bool, ...] = (False, True)
    seconds: float = SECONDS_AFTER_FAILURE
    spread: bool = True
    leave_out: bool = False

    def choices(self, banks: Mapping[str, Bank]) -> list[tuple[Bank, Failure]]:
        chosen = [choose_bank(banks, name) for name in self.conditions or list(banks) or [""]]
        everything = [(bank, scenario.failure) for bank in chosen for scenario in bank.scenarios]
        known = list(dict.fromkeys(name for _, failure in everything for name in (failure.family, failure.name)))
        for name in self.failures:
            if name not in known:
                raise InputError(f'There is no failure "{name}". {suggest(name, known)}')
        return [(bank, f) for bank, f in everything if not self.failures or {f.name, f.family} & set(self.failures)]

    def trial(self, banks: Mapping[str, Bank], seed: int) -> Trial:
        """The trial of one run. A failure in a sweep gets any severity up to half-way to its neighbours."""
        random, choices = Trial("", (), seed).random("plan"), self.choices(banks)
        bank, failure = choices[random.integers(len(choices))]
        where, faster, higher, at = random.uniform([0, -1, -1, 10], [1, 1, 1, 20]).tolist()
        kin = {s.name for s in bank.scenarios if s.failure.family == failure.family}
        kin |= {s.same_as for s in bank.scenarios if s.name in kin and s.same_as}
        if failure.least < failure.most:
            failure = failure.at(round(failure.least + where * (failure.most - failure.least), 3))
        speed, altitude = bank.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
        airspeed = speed / true_per_equivalent(altitude) * (1 + SPEED_SPREAD * faster)
        trial = Trial(
            condition=bank.name,
            strikes=(Strike(round(at / bank.dt) * bank.dt, failure),),
            seed=seed,
            gust_sigma=float(random.choice(self.gust_sigmas)),
            airspeed=failure.start_airspeed or (airspeed if self.spread else None),
            height=min(HEIGHT_SPREAD, altitude / 3) * higher * self.spread,
            model_error=MODEL_ERROR,
            seconds=self.seconds,
            left_out=tuple(sorted(kin)) if self.leave_out else (),
        )
        return (
            replace(trial, banks=turns(trial.random("turns"), at + self.seconds))
            if random.choice(self.turning)
            else trial
        )
