"""Find and read the aircraft that a fleet names."""

from pathlib import Path

from intervalq.models.aircraft_file import read_derivative_aircraft
from intervalq.models.airframe import Airframe
from intervalq.models.builtin import locate


def read_aircraft(spec: str | Path, folder: Path = Path()) -> dict[str, Airframe]:
    """The airframe in each configuration, of a built-in aircraft or of a file relative to `folder`."""
    return read_derivative_aircraft(locate("aircraft", spec, folder))
