"""Give a linear controller back in other tools' terms: as a C library, or as a MATLAB file (see docs/export.md)."""

import os
from pathlib import Path

from intervalq.controllers.base import Controller
from intervalq.controllers.linear.controller import LinearController
from intervalq.models.errors import InputError

FORMATS = ("c", "mat")


def export(
    controller: Controller,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    name: str | None = None,
    prefix: str | None = None,
) -> list[Path]:
    """Write a linear controller, once its certificate has been checked, and return the files.

    Parameters
    ----------
    path
        A folder for "c", or a file for "mat". Nothing is overwritten but the untouched files of an earlier export.
    format
        "c" or "mat". By default it is "mat" for a `path` that ends in .mat.
    name
        What to call the controller. It defaults to its problem's name.
    prefix
        The start of every C name and file name. It defaults to `iq_` and the letters and digits of `name`.

    Raises
    ------
    InputError
        If the controller is not linear, its certificate fails, or `path` cannot be written without loss.
    """
    path = Path(path)
    format = format or ("mat" if path.suffix.lower() == ".mat" else "c")
    if format not in FORMATS:
        raise InputError(f'format: "{format}" is not one that can be exported. Use one of: {", ".join(FORMATS)}.')
    if not isinstance(controller, LinearController):
        raise InputError(
            f'"{name or "controller"}" is a {type(controller).__name__}, and only a linear controller can be exported. '
            "Choose the controller of a problem file or of an aircraft's axis."
        )
    controller.require_proof()
    name = name or controller.problem.name
    if format == "mat":
        from intervalq.controllers.export.matlab import write_mat

        return [write_mat(controller, name, path)]
    from intervalq.controllers.export.library import write_library  # It loads the compiler.

    return write_library(controller, name, path, prefix)
