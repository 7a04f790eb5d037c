"""What PX4's and ArduPilot's logs share: named topics, each with its own times, and servos that steer by role."""

import importlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from intervalq.identification.logs.column_map import Wishes
from intervalq.identification.logs.names import Vocabulary
from intervalq.identification.logs.record import Signal
from intervalq.models import airframe as af
from intervalq.models.airframe import Role
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError, suggest

_MOMENTS = {Role.ROLL: af.ROLLING, Role.PITCH: af.PITCHING, Role.YAW: af.YAWING}


@dataclass(frozen=True, eq=False)
class Topics:
    """An autopilot's log. Each topic has its `fields`, of which `clock` holds microseconds."""

    source: str
    clock: str
    fields: Mapping[str, Mapping[str, Floats]]
    parameters: Mapping[str, float]

    def first(self, *labels: str, scale: float = 1.0) -> Signal | None:
        """The first of these columns, each "topic.field", that has numbers."""
        for label in labels:
            topic, _, name = label.partition(".")
            if np.count_nonzero(np.isfinite(values := self.fields.get(topic, {}).get(name, np.empty(0)))) > 1:
                time = self.fields[topic][self.clock] * 1e-6
                # A sample may be logged twice.
                fresh = time > np.maximum.accumulate(np.append(-np.inf, time[:-1]))
                return Signal(self.source, label, time[fresh], scale * values[fresh].astype(float))
        return None


@dataclass(frozen=True)
class Dialect:
    """How one autopilot's log is read.

    `read` loads the usual topics and the named ones. `sensors` gives quantities in SI units. `steering` gives, for
    each role, the command from -1 to 1 that rolls right, pitches up or yaws right.
    """

    read: Callable[[Sequence[Path], set[str]], Topics]
    sensors: Callable[[Topics], dict[str, Signal | None]]
    steering: Callable[[Topics], dict[Role, Signal | None]]


def read_topics(
    paths: Sequence[Path], dialect: Dialect, vocabulary: Vocabulary, wishes: Wishes
) -> tuple[dict[str, Signal], list[str]]:
    """Each quantity's signal in SI units, and notes on where the surfaces were taken from."""
    mapped = {meaning: entry.column for meaning, entry in wishes.columns.items() if meaning.name != "time"}
    topics, airframe = dialect.read(paths, {label.partition(".")[0] for label in mapped.values()}), vocabulary.airframe
    signals = {name: s for name, s in dialect.sensors(topics).items() if s and not wishes.covers(name)}
    moments, notes = airframe.derivatives(airframe.alpha)[:, af.BY_SURFACE :], []
    for role, signal in dialect.steering(topics).items():
        for i, surface in enumerate(airframe.effectors):
            if signal and surface.role is role and not wishes.covers(surface.name):
                angles = vocabulary.in_si(surface.name, "norm", np.sign(moments[_MOMENTS[role], i]) * signal.values)
                signals[f"{surface.name}_command"] = replace(signal, values=angles, unit="norm")
                notes.append(f"The {surface.name} is {signal.label}, whose full range is taken as its full travel.")
    labels = [f"{topic}.{name}" for topic, fields in topics.fields.items() for name in fields]
    for meaning, column in mapped.items():
        # A field needs no topic where only one has it.
        matches = [label for label in labels if column in (label, label.partition(".")[2])]
        if len(matches) != 1 or (signal := topics.first(*matches)) is None:
            hint = suggest(column, matches or labels)
            raise InputError(f'{topics.source}: no one column "{column}" has numbers. Write TOPIC.FIELD. {hint}')
        signals[meaning.name] = wishes.applied(meaning, signal, vocabulary)
    return signals, notes


def blend(parts: Sequence[tuple[float, Signal | None]]) -> Signal | None:
    """The weighted mean of the servos that serve one role. A negative weight is a servo that works the other way."""
    used = [(weight, signal) for weight, signal in parts if weight and signal]
    if not used:
        return None
    _, first = used[0]
    total = np.sum([weight * signal.at(first.time) for weight, signal in used], axis=0)
    label = " with ".join(signal.label for _, signal in used)
    return replace(first, label=label, values=total / sum(abs(weight) for weight, _ in used))


def library(module: str, extra: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f'{path}: reading it needs {package}. Run: pip install "intervalq[{extra}]"') from None


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Around another library's parser, which prints as it skips damaged bytes, and may raise anything at them."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except Exception as error:
        raise InputError(f"{path}: it cannot be read as {kind}: {error}. Download the log again.") from None
