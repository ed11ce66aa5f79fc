"""Run a benchmark step beside its reference, in turns on this host, and have `ci-report bench` compare them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from functools import partial

from ..core.actions import append, in_actions
from ..core.cells import flatten
from ..core.console import UserError
from ..core.git import SUBMODULE, Git, Unknown
from ..core.remote import Remote
from ..select.change import uncommitted
from ..select.plan import Job
from .step import Shell, StepRun

PROGRAM = "ci-report"


def reference(job: Job, number: int, shell: Shell, folder: str, default_branch: str) -> Shell | None:
    """A tree of its own for the other revision or cell. Call it before any step has built in the project."""
    spec = job.suite["steps"][number - 1]["benchmark"]
    if "folder" in spec:
        return None
    git = Git(shell.root)
    if "cell" in spec:
        _copy_sources(git, folder)
        shell = shell._replace(cell={**flatten(job.cell), **spec["cell"]})
    else:
        try:
            _export(git, folder, lambda remote: _resolve(git, remote, spec["revision"], default_branch))
            folder = os.path.normpath(os.path.join(folder, git.prefix()))
        except Unknown as error:
            raise UserError(f"the benchmark's reference, {spec['revision']}, cannot be had: {error}") from None
    return shell._replace(root=folder, env={**shell.env, "GITHUB_WORKSPACE": folder})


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


def _resolve(git: Git, remote: Remote, revision: str, default_branch: str) -> str:
    head = git.commit("HEAD") or ""
    name = (
        revision
        if revision != "base"
        else os.environ.get("CI_BASE") or os.environ.get("GITHUB_BASE_REF") or default_branch
    )
    local = None if in_actions() else git.commit(f"origin/{name}") or git.commit(name)
    commit = local or (name if len(name) == len(head) and name.isalnum() else remote.tip(name, tags=True))
    remote.get(commit)
    if revision != "base":
        return commit
    base = remote.merge_bases(head, commit)[0]
    if base == head and not uncommitted(git):  # on the branch itself, the change is its last commit
        base = next(iter(git.head()[1]), head)
        remote.get(base)
    return base


def run(step: StepRun, job: Job, shell: Shell, other: Shell | None, stem: str) -> None:
    spec, results = step.step["benchmark"], stem + ".bench"
    for number, earlier in enumerate(job.suite["steps"][: step.number - 1], 1):
        if (
            other
            and step.passing
            and "benchmark" not in earlier
            and "results" not in earlier
            and job.runs(earlier, other.cell)
        ):
            step.output.say(f"--- reference: {earlier['name']}")
            if step.execute(other, other.call(f"step_{number}")).exit:
                step.fail([f"the reference failed in '{earlier['name']}'"])
    sides = [("baseline", other), ("current", shell)] if other else [("current", shell)]
    for turn in range(1, spec["runs"] + 1):
        for name, side in sides if turn % 2 else reversed(sides):  # neither always goes first
            if not step.passing:
                return
            folder = os.path.join(results, name, str(turn))
            os.makedirs(folder)
            step.output.say(f"--- {name}, run {turn} of {spec['runs']}")
            step.run(side._replace(env={**side.env, "CI_BENCH_DIR": folder}))
            if step.passing and not os.listdir(folder):
                step.fail([f"the {name} run wrote nothing to $CI_BENCH_DIR"])
    if step.passing:
        baseline = os.path.expanduser(spec.get("folder") or f"{results}/baseline")
        files = ["--baseline", baseline, "--current", f"{results}/current", "-o", stem + ".html", "-o", stem + ".md"]
        status = step.execute(shell, shell.call(PROGRAM, "bench", *files, *spec["options"])).exit
        if status:
            step.fail(
                ["the benchmarks do not match their reference" if status == 1 else "the results cannot be compared"]
            )
        if os.path.exists(stem + ".md"):
            with open(stem + ".md", encoding="utf-8") as file:
                append("GITHUB_STEP_SUMMARY", file.read())
