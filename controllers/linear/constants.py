"""Lay a controller out as the `CONSTANTS` record of the policy's kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.linear.certificate import RESIDUAL
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.records import CONSTANTS
from intervalq.controllers.linear.recovery import recovery_model
from intervalq.controllers.linear.responses import UP, response, under_law
from intervalq.controllers.linear.simplex import Records
from intervalq.controllers.linear.tracking import SETTLING


class Constants(NamedTuple):
    """A `CONSTANTS` record, and the arrays whose addresses it holds, by field. They must live as long as it does."""

    record: Records
    arrays: dict[str, NDArray[Any]]


def constants_of(controller: LinearController) -> Constants:
    """The constants of a controller, whose certificate is checked first."""
    proof, (hull, planes) = controller.natural, controller.tables
    problem, tube, (n, m) = proof.problem, proof.tube, proof.problem.B.shape
    error = response(problem, tube.gain)
    assert error is not None
    room = tube.margin - UP * tube.disturbance_scale * error.growth - tube.for_noise
    noise = abs(problem.limited[:, :n]) @ (tube.disturbance_scale * problem.estimation_error)
    # Where the sources or the estimate's error are part of a signal, the state cannot show that it has left the tube.
    hidden = np.hstack([problem.noise.sources.felt, problem.noise.error]).any(axis=1) if problem.noise else False
    values = {
        "n": n,
        "m": m,
        "limits": len(tube.low),
        "scoped": proof.scope is not None,
        "noisy": problem.noise is not None,
        "units": controller.units,
        "low": tube.low,
        "high": tube.high,
        "least": controller.problem.actions.low,
        "most": controller.problem.actions.high,
        "seen": np.where(hidden, problem.high - problem.low, tube.margin + noise + RESIDUAL * error.unit),
        "drift": RESIDUAL * error.unit,
        "spare": (room.min(axis=0) / np.maximum(error.unit, 1e-300)).min(),
        "outputs": under_law(problem.limited, tube.gain),
        "closed": problem.A + problem.B @ tube.gain,
        "P": proof.quadratic.P,
        "slack": proof.quadratic.slack,
        "loss": proof.loss,
        "tolerance": (1 - problem.discount) * proof.quadratic.slack / 8,
        "mirror": hull.mirror,
        "price": hull.price,
    }
    plan = recovery_model(problem, controller.training.horizon)
    arrays: dict[str, NDArray[Any]] = {
        "room": np.vstack([room[:SETTLING], room.min(axis=0)]),
        "points": hull.rows,
        "packed_points": hull.packed,
        "starts": proof.hull.starts.astype(np.int32, copy=False),
        "successors": proof.hull.successors.astype(np.int32, copy=False),
        "weights": proof.hull.weights.astype(np.float64, copy=False),
        "planes": planes.rows,
        "packed_planes": planes.packed,
        **{f"plan_{name}": array for name, array in plan._asdict().items()},
    }
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    record = np.zeros(1, CONSTANTS)
    for name, value in values.items():
        record[name][tuple(slice(size) for size in (1, *np.shape(value)))] = value
    for name, array in arrays.items():
        record[name] = array.ctypes.data, len(array), np.prod(array.shape[1:])
    return Constants(record, arrays)
