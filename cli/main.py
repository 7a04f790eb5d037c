"""The `intervalq` command."""

import io
import os
import sys

from intervalq.cli.commands import app
from intervalq.cli.output import printable
from intervalq.models.errors import InputError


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
