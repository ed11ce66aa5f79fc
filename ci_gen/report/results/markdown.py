"""Results as Markdown that fits in a pull request comment."""

import re
from collections.abc import Iterable, Iterator

from ci_gen.report.records import Job, Results
from ci_gen.report.results import words
from ci_gen.runtime.core.console import count, markdown

# GitHub takes 65,536 characters in a comment. Counting bytes, and fewer, leaves the caller room for a footer.
MAX_BYTES = 60_000
GRID_BYTES = 20_000
MARKS = {"good": "✅", "bad": "❌", "warn": "⚠️", "muted": "⏭️"}
TESTS_SHOWN, DETAIL_LINES, TAIL_LINES = 10, 3, 20


def render(results: Results, skip_no_host: bool = False) -> str:
    """The verdict always; then the grid, a line for each problem, and their details, as far as there is room."""
    title = f"## {MARKS[words.overall_tone(results, skip_no_host)]} {words.headline(results, skip_no_host)}\n\n"
    title += "" if results.has_plan else f"{words.NO_PLAN}\n\n"
    grid = "".join(map(_grid, words.grids(results)))
    if _size(grid) > GRID_BYTES:
        grid = f"The grid of {count(len(results.jobs), 'job')} is too large for a comment.\n\n"
    jobs = words.worst_first(results.jobs)
    listed, unlisted = _fit(filter(None, map(_problem, jobs)), (MAX_BYTES - _size(title + grid)) * 2 // 3)
    text = title + grid + listed + (f"- … and {count(unlisted, 'more job')}\n\n" if unlisted else "\n")
    broken = [job for job in jobs if job.broke]
    details, left = _fit(map(_details, broken), MAX_BYTES - _size(text) - 200)
    return text + details + (f"No room for the details of {count(left, 'job')}; see the HTML report.\n" if left else "")


def _size(text: str) -> int:
    return len(text.encode())


def _fit(blocks: Iterable[str], room: int) -> tuple[str, int]:
    """The blocks that fit in `room` bytes, and how many did not."""
    kept, left = [], 0
    for block in blocks:
        if _size(block) <= room:
            kept.append(block)
            room -= _size(block)
        else:
            left += 1
    return "".join(kept), left


def _text(text: str) -> str:
    return markdown(words.clip(text))


def _state(job: Job) -> str:
    return f"{MARKS[words.tone(job.state, job.advisory)]} {words.state(job)}"


def _grid(grid: words.Grid) -> str:
    rows = [["suite", *("<br>".join(map(_text, cell)) or "result" for cell in grid.cells)]]
    rows.append(["---"] * len(rows[0]))
    rows += [[_text(suite), *(_state(job) if job else "" for job in jobs)] for suite, jobs in grid.rows.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def _problem(job: Job) -> str:
    notes = [_text(note) for note in (job.reason, *words.remarks(job)) if note]
    if job.state == "passed" and not notes:
        return ""
    return f"- {_state(job)} <b>{_text(job.id)}</b>{': ' if notes else ''}{'; '.join(notes)}\n"


def _details(job: Job) -> str:
    return f"<details><summary>{_text(job.id)}</summary>\n\n{''.join(_steps(job))}</details>\n\n"


def _steps(job: Job) -> Iterator[str]:
    if job.steps:
        yield "| step | state | time | findings |\n| --- | --- | ---: | --- |\n"
        for step in job.steps:
            state = f"{MARKS[words.tone(step.state)]} {step.state}"
            findings = "<br>".join(map(_text, words.findings(step)))
            yield f"| {_text(step.name)} | {state} | {words.duration(step.seconds)} | {findings} |\n"
        yield "\n"
    for step in job.steps:
        if step.broke:
            name = f"<b>{_text(step.name)}</b>"
            yield _code(f"{name}, failed tests", list(words.failing_tests(step, TESTS_SHOWN, DETAIL_LINES)))
            yield _code(f"{name}, end of the log", words.lines(step.tail)[-TAIL_LINES:])
    yield _code("Run it again", words.lines(job.reproduce, words.MAX_COMMAND))


def _code(caption: str, lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{caption}:\n\n{fence}text\n{text}\n{fence}\n\n" if lines else ""
