"""The `intervalq` command."""

import os
import sys

INTERRUPTED = 130


def main() -> None:
    """Run the command line. Bad input or failed work ends it with one message and exit status 1."""
    for threads in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":  # On our small matrices, threads only slow BLAS.
        os.environ.setdefault(threads, "1")
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run() -> None:
    # These take long enough to load for Ctrl-C to arrive meanwhile.
    from intervalq.cli.commands import app
    from intervalq.cli.output import printable, standard_output
    from intervalq.models.errors import InputError, RunError

    try:
        with standard_output(only_json="--json" in sys.argv[1:]):
            app(prog_name="intervalq")
    except (InputError, RunError) as error:
        message = str(error)
    except BrokenPipeError:  # The reader has gone, as `head` does. Python would otherwise complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:  # Merely asking whether a file exists can fail, as it does for too long a name.
        if error.filename is None:
            raise
        message = f"{error.filename}: {error.strerror}. Check the path."
    print(printable(message), file=sys.stderr)
    sys.exit(1)


if __name__ == "__main__":
    main()
