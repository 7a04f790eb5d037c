"""A campaign's runs, and their statistics with 95 % confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from intervalq.simulation.campaign.calibration import Calibration, calibration
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.score import Score
from intervalq.simulation.touchdown import BOX

AGAIN = 60.0  # A flight counts as certified again within so many seconds of its failure.
_TRACKING = "height_lost_m", "bank_error_deg", "path_error_deg"


@dataclass(frozen=True)
class Run:
    """One trial under each variant. `evidence` says why, if the oracle lost it, or a landing was lost early.

    `gust_sigma` is the vertical gust's at the start, and `turbulence` names the standard's level if it is one.
    `cannot_land` says why the true aircraft can hold the glide path at no allowed speed, if it was to land and cannot.
    """

    seed: int
    condition: str
    failure: str
    gust_sigma: float
    turning: bool
    scores: dict[str, Score]
    evidence: str = ""
    plant: str = ""
    turbulence: str = ""
    mass: float | None = None
    latency: float | None = None
    headwind: float = 0.0
    crosswind: float = 0.0
    cannot_land: str = ""
    damaged_and_trims: bool = False

    def lost_avoidably(self, variant: str) -> bool:
        """Whether this variant lost the aircraft, and another did not."""
        return bool(self.scores[variant].loss) and not all(score.loss for score in self.scores.values())


@dataclass(frozen=True)
class Statistic:
    """A figure and its interval. All three are NaN when there is nothing to estimate from."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def share(outcomes: Sequence[bool]) -> Statistic:
    """Clopper and Pearson's interval."""
    hits, n = sum(outcomes), len(outcomes)
    if not n:
        return Statistic()
    low = special.betaincinv(hits, n - hits + 1, 0.025) if hits else 0.0
    return Statistic(hits / n, float(low), float(special.betaincinv(hits + 1, n - hits, 0.975)) if hits < n else 1.0)


def hourly(count: int, seconds: float) -> Statistic:
    """Garwood's interval for a Poisson rate."""
    if not seconds:
        return Statistic()
    low = special.gammaincinv(count, 0.025) if count else 0.0
    return Statistic(*(float(n) * 3600 / seconds for n in (count, low, special.gammaincinv(count + 1, 0.975))))


def resampled(values: Sequence[Any], statistic: Callable[[np.ndarray], Any]) -> Statistic:
    """The percentile bootstrap."""
    if not values:
        return Statistic()
    data, random = np.array(values), np.random.default_rng(0)
    repeats = [statistic(random.choice(data, len(data))) for _ in range(400)]
    return Statistic(float(statistic(data)), *np.quantile(repeats, [0.025, 0.975], method="nearest").tolist())


def _pooled(pairs: np.ndarray) -> float:
    return float(pairs[:, 0].sum() / pairs[:, 1].sum())


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))


