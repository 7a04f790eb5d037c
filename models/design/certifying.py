"""The settings that decide whether a step is certified."""

from typing import NamedTuple


class Certifying(NamedTuple):
    """The evidence that a step needs, and when the tube's law flies. All were chosen on simulated flights."""

    # The noise that the risk is worked out for is the filter's own, times a confidence factor, and times the most by
    # which any of its corrections has lately been larger than it said.
    confidence: float = 1.35
    correction_seconds: float = 10.0
    least_deviation: float = 0.005  # No signal is claimed to be surer than this share of its limit,
    probe_error: float = 0.2  # or this share of the probe's amplitude in it, which lags and errors of gain spoil.
    wildest: float = 25.0  # A correction's square counts as at most so many variances.
    first_square: float = 2.0  # At the start the weather is not known, and they are taken to be so many.
    # A lull can still mislead it. So for the first `correction_seconds` only this power of the risk is claimed, which
    # is about what 2.3 times the variance would give.
    first_root: float = 1 / 3
    signal_seconds: float = 30.0  # Each limited signal is held to its claimed deviation over this time.
    mismatch_seconds: float = 15.0  # The mismatch is averaged over this time,
    mismatch_prior: float = 3.0  # from the design's, which counts as so many seconds of it.
    most_usual: float = 36.0  # The monitor allows for up to so many times the design's variance of it.

    evidence: float = 8.5  # A CUSUM test with this evidence, short of an alarm, puts the model in doubt
    doubt_seconds: float = 3.0  # for this long.
    trend_sigmas: float = 3.7  # So does a parameter or a bias whose corrections add up to so many deviations
    trend_seconds: float = 50.0  # over this time.
    suspect: float = 0.55  # With this share of the evidence for either, the probe goes to its full level
    suspect_seconds: float = 10.0  # for this long.
    gain_factor: float = 1.8  # A surface that steers is within this factor of its model's effectiveness,
    gain_sigmas: float = 2.0  # by so many deviations.
    misfit: float = 25.0  # The most that the selected model may misfit,
    behind: float = 2.0  # and be behind another.
    bias_sigmas: float = 3.3  # The most that a sensor's estimated bias may be, in its stated deviations.
    pressure_ratio: float = 1.6  # The dynamic pressure is within this factor of the trim's.
    datum: float = 2e-3  # Once the engines' datum has moved by this much, the axes share out the travel that is left,
    speed_share: float = 0.25  # and one that only holds the speed with them gets this share.

    entry_risk: float = 1e-2  # The tube's law takes over below this risk, and flies until nothing is claimed.
    hull_risk: float = 0.1  # The error is left the room for this share of the certified risk.
    hull_share: float = 0.6  # The hull is scaled to this share of the rest,
    least_scale: float = 0.01  # but to no less than this.
    entry_lag: float = 0.1  # What the hull cannot take of a command may be this share of a limit at the start,
    most_lag: float = 0.15  # and this share later.
    most_sigmas: float = 6.5  # An error of so many deviations is no noise.
