"""HTCondor, through condor_submit, condor_q and condor_rm. A batch is a job cluster, and its files are transferred."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ci_gen.run.scheduler import MARGIN_MINUTES, Demand, Seen, ToolFailed, Tools, TooMany, tail
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import JobState

_IDLE, _COMPLETED, _HELD = 1, 4, 5  # JobStatus
_OVER_TIME: tuple[JobState, str] = "timed-out", "it ran past HTCondor's time limit"
# By HoldReasonCode.
_HOLDS: dict[int, tuple[JobState, str]] = {
    34: ("failed", "it ran out of memory or disk"),
    46: _OVER_TIME,
    47: _OVER_TIME,
}
_ATTRIBUTES = "ClusterId,ProcId,CiBatch,JobStatus,HoldReasonCode,HoldReason,NumJobStarts,RemoteHost,ExitCode"
_TOO_MANY = re.compile(r"MAX_JOBS_(PER_OWNER|PER_SUBMISSION|SUBMITTED)")
TRANSFER_MINUTES = 15  # allowed_execute_duration would leave these out, but does not stop every job
DEFAULT_MEMORY_MB = 1024  # HTCondor's own default is the size of our script


class HTCondor:
    title = "HTCondor"
    shares_files = False

    def __init__(self, tools: Tools, name: str, script: Path) -> None:
        if re.search(r"[\r\n]|\$\$\(", str(script)):
            raise UserError("HTCondor takes no path with a line break or `$$(`; choose another folder with --results")
        self.tools, self.name, self.script = tools, name, script
        self.ours = ("-constraint", f'CiRun == "{name}"')
        self._streams = True  # unless the site forbids it, since a job that is held or removed sends no files back

    def refusal(self, demand: Demand) -> str:
        if (demand.nodes or 1) > 1:
            return "only Slurm runs a job on several `nodes`"
        text = "\n".join([*self._lines(demand), "executable = /bin/sh", "queue\n"])
        try:
            listing = self.tools.run("condor_submit", "-dry-run", "-", "-", cwd=Path("/"), given=text)
        except ToolFailed as error:
            raise UserError(f"condor_submit does not take its options: {error}") from None
        ad = dict(re.findall(r"(?m)^(\w+)=(.*)", listing))
        slots = "-constraint", "DynamicSlot =!= true"
        fits = self.tools.run("condor_status", *slots, "-af", _fits_when_idle(ad)).split()
        # A pool that is empty may grow on demand, and one that flocks has machines that we cannot see.
        if "true" in fits or not fits or self._setting("FLOCK_TO"):
            return ""
        asked = ", ".join(f"{key} = {ad[key]}" for key in ("RequestCpus", "RequestMemory", "RequestGPUs") if key in ad)
        return f"no machine of the pool could take it, even when idle: {asked}, Requirements = {ad['Requirements']}"

    def submit(self, demand: Demand, batch: Path, size: int) -> None:
        # Paths are relative, as a submit file cannot quote them.
        lines = [
            *self._lines(demand),
            f"executable = ../{self.script.name}",
            "initialdir = $(Process)",
            "transfer_input_files = in, ../../home, ../../project.tar, ../../env",
            "transfer_output_files = out",
            "output = log",
            "error = log",
            "log = events",
            f'MY.CiRun = "{self.name}"',
            f'MY.CiBatch = "{batch.name}"',
            f"queue {size}\n",
        ]
        try:
            self.tools.run("condor_submit", "-terse", "-", cwd=batch, given="\n".join(lines))
        except ToolFailed as error:
            if _TOO_MANY.search(str(error)):
                raise TooMany(error) from None
            if not (self._streams and re.search(r"(?i)stream_?(out|err)", str(error))):
                raise
            self._streams = False
            self.submit(demand, batch, size)

    def query(self) -> dict[tuple[str, int], Seen]:
        listing = self.tools.run("condor_q", *self.ours, "-json", "-attributes", _ATTRIBUTES)
        try:
            ads = json.loads(listing.strip() or "[]")  # no jobs, no output
        except ValueError:
            raise ToolFailed("condor_q's answer was cut short") from None
        return {(ad["CiBatch"], ad["ProcId"]): _seen(ad) for ad in ads}

    def last_word(self, folder: Path) -> Seen:
        events = dict(re.findall(r"(?ms)^(\d{3}) \([^\n]*\n(.*?)^\.\.\.$", tail(folder / "events")))
        if "005" in events:  # terminated
            how = events["005"].split("\n")[0].partition(") ")[2]
            return Seen("ended", reason=f"HTCondor says: {how}", failed="(return value 0)" not in how)
        if "009" in events:  # aborted
            return Seen("ended", state="cancelled", reason=f"it was cancelled from outside: {events['009'].strip()}")
        return Seen("ended", reason="HTCondor no longer lists it")

    def remove(self, ids: Sequence[str] = ()) -> None:
        # Always by constraint, since condor_rm fails on an id that has just left the queue.
        listed = f' && stringListMember(strcat(ClusterId, ".", ProcId), "{",".join(ids)}")' if ids else ""
        try:
            self.tools.run("condor_rm", self.ours[0], self.ours[1] + listed)
        except ToolFailed:
            if self.query():  # it also fails when nothing is left to remove
                raise

    def _lines(self, demand: Demand) -> list[str]:
        extra = [line for option in demand.options for line in option.splitlines()]
        if any(re.match(r"(?i)\s*queue\b", line) for line in extra):
            raise UserError("ci-run queues the jobs itself; remove `queue` from `scheduler-options`")
        requirements = " ".join(dict(demand.placement).get("requirements", "true").splitlines())
        asked = {
            "batch_name": self.name,
            "request_gpus": demand.gpus,
            "request_cpus": demand.cpus,
            "request_memory": demand.memory_mb or self._default_memory,
            "request_disk": "1048576 + 4 * DiskUsage",  # KiB
            "allowed_job_duration": (demand.minutes + MARGIN_MINUTES + TRANSFER_MINUTES) * 60,
            "stream_output": self._streams,
            "stream_error": self._streams,
        }
        return [
            *(f"{key} = {value}" for key, value in asked.items() if value),
            *extra,
            # HTCondor would start an evicted job again.
            f"requirements = ({requirements.replace('$', '$(DOLLAR)')}) && ($(requirements:true)) && NumJobStarts == 0",
            "should_transfer_files = YES",
            "when_to_transfer_output = ON_EXIT",
        ]

    @cached_property
    def _default_memory(self) -> int | None:
        return None if self._setting("JOB_DEFAULT_REQUESTMEMORY")[:1].isdecimal() else DEFAULT_MEMORY_MB

    def _setting(self, name: str) -> str:
        try:
            return self.tools.run("condor_config_val", name).strip()
        except ToolFailed:  # it is not defined
            return ""


def _fits_when_idle(ad: dict[str, str]) -> str:
    """An expression on a slot: the job's requirements, with what the slot has in all in place of what it has free."""
    resources = {"Cpus", "Memory", "Disk", *(key[7:] for key in ad if key.startswith("Request"))}
    totals = "; ".join(f"{name} = TotalSlot{name}" for name in sorted(resources) if name)
    job = "; ".join(f"{key} = {value}" for key, value in ad.items())
    job = re.sub(r"countMatches\(MY.RequireGPUs, ?TARGET.AvailableGPUs\)", "TARGET.GPUs", job)  # busy ones are hidden
    scopes = {"target.": "parent.", "my.": ""}
    job = re.sub(r'(?i)"(?:\\.|[^"\\])*"|\b(?:target|my)\.', lambda word: scopes.get(word[0].lower(), word[0]), job)
    return f"[{totals}; Job = [{job}]].Job.Requirements"


def _seen(ad: dict[str, Any]) -> Seen:
    job, status, node = f"{ad['ClusterId']}.{ad['ProcId']}", ad["JobStatus"], ad.get("RemoteHost", "")
    node = node.rpartition("@")[2]
    if status == _HELD:
        state, cause = _HOLDS.get(ad.get("HoldReasonCode", 0), ("failed", "it was held"))
        return Seen("queued", job, node, state, f"{cause}: {ad.get('HoldReason', 'no reason given')}")
    if status == _IDLE:
        if ad.get("NumJobStarts"):
            return Seen("queued", job, node, "cancelled", "it was evicted from its machine")
        return Seen("queued", job, node)
    if status == _COMPLETED:  # some sites keep these in the queue
        code = ad.get("ExitCode", "a signal")
        return Seen("ended", job, node, reason=f"HTCondor says it ended with {code}", failed=code != 0)
    return Seen("running" if node else "queued", job, node)
