"""The look that the report's figures share, and the figures of controllers."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from intervalq.cli.output import printable
from intervalq.controllers.base import Controller
from intervalq.models.arrays import Floats

BLUE, ORANGE, GREEN, RED, GREY = "#0b63a8", "#d9770b", "#1c8a5a", "#c0302b", "#7b8491"
GRID = 61

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "intervalq",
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
        figure = Figure(layout="constrained")
        draw(figure, *arguments)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def label(text: str) -> str:
    """A user's name, short enough for an axis, and free of characters that SVG cannot hold."""
    return printable(text if len(text) <= 32 else f"{text[:31]}…")


@dataclass(frozen=True, eq=False)
class _Box:
    """A controller's state limits, and the point that slices pass through. Angles are shown in degrees."""

    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    labels: list[str]


def _box(controller: Any) -> _Box:
    states = controller.problem.states
    units = getattr(states, "units", ("",) * len(states.names))
    scale = np.array([np.degrees(1.0) if unit.startswith("rad") else 1.0 for unit in units])
    shown = [f" ({unit.replace('rad', 'deg', unit.startswith('rad'))})" if unit else "" for unit in units]
    labels = [label(name) + label(unit) for name, unit in zip(states.names, shown, strict=True)]
    return _Box(states.low, states.high, np.clip(0.0, states.low, states.high), scale, labels)


def draw_controller(figure: Figure, controller: Controller) -> None:
    """Slices of the controller's set, its value bounds along a line, and how they converged."""
    box = _box(controller)
    # For an aircraft's axis, these pair the fast motions and the slow ones.
    pairs = {1: [], 2: [(0, 1)], 3: [(0, 1), (0, 2)]}.get(len(box.low), [(1, 2), (0, 3)])
    history = getattr(getattr(controller, "training", None), "history", ())
    figure.set_size_inches(12, 2.9)
    panels = list(figure.subplots(1, len(pairs) + 1 + bool(len(history)), squeeze=False)[0])
    for pair in pairs:
        _draw_slice(panels.pop(0), controller, box, *pair)
    _draw_bounds(panels.pop(0), controller, box, pairs[-1][1] if pairs else 0)
    if len(history):
        _draw_history(panels.pop(0), history)


def _draw_slice(axes: Axes, controller: Controller, box: _Box, i: int, j: int) -> None:
    x, y = np.meshgrid(*(np.linspace(box.low[k], box.high[k], GRID + 2)[1:-1] for k in (i, j)))
    states = np.tile(box.centre, (x.size, 1))
    states[:, i], states[:, j] = x.ravel(), y.ravel()
    answers = controller.query(states)
    inside = answers.certified if controller.standing == "certified" else np.isfinite(answers.lower)
    widths = np.ma.masked_where(~inside, answers.upper - answers.lower).reshape(x.shape)
    extent = (
        *(box.scale[i] * np.array([box.low[i], box.high[i]])),
        *(box.scale[j] * np.array([box.low[j], box.high[j]])),
    )
    most = float(np.percentile(widths.compressed(), 98)) if inside.any() else 1.0
    image = axes.imshow(widths, origin="lower", extent=extent, aspect="auto", interpolation="none", vmin=0, vmax=most)
    axes.figure.colorbar(image, ax=axes, label="upper - lower", extend="max", pad=0.02)
    title = "Certified set" if controller.standing == "certified" else "Bounded set (not certified)"
    axes.set(xlabel=box.labels[i], ylabel=box.labels[j], title=title, facecolor="#f1f2f4")
    axes.grid(False)


def _draw_bounds(axes: Axes, controller: Controller, box: _Box, i: int) -> None:
    states = np.tile(box.centre, (201, 1))
    states[:, i] = np.linspace(box.low[i], box.high[i], len(states))
    answers = controller.query(states)
    bounded = np.isfinite(answers.lower)
    x, lower, upper = states[:, i] * box.scale[i], *np.where(bounded, [answers.lower, answers.upper], np.nan)
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(x, upper, color=ORANGE, label="upper")
    axes.plot(x, lower, color=BLUE, linestyle="--", label="lower")
    axes.set(xlabel=box.labels[i], xlim=(x[0], x[-1]), title="Bounds on the optimal value")
    axes.legend()


def _draw_history(axes: Axes, history: Floats) -> None:
    experiments, filled, width = history.T
    axes.plot(experiments, filled, color=GREEN, marker=".", label="share of the limits in the set")
    axes.plot(experiments, width, color=BLUE, marker=".", label="mean relative width")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="experiments", ylim=(0, None), xlim=(0, None), title="Convergence, by sampling")
    axes.legend(loc="best", fontsize=8)
