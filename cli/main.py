"""The `intervalq` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys

import typer

from intervalq.cli import flight, learn, logs, store
from intervalq.cli.output import printable
from intervalq.models.errors import InputError

app = typer.Typer(
    help="Interval Q-learning controllers with checkable bounds, for aircraft that fail in flight.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(flight.demo)
app.command()(logs.init)
app.command()(store.synthesize)
app.command()(store.inspect)
app.command()(store.verify)
app.command()(store.query)
app.command()(store.report)
app.command()(flight.select)
app.command()(flight.simulate)
app.command()(flight.campaign)
app.command()(flight.margins)
app.command()(logs.identify)
app.command()(logs.replay)
app.command()(learn.learn)
app.command()(learn.figures)
app.command()(learn.table)


def main() -> None:
    """Run the command line. An InputError ends it with its message and exit status 1."""
    for threads in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":  # On our small matrices, threads only slow BLAS.
        os.environ.setdefault(threads, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show is no reason to fail.
    try:
        app(prog_name="intervalq")
    except InputError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
