"""Every setting of the onboard runtime, as one record.

The values here were chosen on simulated flights of a 747 with a frame of 0.2 s. Many are in units of the sensors' noise
or of the bank's tolerances. `scaled_tuning` fits those that count seconds or frames to another aircraft.
A *distance* is minus twice a log-likelihood.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from intervalq.models.design.approaching import Approaching
from intervalq.models.design.certifying import Certifying
from intervalq.models.design.recovering import Recovering, Redesigning

LONGEST_LATENCY = 1.0  # Of the sensors and the commands together, s.
TRANSPORT_FRAME = 0.2


class Doubts(NamedTuple):
    """How unsure the filter is at the start, and how fast its states wander."""

    first_reading: float = 30.0  # The first estimate's deviation, in sensor noises.
    no_reading: float = 100.0  # Its variance is so many times more for a state whose reading cannot be believed.
    calmest: float = 0.1  # The least gust deviation that it believes in, m/s.
    roughest: float = 10.0
    # The vertical gust shows at once in the lift, so it costs nothing to allow for much rougher air in it.
    first_down_gust: float = 4.0
    first_weather: float = 2.5  # The gusts' first variance, as a multiple of the design's,
    first_down_weather: float = 0.4  # and of the above for the vertical one.
    # The rolling gust starts at the standard's strength for the vertical one, and stays within this range of that.
    least_rolling: float = 0.02
    most_rolling: float = 2.0
    mass: float = 0.1  # The first deviation of the mass, as a share of the condition's,
    mass_walk: float = 2e-4  # its random walk in a second,
    most_mass: float = 0.5  # and how far it may go.
    latency: float = 0.15  # The first deviation of the latency, s,
    latency_walk: float = 2e-4  # and its random walk in a second.
    carried: float = 0.3  # At the next point of a schedule, what no model explains may be off by this share.
    parameter_seconds: float = 600.0  # The time in which a parameter may wander by its tolerance,
    bias_seconds: float = 3600.0  # and a bias by its own deviation.
    # The motions' random walk in a second, for each unit of error in the derivatives that are not identified.
    speed_walk: float = 0.3
    flow_walk: float = math.radians(0.3)
    roll_rate_walk: float = math.radians(0.6)
    rate_walk: float = math.radians(0.3)
    attitude_walk: float = math.radians(0.1)
    altitude_walk: float = 0.4


class Weather(NamedTuple):
    """The fit of the gusts' variance to the corrections that they really need, and of the sensors' to their noise."""

    fading: float = 0.6  # Too small a variance makes successive corrections alike, so their running sum shows it best.
    most_ratio: float = 30.0  # Of that sum's square to its expected value.
    trend_gain: float = 0.05  # The ratio's excess over 1 is averaged with this gain,
    calmer: float = -0.7  # and outside this range the weather has plainly changed.
    rougher: float = 1.5
    most_frames: float = 250.0  # The fit averages over more and more frames, up to this many,
    frames_in_change: float = 10.0  # or this many while the weather changes,
    least_frames: float = 8.0  # on top of these.
    # The latency's first estimates rest on a poor linearization, so it starts with a drift of its whole variance in
    # each frame. This share of that drift is left after a frame.
    latency_fading: float = 0.7
    first_noise: float = 1.3  # A sensor's noise starts at this multiple of the stated one,
    most_noise: float = 4.0  # and stays between the stated one and this multiple.
    noise_ratio: float = 9.0  # A larger squared innovation counts as this, so that a failure does not pass for noise.
    noise_frames: float = 400.0  # This fit averages over up to so many frames.


class Screening(NamedTuple):
    """Which readings are used. Innovations are in units of the sensor's noise."""

    wild: float = 1e6  # Not a reading at all.
    repeats_to_suspect: int = 3  # A sensor that repeats itself so often is frozen
    moved_on: float = 3.0  # once the aircraft has moved this far without it,
    repeats_to_freeze: int = 50  # or after so many repeats.
    strike_fading: float = 0.8
    strikes_to_isolate: float = 2.2  # Each reading that is thrown away is a strike.
    residual_gain: float = 0.2  # An isolated sensor's squared innovation is averaged with this gain,
    first_residual: float = 25.0  # from this value.
    agreeing: float = 3.0  # Below this it agrees with the others,
    frames_to_readmit: int = 50  # and after so many such frames it is used again.


