"""The aircraft and fleets that ship in `intervalq.data`."""

import os
from pathlib import Path

import intervalq.data
from intervalq.models.errors import InputError


def builtin(kind: str) -> dict[str, Path]:
    """The shipped files of one kind, "aircraft", "fleets" or "templates", by name."""
    return {path.stem: path for path in sorted((Path(intervalq.data.__file__).parent / kind).glob("*.toml"))}


def locate(kind: str, spec: str | Path, folder: Path = Path()) -> Path:
    """The file at `spec`, relative to `folder`, or else the shipped one of that name."""
    if os.path.isfile(folder / spec):
        return folder / spec
    shipped = builtin(kind)
    if str(spec) not in shipped:
        raise InputError(f"{folder / spec}: there is no such file. Give a path, or one of: {', '.join(shipped)}.")
    return shipped[str(spec)]
