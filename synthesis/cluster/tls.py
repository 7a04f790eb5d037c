"""The keys that let a scheduler, its workers and its client trust each other and nobody else."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Security

from intervalq.models.errors import InputError

PROTOCOLS = ("tls", "wss")
ROLES = ("scheduler", "worker", "client")


def is_required() -> bool:
    """Whether Dask's configuration asks for TLS everywhere."""
    settings = dask.config.get("distributed.comm")
    return bool(settings["require-encryption"]) or settings["default-scheme"] in PROTOCOLS


def configured(*roles: str, **overrides: object) -> Security:
    """The keys in Dask's configuration, once those of each of `roles` have been found to load."""
    advice = "Correct distributed.comm.tls in Dask's configuration."
    try:
        security = Security(**overrides)
    except (TypeError, ValueError) as error:
        raise InputError(f"Dask's TLS settings cannot be used: {error}. {advice}") from None
    for role in roles:
        files = security.get_tls_config_for_role(role)
        if not (files["ca_file"] and files["cert"]):
            raise InputError(f"TLS is asked for, but Dask has no ca-file or no cert for the {role}. {advice}")
        try:
            security.get_connection_args(role)
        except (OSError, TypeError, ValueError) as error:
            # A setting with several lines is the key itself, which must not be shown.
            named = ", ".join(f"{name} {value}" for name, value in files.items() if value and "\n" not in str(value))
            raise InputError(f"The {role}'s TLS files ({named}) cannot be loaded: {error}. {advice}") from None
    return security


@contextmanager
def temporary(shared_folder: Path) -> Iterator[Security]:
    """New keys for the length of the block, in a folder of `shared_folder` that only this user can open."""
    try:
        keys = Security.temporary()
    except ImportError:
        raise InputError("Batch jobs need cryptography for TLS. Install it with `pip install cryptography`.") from None
    try:
        shared_folder.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".intervalq-keys-", dir=shared_folder.absolute())
    except OSError as error:
        raise InputError(
            f"{shared_folder}: cannot keep the jobs' TLS keys there: {error.strerror}. "
            "Set the job option shared_temp_directory to a folder that you can write and the jobs can read."
        ) from None
    with folder as name:
        cert, key = os.path.join(name, "cert.pem"), os.path.join(name, "key.pem")
        for path, text in (cert, keys.tls_worker_cert), (key, keys.tls_worker_key):
            Path(path).touch(mode=0o600)
            Path(path).write_text(text)
        files = {f"tls_{role}_cert": cert for role in ROLES} | {f"tls_{role}_key": key for role in ROLES}
        yield Security(require_encryption=True, tls_ca_file=cert, **files)


def worker_arguments(security: Security) -> list[str]:
    """The shell words that give a worker its files. dask-jobqueue's own would break on a path with a space."""
    files = security.get_tls_config_for_role("worker")
    flags = {"--tls-ca-file": files["ca_file"], "--tls-cert": files["cert"], "--tls-key": files["key"]}
    return [f"{flag} {shlex.quote(path)}" for flag, path in flags.items() if path and "\n" not in path]
