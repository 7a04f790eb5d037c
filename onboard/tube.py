"""One axis's tube in flight: the noise as it now is, the room at each limit, the hull's scale, and the risk.

The action is the nominal one plus the tube's gain times the error. The nominal pair comes from the stored hull, scaled
towards the origin until it leaves the error its room. A scaled hull is still invariant.
"""

from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.outlook import Outlook, Present, bound, deviation, new_outlook
from intervalq.controllers.linear.risk import deviations_for, extended, samples, tail
from intervalq.identification.online.belief import Belief
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats, Integers, Phasors, Record, Records, fields
from intervalq.models.design.certifying import Certifying
from intervalq.models.design.load_factor import LOAD_FACTOR
from intervalq.models.design.noise import MISMATCH_CORRELATION, AxisNoise, design_mismatch
from intervalq.models.design.point import OFFSET_ALLOWANCE
from intervalq.models.design.setpoint import Steady
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned
from intervalq.models.problem import MAX_STATES, RISK

# Each limited signal has the limits `low` and `high`, and goes from `least` to `most` in the whole hull. `probe` is its
# amplitude under the full probe. A `goal` is one that guidance steers, a `throttle` is the engines' command, and
# `cut` names the motion that it is, or is -1.
# At the latest step its upper limit was `top`, and the noise, of this `deviation`, moved its estimate by `departure`.
# `square` is the mean square of that, as a multiple of what the shocks explain.
SIGNAL = fields(
    *("low", "high", "least", "most", "probe", "top", "deviation", "departure", "square"),
    goal=bool,
    throttle=bool,
    cut=np.int64,
)
_MOTIONS = af.MOTIONS // 2
_LOAD = af.MOTIONS  # The `cut` of the load factor.
# `ahead` is the next nominal state, and `wanted` the one to ask of the whole hull. `carried` is the part of the error
# that no noise made. `mismatch` is the mean square over so many `seconds`. `motions` are the estimate as the air meets
# it. `crowded` says that the set point takes more of the fullest limit than the noise does. `usual` is the
# deviation of the mismatch that the monitor allows for.
STATE = fields(
    *("scale", "risk", "steady_risk", "seconds"),
    flying=bool,
    claimed=bool,
    crowded=bool,
    mismatch=(_MOTIONS, _MOTIONS),
    motions=(_MOTIONS,),
    usual=(_MOTIONS,),
    **dict.fromkeys(("ahead", "wanted", "carried"), (MAX_STATES,)),
)


class Conditions(NamedTuple):
    """The factor on the filter's covariances, and the gusts' variance as a multiple of the design's.

    `speed` and `alpha` are the most that those may now be. The tube's law may fly only if the estimate is `trusted`.
    A turn adds `turning` to the load factor, which answers the motions up to `lively` times as much as in the design.
    The engines' command may be up to `throttle` from its set point.
    """

    inflation: float
    rougher: float
    speed: float
    alpha: float
    trusted: bool
    turning: float = 0.0
    lively: float = 1.0
    throttle: float = np.inf


class AxisTube(NamedTuple):
    """`response` takes the error and the sources to the limited signals, and `closed` takes the error through a step.

    `designed` is the mismatch's covariance in the design. The hull leaves the error `sigmas` deviations of room.
    """

    state: Record
    signals: Records
    now: Present
    outlook: Outlook
    limited: Floats
    dynamics: Floats
    response: Floats
    closed: Floats
    seen: Floats
    filtered: Integers
    trim: Floats
    designed: Floats
    sigmas: float
    samples: int
    dt: float


def new_tube(controller: LinearController, steady: Steady, noise: AxisNoise, probe: Phasors, s: Certifying) -> AxisTube:
    """`probe` holds the pair's response to each effector's probe."""
    problem, m = controller.problem, len(steady.rows)
    limited, n = problem.limited, len(problem.A)
    loop = extended(problem.A, problem.B, limited, controller.tube.gain, noise.sources)
    outlook, signals = new_outlook(loop, problem.dt, [noise.shaken, noise.missed]), np.zeros(len(limited), SIGNAL)
    signals["low"], signals["high"], (signals["least"], signals["most"]) = problem.low, problem.high, controller.extent
    signals["probe"], signals["cut"] = abs(limited @ probe).sum(axis=1), -1
    signals["goal"][:m], signals["cut"][:m] = steady.sums[:, :m].any(axis=0), steady.rows
    signals["cut"][np.isin(problem.names, LOAD_FACTOR)] = _LOAD
    signals["throttle"][n : len(steady.lift)] = steady.lift[n:].any(axis=1)
    # The shocks are read from the filter's covariance and from the mismatch's, by the places in those.
    places = np.zeros(len(loop.F), np.int64)
    places[noise.shaken], places[noise.missed] = noise.filtered, -1 - np.arange(m)
    return AxisTube(
        state=np.zeros(1, STATE)[0],
        signals=signals,
        now=Present(np.zeros(len(loop.F)), np.zeros(len(outlook.pairs)), *np.ones((4, len(limited)))),
        outlook=outlook._replace(pairs=places[outlook.pairs]),
        limited=limited,
        dynamics=np.hstack([problem.A, problem.B]),
        response=loop.C,
        closed=loop.F[:n, :n].copy(),
        seen=noise.seen,
        filtered=noise.filtered,
        trim=steady.trim_state[steady.rows],
        designed=design_mismatch(problem),
        sigmas=deviations_for(s.hull_risk * RISK, len(limited), problem.dt),
        samples=samples(problem.dt),
        dt=problem.dt,
    )


