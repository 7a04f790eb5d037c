"""Problems as people have them: with huge or missing limits, discrete matrices, and limits on outputs."""

import json
from dataclasses import replace

import numpy as np
import pytest

from intervalq.controllers.database import save
from intervalq.controllers.policy import Policy
from intervalq.models.errors import InputError
from intervalq.models.problem_file import read_problem
from intervalq.synthesis.linear import train

HOVER = """
dt = 0.1
discount = 0.99
states.height = { min = -2, max = NONE, weight = 10 }
states.climb = { min = -NONE, max = NONE, weight = 5 }
actions.thrust = { min = -1, max = 2.4, weight = 0.4 }
dynamics = { A = [[0, 1], [0, -0.155]], B = [[0], [8.5]] }
"""
PITCH = """
dt = 0.5
discount = 0.99
actions.rate = { min = -0.524, max = 0.524, weight = 1 }

[states]
alpha = { min = -NONE, max = NONE, weight = 0 }
theta = { min = -0.349, max = 0.349, weight = 1 }
q = { min = -NONE, max = NONE, weight = 0 }
h = { min = -500, max = 500, weight = 1 }
elevator = { min = -0.262, max = 0.262, weight = 0 }

[dynamics]
A = [
  [-1.2822, 0, 0.98, 0, -0.3],
  [0, 0, 1, 0, 0],
  [-5.4293, 0, -1.8366, 0, -17],
  [-128.2, 128.2, 0, 0, 0],
  [0, 0, 0, 0, 0],
]
B = [[0], [0], [0], [0], [1]]
"""
CLIMB = "[outputs]\nclimb = { C = [-128.2, 128.2, 0, 0, 0], min = -30, max = 30 }\n"
DOUBLE_INTEGRATOR = """
dt = 1
discount = 0.99
states.x1 = { min = -10, max = 2, weight = 1 }
states.x2 = { min = -2, max = 2, weight = 1 }
actions.u = { min = -1, max = 1, weight = 0.1 }
"""


@pytest.fixture
def problem(tmp_path):
    def read(text, none="inf"):
        (tmp_path / "given.toml").write_text(text.replace("NONE", none))
        return read_problem(tmp_path / "given.toml")

    return read


def assert_value(controller, state, value, share):
    answers = controller.query(np.array(state, float))
    assert answers.certified[0] and "warnings" not in controller.summary()
    assert [answers.lower[0], answers.upper[0]] == pytest.approx([value, value], rel=share)


@pytest.mark.parametrize("none", ["inf", "1e6", "1e20"])
def test_a_hover_has_tight_bounds_however_no_limit_is_written(problem, none):
    controller = train(problem(HOVER, none), experiments=400)
    assert_value(controller, [-0.05, 0], -0.19687, 0.002)
    assert_value(controller, [-1, 0], -78.8, 0.002)
    assert controller.summary()["range"]["height"][0] == -2


@pytest.mark.parametrize("none", ["inf", "1e6"])
def test_states_with_no_limit_and_no_weight_change_nothing(problem, none):
    assert_value(train(problem(PITCH, none), experiments=1500), [0, 0, 0, -40, 0], -5232, 0.01)


@pytest.mark.parametrize(
    "dynamics", ["A = [[1, 1], [0, 1]], B = [[0.5], [1]], discrete = true", "A = [[0, 1], [0, 0]], B = [[0], [1]]"]
)
def test_discrete_matrices_give_the_value_of_their_continuous_twin(problem, dynamics):
    assert_value(
        train(problem(f"{DOUBLE_INTEGRATOR}dynamics = {{ {dynamics} }}"), experiments=200), [-1, 0], -2.048, 5e-4
    )


def fastest_climb(controller, height):
    """The largest climb rate on the way up, and whether every step was covered."""
    policy, state, climbs, covered = Policy(controller), np.array([0, 0, 0, height, 0.0]), [], True
    for _ in range(100):
        action, inside = policy.step(state)
        state, covered = controller.problem.A @ state + controller.problem.B @ action, covered and inside
        climbs.append(128.2 * (state[1] - state[0]))
    assert abs(state[3]) < 1
    return max(climbs), covered


def test_a_climb_rate_that_is_limited_as_an_output_is_kept(problem):
    assert fastest_climb(train(problem(PITCH, "2"), experiments=300), -400)[0] > 40
    limited = train(problem(PITCH + CLIMB, "2"), experiments=300)
    fastest, covered = fastest_climb(limited, -400)
    assert 29 < fastest <= 30 and covered
    assert not limited.query(np.array([0, 0.25, 0, -400, 0])).certified[0]


def test_the_best_effort_keeps_an_outputs_limit_too(problem):
    fastest, covered = fastest_climb(train(problem(PITCH + CLIMB, "2"), experiments=1), -400)
    assert 29 < fastest <= 30 and not covered


def test_an_output_that_is_given_as_a_state_is_named(problem):
    text = PITCH.replace("[dynamics]", "climb = { min = -30, max = 30, weight = 1 }\n[dynamics]")
    text = text.replace("],\n", ", 0],\n").replace("\n]\n", "\n[164.37804, 0, 2.564, 0, 38.46, 0]]\n")
    with pytest.raises(InputError, match=r"a combination of .*climb.* make it an output") as refusal:
        train(problem(text.replace("[1]]", "[1], [0]]"), "1"))
    assert " h" not in str(refusal.value).replace("it has", "")


def test_such_a_controller_is_stored_verified_and_trained_further(problem, tmp_path, command):
    given = problem(PITCH + CLIMB)
    stored = save(tmp_path / "pitch.h5", {"pitch": train(given, experiments=100)}).controllers["pitch"]
    assert command("verify", tmp_path / "pitch.h5").returncode == 0
    shown = json.loads(command("inspect", tmp_path / "pitch.h5", "--controller", "pitch", "--json").stdout)
    assert shown["outputs"] == ["climb"] and shown["range"]["h"] == [-500, 500]
    state = np.array([0, 0, 0, -40.0, 0])
    assert train(given, experiments=200, resume=stored).query(state).lower > stored.query(state).lower > -np.inf


def test_a_result_of_little_use_says_so(problem, cart_controller):
    assert "of the viable states" in train(problem(PITCH), experiments=1).summary()["warnings"][0]
    wide = replace(cart_controller, training=replace(cart_controller.training, mean_width=2.0))
    assert "200% of the value apart" in wide.summary()["warnings"][0]
    blurred = replace(cart_controller, quadratic=replace(cart_controller.quadratic, slack=3e4))
    assert blurred.verify() == [] and "useless near the trim" in blurred.summary()["warnings"][0]
