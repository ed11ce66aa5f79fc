"""A submitted job's folder: what goes to the node, what comes back, and how the job ended.

BATCH/jobs.json   the ids of the batch's jobs, written before it is submitted
BATCH/sent        the scheduler has taken it
BATCH/N/in/       the job's settings for node.sh, and the build that it receives
BATCH/N/out/      its record's folder, and the build that it hands over
BATCH/N/log       its output
BATCH/N/verdict   the scheduler's verdict, which the scheduler itself soon forgets
"""

import json
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from ci_gen.run import tree
from ci_gen.run.scheduler import Seen, tail
from ci_gen.run.workspace import Workspace, write_json
from ci_gen.runtime.core import record as records
from ci_gen.runtime.core.cells import job_folder
from ci_gen.runtime.core.record import Record
from ci_gen.runtime.job.definition import Job
from ci_gen.runtime.job.run import archive_path

MAX_LINE = 1 << 16


class Task:
    def __init__(self, batch: Path, index: int) -> None:
        self.batch, self.key, self.folder = batch, (batch.name, index), batch / str(index)
        self.out = self.folder / "out"
        verdict = self.folder / "verdict"
        self.seen = Seen(**json.loads(verdict.read_bytes())) if verdict.exists() else Seen("queued")
        self.step = ""
        self.record: Record | None = None  # the record as the node left it
        self._read = 0

    def stage(self, job: Job, handover: Path, settings: Mapping[str, object]) -> None:
        inbox = self.folder / "in"
        inbox.mkdir(parents=True)
        if job.definition.receives:
            Path(archive_path(str(inbox), job)).symlink_to(archive_path(str(handover), job))
        settings = {**settings, "job": job.id, "handover": "in" if job.definition.receives else "out"}
        (inbox / "job").write_text(assignments(settings), errors="surrogateescape")

    def has_trace(self) -> bool:
        """Has the scheduler or the job written anything?"""
        return self.out.exists() or any(tail(self.folder / name) for name in ("log", "events"))

    def note(self, seen: Seen) -> None:
        """The first verdict stands: a job that was held did not end because we then removed it."""
        earlier = self.seen
        self.seen = replace(seen, node=seen.node or earlier.node)
        if earlier.state:
            self.seen = replace(self.seen, state=earlier.state, reason=earlier.reason)
        if self.seen != earlier and (self.seen.state or self.seen.phase == "ended"):
            write_json(self.folder / "verdict", asdict(self.seen))

    def new_lines(self, job: Job) -> Iterator[bytes]:
        if not (self.folder / "log").exists():
            return
        headings = {f"==> {step.name}\n".encode(): step.name for step in job.definition.steps}
        with (self.folder / "log").open("rb") as file:
            file.seek(self._read)
            while line := file.readline(MAX_LINE):
                if not line.endswith(b"\n") and len(line) < MAX_LINE and self.seen.phase != "ended":
                    return
                self._read += len(line)
                self.step = headings.get(line, self.step)
                yield line

    def collect(self, job: Job, space: Workspace, handover: Path) -> None:
        """Move what came back into place. Doing it again does no harm."""
        folder, target = self.out / job_folder(job.id), space.folder(job)
        if folder.exists():
            tree.remove(target)
            folder.rename(target)
        self.record = records.load(str(target))
        build = Path(archive_path(str(self.out), job))
        if build.exists():
            handover.mkdir(parents=True, exist_ok=True)
            shutil.move(build, archive_path(str(handover), job))
        if (self.out / "tree.tar").exists():
            tree.remove(space.tree(job))
            space.tree(job).mkdir()
            with (self.out / "tree.tar").open("rb") as archive:
                subprocess.run(["tar", "-xf", "-"], stdin=archive, cwd=space.tree(job))

    def keep_log(self, target: Path) -> None:
        """For a job whose own logs do not tell how it ended."""
        if tail(self.folder / "log"):
            with (self.folder / "log").open("rb") as log, (target / "scheduler.log").open("wb") as kept:
                kept.writelines(line for line in log if not line.startswith(b"::add-mask::"))  # those hold secrets


def assignments(values: Mapping[str, object]) -> str:
    """As bash, with a list as an array."""
    return "".join(
        f"{name}=({shlex.join(value)})\n" if isinstance(value, list) else f"{name}={shlex.quote(str(value))}\n"
        for name, value in values.items()
    )
