import base64
import csv
import io
from contextlib import redirect_stdout
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

import intervalq
from intervalq.cli import demo
from intervalq.cli.commands import app
from intervalq.cli.report import export, write_report
from intervalq.controllers.database import Database, save
from intervalq.identification.logs import read_log
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin
from intervalq.models.nonlinear.examples import cart
from intervalq.onboard.events import Cause, Event
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.score import score
from intervalq.simulation.campaign.statistics import Campaign, Run
from intervalq.simulation.loop import simulate
from intervalq.simulation.touchdown import Touchdown
from intervalq.synthesis.learners.learn import learn

NAME = '=1+1 <script>alert("x")</script> {{ 7 * 7 }}'


class Page(HTMLParser):
    """A report's tags, its visible text, the addresses that it refers to, and the text in each of its figures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))
        images = (base64.b64decode(address.partition(",")[2]) for address in self.addresses if address[0] != "#")
        self.figures = ["".join(ElementTree.fromstring(image).itertext()) for image in images]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def database(tmp_path, cart_controller):
    states = replace(cart_controller.problem.states, names=("$\\frac{<b>$", "速度\x07"))
    odd = replace(cart_controller, problem=replace(cart_controller.problem, states=states))
    return save(tmp_path / "cart.h5", {NAME: odd}, untrained={"brick": "it cannot fly"})


@pytest.fixture(scope="module")
def flown():
    database = Database.open(Path(__file__).parent.parent / "controllers" / "format1.h5")
    flights = [simulate(database, switching=switching, at=1, seconds=3) for switching in (True, False)]
    runner = Runner(database, Plan(seconds=1), ("switching", "oracle"))
    return database, flights, [Campaign(runner.plan, runner.variants, (runner.run(0), runner.run(1)))]


def test_the_page_is_offline_and_names_stay_text(command, database, tmp_path):
    assert command("report", database.path, "-o", tmp_path / "report.html").returncode == 0
    page = Page(tmp_path / "report.html")
    assert NAME in page.text
    assert "it cannot fly" in page.text
    assert "script" not in page.tags
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    (figure,) = page.figures
    assert all(text in figure for text in ("$\\frac{<b>$", "速度", "Certified set", "Convergence"))


def test_a_false_certificate_is_not_shown_as_certified(cart_controller, tmp_path):
    false = replace(cart_controller, hull=replace(cart_controller.hull, costs=cart_controller.hull.costs / 2))
    write_report(tmp_path / "report.html", save(tmp_path / "false.h5", {"cart": false}))
    page = Page(tmp_path / "report.html")
    assert "Do not use cart." in page.text
    assert "1\xa0check failed" in page.text
    assert not page.figures


def test_a_nonlinear_controller_is_plotted_and_not_counted_as_a_certificate(command, tmp_path):
    path = save(tmp_path / "cart.h5", {"cart": learn(cart(), "sweeps", updates=500).controller}).path
    assert "0 of 0 certificates hold" in command("verify", path).stdout
    write_report(tmp_path / "report.html", Database.open(path))
    assert "Bounded (not certified)" in Page(tmp_path / "report.html").figures[0]


def test_a_state_with_no_limit_is_plotted(tmp_path):
    states, actions = {"height": {"min": -2, "weight": 10}, "climb": {"weight": 5}}, {"thrust": {"max": 1, "weight": 1}}
    problem = intervalq.linear_problem(
        ([[0, 1], [0, -0.2]], [[0], [8]]), dt=0.1, discount=0.9, states=states, actions=actions
    )
    write_report(
        tmp_path / "report.html", save(tmp_path / "open.h5", {"open": intervalq.train(problem, experiments=9)})
    )
    (figure,) = Page(tmp_path / "report.html").figures
    assert ("Certified set" in figure, "empty" in figure) == (True, False)


def test_the_map_shows_nothing_as_certified_in_a_bank_that_fails_its_check(flown, tmp_path):
    bank = flown[0].banks["approach"]
    database = save(
        tmp_path / "two.h5", flown[0].controllers, {"approach": bank, "fast": replace(bank, dt=bank.dt / 2)}
    )
    write_report(tmp_path / "report.html", database, controllers=["approach/healthy/lateral"])
    standing = database.summary()["scenarios"][0]["standing"]
    assert f"healthy{standing}check failed" in Page(tmp_path / "report.html").text


def test_flights_of_one_trial_share_a_figure_and_campaigns_have_tables(flown, tmp_path):
    write_report(tmp_path / "report.html", *flown, controllers=["approach/healthy/lateral"])
    page = Page(tmp_path / "report.html")
    flights, limits, _ = page.figures
    assert all(text in limits for text in ("True airspeed", "Load factor", "Command to rudder", "Its rate", "limit"))
    assert all(text in flights for text in ("no-switching", "Selected controller", "Warnings", "estimate", "Risk"))
    assert "2 simulated runs" in page.text
    assert "0.0 to 84.2" in page.text  # Clopper and Pearson's interval for none of two: 1 - sqrt(0.025).


def test_exports_hold_the_flight_and_replay_can_read_it(flown, tmp_path):
    flight = flown[1][0]
    for name in "results.h5", "results.h5", "flight.csv", "folder":
        export(tmp_path / name, *flown)
    with h5py.File(tmp_path / "results.h5") as file:
        np.testing.assert_array_equal(file["flight-1/true_bank_rad"], flight.true("bank"))
        assert list(file["campaign-1-runs/variant"].asstr()) == ["switching", "oracle"] * 2
        assert set(file) == {path.stem for path in (tmp_path / "folder").iterdir()}
    np.testing.assert_allclose(read_log(tmp_path / "flight.csv", flight.bank.airframe).time, flight.time)


def test_a_reused_folder_holds_only_the_new_tables_and_the_users_own_files(flown, tmp_path):
    export(tmp_path, *flown)
    export(tmp_path, *flown)  # Each kind of table is known again.
    (tmp_path / "copy.csv").write_bytes((tmp_path / "flight-2.csv").read_bytes())
    (tmp_path / "flight-3.csv").write_text("time_s,p_radps\n0,0\n")
    (tmp_path / "events.csv").write_text("flight,time,kind,message\n1,2,gust,old\n", "utf-8-sig", newline="\r\n")
    export(tmp_path, flown[0])
    assert {path.stem for path in tmp_path.iterdir()} == {"controllers", "scenarios", "copy", "flight-3"}


@pytest.fixture(scope="module")
def demonstrated(tmp_path_factory):
    """`intervalq demo` with only the failure that it flies: its folder, what it printed, and its flights."""
    folder, printed, flights = tmp_path_factory.mktemp("demo"), io.StringIO(), []
    head, table, failures = builtin("fleets")["demo"].read_text().partition("[failures]\n")
    (folder / "fleet.toml").write_text(head + table + next(f for f in failures.splitlines() if demo.FAILURE in f))
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed):
        patch.setattr(demo, "builtin", lambda _: {"demo": folder / "fleet.toml"})
        patch.setattr(
            demo, "simulate", lambda *given, **named: flights.append(simulate(*given, **named)) or flights[-1]
        )
        app(["demo", "--out", str(folder), "--workers", "1"], standalone_mode=False)
    return folder, printed.getvalue(), flights


def test_the_demo_ends_on_the_runway_and_says_where(demonstrated):
    folder, printed, (without, landed) = demonstrated
    where = f"touched down {landed.touchdown.distance:.0f} m past the threshold"
    assert (without.lost, "was lost" in printed, where in printed) == (True, True, True)
    page = Page(folder / "report.html")
    assert all(text in page.text for text in (where, "landed in the box", "Land with flaps"))
    assert len(set(landed.points)) > 1
    shown = ("Ground track", "Vertical profile", "flaps set", "gear set", "the box", *landed.conditions)
    assert all(text in page.figures[0] for text in shown)


def test_a_landing_campaign_lists_its_misses_and_exports_add_columns_at_the_end(demonstrated, tmp_path):
    database, (lost, landed) = Database.open(demonstrated[0] / "controllers.h5"), demonstrated[2]
    good = score(landed, database)
    scores = [good, score(lost, database), replace(good, touchdown=Touchdown(9000.0, 0.0, 1.0, 0.0))]
    runs = tuple(Run(7_000_000 + i, "approach", "x", 1.0, False, {"switching": s}) for i, s in enumerate(scores))
    campaign = Campaign(Plan(land=True), ("switching",), runs)
    held = Event(1.0, Cause.TOO_STEEP, "bank", {"wanted": 1.0, "flown": 0.5})
    write_report(
        tmp_path / "report.html",
        database,
        [replace(lost, events=(held,))],
        [campaign],
        controllers=["approach/healthy/lateral"],
    )
    page = Page(tmp_path / "report.html")
    missed = page.text.partition("Not in the box")[2].partition("By failure")[0]
    assert [str(run.seed) in missed for run in runs] == [False, True, True]
    assert all(text in page.figures[-2] for text in ("2 of 3 runs touched down", "off the scale"))
    assert (held.message in page.text, "limit" in page.figures[1]) == (True, True)

    export(tmp_path / "results.h5", database, [lost, landed], [campaign])
    with h5py.File(tmp_path / "results.h5") as file:
        frames, columns = file["flight-2"], list(file["campaign-1-runs"])
        assert list(frames)[-8:-6] == [f"{landed.bank.parameters[-1]}_sigma", "true_north_m"]
        assert frames["true_north_m"][-2] <= landed.touchdown.distance <= frames["true_north_m"][-1]
        assert (frames["true_gear"][0], frames["true_gear"][-1]) == (0, 1)
        assert frames["true_flaps_rad"][0] == pytest.approx(np.radians(20))
        assert frames["operating_point"].asstr()[0] == "approach"
        np.testing.assert_equal(file["flights/touchdown_sink_mps"][:], [np.nan, landed.touchdown.sink])
        assert (columns[6:8], columns[25:27]) == (["plant", "variant"], ["warnings", "touchdown_distance_m"])


def test_a_name_is_no_formula_in_a_spreadsheet(database, tmp_path):
    export(tmp_path / "controllers.csv", database)
    with (tmp_path / "controllers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{NAME}"]


def test_neither_overwrites_the_database(database):
    for write in write_report, export:
        with pytest.raises(InputError, match="overwrit"):
            write(database.path, database)
    assert Database.open(database.path).intact