@dataclass(frozen=True)
class Campaign:
    plan: Plan
    variants: tuple[str, ...]
    runs: tuple[Run, ...]

    @property
    def survivable(self) -> list[Run]:
        """The runs that the oracle survives, or all of them if it did not fly."""
        return [run for run in self.runs if "oracle" not in run.scores or not run.scores["oracle"].loss]

    def statistics(self, variant: str) -> dict[str, Statistic]:
        """Losses count every run. The rest leave out the runs that the oracle loses, which end too soon to judge.

        The time to select is over the runs with damage, and is infinite in a run that ends on a wrong model. Tracking
        errors are over the runs that this variant survives.
        """
        runs = self.survivable
        scores = [run.scores[variant] for run in runs]
        alive, healthy = [s for s in scores if not s.loss], sum(s.healthy_seconds for s in scores)
        times = [s.seconds_to_select for s in scores if s.seconds_to_select != 0]
        saved = [run.scores[variant] for run in self.runs if run.damaged_and_trims and not run.scores[variant].loss]
        figures = {
            "lost": share([bool(run.scores[variant].loss) for run in self.runs]),
            "lost_of_survivable": share([bool(s.loss) for s in scores]),
            "lost_avoidably": share([run.lost_avoidably(variant) for run in self.runs]),
            "limit_exceeded": share([s.exceeded for s in scores]),
            "warned_before_exceeding": share([s.warned_first for s in scores if s.exceeded]),
            "right": share([s.right for s in scores]),
            "right_turning": share([run.scores[variant].right for run in runs if run.turning]),
            "right_level": share([run.scores[variant].right for run in runs if not run.turning]),
            "right_without_ties": share([s.nearest for s in scores]),
            "median_seconds_to_select": resampled([math.inf if t is None else t for t in times], np.median),
            "height_lost_m": resampled([s.height_lost for s in alive], np.mean),
            "bank_error_deg": resampled([s.bank_error for s in alive], _rms),
            "path_error_deg": resampled([s.path_error for s in alive], _rms),
            "false_switches_per_hour": hourly(sum(s.false_switches for s in scores), healthy),
            "runs_with_a_false_switch": share([s.false_switches > 0 for s in scores]),
            "false_inversions_per_hour": hourly(sum(s.false_inversions for s in scores), healthy),
            "false_designs_per_hour": hourly(sum(s.false_designs for s in scores), healthy),
            "runs_with_a_design": share([s.designs > 0 for s in scores]),
            "steps_recovering": resampled([s.recovering_steps / s.steps for s in scores], np.mean),
            "certified_again": share(
                [s.seconds_to_certify is not None and s.seconds_to_certify <= AGAIN for s in saved]
            ),
            "warnings_per_run": resampled([sum(s.warnings.values()) for s in scores], np.mean),
            "steps_certified": resampled([s.certified_steps / s.steps for s in scores], np.mean),
            "certified_on_a_wrong_model": resampled(
                [(s.certified_on_wrong_model, s.certified_steps) for s in scores if s.certified_steps], _pooled
            ),
            "runs_wrongly_certified": share([run.scores[variant].wrongly_certified > 0 for run in self.runs]),
        }
        if not self.plan.land:
            return figures
        # A descent to a runway is no error of tracking.
        return self._landings(variant) | {name: figure for name, figure in figures.items() if name not in _TRACKING}

    def calibration(self, variant: str) -> Calibration:
        """The claims of every run, lost or not, against the truth."""
        return calibration([run.scores[variant] for run in self.runs])

    def _landings(self, variant: str) -> dict[str, Statistic]:
        """Of the runs whose aircraft can hold the glide path, those that end in the box, and those that end well."""
        scores = [run.scores[variant] for run in self.runs if not run.cannot_land]
        return {
            "in_the_box": share([s.touchdown is not None and not s.touchdown.beyond(BOX) for s in scores]),
            "survivable_landing": share([not s.loss for s in scores]),
        }

    def missed_landings(self) -> list[dict[str, Any]]:
        """The runs that the first variant did not land in the box, with the cause."""
        rows = []
        for run in self.runs if self.plan.land else ():
            score = run.scores[self.variants[0]]
            if cause := score.loss or " and ".join(score.touchdown.beyond(BOX) if score.touchdown else ()):
                where = {
                    "seed": run.seed,
                    "condition": run.condition,
                    "failure": run.failure,
                    "selected": score.selected,
                }
                rows.append(where | {"cause": cause, "cannot_land": run.cannot_land, "evidence": run.evidence})
        return rows

    def by_failure(self, variant: str) -> list[dict[str, Any]]:
        """Counts of runs for each condition and family of failures."""
        groups: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in self.runs:
            groups[run.condition, run.failure.partition(":")[0]].append(run)
        rows = []
        for (condition, family), runs in sorted(groups.items()):
            scores = [run.scores[variant] for run in runs]
            times = [s.seconds_to_select for s in scores if s.seconds_to_select is not None]
            rows.append(
                {
                    "condition": condition,
                    "failure": family,
                    "runs": len(runs),
                    "lost": sum(bool(s.loss) for s in scores),
                    "right": sum(s.right for s in scores),
                    "median_seconds": float(np.median(times)) if times else None,
                    "inversion_fired": sum("inversion" in s.warnings for s in scores),
                    "residual_fired": sum("residual" in s.warnings for s in scores),
                }
            )
        return rows

    def losses(self) -> list[dict[str, Any]]:
        """The runs that the first variant or the oracle lost, to be replayed by their seeds."""
        return [
            {"seed": run.seed, "condition": run.condition, "failure": run.failure}
            | {"loss": run.scores[self.variants[0]].loss, "oracle_loss": oracle, "evidence": run.evidence}
            for run in self.runs
            if (oracle := run.scores["oracle"].loss if "oracle" in run.scores else "")
            or run.scores[self.variants[0]].loss
        ]

    def summary(self) -> dict[str, Any]:
        """What `intervalq campaign` shows. The headline figures are the first variant's."""
        tables = {variant: self.statistics(variant) for variant in self.variants}
        first = self.variants[0]
        return {
            "runs": len(self.runs),
            "plant": self.runs[0].plant,
            "lost": sum(bool(run.scores[first].loss) for run in self.runs),
            "oracle_lost": len(self.runs) - len(self.survivable) if "oracle" in self.variants else None,
            "lost_of_survivable": sum(bool(run.scores[first].loss) for run in self.survivable),
            "right_share": tables[first]["right"].value,
            "median_seconds_to_select": tables[first]["median_seconds_to_select"].value,
            "variants": {variant: {key: asdict(e) for key, e in table.items()} for variant, table in tables.items()},
            "calibration": asdict(self.calibration(first)),
            "failures": self.by_failure(first),
            "losses": self.losses(),
            "missed_landings": self.missed_landings(),
        }
