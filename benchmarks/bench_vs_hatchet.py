"""Time `ci-report bench` against Hatchet on ten runs a side, as whole processes. Exits 1 below twice the speed.

python benchmarks/bench_vs_hatchet.py HATCHET_PYTHON DATA
"""

import argparse
import json
import math
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

GOAL = 2.0
# The least that Hatchet must do for the same table: read each file, average by path and subtract. It judges nothing.
HATCHET = """
import json, sys
from collections import defaultdict
from pathlib import Path
import hatchet

def means(folder):
    values = defaultdict(list)
    for file in sorted(Path(folder).glob("*.cali")):
        for node, value in hatchet.GraphFrame.from_caliperreader(str(file)).dataframe["time"].items():
            values["/".join(step.frame["name"] for step in node.path())].append(value)
    return {path: sum(runs) / len(runs) for path, runs in values.items()}

baseline, current = map(means, sys.argv[1:])
print(json.dumps({path: current[path] - baseline[path] for path in baseline}))
"""


def timed(command: list[str | Path]) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(f"{command[0]} printed no result:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has llnl-hatchet")
    parser.add_argument("data", type=Path, help="the folder that holds quartz-O3/ and quartz-clang/")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    baseline, current = args.data / "quartz-O3", args.data / "quartz-clang"
    report = Path(sys.executable).with_name("ci-report")
    ours: list[str | Path] = [report, "bench", "--baseline", baseline, "--current", current, "--format", "json"]
    theirs = [args.python, "-c", HATCHET, baseline, current]

    # This round also warms the caches.
    found = {"/".join(row["path"]): row["difference"] for row in json.loads(timed(ours)[1])["regions"]}
    expected = json.loads(timed(theirs)[1])
    if found.keys() != expected.keys() or not all(math.isclose(found[p], expected[p], abs_tol=1) for p in found):
        sys.exit("the two tools disagree")
    rounds = [(timed(ours)[0], timed(theirs)[0]) for _ in range(args.rounds)]
    mine, hatchet = map(median, zip(*rounds, strict=True))
    print(f"ci-report bench {mine:.2f} s, Hatchet {hatchet:.2f} s: {hatchet / mine:.1f}x (goal {GOAL:g}x)")
    return int(hatchet / mine < GOAL)


if __name__ == "__main__":
    sys.exit(main())
