"""Our own JSON, which a benchmark can write with printf: timings, throughput scans and check values."""

import json
import sys
import unicodedata
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path
from statistics import median

from ci_gen.report.bench import metadata, units
from ci_gen.report.bench.model import BadFile, Check, Point, Region, Run, Sample, measurement, region
from ci_gen.runtime.core.console import suggest

KEYS = ("benchmark", "metadata", "date", "results", "checks")
RESULT_KEYS = ("name", "metric", "value", "unit", "better", "at")
CHECK_KEYS = ("value", "tolerance", "abs-tolerance")


def recognises(document: dict[str, object]) -> bool:
    """Other tools have a key `benchmark` too. A file of ours with a misspelt key must get an error, not be skipped."""
    if "benchmark" not in document:
        return False
    if all(get_close_matches(key, KEYS, cutoff=0.8) for key in document):
        return len(document) > 1 or isinstance(document["benchmark"], str)
    lists = [value for value in document.values() if isinstance(value, list)]
    return "checks" in document or any(_looks_like_a_result(entry) for entries in lists for entry in entries)


def _looks_like_a_result(entry: object) -> bool:
    return isinstance(entry, dict) and len(entry.keys() & RESULT_KEYS) >= 2


def read(file: Path, document: dict[str, object]) -> Run:
    _object(document, "the file", KEYS)
    results = document.get("results", [])
    if not isinstance(results, list):
        raise BadFile("'results' must be a list")
    metrics: dict[str, dict[Region, Sample]] = defaultdict(dict)
    for index, entry in enumerate(results):
        where = f"results[{index}]"
        metric, path, sample = _result(_object(entry, where, RESULT_KEYS), where)
        if path in metrics[metric]:
            raise BadFile(f"{where} repeats the {metric} of {'/'.join(path)}; give repetitions as a list in 'value'")
        metrics[metric][path] = sample
    started = metadata.moment(str(document.get("date")))
    if "date" in document and not started:
        raise BadFile("'date' must look like 2026-03-14 or 2026-03-14T09:30:00Z")
    checks = _object(document.get("checks", {}), "'checks'")
    return Run(
        file=file,
        benchmark=_text(document.get("benchmark"), "'benchmark'"),
        workload={key: _label(value) for key, value in _object(document.get("metadata", {}), "'metadata'").items()},
        declared=True,
        started=started,
        metrics=dict(metrics),
        default_metrics=tuple(metrics),
        checks={name: _check(entry, f"checks.{name}") for name, entry in checks.items()},
    )


def _result(entry: dict[str, object], where: str) -> tuple[str, Region, Sample]:
    names = [_text(name, f"{where}.name") for name in _items(entry.get("name"))]
    value = median(measurement(value, f"{where}.value") for value in _items(entry.get("value")))
    unit = _text(entry.get("unit"), f"{where}.unit")
    implied = units.higher_is_better(unit)
    better = entry.get("better", {True: "higher", False: "lower", None: None}[implied])
    if better not in ("higher", "lower"):
        raise BadFile(f'{where} needs "better": "higher" or "better": "lower"')
    metric = _text(entry.get("metric", {True: "throughput", False: "time", None: "value"}[implied]), f"{where}.metric")
    point = None
    if at := _object(entry.get("at", {}), f"{where}.at"):
        numeric = [key for key in at if type(at[key]) in (int, float)]
        labels = {key: f"{key}={_label(at[key])}" for key in sorted(at)}
        if numeric:
            series = " ".join(["/".join(names), *(labels[key] for key in labels if key != numeric[0])])
            point = Point(series, numeric[0], measurement(at[numeric[0]], f"{where}.at.{numeric[0]}"))
        names.append(" ".join(labels.values()))
    return metric, region(names), Sample(value, unit, better == "higher", point=point)


def _check(given: object, where: str) -> Check:
    entry = _object(given, where, CHECK_KEYS) if isinstance(given, dict) else {"value": given}
    relative, absolute = (measurement(entry[key], f"{where}.{key}") if key in entry else None for key in CHECK_KEYS[1:])
    if min(relative or 0, absolute or 0) < 0:
        raise BadFile(f"{where} has a negative tolerance")
    values = tuple(_check_value(value, where) for value in _items(entry.get("value")))
    return Check(values, relative, absolute)


def _check_value(value: object, where: str) -> float:
    """NaN and infinity are results here, if bad ones."""
    if type(value) is float or (type(value) is int and abs(value) <= sys.float_info.max):
        return value
    raise BadFile(f"{where} must be a number or a list of numbers, without quotes")


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) and value else [value]


def _label(value: object) -> str:
    """The same text for 1000, 1000.0, 1e3 and "1000"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _text(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BadFile(f"{where} is required, as text")
    return unicodedata.normalize("NFC", value.strip())


def _object(value: object, where: str, keys: tuple[str, ...] = ()) -> dict[str, object]:
    if not isinstance(value, dict):
        raise BadFile(f"{where} must be an object")
    for key in value:
        if keys and key not in keys:
            raise BadFile(f"{where} has the unknown key {key!r:.60}; {suggest(key, keys)}")
    return value
