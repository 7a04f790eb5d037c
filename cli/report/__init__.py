"""The HTML report, and its tables as CSV and HDF5."""

from intervalq.cli.report.files import export
from intervalq.cli.report.page import write_report

__all__ = ["export", "write_report"]
