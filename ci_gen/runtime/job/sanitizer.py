"""Run a command under NVIDIA's compute-sanitizer, and read its log."""

from __future__ import annotations

import os
import re

from ..core.record import Sanitizer

PROGRAM = "compute-sanitizer"
_SUMMARY = re.compile(
    rb"=+ (?:ERROR|RACECHECK) SUMMARY: (?P<count>\d+) (?:error|hazard)s?(?P<unprinted> (?:were|was) not printed)?"
)


def command(tool: str, options: list[str], log: str) -> list[str]:
    # Errors do not change the exit status unless asked to, and a % in the log's name starts a macro.
    fixed = ["--error-exitcode", "1", "--target-processes", "all", "--log-file", log.replace("%", "%%")]
    # By default it waits a minute for the first CUDA call, then lets the target run unchecked. The step's own limit
    # is enough. It refuses an option that is given twice.
    if not any(option.startswith("--launch-timeout") for option in options):
        fixed = ["--launch-timeout", "0", *fixed]
    return [PROGRAM, "--tool", tool, *options, *fixed]


def judge(tool: str, log: str, exit: int | None) -> Sanitizer:
    """Passing takes exit 0 and a clean summary: a target that never started can exit 0 with none."""
    if not os.path.exists(log):
        return Sanitizer(tool, "missing")
    errors = _count_errors(log)
    if errors is None:
        return Sanitizer(tool, "missing", log=os.path.basename(log))
    return Sanitizer(tool, "passed" if errors == 0 and exit == 0 else "failed", errors, os.path.basename(log))


def _count_errors(log: str) -> int | None:
    """None if the log has no summary."""
    with open(log, "rb") as file:
        lines = iter(lambda: file.readline(1 << 16), b"")
        summaries = list(filter(None, map(_SUMMARY.match, lines)))
    if not summaries:
        return None
    # Errors that were not printed are already part of the total on the line before.
    total = sum(int(hit["count"]) for hit in summaries if not hit["unprinted"])
    unprinted = sum(int(hit["count"]) for hit in summaries if hit["unprinted"])
    return max(total, unprinted)
