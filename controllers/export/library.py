"""A controller as a folder of C: the kernels' libraries, a header, the controller's data, a Makefile and an example."""

import hashlib
import re
from pathlib import Path

import jinja2
import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.export import c_text
from intervalq.controllers.export.machine_code import ARCHITECTURES, ARCHIVE, MEMBER, static_library
from intervalq.controllers.linear.constants import constants_of
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.records import FLIGHT
from intervalq.models.errors import InputError
from intervalq.models.files.writes import check_output, first_bytes, replacing, writing

# The name of each text file, and its template.
SOURCES = {
    "{}.h": "policy.h.jinja",
    "{}.c": "policy.c.jinja",
    "{}_data.c": "data.c.jinja",
    "example.c": "example.c.jinja",
    "Makefile": "Makefile.jinja",
}
RESERVED = re.compile("example|math|stdbool|stddef|stdint|stdio|string", re.IGNORECASE)
"""Prefixes whose files would take the place of the example, or of a standard header."""


def _mark(body: bytes) -> bytes:
    return b"Written by intervalq export. Checksum " + hashlib.sha256(body).hexdigest()[:16].encode()


def _is_untouched_source(path: Path) -> bool:
    """Whether a file is an earlier export's. One that the user has edited since is the user's."""
    first_line, _, body = path.read_bytes().partition(b"\n")
    return _mark(body) in first_line


def _is_our_archive(path: Path) -> bool:
    start = first_bytes(path, 2048)
    return start.startswith(ARCHIVE) and f"{MEMBER}/".encode() in start


def _sources(controller: LinearController, name: str, prefix: str) -> dict[str, bytes]:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        text.__name__: text for text in (c_text.identifiers, c_text.string, c_text.numbers, c_text.c_type)
    }
    constants, problem = constants_of(controller), controller.problem
    half_axes = controller.hull.states[1 : 2 * len(problem.A) : 2]
    context = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "name": name,
        "problem": problem,
        "standing": str(controller.standing),
        "certified": controller.standing == Standing.CERTIFIED,
        "record": constants.record[0],
        "arrays": constants.arrays,
        "flight": FLIGHT,
        "start": 0.9 * np.mean(half_axes, axis=0),  # Within the hull, as a combination of its points.
    }
    files = {}
    for file, template in SOURCES.items():
        body = templates.get_template(template).render(context).encode()
        comment = b"# " if file == "Makefile" else b"// "
        files[file.format(prefix)] = comment + _mark(body) + b"\n" + body
    return files


def write_library(controller: LinearController, name: str, folder: Path, prefix: str | None) -> list[Path]:
    """Write the folder's files, or none of them if one would destroy something."""
    if prefix is None:
        prefix = f"iq_{c_text.identifier(name) or 'controller'}"
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,59}", prefix) or RESERVED.fullmatch(prefix):
        raise InputError(
            f'prefix: "{prefix}" cannot start the C names. Give a letter, then up to 59 letters, digits or '
            "underscores, and not the name of a standard header."
        )
    archives = {f"lib{prefix}-{architecture}.a": architecture for architecture in ARCHITECTURES}
    for file in SOURCES:
        check_output(folder / file.format(prefix), "export as it was written", _is_untouched_source, makes_folder=True)
    for file in archives:
        check_output(folder / file, "export", _is_our_archive, makes_folder=True)
    files = _sources(controller, name, prefix)
    files |= {file: static_library(prefix, architecture) for file, architecture in archives.items()}
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for file, contents in files.items():
        with replacing(folder / file) as stream:
            stream.write(contents)
    return [folder / file for file in files]
