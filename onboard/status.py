"""What the autopilot says about each step."""

from collections.abc import Collection
from enum import StrEnum


class Status(StrEnum):
    """`CERTIFIED`, or why the step is not, with the gravest reason first. The action is then a best effort."""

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
    TIMING = "the frame was not of the certified length"
    OUTSIDE = "the state is outside the certified set"
    STATISTICAL = "the controller's standing is statistical"
    BEST_EFFORT = "the controller's standing is best effort"


_RANKS = {status: rank for rank, status in enumerate(Status)}  # The lower, the graver.


def gravest(reasons: Collection[Status]) -> Status:
    """The status of a step that has these reasons against it."""
    return min(reasons, key=_RANKS.__getitem__) if reasons else Status.CERTIFIED
