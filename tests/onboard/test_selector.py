import json

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from intervalq.models.design.tuning import Selecting
from intervalq.models.errors import InputError
from intervalq.onboard.selector import Selector, select


@pytest.fixture
def bank(flight_database):
    return flight_database.banks["approach"]


def test_distances_are_gaussian_likelihoods_and_conditioning_is_the_posterior_mean(bank):
    random, n = np.random.default_rng(0), len(bank.parameters)
    root = 3 * bank.tolerance[:, None] * random.standard_normal((n, n))
    estimate, P = bank.signatures[4] + root @ random.standard_normal(n), root @ root.T
    selector = Selector(bank)
    selector.measure(estimate, P)
    priors = [np.diag(bank.tolerance**2) + np.outer(spread, spread) for spread in bank.spreads]
    scale = np.outer(bank.tolerance, bank.tolerance)
    expected = -2 * np.array(
        [
            multivariate_normal.logpdf((estimate - signature) / bank.tolerance, cov=(P + S) / scale)
            for signature, S in zip(bank.signatures, priors, strict=True)
        ]
    )
    assert selector.models.distances[1:] - selector.models.distances[0] == pytest.approx(
        expected[1:] - expected[0] + Selecting().failure_prior
    )
    selector.held = 4
    selector.decide(estimate)
    posterior = bank.signatures[4] + priors[4] @ np.linalg.solve(P + priors[4], estimate - bank.signatures[4])
    assert selector.change == pytest.approx(posterior, abs=1e-9)


def test_an_estimate_midway_between_two_models_does_not_chatter(bank):
    random, selector, history = np.random.default_rng(1), Selector(bank), []
    middle, P = bank.signatures[3:5].mean(axis=0), np.diag(bank.tolerance**2)
    for _ in range(2000):
        estimate = middle + bank.tolerance * random.standard_normal(len(middle))
        selector.measure(estimate, P)
        selector.decide(estimate)
        history.append((selector.nearest, selector.selected))
    flips = np.count_nonzero(np.diff(history, axis=0), axis=0)
    assert flips[0] > 500
    assert flips[1] == 0


def test_a_plainly_wrong_model_is_left_at_once(bank):
    selector, estimate = Selector(bank), np.array(bank.signatures[2])
    selector.measure(estimate, np.diag(bank.tolerance**2))
    selector.decide(estimate)
    assert bank.names[selector.selected] == "aileron-reversal"


@pytest.mark.parametrize(
    ("estimate", "nearest", "unknown"),
    [
        ({"aileron": 0.98}, "healthy", False),
        ({"aileron": 0.55}, "aileron-weak", False),
        ({"engine4": 0}, "engine-4-out", False),
        ({"aileron": 3}, None, True),
    ],
)
def test_select(bank, estimate, nearest, unknown):
    found = select(bank, estimate)
    assert found.unknown == unknown
    assert nearest in (None, found.ranking[0].name)


def test_a_doubtful_estimate_does_not_outweigh_health(bank):
    assert select(bank, {"aileron": 0.55}, {"aileron": 0.5}).ranking[0].name == "healthy"


def test_select_refuses_what_it_cannot_read(bank):
    with pytest.raises(InputError, match='Did you mean "aileron"'):
        select(bank, {"ailerons": 1})
    with pytest.raises(InputError, match="finite"):
        select(bank, {"aileron": np.nan})


def test_select_command(command, flight_database):
    result = command("select", flight_database.path, "--estimate", "aileron=-1+-0.1", "rudder=1", "--json")
    found = json.loads(result.stdout)
    assert (found["ranking"][0]["name"], found["unknown"]) == ("aileron-reversal", False)
    assert "NAME=VALUE" in command("select", flight_database.path, "--estimate", "aileron").stderr
