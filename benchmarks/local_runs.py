"""Time `ci-run` on a repository of 40,000 files, beside `ci-select` and `git worktree add`. Prints a table.

python benchmarks/local_runs.py [--files N] [--rounds N] [--keep DIR]
"""

import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import inputs
from inputs import BIN

PROJECT = 'ignore: ["**.md"]\nhosts: {cpu: {labels: [self-hosted, cpu]}}\n'


def repository(root: Path, files: int, components: int) -> Path:
    """On a branch that has changed only a document, so that the plan is empty."""
    rng = random.Random(0)
    specs = {"component_specs/_project.yml": PROJECT}
    for n in range(components):
        spec = {"host": "cpu", "paths": inputs.patterns(n), "steps": [{"run": "true"}]}
        specs[f"component_specs/c{n}.yml"] = json.dumps(spec)
    subprocess.run([BIN / "ci-gen"], cwd=inputs.write(root, specs), check=True, capture_output=True)
    names = (f"src/components/c{n % components}/d{n // 20_000}/f{n}.c" for n in range(files))
    inputs.repository(root, {name: rng.randbytes(rng.randrange(100, 2000)).hex() for name in names})
    inputs.git(root, "repack", "-adq")
    inputs.git(root, "checkout", "-q", "-b", "work")
    time.sleep(1)  # git reads again the files that are as new as its index
    inputs.git(inputs.write(root, {"README.md": "new"}), "status")
    return root


def seconds(argv: list[str | Path], root: Path) -> tuple[float, float]:
    """On the clock, and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(argv, cwd=root, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(root: Path, rounds: int) -> dict[str, tuple[float, float]]:
    """Medians, with the commands in turns."""
    results, tree = root.with_suffix(".results"), root.with_suffix(".tree")
    ci_run: list[str | Path] = [BIN / "ci-run", "--results", results]
    commands: dict[str, list[str | Path]] = {
        "ci-select": [BIN / "ci-select"],
        "ci-run -n c0": [*ci_run, "-n", "c0"],
        "ci-run, empty plan": ci_run,
        "git worktree add": ["git", "worktree", "add", "--detach", tree],
        "ci-run c0": [*ci_run, "c0"],
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, argv in commands.items():
            times[name].append(seconds(argv, root))
        shutil.rmtree(tree)
        inputs.git(root, "worktree", "prune")
        while any(results.glob(".ci-run/trash-*")):  # ci-run removes its copy in the background
            time.sleep(0.1)
    return {name: (median(wall for wall, _ in own), median(cpu for _, cpu in own)) for name, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=40_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the repositories here, or use those that are")
    args = parser.parse_args()
    peers = {"ci-run -n c0": "ci-select", "ci-run, empty plan": "ci-select", "ci-run c0": "git worktree add"}
    print("| components | command | seconds | CPU seconds | times its peer | by CPU |\n|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"XDG_CACHE_HOME": scratch, "XDG_CONFIG_HOME": scratch}
        for components in (20, 1000):
            root = (args.keep or Path(scratch)).absolute() / str(components)
            times = measure(root if root.exists() else repository(root, args.files, components), args.rounds)
            for name, (wall, cpu) in times.items():
                peer = times[peers.get(name, name)]
                ratios = f"{wall / peer[0]:.2f} | {cpu / peer[1]:.2f}" if name in peers else " | "
                print(f"| {components:,} | `{name}` | {wall:.3f} | {cpu:.3f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
