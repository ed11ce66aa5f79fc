"""The part of the gate's summary that comes from the jobs' records: the one page to read on a red run."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence

from ..core.codec import decode
from ..core.console import count, markdown, printable, some
from ..core.record import Record, StepRecord

MAX_SIZE = 600_000  # characters; GitHub shows no summary of over 1 MiB
MAX_TESTS_A_JOB = 10


def read_records(folder: str) -> list[Record]:
    """The records that jobs sent to the gate. One that cannot be read counts as not sent."""
    records = []
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if not name.endswith(".json"):
            continue
        try:
            with open(os.path.join(folder, name), "rb") as file:
                records.append(decode(Record, json.load(file)))
        except (OSError, ValueError, TypeError, AttributeError):
            continue
    return records


def describe(records: Sequence[Record]) -> list[str]:
    lines, size = [], 0
    broken = sorted((record for record in records if record.state != "passed"), key=lambda record: record.advisory)
    for shown, record in enumerate(broken):
        section = list(_broken_job(record))
        size += sum(len(line.encode(errors="replace")) + 1 for line in section)
        if size > MAX_SIZE:
            lines += ["", f"And {count(len(broken) - shown, 'more job')} that did not pass."]
            break
        lines += section
    remarks = [f"- {markdown(record.id)}: {markdown(remark)}" for record in records for remark in _remarks(record)]
    return [*lines, "", *remarks[:200]] if remarks else lines


def _broken_job(record: Record) -> Iterator[str]:
    advisory = " (advisory)" if record.advisory else ""
    yield from ("", f"#### {markdown(record.id)} {markdown(record.state)}{advisory}", "", markdown(record.reason))
    for step in record.steps:
        if step.broke:
            yield from _broken_step(step)
    yield from ("", "To reproduce:", "", f"    {printable(record.reproduce)}")


def _broken_step(step: StepRecord) -> Iterator[str]:
    failures = step.tests.failures[:MAX_TESTS_A_JOB] if step.tests else ()
    for failure in failures:
        yield from ("", f"**{markdown(failure.name)}**", *_block(failure.detail))
    if step.tests and step.tests.failed > len(failures):
        yield from ("", f"And {count(step.tests.failed - len(failures), 'more failed test')}.")
    if not failures:
        yield from _block(step.tail)


def _block(output: str) -> list[str]:
    """Indented, so that no text can end it."""
    lines = output.splitlines()
    return ["", *(f"    {printable(line.expandtabs())}" for line in lines)] if lines else []


def _remarks(record: Record) -> Iterator[str]:
    for tests in (step.tests for step in record.steps if step.tests):
        if tests.flaky:
            yield f"flaky, and passed on a retry: {some(list(tests.flaky), MAX_TESTS_A_JOB)}"
        if tests.part != "affected" or (record.shard and record.shard.number > 1):
            continue
        if tests.left_out:
            yield f"{count(tests.left_out, 'test')} left out, as the change does not affect them"
        elif not tests.listed:
            yield "no test ran, as the change affects none"
