"""Re-check a linear controller's certificate from its arrays alone, with no learner and no solver.

The inequalities are numbered as in docs/guarantees.md. All work is in natural units, where a run that keeps
the limits has every signal below 1.

Rounding is outward. A sum of `k` products that is computed in any order errs by at most `k 2^-53 / (1 - k 2^-53)` times
the sum of their sizes (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). No expression with mixed
signs here is more than 100 operations deep, so `EPS` times the same expression over absolute values bounds its error.
No sum of non-negative terms has more than a million, so the factor `UP` bounds theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.certificate import RESIDUAL, Certificate, Quadratic, certificate_in, natural_units
from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import DEVIATIONS, LinearProblem, check_problem

EPS = 2.0**-46
UP = 1 + 2.0**-30
MAX_STEPS = 2**15


@dataclass(frozen=True, eq=False)
class Response:
    """Upper bounds on the error that a tube's gain leaves at each limit.

    `unit` is for a push of size 1 on every state at every step. `sources` holds each disturbance's worst case.
    Row `k` of `growth` is the worst case of them all and the estimation error, `k` steps after the nominal state was
    set to the estimate. Its largest entry in a column holds for ever.
    """

    unit: Floats
    sources: dict[str, Floats]
    growth: Floats


def response(problem: LinearProblem, gain: Floats) -> Response | None:
    """Bound the error `e+ = (A + B gain) e + B gain v + E w`, or return None if it cannot be shown to contract.

    The computed powers `M[k]` of `F = A + B gain` miss `M[k + 1] = F M[k]` by a total of `defect`, the cut-off tail
    included. So the true series is within `defect` times its own sum of the computed one, and is finite if that is
    below 1.
    """
    A, B, n = problem.A, problem.B, len(problem.A)
    F, size = A + B @ gain, abs(A) + abs(B) @ abs(gain)
    M, power = np.eye(n)[None], F
    while abs(M[-1]).max() > 1e-9 and len(M) < MAX_STEPS and abs(power).max() < 1e9:
        M, power = np.concatenate([M, power @ M]), power @ power
    misses = abs(F @ M - np.concatenate([M[1:], np.zeros((1, n, n))])) + EPS * (size @ abs(M) + abs(M))
    defect = UP * misses.sum(axis=2).max(axis=1).sum()
    if not defect < 0.5:
        return None
    C = np.vstack([np.eye(n), gain])
    CM, sizes = (C @ M).reshape(-1, n), (abs(C) @ abs(M)).reshape(-1, n)

    def terms(E: Floats, size: Floats, bound: Floats) -> Floats:
        return (abs(CM @ E) @ bound + EPS * sizes @ (size @ bound)).reshape(len(M), -1)

    unit = UP * terms(np.eye(n), np.eye(n), np.ones(n)).sum(axis=0) / (1 - defect)
    v, through = problem.estimation_error, abs(B) @ abs(gain)
    # The first estimation error is both the start and the first push, and the two add up to -A v.
    growth = terms(A, abs(A), v) + np.concatenate([np.zeros(n), abs(gain) @ v])
    growth[1:] += terms(B @ gain, through, v).cumsum(axis=0)[:-1]
    growth += defect * unit * ((abs(A) + through) @ v).max()
    growth[-1] += terms(B @ gain, through, v)[-1]
    sources: dict[str, Floats] = {}
    for source in problem.disturbances:
        series = terms(source.E, abs(source.E), source.bound).cumsum(axis=0)
        series += defect * unit * (abs(source.E) @ source.bound).max()
        sources[source.name] = sources.get(source.name, 0.0) + UP * series[-1]
        growth += series
    return Response(unit, sources, UP * np.vstack([np.concatenate([v, np.zeros(len(gain))]), growth]))


def steady_covariance(F: Floats, push: Floats) -> Floats:
    """The `X` with `X = F X F' + push`."""
    X = np.linalg.solve(np.eye(F.size) - np.kron(F, F), push.ravel()).reshape(F.shape)
    return (X + X.T) / 2


def deviations(problem: LinearProblem, gain: Floats) -> Floats:
    """`DEVIATIONS` standard deviations of the steady error at each limit. This is an estimate, and not rounded outward.

    The estimation error is taken to be white, and the sources to be independent.
    """
    n, sources = len(problem.A), problem.disturbances
    E = np.hstack([problem.B @ gain * problem.estimation_error / DEVIATIONS, *(s.E * s.sigma for s in sources)])
    correlation = np.concatenate([np.zeros(n), *(s.correlation for s in sources)])
    F = problem.A + problem.B @ gain
    # Each column is the covariance of the error with one unit source.
    cross = np.linalg.solve(np.eye(n) - correlation[:, None, None] * F, (E * correlation).T[:, :, None])[:, :, 0].T
    push = E @ E.T + F @ cross @ E.T + E @ cross.T @ F.T
    covariance = steady_covariance(F, push)
    C = np.vstack([np.eye(n), gain])
    direct = np.concatenate([np.zeros(n), gain**2 @ (problem.estimation_error / DEVIATIONS) ** 2])
    return DEVIATIONS * np.sqrt(abs((C @ covariance * C).sum(axis=1)) + direct)


def slack_needed(problem: LinearProblem, known: Quadratic, gain: Floats, drift: Floats) -> float:
    """What the residual of the quadratic identity, and a `drift` from the nominal state, can add to a run's cost."""
    n = len(problem.A)
    step, start = np.hstack([problem.A, problem.B]), np.eye(n, len(drift))
    departure = np.hstack([-known.K, np.eye(len(known.K))])
    scaled, size = known.root @ departure, abs(known.root) @ abs(departure)
    weights, g = np.diag(problem.weight), problem.discount
    residual = weights + g * step.T @ known.P @ step - start.T @ known.P @ start - scaled.T @ scaled
    sizes = weights + abs(step).T @ abs(known.P) @ abs(step) + start.T @ abs(known.P) @ start + size.T @ size
    # The tube's gain answers the drift, which changes the departure unless that gain is K.
    change = abs(known.root) @ abs(gain - known.K) @ drift[:n]
    drifting = (change * (2 * size.sum(axis=1) + change)).sum()
    return float(UP * ((abs(residual) + EPS * sizes).sum() + drifting) / (1 - g))


