"""The filter and the selector together: what the aircraft is, and whether a sensor explains it better than damage."""

import math

import numpy as np

from intervalq.identification.online.alarms import Watches
from intervalq.identification.online.ekf import AircraftFilter
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import PARAMETERS
from intervalq.models.kernels import kernel
from intervalq.onboard.distance import weigh
from intervalq.onboard.selector import UNKNOWN, Selector

# In the selector's distances.
SENSOR_PRIOR = 10.0  # What a sensor fault must explain before it is as likely as health.
SENSOR_MARGIN = 22.0  # Its lead over every model, for the sensor to be isolated,
SENSOR_GAP = 6.0  # and over every other sensor,
SENSOR_DWELL = 0.5  # for this many seconds.

SETTLING = 20.0  # Seconds of full probing after an alarm, or up to twice that while two models are close.
CLEAR_LEAD = 15.0
POOR_FIT = 25.0  # With a worse misfit than this, the parameters are re-opened without an alarm,
LOOK_SECONDS = 5.0  # this long after the last one,
SECOND_LOOKS = 2  # at most so many times.


class Observer:
    """Follows a flight from its first readings and the commands that the effectors then hold.

    Attributes
    ----------
    doubted
        Whether a faulty sensor now explains the readings clearly better than any model does.
    since_alarm
        Seconds since the filter last re-opened its parameters.
    """

    def __init__(self, bank: Bank, first: Floats, commands: Floats) -> None:
        self.filter, self.selector = AircraftFilter(bank, first, commands), Selector(bank)
        self.doubted, self.since_alarm, self._doubted_for = False, math.inf, 0.0
        self._looks, self._linear_alpha = 0, 0.6 * bank.trim.state[af.ALPHA] + 0.4 * bank.airframe.stall_alpha

    @property
    def identifying(self) -> bool:
        """Whether the aircraft is still being worked out after an alarm."""
        return self.since_alarm < SETTLING * (1 if self.selector.lead > CLEAR_LEAD else 2)

    def step(self, z: Floats, commands: Floats) -> None:
        """Take in the readings `z`, a frame after the effectors were given `commands`."""
        ekf, selector = self.filter, self.selector
        ekf.step(z, commands)
        if ekf.alarmed:
            self._looks = SECOND_LOOKS
        elif self._looks and self.since_alarm > LOOK_SECONDS and selector.misfit > POOR_FIT:
            # A failure that was still developing at the alarm leaves the filter sure of a blend that never was.
            self._looks -= 1
            ekf.reopen()
        self.since_alarm = 0.0 if ekf.alarmed else self.since_alarm + ekf.dt
        estimate = ekf.x[ekf.parameters]
        selector.measure(estimate, ekf.P, PARAMETERS)
        watch, size, explained, gap, misfit = _suspect(
            ekf.watches,
            ekf.dim_z,
            selector.whitener,
            estimate,
            selector.signatures,
            selector.spreads,
            selector.selected,
        )
        lead = selector.least - (selector.fits[0, selector.selected] - explained + SENSOR_PRIOR)
        self.doubted = lead > SENSOR_MARGIN / 2 and misfit < 2 * UNKNOWN
        # Damage that is still developing has explained part of the readings too, short of an alarm.
        sure = lead - 2 * max(ekf.evidence - 3, 0) > SENSOR_MARGIN and gap > SENSOR_GAP and misfit < UNKNOWN
        # Near the stall the model is the first suspect, and the vane is the sensor that can least be spared.
        sure = sure and ekf.x[af.ALPHA] < self._linear_alpha
        self._doubted_for = self._doubted_for + ekf.dt if sure else 0.0
        if self._doubted_for > SENSOR_DWELL:
            ekf.isolate(watch // 2, watch, size)
            self._doubted_for = 0.0
        selector.decide(estimate, lead if misfit < 2 * UNKNOWN else -math.inf)


@kernel
def _suspect(
    w: Watches, sensors: int, W: Floats, estimate: Floats, signatures: Floats, spreads: Floats, model: int
) -> tuple[int, float, float, float, float]:
    """The sensor step that best explains the readings, if the aircraft is still `model`.

    Such a step accounts for innovations, and for whatever it has dragged the parameters by. Returns its watch, its
    size, the distance that it explains, its lead over any other sensor's, and the squared misfit that remains.
    """
    n = len(W)
    spread, off, drag = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        spread[i], off[i] = spreads[i, model], signatures[i, model] - estimate[i]
    pull = weigh(W, spread, off)
    best, size, most, second, misfit = 0, 0.0, 0.0, 0.0, 0.0
    for c in range(2 * sensors):
        if w.evidence[c] <= 2 and not w.kept[c]:
            continue
        for i in range(n):
            drag[i] = w.errors[PARAMETERS + i, c]
        dragged = weigh(W, spread, drag)
        off_off = off_drag = drag_drag = 0.0
        for i in range(n):
            off_off += off[i] * pull[i]
            off_drag += drag[i] * pull[i]
            drag_drag += drag[i] * dragged[i]
        step = (w.score[c] + off_drag) / (w.information[c] + drag_drag + 1e-9)
        explained = step * (w.score[c] + off_drag)
        if explained > most:
            second = second if c // 2 == best // 2 else most
            best, size, most, misfit = c, step, explained, off_off - 2 * step * off_drag + step**2 * drag_drag
        elif c // 2 != best // 2:
            second = max(second, explained)
    return best, size, most, most - second, misfit
