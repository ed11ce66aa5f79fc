"""What a failed step printed: each failed test's own output, then the rest of the log's end."""

from collections import Counter
from typing import NamedTuple

from ci_gen.report.results.words import MAX_LINE, clip, without_colour
from ci_gen.runtime.core.console import count, printable
from ci_gen.runtime.core.record import Failure, StepRecord

FIRST_LINES = 3  # where a report puts its message; a crash or an assertion comes last
GAP = "…"


class Room(NamedTuple):
    """How much of a step's output a format shows."""

    tests: int
    lines_per_test: int
    tail_lines: int


def failed_tests(step: StepRecord, room: Room) -> list[str]:
    if not step.tests:
        return []
    shown = _shown(step, room)
    lines = []
    for failure in shown:
        lines.append(f"✗ {clip(failure.name)}")
        if failure.detail.strip() != failure.name:
            lines += [f"    {line}" for line in _both_ends(_lines(failure.detail), room.lines_per_test)]
    if step.tests.failed > len(shown):
        lines.append(f"… and {count(step.tests.failed - len(shown), 'more failed test')}")
    return lines


def tail(step: StepRecord, room: Room) -> list[str]:
    """The end of the log, with a gap in place of what `failed_tests` covers."""
    failures = _shown(step, room)
    ran_to_its_end = step.exit == 0 or bool(step.tests and step.tests.listed)
    if step.state == "failed" and ran_to_its_end and failures and all("\n" in failure.detail for failure in failures):
        return []  # its last lines are about other tests
    covered = Counter(line.strip() for failure in _shown(step, room) for line in _lines(failure.detail))
    kept: list[str] = []
    for line in _lines(step.tail)[-room.tail_lines :]:
        if not covered[line.strip()]:
            kept.append(line)
            continue
        covered[line.strip()] -= 1
        if kept and kept[-1] != GAP:
            kept.append(GAP)
    return kept if any(line.strip() not in ("", GAP) for line in kept) else []


def _shown(step: StepRecord, room: Room) -> tuple[Failure, ...]:
    return step.tests.failures[: room.tests] if step.tests else ()


def _lines(text: str) -> list[str]:
    """A long line loses its middle, since its end may be what tells."""
    half = MAX_LINE // 2
    lines = without_colour(text).expandtabs().rstrip().splitlines()
    return [printable(line if len(line) <= MAX_LINE else line[:half] + GAP + line[-half:]) for line in lines]


def _both_ends(lines: list[str], limit: int) -> list[str]:
    if len(lines) <= limit + 1:
        return lines
    last = limit - FIRST_LINES
    return [*lines[:FIRST_LINES], f"… {count(len(lines) - limit, 'line')} left out", *lines[-last:]]
