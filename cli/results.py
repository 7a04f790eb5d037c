"""The report and the export that a command writes beside what it prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from intervalq.controllers.database import Database
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight


@dataclass(frozen=True)
class ResultFiles:
    """Where the results go. The writers are slow to load, so each is imported only if its file was asked for."""

    report: Path | None
    export: Path | None

    def check(self, *, flights: int = 0, campaigns: int = 0) -> None:
        """Raise InputError now, before anything is flown, if so many results could not be written."""
        made: Path | None = None
        if self.export:
            from intervalq.cli.report.files import check_export, is_folder

            check_export(self.export, flights, campaigns)
            made = self.export.absolute() if is_folder(self.export) else None
        if self.report:
            from intervalq.cli.report.page import check_report

            check_report(self.report, makes_folder=bool(made and made.is_relative_to(self.report.absolute().parent)))

    def write(
        self,
        database: "Database",
        flights: "Sequence[Flight]" = (),
        campaigns: "Sequence[Campaign]" = (),
        controllers: Sequence[str] | None = None,
    ) -> None:
        """Write the export, and then the report, which may go in the export's folder."""
        if self.export:
            from intervalq.cli.report import export

            export(self.export, database, flights, campaigns)
        if self.report:
            from intervalq.cli.report import write_report

            write_report(self.report, database, flights, campaigns, controllers=controllers)
