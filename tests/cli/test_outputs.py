"""What every command owes its outputs: checked before the work, never a stranger's file, and clean JSON."""

import errno
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

DATABASE = Path(__file__).parent.parent / "controllers" / "format1.h5"
WRITERS = {
    "log.csv": ["simulate", DATABASE, "--export"],
    "log.h5": ["campaign", DATABASE, "--export"],
    "page.html": ["campaign", DATABASE, "--report"],
    "run.html": ["campaign", DATABASE, "--replay", 1, "--report"],
    "flight.html": ["simulate", DATABASE, "--report"],
    "report.html": ["report", DATABASE, "--runs", 1, "-o"],
    "photo.png": ["figures", "-o"],
    "learned.h5": ["learn", "cart", "-o"],
    "trained.h5": ["synthesize", "cart", "-o"],
}


@pytest.fixture
def no_work(monkeypatch, tmp_path):
    """Fail the test if a command starts its work."""
    monkeypatch.chdir(tmp_path)
    for work in (
        "simulation.loop.simulate",
        "simulation.campaign.campaign",
        "simulation.campaign.replay_run",
        "synthesis.learners.reproduce.cart_experiment",
        "synthesis.learners.learn.learn",
        "synthesis.batch.connect",
    ):
        monkeypatch.setattr(f"intervalq.{work}", lambda *_, **__: pytest.fail("the work started"))


@pytest.mark.parametrize("name", WRITERS)
def test_a_bad_output_is_refused_before_the_work(command, no_work, name):
    Path(name).write_text("time_s,p_radps\n0,0.1\n")
    Path(f"folder-{name}").mkdir()
    for output in name, f"missing/{name}", f"folder-{name}", f"{name}/{name}", "x" * 300 + name:
        done = command(*WRITERS[name], output)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert done.stderr.startswith(output)
    assert Path(name).read_text() == "time_s,p_radps\n0,0.1\n"
    assert set(os.listdir()) == {name, f"folder-{name}"}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("flight-1.csv", ["simulate", DATABASE, "--export", "."]), ("report.html", ["demo", "--out", "."])],
)
def test_a_strangers_file_in_an_output_folder_is_refused_before_the_work(command, no_work, name, arguments):
    Path(name).write_text("mine")
    assert "not overwritten" in command(*arguments).stderr
    assert (os.listdir(), Path(name).read_text()) == ([name], "mine")


def test_a_report_may_go_in_the_folder_that_the_export_makes(command, tmp_path, monkeypatch):
    monkeypatch.setattr("intervalq.cli.report.plots.picture", lambda *_: "")
    for _ in range(2):
        assert command("report", DATABASE, "-o", tmp_path / "a/r.html", "--export", tmp_path / "a/b").returncode == 0


def test_a_folder_that_cannot_be_flushed_is_no_failure(tmp_path, monkeypatch, cart_controller):
    from intervalq.controllers.database import save

    def flush(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", flush)
    assert list(save(tmp_path / "cart.h5", {"cart": cart_controller}).controllers) == ["cart"]


def test_a_table_cuts_nothing_short_reads_no_markup_and_stays_aligned(capsys, monkeypatch):
    from intervalq.cli.output import print_table

    monkeypatch.setenv("COLUMNS", "20")
    long = "[bold]:smile: " + "word " * 40 + "end"
    print_table(["[red]name", "", "x"], [(long, "", 1.5), ("速度", "", 100)] * 200)
    heading, _, *lines = capsys.readouterr().out.splitlines()
    assert heading.split() == ["[red]name", "x"]
    assert lines == [f"{long}    1.5", f"速度{' ' * (len(long) - 4)}    100"] * 200


TALKER = """
import ctypes, os
from intervalq.models.nonlinear.problems import known_model
print("loading")
os.system("echo from a child")
ctypes.CDLL(None).puts(b"from C")

def step(x, u):
    print("stepping")
    return [x / 2 + u], -x * x

problem = known_model("talker", step, states={"x": (-1, 1)}, actions={"u": (-1, 1)}, discount=0.5)
"""


def test_what_a_users_file_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "talker.py").write_text(TALKER)
    arguments = ["learn", tmp_path / "talker.py", "--method", "pyramids", "--updates", "5", "--json"]
    done = subprocess.run([sys.executable, "-m", "intervalq.cli.main", *arguments], capture_output=True, text=True)
    assert json.loads(done.stdout)["problem"] == "talker"
    assert all(words in done.stderr for words in ("loading", "from a child", "from C", "stepping"))


def test_ctrl_c_while_the_command_loads_gives_no_traceback():
    script = """
import signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "typer" and signal.raise_signal(signal.SIGINT))
from intervalq.cli.main import main
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
