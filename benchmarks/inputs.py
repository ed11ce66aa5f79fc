"""Seeded projects and result files of any size, for run.py."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

BIN = Path(sys.executable).parent
PROJECT = """\
ignore: ["**.md"]
hosts: {cpu: {labels: [self-hosted, cpu]}, gpu: {labels: [self-hosted, gpu]}}
templates:
  component:
    matrix:
      debug: {yes: --with-debug=yes, no: --with-debug=no}
      shlib: {with: --with-shlib-tools, without: ""}
    steps:
      - {name: configure, run: "true"}
      - {name: build, run: "true"}
      - {name: test, run: echo PASSED, results: {passed: PASSED, failed: FAILED}}
"""
WORKFLOW = """\
name: {name}
on:
  pull_request:
    paths: ["src/components/{name}/**"]
jobs:
  test:
    runs-on: [self-hosted, cpu]
    strategy:
      matrix: {{debug: ["yes", "no"], shlib: [with, without]}}
    steps:
      - uses: actions/checkout@v4
      - run: ./ci.sh {name} ${{{{ matrix.debug }}}} ${{{{ matrix.shlib }}}}
"""


def git(root: Path, *args: str, given: str | None = None) -> str:
    who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
    done = subprocess.run(["git", *who, *args], cwd=root, input=given, text=True, capture_output=True, check=True)
    return done.stdout.strip()


def write(root: Path, files: dict[str, str]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def patterns(number: int) -> list[str]:
    """A folder, a glob, and for every fifth component one that may match anywhere."""
    return [f"src/components/c{number}/**", f"cmake/c{number}-*.cmake", *[f"**/c{number}_*.h"] * (number % 5 == 0)]


def sources(components: int) -> dict[str, str]:
    names = ("src/components/c{0}/main.c", "src/components/c{0}/c{0}_api.h", "cmake/c{0}-find.cmake")
    return {name.format(n): "" for n in range(components) for name in names} | {"CMakeLists.txt": "project(p C)\n"}


def repository(root: Path, files: dict[str, str]) -> Path:
    git(write(root, files), "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "start")
    return root


def project(root: Path, components: int) -> Path:
    specs = {"component_specs/_project.yml": PROJECT}
    for n in range(components):
        host = "gpu" if n % 3 == 2 else "cpu"
        specs[f"component_specs/c{n}.yml"] = f"extends: component\nhost: {host}\npaths: {json.dumps(patterns(n))}\n"
    subprocess.run([BIN / "ci-gen"], cwd=write(root, specs), check=True, stdout=subprocess.DEVNULL)
    return repository(root, sources(components))


def package(root: Path, modules: int, commits: int) -> Path:
    """A Python package with ten tests a module, and a history of edits to one module each."""
    step = {"tests": {"pytest": "tests", "affected": True}}
    files = {"component_specs/_project.yml": PROJECT, "pytest.ini": "[pytest]\npythonpath = .\n"}
    files["component_specs/lib.yml"] = json.dumps({"paths": "**", "host": "cpu", "steps": step})
    files["lib/__init__.py"] = "".join(f"from .m{n} import value as value{n}\n" for n in range(modules))
    for n in range(modules):
        cases = "".join(f"def test_{case}():\n    assert value{n}()\n" for case in range(10))
        files[f"lib/m{n}.py"] = "def value():\n    return 1\n"
        files[f"tests/test_m{n}.py"] = f"from lib import value{n}\n{cases}"
    subprocess.run([BIN / "ci-gen"], cwd=write(root, files), check=True, capture_output=True)
    repository(root, {})
    for n in range(commits):
        git(
            write(root, {f"lib/m{n % modules}.py": f"def value():\n    return {n + 2}\n"}),
            "commit",
            "-qam",
            f"Edit (#{n + 1})",
        )
    return root


def hand_written(root: Path, components: int) -> Path:
    workflows = {f".github/workflows/c{n}.yml": WORKFLOW.format(name=f"c{n}") for n in range(components)}
    return repository(root, sources(components) | workflows)


def changed(components: int, files: int, seed: int = 0) -> list[str]:
    rng = random.Random(seed)
    return [f"src/components/c{rng.randrange(components)}/part{n % 7}/file{seed}-{n}.c" for n in range(files)]


def commits(root: Path, branch: str, changes: list[list[str]]) -> str:
    """Put a commit for each list of paths on a branch from main, and return the last."""
    script = ["blob\nmark :1\ndata 2\nx\n", f"reset refs/heads/{branch}\nfrom refs/heads/main^0"]
    for paths in changes:
        script.append(f"commit refs/heads/{branch}\ncommitter b <b@example.invalid> 1700000000 +0000\ndata 0")
        script += [f"M 644 :1 {path}" for path in paths]
    git(root, "fast-import", "--quiet", "--force", given="\n".join(script) + "\n")
    return git(root, "rev-parse", branch)


def records(root: Path, jobs: int) -> Path:
    rng, files = random.Random(0), {}
    for n in range(jobs):
        state = "failed" if rng.random() < 0.05 else "passed"
        steps = [{"name": name, "state": "passed", "seconds": 1.0} for name in ("configure", "build")]
        steps.append({"name": "test", "state": state, "tail": "a line of output\n" * 40 * (state == "failed")})
        job = {
            "id": f"c{n // 4}:n={n % 4}",
            "component": f"c{n // 4}",
            "suite": f"c{n // 4}",
            "matrix": {"n": f"{n % 4}"},
        }
        files[f"{n}/record.json"] = json.dumps(job | {"version": 1, "state": state, "steps": steps})
    return write(root, files)


def workflow_run(root: Path, jobs: int) -> Path:
    def stamp(seconds: int) -> str:
        return datetime.fromtimestamp(1_700_000_000 + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    rng, free, listing = random.Random(0), [0] * max(4, jobs // 20), []
    for n in range(jobs):
        runner = rng.randrange(len(free))
        start, free[runner] = free[runner], free[runner] + rng.randint(30, 900)
        times = {"created_at": stamp(0), "started_at": stamp(start), "completed_at": stamp(free[runner])}
        where = {"runner_name": f"r{runner}", "runner_group_name": "Default", "labels": [f"pool{runner % 4}"]}
        listing.append({"id": n, "name": f"j{n}", "status": "completed", "conclusion": "success", **times, **where})
    return write(root, {"jobs.json": json.dumps({"total_count": jobs, "jobs": listing})}) / "jobs.json"


def benchmark_runs(root: Path, regions: int) -> Path:
    rng, files = random.Random(0), {}
    for name in (f"{side}/{run}.json" for side in ("baseline", "current") for run in range(5)):
        rows = [
            {"name": f"BM_{n}", "run_type": "iteration", "time_unit": "ns", "real_time": time, "cpu_time": time}
            for n in range(regions)
            for time in [(n + 1) * rng.uniform(1, 1.02)]
        ]
        files[name] = json.dumps({"context": {}, "benchmarks": rows})
    return write(root, files)