def restart(tube: AxisTube) -> None:
    state, tube.signals["square"] = tube.state, 1.0
    state["mismatch"], state["usual"] = tube.designed, np.sqrt(tube.designed.diagonal())
    state["flying"], state["claimed"], state["seconds"], state["risk"] = False, False, 0.0, 1.0


@pinned
@in_place
def prepare(tube: AxisTube, course: Record, belief: Belief, conditions: Conditions, s: Certifying) -> bool:
    """Measure the noise and the room, and say whether the tube's law could fly. If so, `wanted` is filled in."""
    t = tube.state
    _measure_noise(tube, course, belief, conditions, s)
    _measure_room(tube, course, conditions, s)
    t.claimed, t.risk = t.flying, 1.0
    t.flying &= conditions.trusted
    if not t.flying:
        for i in range(len(tube.closed)):
            t.ahead[i], t.carried[i] = course.given[i] + course.move[i], 0.0
    for i in range(len(tube.closed)):
        t.ahead[i] -= course.move[i]
        t.wanted[i] = t.ahead[i] / t.scale
    t.claimed &= t.flying
    return t.flying or (conditions.trusted and t.steady_risk <= s.entry_risk)


@in_place
def _least(signal: Record, s: Certifying) -> float:
    return max(s.least_deviation * min(-signal.low, signal.high), s.probe_error * signal.probe)


@in_place
def _measure_noise(tube: AxisTube, course: Record, belief: Belief, conditions: Conditions, s: Certifying) -> None:
    """Fill in the sources, their shocks, and the estimate's error."""
    t, now, m, n = tube.state, tube.now, len(tube.trim), len(tube.closed)
    missed, gusts = len(now.error) - m, len(tube.filtered) - m
    for g in range(gusts):
        now.error[n + g] = belief.x[tube.filtered[m + g]]
    for i in range(m):
        now.error[missed + i] = course.missed[i] - course.offset[i]

    # The mismatch is the tube's only while its law flies. Otherwise what is known of it fades towards the design's.
    gain = tube.dt / (t.seconds + s.mismatch_prior) if t.flying else tube.dt / s.mismatch_seconds if t.seconds else 1.0
    t.seconds = min(t.seconds + t.flying * tube.dt, s.mismatch_seconds)
    for i in range(m):
        for j in range(m):
            square = now.error[missed + i] * now.error[missed + j]
            t.mismatch[i, j] += gain * (
                (square if t.flying else conditions.rougher * tube.designed[i, j]) - t.mismatch[i, j]
            )
        # The monitor must not grow used to damage, so it allows for only so much.
        designed = tube.designed[i, i]
        t.usual[i] = np.sqrt(
            max(max(conditions.rougher, 1.0) * designed, min(t.mismatch[i, i], s.most_usual * designed))
        )
    for k in range(len(now.shocks)):
        i, j = tube.outlook.pairs[k]
        if i >= 0:
            now.shocks[k] = conditions.inflation * belief.corrections[i, j]
        else:
            now.shocks[k] = s.confidence * (1 - MISMATCH_CORRELATION**2) * t.mismatch[-1 - i, -1 - j]

    for j in range(len(tube.seen)):
        variance = met = 0.0
        for a, row in enumerate(tube.filtered):
            if tube.seen[j, a] != 0:
                met += tube.seen[j, a] * belief.x[row]
                for b, column in enumerate(tube.filtered):
                    variance += tube.seen[j, a] * belief.errors[row, column] * tube.seen[j, b]
        signal = tube.signals[j]
        if not t.flying:
            signal.square += tube.dt / s.signal_seconds * (1 - signal.square)
        now.excess[j] = max(signal.square, 1.0)
        now.estimate[j] = conditions.inflation * abs(variance) + now.excess[j] * _least(signal, s) ** 2
        if j < m:
            t.motions[j] = met