def check(certificate: Certificate, standing: Standing) -> list[str]:
    """Name each inequality of the certificate that fails. An empty list means that all its claims hold."""
    try:
        check_problem(certificate.problem, "the problem is malformed")
    except InputError as fault:
        return [f"(0) {fault}"]
    if malformed := list(_form(certificate)):
        return malformed
    with np.errstate(all="ignore"):  # A NaN or an overflow fails the comparison that it reaches.
        proof = certificate_in(certificate, natural_units(certificate.problem))
        error = response(proof.problem, proof.tube.gain)
        if error is None:
            return ["(1) the tube's gain must contract"]
        drift = UP * RESIDUAL * error.unit
        return [*_tube(proof, error, drift, standing), *_hull(proof, drift), *_planes(proof)]


def _require(holds: Flags | np.bool_ | bool, inequality: str, kind: str = "") -> Iterator[str]:
    broken = np.flatnonzero(~np.asarray(holds))
    if len(broken):
        yield inequality + (f" (fails at {len(broken)}, first at {kind} {broken[0]})" if kind else "")


def _form(proof: Certificate) -> Iterator[str]:
    known, tube, hull, planes = proof.quadratic, proof.tube, proof.hull, proof.planes
    (n, m), points, count = proof.problem.B.shape, hull.costs.size, planes.offsets.size
    shapes = [
        (known, {"P": (n, n), "K": (m, n), "root": (m, m), "slack": ()}),
        (tube, {"gain": (m, n), "margin": (n + m,), "low": (n + m,), "high": (n + m,)}),
        (hull, {"states": (points, n), "actions": (points, m), "costs": (points,), "starts": (points + 1,)}),
        (hull, {"successors": (hull.weights.size,), "weights": (hull.weights.size,)}),
        (planes, {"slopes": (count, n), "offsets": (count,), "starts": (count + 1,)}),
        (planes, {"rows": (planes.rows.size,), "multipliers": (planes.rows.size,)}),
    ]
    for part, fields in shapes:
        for name, shape in fields.items():
            array, whole = np.asarray(getattr(part, name)), name in ("starts", "successors", "rows")
            precise = array.dtype.kind == "i" if whole else array.dtype == np.float64 or name == "multipliers"
            if array.shape != shape or not precise or not np.isfinite(array).all():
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
    axes = np.vstack([np.zeros(n), np.kron(np.eye(n), [[1], [-1]])])
    seeded = np.array_equal(np.sign(hull.states[: 2 * n + 1]), axes) and not hull.actions[0].any()
    yield from _require(seeded, "(0) the hull must start with the origin, at rest, and a point on each half axis")


