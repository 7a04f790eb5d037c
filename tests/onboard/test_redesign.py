"""Controllers that are designed in flight, for a failure that the bank lacks."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from intervalq.models.design.recovering import Redesigning
from intervalq.models.design.signature import signature
from intervalq.models.design.tuning import Tuning
from intervalq.models.errors import InputError
from intervalq.models.failures import Effect, Failure, damage
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.events import Cause
from intervalq.onboard.redesign import workshop
from intervalq.onboard.redesign.estimate import settled_changes
from intervalq.simulation.campaign.score import score
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Strike, Trial
from intervalq.synthesis.batch import synthesize
from intervalq.synthesis.scenario import add_failure, with_failure

REVERSED = Failure("elevator-reversal", (Effect("reversal", 1.0, ("elevator",)),))
TRIAL = Trial("approach", (Strike(10.0, REVERSED),), gust_sigma=0.5, seconds=45)


def times(flight, cause):
    return [event.time for event in flight.events if event.cause is cause]


@pytest.fixture(scope="module")
def flight(autopilot):
    return fly(autopilot, TRIAL)


def test_it_saves_what_the_bank_loses_and_is_certified_again(autopilot, flight_database, flight):
    assert not flight.lost and fly(autopilot, TRIAL, "bank-only").lost
    certified = (flight.statuses == 0) & (flight.time > 12)
    assert certified.any() and flight.redesigned[certified].all() and not flight.touched[certified].any()
    assert 0 < score(flight, flight_database).seconds_to_certify < 45
    bank = flight.bank
    designed, true = (
        signature(bank.airframe, damage(bank.airframe, f), bank.trim) for f in (flight.designs[-1], REVERSED)
    )
    assert designed[bank.parameters.index("elevator")] == pytest.approx(-2, abs=0.15)
    assert np.median(np.abs(designed - true) / bank.tolerance) < 3


def test_a_simulated_design_takes_the_stated_delay_and_repeats(autopilot, flight):
    ordered, flown = times(flight, Cause.DESIGNING)[0], flight.time[flight.redesigned.argmax()]
    assert Redesigning().delay_seconds - 1e-6 <= flown - ordered < Redesigning().delay_seconds + 1
    assert np.array_equal(fly(autopilot, TRIAL).commands, flight.commands)


def test_one_design_hands_over_to_the_next_directly(flight_database):
    restless = Tuning(redesigning=Redesigning(misfit=0.1))
    flight = fly(Autopilot(flight_database, tuning=restless, prepare="none"), replace(TRIAL, seconds=35))
    assert len(flight.designs) > 1 and flight.redesigned[flight.redesigned.argmax() :].all()


def test_controllers_for_another_aircraft_are_refused(autopilot, monkeypatch):
    def swapped(bank, failure):
        (longer, own), (_, healthy) = with_failure(bank, failure), with_failure(bank, replace(failure, effects=()))
        return longer, dict(zip(own, healthy.values(), strict=True))

    monkeypatch.setattr(workshop, "_design", swapped)
    flight = fly(autopilot, replace(TRIAL, seconds=25))
    assert "is not the linearization" in next(e.message for e in flight.events if e.cause is Cause.NO_DESIGN)
    assert not flight.lost and not flight.redesigned.any() and (flight.statuses[flight.time > 12] != 0).all()


def test_an_aircraft_with_no_trim_gets_no_controllers(autopilot):
    longer, controllers = with_failure(autopilot.bank, Failure("spin", (Effect("change", 1.0, ("Cn",)),)))
    assert not controllers and "no trim" in longer.scenarios[-1].reason


def test_a_dead_surface_is_made_exactly_dead_and_an_unsure_one_is_waited_for(autopilot):
    bank = autopilot.bank
    rudder, yawing = bank.parameters.index("rudder"), bank.parameters.index("Cn")
    estimate, P = np.zeros(len(bank.parameters)), np.diag(bank.tolerance**2)
    estimate[rudder], P[rudder, rudder], P[yawing, yawing] = -0.9, 0.01, 1e-4
    P[rudder, yawing] = P[yawing, rudder] = 5e-4
    change = settled_changes(bank, estimate, P, Redesigning())
    assert change[rudder] == -1 and change[yawing] == pytest.approx(5e-4 / 0.01 * -0.1)
    P[rudder, rudder] = 0.09
    assert settled_changes(bank, estimate, P, Redesigning()) is None


@pytest.mark.parametrize("names, unfit", [(("CLa", "Cma"), False), (("CLa", "Cma", "Cm"), True)])
def test_the_slopes_that_gusts_mislead_are_no_damage_by_themselves(autopilot, names, unfit):
    fly(autopilot, replace(TRIAL, strikes=(), seconds=2))
    observer, bank = autopilot.observer, autopilot.bank
    ekf, estimate = observer.filter, 30 * bank.tolerance * np.isin(bank.parameters, names)
    ekf.x[ekf.parameters] = estimate
    observer.selector.measure(estimate, ekf.P[ekf.parameters, ekf.parameters].copy())
    assert observer.selector.misfit > 100 and observer.is_unfit(45) == unfit


def test_a_design_is_saved_verified_and_selected(flight, flight_database, tmp_path):
    path = shutil.copy(flight_database.path, tmp_path / "more.h5")
    before = path.read_bytes()
    with pytest.raises(InputError, match='"rudder-jam" is taken'):
        add_failure(path, flight.designs[-1], "rudder-jam")
    assert path.read_bytes() == before
    database = add_failure(path, flight.designs[-1], "seen-in-flight")
    assert not any(verdict.faults for verdict in database.verify())
    assert database.controllers.entries.items() > flight_database.controllers.entries.items()
    with pytest.raises(InputError, match="another flight condition"):
        synthesize(flight_database.path.parent / "fleet.toml", path, workers=1)
    again = fly(Autopilot(database, prepare="none"), replace(TRIAL, seconds=20), "bank-only")
    assert (again.selected, again.lost) == ("seen-in-flight", False)


def test_in_real_flight_another_process_designs_and_no_step_waits(autopilot, monkeypatch):
    monkeypatch.setattr(workshop, "_design", None)  # This process cannot do the work.
    plant, sensors = TablePlant(autopilot.bank, TRIAL, 250), Sensors(autopilot.bank.assumptions, TRIAL, 250)
    autopilot.reset(plant.commands)
    for frame in range(250):
        command = autopilot.step(sensors.read(plant.truth(), frame, 0.2 * frame))
        plant.step(command.action, 0.2 * frame)
        if any(event.cause is Cause.DESIGNING for event in command.events) and not autopilot.designs:
            autopilot._flight.redesigner._ordered.future.result(timeout=300)  # Between steps, as real time would.
    assert command.scenario.startswith("identified-")


def test_a_workshop_that_dies_says_so(autopilot):
    own = workshop.Workshop()
    own._process.kill()
    assert "has stopped" in workshop.Ordered(autopilot.bank, REVERSED, str, own).future.result(timeout=60)
