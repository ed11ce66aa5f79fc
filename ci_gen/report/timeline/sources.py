"""Read a run from job records, or from GitHub's "list jobs for a workflow run" response."""

import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ci_gen.report import records
from ci_gen.report.reading import parse, read_json
from ci_gen.report.timeline.model import Run, Task, label_text
from ci_gen.runtime.core.console import UserError, count, some

SAVE = "save it with: gh api --paginate repos/OWNER/REPO/actions/runs/RUN/jobs"
CONCLUSIONS = {"success": "passed", "failure": "failed", "timed_out": "timed-out"}
# A job that GitHub dates this many seconds before its own creation is a copy from an earlier attempt.
CARRIED_OVER = 60
_HOSTED_NAME = re.compile(r"GitHub Actions \d+|Hosted Agent")
_NOT_BLANK = re.compile(r"\S")


def from_records(directory: Path) -> Run:
    def runner(job: records.Job) -> str:
        return job.record.machine.runner or job.record.machine.name or "unknown"

    tasks = []
    left: dict[str, list[str]] = defaultdict(list)
    for job in records.load(directory).jobs:
        if job.state == "unreadable":
            raise UserError(job.record.reason)
        if job.state in ("no-host", "not-run", "missing", "held", "reused"):
            left[job.state].append(job.id)
            continue
        start, end = job.record.started, job.record.ended
        if start is None or end is None or end < start:
            left["no start or end"].append(job.id)
            continue
        repeats = [other for other in job.earlier if other.state == job.state == "passed"]
        tasks.append(
            Task(
                name=job.id,
                state=job.state,
                runner=runner(job),
                labels=_labels(job.record.labels),
                start=start,
                end=end,
                queued=job.record.queued,
                hosted=bool(_HOSTED_NAME.fullmatch(runner(job))),
                groups=(job.id,),
                needs=job.record.needs,
                elsewhere=tuple((runner(other), other.seconds) for other in repeats if other.seconds),
            )
        )
    return Run(tuple(_one_at_a_time(tasks)), _left_out(left))


def _one_at_a_time(tasks: list[Task]) -> Iterator[Task]:
    """A machine that ran several jobs at once, as when they are started by hand, counts as that many runners."""
    slots: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (task.start, task.end)):
        ends = slots[task.runner]
        slot = len(ends)
        if ends and task.follows(ends[0][0]):
            _, slot = heapq.heappop(ends)
        heapq.heappush(ends, (task.end, slot))
        yield replace(task, runner=f"{task.runner} #{slot + 1}") if slot else task


class _Job(NamedTuple):
    name: str
    id: int = 0
    run_id: int = 0
    run_attempt: int = 1
    conclusion: str = ""
    created_at: str = ""
    started_at: str = ""
    completed_at: str = ""
    labels: tuple[str, ...] = ()
    runner_name: str = ""
    runner_group_name: str = ""


class _Page(NamedTuple):
    jobs: tuple[_Job, ...]
    total_count: int = 0


def from_github(path: Path, attempt: int | None = None) -> Run:
    """The jobs that ran in one attempt: the last, unless another is named."""
    attempts = _attempts(_read_jobs(path), path)
    if not attempts:
        raise UserError(f"{path} lists no jobs; {SAVE}")
    chosen = max(attempts) if attempt is None else attempt
    if chosen not in attempts:
        raise UserError(
            f"{path} has no attempt {chosen}, only {some([str(number) for number in sorted(attempts)], 50)}; "
            "add ?filter=all to the request to get them all"
        )
    tasks, left = [], defaultdict(list)
    for job in attempts[chosen]:
        queued, start, end = (_time(text, job, path) for text in (job.created_at, job.started_at, job.completed_at))
        if job.conclusion == "skipped":
            left["skipped"].append(job.name)
        elif not job.runner_name:
            left[f"got no runner with {label_text(_labels(job.labels))}"].append(job.name)
        elif start is None or end is None or end < start:
            left["no start or end"].append(job.name)
        else:
            hosted = job.runner_group_name == "GitHub Actions" or bool(_HOSTED_NAME.fullmatch(job.runner_name))
            state = CONCLUSIONS.get(job.conclusion, job.conclusion or "unknown")
            tasks.append(Task(job.name, state, job.runner_name, _labels(job.labels), start, end, queued, hosted))
    notes = _left_out(left)
    if len(attempts) > 1:
        notes = (f"Only the jobs that ran in attempt {chosen} are shown; --attempt chooses another.", *notes)
    return Run(tuple(tasks), notes)


def _read_jobs(path: Path) -> list[_Job]:
    pages = []
    for document in read_json(path, _documents):
        # A list holds pages (`gh api --slurp`) or jobs (`--jq .jobs`).
        items = document if isinstance(document, list) else [document]
        for item in items:
            if isinstance(item, dict) and "runner_name" in item:
                item = {"jobs": [item]}
            listed = item.get("jobs") if isinstance(item, dict) else None
            if not isinstance(listed, list) or not all(isinstance(job, dict) and "started_at" in job for job in listed):
                raise UserError(f"{path} is not GitHub's list of a run's jobs; name a folder of records, or {SAVE}")
            pages.append(parse(_Page, item, path))
    jobs = list(dict.fromkeys(job for page in pages for job in page.jobs))
    if len(jobs) < (total := max((page.total_count for page in pages), default=0)):
        raise UserError(f"{path} holds only {len(jobs):,} of the run's {total:,} jobs; {SAVE}")
    if len(runs := sorted({str(job.run_id) for job in jobs})) > 1:
        raise UserError(f"{path} mixes the runs {some(runs)}; save each to a file of its own")
    return jobs


def _documents(data: bytes) -> list[object]:
    """`gh api --paginate` writes one JSON document after another."""
    text = data.decode(json.detect_encoding(data))
    decoder = json.JSONDecoder()
    documents = []
    position = 0
    while start := _NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


def _attempts(jobs: list[_Job], path: Path) -> dict[int, list[_Job]]:
    """Jobs by the attempt in which they ran. A partial re-run lists the jobs that it kept, with their old times."""
    attempts = defaultdict(list)
    first: dict[tuple[str, ...], int] = {}
    for job in sorted(jobs, key=lambda job: job.run_attempt):
        attempt = job.run_attempt
        execution = (job.name, job.runner_name, job.started_at, job.completed_at)
        if first.setdefault(execution, attempt) != attempt:
            continue
        if attempt > 1:
            created, start = _time(job.created_at, job, path), _time(job.started_at, job, path)
            if created and start and created - start > CARRIED_OVER:
                attempt, job = attempt - 1, job._replace(created_at="")
        attempts[attempt].append(job)
    return attempts


def _time(text: str, job: _Job, path: Path) -> float | None:
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"{path}: job {job.name!r} has the time {text!r}, which is not ISO 8601; {SAVE}") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _labels(labels: Iterable[str]) -> frozenset[str]:
    return frozenset(label.lower() for label in labels)  # GitHub ignores their case


def _left_out(jobs: dict[str, list[str]]) -> tuple[str, ...]:
    return tuple(f"Left out {count(len(names), 'job')} ({why}): {some(names)}." for why, names in jobs.items())
