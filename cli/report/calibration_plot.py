"""The figure of a campaign's calibration: how often each signal went far, claimed against observed."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from intervalq.cli.report.flight_plots import share_legend
from intervalq.cli.report.plots import BLUE, GREY, RED, label
from intervalq.simulation.claims import LEVELS

if TYPE_CHECKING:
    from intervalq.simulation.campaign.calibration import Calibration


def draw_calibration(figure: Figure, calibration: "Calibration") -> None:
    """A panel for each number of deviations, and in it a row for each limited signal."""
    signals = list(dict.fromkeys(tail.signal for tail in calibration.tails))
    figure.set_size_inches(12, 1.2 + 0.19 * len(signals))
    figure.set_layout_engine("constrained")
    panels = figure.subplots(1, len(LEVELS), sharey=True)
    # A share of zero has no place on these axes, so it is drawn at their edge, below any that could be seen.
    never = min(min(1 / tail.steps, tail.claimed) for tail in calibration.tails) / 10
    most = 10 * max(max(tail.observed, tail.claimed) for tail in calibration.tails)
    for axes, level in zip(panels, LEVELS, strict=True):
        tails = [tail for tail in calibration.tails if tail.level == level]
        axes.axvline(tails[0].claimed, color="black", linestyle="--", linewidth=1, label="claimed, at most")
        for tail in tails:
            row, colour = signals.index(tail.signal), BLUE if tail.holds else RED
            if tail.observed:
                ends = tail.observed + tail.error * np.array([-1, 1])
                axes.plot(ends.clip(never), [row, row], color=colour, linewidth=1)
                name = "observed, with its sampling error" if tail.holds else "too often"
                axes.plot(tail.observed, row, "o", color=colour, markersize=4, label=name)
            else:
                axes.plot(never, row, "<", color=GREY, markersize=4, clip_on=False, label="never seen")
        axes.set(xscale="log", xlim=(never, most), title=f"Beyond {level} deviations", xlabel="share of steps")
        axes.xaxis.set_major_formatter("{x:.0e}")
        axes.minorticks_off()
    panels[0].set_yticks(range(len(signals)), map(label, signals))
    panels[0].invert_yaxis()
    share_legend(figure, panels)
