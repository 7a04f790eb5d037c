"""Fixtures that tests of several packages use."""

import os
import subprocess
import sys

# Set before NumPy loads: the matrices are small, and threads only get in the way of the other tests.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

CART = """
name = "cart"
dt = 0.2
discount = 0.95

[states]
position = { min = -1, max = 1, weight = 1 }
speed = { min = -1, max = 1, weight = 0.1 }

[actions]
force = { min = -0.5, max = 0.5, weight = 0.1 }

[dynamics]
A = [[0, 1], [0, 0]]
B = [[0], [1]]
"""


@pytest.fixture(scope="session")
def cart_file(tmp_path_factory):
    """A problem file of a double integrator, which trains in a few hundredths of a second."""
    path = tmp_path_factory.mktemp("problem") / "cart.toml"
    path.write_text(CART)
    return path


@pytest.fixture(scope="session")
def cart_problem(cart_file):
    from intervalq.models.problem_file import read_problem

    return read_problem(cart_file)


@pytest.fixture(scope="session")
def cart_controller(cart_problem):
    from intervalq.synthesis.linear import train

    return train(cart_problem, experiments=20)


@pytest.fixture(scope="session")
def carts(cart_problem):
    """`carts(count)` gives that many different problems, by name."""
    from dataclasses import replace

    return lambda count: {f"cart{i}": replace(cart_problem, B=cart_problem.B * (1 + i / 100)) for i in range(count)}


@pytest.fixture
def command(monkeypatch, capsys):
    """`command("inspect", path)` runs the command line in this process, with `subprocess.run`'s kind of result."""
    from intervalq.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["intervalq", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return subprocess.CompletedProcess(sys.argv, end.value.code, *capsys.readouterr())

    return run


SMALL_FLEET = """
aircraft = "b747"
limits = { q_dps = 8, p_dps = 15, r_dps = 8 }
weights = { roll_rate = 0.05, pitch_rate = 0.05, yaw_rate = 0.05 }

[conditions.approach]

[failures]
aileron-weak = { kind = "effectiveness", surface = "aileron", loss = 0.5 }
aileron-reversal = { kind = "reversal", surface = "aileron" }
rudder-jam = { kind = "jam", surface = "rudder", angle_deg = [0, 5] }
engine-4-out = { kind = "engine-out", engines = [4] }

[failures.whole-elevator]
kind = "hardover"
surface = "elevator"
direction = -1
with = [{ kind = "jam", surface = "stabilizer" }]
"""


@pytest.fixture(scope="session")
def flight_database(tmp_path_factory):
    """The 747 on approach with a few failures, one of them hopeless. Its arrays are the same in every run."""
    from intervalq.controllers.database import save
    from intervalq.models.design.banks import design
    from intervalq.models.fleet import read_fleet
    from intervalq.synthesis.linear import train

    folder = tmp_path_factory.mktemp("fleet")
    (folder / "fleet.toml").write_text(SMALL_FLEET)
    banks, problems = design(read_fleet(folder / "fleet.toml"))
    controllers = {name: train(p, experiments=300 if "healthy" in name else 40) for name, p in problems.items()}
    return save(folder / "b747.h5", controllers, banks)


@pytest.fixture(scope="session")
def autopilot(flight_database):
    from intervalq.onboard.autopilot import Autopilot

    return Autopilot(flight_database)


SCHEDULED_FLEET = """
aircraft = "b747"
limits = { q_dps = 8, p_dps = 15, r_dps = 8 }
weights = { roll_rate = 0.05, pitch_rate = 0.05, yaw_rate = 0.05 }

[schedule]
altitude_ft = [0, 16000]
equivalent_airspeed_kt = [235, 260]
flaps_deg = [10, 20, 30]

[conditions.approach]

[failures]
engine-4-out = { kind = "engine-out", engines = [4] }
aileron-jam = { kind = "jam", surface = "aileron", angle_deg = 5 }
thrust-only = { kind = "hydraulic", conditions = ["approach"] }
elevator-float = { kind = "float", surface = "elevator", conditions = ["approach"] }
"""


@pytest.fixture(scope="session")
def barely_trained(tmp_path_factory):
    """`barely_trained(text)` is the database of that fleet file, with three experiments for each controller."""
    from intervalq.controllers.database import save
    from intervalq.models.design.banks import design
    from intervalq.models.fleet import read_fleet
    from intervalq.synthesis.linear import train

    def build(text):
        folder = tmp_path_factory.mktemp("trained")
        (folder / "fleet.toml").write_text(text)
        banks, problems = design(read_fleet(folder / "fleet.toml"))
        return save(folder / "b747.h5", {name: train(p, experiments=3) for name, p in problems.items()}, banks)

    return build


@pytest.fixture(scope="session")
def scheduled_database(barely_trained):
    """The 747 from 16,000 ft to the runway."""
    return barely_trained(SCHEDULED_FLEET)
