"""The settings of the way to the runway, which are a part of the runtime's `Tuning`."""

import math
from typing import NamedTuple


class Approaching(NamedTuple):
    """The way to the runway. Heights are above it, and distances are from its threshold, in metres."""

    glide: float = math.radians(3)
    descent: float = math.radians(2.4)  # The path down to the gate, on which it can slow down.
    steepest: float = math.radians(5)  # If it would need a steeper one, it first flies away from the runway.
    gate: float = 400.0  # The height at which it joins the glide path,
    final_seconds: float = 100.0  # or more, to be on it for this long.
    gate_width: float = 1.0  # It goes round if it is then further from the centreline than this share of that height,
    gate_depth: float = 0.3  # or higher than this share above the path.
    flap_height: float = 2200.0  # Below this it slows down and sets the flaps.
    gear_height: float = 700.0  # It lowers the gear below this,
    too_high: float = 400.0  # or when it is this far above its descent.
    speed_rate: float = 0.35  # Of the slowing, m/s^2.
    slowing: float = 0.94  # On the glide path it aims no lower than this share of its present speed.
    flap_factor: float = 1.08  # The flaps move on only where the next detent allows this multiple of its least speed.
    first_plan_seconds: float = 10.0  # It first learns the mass and the weather for this long.
    weather_seconds: float = 200.0  # A strong gust's deviation fades in this time, above `gear_height`.
    placard_slack: float = 0.01  # It need come only this near to the speed that it aims at for that.
    settled_height: float = 200.0  # Below this the flaps go no further, and the flare stays where it is.
    flap_tolerance: float = math.radians(0.5)  # The flaps are at their detent within this.
    descent_factor: float = 1.2  # On the way down it keeps this multiple of its least speed, where the flaps allow.
    replan_mass: float = 0.01  # It plans again when the mass has changed by this share,
    replan_gust: float = 0.3  # or the gusts' deviation by this, m/s.
    gust_additive: float = 1.5  # The approach is faster by so many deviations of the forward gust,
    most_additive: float = 0.06  # up to this share.
    gust_room: float = 5.0  # Where it can, it keeps so many of those deviations below the flaps' greatest speed.
    gusts_by_rudder: float = 32.0  # An aircraft that rolls by its rudder alone needs a speed of so many of them.
    last_resort: float = 1.2  # With no approach that has its margins, it lands at this multiple of its least speed.
    intercept: float = math.radians(35)  # The angle at which it closes on the centreline, where it has the room.
    turn_margin: float = 2.0  # It starts to roll out as if its turns were so many times as wide.
    turning_bank: float = math.radians(20)
    bank_rate: float = math.radians(5)
    final_bank_rate: float = math.radians(10)
    near_offset: float = 15.0  # Further from the centreline than this, it closes
    far_closing: float = 0.4  # by only this share as much for each metre.
    final_bank: float = math.radians(12)  # The most on the glide path,
    ground_bank: float = math.radians(4)  # and at touchdown,
    bank_height: float = 40.0  # towards which it narrows below this height.
    level_height: float = 8.0  # An aircraft that needs a bank to fly straight gives it up from this height.
    touchdown: float = 430.0  # Where it aims to touch down,
    seconds_by_thrust: float = 7.3  # or so long past the threshold with thrust alone, which the ground pulls down,
    headwind_seconds: float = 15.0  # and further by this time's worth of the headwind, whose shear drops it early;
    sink: float = 0.85  # at this rate, m/s,
    sink_by_thrust: float = 1.8  # or this one with thrust alone, which floats on a gentler slope,
    flare_seconds: float = 6.0  # after a flare of this length,
    settle_seconds: float = 2.4  # and this long on its last slope,
    settle_by_thrust: float = 6.0  # or this with thrust alone, which needs the time to gain speed.
    usual_lag: float = 4.0  # Where the height answers more slowly, the sink and the flare grow as the lag's root.
    most_pull: float = 1.5  # An error in height counts up to what this rate of climb, m/s, takes out in a lag.
    pull_by_thrust: float = 6.0  # With thrust alone, whose errors are larger, it is so many times more again.
    bias_lags: float = 15.0  # A lasting error in the path is taken out in so many of the height loop's lags,
    most_bias: float = math.radians(3)  # up to this angle.
    joining_seconds: float = 6.0  # The loop on height takes over in this time.
    preview_seconds: float = 20.0
    navigation_rate: float = 0.7  # The bandwidth of the filter on the position, rad/s.
    # The outer loops minimize the stored controller's own cost, and the squares of these errors in their units.
    gust_height: float = 15.0  # They answer the gusts of this height.
    pitch_effort: float = 1.0  # The actuators count so many times as much as in the controller's own cost.
    effort_by_thrust: float = 7.0  # In place of that, for engines that must pitch the aircraft.
    thrust_effort: float = 1.0
    roll_effort: float = 1.0
    split_effort: float = 5.0  # For engines that steer sideways.
    usage: float = 0.5  # An actuator counts more still, until the gusts move it by at most this share of its limit.
    pitch_usage: float = 0.35  # Less in pitch, where a stabilizer at its rate limit sets the aircraft swinging.
    usage_by_thrust: float = 1.0  # Engines that must pitch it have more travel than their limit.
    usage_passes: int = 4
    least_gust: float = 0.7  # Those are taken to be at least this strong, m/s.
    wind_seconds: float = 8.0  # The headwind is averaged over this time.
    height_unit: float = 0.5
    sink_unit: float = 0.2
    speed_unit: float = 15.0
    leans: tuple[float, float] = (1.0, 10.0)  # In pitch, and in shares of full thrust.
    roll_unit: float = math.radians(3)
    offset_unit: float = 10.0
    drift_unit: float = 2.0
    bank_unit: float = math.radians(6)
