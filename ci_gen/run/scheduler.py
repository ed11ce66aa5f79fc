"""What the cluster back end needs of a batch scheduler, and how it calls the scheduler's tools."""

import contextlib
import math
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ci_gen.run.backend import Phase
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import JobState
from ci_gen.runtime.job.definition import Definition

MARGIN_MINUTES = 2  # on top of a job's own limit, so that the runtime stops it first and leaves a record
TOOL_S = 120
_GPU_OPTION = re.compile(r"(?<!\S)(--(gres|tres-per-task)[= ]\S*(gpu|mps|shard)|--gpus|-G|(?i:request_?gpus))")


@dataclass(frozen=True)
class Demand:
    """What a job asks of the scheduler. Jobs that ask the same are submitted together."""

    gpus: int
    cpus: int | None
    memory_mb: int | None
    nodes: int | None
    minutes: int
    placement: tuple[tuple[str, str], ...]
    options: tuple[str, ...]

    @property
    def wants_gpus(self) -> bool:
        return bool(self.gpus) or any(map(_GPU_OPTION.search, self.options))

    @classmethod
    def of(cls, definition: Definition, scheduler: str) -> "Demand":
        resources, host = definition.resources, definition.host
        # One list serves both schedulers: only sbatch's options start with a dash.
        for_slurm = scheduler == "slurm"
        return cls(
            gpus=max(resources.gpus, host.requires.gpus),
            cpus=resources.cpus,
            memory_mb=resources.memory_mb,
            nodes=resources.nodes,
            minutes=math.ceil(definition.timeout_minutes),
            placement=tuple(host.placement.get(scheduler, {}).items()),
            options=tuple(line for line in definition.scheduler_options if line.lstrip().startswith("-") == for_slurm),
        )


@dataclass(frozen=True)
class Seen:
    """What the scheduler says of one job."""

    phase: Phase
    id: str = ""
    node: str = ""
    state: JobState | None = None  # a verdict that overrides the record's; a job that has not ended is then removed
    reason: str = ""  # for that verdict, for the wait, or for how it exited
    failed: bool = False  # its script did not exit with 0


class ToolFailed(Exception):
    """A tool gave an error, or no answer. It may still have had its effect."""


class TooMany(Exception):
    """The scheduler takes no batch of this size now."""


class Scheduler(Protocol):
    title: str
    shares_files: bool  # its nodes see the results folder, and all its login nodes see one queue

    def refusal(self, demand: Demand) -> str:
        """Why no such job can ever be placed; empty if one can."""

    def submit(self, demand: Demand, batch: Path, size: int) -> None:
        """Submit a job for each of the folders 0 to `size` - 1 in `batch`, all or none."""

    def query(self) -> dict[tuple[str, int], Seen]:
        """This run's jobs that the scheduler still lists, by the names of their batch and their folder."""

    def last_word(self, folder: Path) -> Seen:
        """How a job ended that is no longer listed, from what the scheduler wrote in its folder."""

    def remove(self, ids: Sequence[str] = ()) -> None:
        """Remove these jobs, or all of this run's."""


class Tools:
    """Runs a scheduler's commands, without letting one that hangs hold up a cancellation."""

    def __init__(self, env: Mapping[str, str], interrupted: Callable[[], bool]) -> None:
        self.env, self.interrupted = dict(env), interrupted
        self.deadline = math.inf

    def run(self, *argv: str | Path, cwd: Path | None = None, given: str | None = None, both: bool = False) -> str:
        """The command's output, with its standard error if `both`."""
        pipe, end = subprocess.PIPE, min(self.deadline, time.monotonic() + TOOL_S)
        try:
            # In a session of its own, where Ctrl-C cannot stop a submission halfway.
            tool = subprocess.Popen(
                argv, cwd=cwd, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except FileNotFoundError:
            raise UserError(f"{argv[0]} is not on PATH; run this on the cluster's login node") from None
        data = None if given is None else given.encode()
        with tool:
            while time.monotonic() < end:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    out, errors = (text.decode(errors="replace") for text in tool.communicate(data, 0.1))
                    if tool.returncode:
                        raise ToolFailed(" ".join((errors or out).split())[-500:] or f"{argv[0]} failed")
                    return out + errors if both else out
                data = None
                if self.interrupted() and self.deadline == math.inf:
                    end = min(end, time.monotonic() + 1)
            tool.kill()
        raise ToolFailed(f"{argv[0]} gave no answer in time")


def tail(path: Path) -> str:
    """The end of a log; empty if there is none."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - 8192))
        return file.read().decode(errors="replace")
    return ""
