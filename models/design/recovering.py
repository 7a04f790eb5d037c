"""The settings of the recovery with the whole aircraft, and of a design in flight."""

import math
from typing import NamedTuple


class Recovering(NamedTuple):
    """A motion's *size* is half the range between its certified limits. All were chosen on simulated flights."""

    # It takes over when the aircraft is this share of the way to a certified limit,
    engage: float = 0.9
    least_room: float = 0.4  # from a set point that counts as at least this share of the limit away from it,
    foresight: float = 1.0  # or its bank, pitch or path will be in this many seconds,
    path_limit: float = math.radians(9)  # where this error in the path,
    path_limit_by_thrust: float = math.radians(4)  # or this where only thrust can undo it,
    speed_limit: float = 0.02  # and the least and the greatest airspeed count as limits, the last two from this share.
    on_glide_path: float = 0.7  # There, whose loops are more precise, all those count by only this share.
    misfit: float = 45.0  # It also does when the aircraft is damaged, and the model in use misfits by this much.
    release: float = 0.65  # It hands back once the aircraft has been within this share
    release_seconds: float = 2.0  # for this long.

    # Its model is the estimate, drawn towards the selected model as if that had so many times its tolerance.
    openness: float = 25.0
    horizon_seconds: float = 16.0
    step_frames: float = 2.0  # Its knots are so many frames apart,
    knots: tuple[int, int] = (40, 100)  # and number from the first to the second.
    last: float = 5.0  # The last one counts so many times.
    first_passes: int = 6  # The most passes over the plan as it takes over,
    passes: int = 3  # and afterwards.
    enough: float = 0.1  # It stops once a pass gains less than this share of the cost,
    first_enough: float = 0.01  # or this one as it takes over.

    # Each unit costs as much as any other. First come the errors from the commands, in sizes.
    speed_unit: float = 0.3
    beta_unit: float = 0.8
    bank_unit: float = 0.3
    rate_unit: float = 0.8
    pitch_rate_unit: float = 0.4
    load_unit: float = 0.4  # In g.
    path_unit: float = math.radians(4)
    height_unit: float = 3.0  # On the glide path: in the height,
    sink_unit: float = 0.7  # its rate,
    precise_speed_unit: float = 2.0  # the speed
    precise_bank_unit: float = 0.1  # and the bank.
    closing_seconds: float = 10.0  # It expects an error in that height to fade in this time.
    certified: float = 0.85  # Beyond this share of a certified limit
    certified_unit: float = 0.12  # this is the unit, in sizes,
    lost: float = 0.75  # and beyond this share of where the aircraft is lost
    lost_unit: float = 0.02  # this is, as a share of that.
    stall_unit: float = 0.04  # Near the stall, as a share of its angle,
    overspeed_unit: float = 0.0067  # and near the greatest speed, as a share of that.
    speed_room: float = 0.03  # Near is within this share,
    gust_room: float = 2.0  # and so many deviations of the gusts.
    floor_height: float = 60.0  # Off the glide path it stays so far above the ground,
    floor_unit: float = 10.0  # in this unit.
    surface_unit: float = 2.5  # In half travels from neutral, or for the trim surface from where it was,
    surface_rate_unit: float = 1.2  # and in shares of its rate.
    trim_rate_unit: float = 3.0
    thrust_unit: float = 0.8  # In shares of full thrust, from the engines' mean.


class Redesigning(NamedTuple):
    """When controllers are designed in flight. Misfits are squared distances, as in the selector."""

    misfit: float = 25.0  # The aircraft must be damaged, and the model in use misfit by this or have no controllers,
    wanted_seconds: float = 2.0  # for this long.
    patience: float = 0.1  # While a stored model nearly fits, time counts by only this share.
    settle_seconds: float = 4.0  # The last alarm must be this old,
    most_doubt: float = 0.2  # and the effectiveness of each roll, pitch and yaw surface known to this deviation.
    sigmas: float = 2.0  # An effectiveness within so many deviations,
    dead: float = 0.12  # or within this, of 0 is taken to be 0,
    known: float = 0.1  # and likewise of 1, unless its deviation is below this.
    experiments: int = 40  # The budget of each axis's training.
    delay_seconds: float = 2.0  # A design takes at least this long, and in a simulation exactly this long.
    pause_seconds: float = 8.0  # The next waits this long, and twice as long each time at one point.
