"""Caliper's .cali profiles, parsed by caliper-reader. Metrics have the names that Hatchet gives them."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from caliperreader import CaliperStreamReader
from caliperreader.metadatadb import Attribute, MetadataDB, Node
from caliperreader.readererror import ReaderError

from ci_gen.report.bench import metadata, units
from ci_gen.report.bench.model import BadFile, Region, Run, Sample, measurement, region

MAX_CHAIN = 1000
RESOLUTION = 1e-6  # Caliper writes six decimals
PREFERRED = ("Avg time/rank", "time (inc)", "time")
NAMES = {
    "sum#time.duration": "time",
    "sum#sum#time.duration": "time",
    "sum#avg#sum#time.duration": "time",
    "inclusive#sum#time.duration": "time (inc)",
    "sum#avg#inclusive#sum#time.duration": "time (inc)",
    "sum#time.inclusive.duration": "time (inc)",
}
GPU_ACTIVITY = ("cupti.kernel.name", "rocm.kernel.name", "cupti.activity.kind", "rocm.activity")

Record = Mapping[str, Any]


class _Tree(MetadataDB):  # type: ignore[misc]
    """Refuses the nodes on which caliper-reader would loop forever, take quadratic time or drop part of a path."""

    def __init__(self) -> None:
        super().__init__()
        self.depths = dict.fromkeys([*self.nodes, Node.CALI_INV_ID], 0)

    def import_node(self, node_id: int, attribute_id: int, data: str, parent_id: int = Node.CALI_INV_ID) -> None:
        if parent_id == node_id:
            raise ValueError("a node is its own parent")
        self.depths[node_id] = self.depths[parent_id] + 1
        if self.depths[node_id] > MAX_CHAIN:
            raise BadFile(f"nodes nest more than {MAX_CHAIN:,} deep, which is the limit; annotate fewer levels")
        super().import_node(node_id, attribute_id, data, parent_id)


def read(file: Path, text: str) -> Run:
    reader = CaliperStreamReader()
    reader.db = _Tree()
    # Attribute -> region -> rank -> values.
    table: dict[str, dict[Region, dict[str, list[float]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    is_metric: dict[str, bool] = {}
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for line in io.StringIO(text, newline=None):
            number += 1
            if reader.globals and line.startswith("__rec=globals"):
                raise BadFile("a second profile ends here; write each run to a file of its own")
            if line.strip():
                yield line

    def add(record: Record) -> None:
        if "path" not in record or record.get("spot.channel", "regionprofile") != "regionprofile":
            return
        path, rank = _path(record), str(record.get("mpi.rank"))
        for key in [key for key in record if key != "path"]:
            if key not in is_metric:
                is_metric[key] = _is_metric(reader.attribute(key))
            if not is_metric[key]:
                continue
            value = float(record[key])
            # A ratio of counters is nan or inf where nothing was counted, but a time is always a number.
            if math.isfinite(value) or _unit(reader.attribute(key)) in units.SECONDS:
                table[key][path][rank].append(measurement(value, key))

    try:
        reader.read(lines(), add)
    except BadFile as error:
        raise BadFile(str(error), number) from None
    except (ReaderError, LookupError, ValueError, TypeError, AttributeError, StopIteration):
        raise BadFile("not a valid Caliper record; the file is damaged, so run the benchmark again", number) from None
    if not reader.globals:
        raise BadFile("the closing 'globals' record is missing; the file was cut short, so run the benchmark again")
    if not table:
        raise BadFile("no region has a measurement; record a region profile, for example with CALI_CONFIG=spot")

    metrics: dict[str, dict[Region, Sample]] = {}
    aliases = {}
    for key, regions in table.items():
        attribute = reader.attribute(key)
        name = str(attribute.get("attribute.alias") or NAMES.get(plain := key.removesuffix(".ns"), plain)).strip()
        aliases[key] = name = key if name in metrics else name
        unit = _unit(attribute)
        higher, step = units.higher_is_better(unit), RESOLUTION if unit in units.SECONDS else 0.0
        metrics[name] = {path: Sample(_combine(key, ranks), unit, higher, step) for path, ranks in regions.items()}
    times = [aliases[key] for key in table if _unit(reader.attribute(key)) in units.SECONDS]
    default = [name for name in PREFERRED if name in metrics] or times or list(metrics)
    benchmark, found = _describe(file, reader)
    workload, setup = metadata.classify(found)
    return Run(
        file=file,
        benchmark=benchmark,
        workload=workload,
        setup=setup,
        started=metadata.moment(found.get("launchdate", "")),
        metrics=metrics,
        default_metrics=(default[0],),
        aliases=aliases,
    )


def _path(record: Record) -> Region:
    names = record["path"] if isinstance(record["path"], list) else [record["path"]]
    return region([*map(str, names), *[str(record[key]) for key in GPU_ACTIVITY if record.get(key)][:1]])


def _is_metric(attribute: Attribute) -> bool:
    numeric = attribute.is_value() and attribute.attribute_type() in ("double", "int", "uint")
    return bool(numeric) and not attribute.name().endswith(("mpi.rank", "aggregate.slot"))


def _unit(attribute: Attribute) -> str:
    """The stated unit or, for a duration, the one that Caliper's timers and its scale() recipes use."""
    name, stated = attribute.name(), attribute.get("attribute.unit")
    if stated:
        return str(stated)
    if "/" in name or "percent" in name or not name.endswith(("duration", "duration.ns")):
        return ""
    return "ns" if "scale#" not in name and re.search(r"\.ns$|cupti\.|rocm\.", name) else "s"


def _combine(key: str, ranks: Mapping[str, list[float]]) -> float:
    """One value for a region with several records: the total on each rank, averaged over ranks."""
    if key.startswith(("min#", "max#")):
        extreme = min if key.startswith("min#") else max
        return extreme(map(extreme, ranks.values()))
    totals = [sum(values) / (len(values) if key.startswith(("avg#", "any#")) else 1) for values in ranks.values()]
    return sum(totals) / len(totals)


def _describe(file: Path, reader: CaliperStreamReader) -> tuple[str, dict[str, str]]:
    """The benchmark's name and its metadata."""
    found = {key: str(value) for key, value in reader.globals.items()}
    program, *arguments = found.pop("cmdline", "").strip("[]").split(",")
    # Folders and profile names differ from run to run; the names of input files do not.
    kept = [metadata.basename(word) for word in arguments if "/" not in word or "." in metadata.basename(word)]
    if words := [word for word in kept if ".cali" not in word]:
        found["cmdline"] = " ".join(words)
    program = found.get("executable") or found.get("executablepath") or program
    stem = re.sub(r"^\d{6}-\d+_\d+_\w+$|\d+", "", file.stem).strip("-_. ")
    return metadata.basename(program) or stem or "profile", found
