"""The list of commands. Each imports what it needs when it runs, so that `--help` is quick."""

import typer

from intervalq.cli import export, flight, learn, logs, margins, store, synthesize

app = typer.Typer(
    help="Interval Q-learning controllers with checkable bounds, for aircraft that fail in flight.",
    epilog="The commands `figures` and `table` reproduce the papers' results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(flight.demo)
app.command()(logs.init)
app.command()(synthesize.synthesize)
app.command()(store.inspect)
app.command()(store.verify)
app.command()(store.query)
app.command()(store.report)
app.command()(export.export)
app.command()(flight.select)
app.command()(flight.simulate)
app.command()(flight.campaign)
app.command()(margins.margins)
app.command()(logs.identify)
app.command()(logs.replay)
app.command()(learn.learn)
app.command(hidden=True)(learn.figures)
app.command(hidden=True)(learn.table)
