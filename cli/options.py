"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DatabasePath = Annotated[Path, Argument(metavar="DB", help="A database that `synthesize` wrote.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The seed of all random choices.")]
Export = Annotated[
    Path | None, Option(metavar="PATH", help="Also write the results: FILE.csv, FILE.h5, or a folder of CSV files.")
]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local processes (default: one a core), or jobs with --jobqueue."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A running Dask scheduler.")]
SchedulerFile = Annotated[Path | None, Option(metavar="FILE", help="The file that a Dask scheduler wrote.")]
Jobqueue = Annotated[str | None, Option(metavar="slurm|pbs", help="Start the workers as batch jobs.")]
Job = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="A dask-jobqueue option, such as walltime=01:00:00."),
]
Wait = Annotated[
    float | None,
    Option(metavar="S", help="Seconds to wait for workers (default: 60, or 3600 for jobs)."),
]
Condition = Annotated[str | None, Option(metavar="NAME", help="The flight condition.")]
