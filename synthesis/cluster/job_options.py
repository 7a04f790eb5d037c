"""Make a dask-jobqueue cluster from the user's options, the site's configuration and our defaults, in that order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import yaml
from dask.utils import parse_bytes
from distributed import Security

from intervalq.models.errors import InputError
from intervalq.synthesis.cluster import tls
from intervalq.synthesis.cluster.workers import ANY_LOOPBACK_PORT, MALLOC, PAUSE, check_memory

CLUSTERS = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
MEMORY_PER_CORE = 2 * 10**9  # In bytes.
MAX_CORES = 10_000

# Any other option is text, exactly as typed: YAML would read the account 0123 as 83, and the time 1:00:00 as 3600.
COUNTS = {"cores", "processes", "job_cpu"}
SWITCHES_AND_TABLES = {"nanny": (bool,), "security": (bool, dict), "scheduler_options": (dict,)}
LISTS = {"job_script_prologue", "worker_extra_args", "job_extra_directives", "job_directives_skip"}
OLD_LISTS = {"env_extra", "extra", "job_extra", "header_skip"}  # dask-jobqueue still takes these older names.
RESERVED = {"n_workers", "asynchronous", "loop", "silence_logs"}


class JobOptions:
    """The options that the user has `given`, over those in the site's section of Dask's configuration."""

    def __init__(self, kind: str, options: Sequence[str]) -> None:
        self.given = {key: value for key, value in map(_parse, options) if value is not None}
        self._section = f"jobqueue.{self.given.get('config_name', kind)}"

    def site(self, key: str) -> Any:
        return dask.config.get(f"{self._section}.{key}", None)

    def get(self, key: str) -> Any:
        return self.given.get(key, self.site(key))


@contextmanager
def job_cluster(queue_name: str, options: Sequence[str]) -> Iterator[Any]:
    """A dask-jobqueue cluster with a running scheduler and no jobs. Each of `options` is "KEY=VALUE"."""
    if (kind := queue_name.lower()) not in CLUSTERS:
        raise InputError(f'`jobqueue` is "{queue_name}". Use slurm or pbs.')
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("Batch jobs need dask-jobqueue. Install intervalq with its `jobqueue` extra.") from None
    settings = JobOptions(kind, options)
    with ExitStack() as stack:
        try:
            arguments = settings.given | _size(settings) | _network(settings, stack)
            arguments |= _script(settings, arguments["security"])
            cluster = getattr(dask_jobqueue, CLUSTERS[kind])(silence_logs="critical", **arguments)
        except InputError:
            raise
        except (TypeError, ValueError, KeyError, RuntimeError, OSError) as error:
            cause = str(error).partition(". Very likely")[0]  # What follows is a dump of every argument.
            raise InputError(
                f"dask-jobqueue refuses the job options, or those in Dask's configuration: {cause}. "
                f"See its {CLUSTERS[kind]}."
            ) from None
        cluster.new_spec["options"]["security"] = None  # The script names the workers' keys already.
        yield stack.enter_context(cluster)


def _parse(option: str) -> tuple[str, Any]:
    key, _, text = (part.strip() for part in option.partition("="))
    key = key.replace("-", "_")
    if not text:
        raise InputError(f'The job option "{option}" has no value. Write KEY=VALUE, such as walltime=01:00:00.')
    if key in RESERVED:
        raise InputError(f"The job option {key} is intervalq's to set. Leave it out: `workers` is the number of jobs.")
    try:
        return key, None if text == "null" else _value(key, text)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(
            f'The job option "{option}" has the wrong kind of value. Write it like cores=8, queue=short, nanny=false, '
            "job_extra_directives=[--exclusive, --qos=low] or scheduler_options={port: 8786}."
        ) from None


def _value(key: str, text: str) -> Any:
    if key in COUNTS:
        return int(text)
    if key in SWITCHES_AND_TABLES:
        value = yaml.safe_load(text)
        fits = isinstance(value, SWITCHES_AND_TABLES[key])
    else:
        value = yaml.load(text, yaml.BaseLoader) if text[0] in "['\"" else text  # This loader makes only text.
        if key in LISTS | OLD_LISTS:
            value = value if isinstance(value, list) else [value]
            fits = all(isinstance(line, str) for line in value)
        else:
            fits = isinstance(value, str)
    if not fits:
        raise ValueError(text)
    return value


def _size(settings: JobOptions) -> dict[str, Any]:
    """A job's cores, processes and memory."""
    cores = next(count for count in (settings.get("cores"), settings.get("processes"), 1) if count is not None)
    # The kernels hold the GIL, so threads would only take turns. A site's processes may be meant for a larger job.
    processes = settings.given.get("processes", min(settings.site("processes") or cores, cores))
    if not 1 <= processes <= cores <= MAX_CORES:
        raise InputError(f"A job has from 1 to {MAX_CORES:,} cores, and from 1 process to one a core. Change them.")
    memory = parse_bytes(settings.get("memory") or cores * MEMORY_PER_CORE)
    check_memory(memory, processes, "a job", "Raise the job option memory, which is for the whole job.")
    return {"cores": cores, "processes": processes, "memory": memory}


def _network(settings: JobOptions, stack: ExitStack) -> dict[str, Any]:
    """Where the scheduler listens, and with which keys: temporary ones, unless the user or the site has chosen."""
    site, given = dict(settings.site("scheduler_options") or {}), settings.given.get("scheduler_options", {})
    if given.keys() & {"host", "interface"}:  # Dask takes only one of the two.
        site = {key: value for key, value in site.items() if key not in ("host", "interface")}
    scheduler = {"dashboard_address": ANY_LOOPBACK_PORT} | site | given
    choices = {key: scheduler.pop(key, None) for key in ("protocol", "security")}  # These are the workers' too.
    protocol, keys = (settings.given.get(key, value) for key, value in choices.items())
    if protocol is None:
        scheme = dask.config.get("distributed.comm.default-scheme")
        protocol = "tls" if scheme == "tcp" and keys is not False else scheme
    protocol = protocol.removesuffix("://")
    if protocol not in tls.PROTOCOLS:
        security = None
    elif isinstance(keys, dict):
        security = tls.configured("scheduler", "client", **keys)
    elif keys is not True and dask.config.get("distributed.comm.tls.scheduler.cert"):
        security = tls.configured("scheduler", "client")
    else:
        # The jobs must see the folder of their logs, which is the current one unless another is named.
        folder = settings.get("shared_temp_directory") or settings.get("log_directory") or "."
        security = stack.enter_context(tls.temporary(Path(os.path.expanduser(os.path.expandvars(folder)))))
    return {"scheduler_options": scheduler, "protocol": f"{protocol}://", "security": security}


def _script(settings: JobOptions, security: Security | None) -> dict[str, list[str]]:
    """Our lines and arguments in a job's script. They come first, so that the site's and the user's override them."""
    environment = MALLOC | {f"DASK_{PAUSE.upper().replace('.', '__')}": False}
    exports = [f"export {name}={value}" for name, value in environment.items()]
    arguments = ["--dashboard-address", ANY_LOOPBACK_PORT, *(tls.worker_arguments(security) if security else ())]
    return {
        "job_script_prologue": exports + (settings.get("job_script_prologue") or settings.get("env_extra") or []),
        "worker_extra_args": arguments + (settings.get("worker_extra_args") or settings.get("extra") or []),
    }
