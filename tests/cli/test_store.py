import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database, save
from intervalq.controllers.database.entries import Section
from intervalq.controllers.database.writer import new_database
from intervalq.synthesis.ownership import Owner


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def path(tmp_path, cart_controller):
    return save(tmp_path / "cart.h5", {"[bold]cart\x1b[2J": cart_controller}, untrained={"brick": "it cannot fly"}).path


def test_synthesize_records_a_failure_with_no_trim_and_says_so_in_its_status(command, tmp_path, cart_file):
    fleet, path = tmp_path / "fleet.toml", tmp_path / "fleet.h5"
    fleet.write_text(
        'aircraft = "b747"\n[conditions.cruise]\n[failures.stuck]\nkind = "jam"\nsurface = "rudder"\nangle_deg = 10'
    )
    run = command("synthesize", fleet, "-o", path, "--experiments", 1, "--workers", 1, "--json")
    assert run.returncode == 3
    summary = strict(run.stdout)
    assert (summary["failures"], len(summary["controllers"])) == (["healthy", "stuck"], 2)
    assert "no trim" in summary["gaps"]["cruise/stuck"]
    assert command("verify", path).returncode == 0
    other = command("synthesize", cart_file, "-o", path, "--experiments", 20, "--workers", 1, "--json")
    assert (other.returncode, len(strict(other.stdout)["controllers"])) == (0, 3)  # The gap is not its own.


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("dt = 0.2", "dt = nan", "dt"),
        ("discount", "discont", '"discount"'),
        ("min = -0.5, max = 0.5", "min = 0.5, max = -0.5", "actions.force"),
        ("B = [[0], [1]]", "B = [[0]]", "B"),
        ("[states]", "[states", "line 6"),
        pytest.param("min = -0.5", f"min = -{10**400}", "actions.force.min: a whole number", id="400 digits"),
        pytest.param("dt = 0.2", f"dt = {'9' * 5000}", "a whole number", id="5000 digits"),
        pytest.param("dt = 0.2", f"dt = {'[' * 2000}{']' * 2000}", "nested", id="deep arrays"),
        pytest.param("dt = 0.2", f"dt{'.a' * 2000} = 1", "nested", id="deep keys"),
    ],
)
def test_a_malformed_problem_gets_one_message_and_harms_no_output(command, cart_file, path, old, new, field):
    bad, before = path.with_name("bad.toml"), path.read_bytes()
    bad.write_text(cart_file.read_text().replace(old, new))
    run = command("synthesize", bad, "-o", path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
    assert run.stderr.startswith(f"{bad}: ")
    assert field in run.stderr
    assert (path.read_bytes(), set(path.parent.iterdir())) == (before, {bad, path})


def test_a_misspelt_built_in_name_gets_the_nearest(command, tmp_path):
    assert 'Did you mean "b747"?' in command("synthesize", "B-747", "-o", tmp_path / "new.h5").stderr
    assert not list(tmp_path.iterdir())


def test_inspect_shows_names_as_text_and_what_is_missing(command, path):
    shown = command("inspect", path).stdout
    assert r"[bold]cart\x1b[2J  certified" in shown
    assert "it cannot fly" in shown
    assert strict(command("inspect", path, "--json").stdout)["controllers"][0]["name"] == "[bold]cart\x1b[2J"
    assert "it cannot fly" in command("inspect", path, "--controller", "brick").stderr


def test_a_poor_controller_of_a_problem_file_is_no_plain_success(
    command, tmp_path, cart_file, cart_controller, monkeypatch
):
    def synthesize(spec, path, **_):
        with path.open("w+b") as stream, new_database(stream) as writer:
            writer.add_controller("cart", poor, source=Owner.of(str(cart_file), path).name)
        return Database.open(path)

    good, path = cart_controller, tmp_path / "poor.h5"
    poor = replace(good, training=replace(good.training, coverage=0.02))
    monkeypatch.setattr("intervalq.synthesis.batch.synthesize", synthesize)
    run, warning = command("synthesize", cart_file, "-o", path), "\nwarning: cart: Only about 2.0% of the viable"
    assert (run.returncode, warning in run.stdout) == (3, True)
    run = command("synthesize", cart_file, "-o", path, "--json")
    assert (run.returncode, warning.strip() in run.stderr) == (3, True)
    assert "warnings" in strict(run.stdout)["controllers"][0]["from_training"]
    for options in (), ("--controller", "cart"):
        run = command("inspect", path, *options)
        assert (run.returncode, warning in run.stdout) == (0, True)
    (tmp_path / "other.toml").touch()
    assert command("synthesize", tmp_path / "other.toml", "-o", path).returncode == 0  # The warning is not its own.


def test_inspect_maps_several_banks_from_the_index_alone(command, tmp_path, cart_controller, monkeypatch):
    bank = Database.open(Path(__file__).parent.parent / "controllers" / "format1.h5").banks["approach"]
    healthy, poor = bank.scenarios[0], replace(cart_controller.training, coverage=0.0)
    controllers = {str(each): replace(cart_controller, standing=each, training=poor) for each in Standing}

    def scenario(name, longitudinal=None, lateral=None, reason=""):
        roles = {} if reason else {"longitudinal": longitudinal, "lateral": lateral, "stall": "conditional"}
        return replace(healthy, failure=replace(healthy.failure, name=name), controllers=roles, reason=reason)

    low = [scenario("a", "certified", "certified"), scenario("b", "statistical", "certified")]
    low += [scenario("c", "statistical", "best effort"), scenario("d", "lost", "certified")]
    high = [scenario("a", "certified", "statistical"), scenario("c", reason="it has no trim: it rolls")]
    high += [scenario("e", reason="nothing steers it")]
    banks = {"low": replace(bank, scenarios=tuple(low)), "high": replace(bank, scenarios=tuple(high))}
    path = save(tmp_path / "two.h5", controllers, banks, {"lost": "it diverged"}).path
    monkeypatch.setattr(Section, "read", lambda *_: pytest.fail("an entry was loaded"))

    shown = command("inspect", path).stdout
    points, grid = (block.splitlines()[2:] for block in shown.split("\n\n")[:2])
    assert points[0].split() == ["1", "low", "914.4", "84.73", "-", "-", "255,841", "1", "of", "4"]
    assert grid == ["a         C  S", "b         S", "c         B  x", "d         !", "e            !"]
    assert (shown.count("warning:"), "warning: 4 of the aircraft's 4 controllers" in shown) == (1, True)
    assert ("\nconditional " in shown, "\nbest effort " in shown) == (True, False)
    assert "\nbest effort " in command("inspect", path, "--all").stdout
    summary = strict(command("inspect", path, "--json").stdout)
    assert (len(summary["controllers"]), summary["scenarios"][-2]["standing"]) == (4, "no trim")


def test_verify_fails_on_a_false_certificate(command, path, cart_controller):
    assert command("verify", path).returncode == 0
    save(path, {"cart": replace(cart_controller, quadratic=replace(cart_controller.quadratic, P=np.eye(2)))})
    run = command("verify", path, "--json")
    assert (run.returncode, strict(run.stdout)["holds"]) == (1, False)


def test_query_reads_columns_by_name_and_gives_null_for_no_bound(command, path, cart_controller):
    states = path.with_name("states.csv")
    states.write_text("note;Speed;position\nnear;0;0,01\noutside;0;5\n")
    near, outside = strict(command("query", path, "--states", states, "--json").stdout)
    value = -1e-4 * cart_controller.quadratic.P[0, 0]  # No limit binds so near the origin.
    assert near["certified"]
    assert near["lower"] <= value <= near["upper"]
    assert near["action"]["force"] < 0
    assert (outside["certified"], outside["lower"]) == (False, None)
    assert command("query", path, "--states", states).stdout.splitlines()[-1].split()[:3] == ["2", "no", "-inf"]