class Alarms(NamedTuple):
    """The CUSUM tests. Evidence is a log-likelihood ratio."""

    evidence: float = 12.0  # What raises an alarm.
    offset_step: float = 0.15  # The steps that are watched for, as shares of each parameter's size,
    slope_step: float = 0.4
    airspeed_step: float = 8.0  # and in sensor noises.
    sensor_step: float = 3.0
    leak: float = 0.02  # Taken from each test in each frame, so that one which has stopped learning starts afresh.
    size_penalty: float = 2.0  # A step much larger than the one watched for shows sooner at its own size, for this.
    busy: float = 4.0  # A sensor's test with this evidence is not restarted at an alarm,
    kept_frames: int = 50  # and one that is restarted runs for at least this long.


class Surprises(NamedTuple):
    """What the filter does with a frame that it cannot explain."""

    chi_square: float = 68.0  # Of 13 innovations, whose tails are heavier than normal while the weather is fitted.
    jump: float = 15.0  # No aircraft moves a smooth reading by so many deviations.
    far: float = 3.0  # After such jumps, every reading that is this far off is left out.
    rest: float = 0.6  # One reading is to blame if the others leave this share of `chi_square`,
    rest_of_outlier: float = 0.02  # or this share of what it accounts for.
    most_isolated: int = 4  # With more sensors out than this, a surprise is blamed on the filter, which starts again.
    shaky_frames: int = 5  # So it is in the first frames, since it may have started from a bad reading.
    rewind_frames: int = 7  # This bounds the work of a step.
    onset_frames: int = 2  # An onset is known to about so many frames.
    kept_reach: float = 0.5  # Re-opening first shrinks a parameter's deviation to this share of a failure's size.
    longest_gap: int = 25  # After more missed frames than this, it starts again from the readings.
    undo_doubt: float = 0.1  # Undoing a sensor's step adds this share of its square to the covariance.
    rougher: float = 4.0  # A surprise that nothing else explains adds so many gust variances.


class Selecting(NamedTuple):
    """When the selector switches, in distances and seconds."""

    failure_prior: float = 4.0  # What a failure must explain before it is as likely as health.
    decisive: float = 40.0  # A lead that needs no dwell.
    margin: float = 10.0  # A clear lead, over a sensor's fault, a design from this flight, or a model's standing.
    margin_from_failure: float = 6.0  # This lead must last for `dwell`.
    dwell: float = 0.35
    # A false alarm brings a lead of its own, of about its evidence. So from health this one is needed instead.
    margin_from_health: float = 18.0
    slight: float = 1.0  # This one, between two failures or back to health, must last for `patience`,
    slight_from_health: float = 9.0  # and so must this one away from health.
    patience: float = 4.0
    unknown: float = 45.0  # The squared misfit beyond which the aircraft is near no model,
    unknown_seconds: float = 2.0  # if it lasts this long.
    restless: float = 3.5  # After more switches than this, each of which is forgotten
    forgetting: float = 30.0  # in this many seconds, it goes by each model's standing:
    standing_seconds: float = 12.0  # the mean over this time of how far that is behind the nearest,
    furthest_behind: float = 3000.0  # counted up to this.
    unmeasured: float = 3.0  # The deviation of a parameter that `select` is not given, in sizes of a failure.


