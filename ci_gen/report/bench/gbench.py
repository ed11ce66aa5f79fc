"""Google Benchmark's JSON. Repetitions share a process and its luck, so a file is one run: their median."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from ci_gen.report.bench import metadata, units
from ci_gen.report.bench.model import MAX_VALUE, BadFile, Point, Region, Run, Sample, measurement

TIMES = ("real_time", "cpu_time")
COUNTERS = {
    "bytes_per_second": ("B/s", True),
    "items_per_second": ("items/s", True),
    "allocs_per_iter": ("", False),
    "max_bytes_used": ("B", False),
}
BOOKKEEPING = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"}
ARGUMENT = re.compile(r"/(?:(?!iterations|repeats)(\w+):)?(\d{1,30})(?=/|$)")


def read(file: Path, document: dict[str, Any]) -> Run:
    context, entries = document.get("context", {}), document["benchmarks"]
    if not (isinstance(context, dict) and isinstance(entries, list)):
        raise BadFile("'context' must be an object and 'benchmarks' a list, as --benchmark_out writes them")
    # Name -> "" for repetitions, or the kind of aggregate -> entries.
    kinds: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    errors: dict[Region, str] = {}
    for index, entry in enumerate(entries):
        name = entry.get("run_name", entry.get("name")) if isinstance(entry, dict) else None
        if not isinstance(name, str):
            raise BadFile(f"benchmarks[{index}] has no name; write the file with --benchmark_out")
        if entry.get("error_occurred"):
            errors[name,] = str(entry.get("error_message") or "error")
        elif not entry.get("skipped"):
            kinds[name][str(entry.get("aggregate_name", ""))].append(entry)

    metrics: dict[str, dict[Region, Sample]] = defaultdict(dict)
    for name, by_kind in kinds.items():
        # With --benchmark_report_aggregates_only there are no repetitions. BigO, RMS and spreads are not timings.
        if repeats := by_kind[""] or by_kind["median"] or by_kind["mean"]:
            for metric, sample in _samples(name, repeats).items():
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


def _samples(name: str, repeats: list[dict[str, Any]]) -> dict[str, Sample]:
    unit = str(repeats[0].get("time_unit", "ns"))
    values: dict[str, list[float]] = defaultdict(list)
    for entry in repeats:
        scale = units.factor(str(entry.get("time_unit", "ns")), unit)
        if scale is None or unit not in units.SECONDS:
            raise BadFile(f"{name}: time_unit must be ns, us, ms or s")
        for key in dict.fromkeys(["real_time", *entry]):
            value: Any = entry.get(key)
            if key in TIMES:
                values[key].append(measurement(value, f"{name}: {key}") * scale)
            elif key not in BOOKKEEPING and type(value) in (int, float) and abs(value) <= MAX_VALUE:
                values[key].append(float(value))
    known: dict[str, tuple[str, bool | None]] = {**COUNTERS, **dict.fromkeys(TIMES, (unit, False))}
    point = _point(name)
    return {key: Sample(median(each), *known.get(key, ("", None)), 0.0, point) for key, each in values.items()}


def _point(name: str) -> Point | None:
    """`copy/size:64/8` is the point size=64 of the series `copy/*/8`."""
    match = ARGUMENT.search(name)
    if not match:
        return None
    return Point(f"{name[: match.start()]}/*{name[match.end() :]}", match[1] or "argument", float(match[2]))
