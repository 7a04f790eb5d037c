"""The report's verdict: each thing that was checked, how it came out, and the gravest of those as a headline."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from intervalq.cli.flight import calibration_in_words
from intervalq.cli.margins import in_words
from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.controllers.database.coverage import NO_TRIM
from intervalq.controllers.database.loops import LoopRow
from intervalq.models.failures import HEALTHY

if TYPE_CHECKING:
    from intervalq.simulation.acceptance import Acceptance
    from intervalq.simulation.campaign.calibration import Calibration
    from intervalq.simulation.campaign.statistics import Campaign


class Grade(StrEnum):
    """In order of gravity."""

    PASSED = "passed"
    PARTLY = "in part"
    FAILED = "failed"


HEADLINES = {
    Grade.PASSED: "It passes every check.",
    Grade.PARTLY: "It passes its checks, with reservations.",
    Grade.FAILED: "It fails its checks, and must not be used.",
}


class Finding(NamedTuple):
    """One row of the verdict. `section` is where the report has more."""

    subject: str
    grade: Grade
    text: str
    section: str


def gravest(findings: Sequence[Finding]) -> Grade:
    return max((finding.grade for finding in findings), key=list(Grade).index)


def acceptance_finding(flown: "Acceptance") -> Finding:
    failures = [flight for flight in flown.flights if flight.failure != HEALTHY]
    survived = sum(not flight.fault for flight in failures)
    text = " ".join(flown.faults) or "The healthy aircraft holds its height through turns at every operating point."
    text += f" It survives {survived} of {len(failures)} sampled failures." if failures else ""
    grade = Grade.FAILED if not flown.passed else Grade.PARTLY if survived < len(failures) else Grade.PASSED
    return Finding("Acceptance flight", grade, text, "acceptance")


def certificate_finding(faulty: Collection[str], standings: Mapping[str, int], flies: bool) -> Finding:
    """`standings` counts the controllers. A sound certificate is no credit to a database that does not fly."""
    if faulty:
        return Finding("Certificates", Grade.FAILED, f"Checks that fail: {len(faulty)}.", "coverage")
    if not flies:
        text = "Their checks find no fault, but they are for design models, and say nothing for an aircraft that fails."
        return Finding("Certificates", Grade.PARTLY, text, "claims")
    if unproved := standings.get(Standing.CONDITIONAL, 0):
        text = f"No check finds a fault, but {unproved} of the controllers have no certificate."
        return Finding("Certificates", Grade.PARTLY, text, "claims")
    text = "Every certificate was re-checked for this report, and holds for its design model."
    return Finding("Certificates", Grade.PASSED, text, "claims")


def coverage_finding(grid: Mapping[str, Mapping[str, str]], standings: Mapping[str, int], gaps: int) -> Finding:
    """Of the scenarios, or where there are none of the controllers, with the `gaps` that have none."""
    counts = Counter(word for row in grid.values() for word in row.values()) or Counter(standings) + Counter({"": gaps})
    certified, hopeless = counts[Standing.CERTIFIED], counts[NO_TRIM]
    text = f"{certified} of {counts.total() - hopeless} {'scenarios' if grid else 'problems'} are certified."
    text += f" Another {hopeless} have no trim." if hopeless else ""
    return Finding("Coverage", Grade.PASSED if certified == counts.total() else Grade.PARTLY, text, "coverage")


def campaign_finding(campaign: "Campaign") -> Finding:
    variant = campaign.variants[0]
    lost = sum(bool(run.scores[variant].loss) for run in campaign.runs)
    text = f"With {variant}, the aircraft is lost in {lost} of {len(campaign.runs)} simulated runs."
    return Finding("Campaign", Grade.PARTLY if lost else Grade.PASSED, text, "campaigns")


def calibration_finding(found: "Calibration") -> Finding:
    grade = Grade.FAILED if not found.holds else Grade.PASSED if found.minutes else Grade.PARTLY
    return Finding("Calibration", grade, calibration_in_words(found), "campaigns")


def margin_findings(database: Database, loops: Mapping[str, Mapping[str, Sequence[LoopRow]]]) -> Iterator[Finding]:
    """One for each requirement that the banks have, given the loops by bank and by scenario."""
    for required in dict.fromkeys(database.banks[name].assumptions.margins for name in loops):
        own = [name for name in loops if database.banks[name].assumptions.margins == required]
        met = [not any(row.lacks for row in rows) for name in own for rows in loops[name].values()]
        if required is None:
            text = "None were required of these controllers. Synthesize them again to require some."
        else:
            text = f"{sum(met)} of {len(met)} scenarios have {in_words(required)}, in every loop."
            if short := [name for name in own if any(row.lacks for row in loops[name].get(HEALTHY, ()))]:
                text += f" The healthy aircraft lacks them at {', '.join(short)}."
        yield Finding("Stability margins", Grade.PASSED if required and all(met) else Grade.PARTLY, text, "margins")