@in_place
def _measure_room(tube: AxisTube, course: Record, conditions: Conditions, s: Certifying) -> None:
    """Fill in each signal's deviation, scale the hull, and leave the rest of the room to the error."""
    t, now, fullest = tube.state, tube.now, np.inf
    t.scale, t.steady_risk = 1.0, 0.0
    for j in range(len(tube.signals)):
        signal, base = tube.signals[j], 0.0
        for i in range(tube.limited.shape[1]):
            base += tube.limited[j, i] * course.pair[i]
        signal.top = signal.high
        if signal.cut == af.SPEED or signal.cut == af.ALPHA:
            signal.top = min(
                signal.high, (conditions.speed if signal.cut == af.SPEED else conditions.alpha) - tube.trim[j]
            )
        kept = max(course.level, 1.0) * signal.probe
        now.below[j] = base - (1 - OFFSET_ALLOWANCE) * signal.low - kept
        now.above[j] = signal.top - OFFSET_ALLOWANCE * signal.high - base - kept
        if signal.cut == _LOAD:  # In steady flight it is known exactly, whatever alpha that takes.
            base = conditions.turning
            now.below[j] = -(1 - OFFSET_ALLOWANCE) * signal.low / conditions.lively - kept
            now.above[j] = ((1 - OFFSET_ALLOWANCE) * signal.high - base) / conditions.lively - kept
        if signal.throttle:
            now.below[j], now.above[j] = min(now.below[j], conditions.throttle), min(now.above[j], conditions.throttle)
        signal.deviation = deviation(tube.outlook, now, j, len(tube.outlook.steps) - 1)
        needed, room = tube.sigmas * signal.deviation, min(now.below[j], now.above[j])
        fits = min((now.below[j] - needed) / -signal.least, (now.above[j] - needed) / signal.most)
        t.scale = min(t.scale, s.hull_share * fits)
        if room / needed < fullest:
            fullest, t.crowded = room / needed, abs(base) > needed
    t.scale = max(t.scale, s.least_scale)
    for j in range(len(tube.signals)):
        signal = tube.signals[j]
        now.below[j] += t.scale * signal.least
        now.above[j] -= t.scale * signal.most
        t.steady_risk += tube.samples * (tail(now.below[j], signal.deviation) + tail(now.above[j], signal.deviation))


@pinned
@in_place
def fly(tube: AxisTube, course: Record, pair: Floats, s: Certifying, action: Floats) -> bool:
    """Given the whole hull's nominal `pair`, fill in the risk and the `action`, and say whether that is to be flown."""
    t, now, n = tube.state, tube.now, len(tube.closed)
    for i in range(n):
        now.error[i] = course.given[i] - t.scale * pair[i]
        t.carried[i] += t.ahead[i] - t.scale * pair[i]
    risk, lag, sigmas = bound(tube.outlook, now), 0.0, 0.0
    gain = tube.dt / s.signal_seconds * s.mismatch_seconds / (t.seconds + s.mismatch_prior)  # Quicker at first.
    for j in range(len(tube.signals)):
        signal, error, carried, nominal, base = tube.signals[j], 0.0, 0.0, 0.0, 0.0
        for i in range(len(now.error)):
            error += tube.response[j, i] * now.error[i]
        for i in range(n):
            carried += tube.response[j, i] * t.carried[i]
        for i in range(len(pair)):
            nominal += tube.limited[j, i] * t.scale * pair[i]
            base += tube.limited[j, i] * (course.pair[i] + course.level * course.probe[i])
        signal.departure = error - carried
        if t.flying:
            # Mismatch that goes with the gusts adds more than independent sources do, which shows only here.
            explained = (signal.deviation**2 - now.estimate[j]) / now.excess[j] + _least(signal, s) ** 2
            signal.square += gain * (min(signal.departure**2 / explained, s.wildest) - signal.square)
        if signal.goal:
            lag = max(lag, 2 * abs(carried) / (signal.high - signal.low))
            sigmas = max(sigmas, abs(signal.departure) / signal.deviation)
        if n <= j < len(pair):
            action[j - n] = min(max(nominal + error, signal.low - base), signal.high - base)

    if t.flying:
        t.flying = risk < 1 and lag <= s.most_lag and sigmas <= s.most_sigmas
    else:
        t.flying = risk <= s.entry_risk and lag <= s.entry_lag
    t.risk = risk if t.flying else 1.0
    for i in range(n):
        t.ahead[i] = t.wanted[i] = 0.0
        for j in range(len(pair)):
            t.ahead[i] += tube.dynamics[i, j] * t.scale * pair[j]
        for j in range(n):
            t.wanted[i] += tube.closed[i, j] * t.carried[j]
    for i in range(n):
        t.carried[i] = t.wanted[i]
    return t.flying
