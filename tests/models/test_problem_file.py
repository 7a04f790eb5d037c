"""Problem files: what they mean, and what a mistake in one is told."""

import numpy as np
import pytest
from scipy import signal, sparse

from intervalq.models.errors import InputError
from intervalq.models.problem_file import linear_problem, read_problem


@pytest.fixture
def edited(cart_file, tmp_path):
    def edit(old, new):
        text, path = cart_file.read_text(), tmp_path / "mine.toml"
        assert old in text
        path.write_text(text.replace(old, new, 1))
        return path

    return edit


def test_the_matrices_are_those_of_a_held_action(edited):
    table = "B = [[0], [1]]\n[disturbance]\nE = [[0], [2]]\nbound = [0.1]"
    problem = read_problem(edited("B = [[0], [1]]", table))
    assert problem.names == ("position", "speed", "force")
    assert pytest.approx(np.array([[1, 0.2], [0, 1]])) == problem.A
    assert pytest.approx(np.array([[0.02], [0.2]])) == problem.B
    assert pytest.approx(2 * problem.B) == problem.disturbances[0].E


def test_the_name_defaults_to_the_files(edited):
    assert read_problem(edited('name = "cart"', "")).name == "mine"


def test_a_file_saved_on_windows_reads_the_same(cart_file, tmp_path):
    path = tmp_path / "cart.toml"
    path.write_text(cart_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert np.array_equal(read_problem(path).A, read_problem(cart_file).A)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[[0, 1], [0, 0]]", "[[0, 1]]", r"dynamics\.A: it has 1 rows, but needs 2\. Give one row for each state"),
        (
            "[[0], [1]]",
            "[[0], [1, 2]]",
            r"dynamics\.B\[1\]: the row has 2 numbers, but needs 1\. Give one for each action",
        ),
        ("[[0], [1]]", "[0, 1]", r"dynamics\.B\[0\]: it must be a valid list"),
        ("[[0], [1]]", "[[0], [nan]]", r"dynamics\.B\[1\]\[0\]: it must be a finite number"),
        ("[[0], [1]]", "[[0], [true]]", r"dynamics\.B\[1\]\[0\]: it must be a valid number"),
        ("[[0, 1], [0, 0]]", "[[1e6, 1], [0, 0]]", r"dynamics: the state overflows .* Check the units"),
        ("min = -0.5, max = 0.5", "min = 0.5, max = -0.5", r"actions\.force: min \(0\.5\) is above max .* Swap them"),
        ("min = -0.5", "min = 0", r"actions\.force: 0 must lie strictly between .* departures from the trim"),
        ("max = 1,", "max = nan,", r"states\.position: 0 must lie strictly between"),
        ("max = 1,", "max = -inf,", r"states\.position: min \(-1\) is above max"),
        ("max = 1,", "max = 1e99,", r"states\.position: .* write inf for no limit"),
        ("[dynamics]", '[dynamics]\ndiscrete = "no"', r"dynamics\.discrete: it must be a valid boolean"),
        ("[dynamics]", "[outputs]\ny = { C = [1] }\n[dynamics]", r"outputs\.y\.C: the row has 1 numbers, but needs 2"),
        ("[dynamics]", "[outputs]\ny = { C = [1, 0], D = [] }\n[dynamics]", r"outputs\.y\.D: the row has 0 numbers"),
        ("[dynamics]", "[outputs]\ny = { C = [0, 0] }\n[dynamics]", r"outputs\.y: its C and D are all zero"),
        ("[dynamics]", "[outputs]\nspeed = { C = [0, 1] }\n[dynamics]", r"speed: the name is used twice"),
        ("0.5, weight = 0.1", "0.5, weight = 0", r"actions\.force\.weight: it must be positive"),
        ("weight = 1 ", "weight = -1 ", r"states\.position\.weight: it must be zero or positive"),
        ("weight = 1 ", "wieght = 1 ", r'states\.position: unknown key "wieght"\. Did you mean "weight"\?'),
        ("force =", "speed =", r"states\.speed: the name is used twice"),
        ("discount = 0.95", "discount = 1", r"discount: it must lie strictly between 0 and 1"),
        ("dt = 0.2", "", r"dt: it is missing\. Add it"),
        ("dt = 0.2", "dt = 0,2", r"not valid TOML"),
        (
            "[dynamics]",
            "[disturbance]\nE = [[1], [1]]\nbound = [1, 1]\n[dynamics]",
            r"disturbance\.E\[0\]: the row has 1",
        ),
        (
            "[dynamics]",
            "[disturbance]\nE = [[1], [1]]\nbound = [-1]\n[dynamics]",
            r"disturbance\.bound\[0\]: it must be",
        ),
        (
            "[actions]",
            "".join(f"x{i} = {{ min = -1, max = 1, weight = 1 }}\n" for i in range(11)) + "[actions]",
            r"states: there are 13, and 1 to 12 are supported\. Split the model",
        ),
    ],
)
def test_a_mistake_is_told_with_its_file_field_and_fix(edited, old, new, message):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{message}"):
        read_problem(edited(old, new))