def _tube(proof: Certificate, error: Response, drift: Floats, standing: Standing) -> Iterator[str]:
    problem, tube = proof.problem, proof.tube
    scales = np.array([tube.disturbance_scale, tube.reserve_scale])
    yield from _require(scales >= 0, "(2) the scales must not be negative")
    needed = UP * tube.disturbance_scale * error.growth.max(axis=0)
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
        covered = (deviations(problem, tube.gain) <= tube.margin).all() and tube.reserve_scale >= 1
        yield from _require(covered, "(4) a statistical controller must cover the usual response and the reserves")
    else:
        yield from _require(standing == Standing.BEST_EFFORT, "(4) the standing must be one of a linear controller")


def _hull(proof: Certificate, drift: Floats) -> Iterator[str]:
    problem, known, tube, hull = proof.problem, proof.quadratic, proof.tube, proof.hull
    points = np.hstack([hull.states, hull.actions])
    inside = (points - drift - EPS >= tube.low.clip(-1)) & (points + drift + EPS <= tube.high.clip(max=1))
    yield from _require(inside.all(axis=1), "(5) each point and its action must be within the limits", "point")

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
    covered = slack_needed(problem, known, tube.gain, drift) <= known.slack / 2
    yield from _require(covered, "(9) the slack must cover the residual of P, K and the root")


def _planes(proof: Certificate) -> Iterator[str]:
    """Run each plane's costate backward: `[costate, reply] = [multipliers, next costate] @ step`."""
    problem, known, tube, planes = proof.problem, proof.quadratic, proof.tube, proof.planes
    (n, m), g, count = problem.B.shape, problem.discount, len(planes.offsets)
    outputs = np.vstack([np.eye(n + m), g * np.hstack([problem.A, problem.B])])
    departure = np.hstack([-known.K, np.eye(m)])
    reply = outputs[:, n:] @ np.linalg.pinv(known.root)
    step = np.hstack([outputs[:, :n] + outputs[:, n:] @ known.K, reply])
    # The identity that the proof needs is `outputs = step @ basis`. Its miss is charged however `step` was found.
    basis = np.vstack([np.eye(n, n + m), known.root @ departure])
    sizes = abs(outputs) + abs(step) @ np.vstack([np.eye(n, n + m), abs(known.root) @ abs(departure)])
    charge = (abs(outputs - step @ basis) + 2 * EPS * sizes).sum(axis=1)

    time, limit = np.divmod(planes.rows, n + m)
    owner = np.repeat(np.arange(count), np.diff(planes.starts))
    # Planes whose multipliers end late come first, so that each step works on a leading slice only.
    last = np.zeros(count, time.dtype)
    np.maximum.at(last, owner, time)
    order = np.argsort(-last, kind="stable")
    column = np.argsort(order)[owner]
    by_time = np.argsort(time, kind="stable")
    edges = np.searchsorted(time[by_time], np.arange(int(last.max(initial=0)) + 2))
    values = planes.multipliers.astype(float)
    costate, effort, offset = np.zeros((n, count)), np.zeros(count), np.zeros(count)
    for k in reversed(range(len(edges) - 1)):
        live, now = np.count_nonzero(last >= k), by_time[edges[k] : edges[k + 1]]
        given = np.zeros((2 * n + m, live))
        given[limit[now], column[now]] = values[now]
        given[n + m :] = costate[:, :live]
        result, multipliers = step.T @ given, given[: n + m]
        room = tube.high @ np.maximum(multipliers, 0) + tube.low @ np.minimum(multipliers, 0)
        costate[:, :live] = result[:n]
        effort[:live] = g * effort[:live] + (result[n:] ** 2).sum(axis=0)
        offset[:live] = g * offset[:live] + room + charge @ abs(given)
    slopes, back = planes.slopes[order].T, np.argsort(order)
    offset += (abs(slopes - costate) + EPS * abs(slopes)).sum(axis=0)
    feasible = (UP * effort <= 1) & (UP * offset <= planes.offsets[order])
    yield from _require(feasible[back], "(10) each plane must follow from its multipliers", "plane")
