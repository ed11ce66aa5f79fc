"""Print what the spec sets save on PAPI's 399 pull requests: python savings.py [DATA_FOLDER] [--clone PAPI]

Jobs and misses are counted by `ci-select replay`. Times are modelled, from times.yml.
"""

import argparse
import datetime
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from facts import Facts
from ruamel.yaml import YAML

HERE = Path(__file__).resolve().parent
SCARCE = ("nvidia", "nvidia-intel", "amd", "intel-gpu", "infiniband")
BUILDS_S = (22, 35)  # the quickest and the slowest build; times.yml has the middle

Edit = tuple[str, Callable[[dict], object]]  # a spec, and what to change in it
SPLIT: Edit = ("_project", lambda spec: spec["templates"]["hardware"].update(split={"host": "cpu"}))
NO_COVERS: Edit = ("framework", lambda spec: [suite.pop("covers") for suite in spec["suites"].values()])
NO_REUSE: Edit = ("_project", lambda spec: spec.update(reuse=False))
WITH_CAT: Edit = ("cat", lambda spec: spec.update({"depends-on": "framework"}))


def replay(data: Path, name: str, *edits: Edit, clone: Path | None = None, **seconds: float) -> dict:
    """Replay a copy of a spec set, with edits and other times for steps.

    Only a clone tells what the pushes after the merges would reuse. Without one, only pull requests count.
    """
    with tempfile.TemporaryDirectory() as scratch:
        specs, yaml = shutil.copytree(HERE / name / "component_specs", Path(scratch, "component_specs")), YAML()
        for stem, edit in edits:
            spec = yaml.load(specs / f"{stem}.yml")
            edit(spec)
            yaml.dump(spec, specs / f"{stem}.yml")
        command = [Path(sys.executable).with_name("ci-select"), "-C", clone or scratch, "replay", "--format", "json"]
        command += ["--specs", scratch, "--times", HERE / "times.yml"]
        if clone:
            command += ["--by", "pull-request", "-n", str(len(requests := Facts.read(data).pull_requests))]
            command += [requests[-1]["merge"]]
        else:
            command += ["--event", "pull_request", "--changes", data / "pull-requests.jsonl"]
        if seconds:
            times = Path(scratch, "component_specs", "times.json")
            times.write_text(json.dumps({"times": [{"step": step, "seconds": s} for step, s in seconds.items()]}))
            command += ["--times", times]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def total(hosts: dict, key: str = "seconds", scarce: bool = True) -> float:
    return sum(cost[key] for host, cost in hosts.items() if (host in SCARCE) == scarce)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=HERE.parents[2] / "shared/data/papi")
    parser.add_argument("--clone", type=Path, help="a clone of PAPI, to count the pushes after the merges too")
    args = parser.parse_args()
    data, clone = args.data.resolve(), args.clone and args.clone.resolve()
    if not (data / "pull-requests.jsonl").is_file():
        parser.error(f"{data} holds no pull-requests.jsonl; name the folder of the PAPI data set")
    facts = Facts.read(data)
    rows: dict[str, tuple] = {
        "hand-written": ("hand-written",),
        "path rules alone": ("complete", NO_COVERS),
        "complete": ("complete",),
        "complete, split builds": ("complete", SPLIT),
        "lean": ("lean",),
        "lean, split builds": ("lean", SPLIT),
        "complete, CAT on core changes": ("complete", WITH_CAT),
    }
    if clone:
        rows["complete, reuse off"] = ("complete", NO_REUSE)
    counted = "with the pushes after their merges" if clone else "without the pushes after their merges"
    print(f"{len(facts.pull_requests)} pull requests, {counted}.")
    print("Hours are modelled, and the range is over the length of a build. Scarce means GPU and InfiniBand hosts.\n")
    print(f"{'':30}{'jobs':>6}{'misses':>8}{'scarce jobs':>13}{'scarce h':>10}{'less by':>9}{'range':>16}{'CPU h':>7}")
    results, before = {}, []
    for title, specs in rows.items():
        results[title] = result = replay(data, *specs, clone=clone)
        ends = [replay(data, *specs, clone=clone, build=seconds) for seconds in BUILDS_S]
        seconds = [total(side["hosts"]) for side in (result, *ends)]
        before = before or seconds
        middle, *extremes = (old / new for old, new in zip(before, seconds, strict=True))
        counts = f"{result['jobs']:6,}{len(facts.misses(result)):8}{total(result['hosts'], 'jobs'):13,}"
        ratios = f"{middle:8.2f}x{min(extremes):6.2f}x to {max(extremes):.2f}x"
        print(f"{title:30}{counts}{seconds[0] / 3600:10.1f}{ratios}{total(result['hosts'], scarce=False) / 3600:7.1f}")

    print("\nPull requests alone")
    for title in ("complete", "complete, split builds", "lean", "lean, split builds") if clone else ():
        alone = replay(data, *rows[title])["hosts"]
        ratio = total(results[title]["hosts"], "jobs") / total(alone, "jobs")
        print(f"  {title}: less by {before[0] / total(alone):.2f}x; pushes make it {ratio:.3f}x the scarce jobs")
    for overhead in (0, 30):
        old, new = (replay(data, *rows[row], overhead=overhead) for row in ("hand-written", "complete, split builds"))
        ratio = total(old["hosts"]) / total(new["hosts"])
        print(f"  complete, split builds, with {overhead} s to start a job: less by {ratio:.2f}x")

    first, last = (datetime.date.fromisoformat(facts.pull_requests[at]["date"]) for at in (0, -1))
    weeks = (last - first).days / 7
    print(f"\nA scheduled full run (neither set has one; the pull requests span {weeks:.0f} weeks)")
    for title in ("complete", "complete, split builds"):
        run = results[title]["full_run"]
        jobs, hours = sum(cost["jobs"] for cost in run.values()), total(run) / 3600
        print(f"  {title}: {jobs} jobs, {hours * 60:.0f} scarce min; weekly, it adds {hours * weeks:.0f} scarce h")


if __name__ == "__main__":
    main()
