"""Run a benchmark step beside its reference, in turns on this host, and have `ci-report bench` compare them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..core.actions import append, in_actions
from ..core.cells import Cell, flatten
from ..core.console import UserError
from ..core.git import SUBMODULE, Git, Unknown
from ..core.remote import Remote
from . import carried
from .definition import Benchmark
from .shell import Shell
from .step import StepRun

PROGRAM = "ci-report"


class Reference(NamedTuple):
    """Where the other side is built and run."""

    root: str
    temporary: str
    cell: Cell
    earlier: carried.Carried

    def shell(self, like: Shell) -> Shell:
        own = like._replace(root=self.root, cell=self.cell, carried=self.earlier)
        return own.adding({"GITHUB_WORKSPACE": self.root, "RUNNER_TEMP": self.temporary})


def reference(benchmark: Benchmark, shell: Shell, folder: str, base: str) -> Reference | None:
    """A tree of its own for the other revision or cell. Call it before any step has built in the project."""
    if benchmark.folder:
        return None
    git, cell, temporary = Git(shell.root), shell.cell, _own_temporary(f"{folder}-temp")
    if benchmark.cell:
        _copy_sources(git, folder)
        cell = {**flatten(cell), **benchmark.cell}
    else:
        base = base or os.environ.get("GITHUB_BASE_REF") or shell.definition.default_branch
        try:
            _export(git, folder, lambda remote: _resolve(git, remote, benchmark.revision, base))
            folder = os.path.normpath(os.path.join(folder, git.prefix()))
        except Unknown as error:
            raise UserError(f"the benchmark's reference, {benchmark.revision}, cannot be had: {error}") from None
    return Reference(folder, temporary, cell, shell.carried)


def _own_temporary(folder: str) -> str:
    """A $RUNNER_TEMP in which the reference installs over nothing of the change's, with what actions left there."""
    os.mkdir(folder)
    shared = os.environ.get("RUNNER_TEMP") if in_actions() else None
    for entry in os.scandir(shared) if shared else ():
        os.symlink(entry.path, os.path.join(folder, entry.name))
    return folder


def _copy_sources(git: Git, folder: str) -> None:
    """Without what an earlier build made, which an incremental build would keep. In Actions that is all untracked."""
    ignored = () if in_actions() else ("--ignored", "--exclude-standard")
    try:
        names = git.names("ls-files", "-z", "--others", "--directory", *ignored)
    except Unknown:
        names = []
    built = {os.path.join(git.folder, name.rstrip("/")) for name in names}

    def made(parent: str, inside: list[str]) -> list[str]:
        return [name for name in inside if os.path.join(parent, name) in built]

    shutil.copytree(git.folder, folder, symlinks=True, ignore=made)


def _export(git: Git, folder: str, resolve: Callable[[Remote], str]) -> None:
    """Check a commit out into the folder, with those of its submodules that the checkout has too."""
    remote = Remote(git)
    try:
        commit = resolve(remote)
        os.makedirs(folder, exist_ok=True)
        remote.git.run("--work-tree", folder, "read-tree", "--reset", "-u", commit)
        entries = [entry.split("\t", 1) for entry in remote.git.names("ls-tree", "-rz", "--full-tree", commit)]
    finally:
        remote.close()
    top = os.path.join(git.folder, "../" * git.prefix().count("/"))
    for about, name in entries:
        if about.startswith(SUBMODULE) and os.path.exists(os.path.join(top, name, ".git")):
            _export(Git(os.path.join(top, name)), os.path.join(folder, name), partial(_fetched, about.split()[2]))


def _fetched(commit: str, remote: Remote) -> str:
    remote.get(commit)
    return commit


def _resolve(git: Git, remote: Remote, revision: str, base_name: str) -> str:
    head = git.commit("HEAD") or ""
    name = base_name if revision == "base" else revision
    local = None if in_actions() else git.commit(f"origin/{name}") or git.commit(name)
    commit = local or (name if len(name) == len(head) and name.isalnum() else remote.tip(name, tags=True))
    remote.get(commit)
    if revision != "base":
        return commit
    base = remote.merge_bases(head, commit)[0]
    if base == head and not git.uncommitted():  # on the branch itself, the change is its last commit
        base = next(iter(git.head()[1]), head)
        remote.get(base)
    return base


def run(step: StepRun, benchmark: Benchmark, shell: Shell, other: Reference | None) -> None:
    results = step.stem + ".bench"
    sides = [("current", shell)]
    if other:
        sides.insert(0, ("baseline", _build(step, other.shell(shell))))
    for number in range(1, benchmark.runs + 1):
        for name, side in sides if number % 2 else reversed(sides):  # neither always goes first
            if not step.passing:
                return
            folder = os.path.join(results, name, str(number))
            os.makedirs(folder)
            step.output.say(f"--- {name}, run {number} of {benchmark.runs}")
            step.run(side.adding({"CI_BENCH_DIR": folder}))
            if step.passing and not os.listdir(folder):
                step.fail([f"the {name} run wrote nothing to $CI_BENCH_DIR"])
    if step.passing:
        _compare(step, benchmark, shell, results)


def _build(step: StepRun, other: Shell) -> Shell:
    """Run the earlier steps, less the tests, in the reference's tree. What they set for later steps stays there."""
    for earlier in step.definition.steps[: step.definition.steps.index(step.step)]:
        if step.passing and earlier.runs_in(other.cell) and not (earlier.benchmark or earlier.results or earlier.tests):
            step.output.say(f"--- reference: {earlier.name}")
            files = carried.new_files(os.path.join(other.folder, "reference"))
            if step.execute(other.adding(files), other.call(f"step_{earlier.number}"), earlier).exit:
                step.fail([f"the reference failed in '{earlier.name}'"])
            other = other._replace(carried=carried.after(other.carried, carried.read_files(files), earlier.id))
    return other.adding(carried.new_files(os.path.join(other.folder, "reference")))


def _compare(step: StepRun, benchmark: Benchmark, shell: Shell, results: str) -> None:
    page, summary = step.stem + ".html", step.stem + ".md"
    baseline = os.path.expanduser(benchmark.folder or f"{results}/baseline")
    files = ["--baseline", baseline, "--current", f"{results}/current", "-o", page, "-o", summary]
    status = step.execute(shell, shell.call(PROGRAM, "bench", *files, *benchmark.options)).exit
    if status:
        step.fail(["the benchmarks do not match their reference" if status == 1 else "the results cannot be compared"])
    if os.path.exists(summary) and in_actions():
        with open(summary, encoding="utf-8") as file:
            append("GITHUB_STEP_SUMMARY", file.read())
