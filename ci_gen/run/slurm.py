"""Slurm, through sbatch, squeue and scancel. A batch is a job array."""

import re
import shlex
import sys
from collections.abc import Sequence
from functools import cached_property
from operator import mul
from pathlib import Path

from ci_gen.run.scheduler import MARGIN_MINUTES, Demand, Seen, ToolFailed, Tools, TooMany, tail
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import JobState

_ENDINGS: dict[str, tuple[JobState, str]] = {
    "CANCELLED": ("cancelled", "it was cancelled from outside"),
    "REVOKED": ("cancelled", "Slurm moved it to another cluster"),
    "PREEMPTED": ("cancelled", "it was evicted for another job"),
    "TIMEOUT": ("timed-out", "it ran past Slurm's time limit"),
    "DEADLINE": ("timed-out", "it could not finish by its deadline"),
    "OUT_OF_MEMORY": ("failed", "it ran out of memory; raise the suite's `memory`"),
    "NODE_FAIL": ("failed", "its node was lost"),
    "BOOT_FAIL": ("failed", "its node did not boot"),
}
# What slurmstepd writes in a job's output, the most telling first.
_NOTICES = {
    "oom[-_]kill|Exceeded job memory limit": "OUT_OF_MEMORY",
    "CANCELLED AT .* DUE TO TIME LIMIT": "TIMEOUT",
    "CANCELLED AT .* DUE TO NODE FAILURE": "NODE_FAIL",
    "CANCELLED AT .* DUE TO PREEMPTION": "PREEMPTED",
    "CANCELLED AT": "CANCELLED",
}
# Not PartitionNodeLimit, which also stands for nodes that are down or drained.
_NEVER = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit|(Account|QOS)NotAllowed"
    r"|QOSMin\w+|(QOS|Assoc)Max\w*Per(Job|Node)\w*"
)
_TOO_MANY = re.compile(r"Invalid job array specification|(Max|Grp)Submit")
_OURS = re.compile(r"--(array|clusters?|test-only|wait|wrap)(=.*)?|-[aMW].*")
# Settings that would hide our jobs or change what they are, and those of a job that ci-run itself runs in.
_MISLEADING = re.compile(
    r"S(QUEUE|CANCEL|INFO)_.*|SBATCH_(ARRAY_INX|CLUSTERS|WAIT|GRES|GPUS.*)|SLURM_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$).*"
)


