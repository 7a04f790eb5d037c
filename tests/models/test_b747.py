"""The 747 and the equations of motion, against published figures and physical laws."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.aircraft import read_aircraft
from intervalq.models.atmosphere import atmosphere
from intervalq.models.body import body_of
from intervalq.models.design.advice import advise
from intervalq.models.dynamics import GAINS, advance, evaluate
from intervalq.models.failures import Effect, Failure, damage
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import NoTrim, trim

B747 = read_aircraft("b747")
APPROACH = B747["approach"]

# NASA CR-2144, conditions 2, 9 and 5: (damping ratio, natural frequency) or the real root.
PUBLISHED = {
    "approach": [(0.0228, 0.127), (0.629, 0.91), (0.107, 0.746), -0.0465, -1.23],
    "cruise": [(0.0489, 0.0673), (0.387, 0.964), (0.0349, 0.947), -0.0073, -0.562],
    "clean": [(0.0241, 0.0823), (0.446, 1.04), (0.0693, 0.863), -0.00903, -0.745],
}


def level(airframe, usual=None):
    return trim(airframe, airframe.altitude, airframe.airspeed, usual)


def failed(*effects, airframe=APPROACH):
    return damage(airframe, Failure("test", effects))


@pytest.mark.parametrize("configuration", PUBLISHED)
def test_modes_are_the_published_ones(configuration):
    found = modes(linearize(B747[configuration], level(B747[configuration])).A)
    names = ("phugoid", "short_period", "dutch_roll", "spiral", "roll")
    for name, published in zip(names, PUBLISHED[configuration], strict=True):
        root = found[name]
        if isinstance(published, tuple):
            assert -root.real / abs(root) == pytest.approx(published[0], rel=0.1 if name == "phugoid" else 0.03)
            assert abs(root) == pytest.approx(published[1], rel=0.03)
        else:
            assert root.real == pytest.approx(published, rel=0.03)


def test_control_derivatives_are_the_published_dimensional_ones():
    B = linearize(APPROACH, level(APPROACH)).B
    found = [B[af.P, 0], B[af.R, 0], B[af.Q, 1], B[af.P, 2], B[af.R, 2]]
    assert found == pytest.approx([0.318, 0.03, -0.574, 0.11, -0.233], rel=0.04)


@pytest.mark.parametrize(
    ("altitude", "density", "sound"), [(0, 1.225, 340.29), (5000, 0.7361, 320.53), (15000, 0.1937, 295.07)]
)
def test_atmosphere_is_the_standard_one(altitude, density, sound):
    assert atmosphere(altitude) == pytest.approx((density, sound), rel=1e-3)


def test_without_air_the_body_falls_freely_and_keeps_its_angular_momentum():
    body = replace(APPROACH, table=0 * APPROACH.table)
    x = np.array([90, 0.1, 0.08, 0.2, 0.05, 0.2, -0.1, 0.3, 3000, 0.5, 0, 0])

    def in_space(x):
        turn = Rotation.from_euler("ZYX", x[[af.HEADING, af.PITCH, af.BANK]])
        a, b = x[af.ALPHA], x[af.BETA]
        velocity = x[af.SPEED] * np.array([np.cos(a) * np.cos(b), np.sin(b), np.sin(a) * np.cos(b)])
        return turn.apply(velocity), turn.apply(body.inertia @ x[[af.P, af.Q, af.R]])

    velocity, momentum = in_space(x)
    advance(body_of(body), x, np.zeros((101, 8)), np.zeros((101, 3)), np.zeros(GAINS + 8), 2.0)
    assert in_space(x)[0] == pytest.approx(velocity + np.array([0, 0, 2 * af.GRAVITY]), abs=1e-6)
    assert in_space(x)[1] == pytest.approx(momentum, rel=1e-7)
    place = [x[af.NORTH], x[af.EAST], 3000 - x[af.ALTITUDE]]
    assert place == pytest.approx(2 * velocity + np.array([0, 0, 2 * af.GRAVITY]), abs=1e-5)


def test_engines_lag_after_a_delay_and_surfaces_keep_their_rate_and_travel():
    start = np.array([0, 0, 0, 0, 0.3, 0.3, 0.3, 0.3])
    actuators, history = settled(APPROACH, start, 0.2), []
    for _ in range(20):
        drive(actuators, np.array([0, 1, 0, 0, 0.8, 0.3, 0.3, 0.3]), 0.2)
        history.append(actuators.path[-1].copy())
    time, history = 0.2 * np.arange(1, 21), np.array(history)
    late = np.maximum(time - 0.4, 0) / 1.25
    assert history[:, 4] == pytest.approx(0.3 + 0.5 * (1 - (1 + late) * np.exp(-late)))
    assert np.degrees(history[:, 1]) == pytest.approx(np.minimum(37 * time, 17))
    assert history[:, 5] == pytest.approx(0.3)


def test_an_engine_out_is_trimmed_by_the_moment_of_the_other_side():
    damaged = failed(Effect("engine-out", 1, ("engine4",)))
    steady = level(damaged, level(APPROACH))
    assert evaluate(damaged, steady.state, steady.commands)[:8] == pytest.approx(0, abs=1e-5)
    load, arm = 0.5 * 1.225 * APPROACH.airspeed**2 * APPROACH.area, 69.8 * 0.3048
    moment = (steady.commands[4] * 35300 * 4.448 + 0.0015 * load) * arm
    assert steady.commands[2] == pytest.approx(moment / (0.109 * load * APPROACH.span), rel=0.1)


def test_mirrored_failures_have_mirrored_trims():
    left, right = (level(failed(Effect("wing", 0.6, (side,))), level(APPROACH)) for side in ("left", "right"))
    assert left.commands[0] > 0.1
    assert left.commands[:3] == pytest.approx(right.commands[:3] * [-1, 1, -1], abs=1e-4)


def test_an_aft_centre_of_gravity_takes_its_share_of_the_static_margin():
    slopes = failed(Effect("cg", 0.1)).alpha_slopes()
    assert slopes[af.PITCHING] == pytest.approx(-1.26 + 0.1 * 5.7, abs=0.01)


def test_a_hopeless_failure_names_what_is_unbalanced_and_at_its_limit():
    cruise = B747["cruise"]
    with pytest.raises(NoTrim, match=r"yawing moment stays unbalanced .*aileron"):
        level(failed(Effect("jam", 10, ("rudder",)), airframe=cruise), level(cruise))


def test_advice_follows_the_lift_curve_and_the_thrust():
    usual = level(APPROACH)
    most_lift = APPROACH.derivatives(APPROACH.stall_alpha - math.radians(2))[af.LIFT, af.BY_ONE]
    clean, iced = advise(APPROACH, usual), failed(Effect("icing", 1))
    assert clean.min_airspeed == pytest.approx(APPROACH.airspeed * math.sqrt(1.11 / most_lift), rel=0.07)
    assert advise(iced, level(iced, usual)).min_airspeed > 1.15 * clean.min_airspeed
    cruise = failed(Effect("engine-out", 1, ("engine3", "engine4")), airframe=B747["cruise"])
    assert clean.holds_height
    assert not advise(cruise, level(cruise, level(B747["cruise"]))).holds_height
