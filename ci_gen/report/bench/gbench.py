"""Google Benchmark's JSON. Repetitions share a process and its luck, so a file is one run: their median."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ci_gen.report.bench import metadata, units
from ci_gen.report.bench.model import MAX_VALUE, BadFile, Point, Region, Run, Sample, measurement

TIMES = ("real_time", "cpu_time")
# By `aggregate_name`, best first. With --benchmark_report_aggregates_only there are no plain repetitions.
TIMINGS = ("", "median", "mean")
COUNTERS = {
    "bytes_per_second": ("B/s", True),
    "items_per_second": ("items/s", True),
    "allocs_per_iter": ("", False),
    "max_bytes_used": ("B", False),
}
BOOKKEEPING = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"}
ARGUMENT = re.compile(r"/(?:(?!iterations|repeats)(\w+):)?(\d{1,30})(?=/|$)")
# Keys that other tools' lists of `benchmarks` lack.
ENTRY_KEYS = ("real_time", "cpu_time", "run_type", "error_occurred")
CONTEXT_KEYS = ("executable", "mhz_per_cpu", "library_build_type")

Entry = dict[str, object]


class _Instance(NamedTuple):
    """One registered benchmark with one set of arguments. Its name need not be unique."""

    name: str
    family: int
    member: int
    occurrence: int  # tells namesakes apart in files without `family_index`


def recognises(document: dict[str, object]) -> bool:
    """pytest-benchmark, pyperf, NVBench and others also write a list called `benchmarks`."""
    if "benchmarks" not in document:
        return False
    context, entries = document.get("context"), document["benchmarks"]
    if _has_any(context, CONTEXT_KEYS):
        return True
    return isinstance(entries, list) and any(_has_any(entry, ENTRY_KEYS) for entry in entries)


def _has_any(value: object, keys: tuple[str, ...]) -> bool:
    return isinstance(value, dict) and any(key in value for key in keys)


def read(file: Path, document: dict[str, object]) -> Run:
    context, entries = document.get("context", {}), document["benchmarks"]
    if not (isinstance(context, dict) and isinstance(entries, list)):
        raise BadFile("'context' must be an object and 'benchmarks' a list, as --benchmark_out writes them")
    metrics: dict[str, dict[Region, Sample]] = defaultdict(dict)
    errors: dict[Region, str] = {}
    instances = _instances(entries)
    for instance, suffix in _suffixes(instances).items():
        name = instance.name + suffix
        for entry in instances[instance]:
            if entry.get("error_occurred"):
                errors[name,] = str(entry.get("error_message") or "error")
        if timings := _timings(instances[instance]):
            for metric, sample in _samples(name, timings, _point(instance.name, suffix)).items():
                metrics[metric][name,] = sample
    workload, setup = metadata.classify({key: str(value) for key, value in context.items()})
    return Run(
        file=file,
        benchmark=metadata.basename(str(context.get("executable", ""))) or "benchmark",
        workload=workload,
        setup=setup,
        started=metadata.moment(str(context.get("date", ""))),
        metrics=dict(metrics),
        default_metrics=("real_time",),
        errors=errors,
    )


def _instances(entries: list[object]) -> dict[_Instance, list[Entry]]:
    instances = defaultdict(list)
    seen: Counter[tuple[object, ...]] = Counter()
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(name := entry.get("run_name", entry.get("name")), str):
            raise BadFile(f"benchmarks[{position}] has no name; write the file with --benchmark_out")
        aggregate = entry.get("aggregate_name", "")
        if aggregate not in TIMINGS:
            continue
        family, member = _index(entry, "family_index"), _index(entry, "per_family_instance_index")
        occurrence = 0
        if aggregate or "repetition_index" in entry:
            # An instance has each repetition and aggregate once, so a second one belongs to a namesake.
            slot = (name, family, member, aggregate, _index(entry, "repetition_index"))
            occurrence = seen[slot]
            seen[slot] += 1
        instances[_Instance(name, family, member, occurrence)].append(entry)
    return instances


def _index(entry: Entry, key: str) -> int:
    value = entry.get(key)
    return value if isinstance(value, int) else 0


def _suffixes(instances: Collection[_Instance]) -> dict[_Instance, str]:
    """Namesakes are numbered in the order of their registration.

    The total is part of the name: once a namesake is added or removed, nothing tells which is which.
    """
    namesakes = defaultdict(list)
    for instance in instances:
        namesakes[instance.name].append(instance)
    suffixes = {}
    for group in namesakes.values():
        for number, instance in enumerate(sorted(group), 1):
            suffixes[instance] = f" ({number} of {len(group)})" if len(group) > 1 else ""
    return suffixes


def _timings(entries: list[Entry]) -> list[Entry]:
    measured = [entry for entry in entries if not entry.get("error_occurred") and not entry.get("skipped")]
    for kind in TIMINGS:
        if found := [entry for entry in measured if entry.get("aggregate_name", "") == kind]:
            return found
    return []


def _samples(name: str, repeats: list[Entry], point: Point | None) -> dict[str, Sample]:
    unit = str(repeats[0].get("time_unit", "ns"))
    values: dict[str, list[float]] = defaultdict(list)
    for entry in repeats:
        scale = units.factor(str(entry.get("time_unit", "ns")), unit)
        if scale is None or unit not in units.SECONDS:
            raise BadFile(f"{name}: time_unit must be ns, us, ms or s")
        for key in dict.fromkeys(["real_time", *entry]):
            value = entry.get(key)
            if key in TIMES:
                values[key].append(measurement(value, f"{name}: {key}") * scale)
            elif key not in BOOKKEEPING and (type(value) is int or type(value) is float) and abs(value) <= MAX_VALUE:
                values[key].append(float(value))
    known: dict[str, tuple[str, bool | None]] = {**COUNTERS, **dict.fromkeys(TIMES, (unit, False))}
    return {key: Sample(median(each), *known.get(key, ("", None)), 0.0, point) for key, each in values.items()}


def _point(name: str, suffix: str) -> Point | None:
    """`copy/size:64/8` is the point size=64 of the series `copy/*/8`."""
    match = ARGUMENT.search(name)
    if not match:
        return None
    return Point(f"{name[: match.start()]}/*{name[match.end() :]}{suffix}", match[1] or "argument", float(match[2]))
