"""Results as flat tables, with the unit in each column's name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from intervalq.controllers.database import Database
from intervalq.controllers.database.coverage import scenario_standing
from intervalq.controllers.database.writer import operating_point
from intervalq.identification.logs import log_columns
from intervalq.onboard.status import Status
from intervalq.simulation.touchdown import Touchdown

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight

Row = dict[str, Any]
Table = Mapping[str, Any]
"""Columns of equal length, by name."""

# Each table's name, with {} for its number, and the columns by which an earlier export of it is known.
TABLES = {
    "flight-{}": {"true_bank_rad", "wanted_bank_rad", "selected", "status"},
    "flights": {"flight", "failure", "variant", "certified_share"},
    "events": {"flight", "time", "kind", "message"},
    "campaign-{}-runs": {"seed", "variant", "plant", "warnings"},
    "campaign-{}-statistics": {"variant", "figure", "low", "high"},
    "controllers": {"name", "standing", "kind", "mean_width"},
    "scenarios": {"condition", "failure", "reason", "lateral_controller"},
}
# Programs may read columns by position, so these of a run stay first, and its other fields follow the score.
_RUN_FIRST = ("seed", "condition", "failure", "gust_sigma", "turning", "evidence", "plant")
_SCORE_LAST = (
    *("certified_seconds", "certified_on_wrong_model", "minutes", "summed_risk"),
    *("recovering_steps", "designs", "false_designs", "seconds_to_certify", "seconds_to_exceed"),
)


def table_names(flights: int, campaigns: int) -> list[str]:
    """The tables that so many flights and campaigns can give."""
    counts = {"flight": flights, "flights": flights, "events": flights, "campaign": campaigns}
    names = (name.format(n + 1) for name in TABLES for n in range(counts.get(name.partition("-")[0], 1)))
    return list(dict.fromkeys(names))


def all_tables(database: Database, flights: "Sequence[Flight]", campaigns: "Sequence[Campaign]") -> dict[str, Table]:
    """Every table that has rows, by name, the most particular first."""
    tables = {f"flight-{number}": flight_table(flight) for number, flight in enumerate(flights, 1)}
    rows = {
        "flights": [{"flight": n} | _outcome(flight.summary(), flight.touchdown) for n, flight in enumerate(flights, 1)]
    }
    rows["events"] = [{"flight": n} | e.row() for n, flight in enumerate(flights, 1) for e in flight.events]
    for number, campaign in enumerate(campaigns, 1):
        rows[f"campaign-{number}-runs"] = run_rows(campaign)
        rows[f"campaign-{number}-statistics"] = [
            {"variant": variant, "figure": figure} | asdict(estimate)
            for variant in campaign.variants
            for figure, estimate in campaign.statistics(variant).items()
        ]
    rows["controllers"] = [_scalars(database.describe(name)) for name in database.controllers]
    rows["scenarios"] = scenario_rows(database)
    tables |= {name: _columns(found) for name, found in rows.items() if found}
    if rows["scenarios"]:
        tables["scenarios"] = {**tables["scenarios"], **_columns(_coverage_rows(database))}
    return tables


def _outcome(fields: Row, touchdown: Touchdown | None) -> Row:
    """The scalars among `fields`, and then the touchdown's columns, which are empty if there was none."""
    figures = (touchdown or Touchdown(math.nan, math.nan, math.nan, math.nan)).row()
    others = {key: value for key, value in _scalars(fields).items() if key != "touchdown"}
    return others | {f"touchdown_{key}": value for key, value in figures.items()}


def _scalars(row: Row) -> Row:
    return {key: value for key, value in row.items() if not isinstance(value, dict | list)}


def _columns(rows: Sequence[Row]) -> Table:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def scenario_rows(database: Database) -> list[Row]:
    """Each scenario with its controllers, and where the model of its aircraft still trims."""
    rows = []
    for condition, bank in database.banks.items():
        for scenario in bank.scenarios:
            row: Row = {"condition": condition, "failure": scenario.name, "reason": scenario.reason}
            row |= {f"{axis}_controller": name for axis, name in scenario.controllers.items()}
            if advice := scenario.advice:
                row["min_airspeed_mps"], row["max_bank_deg"] = advice.min_airspeed, math.degrees(advice.max_bank)
                row["holds_height"] = advice.holds_height
            rows.append(row)
    return rows


def _coverage_rows(database: Database) -> list[Row]:
    """Each scenario's standing and operating point."""
    standings, points = database.standings, {name: operating_point(bank) for name, bank in database.banks.items()}
    return [{"standing": scenario_standing(row, standings)} | points[row["bank"]] for row in database.scenarios]


def run_rows(campaign: "Campaign") -> list[Row]:
    """Each run under each variant."""
    rows = [
        {key: getattr(run, key) for key in _RUN_FIRST}
        | {"variant": variant}
        | _outcome(_scalars(vars(score)) | {"warnings": sum(score.warnings.values())}, score.touchdown)
        | _scalars(vars(run))
        for run in campaign.runs
        for variant, score in run.scores.items()
    ]
    return [{key: row[key] for key in sorted(row, key=_SCORE_LAST.__contains__)} for row in rows]


def flight_table(flight: "Flight") -> Table:
    """A row for each frame. The sensors and the commands come first, as a log that `replay` reads."""
    bank, statuses = flight.bank, [str(status) for status in Status]
    table: dict[str, Any] = log_columns(flight.time, flight.measurements, flight.commands, bank.airframe.effector_names)
    sensors = list(table)[1 : 1 + flight.measurements.shape[1]]
    table |= {f"true_{name}": column for name, column in zip(sensors, flight.truth.T, strict=False)}
    table["wanted_bank_rad"] = flight.wanted_bank
    table["selected"] = [bank.scenarios[index].name for index in flight.selections]
    table["status"] = [statuses[index] for index in flight.statuses]
    for index, name in enumerate(bank.parameters):
        table[f"{name}_change"], table[f"{name}_sigma"] = flight.parameters[:, index], flight.deviations[:, index]
    table["true_north_m"], table["true_east_m"] = flight.true("north"), flight.true("east")
    table["true_flaps_rad"], table["true_gear"] = flight.settings.T
    table["operating_point"] = [flight.conditions[index] for index in flight.points]
    table["risk"], table["flown_by"] = flight.risks, flight.flown_by
    return table
