"""The look that the report's figures share, and the figures of controllers."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from intervalq.cli.output import printable
from intervalq.controllers.base import Controller
from intervalq.models.arrays import Floats

BLUE, ORANGE, GREEN, RED, GREY = "#0b63a8", "#d9770b", "#1c8a5a", "#c0302b", "#7b8491"
GRID = 55

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "intervalq",
    "path.simplify_threshold": 0.4,  # Lines stay within so many points of the data, which keeps a long flight small.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


def picture(draw: Callable[..., None], *arguments: Any) -> str:
    """What `draw(figure, *arguments)` draws, as the address of an image that holds itself."""
    svg = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        figure = Figure()
        draw(figure, *arguments)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def label(text: str) -> str:
    """A user's name, short enough for an axis, and free of characters that SVG cannot hold."""
    return printable(text if len(text) <= 32 else f"{text[:31]}…")


@dataclass(frozen=True, eq=False)
class _View:
    """A controller's range of states, and the point that slices pass through. Angles are shown in degrees."""

    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    labels: list[str]


def _box(controller: Any) -> _View:
    holders = (getattr(controller, name, None) for name in ("problem", "model", "premises"))  # One for each family.
    states = next(holder.states for holder in holders if holder)
    units = getattr(states, "units", ("",) * len(states.names))
    scale = np.array([np.degrees(1.0) if unit.startswith("rad") else 1.0 for unit in units])
    shown = [f" ({unit.replace('rad', 'deg', unit.startswith('rad'))})" if unit else "" for unit in units]
    labels = [label(name) + label(unit) for name, unit in zip(states.names, shown, strict=True)]
    low, high = getattr(controller, "state_range", (states.low, states.high))  # A limit may be infinite.
    return _View(low, high, np.clip(0.0, low, high), scale, labels)


def draw_controller(figure: Figure, controller: Controller) -> None:
    """Slices of the controller's set, its value bounds along a line, and how they converged."""
    box = _box(controller)
    # For an aircraft's axis, these pair the fast motions and the slow ones.
    pairs = {1: [], 2: [(0, 1)], 3: [(0, 1), (0, 2)]}.get(len(box.low), [(1, 2), (0, 3)])
    history = getattr(getattr(controller, "training", None), "history", np.empty(0))
    figure.set_size_inches(12, 2.7)
    count = len(pairs) + 1 + bool(len(history))
    margins = {"left": 0.055, "right": 0.98, "bottom": 0.17, "top": 0.9, "wspace": 0.46}
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins)[0])
    for pair in pairs:
        _draw_slice(panels.pop(0), controller, box, *pair)
    _draw_bounds(panels.pop(0), controller, box, pairs[-1][1] if pairs else 0)
    if len(history):
        _draw_history(panels.pop(0), history)


def _survey(controller: Controller, box: _View, along: tuple[int, ...], count: int) -> tuple[Floats, Floats]:
    """Both bounds on a grid `along` some states. They are NaN where there are none, and in a slice outside the set."""
    grids = np.meshgrid(*(box.low[i] + (box.high[i] - box.low[i]) * (np.arange(count) + 0.5) / count for i in along))
    states = np.tile(box.centre, (grids[0].size, 1))
    states[:, along] = np.column_stack([grid.ravel() for grid in grids])
    answers = controller.query(states)
    inside = np.isfinite(answers.lower)
    if controller.standing == "certified" and len(along) > 1:  # Some kinds have bounds outside their safe set too.
        inside &= answers.certified
    lower, upper = np.where(inside, [answers.lower, answers.upper], np.nan).reshape(2, *grids[0].shape)
    return lower, upper


def _zoomed(controller: Controller, box: _View, along: tuple[int, ...]) -> tuple[_View, str]:
    """The box, shrunk until the set is large enough in it to be seen, and a note for the title if it was."""
    for zoom in 1, 2, 4, 8, 16, 32, 64:
        part = replace(
            box, low=box.centre + (box.low - box.centre) / zoom, high=box.centre + (box.high - box.centre) / zoom
        )
        if np.isfinite(_survey(controller, part, along, 11)[0]).mean() > 0.33 ** len(along):
            return part, f", zoomed {zoom} times" if zoom > 1 else ""
    return box, ""


def _draw_slice(axes: Axes, controller: Controller, box: _View, i: int, j: int) -> None:
    box, note = _zoomed(controller, box, (i, j))
    lower, upper = _survey(controller, box, (i, j), GRID)
    widths = np.ma.masked_invalid(upper - lower)
    low, high = box.scale * box.low, box.scale * box.high
    extent, most = (low[i], high[i], low[j], high[j]), np.percentile(widths.compressed(), 98) if widths.count() else 1.0
    image = axes.imshow(widths, origin="lower", extent=extent, aspect="auto", interpolation="none", vmin=0, vmax=most)
    axes.figure.colorbar(image, ax=axes, extend="max", pad=0.02, format="%.2g", ticks=MaxNLocator(3))
    title = "Certified set" if controller.standing == "certified" else "Bounded (not certified)"
    axes.set(xlabel=box.labels[i], ylabel=box.labels[j], title=title + note, facecolor="#f1f2f4")
    axes.grid(False)
    if not widths.count():
        axes.text(0.5, 0.5, "empty in this slice", color=GREY, ha="center", transform=axes.transAxes)


def _draw_bounds(axes: Axes, controller: Controller, box: _View, i: int) -> None:
    box, _ = _zoomed(controller, box, (i,))
    lower, upper = _survey(controller, box, (i,), 201)
    x = box.scale[i] * np.linspace(box.low[i], box.high[i], 2 * len(lower) + 1)
    axes.fill_between(x[1::2], lower, upper, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(x[1::2], upper, color=ORANGE, label="upper")
    axes.plot(x[1::2], lower, color=BLUE, linestyle="--", label="lower")
    axes.set(xlabel=box.labels[i], xlim=(x[0], x[-1]), title="Bounds on the optimal value")
    axes.legend(loc="lower center", fontsize=8)


def _draw_history(axes: Axes, history: Floats) -> None:
    experiments, filled, width = history.T
    axes.plot(experiments, filled, color=GREEN, marker=".", label="share of the box in the set")
    axes.plot(experiments, width, color=BLUE, marker=".", label="mean relative width")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(
        xlabel="experiments",
        ylim=(0, 1.35 * np.nanmax(history[:, 1:], initial=0.05)),
        xlim=(0, None),
        title="Convergence, by sampling",
    )
    axes.legend(loc="upper left", fontsize=8, borderaxespad=0)
