"""Results as Markdown that fits in a pull request comment."""

import re
from collections.abc import Iterable, Iterator

from ci_gen.report.records import Job, Results
from ci_gen.report.results import output, tables, words
from ci_gen.runtime.core.console import count, markdown

# GitHub takes 65,536 characters in a comment. Counting bytes, and fewer, leaves the caller room for a footer.
MAX_BYTES = 60_000
GRID_BYTES = 20_000
EXTRA_BYTES = 5_000  # for each of the other lists and tables
GPU_ROWS = 20
MARKS = {"good": "✅", "bad": "❌", "warn": "⚠️", "muted": "⏭️"}
ROOM = output.Room(tests=10, lines_per_test=20, tail_lines=20)
LESS_ROOM = output.Room(tests=3, lines_per_test=8, tail_lines=10)  # when that lets more jobs be shown


def render(results: Results, skip_no_host: bool = False) -> str:
    """The verdict always; then the grid, a line for each problem, and their details, as far as there is room."""
    title = f"## {MARKS[words.overall_tone(results, skip_no_host)]} {words.headline(results, skip_no_host)}\n\n"
    title += "" if results.has_plan else f"{words.NO_PLAN}\n\n"
    grid = "".join(map(_grid, words.grids(results)))
    if _size(grid) > GRID_BYTES:
        grid = f"The grid of {count(len(results.jobs), 'job')} is too large for a comment.\n\n"
    jobs = words.worst_first(results.jobs)
    text = (
        title + _list([f"- ❌ {_text(fault)}\n" for fault in results.shard_faults], "shard fault", EXTRA_BYTES) + grid
    )
    footer = _footer(results)
    problems = [_item(job) for job in jobs if not job.green]
    text += _list(problems, "job", (MAX_BYTES - _size(text + footer)) * 2 // 3)
    text += _all_details([job for job in jobs if job.broke], MAX_BYTES - _size(text + footer) - 200)
    return text + footer


def _footer(results: Results) -> str:
    """Remarks on the jobs that passed, and the tables. They get little room, so as to leave the most to failures."""
    noted = [job for job in results.jobs if job.state == "passed" and any(words.remarks(job))]
    noted.sort(key=lambda job: not job.flaky)
    text = _list(list(map(_item, noted)), "job", EXTRA_BYTES)
    text += _list([_item(job) for job in results.jobs if job.state == "reused"], "reused job", EXTRA_BYTES)
    for table in (tables.slowest_tests(results), tables.gpu_use(results, GPU_ROWS)):
        if table.rows:
            rows, _ = _fit((_row(map(_text, row)) for row in table.rows), EXTRA_BYTES)
            text += f"### {table.title}\n\n{_row(table.head)}{_row('---' for _ in table.head)}{rows}\n"
    return text


def _list(items: list[str], noun: str, room: int) -> str:
    text, left = _fit(items, room)
    if left:
        text += f"- … and {count(left, f'more {noun}')}\n"
    return f"{text}\n" if text else ""


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _all_details(jobs: list[Job], room: int) -> str:
    text, left = _fit((_details(job, ROOM) for job in jobs), room)
    if left:
        text, left = _fit((_details(job, LESS_ROOM) for job in jobs), room)
    if left:
        text += f"No room for the details of {count(left, 'job')}; see the HTML report.\n\n"
    return text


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
    return f"{MARKS[words.tone(job.state, job.record.advisory)]} {words.state(job)}"


def _grid(grid: words.Grid) -> str:
    rows = [["suite", *("<br>".join(map(_text, cell)) or "result" for cell in grid.cells)]]
    rows.append(["---"] * len(rows[0]))
    rows += [[_text(suite), *(_state(job) if job else "" for job in jobs)] for suite, jobs in grid.rows.items()]
    return "".join(map(_row, rows)) + "\n"


def _item(job: Job) -> str:
    notes = [_text(note) for note in (job.record.reason, *words.remarks(job)) if note]
    if url := words.link(job):
        notes.append(f"[the run that passed]({url})")
    line = f"- {_state(job)} <b>{_text(job.id)}</b>"
    return f"{line}: {'; '.join(notes)}\n" if notes else f"{line}\n"


def _details(job: Job, room: output.Room) -> str:
    return f"<details><summary>{_text(job.id)}</summary>\n\n{''.join(_steps(job, room))}</details>\n\n"


def _steps(job: Job, room: output.Room) -> Iterator[str]:
    if job.record.steps:
        yield "| step | state | time | findings |\n| --- | --- | ---: | --- |\n"
        for step in job.record.steps:
            state = f"{MARKS[words.tone(step.state)]} {step.state}"
            findings = "<br>".join(map(_text, words.findings(step)))
            yield f"| {_text(step.name)} | {state} | {words.duration(step.seconds)} | {findings} |\n"
        yield "\n"
    for step in job.record.steps:
        if step.broke:
            name = f"<b>{_text(step.name)}</b>"
            yield _code(f"{name}, failed tests", output.failed_tests(step, room))
            yield _code(f"{name}, end of the log", output.tail(step, room))
    yield _code("Run it again", words.lines(job.record.reproduce, words.MAX_COMMAND))


def _code(caption: str, lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{caption}:\n\n{fence}text\n{text}\n{fence}\n\n" if lines else ""
