"""Run a command under NVIDIA's compute-sanitizer, and read its log."""

from __future__ import annotations

import os
import re

from ..core.manifest import Data

PROGRAM = "compute-sanitizer"
_SUMMARY = re.compile(rb"=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) (?:error|hazard)s?(?: (were|was) not printed)?")


def command(tool: str, options: list[str], log: str) -> list[str]:
    # Errors do not change the exit status unless asked to, and a % in the log's name starts a macro.
    fixed = ["--error-exitcode", "1", "--target-processes", "all", "--log-file", log.replace("%", "%%")]
    return [PROGRAM, "--tool", tool, *options, *fixed]


def judge(tool: str, log: str, exit: int | None) -> Data:
    """Passing takes exit 0 and a clean summary: a target that never started can exit 0 with none."""
    counted: list[int] = []
    unprinted = 0
    if os.path.exists(log):
        with open(log, "rb") as file:
            for hit in filter(None, map(_SUMMARY.match, iter(lambda: file.readline(1 << 16), b""))):
                if hit[2]:  # already part of the total on the line before
                    unprinted += int(hit[1])
                else:
                    counted.append(int(hit[1]))
    errors = max(sum(counted), unprinted) if counted or unprinted else None
    state = "missing" if errors is None else "passed" if errors == 0 and exit == 0 else "failed"
    return {
        "tool": tool,
        "state": state,
        "errors": errors,
        "log": os.path.basename(log) if os.path.exists(log) else None,
    }
