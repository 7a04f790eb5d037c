"""An Interval-Q controller for a linear problem with limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from intervalq.controllers.base import Answers, Standing, Stop
from intervalq.controllers.linear.certificate import Certificate, certificate_in
from intervalq.controllers.linear.checker import check
from intervalq.controllers.linear.risk import deviation_growth, noise_costs
from intervalq.controllers.linear.shares import shares_of
from intervalq.controllers.linear.stability import Systems, margins_of, margins_summary, systems_of
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import NOISE
from intervalq.models.stability.margins import TUBE, LawMargins

if TYPE_CHECKING:
    from intervalq.controllers.linear.simplex import SearchTable

LOW_COVERAGE = 0.1
WIDE = 0.5
"""A result is called poor below this coverage, or above this width relative to the value."""


def _agree(stored: Mapping[str, Any], true: Mapping[str, Any]) -> bool:
    return stored.keys() == true.keys() and all(
        np.shape(stored[key]) == np.shape(true[key]) and np.allclose(stored[key], true[key], 1e-6) for key in true
    )


@dataclass(frozen=True, eq=False)
class Training:
    """How a controller was trained, and how good it was then estimated to be, from states drawn within its range.

    `coverage` is the share of the viable states that are in the hull. The widths are relative to the value.
    `set_share` is the volume of the hull over that of the viable set with no disturbance and no reserves.
    Each row of `history` holds the experiments so far, the share of the limits' box in the hull, and the mean width.
    """

    stop: Stop
    seed: int
    experiments: int
    seconds: float
    horizon: int
    coverage: float
    mean_width: float
    max_width: float
    set_share: float
    history: Floats


@dataclass(frozen=True, eq=False)
class LinearController(Certificate):
    """A certificate, with its standing and its history. `Policy` flies it.

    `shares` holds the share of each limit that each source would take in the worst case, at its whole stated size.
    `tolerated` holds the multiple of each disturbance at which the worst-case tube would fill a limit, with the other
    sources as stated; under "all" it is the multiple of them all together.
    """

    standing: Standing
    training: Training
    shares: dict[str, Floats]
    tolerated: dict[str, float]

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.problem.states.names

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.problem.actions.names

    def require_proof(self) -> None:
        """Raise InputError unless the certificate holds."""
        if failed := self.verify():
            raise InputError(f'"{self.problem.name}": its certificate fails: {failed[0]}. Synthesize it again.')

    @cached_property
    def natural(self) -> Certificate:
        """The certificate in natural units. It is checked first, so that nothing answers or flies on a false one."""
        self.require_proof()
        return certificate_in(self, self.units)

    @cached_property
    def tables(self) -> tuple["SearchTable", "SearchTable"]:
        """The hull and the planes, laid out for searching."""
        from intervalq.controllers.linear.bounds import tables  # numba is slow to load, and only queries need it.

        return tables(self.natural)

    @cached_property
    def noise_costs(self) -> tuple[float, float] | None:
        """The least that the noise adds to any policy's expected cost, and the most that it adds to this one's."""
        if self.problem.noise is None:
            return None
        proof = certificate_in(self, self.units)
        growth = deviation_growth(proof.problem, proof.tube.gain)
        assert growth is not None
        return noise_costs(proof.problem, growth, proof.quadratic.P)

    def query(self, states: Floats) -> Answers:
        """Bounds and actions for unrelated states, one in each row.

        The bounds are on the optimal value of the undisturbed problem with the tube's shrunk limits. Outside the hull
        the lower one is minus infinity, and the action is that of the hull's edge, scaled up and kept within limits.
        """
        from intervalq.controllers.linear.bounds import REACH, lower_value, survey, upper_value

        (n, m), known = self.problem.B.shape, self.quadratic
        states = np.atleast_2d(np.asarray(states, dtype=float))
        if states.shape[1:] != (n,):
            names = ", ".join(self.state_names)
            raise InputError(f"states: the shape is {states.shape}. Give rows of {n} numbers: {names}.")
        units = self.units[: n + m]
        finite: Any = (abs(states) < (1e100 * units[:n] if self.scope else np.inf)).all(axis=1)
        x = np.where(finite[:, None], states, 0.0)
        # A run that is scaled down keeps the limits, so the bound at the scope's edge grows by the square beyond it.
        beyond = abs(x / units[:n]).max(axis=1, initial=1.0) if self.scope else np.ones(len(x))
        x = (x / beyond[:, None]).clip(-REACH * units[:n], REACH * units[:n])
        found = survey(*self.tables, x / units[:n])
        within = ((x >= self.tube.low[:n]) & (x <= self.tube.high[:n])).all(axis=1)
        covered = found.covered & finite & within & (beyond == 1)
        nominal = found.blends[:, :-1] * units / np.maximum(1 - found.left, 1e-9)[:, None]
        actions = beyond[:, None] * np.nan_to_num(nominal[:, n:] + (x - nominal[:, :n]) @ self.tube.gain.T)
        base = (x @ known.P * x).sum(axis=1)
        lower = lower_value.py_func(base, found.blends[:, -1], known.slack, self.loss)
        upper = beyond**2 * upper_value.py_func(base, found.floors, known.slack, self.loss)
        lower, upper, costs = np.where(covered, lower, -np.inf), np.where(finite, upper, np.inf), self.noise_costs
        return Answers(
            certified=covered & (self.standing == Standing.CERTIFIED),
            lower=lower,
            upper=upper,
            actions=actions.clip(self.problem.actions.low, self.problem.actions.high),
            expected_lower=lower - costs[1] if costs else None,
            expected_upper=upper - costs[0] if costs else None,
        )

    def verify(self) -> list[str]:
        """Re-check the certificate from the stored arrays, and name each inequality that fails."""
        if failed := check(self, self.standing):
            return failed
        proof = certificate_in(self, self.units)
        shares, tolerated = shares_of(proof.problem, proof.tube)
        agree = _agree(self.shares, shares) and _agree(self.tolerated, tolerated)
        return [] if agree else ["(11) the shares and the tolerated disturbances must be those of the tube"]

    def margins(self) -> dict[str, LawMargins]:
        """The stability margins by law ("tube", "linear"), by loop ("flown", "design") and by actuator."""
        return margins_of(self)

    def systems(self, law: str = TUBE) -> Systems:
        """The plant, a law's gain, their closed loop and each open loop, as python-control systems."""
        return systems_of(self, law)

    def warnings(self) -> list[str]:
        """Why the controller is of little use, although what it claims holds. A good one has no warnings."""
        training, known, found = self.training, self.quadratic, []
        if not training.coverage >= LOW_COVERAGE:
            found.append(
                f"Only about {training.coverage:.1%} of the viable states in its range have a proof. "
                "Train it for longer, or narrow the states' limits to the region that you need."
            )
        if not training.mean_width <= WIDE:
            found.append(
                f"Its value bounds are about {training.mean_width:.0%} of the value apart. Train it for longer."
            )
        axes = self.hull.states[1 : 2 * len(known.P) + 1]
        if known.slack > 0.01 * (axes @ known.P * axes).sum(axis=1).max():
            found.append(
                f"Rounding blurs each value bound by {known.slack:.3g}, which makes them useless near the trim. "
                "Leave out any limit that stands for none, and train it anew."
            )
        return found

    @property
    def extent(self) -> tuple[Floats, Floats]:
        """The least and the most that each limited signal is, anywhere in the hull."""
        signals = np.hstack([self.hull.states, self.hull.actions]) @ self.problem.limited.T
        least, most = signals.min(axis=0), signals.max(axis=0)
        return (np.minimum(least, -most), np.maximum(most, -least)) if self.tube.symmetric else (least, most)

    def _noise_summary(self) -> dict[str, Any]:
        noise, spread = self.problem.noise, self.tube.spread
        if noise is None or spread is None:
            return {}
        summary = {
            "risk": spread.risk,
            "deviations": dict(zip(self.problem.names, spread.deviations.tolist(), strict=True)),
            "noise_cost": dict(zip(("least", "most"), self.noise_costs or (), strict=True)),
        }
        if noise.gust_sigma is not None:
            fits = self.tube.reserve_scale == 1
            summary["strongest_turbulence_mps"] = fits * noise.gust_sigma * self.tolerated.get(NOISE, 0.0)
        return summary

    def summary(self) -> dict[str, Any]:
        """What `inspect` shows."""
        names, training = self.problem.names, self.training
        total = sum(self.shares.values(), np.zeros(len(names)))
        box = dict(zip(self.state_names, np.transpose(self.state_range).tolist(), strict=True))
        # These keys are left out where they have nothing to say.
        optional = {
            "warnings": self.warnings(),
            "outputs": list(names[len(self.problem.weight) :]),
            "range": box if self.scope else None,
            "margins": self.problem.loop and margins_summary(self),
        }
        return {
            "standing": str(self.standing),
            **{key: value for key, value in optional.items() if value},
            "states": list(self.state_names),
            "actions": list(self.action_names),
            "dt": self.problem.dt,
            "discount": self.problem.discount,
            "points": len(self.hull.costs),
            "planes": len(self.planes.offsets),
            **{name: value for name, value in vars(training).items() if name != "history"},
            "stop": str(training.stop),
            "extent": {
                name: {"min": least, "max": most, "unit": unit}
                for name, unit, least, most in zip(
                    self.state_names, self.problem.states.units, *(ends.tolist() for ends in self.extent), strict=False
                )
            },
            **self._noise_summary(),
            "disturbance_scale": self.tube.disturbance_scale,
            "reserve_scale": self.tube.reserve_scale,
            "tolerated": dict(self.tolerated),
            "largest_share": float(total.max()),
            "tightest_limit": names[total.argmax()] if total.any() else None,
            "shares": {source: dict(zip(names, share.tolist(), strict=True)) for source, share in self.shares.items()},
        }
