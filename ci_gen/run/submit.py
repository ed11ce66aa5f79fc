"""A workflow's step on a login node: submit the one job, and stand in for it towards the runner."""

import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ci_gen.run import tree
from ci_gen.run.cluster import Cluster, Options
from ci_gen.run.driver import Driver, Work
from ci_gen.run.journal import Journal
from ci_gen.run.progress import Progress
from ci_gen.run.signals import Signals
from ci_gen.run.source import Generated, write_home
from ci_gen.run.workspace import open_workspace
from ci_gen.runtime.core import actions
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import HOME, digest_of
from ci_gen.runtime.core.record import Record
from ci_gen.runtime.core.saved_plan import BRIEF_NAME
from ci_gen.runtime.job import progress, workflow
from ci_gen.runtime.job.carried import FILES
from ci_gen.runtime.job.launch import exit_status
from ci_gen.runtime.job.lookup import find_jobs
from ci_gen.runtime.job.record import fresh_folder, new_record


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
    def ended(self, record: Record) -> None:
        """The job says so itself."""


def run(root: Path, words: list[str], handover: Path | None, steps: str, forward: list[str]) -> int:
    """`words` and `steps` are as for `ci-job`. It runs from the generated files, as they are in the checkout."""
    if not words:
        raise UserError("--leg takes a job's id, or a suite and its cell")
    job = find_jobs(str(root / HOME), words[0], words[1:])[-1]
    host = job.definition.host
    if not host.scheduler:
        raise UserError(f"the host {host.name} names no `scheduler`; use --backend in place of --leg")
    temporary = Path(os.environ.get("RUNNER_TEMP") or tempfile.mkdtemp())
    signals, relay = Signals(), _Relay()
    signals.catch(hang_up=True)
    with open_workspace(temporary / workflow.RESULTS) as space:
        tree.remove(space.work)
        folder = fresh_folder(str(space.results), job.id)
        workflow.announce(job)
        source = Generated(root)
        write_home(space.home, source, {job.definition.suite: source.definitions(job.definition.suite)})
        with suppress(FileNotFoundError):
            shutil.copyfile(temporary / workflow.PLAN / BRIEF_NAME, space.brief)
        workflow_run = [os.environ.get(name) for name in ("GITHUB_REPOSITORY", "GITHUB_RUN_ID")]
        options = Options(
            handover=handover.resolve() if handover else space.handover,
            relay=relay,
            in_place=root,
            meeting=f"ci-{digest_of(workflow_run)}",
            steps=steps,
            runner_files=FILES,
        )
        cluster = Cluster(
            space, Journal(backend=host.scheduler, prefix="", forward=forward), os.environ, signals, options
        )
        try:
            work = Work([job], refused=cluster.refusals([job]))
            cluster.open(root)
            cluster.journal.save(space)
            progress.say(f"Submitting {job.id} to {cluster.scheduler.title} as {cluster.journal.name}")
            Driver(work, cluster, space, _Quiet([job], space)).run(signals)
            relay.close()
            record = space.record(job.id) or new_record(job)
            _report(record, folder, cluster)
            cluster.close()
        except BaseException:
            cluster.abort()  # no later step would take the job up
            raise
        finally:
            tree.remove(space.work)
    if record.cause != "paused":
        workflow.announce_end(job, record, folder)
    return exit_status(record)


def _report(record: Record, folder: str, cluster: Cluster) -> None:
    """Pass on what the job wrote for the runner, and give the verdict if the job's own is not the last word."""
    task = cluster.batches.tasks.get(record.id)
    stands = task and task.record and (task.record.state, task.record.cause) == (record.state, record.cause)
    for name in FILES:
        if task and (task.out / name).exists() and (stands or name != "GITHUB_STEP_SUMMARY"):
            lines = (task.out / name).read_text(errors="replace").removesuffix("\n").split("\n")
            actions.append(name, "\n".join(line for line in lines if not line.startswith(("CI_GEN_", "CI_PYTHON="))))
    if not stands:
        progress.job_ended(record, folder)
