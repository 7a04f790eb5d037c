"""Problem files: what they mean, and what a mistake in one is told."""

import numpy as np
import pytest

from intervalq.models.errors import InputError
from intervalq.models.problem_file import read_problem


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
        ("max = 1,", "max = inf,", r"states\.position\.max: it must be a finite number"),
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
