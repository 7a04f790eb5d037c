"""The cell learner against rollouts, plain value iteration, Gymnasium, the full aircraft and forged certificates."""

from dataclasses import replace

import numpy as np
import pytest

from intervalq.controllers.database import save
from intervalq.models import airframe as af
from intervalq.models.dynamics import evaluate
from intervalq.models.errors import InputError
from intervalq.models.failures import damage
from intervalq.models.fleet import read_fleet
from intervalq.models.nonlinear.examples import EXAMPLES
from intervalq.models.nonlinear.graph import Op
from intervalq.models.nonlinear.problems import known_model
from intervalq.models.nonlinear.stall import stall_problem
from intervalq.models.trim import trim
from intervalq.onboard.events import Kind
from intervalq.onboard.value_monitor import ValueMonitor
from intervalq.synthesis.learners.learn import learn


@pytest.fixture(scope="module")
def learned():
    return {
        name: learn(make(), "cells", updates=9000 if name == "stall_pitch" else 4000).controller
        for name, make in EXAMPLES.items()
    }


def fly(controller, states, steps=300):
    """The returns, and whether each run stayed unclipped and in the safe set."""
    model, returns, kept = controller.model, 0, True
    for step in range(steps):
        answers = controller.query(states)
        outcomes = model.outcomes(np.hstack([states, answers.actions]))
        states, unclipped = model.states.admit(outcomes[:, :-1])
        returns, kept = returns + model.discount**step * outcomes[:, -1], kept & unclipped & answers.certified
    return returns, kept


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_policy_earns_its_bounds_and_keeps_its_safe_set(learned, name):
    controller = learned[name]
    box = controller.model.states
    corners = np.column_stack([np.random.default_rng(k).choice(edges, 300) for k, edges in enumerate(controller.edges)])
    states = np.vstack([box.sample(700, seed=5), corners])
    answers, (returns, kept) = controller.query(states), fly(controller, states)
    assert np.all((answers.lower <= returns) & (returns <= answers.upper + 1e-4))
    assert 0.3 < answers.certified.mean() < 1
    assert kept[answers.certified].all()
    acted = [controller.act(state) for state in states]
    assert acted == [(tuple(action), safe) for action, safe in zip(answers.actions, answers.certified, strict=True)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_reference_values_are_enclosed(learned, reference, name):
    states, actions, q, value = reference(name)
    answers, (lower, upper) = learned[name].query(states), learned[name].action_values(states, actions)
    assert np.all((answers.lower <= value) & (value <= answers.upper) & (lower <= q) & (q <= upper))


def test_an_exactly_known_value_is_enclosed_with_two_actions():
    # The best actions are 0.3 and -0.5, and x halves, so V = -x^2 / (1 - 0.8 / 4) whatever y does.
    def dynamics(x, y, a, b):
        return [x / 2, y + a * b + 2.5], -(x**2) - (a - 0.3) ** 2 - abs(b + 0.5)

    limits = {"states": {"x": (-1, 1), "y": (0, 7)}, "actions": {"a": (-1, 1), "b": (-1, 1)}}
    model = known_model("exact", dynamics, **limits, discount=0.8, periodic=["y"])
    states = model.states.sample(500)
    answers, exact = learn(model, updates=900).controller.query(states), -(states[:, 0] ** 2) / 0.8
    assert np.all((answers.lower <= exact) & (exact <= answers.upper))
    assert np.mean(answers.upper - exact) < 0.5


def test_the_carts_bounds_close_on_plain_value_iteration(learned, fine_values):
    controller = learned["cart"]
    states = controller.model.states.sample(1000)
    answers, value = controller.query(states), fine_values(controller.model, 81)[0](states)
    assert np.all((answers.lower <= value + 0.02) & (value <= answers.upper))
    assert np.mean(answers.upper - answers.lower) < 0.06 * np.ptp(value)


def test_the_pendulum_swings_up_in_gymnasium(learned):
    environment, controller = pytest.importorskip("gymnasium").make("Pendulum-v1"), learned["pendulum"]
    for seed in range(10):
        environment.reset(seed=seed)
        if seed == 0:
            environment.unwrapped.state = np.array([np.pi, 0.0])
        bounds, earned = controller.query(environment.unwrapped.state), 0
        for step in range(200):
            observation, reward, *_ = environment.step(np.array(controller.act(environment.unwrapped.state)[0]))
            earned += 0.95**step * reward
        assert observation[0] > 0.99
        assert bounds.lower[0] <= earned <= bounds.upper[0]


def test_a_state_outside_the_box_or_not_finite_has_no_claim(learned):
    states = np.array([[1.01, 0], [np.nan, 0], [0, -np.inf]])
    answers = learned["cart"].query(states)
    assert not answers.certified.any()
    assert np.isinf([answers.lower, answers.upper]).all()
    assert np.all(np.abs(answers.actions) <= 1)
    assert not any(learned["cart"].act(state)[1] for state in states.tolist())
    assert not learned["pendulum"].act([float("inf"), 0.0])[1]


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def test_the_checker_rejects_forgeries(learned, tmp_path):
    good = save(tmp_path / "cells.h5", {"cart": learned["cart"]}).controllers["cart"]
    assert good.verify() == []
    model, cell = good.model, good.grid.locate(np.array([[0.5, 0.0]]))[0]
    constants = np.where(model.graph.constants == 0.3, 0.31, model.graph.constants)
    forgeries = [
        ("lower bound", {"lower": changed(good.lower, (cell, 0), good.lower[cell, 0] + 0.02)}),
        ("lower bound", {"lower": changed(good.lower, (cell, -1), good.lower[cell, -1] + 0.02)}),
        ("upper bound", {"upper": changed(good.upper, (cell, 0), good.upper[cell, 0] - 0.02)}),
        ("upper bound", {"upper": changed(good.upper, (cell, 1), 0)}),
        ("upper bound", {"upper": changed(good.upper, (cell, -1), good.upper[cell, -1] - 0.02)}),
        ("not finite", {"upper": changed(good.upper, (cell, 0), np.nan)}),
        ("lower bound", {"policy": changed(good.policy, cell, 2 * good.pieces)}),
        ("safe set", {"safe": np.ones_like(good.safe)}),
        ("safe set", {"safe": changed(good.safe, good.grid.locate(np.zeros((1, 2))), False)}),
        ("lower bound", {"model": replace(model, discount=0.86)}),
        ("bound", {"model": replace(model, graph=replace(model.graph, constants=constants))}),
    ]
    for words, fields in forgeries:
        assert words in " ".join(replace(good, **fields).verify()), fields.keys()
    malformed = [
        {"policy": changed(good.policy, cell, 10**6)},
        {"edges": (changed(good.edges[0], 0, -0.999), good.edges[1])},
        {"model": replace(model, graph=replace(model.graph, nodes=changed(model.graph.nodes, (-1, 0), len(Op))))},
        {"model": replace(model, graph=replace(model.graph, nodes=changed(model.graph.nodes, (-1, 1), 10**6)))},
    ]
    for fields in malformed:
        with pytest.raises(ValueError, match=r"exist|tile|malformed"):
            replace(good, **fields)


def test_a_false_certificate_gives_no_answer(learned, tmp_path):
    false = replace(learned["cart"], safe=np.ones_like(learned["cart"].safe))
    stored = save(tmp_path / "cells.h5", {"cart": false}).controllers["cart"]
    for ask in stored.query, stored.act:
        with pytest.raises(InputError, match="its certificate fails"):
            ask([1.0, 1.0])


def test_unbounded_dynamics_are_refused_with_their_place():
    limits = {"states": {"x": (-1, 1), "y": (0, 1)}, "actions": {"u": (-1, 1)}}
    with pytest.raises(InputError, match=r"near x = .* undefined or unbounded"):
        learn(known_model("pole", lambda x, y, u: ([1 / x, y], u), **limits, discount=0.5), updates=500)


def test_the_monitor_is_quiet_on_the_model_and_warns_of_a_reversed_force(learned):
    controller = learned["cart"]
    monitor, states = ValueMonitor(controller), controller.model.states.sample(100)
    actions = controller.query(states).actions
    for sign in 1, -1:
        successors, rewards = controller.model.step(states, sign * actions)
        events = [monitor.check(*step) for step in zip(states, actions, rewards, successors, strict=True)]
        warned = sum(event is not None and event.kind is Kind.INVERSION for event in events)
        assert warned == 0 if sign == 1 else warned > 50
    assert monitor.check([0, 0], [0], 0, [np.nan, 0]).kind is Kind.UNKNOWN


@pytest.mark.parametrize("scenario", ["healthy", "icing:1"])
def test_the_747_recovers_from_a_stall_on_the_full_equations(scenario):
    approach = read_fleet("b747").conditions[0]
    assert scenario in approach.stall_recovery
    airframe = damage(approach.airframe, next(f for f in approach.failures if f.name == scenario))
    steady = trim(airframe, approach.altitude, approach.airspeed)
    controller = learn(stall_problem("stall", airframe, steady), updates=5000).controller
    x, commands = steady.state.copy(), steady.commands.copy()
    x[[af.SPEED, af.ALPHA, af.Q, af.PITCH]] = 70, airframe.stall_alpha + 0.07, 0, 0.25
    commands[airframe.surface_count :], alphas = 1, []
    assert controller.act(x[1:4])[1]
    for step in range(300):  # 15 s with the speed free, which the controller's model freezes.
        if step % 12 == 0:
            commands[airframe.effector_names.index("elevator")] = controller.act(x[1:4])[0][0]
        x += 0.05 * evaluate(airframe, x, commands)[: len(x)]
        alphas.append(x[af.ALPHA])
    assert max(alphas[50:]) < airframe.stall_alpha
    assert abs(x[af.PITCH]) < 0.35
