"""What the benchmarks share: the full 747 database, a measured command, flights' options, and a Markdown table."""

import argparse
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

FULL = Path(__file__).parent.parent / "out" / "bench" / "b747.h5"
INTERVALQ = (sys.executable, "-m", "intervalq.cli.main")


@dataclass(frozen=True)
class Cost:
    """A command's wall time, its own CPU time, and the peak resident MB of itself and of its largest child."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    child_megabytes: float


def measure(*command: object) -> Cost:
    """Run a command, which must succeed. Its memory and CPU time are sampled 50 times a second."""
    start, cpu, own, child, samples = time.perf_counter(), 0.0, 0, 0, 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    children: list[psutil.Process] = []
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            children = children if samples % 50 else process.children(recursive=True)
            cpu, own = sum(process.cpu_times()[:2]), max(own, process.memory_info().rss)
            child = max([child, *(member.memory_info().rss for member in children)])
        samples += 1
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}")
    return Cost(time.perf_counter() - start, cpu, own / 1e6, child / 1e6)


def warm_cache() -> None:
    """Fill numba's cache for training, so that no figure includes compilation."""
    measure(sys.executable, "-c", "from intervalq.synthesis.linear import warm_up; warm_up()")


def full_database() -> Path:
    """The 747 fleet at default settings, as batch_fleet.py last left it, or else trained now."""
    if not FULL.exists():
        FULL.parent.mkdir(parents=True, exist_ok=True)
        measure(*INTERVALQ, "synthesize", "b747", "-o", FULL)
    return FULL


def flight_options(description: str, groups: Collection[str], seed: int) -> argparse.Namespace:
    """The command line of a benchmark that flies these `groups` of campaigns. `seed` was not used for tuning."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scale", nargs="?", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("--database", type=Path, help="by default it is trained")
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--workers", type=int, help="by default one for each core")
    parser.add_argument("--only", nargs="+", choices=list(groups), default=list(groups))
    return parser.parse_args()


def interval(figure: Any, scale: float = 1.0) -> str:
    """A campaign's `Statistic`, with its 95 % interval."""
    return "{:.4g} ({:.4g} to {:.4g})".format(*(scale * x for x in (figure.value, figure.low, figure.high)))


def listing(rows: Sequence[dict[str, Any]]) -> None:
    """Print rows that name their columns, if there are any."""
    if rows:
        table([key.replace("_", " ") for key in rows[0]], [list(row.values()) for row in rows])


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(f"{x:,.2f}" if isinstance(x, float) else str(x) for x in row) + " |")
    print(flush=True)
