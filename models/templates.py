"""Files for a user to start from."""

import os
from pathlib import Path

from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin
from intervalq.models.files.writes import writing


def init(path: str | os.PathLike[str] = "fleet.toml") -> list[Path]:
    """Write a commented fleet file, and the aircraft file that it names beside it. Nothing is overwritten.

    `path` is the fleet file, or a folder for it. Returns the files written.
    """
    fleet = Path(path)
    fleet = fleet if fleet.suffix and not os.path.isdir(fleet) else fleet / "fleet.toml"
    files = {"fleet": fleet, "aircraft": fleet.with_name("aircraft.toml")}
    if fleet.name.lower() == "aircraft.toml":
        raise InputError(f"{fleet}: that is the name of the aircraft file. Give the fleet another.")
    for file in files.values():
        if os.path.lexists(file):
            raise InputError(f"{file}: it exists already, and is left as it is. Give another folder, or move it away.")
    for name, file in files.items():
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("xb") as stream:
                stream.write(builtin("templates")[name].read_bytes())
    return list(files.values())
