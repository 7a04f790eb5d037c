"""What the autopilot says about each step."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    """`CERTIFIED`, or the first reason why the step is not. The action is then a best effort."""

    CERTIFIED = "certified"
    SENSOR_FAULT = "a sensor is out or in doubt"
    UNKNOWN = "the aircraft is near no stored model"
    STALL = "recovering from a stall"
    INVERSION = "the value intervals are inverted"
    IDENTIFYING = "the aircraft is being identified"
    RESIDUAL = "the aircraft does not move as its model does"
    ESTIMATE = "the state estimate is less sure than assumed"
    GUST = "the gusts are stronger than assumed"
    SET_POINT = "the set point is outside the certified range"
    ENVELOPE = "the state is outside the operating envelope"
    OVERRIDDEN = "the effectors were not given the last action"
    OUTSIDE = "the state is outside the certified set"
    STATISTICAL = "the controller's standing is statistical"
    BEST_EFFORT = "the controller's standing is best effort"


class Kind(StrEnum):
    """What an event is about."""

    CHANGE = "change"
    SWITCH = "switch"
    INVERSION = "inversion"
    RESIDUAL = "residual"
    UNKNOWN = "unknown"
    SENSOR = "sensor"
    STALL = "stall"


class Event(NamedTuple):
    """A switch or a warning, `time` seconds after the first step."""

    time: float
    kind: Kind
    message: str
