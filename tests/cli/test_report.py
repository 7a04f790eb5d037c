import base64
import csv
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

from intervalq.cli.report import export, write_report
from intervalq.controllers.database import Database, save
from intervalq.identification.logs import read_log
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.examples import cart
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.statistics import Campaign
from intervalq.simulation.loop import simulate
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


def test_flights_of_one_trial_share_a_figure_and_campaigns_have_tables(flown, tmp_path):
    write_report(tmp_path / "report.html", *flown, controllers=["approach/healthy/lateral"])
    page = Page(tmp_path / "report.html")
    flights, _ = page.figures
    assert all(text in flights for text in ("no-switching", "Selected controller", "Warnings", "estimate"))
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


def test_a_name_is_no_formula_in_a_spreadsheet(database, tmp_path):
    export(tmp_path / "controllers.csv", database)
    with (tmp_path / "controllers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{NAME}"]


def test_neither_overwrites_the_database(database):
    for write in write_report, export:
        with pytest.raises(InputError, match="overwrit"):
            write(database.path, database)
    assert Database.open(database.path).intact