class Slurm:
    title = "Slurm"
    shares_files = True

    def __init__(self, tools: Tools, name: str, script: Path) -> None:
        self.tools, self.name, self.script = tools, name, script
        self._partitions: dict[Demand, str] = {}
        tools.env = {key: value for key, value in tools.env.items() if not _MISLEADING.fullmatch(key)}

    def refusal(self, demand: Demand) -> str:
        error = self._trial(demand, "--test-only")
        if error:
            self.query()  # raises if the controller is away, which is no refusal
            named = dict(demand.placement).get("partition", "").split(",")
            sizes = [self._limits[name][1] for name in self._limits.keys() & named or self._limits]
            if demand.nodes and sizes and demand.nodes > max(sizes):
                return f"it asks for {demand.nodes} nodes, and its partition allows {max(sizes)}"
            # --test-only also refuses a job whose nodes are only down or drained. A real submission does not.
            error = self._trial(demand, f"--job-name={self.name}", "--output=/dev/null", "--error=/dev/null")
            self.remove()
        if error and "submission failed" not in error:
            raise UserError(f"sbatch does not take its options: {error}")
        if not error or _TOO_MANY.search(error):
            return ""
        return f"Slurm refuses it: {error.replace('sbatch: error: ', '')}"

    def submit(self, demand: Demand, batch: Path, size: int) -> None:
        # A file name pattern has no way to write a backslash. The script opens the same log by itself.
        log = f"{str(batch).replace('%', '%%')}/{'%a' if size > 1 else 0}/log"
        output = "/dev/null" if "\\" in log else log
        fixed = [f"--job-name={self.name}", f"--chdir={batch}", "--no-requeue", "--open-mode=append"]
        fixed += [f"--output={output}", f"--error={output}"]
        if size > 1:
            fixed.append(f"--array=0-{size - 1}")
        try:
            self.tools.run("sbatch", *_options(demand, self._minutes(demand)), *fixed, self.script, batch)
        except ToolFailed as error:
            if _TOO_MANY.search(str(error)):
                raise TooMany(error) from None
            raise

    def query(self) -> dict[tuple[str, int], Seen]:
        mine = ("--me", f"--name={self.name}", "--all", "--states=all")
        listing = self.tools.run("squeue", *mine, "--array", "--noheader", "--format=%i|%T|%N|%r|%Z|%j")
        found = {}
        for row in listing.split(f"|{self.name}\n")[:-1]:  # a folder's name may hold any character
            job, state, node, reason, folder = row.split("|", 4)
            index = job.partition("_")[2] or "0"
            if index.isdecimal():
                found[Path(folder).name, int(index)] = _seen(job, state, node, reason)
        return found

    def last_word(self, folder: Path) -> Seen:
        if not (folder / "log").exists():
            return Seen("ended", state="cancelled", reason="it left Slurm's queue before it started")
        log = tail(folder / "log")
        for notice, state in _NOTICES.items():
            if re.search(rf"(?m)(slurmstepd\S*|^\[[\d:.T-]+\]) error: (?!\*\*\* STEP).*({notice})", log):
                return _seen("", state, "", "")
        return Seen("ended", reason="Slurm no longer lists it")

    def remove(self, ids: Sequence[str] = ()) -> None:
        self.tools.run("scancel", "--quiet", *(ids or ("--me", f"--name={self.name}")))

    def _trial(self, demand: Demand, *how: str) -> str:
        """The error, if any, from submitting a job that does nothing."""
        try:
            said = self.tools.run("sbatch", *_options(demand, demand.minutes), *how, "--wrap=true", both=True)
        except ToolFailed as error:
            return str(error)
        self._partitions[demand] = "".join(re.findall(r" in partition (\S+)", said))
        return ""

    def _minutes(self, demand: Demand) -> int:
        """With as much margin as the partition allows: a job that asks for more is accepted, and never starts."""
        if demand not in self._partitions:
            self._trial(demand, "--test-only")
        limit, _ = self._limits.get(self._partitions.get(demand, ""), (0, 0))
        return max(demand.minutes, min(demand.minutes + MARGIN_MINUTES, limit))

    @cached_property
    def _limits(self) -> dict[str, tuple[int, int]]:
        """By partition, the most minutes and nodes that a job can have."""
        limits = {}
        for row in self.tools.run("sinfo", "--all", "--noheader", "--summarize", "--format=%R %l %s %D").splitlines():
            name, time, sizes, nodes = row.split()
            parts = map(int, reversed(re.findall(r"\d+", time)))  # [[days-]hours:]minutes:seconds, or infinite
            minutes = sum(map(mul, parts, (0, 1, 60, 24 * 60))) or sys.maxsize
            limits[name] = minutes, min(int(most) for most in (sizes.split("-")[-1], nodes) if most.isdecimal())
        return limits


def _options(demand: Demand, minutes: int) -> list[str]:
    try:
        extra = [word for option in demand.options for word in shlex.split(option)]
    except ValueError as error:
        raise UserError(f"its `scheduler-options` cannot be read: {error}") from None
    if taken := next(filter(_OURS.fullmatch, extra), None):
        raise UserError(f"ci-run could not follow a job with {taken}; remove it from `scheduler-options`")
    asked = {
        "export": "ALL",
        "gres": demand.gpus and f"gpu:{demand.gpus}",
        "cpus-per-task": demand.cpus,
        "mem": demand.memory_mb and f"{demand.memory_mb}M",
        "nodes": demand.nodes,
        "time": minutes,
        **dict(demand.placement),
    }
    return [*(f"--{key}={value}" for key, value in asked.items() if value), *extra]


def _seen(job: str, state: str, node: str, reason: str) -> Seen:
    if state in _ENDINGS:
        return Seen("ended", job, node, *_ENDINGS[state])
    if state in ("COMPLETED", "FAILED"):
        return Seen("ended", job, node, reason=f"Slurm says {state} ({reason})", failed=state == "FAILED")
    if state in ("SPECIAL_EXIT", "REQUEUE_HOLD", "RESV_DEL_HOLD") or (state == "PENDING" and "held" in reason.lower()):
        return Seen("queued", job, node, "failed", f"it was held: {reason}")
    if state != "PENDING":
        return Seen("running", job, node)
    if _NEVER.fullmatch(reason):
        remedy = "; are its `timeout-minutes` and resources within the limits?"
        return Seen("queued", job, node, "no-host", f"Slurm can never start it: {reason}{remedy}")
    return Seen("queued", job, reason=reason if reason != "None" else "")
