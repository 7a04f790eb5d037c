"""Tracing against NumPy, and enclosures against 60-digit arithmetic."""

import math

import mpmath
import numpy as np
import pytest

from intervalq.models.errors import InputError
from intervalq.models.nonlinear.enclosure import enclose, node_ranges
from intervalq.models.nonlinear.examples import cart, pendulum, stall_pitch
from intervalq.models.nonlinear.problems import known_model
from intervalq.models.nonlinear.slopes import derive_slopes, reward_range
from intervalq.models.nonlinear.tracing import trace


def smooth(x, y, m=np):
    atan = m.arctan if m is np else m.atan
    return [
        m.sin(3 * x) * m.cos(y) - x * y,
        m.exp(x - y) / (1 + y**2),
        m.sqrt(x**2 + y**2 + 0.1) + m.log(2.5 + m.sin(x)),
        m.tanh(4 * x + y) + atan(5 * y - x),
        abs(x - y) ** 3 - 1 / (-0.5 - x * x),
        (x + 1e8) - 1e8,
    ]


def kinked(x, y):
    mixed = np.array([[1.0, 2.0], [0.5, -1.0]]) @ np.array([x, y])
    table = np.interp(x + y, [-1, 0, 0.2, 1], [0, 3, -1, 0.5])
    return [table, np.clip(x, -0.5, 0.3), np.maximum(x, y), np.minimum(0.2, y), np.float64(2) * mixed[0] - mixed[1]]


@pytest.mark.parametrize("function", [smooth, kinked])
def test_a_traced_function_gives_the_same_numbers(function):
    points = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    graph = trace(function, 2)
    assert graph.well_formed()
    np.testing.assert_allclose(graph(points), [function(*point) for point in points], rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("radius", [0, 1e-12, 1e-4, 0.05, 0.5, 2])
def test_forms_and_ranges_hold_the_exact_values(radius):
    generator, graph = np.random.default_rng(1), trace(lambda x, y: [*smooth(x, y), *kinked(x, y)], 2)
    for centre in generator.uniform(-2, 2, (25, 2)):
        radii = radius * generator.random(2)
        forms = enclose(graph, centre[None, :1], radii[None, :1], centre[None, 1:], radii[None, 1:])[0, 0].tolist()
        ranges = node_ranges(graph, centre, radii)[graph.outputs]
        for t in [(-1, -1), (-1, 1), (1, -1), (1, 1), *generator.uniform(-1, 1, (6, 2)).tolist()]:
            with mpmath.workdps(60):
                point = [mpmath.mpf(c) + mpmath.mpf(r) * s for c, r, s in zip(centre, radii, t, strict=True)]
                exact = [*smooth(*point, mpmath), *kinked(*map(float, point))]
                for value, (middle, by_x, by_y, rest), (low, high) in zip(exact, forms, ranges, strict=True):
                    assert abs(value - middle - mpmath.mpf(by_x) * t[0] - mpmath.mpf(by_y) * t[1]) <= rest
                    assert low <= value <= high


def test_the_remainder_shrinks_with_the_square_of_the_box():
    graph, centre = trace(lambda x, y: smooth(x, y)[:4], 2), np.array([[0.3]])
    wide, narrow = (enclose(graph, centre, r, -centre, r)[0, 0, :, -1] for r in np.array([[[0.04]], [[0.004]]]))
    assert np.all(wide / narrow > 50)


@pytest.mark.parametrize("function", [lambda x: 1 / x, np.sqrt, np.log, lambda x: np.tanh(0 * np.log(x))])
def test_an_undefined_operation_has_no_finite_enclosure(function):
    one = np.ones((1, 1))
    assert not np.isfinite(enclose(trace(lambda x, _: [function(x)], 2), 0.5 * one, one, one, one)).all()


@pytest.mark.parametrize(
    ("dynamics", "words"),
    [
        (lambda x, u: ([x if x > 0 else u], x), "branch"),
        (lambda x, u: ([math.sin(x)], x), "math module"),
        (lambda x, u: ([np.floor(x)], x), "np.floor"),
        (lambda x, u: ([x, u], x), r"next_state as \[x\]"),
        (lambda x, u: ([x * math.inf], x), "finite"),
        (lambda x: ([x], x), "argument"),
    ],
)
def test_dynamics_that_cannot_be_recorded_are_refused(dynamics, words):
    with pytest.raises(InputError, match=f"mine: .*{words}"):
        known_model("mine", dynamics, states={"x": (-1, 1)}, actions={"u": (-1, 1)}, discount=0.9)


def test_the_carts_slopes_are_those_worked_out_by_hand():
    z = 1 / 0.15
    v = 0.85 * 0.3 * z / 0.15
    slopes = derive_slopes(cart())
    np.testing.assert_allclose(slopes.max(axis=(0, 1)), [z, v, 0.85 * (0.045 * z + 0.3 * v)], rtol=1e-6)
    assert slopes[-1, -1, 0] == pytest.approx(1)  # Against the wall, only this step's reward depends on z.
    assert reward_range(cart()) == pytest.approx((-1, 0), abs=1e-8)


def test_no_slopes_are_derived_where_the_dynamics_stretch_faster_than_the_discount_shrinks():
    assert derive_slopes(pendulum()) is None
    assert derive_slopes(stall_pitch()) is None
