"""Seeded Monte Carlo flights on Dask."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from intervalq.controllers.database import Database
from intervalq.models.design.bank import schedule_of
from intervalq.models.errors import InputError, RunError
from intervalq.models.wind import DOWN_GUST
from intervalq.onboard.autopilot import Autopilot
from intervalq.simulation.campaign.evidence import cannot_land, evidence, trims
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.score import score
from intervalq.simulation.campaign.statistics import Campaign, Run
from intervalq.simulation.flight import Flight
from intervalq.simulation.loop import fly, plant_maker
from intervalq.simulation.plant import PlantMaker
from intervalq.simulation.plant.turbulence import strengths
from intervalq.simulation.rivals.variants import MMAE_START, VARIANTS, Variant, variant_name
from intervalq.simulation.trial import SECONDS_AFTER_FAILURE, Trial
from intervalq.synthesis.cluster.connection import ClusterOptions, connect
from intervalq.synthesis.cluster.pool import warm_once

MAX_RUNS = 1_000_000


@dataclass
class Runner:
    """Flies a plan's runs, and keeps one autopilot for each schedule."""

    database: Database
    plan: Plan = field(default_factory=Plan)
    variants: tuple[Variant, ...] = VARIANTS
    plant: str | PlantMaker | None = None
    _idle: dict[tuple[str, ...], list[Autopilot]] = field(default_factory=dict)

    def flights(self, seed: int) -> list[Flight]:
        """The run with this seed, under each variant."""
        return self._fly(self.plan.trial(self.database.banks, seed))

    def _fly(self, trial: Trial) -> list[Flight]:
        # An autopilot is taken out while it flies, since a worker may have several threads.
        schedule = self.database.banks[trial.condition].schedule or (trial.condition,)
        idle, autopilot = self._idle.setdefault(schedule, []), None
        with contextlib.suppress(IndexError):
            autopilot = idle.pop()
        autopilot = autopilot or Autopilot(self.database, trial.condition, prepare="none")
        flights = [fly(autopilot, trial, variant, self.plant) for variant in self.variants]
        idle.append(autopilot)
        return flights

    def rehearse(self) -> None:
        """Compile what the flights need."""
        trial = self.plan.trial(self.database.banks, 0)
        self._fly(replace(trial, strikes=(), seconds=MMAE_START + 1))

    def run(self, seed: int) -> Run:
        flights = self.flights(seed)
        trial, scores = flights[0].trial, {flight.variant: score(flight, self.database) for flight in flights}
        bank, weather = flights[0].bank, trial.gust_sigma
        return Run(
            seed=seed,
            condition=trial.condition,
            failure=trial.failure.name,
            gust_sigma=strengths(weather, bank.airframe.span, flights[0].true("altitude")[0])[DOWN_GUST],
            turning=bool(trial.banks),
            scores=scores,
            evidence=next((evidence(f) for f in flights if _lost_to_the_failure(f)), ""),
            plant=flights[0].plant,
            turbulence=weather if isinstance(weather, str) else "",
            mass=trial.mass,
            latency=trial.latency,
            headwind=trial.headwind,
            crosswind=trial.crosswind,
            cannot_land=cannot_land(flights[0], self.database) if trial.start else "",
            damaged_and_trims=bool(trial.failure.effects) and trims(flights[0]),
        )


def _lost_to_the_failure(flight: Flight) -> bool:
    """Whether to ask if it could have been saved: if the oracle lost it, or it never began its way to the runway."""
    if not flight.trial.start:
        return flight.lost and flight.variant == "oracle"
    return flight.lost and not flight.touchdown and flight.time[-1] < flight.trial.failure_time + SECONDS_AFTER_FAILURE


def _runs(runner: Runner, seeds: range) -> list[Run]:
    warm_once(Runner.rehearse, runner)
    return [runner.run(seed) for seed in seeds]


def default_variants(plan: Plan) -> tuple[str, ...]:
    """Every variant, but for landings, which take many times as long, `switching` alone."""
    return ("switching",) if plan.land else VARIANTS


def _needed(database: Database, plan: Plan) -> Database:
    """What the workers are sent: the schedules that the plan starts in, and their controllers."""
    banks = {point.name for bank, _ in plan.choices(database.banks) for point in schedule_of(database.banks, bank)}
    return database.part(banks)


def campaign(
    database: Database,
    runs: int,
    *,
    seed: int = 0,
    plan: Plan | None = None,
    variants: Sequence[Variant] | None = None,
    plant: str | PlantMaker | None = None,
    progress: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Campaign:
    """Fly `runs` trials of `plan`, each under the `variants`. Only rounding depends on the workers.

    Run `i` has the seed `seed * 1_000_000 + i`, from which `replay_run` flies it again.
    """
    if not 1 <= runs <= MAX_RUNS:
        raise InputError(f"A campaign has from 1 to {MAX_RUNS:,} runs, not {runs}. Change the number.")
    plan = plan or Plan()
    variants = tuple(dict.fromkeys(variants or default_variants(plan)))
    if len(set(names := tuple(map(variant_name, variants)))) < len(names):
        raise InputError(f"Two of the variants {', '.join(names)} have one name. Give your controller another `name`.")
    runner = Runner(_needed(database, plan), plan, variants, plant)
    first = runner.plan.trial(database.banks, seed)
    plant_maker(plant)(database.banks[first.condition], first, 1)
    size = max(1, min(runs // 20, round(600 / len(runner.variants) / (plan.seconds + 1 + 600 * plan.land))))
    seeds = range(seed * MAX_RUNS, seed * MAX_RUNS + runs)
    batches, done = [seeds[i : i + size] for i in range(0, runs, size)], []
    with connect(tasks=len(batches), **cluster) as pool:
        for outcome in pool.map(_runs, batches, total=len(batches), label="Flying", shared=runner, progress=progress):
            if outcome.value is None:
                raise (InputError if outcome.refused else RunError)(
                    f"The run with a seed from {outcome.item[0]} to {outcome.item[-1]} failed: {outcome.error}"
                )
            done += outcome.value
    return Campaign(runner.plan, names, tuple(sorted(done, key=lambda run: run.seed)))


def replay_run(
    database: Database,
    seed: int,
    *,
    plan: Plan | None = None,
    variants: Sequence[Variant] | None = None,
    plant: str | PlantMaker | None = None,
) -> list[Flight]:
    """The flights of the campaign's run that has this seed."""
    plan = plan or Plan()
    return Runner(database, plan, tuple(variants or default_variants(plan)), plant).flights(seed)
