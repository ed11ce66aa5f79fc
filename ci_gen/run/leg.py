"""A workflow's step on a login node: submit the one job, and stand in for it towards the runner."""

import os
import re
import sys
import tempfile
from pathlib import Path

from ci_gen.run import tree
from ci_gen.run.cluster import Cluster, Options
from ci_gen.run.driver import Driver
from ci_gen.run.journal import Journal
from ci_gen.run.progress import Progress
from ci_gen.run.signals import Signals
from ci_gen.run.workspace import open_workspace
from ci_gen.runtime.core import actions
from ci_gen.runtime.core import manifest as manifests
from ci_gen.runtime.core.console import FAILED, INTERRUPTED, OK, UserError
from ci_gen.runtime.core.manifest import Data
from ci_gen.runtime.job import launch, progress, record

RUNNER_FILES = ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH")


class _Relay:
    """Passes the job's output on, and closes the fold that a job which was cut off leaves open."""

    def __init__(self) -> None:
        self.resume, self.last = b"", b"\n"

    def __call__(self, line: bytes) -> None:
        if self.resume and line == self.resume:
            self.resume = b""
        elif not self.resume and (stop := re.fullmatch(rb"::stop-commands::(\w+)\n", line)):
            self.resume = b"::%s::\n" % stop[1]
        self.last = line
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()

    def close(self) -> None:
        if not self.last.endswith(b"\n"):
            self(b"\n")
        if self.resume:
            self(self.resume + b"::endgroup::\n")


class _Quiet(Progress):
    def ended(self, entry: Data) -> None:
        """The job says so itself."""


def run(root: Path, words: list[str], handover: Path | None, forward: list[str]) -> int:
    """`words` name the job as they do for `ci-job`. It runs from the generated files, as they are in the checkout."""
    manifest = manifests.read(str(root))
    if not words:
        raise UserError("--leg takes a job's id, or a suite and its cell")
    job = launch.find_job(manifest, words[0], words[1:])
    backend = manifest["project"]["hosts"][job.suite["host"]]["scheduler"]
    if not backend:
        raise UserError(f"the host {job.suite['host']} names no `scheduler`; use --backend in place of --leg")
    results = Path(os.environ.get("RUNNER_TEMP") or tempfile.mkdtemp(), "ci-jobs")
    signals, relay = Signals(), _Relay()
    signals.catch(hang_up=True)
    with open_workspace(results) as space:
        tree.remove(space.work)
        folder = record.fresh_folder(str(space.results), job)
        workflow_run = [os.environ.get(name) for name in ("GITHUB_REPOSITORY", "GITHUB_RUN_ID")]
        options = Options(
            handover=handover.resolve() if handover else space.handover,
            relay=relay,
            in_place=root,
            meeting=f"ci-{manifests.digest_of(workflow_run)}",
            runner_files=RUNNER_FILES,
        )
        journal = Journal(backend=backend, manifest=manifest, prefix="", forward=forward)
        cluster = Cluster(space, journal, os.environ, signals, options)
        try:
            refused = {job.suite["id"]: why} if (why := cluster.refusals([job]).get(job.id)) else {}
            cluster.open(root)
            journal.save(space)
            progress.say(f"Submitting {job.id} to {cluster.scheduler.title} as {journal.name}")
            Driver({job.id: []}, [job], cluster, space, _Quiet([job], space)).run(refused, signals)
            relay.close()
            entry = record.load(folder) or {}
            _report(entry, folder, cluster)
            cluster.close()
        except BaseException:
            cluster.abort()  # no later step would take the job up
            raise
        finally:
            tree.remove(space.work)
            # Last, since the job has written its node's paths to the same outputs.
            names = [job.id, "--locate", f"--results={results}", *([f"--handover={handover}"] if handover else [])]
            launch.launch(launch.parser().parse_args(names), str(root))
    return {"passed": OK, "cancelled": INTERRUPTED}.get(entry["state"], FAILED)


def _report(entry: Data, folder: str, cluster: Cluster) -> None:
    """Pass on what the job wrote for the runner, and give the verdict if the job's own is not the last word."""
    task = cluster.batches.tasks.get(entry["id"])
    own = task and task.entry
    stands = own and (own["state"], own["reason"]) == (entry["state"], entry["reason"])
    for name in RUNNER_FILES if task else ():
        if task and (task.out / name).exists() and (stands or name != "GITHUB_STEP_SUMMARY"):
            actions.append(name, (task.out / name).read_text(errors="replace").removesuffix("\n"))
    if not stands:
        progress.job_ended(entry, folder)
