"""Run a user's Python file, to get an object that it defines."""

import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from intervalq.models.errors import InputError, suggest


def read_python(path: Path, name: str) -> Any:
    """The variable `name` of the Python file at `path`. As for a script, the files beside it can be imported.

    The file is run anew each time, and stays out of `sys.modules`, so its functions are sent to workers by value.
    """
    if path.suffix != ".py" or not os.path.isfile(path):
        raise InputError(f"{path}: there is no such Python file. Check the path.")
    file = path.resolve()
    sys.path.append(str(file.parent))
    try:
        members = runpy.run_path(str(file))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: it fails with {error!r:.200}. Make it run by itself first.") from error
    finally:
        sys.path.remove(str(file.parent))
    if members.get(name) is None:
        public = [member for member in members if not member.startswith("_") and member != name]
        raise InputError(f'{path}: it defines no "{name}". {suggest(name, public) if public else "Add it."}')
    return members[name]
