"""What a result file holds, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

Region = tuple[str, ...]

MAX_DEPTH = 200
MAX_VALUE = 1e100


class BadFile(Exception):
    """A fault in a result file. The message lacks the file's name, which the caller adds."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True, slots=True)
class Point:
    """A region's place in a scan over one parameter."""

    series: str
    parameter: str
    at: float


@dataclass(frozen=True, slots=True)
class Sample:
    """One run's value of one metric in one region."""

    value: float
    unit: str
    higher_is_better: bool | None  # None: the file does not say
    resolution: float = 0.0  # the step to which the value was rounded
    point: Point | None = None


@dataclass(frozen=True)
class Check:
    """Numbers that a benchmark computed, with the tolerances that its file states."""

    values: tuple[float, ...]
    relative: float | None = None
    absolute: float | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One execution of one benchmark."""

    file: Path
    benchmark: str
    workload: Mapping[str, str]  # what was computed: sizes, ranks, arguments
    setup: Mapping[str, str] = field(default_factory=dict)  # where and how it was built and run
    declared: bool = False  # its author chose the name and metadata, so they must match exactly
    started: datetime | None = None
    metrics: Mapping[str, Mapping[Region, Sample]]
    default_metrics: tuple[str, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names for metrics
    checks: Mapping[str, Check] = field(default_factory=dict)
    errors: Mapping[Region, str] = field(default_factory=dict)


def measurement(value: object, where: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= MAX_VALUE:
        raise BadFile(f"{where} is {value!r:.40}; it must be a finite number, without quotes, up to {MAX_VALUE:g}")
    return float(value)


def region(names: list[str]) -> Region:
    if len(names) > MAX_DEPTH:
        raise BadFile(f"regions nest more than {MAX_DEPTH} deep, which is the limit; annotate fewer levels")
    return tuple(names)