def test_discrete_matrices_are_taken_as_they_are(edited):
    problem = read_problem(
        edited("B = [[0], [1]]", "B = [[0], [1]]\ndiscrete = true\n[disturbance]\nE = [[3], [2]]\nbound = [1]")
    )
    assert problem.A.tolist() == [[0, 1], [0, 0]] and problem.B.tolist() == [[0], [1]]
    assert problem.disturbances[0].E.tolist() == [[3], [2]]


def test_a_limit_may_be_infinite_or_left_out(edited):
    outputs = "[outputs]\nsum = { C = [1, 2], max = 3 }\npower = { C = [0, 1], D = [4], min = -inf }\n[states]"
    problem = read_problem(edited("[states]\nposition = { min = -1, max = 1,", outputs + "\nposition = { max = inf,"))
    assert problem.names == ("position", "speed", "force", "sum", "power")
    assert problem.low.tolist() == [-np.inf, -1, -0.5, -np.inf, -np.inf]
    assert problem.high.tolist() == [np.inf, 1, 0.5, 3, np.inf]
    assert problem.limited[3:].tolist() == [[1, 2, 0], [0, 1, 4]]


A, B = np.array([[0.0, 1], [0, 0]]), np.array([[0.0], [1]])
CART = {
    "discount": 0.95,
    "states": {
        "position": {"min": -1, "max": 1, "weight": 1},
        "speed": {"min": -1, "max": 1, "weight": np.float32(0.125)},
    },
    "actions": {"force": {"min": -0.5, "max": 0.5, "weight": 0.1}},
}


@pytest.fixture
def system():
    return pytest.importorskip("control").ss(A, B, [[1, 2]], [[3]], states=["position", "speed"], outputs="sum")


def test_arrays_and_systems_give_the_files_problem(cart_problem, system):
    held = cart_problem.A, cart_problem.B
    for problem in (
        linear_problem((A, B), dt=0.2, **CART),
        linear_problem(tuple(map(sparse.csc_matrix, held)), dt=0.2, discrete=True, **CART),
        linear_problem(signal.StateSpace(A, B, [[1, 0]], 0), dt=0.2, **CART),
        linear_problem(signal.StateSpace(*held, [[1, 0]], 0, dt=0.2), **CART),
        linear_problem(system, dt=0.2, **CART),
        linear_problem(system.sample(0.2), **CART),
    ):
        assert problem.dt == 0.2 and np.array_equal(problem.high, cart_problem.high)
        assert np.hstack([problem.A, problem.B]) == pytest.approx(np.hstack(held))


def test_a_systems_labels_order_the_states_and_give_the_outputs(system):
    backward = CART | {"states": dict(reversed(CART["states"].items()))}
    problem = linear_problem(system, dt=0.2, outputs={"sum": {"max": 2}}, **backward)
    assert problem.names == ("position", "speed", "force", "sum") and problem.weight.tolist() == [1, 0.125, 0.1]
    assert problem.limited[3].tolist() == [1, 2, 3]


def test_a_system_that_could_be_misread_is_refused(system):
    import control

    for given, changes, message in [
        (system, {}, "dt: it is missing"),
        (system.sample(0.1), {"dt": 0.2}, "sampled every 0.1 s"),
        (system, {"dt": 0.2, "discrete": True}, "the system's dt is 0"),
        (control.ss(system, dt=None), {"dt": 0.2}, "time base is unknown"),
        (control.tf(system), {"dt": 0.2}, "TransferFunction has no states"),
        (system, {"dt": 0.2, "outputs": {"sun": {"max": 1}}}, 'Did you mean "sum"'),
        (
            system,
            {"dt": 0.2, "states": {"speed": {"weight": 1}, "x": {"weight": 1}}},
            '"speed" is number 1, but number 2',
        ),
    ]:
        with pytest.raises(InputError, match=message):
            linear_problem(given, **CART | changes)
