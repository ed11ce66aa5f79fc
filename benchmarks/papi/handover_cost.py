"""Measure what it costs to hand over a build: python handover_cost.py BUILT_PROJECT... [--files GLOB]

In Actions the archive is packed, zipped as it is sent, unzipped as it arrives, and unpacked. This times all but the
network, whose cost it works out from the zipped size.
"""

import argparse
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from ci_gen.runtime.job import handover

FILES = [
    *("src/ctests", "src/ftests", "src/validation_tests", "src/components"),
    *("src/utils/papi_component_avail", "src/lib*.so*", "src/sde_lib", "src/libpfm4/lib/*.so*"),
]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(root: Path, files: list[str], scratch: Path) -> dict[str, float]:
    archive, zipped, target = scratch / "build.tar", scratch / "artifact.zip", scratch / "workspace"

    def compress() -> None:
        with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, compresslevel=6) as artifact:  # the action's default
            artifact.write(archive, archive.name)

    def expand() -> None:
        with zipfile.ZipFile(zipped) as artifact:
            artifact.extractall(scratch)

    target.mkdir()
    sending = {
        "pack": seconds(lambda: handover.pack(str(root), {"files": files, "relocatable": True}, str(archive))),
        "zip": seconds(compress),
    }
    sizes = {"tar MB": archive.stat().st_size / 1e6, "zip MB": zipped.stat().st_size / 1e6}
    archive.unlink()
    receiving = {"unzip": seconds(expand), "unpack": seconds(lambda: handover.unpack(str(target), str(archive)))}
    return sizes | sending | receiving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path)
    parser.add_argument("--files", action="append", help="what to hand over (what PAPI's test drivers use)")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many runs counts (3)")
    parser.add_argument("--mbit", type=float, default=1000, help="the network's speed in Mbit/s (1000)")
    parser.add_argument("--latency", type=float, default=1, help="seconds that each transfer takes anyway (1)")
    args = parser.parse_args()
    for build in args.builds:
        runs = []
        for _ in range(args.runs):
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(measure(build.resolve(), args.files or FILES, Path(scratch).resolve()))
        row = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        row["transfer"] = row["zip MB"] * 8 / args.mbit
        row["send"] = row["pack"] + args.latency + max(row["zip"], row["transfer"])
        row["receive"] = args.latency + max(row["transfer"], row["unzip"]) + row["unpack"]
        print(f"{build.name}:", ", ".join(f"{key} {value:.1f}" for key, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
