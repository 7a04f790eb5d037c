"""Choose how much of a signal to train for, where it has no limit, or a huge one that stands for none.

Nothing here is part of the proof. A poor choice costs coverage or width, and never makes a bound wrong.
"""

import numpy as np

from intervalq.controllers.linear.certificate import HEADROOM, power_above, problem_in
from intervalq.models.arrays import Flags, Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import regulator

LARGE = 1e4
LOOSE = 100
"""A limit stands for none if it is at least `LARGE`, and `LOOSE` times the swing that the other limits allow."""
HUGE = 1e6
"""A limit of this size says nothing about the sizes that matter."""
WIDEST = 300
"""No range is more than this many times the size at which real limits are met."""
NO_LEVEL = 0.1
"""The square root of the cost at which real limits are taken to be met, in a problem that has none."""
ONE_WAY = 3
"""A state can start about this much further out than it can swing to and fro."""
STRONGEST = 128
"""About the most natural units by which one unit of any signal may move a state in a step."""
HALF_PERIODS = 40, 1000
"""The steps of half the slowest swing lie between these."""


def _moved(A: Floats, inputs: Floats) -> Flags:
    """The states that a chain of nonzero entries leads to from the inputs."""
    return np.linalg.matrix_power(np.eye(len(A)) + (A != 0), len(A)) @ inputs.any(axis=1) > 0


def _swings(problem: LinearProblem, sizes: Floats, pushes: Floats, push_sizes: Floats, slowest: float) -> Floats:
    """The largest amplitude of each signal in a sinusoid whose amplitudes over `sizes` have a norm of at most 1.

    The actions and the columns of `pushes` drive it, at `slowest` radians a step or faster.
    """
    (n, m), inputs = problem.B.shape, np.hstack([problem.B, pushes])
    # A slight growth keeps clear of undamped modes.
    z = np.exp((0.01 + 1j) * np.geomspace(slowest, np.pi, 32))[:, None, None]
    states = np.linalg.solve(z * np.eye(n) - problem.A, inputs[None])
    own = np.broadcast_to(np.eye(inputs.shape[1]), (len(z), inputs.shape[1], inputs.shape[1]))
    signals = problem.limited @ np.concatenate([states, own[:, :m]], axis=1)
    scaled = np.concatenate([signals / sizes[:, None], own[:, m:] / push_sizes[:, None]], axis=1)
    return np.linalg.norm(signals @ np.linalg.inv(np.linalg.qr(scaled, mode="r")), axis=2).max(axis=0)


def _widest_swings(problem: LinearProblem, slowest: float, dearest: float) -> Floats:
    """Each signal's swing within the limits, at up to `dearest` squared times the cost of meeting a real limit."""
    n, sides = len(problem.A), np.vstack([-problem.low, problem.high])
    weight = np.pad(problem.weight, (0, sides.shape[1] - len(problem.weight)))
    with np.errstate(divide="ignore"):
        at_unit_cost = weight**-0.5
    cheapest = _swings(problem, at_unit_cost, np.zeros((n, 0)), np.zeros(0), slowest)
    steered = abs(problem.limited) @ np.append(_moved(problem.A, problem.B), np.ones(len(problem.actions.low))) > 0
    # How much cost it takes to meet each real limit, as its square root.
    levels = np.where(sides < HUGE, sides, 0.0) / np.where(steered & (cheapest > 0), cheapest, at_unit_cost)
    level = levels.max() or NO_LEVEL
    half_width = sides.mean(axis=0)
    sizes = np.minimum(half_width, dearest * level * at_unit_cost)

    gusts = np.hstack([problem.B[:, :0], *(source.E * source.bound for source in problem.disturbances)])
    # A state that nothing moves can still start anywhere. With no limit or weight, it has only its unit to go by.
    unmoved = np.flatnonzero(~_moved(problem.A, np.hstack([problem.B, gusts])))
    sizes[unmoved] = np.nan_to_num(sizes[unmoved], posinf=1.0)
    pushes = np.hstack([gusts, np.eye(n)[:, unmoved]])
    push_sizes = np.append(np.ones(gusts.shape[1]), np.full(len(unmoved), np.inf))
    return _swings(problem, sizes, pushes, push_sizes, slowest)


def _optimal_law(problem: LinearProblem, units: Floats) -> tuple[Floats, Floats]:
    """The LQR gain and the rates of its loop's modes, in radians a step. With no LQR, training will say why."""
    (n, m), scaled = problem.B.shape, problem_in(problem, units)
    try:
        K = regulator(scaled.A, scaled.B, scaled.weight, scaled.discount).K
    except np.linalg.LinAlgError:
        K = np.zeros((m, n))
    poles = np.linalg.eigvals(scaled.A + scaled.B @ K).astype(complex)
    # A pole at 1 belongs to a state that costs nothing.
    return K * units[n : n + m, None] / units[:n], abs(np.log(poles[(abs(poles) > 0.1) & (abs(poles - 1) > 1e-6)]))


def _balanced(problem: LinearProblem, units: Floats) -> Floats:
    """The units, cut down until none moves a state by many of its own in one step, where rounding would be felt."""
    step, units = abs(np.hstack([problem.A, problem.B])), units.copy()
    n, width = step.shape
    for _ in range(n):
        with np.errstate(divide="ignore", over="ignore"):
            allowed = (STRONGEST * units[:n, None] / step).min(axis=0)
        units[:width] = np.where(units[:width] > 2 * allowed, power_above(allowed), units[:width])
    return units


def open_units(problem: LinearProblem) -> Floats | None:
    """The natural units of a problem in which some limit is missing or stands for none. Any other gets None."""
    (n, m), sides = problem.B.shape, np.vstack([-problem.low, problem.high])
    if sides.max() < LARGE:
        return None
    swings = _widest_swings(problem, np.pi / HALF_PERIODS[0], WIDEST)
    K, rates = _optimal_law(problem, power_above(swings))
    # The slowest swing is well below the optimal loop's bandwidth.
    slowest = np.clip(rates.min(initial=np.pi) / 3, np.pi / HALF_PERIODS[1], np.pi / HALF_PERIODS[0])
    swings = _widest_swings(problem, slowest, WIDEST)
    further = _widest_swings(problem, slowest / 4, 4 * WIDEST)
    # A signal that neither more time nor more cost takes further is held by the other limits. All of it is wanted.
    swings *= np.where(further < 1.5 * swings, ONE_WAY, 1)
    # A wide range blurs the bounds in proportion to the weight, so a state with none may as well have one.
    swings[:n] = np.where(problem.states.weight == 0, np.maximum(swings, further)[:n], swings[:n])

    is_open = (sides >= LARGE) & (sides >= LOOSE * swings)
    if not is_open.any():
        return None
    real, loose = np.where(is_open, 0.0, sides).max(axis=0), is_open[0] | is_open[1]
    most = np.where(real > 0, WIDEST * real, np.inf)
    ranges = np.where(loose, swings.clip(real, most), real)
    # An open action has room for the optimal law, and an open output never holds a run back.
    actions, outputs = slice(n, n + m), slice(n + m, None)
    ranges[actions] = np.where(loose[actions], np.maximum(ranges[actions], abs(K) @ ranges[:n]), ranges[actions])
    implied = abs(problem.limited[outputs]) @ ranges[: n + m]
    ranges[outputs] = np.where(loose[outputs], np.maximum(ranges[outputs], implied), ranges[outputs])
    return _balanced(problem, power_above(np.minimum(ranges, most)) * np.where(loose, HEADROOM, 1))
