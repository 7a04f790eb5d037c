import json

import pytest

from intervalq.controllers.database import Database

MINE = """
from intervalq.models.nonlinear.problems import known_model
limits = {"states": {"x": (-1, 1), "y": (-2, 2)}, "actions": {"u": (-1, 1)}}
problem = known_model("mine", lambda x, y, u: ([x / 2 + u, x], -x * x), **limits, discount=0.5)
"""


def test_learning_adds_to_a_database_that_the_other_commands_read(command, tmp_path):
    source, path, states = tmp_path / "mine.py", tmp_path / "db.h5", tmp_path / "states.csv"
    source.write_text(MINE)
    states.write_text("y,x\n0,0.5\n0,3\n")
    for method in "sweeps", "pyramids":
        learned = json.loads(
            command("learn", source, "--method", method, "--updates", 200, "-o", path, "--json").stdout
        )
        assert 0 < learned["mean_width"] <= learned["max_width"]
        assert (learned["inversions"], learned["standing"]) == (0, "conditional")
    assert list(Database.open(path).controllers) == ["mine/sweeps", "mine/pyramids"]
    assert command("verify", path).returncode == 0
    inside, outside = json.loads(
        command("query", path, "--states", states, "--controller", "mine/sweeps", "--json").stdout
    )
    assert inside["lower"] <= -0.25 <= inside["upper"]  # One step brings x to zero.
    assert (inside["certified"], outside["lower"]) == (False, None)


def test_a_coarser_grid_does_not_replace_a_finer_one(command, tmp_path):
    fine, coarse = (command("learn", "cart", "--updates", cells, "-o", tmp_path / "db.h5") for cells in (900, 100))
    assert ("is kept instead" in fine.stdout, "is kept instead" in coarse.stdout) == (False, True)
    assert len(Database.open(tmp_path / "db.h5").controllers["cart/cells"].policy) > 800


def test_an_inversion_is_reported_and_nothing_is_stored(command, tmp_path):
    slopes = ["--slope", 0.1] * 3
    done = command("learn", "cart", "--method", "sweeps", "--updates", 5000, *slopes, "-o", tmp_path / "db.h5")
    assert done.returncode == 3
    assert "interval inversion at z = " in done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["kart"], 'Did you mean "cart"'),
        (["cart", "--method", "block"], 'Did you mean "blocks"'),
        (["robot_room", "--method", "blocks"], "is stochastic"),
        (["cart", "--seconds", "nan"], "finite number"),
        (["cart", "--updates", 10**400], "finite number"),
        (["x" * 300], "no such file"),
        (["cart", "--method", "cells", "--splits", 2], "no option"),
    ],
)
def test_a_bad_request_gets_a_message(command, arguments, words):
    done = command("learn", *arguments)
    assert done.returncode == 1
    assert words in done.stderr


def test_another_file_is_not_overwritten(command, tmp_path):
    path = tmp_path / "notes.h5"
    path.write_text("notes")
    assert command("learn", "cart", "-o", path).returncode == 1
    assert path.read_text() == "notes"


def test_the_figure_is_drawn(command, tmp_path):
    done = command("figures", "-o", tmp_path / "f.svg", "--discount", 0.5, "--updates", 2000, "--json")
    (run,) = json.loads(done.stdout)["runs"]
    assert run["mean_width"] < run["initial_width"] / 4
    assert "Figure 4" in (tmp_path / "f.svg").read_text()


def test_table_one_is_printed_beside_the_papers(command):
    done = command("table", "--runs", 1)
    grid = next(line for line in done.stdout.splitlines() if line.startswith("grid")).split()
    assert float(grid[1]) == 8.474
    assert float(grid[4]) == pytest.approx(8.474, abs=1)
    assert float(grid[7]) == pytest.approx(float(grid[4]) - 8.474, abs=0.002)
