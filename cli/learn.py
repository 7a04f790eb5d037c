"""The commands for nonlinear, black-box and stochastic problems, and for the papers' experiments."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from intervalq.cli import options
from intervalq.cli.output import print_fields, print_json, print_table, say
from intervalq.models.errors import InputError

FAILED = 3


def learn(
    problem: Annotated[
        str,
        Argument(metavar="PROBLEM", help="cart, pendulum, stall_pitch, robot_room, or FILE.py that defines `problem`."),
    ],
    method: Annotated[
        str | None, Option(metavar="M", help="cells, sweeps, blocks, pyramids, discrete or linear-q.")
    ] = None,
    updates: Annotated[int | None, Option(metavar="N", help="Calls of the step function; for cells, cells.")] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="Processor time, without compilation.")] = None,
    slope: Annotated[
        list[float] | None, Option(metavar="B", help="Assumed slope bounds: once for each state and action, in order.")
    ] = None,
    splits: Annotated[int | None, Option(metavar="N", help="For blocks: parts along each axis (default: 3).")] = None,
    basis: Annotated[str | None, Option(metavar="NAME", help="For linear-q: grid, planes or kernels.")] = None,
    seed: options.Seed = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DB", help="Add the controller to this database, as NAME/METHOD.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Learn a controller for a nonlinear, black-box, finite or stochastic problem.

    The exit status is 3 if the bounds inverted or the weights diverged. Nothing is stored then.
    """
    from intervalq.controllers.base import Stop
    from intervalq.models.nonlinear.load import load_problem
    from intervalq.synthesis.learners import learn as learners
    from intervalq.synthesis.learners import storing
    from intervalq.synthesis.learners.explore import InversionWarning
    from intervalq.synthesis.methods import choose_method

    task = load_problem(problem)
    learner = choose_method(task, method)
    method, stored_as = learner.name, f"{task.name}/{learner.name}"
    given = {"slopes": slope, "splits": splits, "basis": basis, "seed": seed if "seed" in learner.options else None}
    if output:
        if method == "linear-q":
            raise InputError("linear-q gives no bounds, so a database cannot hold its result. Leave out --output.")
        storing.check_destination(output, stored_as, task if learner.certifies else None)
    with warnings.catch_warnings(action="ignore", category=InversionWarning):  # They are printed below.
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        result = learners.learn(task, method, updates=updates, seconds=seconds, **chosen)
    failed, summary = result.stop in (Stop.INVERTED, Stop.DIVERGED), result.controller.summary()
    fields = {"problem": task.name, "method": method, "standing": result.controller.standing}
    fields |= {key: summary[key] for key in ("rests_on", "slopes", "coverage", "cells") if key in summary}
    fields |= {key: getattr(result, key) for key in ("mean_width", "max_width", "updates", "seconds", "stop")}
    fields["inversions"] = len(result.inversions)
    notes = [*map(str, result.inversions), *summary.get("unmet_conditions", [])]
    if output and not failed:
        fields["stored_as"] = stored_as
        if not storing.store(output, stored_as, result.controller):
            notes.append(f"{output} has a better controller of this problem, which is kept instead.")
    if json:
        print_json(fields | {"warnings": notes})
    else:
        print_fields({key.replace("_", " "): value for key, value in fields.items() if value != math.inf})
        for note in notes:
            say(f"Warning: {note}")
    if failed:
        raise Exit(FAILED)


def figures(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A PNG, PDF or SVG file.")] = Path(
        "bijl.png"
    ),
    discount: Annotated[float | None, Option(metavar="G", help="Draw one run, at this discount.")] = None,
    updates: Annotated[int | None, Option(metavar="N", help="Draw one run, of this many updates.")] = None,
    json: options.Json = False,
) -> None:
    """Redraw Bijl's Figures 3 and 4, with the cart under the learned policy."""
    from intervalq.cli.cart_figure import check_figure, draw
    from intervalq.synthesis.learners.reproduce import CART_RUNS, cart_experiment

    check_figure(output)
    one = 0.85 if discount is None else discount, 10_000 if updates is None else updates
    runs = [cart_experiment(*run) for run in (CART_RUNS if discount is None and updates is None else [one])]
    draw(runs, output)
    keys = "discount", "updates", "initial_width", "mean_width", "max_width", "final_position", "final_speed"
    rows = [
        (
            run.result.controller.discount,
            run.result.updates,
            run.result.history[0, 1],
            *run.result.history[-1, 1:],
            *run.rest,
        )
        for run in runs
    ]
    if json:
        print_json({"file": str(output), "runs": [dict(zip(keys, row, strict=True)) for row in rows]})
    else:
        print_table([key.replace("_", " ") for key in keys], rows)
        say(f"The final position and speed are the worst of 12 starts, over the last 6 s of 18. Wrote {output}.")


def table(
    runs: Annotated[int, Option(min=1, max=1000, metavar="N", help="Independent runs for each basis.")] = 20,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Print our results for the robot room beside Melo and Ribeiro's Table I."""
    from intervalq.synthesis.learners.reproduce import TABLE_ONE_SETTINGS, table_one

    rows = table_one(runs, seed)
    if json:
        print_json({"rows": rows, "runs": runs, "settings": TABLE_ONE_SETTINGS})
        return
    lines = [
        (
            row.basis,
            f"{row.paper_mean:.3f} +- {row.paper_deviation:.3f}",
            f"{row.mean:.3f} +- {row.deviation:.3f}",
            f"{row.difference:+.3f}",
            row.median,
            row.worst,
            row.diverged,
            f"{row.schedule.rate:g}"
            + (f" / (1 + t/{row.schedule.halving:g})" if row.schedule.halving < math.inf else ""),
            row.schedule.exploration,
        )
        for row in rows
    ]
    headers = "basis", "paper", "ours", "difference", "median run", "worst run", "diverged", "step size", "exploration"
    print_table(headers, lines, f"Discounted return, over {runs} runs")
    say(TABLE_ONE_SETTINGS)
