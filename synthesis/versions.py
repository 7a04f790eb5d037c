"""Which software made a result."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

import intervalq.models

VERSION = "0.1.0"
_WORKER_PACKAGES = ("models", "controllers", "synthesis", "identification", "onboard", "simulation")


@cache
def release() -> str:
    """The version, with a fingerprint of the source: two installs from git may differ under one version number."""
    top = Path(intervalq.models.__file__).parent.parent
    digest = hashlib.sha256()
    for package in _WORKER_PACKAGES:
        for path in sorted((top / package).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"intervalq {VERSION}+{digest.hexdigest()[:8]}"


@cache
def versions() -> dict[str, str]:
    """The versions that a controller's arrays depend on."""
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba")}
    return {"intervalq": release().split()[1], "python": platform.python_version()} | libraries
