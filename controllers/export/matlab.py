"""A controller's design model, gains and limits as a MATLAB file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from intervalq.controllers.linear.controller import LinearController
from intervalq.models.files.writes import check_output, first_bytes, replacing

# The format starts with 116 bytes of free text, which MATLAB writes anew when it saves the file.
HEADER = b"MATLAB 5.0 MAT-file, written by intervalq export".ljust(116)


def _variables(controller: LinearController, name: str) -> dict[str, Any]:
    problem, tube, (n, m) = controller.problem, controller.tube, controller.problem.B.shape
    C, D = np.hsplit(problem.limited[n + m :], [n])
    variables = {
        "name": name,
        "standing": str(controller.standing),
        "dt": float(problem.dt),
        "discount": problem.discount,
        "A": problem.A,
        "B": problem.B,
        "C": C,
        "D": D,
        "E": np.hstack([np.zeros((n, 0)), *(source.E for source in problem.disturbances)]),
        "disturbance_bound": np.concatenate([[], *(source.bound for source in problem.disturbances)]),
        "estimation_error": problem.estimation_error,
        "disturbance_scale": tube.disturbance_scale,
        "reserve_scale": tube.reserve_scale,
        "Q": np.diag(problem.states.weight),
        "R": np.diag(problem.actions.weight),
        "P": controller.quadratic.P,
        # MATLAB's gains are those of u = -K x.
        "K": -controller.quadratic.K,
        "K_tube": -tube.gain,
        "hull_states": controller.hull.states,
        "hull_actions": controller.hull.actions,
        "hull_mirrored": tube.symmetric,
    }
    units = [unit for group in problem.groups.values() for unit in group.units]
    for_each_limit = {
        "names": np.array(problem.names, object),
        "units": np.array(units, object),
        "min": problem.low,
        "max": problem.high,
        "nominal_min": tube.low,
        "nominal_max": tube.high,
        "margin": tube.margin,
    }
    for group, part in ("states", slice(n)), ("actions", slice(n, n + m)), ("outputs", slice(n + m, None)):
        variables[group] = {field: values[part] for field, values in for_each_limit.items()}
    if problem.noise and tube.spread:
        noise, sources = problem.noise, problem.noise.sources
        entering = {"E": sources.E, "correlation": sources.correlation, "felt": sources.felt}
        variables["noise"] = entering | {"shocks": noise.shocks, "error": noise.error, **vars(tube.spread)}
    return variables


def write_mat(controller: LinearController, name: str, path: Path) -> Path:
    """Write the file, in MATLAB's version 5 format."""
    check_output(path, "export", lambda old: first_bytes(old, len(HEADER)) == HEADER)
    contents = io.BytesIO()
    savemat(contents, _variables(controller, name), oned_as="column")
    with replacing(path) as stream:
        stream.write(HEADER + contents.getvalue()[len(HEADER) :])
    return path