class Diagnosis(NamedTuple):
    """Whether a sensor or damage is to blame, and when the aircraft counts as identified."""

    suspect: float = 2.0  # The evidence from which a sensor's step is weighed at all.
    sensor_prior: float = 10.0  # What it must explain before it is as likely as health.
    sensor_margin: float = 22.0  # Its lead over every model, for the sensor to be isolated,
    sensor_gap: float = 6.0  # and over every other sensor,
    sensor_dwell: float = 0.5  # for this many seconds.
    usual_evidence: float = 3.0  # Evidence of damage beyond this counts against it.
    near_stall: float = 0.4  # Past this share of the way from the trim's alpha to the stall, the model is suspect.
    settling: float = 20.0  # Seconds of full probing after an alarm, or twice that
    clear_lead: float = 15.0  # while the selected model's lead is below this.
    poor_fit: float = 35.0  # With a worse misfit than this, the parameters are re-opened without an alarm,
    look_seconds: float = 5.0  # this long after the last one,
    second_looks: int = 2  # at most so many times.
    damaged: float = 70.0  # A healthy aircraft's own model can fit it poorly for a while, but never by this much.
    blind_speed: float = 0.035  # With no airspeed sensor, the estimate's deviation is this share of the speed.
    blind_seconds: float = 30.0  # The selected model then counts as a reading of the parameters in each such time.


class Integrity(NamedTuple):
    """The tests of the design model against the motion."""

    window_seconds: float = 1.0
    residual_sigmas: float = 4.5
    inversion_sigmas: float = 5.5  # A normal error passes this once in 26 million frames, or 1,400 hours at 5 Hz.
    on_time: float = 0.05  # A frame that is longer or shorter by more than this share is not certified,
    on_time_seconds: float = 60.0  # nor any for this long after it, since a risk counts on a minute of good frames.
    quiet_seconds: float = 5.0  # A warning is repeated only after its cause has been away this long.


class Steering(NamedTuple):
    """How set points and probes are flown."""

    smoothing_frames: float = 2.5  # The time constant of the offset that the set point allows for.
    # In its place where thrust alone answers the pitching of a lone elevon that rolls, which it is too slow to chase.
    jostled_seconds: float = 10.0
    first_passes: int = 3  # A controller that takes over solves for its set point so many times.
    resting_probe: float = 0.5  # The probe's level, as a share of its level after an alarm.
    rough_from: float = 1.5  # In gusts over this multiple of the design's, it grows with them,
    roughest_probe: float = 2.0  # by up to this factor.
    probe_frames: float = 5.0  # It takes this long to go from nothing to its full level.
    follow_from: float = 0.6  # A set point past this share of a channel's range moves that channel's datum,
    follow_seconds: float = 6.0  # in about this time.
    steering_room: float = 0.1  # Engines that steer keep this share of full thrust from their stops.
    recovered: float = math.radians(2)  # How far below its limit alpha must be for a stall to be over.


class Scheduling(NamedTuple):
    """When the operating point changes. Distances are in a point's reach."""

    hysteresis: float = 0.15  # How much nearer another point must be.
    furthest: float = 1.25  # A point that has the scenario's own controllers is preferred up to this distance.
    step: float = 0.02  # The stored models are blended anew after a move of this much,
    power: float = 4.0  # with weights that fall as this power of the distance.


class Commanding(NamedTuple):
    """How the crew's commands are taken up."""

    stall_factor: float = 1.03  # No speed is commanded below this multiple of the least at which the aircraft trims,
    damaged_factor: float = 1.12  # or this one when it is damaged, since its severity is known only roughly,
    overspeed_factor: float = 0.95  # or above this share of the greatest allowed.
    gust_room: float = 4.0  # It also stays so many deviations of the forward gust below that.
    raised: float = 1.01  # A failure whose trim is this much faster than the healthy one's needs that speed.
    most_bank: float = math.radians(30)
    most_path: float = math.radians(10)
    hold_path: float = math.radians(4)  # The steepest path of the altitude hold.
    hold_seconds: float = 20.0  # The time constant of the heading and altitude holds.
    short_speed: float = 0.02  # A set point that falls short of its goal by this share of the speed,
    short_path: float = math.radians(0.5)  # or by these angles,
    short_bank: float = math.radians(3)
    short_seconds: float = 8.0  # for this long, is announced.

    def fastest(self, greatest: float, gust: float) -> float:
        """The most to command where the `greatest` airspeed is allowed, in gusts of this deviation."""
        return min(self.overspeed_factor * greatest, greatest - self.gust_room * gust)


