"""Re-check a linear controller's certificate from its arrays alone, with no learner and no solver.

The inequalities are numbered as in docs/guarantees.md. All work is in natural units, where each point of the hull has
every signal below 1. Rounding is outward, by `EPS` and `UP`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.certificate import RESIDUAL, Certificate, Quadratic, certificate_in
from intervalq.controllers.linear.responses import (
    EPS,
    MAX_STEPS,
    UP,
    Response,
    RunSizes,
    deviations,
    response,
    run_sizes,
)
from intervalq.controllers.linear.risk import deviation_growth, risk_of
from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import DEVIATIONS, LinearProblem, check_problem

LARGEST = 1e200
"""No stored number may be larger, so that none overflows in natural units."""
MAX_LOSS = 0.1


class PlaneNeeds(NamedTuple):
    """For each plane: the effort of its replies, and the least offset and loss that its multipliers prove it with."""

    effort: Floats
    offset: Floats
    loss: Floats


def check(certificate: Certificate, standing: Standing) -> list[str]:
    """Name each inequality of the certificate that fails. An empty list means that all its claims hold."""
    try:
        check_problem(certificate.problem, "the problem is malformed")
    except InputError as fault:
        return [f"(0) {fault}"]
    if malformed := list(_form(certificate)):
        return malformed
    with np.errstate(all="ignore"):  # A NaN or an overflow fails the comparison that it reaches.
        proof = certificate_in(certificate, certificate.units)
        error = response(proof.problem, proof.tube.gain)
        if error is None:
            return ["(1) the tube's gain must contract"]
        sizes = run_sizes(proof.problem, proof.scope.observer if proof.scope else None)
        if sizes is None:
            return ["(12) the observer must contract, and use only signals that a limit or the cost bounds"]
        drift = UP * RESIDUAL * error.unit
        return [
            *_tube(proof, error, drift, standing),
            *_noise(proof, standing),
            *_hull(proof, drift),
            *_quadratic(proof, drift, sizes),
            *_planes(proof, sizes),
        ]


def residual_costs(problem: LinearProblem, known: Quadratic, sizes: RunSizes) -> tuple[float, float]:
    """What the residual of the quadratic identity can add to a run's cost: an amount, and a share of that cost."""
    n, width = len(problem.A), len(problem.weight)
    step, start = np.hstack([problem.A, problem.B]), np.eye(n, width)
    departure = np.hstack([-known.K, np.eye(len(known.K))])
    scaled, size = known.root @ departure, abs(known.root) @ abs(departure)
    weights, g = np.diag(problem.weight), problem.discount
    residual = weights + g * step.T @ known.P @ step - start.T @ known.P @ start - scaled.T @ scaled
    terms = weights + abs(step).T @ abs(known.P) @ abs(step) + start.T @ abs(known.P) @ start + size.T @ size
    miss = UP * (abs(residual) + EPS * terms) / (1 - g)
    # For any `y`, `y' miss y <= sum(rows y^2 / fixed)`. Then `(a + b)^2 <= 3 a^2 / 2 + 3 b^2` parts the two sizes.
    rows = (miss + miss.T) @ sizes.fixed / 2
    return float(rows @ sizes.fixed), float(3 * rows @ (sizes.growing**2 / sizes.fixed))


def drift_cost(known: Quadratic, gain: Floats, drift: Floats, discount: float, loss: float) -> float:
    """What a `drift` from the nominal state can add to the policy's cost, beyond the share `loss` of its departures.

    The tube's gain answers the drift, which changes the departure unless that gain is `K`.
    """
    change = abs(known.root) @ abs(gain - known.K) @ drift[: len(known.P)]
    departure = abs(known.root) @ (1 + abs(known.K).sum(axis=1))
    crossed = min(2 * change @ departure, change @ change / loss if loss else np.inf)
    return float(UP * (crossed + change @ change) / (1 - discount))


def _require(holds: Flags | np.bool_ | bool, inequality: str, kind: str = "") -> Iterator[str]:
    broken = np.flatnonzero(~np.asarray(holds))
    if len(broken):
        yield inequality + (f" (fails at {len(broken)}, first at {kind} {broken[0]})" if kind else "")


