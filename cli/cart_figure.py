"""Draw Bijl's Figures 3 and 4, and the cart under the learned policy."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from intervalq.models.errors import InputError
from intervalq.models.files.writes import check_output, first_bytes, replacing
from intervalq.synthesis.learners.claims import claimed_width
from intervalq.synthesis.learners.reproduce import CartExperiment

CREATOR = "intervalq figures"
MAX_BYTES = 50 * 10**6  # A PDF names its creator near its end.


def check_figure(path: Path) -> None:
    """Raise InputError unless the figure can be written to `path`."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: the name must end in .png, .pdf or .svg.")
    check_output(path, "figure", lambda file: CREATOR.encode() in first_bytes(file, MAX_BYTES))


def draw(experiments: Sequence[CartExperiment], path: Path) -> None:
    """One row for each experiment, in the format that the path's suffix names."""
    check_figure(path)
    figure = Figure(figsize=(15, 4.6 * len(experiments)), layout="constrained")
    for row, experiment in zip(figure.subfigures(len(experiments), squeeze=False)[:, 0], experiments, strict=True):
        result = experiment.result
        controller, (updates, mean, widest) = result.controller, result.history.T
        row.suptitle(f"Varying blocks on the cart: discount {controller.discount:g}, {result.updates:,} updates")

        widths = row.add_subplot(1, 3, 1, title="Figure 3: widths", xlabel="updates", ylabel="width of Q")
        widths.plot(updates, mean, label="mean")
        widths.plot(updates, widest, label="greatest")
        widths.plot(updates, claimed_width(controller.premises, updates), "k--", label="the paper's claim (10)")
        widths.set_ylim(bottom=0)
        widths.legend()

        surfaces = row.add_subplot(1, 3, 2, projection="3d", title="Figure 4: bounds on Q at F = 0")
        z, v = np.meshgrid(*[np.linspace(-1, 1, 61)] * 2)
        bounds = controller.action_values(np.column_stack([z.ravel(), v.ravel()]), np.zeros((z.size, 1)))
        for bound, name in zip(bounds, ("lower", "upper"), strict=True):
            surfaces.plot_surface(z, v, bound.reshape(z.shape), alpha=0.75, label=name)
        surfaces.set(xlabel="z", ylabel="dz/dt", zlabel="Q")
        surfaces.legend()

        cart = row.add_subplot(1, 3, 3, title="The greedy policy, from 12 starts", xlabel="time (s)", ylabel="z")
        cart.plot(experiment.times, experiment.paths[:, :, 0], linewidth=1)
        cart.grid()
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110, metadata={"Creator": CREATOR})
