"""The one required check: green only if selection succeeded and every planned job passed.

Each `CI_GATE_*` variable reads `JOB RESULT INNER...`: a job of the entry workflow, its result, and for a called
workflow, those of its own jobs that ran. GitHub calls a workflow a success even if some of its jobs were skipped.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from ..core import actions
from ..core.codec import decode
from ..core.console import FAILED, OK, count, markdown, printable
from ..core.record import Record, shard_faults
from . import gate_summary
from .expected import TRY_AGAIN, Expected, Note


class Verdict(NamedTuple):
    faults: list[str]  # why the gate is red; nothing if it is green
    passed: int = 0
    skipped: Sequence[str] = ()  # suites
    checked_shards: bool = False  # each cell whose shards all passed ran each test once, whatever else failed


def judge(
    expected: Optional[Expected], lines: Iterable[str], records: Sequence[Record] = (), attempt: int = 1
) -> Verdict:
    results = {words[0]: words[1:] for words in map(str.split, lines) if words}
    (selection, *_) = results.pop("select", None) or ["missing"]
    if expected and expected.failed:
        return Verdict([f"{note.job} {note.reason} in {note.url}; {TRY_AGAIN}" for note in expected.failed])
    if selection != "success":
        return Verdict([f"select: {selection}, so it is not known what had to run"])
    if expected is None:
        return Verdict(["select: its output is missing or damaged (GitHub drops an output that holds a secret's text)"])
    faults, passed, skipped = [], 0, []
    for name in dict.fromkeys([*(wanted.outer for wanted in expected.jobs), *results]):
        (result, *_) = results.get(name) or ["missing"]
        if result not in ("success", "skipped"):
            faults.append(f"{name}: {result}")
    shards: Counter[str] = Counter()
    for wanted in expected.jobs:
        (result, *ran) = results.get(wanted.outer) or ["missing"]
        if result == "success" and (not wanted.inner or wanted.inner in ran):
            passed += wanted.jobs
        elif result in ("success", "skipped") and wanted.skippable:
            skipped.append(wanted.skippable)
            continue
        elif result == "skipped":
            faults.append(f"{wanted.outer}: planned, but skipped")
        elif result == "success":
            faults.append(f"{wanted.outer}: {wanted.inner} was planned, but did not run")
        shards.update(wanted.shards)
    unchecked = _shard_faults(shards, records, attempt)
    faults = faults or list(unchecked)
    faults += [f"{count(jobs, 'job')} held {release}" for release, jobs in expected.held.items()]
    return Verdict(list(dict.fromkeys(faults)), passed, list(dict.fromkeys(skipped)), not unchecked)


def _shard_faults(planned: Counter[str], records: Sequence[Record], attempt: int) -> list[str]:
    # A failure's record from an earlier attempt says nothing of how that shard ended in this one.
    current = (record for record in records if record.shard and (record.state == "passed" or record.attempt == attempt))
    missing = planned - Counter(record.id.partition(":")[0] for record in current)
    if missing:
        lost = count(sum(missing.values()), "shard")
        return [f"the records of {lost} did not arrive, so it is not known that each test ran; run all jobs again"]
    return shard_faults(records)


def headline(verdict: Verdict, expected: Optional[Expected]) -> str:
    if verdict.faults or not expected:
        only_held = expected and len(verdict.faults) == len(expected.held)
        return "Not passed yet" if only_held else "Failed"
    text = f"Passed: {count(verdict.passed, 'planned job')}" if verdict.passed else "Passed: no job had to run"
    if expected.reused_count:
        text += f", and {expected.reused_count:,} passed earlier"
    if verdict.skipped or expected.offline:
        text = text.replace("no job had to run", "no job ran") + ", but not all was tested"
    return text


def _untested(verdict: Verdict, expected: Optional[Expected]) -> list[str]:
    offline = expected.offline if expected else {}
    return [
        *(f"Not tested: {count(jobs, 'job')}, as {reason}" for reason, jobs in offline.items()),
        *(f"Not tested: {suite}, which its `if` skipped" for suite in verdict.skipped),
    ]


def _listed(notes: Sequence[Note], total: int, title: str) -> list[str]:
    if not total:
        return []
    lines = ["", title.format(count(total, "job")) + ":", ""]
    for note in notes:
        reason = f"[{markdown(note.reason)}]({note.url})" if note.url.startswith("http") else markdown(note.reason)
        lines.append(f"- {markdown(note.job)}: {reason}")
    if total > len(notes):
        lines.append(f"- and {total - len(notes)} more, listed in the select job's plan")
    return lines


def _parse(text: str) -> Optional[Expected]:
    try:
        return decode(Expected, json.loads(text))
    except (ValueError, TypeError, AttributeError):
        return None


def main(root: str) -> int:
    if sys.argv[1:] == ["--times"]:
        from . import balance

        balance.merge(os.environ["CI_PLAN_DIR"], os.environ["CI_RECORDS"], os.environ["CI_SECONDS_DIR"])
        return OK
    expected = _parse(os.environ.get("CI_EXPECTED", ""))
    records = gate_summary.read_records(os.environ.get("CI_RECORDS", ""))
    lines = (value for name, value in os.environ.items() if name.startswith("CI_GATE_"))
    verdict = judge(expected, lines, records, int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1))
    title, untested = headline(verdict, expected), _untested(verdict, expected)
    print(title)
    for level, messages in (("error", verdict.faults), ("warning", untested)):
        for message in messages:
            print(actions.command(level, printable(message)))
    summary = [f"### {title}", "", *(f"- {markdown(line)}" for line in [*verdict.faults, *untested])]
    summary += gate_summary.describe(records)
    if expected:
        summary += _listed(expected.reused, expected.reused_count, "{} passed earlier")
        summary += _listed(expected.left_out, expected.left_out_count, "{} of the selected suites did not run")
    actions.append("GITHUB_STEP_SUMMARY", "\n".join(summary))
    if verdict.checked_shards:
        actions.append("GITHUB_OUTPUT", "shards=checked")
    return FAILED if verdict.faults else OK