def _well_formed(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> bool:
    if name in ("starts", "successors", "rows"):
        return array.shape == shape and array.dtype.kind == "i"
    if array.shape != shape or array.dtype != (np.float32 if name == "multipliers" else np.float64):
        return False
    # The shrunk limits may be infinite, and inequality 3 holds them to the real ones.
    return name in ("low", "high") or bool((abs(array) < np.float64(LARGEST)).all())


def _form(proof: Certificate) -> Iterator[str]:
    known, tube, hull, planes = proof.quadratic, proof.tube, proof.hull, proof.planes
    (n, m), points, count = proof.problem.B.shape, hull.costs.size, planes.offsets.size
    limits = len(proof.problem.names)
    shapes = [
        (known, {"P": (n, n), "K": (m, n), "root": (m, m), "slack": ()}),
        (tube, {"gain": (m, n), "margin": (limits,), "low": (limits,), "high": (limits,)}),
        (tube, {"disturbance_scale": (), "reserve_scale": ()}),
        (hull, {"states": (points, n), "actions": (points, m), "costs": (points,), "starts": (points + 1,)}),
        (hull, {"successors": (hull.weights.size,), "weights": (hull.weights.size,)}),
        (planes, {"slopes": (count, n), "offsets": (count,), "starts": (count + 1,)}),
        (planes, {"rows": (planes.rows.size,), "multipliers": (planes.rows.size,)}),
        (proof.scope, {"units": (limits,), "observer": (n, limits), "loss": ()} if proof.scope else {}),
        (tube.spread, {"deviations": (limits,), "margin": (limits,), "risk": ()} if tube.spread else {}),
    ]
    yield from _require(bool(tube.spread) == bool(proof.problem.noise), "(0) a problem with noise must have a spread")
    for part, fields in shapes:
        for name, shape in fields.items():
            if not _well_formed(name, np.asarray(getattr(part, name)), shape):
                yield f"(0) {type(part).__name__.lower()}.{name} must be finite, of its type, and of shape {shape}"
                return
    for starts, entries, most in (hull.starts, hull.successors, n + 1), (planes.starts, planes.rows, MAX_STEPS):
        lengths = np.diff(starts.astype(np.int64))
        ordered = starts[0] == 0 and starts[-1] == len(entries) and ((lengths >= 0) & (lengths <= most)).all()
        yield from _require(ordered, "(0) `starts` must divide its list in order")
    images = (hull.successors % 2 == 0) | tube.symmetric
    yield from _require(
        (hull.successors >= 0) & (hull.successors < 2 * points) & images, "(0) each successor must be a point", "entry"
    )
    yield from _require((planes.rows >= 0) & (planes.rows < MAX_STEPS), "(0) each row must be a limit", "entry")
    if proof.scope:
        fraction, exponent = np.frexp(proof.scope.units)
        yield from _require((fraction == 0.5) & (abs(exponent) < 120), "(0) each unit must be a power of two", "limit")
        yield from _require(0 <= proof.loss <= MAX_LOSS, f"(0) the loss must be between 0 and {MAX_LOSS}")
    else:
        yield from _require(
            np.isfinite(proof.problem.high - proof.problem.low), "(0) with no scope, limits must be finite"
        )
    axes = np.vstack([np.zeros(n), np.kron(np.eye(n), [[1], [-1]])])
    seeded = np.array_equal(np.sign(hull.states[: 2 * n + 1]), axes) and not hull.actions[0].any()
    yield from _require(seeded, "(0) the hull must start with the origin, at rest, and a point on each half axis")


def _tube(proof: Certificate, error: Response, drift: Floats, standing: Standing) -> Iterator[str]:
    problem, tube = proof.problem, proof.tube
    scales = np.array([tube.disturbance_scale, tube.reserve_scale])
    yield from _require(scales >= 0, "(2) the scales must not be negative")
    needed = UP * tube.disturbance_scale * error.growth.max(axis=0) + UP * tube.for_noise
    yield from _require(needed <= tube.margin, "(2) each margin must cover the worst error", "limit")
    yield from _require(needed.any() or not tube.margin.any(), "(2) with no uncertainty there must be no margin")
    sides = zip(("low", "high"), (-tube.low, tube.high), (-problem.low, problem.high), problem.reserved, strict=True)
    for side, nominal, limit, reserved in sides:
        taken = tube.margin + tube.reserve_scale * reserved
        fits = (nominal > drift) & (np.where(taken == 0, nominal, UP * (nominal + taken)) <= limit)
        # Shrinking by more is safe, but the value bounds would then be those of another problem.
        fits &= np.where(taken == 0, nominal, (1 + 1e-6) * (nominal + taken)) >= limit
        yield from _require(fits, f"(3) each {side} limit must be shrunk by just its margin and reserves", "limit")
    if standing == Standing.CERTIFIED:
        yield from _require(scales >= 1, "(4) a certified controller must cover the whole disturbance and reserves")
    elif standing == Standing.STATISTICAL:
        usual = deviations(problem, tube.gain) + (DEVIATIONS * tube.spread.deviations if tube.spread else 0.0)
        covered = (usual <= tube.margin).all() and tube.reserve_scale >= 1
        yield from _require(covered, "(4) a statistical controller must cover the usual response and the reserves")
    else:
        yield from _require(standing == Standing.BEST_EFFORT, "(4) the standing must be one of a linear controller")


def _noise(proof: Certificate, standing: Standing) -> Iterator[str]:
    problem, spread = proof.problem, proof.tube.spread
    if problem.noise is None or spread is None:
        return
    growth = deviation_growth(problem, proof.tube.gain)
    covered = growth is not None and growth.max(axis=0) <= spread.deviations
    yield from _require(covered, "(13) each deviation must cover the response to the noise", "limit")
    bounded = (spread.margin >= 0).all() and risk_of(spread.margin, spread.deviations, problem.dt) <= spread.risk
    yield from _require(bounded, "(14) the risk must cover each limit's tail at each sample of a minute")
    if standing == Standing.CERTIFIED:
        yield from _require(spread.risk <= problem.noise.risk, "(4) a certified controller must have the stated risk")


def _hull(proof: Certificate, drift: Floats) -> Iterator[str]:
    problem, known, tube, hull = proof.problem, proof.quadratic, proof.tube, proof.hull
    points = np.hstack([hull.states, hull.actions])
    signals, reach = points @ problem.limited.T, drift + EPS * abs(problem.limited).sum(axis=1)
    inside = (signals - reach >= tube.low.clip(-1)) & (signals + reach <= tube.high.clip(max=1))
    yield from _require(inside.all(axis=1), "(5) each point's signals must be within the limits", "point")

    owner = np.repeat(np.arange(len(points)), np.diff(hull.starts))

    def combine(values: Floats | Flags) -> Floats:
        return np.bincount(owner, hull.weights * values, len(points)).astype(float)

    index, sign = hull.successors // 2, 1 - 2 * (hull.successors % 2)
    convex = (combine(hull.weights < 0) == 0) & (combine(np.ones(len(owner))) * UP <= 1)
    yield from _require(convex, "(6) each successor's weights must be non-negative and sum to at most 1", "point")
    step = np.hstack([problem.A, problem.B])
    stored = np.column_stack([combine(sign * column[index]) for column in hull.states.T])
    miss = abs(points @ step.T - stored) + EPS * (abs(step).sum(axis=1) + 1)
    # The other half is for the combinations that the policy makes.
    yield from _require(miss.max(axis=1) * UP <= RESIDUAL / 2, "(7) each point must lead to its successor", "point")

    departure = hull.actions - hull.states @ known.K.T
    rounding = EPS * abs(known.root) @ (1 + abs(known.K).sum(axis=1))
    backup = ((abs(departure @ known.root.T) + rounding) ** 2).sum(axis=1) + problem.discount * combine(
        hull.costs[index]
    )
    allowed = (1 - problem.discount) * known.slack / 4
    backed = (hull.costs >= 0) & (backup * (1 + EPS) - hull.costs <= allowed)
    yield from _require(backed, "(8) each cost must be at least its backup", "point")
    # The weight that a point's successors leave over goes to the origin, and the backup charges nothing for it.
    yield from _require(hull.costs[0] == 0, "(8) the origin must cost nothing")


def _quadratic(proof: Certificate, drift: Floats, sizes: RunSizes) -> Iterator[str]:
    known = proof.quadratic
    amount, share = residual_costs(proof.problem, known, sizes)
    amount += drift_cost(known, proof.tube.gain, drift, proof.problem.discount, proof.loss)
    covered = amount <= known.slack / 2 and share <= proof.loss
    yield from _require(covered, "(9) the slack and the loss must cover the residual of P, K and the root")


def _planes(proof: Certificate, sizes: RunSizes) -> Iterator[str]:
    needs = plane_needs(proof, sizes)
    proved = (needs.effort <= 1) & (needs.offset <= proof.planes.offsets) & (needs.loss <= proof.loss)
    yield from _require(proved, "(10) each plane must follow from its multipliers", "plane")


def plane_needs(proof: Certificate, sizes: RunSizes) -> PlaneNeeds:
    """Run each plane's costate backward: `[costate, reply] = [multipliers, next costate] @ step`."""
    problem, known, tube, planes = proof.problem, proof.quadratic, proof.tube, proof.planes
    (n, m), limits, g, count = problem.B.shape, len(tube.low), problem.discount, len(planes.offsets)
    outputs = np.vstack([problem.limited, g * np.hstack([problem.A, problem.B])])
    departure = np.hstack([-known.K, np.eye(m)])
    reply = outputs[:, n:] @ np.linalg.pinv(known.root)
    step = np.hstack([outputs[:, :n] + outputs[:, n:] @ known.K, reply])
    # The identity that the proof needs is `outputs = step @ basis`. Its miss is charged however `step` was found.
    basis = np.vstack([np.eye(n, n + m), known.root @ departure])
    terms = abs(outputs) + abs(step) @ np.vstack([np.eye(n, n + m), abs(known.root) @ abs(departure)])
    charge = sizes.peak * np.vstack([sizes.fixed, sizes.growing]) @ (abs(outputs - step @ basis) + 2 * EPS * terms).T

    time, limit = np.divmod(planes.rows.astype(np.int64), limits)
    owner = np.repeat(np.arange(count), np.diff(planes.starts))
    values = planes.multipliers.astype(float)
    # A multiplier on a side with no limit makes the offset infinite.
    room = values * np.select([values > 0, values < 0], [tube.high[limit], tube.low[limit]])
    # Planes whose multipliers end late come first, so that each step works on a leading slice only.
    last = np.zeros(count, time.dtype)
    np.maximum.at(last, owner, time)
    order = np.argsort(-last, kind="stable")
    back = np.argsort(order)
    column, by_time = back[owner], np.argsort(time.astype(np.int16), kind="stable")
    edges = np.searchsorted(time[by_time], np.arange(int(last.max(initial=0)) + 2))
    costate, effort, offset, charged = np.zeros((n, count)), np.zeros(count), np.zeros(count), np.zeros((2, count))
    for k in reversed(range(len(edges) - 1)):
        live, now = np.count_nonzero(last >= k), by_time[edges[k] : edges[k + 1]]
        given = np.zeros((limits + n, live))
        given[limit[now], column[now]] = values[now]
        given[limits:] = costate[:, :live]
        result = step.T @ given
        costate[:, :live] = result[:n]
        effort[:live] = g * effort[:live] + (result[n:] ** 2).sum(axis=0)
        offset[:live] = g * offset[:live] + np.bincount(column[now], room[now], live)
        charged[:, :live] = sizes.fade * charged[:, :live] + charge @ abs(given)
    slopes = planes.slopes[order].T
    offset += charged[0] + (abs(slopes - costate) + EPS * abs(slopes)).sum(axis=0)
    return PlaneNeeds(UP * effort[back], UP * offset[back], UP * charged[1, back])
