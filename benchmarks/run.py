"""Time every command as a whole process, on a usual input and a large one, beside its peer. Prints a table.

python benchmarks/run.py [GROUP...] [--paths-filter dist/index.js] [--hatchet PYTHON --caliper DATA]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median
from threading import Thread

import inputs
from bench_vs_hatchet import HATCHET
from inputs import BIN

BUDGET_S = 4  # for the rounds of one row, after at least three
MAX_ROUNDS = 31
# From a small process, because a child starts out with its parent's peak.
PEAK = """import os, sys
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
print(os.wait4(pid, 0)[2].ru_maxrss)"""


@dataclass(frozen=True)
class Command:
    argv: list[str | Path]
    cwd: Path
    env: dict[str, str] = field(default_factory=dict)
    status: int = 0
    before: Callable[[], object] = lambda: None

    def run(self, *wrapper: str, stdout: int = subprocess.DEVNULL) -> tuple[float, bytes]:
        self.before()
        start = time.perf_counter()
        done = subprocess.run(
            [*wrapper, *self.argv], cwd=self.cwd, env=os.environ | self.env, stdout=stdout, stderr=subprocess.PIPE
        )
        if not wrapper and done.returncode != self.status:
            sys.exit(f"{self.argv} ended with {done.returncode}:\n{done.stderr.decode()}")
        return time.perf_counter() - start, done.stdout

    def peak_mb(self) -> float:
        return int(self.run(sys.executable, "-ISc", PEAK, stdout=subprocess.PIPE)[1]) / 1024


Row = tuple[str, str, Command, tuple[str, Command] | None]


def select(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    for components, files in ((20, 6), (200, 60), (500, 20_000), (500, 100_000)):
        root = folder / str(components)
        if not root.exists():
            inputs.project(root, components)
        base, head = (
            inputs.git(root, "rev-parse", "main"),
            inputs.commits(root, "work", [inputs.changed(components, files)]),
        )
        merge = inputs.git(root, "commit-tree", "-p", base, "-p", head, "-m", "merge", "work^{tree}")
        inputs.git(root, "update-ref", "--no-deref", "HEAD", merge)  # neither tool reads the work tree's sources
        event = {
            "pull_request": {"number": 1, "base": {"ref": "main", "sha": base}, "head": {"ref": "work", "sha": head}}
        }
        filters = json.dumps({f"c{n}": inputs.patterns(n) for n in range(components)})
        inputs.write(folder, {"event": json.dumps(event), "filters": filters, "output": "", "summary": ""})
        env = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": f"{folder}/event"}
        env |= {"GITHUB_OUTPUT": f"{folder}/output", "GITHUB_STEP_SUMMARY": f"{folder}/summary"}
        env |= {"CI_PLAN_DIR": str(folder), "INPUT_FILTERS": f"{folder}/filters", "INPUT_TOKEN": ""}
        ours = Command([sys.executable, "-IS", ".github/ci-gen/ci-select"], root, env)  # it never caches bytecode
        peer = None
        if args.paths_filter and files <= 20_000:
            peer = "paths-filter", Command(["node", args.paths_filter.resolve()], root, env | {"HOME": str(folder)})
            _agree(ours, peer[1], folder)
        size = f"{components} components, {files:,} files"
        yield "generated `ci-select`", size, ours, peer
        yield "installed `ci-select`", size, Command([BIN / "ci-select"], root, env), peer
        with _api_without_runs() as url:
            asks = {"GITHUB_API_URL": url, "GITHUB_TOKEN": "t", "GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": "1"}
            yield "generated, with reuse", size, replace(ours, env=env | asks | {"GITHUB_SHA": merge}), peer
            if notes := json.loads((folder / "plan.json").read_text())["notes"]:
                sys.exit(f"the search for passes did not finish: {notes}")
        inputs.git(root, "symbolic-ref", "HEAD", "refs/heads/main")
        if files < 100:
            inputs.write(root, dict.fromkeys(inputs.changed(components, files), ""))
            yield "`ci-select`, local preview", size, Command([BIN / "ci-select"], root), None
            inputs.write(root, {"component_specs/_project.yml": inputs.PROJECT + "# edited\n"})
            yield "`ci-select`, specs edited", size, Command([BIN / "ci-select"], root), None


@contextmanager
def _api_without_runs() -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"workflow_runs": []}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _agree(ours: Command, peer: Command, folder: Path) -> None:
    peer.run()
    lines = (folder / "output").read_text().splitlines()
    theirs = json.loads(lines[max(n for n, line in enumerate(lines) if line.startswith("changes<<")) + 1])
    ours.run()
    if set(theirs) != {component["name"] for component in json.loads((folder / "plan.json").read_text())["components"]}:
        sys.exit("ci-select and paths-filter disagree")


def generate(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    for components in (40, 400, 1000):
        root, size = inputs.project(folder / str(components), components), f"{components:,} components"
        yield "`ci-gen`", size, Command([BIN / "ci-gen"], root, before=_remover(root / ".github")), None
        if components < 1000:
            yield "`ci-gen --check`", size, Command([BIN / "ci-gen", "--check"], root), None


def _remover(path: Path) -> Callable[[], None]:
    return lambda: shutil.rmtree(path, ignore_errors=True)


def adopt(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    for components, files, changes in ((20, 2000, 400), (200, 100_000, 4000)):
        old = inputs.hand_written(folder / f"old-{components}", components)
        for verb, noun in (("init", "folders"), ("import", "workflows")):
            command = Command([BIN / "ci-gen", verb], old, before=_remover(old / "component_specs"))
            yield f"`ci-gen {verb}`", f"{components} {noun}", command, None
        root = inputs.project(folder / str(components), components)
        inputs.commits(root, "past", [inputs.changed(components, 5, seed) for seed in range(changes)])
        replay = Command([BIN / "ci-select", "replay", "main..past"], root)
        yield "`ci-select replay`", f"{changes:,} commits, {components} components", replay, None
        inputs.write(root, dict.fromkeys(inputs.changed(components, files), '#include "main.h"\n'))
        inputs.git(root, "add", "-A")
        yield "`ci-gen audit`", f"{files:,} files", Command([BIN / "ci-gen", "audit"], root, status=1), None


def jobs(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    root, results = inputs.project(folder / "project", 20), ["--results", folder / "results"]
    launcher = [sys.executable, "-IS", ".github/ci-gen/ci-job"]
    yield "one job", "3 trivial steps", Command([*launcher, "c0", "debug=yes", "shlib=with", *results], root), None
    for number in (2, 20):
        names = [f"c{n}" for n in range(number)]
        yield "`ci-run -j2`", f"{number * 4} such jobs", Command([BIN / "ci-run", "-j2", *names, *results], root), None
    step = {"run": f"yes {'x' * 79} | head -c 1G || echo PASSED", "results": {"passed": "PASSED", "failed": "FAILED"}}
    inputs.write(root, {"component_specs/loud.yml": json.dumps({"host": "cpu", "manual": True, "steps": step})})
    Command([BIN / "ci-gen"], root).run()
    yield "one job", "1 GiB of output, with patterns", Command([*launcher, "loud", *results], root), None


def tests(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    """The last change breaks one module, and so fails its ten tests."""
    for modules in (20, 1000):
        root, size = inputs.package(folder / str(modules), modules, commits=50), f"{modules * 10:,} tests"
        results = folder / f"results-{modules}"
        env = {"XDG_CACHE_HOME": f"{folder}/cache", "XDG_CONFIG_HOME": f"{folder}/config"}
        run = Command([BIN / "ci-run", "--results", results], root, env, status=1)
        yield "`ci-select replay`, affected", f"50 commits, {size}", Command([BIN / "ci-select", "replay"], root), None
        inputs.write(root, {"lib/m0.py": "def value():\n    return 0\n"})
        yield "`ci-select --tests`", size, Command([BIN / "ci-select", "--tests"], root, env), None
        yield "`ci-run`, 10 affected", size, run, None
        yield "`ci-run --all`", size, replace(run, argv=[*run.argv, "--all"]), None
        yield "`ci-run --failed`, 10 failed", size, replace(run, argv=[*run.argv, "--failed"]), None
        accept = Command([BIN / "ci-gen", "accept", "--local", results], root, env, before=_remover(folder / "config"))
        yield "`ci-gen accept`", size, accept, None
        shutil.rmtree(folder / "config")


def passes(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    for components in (5, 100):
        root, results = inputs.project(folder / str(components), components), folder / f"results-{components}"
        inputs.write(root, {f"src/components/c{n}/main.c": "edited" for n in range(components)})
        Command([BIN / "ci-run", "-j2", "--results", results], root).run()
        preview = Command([BIN / "ci-select", "--passed", results], root)
        yield "`ci-select --passed`", f"{components * 4} records", preview, None
    for number in (100, 10_000):
        sent = {
            f"{path.parent.name}.json": path.read_text()
            for path in inputs.records(folder / f"r{number}", number).glob("*/*")
        }
        env = {"CI_RECORDS": str(inputs.write(folder / f"sent-{number}", sent)), "GITHUB_STEP_SUMMARY": os.devnull}
        gate = Command([sys.executable, "-IS", ".github/ci-gen/ci-gate"], root, env, status=1)
        yield "the gate, red", f"{number:,} records", gate, None


def report(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    def command(*words: str | Path, status: int = 0) -> Command:
        return Command([BIN / "ci-report", *words], folder, status=status)

    for number in (100, 10_000):
        results = command("results", inputs.records(folder / f"r{number}", number), "-o", "page.html", status=1)
        yield "`ci-report results`, with HTML", f"{number:,} records", results, None
        timeline = command("timeline", inputs.workflow_run(folder, number), "-o", "page.html")
        yield "`ci-report timeline`, with HTML", f"{number:,} jobs", timeline, None
    for regions in (100, 10_000):
        runs = inputs.benchmark_runs(folder / f"b{regions}", regions)
        bench = command("bench", "--baseline", runs / "baseline", "--current", runs / "current")
        yield "`ci-report bench`", f"{regions:,} regions, 5 runs a side", bench, None
    if args.hatchet and args.caliper:
        old, new = (args.caliper.resolve() / name for name in ("quartz-O3", "quartz-clang"))
        peer = "Hatchet", Command([args.hatchet.absolute(), "-c", HATCHET, old, new], folder)
        yield (
            "`ci-report bench`",
            "Caliper, 10 runs a side",
            command("bench", "--baseline", old, "--current", new, status=1),
            peer,
        )


def measure(*commands: Command) -> list[float]:
    """Median seconds of each, run in turns."""
    rounds: list[list[float]] = []
    while len(rounds) < 3 or (len(rounds) < MAX_ROUNDS and sum(map(sum, rounds)) < BUDGET_S):
        rounds.append([command.run()[0] for command in commands])
    return [median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    groups = {group.__name__: group for group in (select, generate, adopt, jobs, tests, passes, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(groups)} (all)")
    parser.add_argument("--paths-filter", type=Path, help="dorny/paths-filter's dist/index.js")
    parser.add_argument("--hatchet", type=Path, help="a Python that has llnl-hatchet")
    parser.add_argument("--caliper", type=Path, help="the folder that holds quartz-O3/ and quartz-clang/")
    args = parser.parse_args()
    print("| command | input | seconds | peak MB | peer |\n|---|---|--:|--:|---|")
    for name in args.groups or groups:
        with tempfile.TemporaryDirectory() as folder:
            for title, size, command, peer in groups[name](Path(folder), args):
                peak = command.peak_mb()  # which also warms the caches
                ours, *theirs = measure(command, *(peer[1:] if peer else ()))
                beside = f"{peer[0]} {theirs[0]:.2f} s: **{theirs[0] / ours:.1f}x**" if peer else ""
                print(f"| {title} | {size} | {ours:.3f} | {peak:.0f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