class Tuning(NamedTuple):
    doubts: Doubts = Doubts()
    weather: Weather = Weather()
    screening: Screening = Screening()
    alarms: Alarms = Alarms()
    surprises: Surprises = Surprises()
    selecting: Selecting = Selecting()
    diagnosis: Diagnosis = Diagnosis()
    integrity: Integrity = Integrity()
    certifying: Certifying = Certifying()
    steering: Steering = Steering()
    scheduling: Scheduling = Scheduling()
    commanding: Commanding = Commanding()
    approaching: Approaching = Approaching()
    recovering: Recovering = Recovering()
    redesigning: Redesigning = Redesigning()


DEFAULT_TUNING = Tuning()


@dataclass(frozen=True)
class Pace:
    """An aircraft's times as shares of a 747's: those of its fast `modes`, and those in which its `path` changes.

    `frames` is how many of its frames make up the one that its modes call for.
    """

    modes: float = 1.0
    path: float = 1.0
    frames: float = 1.0

    @property
    def drift(self) -> float:
        """The share of a gust that the aircraft drifts with. The rest turns its flow by less, the slower it is."""
        return 1 - self.path**2


@lru_cache(maxsize=64)
def scaled_tuning(pace: Pace) -> Tuning:
    """The default record for an aircraft of this pace."""
    t, quick, slow = DEFAULT_TUNING, pace.modes, pace.path
    # Evidence comes with each frame, so a longer frame than the aircraft's own takes no fewer of them.
    frames = max(pace.frames, 1.0)

    def scaled(record: Any, *groups: tuple[float, str]) -> Any:
        changes = {name: getattr(record, name) * factor for factor, names in groups for name in names.split()}
        return record._replace(
            **{k: round(v) if isinstance(getattr(record, k), int) else v for k, v in changes.items()}
        )

    return t._replace(
        doubts=scaled(
            t.doubts,
            (quick, "latency"),
            (quick**0.5, "latency_walk"),
            (quick**-0.5, "speed_walk flow_walk attitude_walk"),
            (quick**-1.5, "roll_rate_walk rate_walk"),
        ),
        weather=scaled(t.weather, (frames, "most_frames noise_frames")),
        screening=scaled(t.screening, (frames, "repeats_to_freeze frames_to_readmit")),
        alarms=scaled(t.alarms, (frames, "kept_frames"), (1 / frames, "leak")),
        surprises=scaled(t.surprises, (frames, "longest_gap")),
        selecting=scaled(t.selecting, (quick, "dwell")),
        diagnosis=scaled(t.diagnosis, (quick**0.5, "settling look_seconds")),
        integrity=scaled(t.integrity, (quick, "window_seconds")),
        certifying=scaled(t.certifying, (quick**0.5, "doubt_seconds")),
        steering=scaled(
            t.steering,
            (frames, "probe_frames"),
            (frames * max(slow / quick, 1), "smoothing_frames"),
            (slow, "follow_seconds jostled_seconds"),
        ),
        commanding=scaled(t.commanding, (slow, "hold_seconds")),
        recovering=scaled(
            t.recovering, (quick, "foresight"), (slow, "horizon_seconds release_seconds"), (frames, "step_frames")
        ),
        # A slow aircraft rides the gusts, and a loop that held its height as tightly as a transport's would saturate.
        approaching=scaled(
            t.approaching,
            (slow, "final_seconds"),
            (slow**2, "gate settled_height speed_unit"),
            (slow**-2, "height_unit sink_unit"),
        ),
    )
