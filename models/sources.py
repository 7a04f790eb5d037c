"""A fingerprint of the source that a module's results depend on."""

import hashlib
import importlib.util
import re
from functools import cache
from pathlib import Path

# Our imports are all absolute, which a test holds. Parsing the files instead would slow every command's start.
_IMPORT = re.compile(r"^ *from (intervalq[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^ *import (intervalq[\w.]*)", re.MULTILINE)


@cache
def fingerprint(module: str) -> str:
    """The SHA-256 of the source of `module` and of each of our modules that it imports, directly or not."""
    sources, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and (read := _read(name)):
            sources[name], imported = read
            waiting += imported
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


@cache
def _read(module: str) -> tuple[str, list[str]] | None:
    """A module's own hash, and the names that it imports. A name that is not one of our modules gives None."""
    parts = module.split(".")
    # Only the top folder is looked up, since finding a deeper module would import the packages above it.
    top = importlib.util.find_spec(".".join(parts[:2])) if len(parts) > 1 else None
    if top is None or top.origin is None:
        return None
    stem = Path(top.origin).parent.joinpath(*parts[2:])
    for path in stem / "__init__.py", stem.with_suffix(".py"):
        if path.is_file():
            text = path.read_text(encoding="utf-8")
            imported = _PLAIN_IMPORT.findall(text)
            for package, names in _IMPORT.findall(text):
                imported += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
            return hashlib.sha256(text.encode()).hexdigest(), imported
    return None
