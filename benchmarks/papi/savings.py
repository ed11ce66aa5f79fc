"""Print what the spec sets save on PAPI's 399 pull requests: python savings.py [DATA_FOLDER]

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
GOALS = {"complete": 2, "lean": 3.5}

Edit = tuple[str, Callable[[dict], object]]  # a spec, and what to change in it
SPLIT: Edit = ("_project", lambda spec: spec["templates"]["hardware"].update(split={"host": "cpu"}))
NO_COVERS: Edit = ("framework", lambda spec: [suite.pop("covers") for suite in spec["suites"].values()])
WITH_CAT: Edit = ("cat", lambda spec: spec.update({"depends-on": "framework"}))


def replay(data: Path, name: str, *edits: Edit, build_s: float | None = None) -> dict:
    """Replay a copy of a spec set, with edits."""
    with tempfile.TemporaryDirectory() as scratch:
        specs, yaml = shutil.copytree(HERE / name / "component_specs", Path(scratch, "component_specs")), YAML()
        for stem, edit in edits:
            spec = yaml.load(specs / f"{stem}.yml")
            edit(spec)
            yaml.dump(spec, specs / f"{stem}.yml")
        command = [Path(sys.executable).with_name("ci-select"), "-C", scratch, "replay", "--format", "json"]
        command += ["--changes", data / "pull-requests.jsonl", "--times", HERE / "times.yml"]
        if build_s:
            yaml.dump({"times": [{"step": "build", "seconds": build_s}]}, Path(scratch, "build.yml"))
            command += ["--times", "build.yml"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def total(hosts: dict, key: str = "seconds", scarce: bool = True) -> float:
    return sum(cost[key] for host, cost in hosts.items() if (host in SCARCE) == scarce)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=HERE.parents[2] / "shared/data/papi")
    data = parser.parse_args().data.resolve()
    if not (data / "pull-requests.jsonl").is_file():
        parser.error(f"{data} holds no pull-requests.jsonl; name the folder of the PAPI data set")
    facts, old = Facts.read(data), replay(data, "hand-written")
    plain = {name: replay(data, name) for name in GOALS}
    split = {name: replay(data, name, SPLIT) for name in GOALS}
    groups = {
        "Before": {"hand-written": old},
        "Losing no test": {
            "path rules alone": replay(data, "complete", NO_COVERS),
            "complete": plain["complete"],
            "complete, split builds": split["complete"],
        },
        "Dropping cells": {"lean": plain["lean"], "lean, split builds": split["lean"]},
        "Testing more": {"complete, CAT on core changes": replay(data, "complete", WITH_CAT)},
    }
    before = total(old["hosts"])
    print(f"{len(facts.pull_requests)} pull requests. Hours are modelled; scarce means GPU and InfiniBand hosts.\n")
    print(f"{'':32}{'jobs':>6}{'misses':>8}{'scarce jobs':>13}{'scarce h':>10}{'less by':>9}{'CPU h':>7}")
    for title, rows in groups.items():
        print(title)
        for name, result in rows.items():
            hosts = result["hosts"]
            counts = f"{result['jobs']:6,}{len(facts.misses(result)):8}{total(hosts, 'jobs'):13,}"
            hours = f"{total(hosts) / 3600:10.1f}{before / total(hosts):8.2f}x{total(hosts, scarce=False) / 3600:7.1f}"
            print(f"  {name:30}{counts}{hours}")

    print("\nSplit builds")
    # A scarce host no longer builds, so the length of a build moves only the old time.
    extremes = [total(replay(data, "hand-written", build_s=seconds)["hosts"]) for seconds in (22, 35)]
    for name, goal in GOALS.items():
        hosts = split[name]["hosts"]
        added = total(hosts, scarce=False) - total(plain[name]["hosts"], scarce=False)
        slack = (before / goal - total(hosts)) / total(hosts, "jobs")
        low, high = (seconds / total(hosts) for seconds in extremes)
        print(f"  {name}: adds {added / 3600:.1f} CPU h; {low:.2f}x with 22 s builds, {high:.2f}x with 35 s builds;")
        print(f"    {goal:g}x leaves {slack:.1f} s to spare in each hand-over")

    first, last = (datetime.date.fromisoformat(facts.pull_requests[at]["date"]) for at in (0, -1))
    weeks = (last - first).days / 7
    print(f"\nA scheduled full run (neither set has one; the pull requests span {weeks:.0f} weeks)")
    for name, result in (("whole", plain["complete"]), ("split", split["complete"])):
        run = result["full_run"]
        jobs, hours = sum(cost["jobs"] for cost in run.values()), total(run) / 3600
        print(
            f"  {name}: {jobs} jobs, {hours * 60:.0f} scarce min, {total(run, scarce=False) / 60:.0f} CPU min;", end=""
        )
        print(f" weekly, it adds {hours * weeks:.0f} scarce h, and every four weeks {hours * weeks / 4:.0f}")


if __name__ == "__main__":
    main()
