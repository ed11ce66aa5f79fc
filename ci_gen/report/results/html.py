"""Results as one HTML page: the grid, then every job with its steps, worst first."""

import os
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from urllib.parse import quote

from ci_gen.report.page import page
from ci_gen.report.records import Job, Results
from ci_gen.report.results import output, tables, words
from ci_gen.runtime.core.console import count, some
from ci_gen.runtime.core.record import StepRecord

ROOM = output.Room(tests=100, lines_per_test=200, tail_lines=100)
GPU_ROWS = 100
STYLE = """
body { overflow-wrap: anywhere } a { color: #0969da } .scroll { overflow-x: auto; overflow-wrap: normal }
.verdict { font-size: 1.15rem; font-weight: 600; padding: .7rem 1rem; border-left: 5px solid; border-radius: 4px }
.verdict.good, .grid .good { background: #dafbe1 } .verdict.bad, .grid .bad { background: #ffebe9 }
.verdict.warn, .grid .warn { background: #fff8c5 } .grid .muted { background: #eff2f5 }
.grid { margin-bottom: 1.2rem } .grid td, .grid th { border: 0; padding: 2px; white-space: nowrap }
.grid thead th { font-size: 13px; font-weight: 400; color: #59636e; padding-left: .7rem; vertical-align: bottom }
.grid tr > :first-child { min-width: 12rem; padding: 0 1rem 0 0 }
.grid a { display: flex; justify-content: space-between; align-items: baseline; gap: .8rem; min-width: 8rem;
  padding: .3rem .6rem; border-radius: 4px; text-decoration: none } .grid a:hover { outline: 1px solid }
details { border: 1px solid #d1d9e0; border-radius: 6px; margin: .5rem 0; padding: .5rem .9rem }
details:has(:target) { outline: 2px solid #0969da } .job { scroll-margin-top: 5rem }
summary { cursor: pointer } summary b { margin: 0 .5rem } .job table { width: 100% }
.job td { vertical-align: top } .job td:nth-child(2), .job .number { white-space: nowrap }
.job td:nth-child(4) { min-width: 18rem }
h3 { font-size: .9rem; margin: 1rem 0 .3rem } pre { margin: 0 0 .5rem; max-height: 26rem; border-radius: 4px }
"""


def render(results: Results, skip_no_host: bool = False, base: Path = Path()) -> str:
    """The page, with links to logs and artifacts that work from the folder `base`."""
    anchors = {job.id: f"job-{number}" for number, job in enumerate(results.jobs, 1)}
    body = [
        f'<p class="verdict {words.overall_tone(results, skip_no_host)}">{words.headline(results, skip_no_host)}</p>'
    ]
    if results.jobs:
        work = words.duration(sum(job.seconds or 0 for job in results.jobs))
        tests = words.test_counts(step for job in results.jobs for step in job.record.steps)
        body.append(_facts([count(len(results.jobs), "job"), f"{work} of machine time", tests]))
        body.append("" if results.has_plan else _facts([words.NO_PLAN]))
        body += [f'<p class="bad">✗ {_text(fault)}</p>' for fault in results.shard_faults]
        body += [_grid(grid, anchors) for grid in words.grids(results)]
        body.append("<h2>Jobs</h2>")
        body += [_job(job, anchors[job.id], base) for job in words.worst_first(results.jobs)]
        body += [_table(tables.slowest_tests(results)), _table(tables.gpu_use(results, GPU_ROWS))]
    return page("CI results", "\n".join(body), STYLE)


def _text(text: str) -> str:
    return escape(words.clip(text))


def _facts(facts: Iterable[str]) -> str:
    return f'<p class="muted">{" · ".join(_text(fact) for fact in facts if fact)}</p>'


def _state(label: str, tone: str) -> str:
    return f'<span class="{tone}">{words.MARKS[tone]} {label}</span>'


def _grid(grid: words.Grid, anchors: dict[str, str]) -> str:
    def cell(job: Job | None) -> str:
        if job is None:
            return "<td></td>"
        tone = words.tone(job.state, job.record.advisory)
        return (
            f'<td><a class="{tone}" href="#{anchors[job.id]}" title="{_text(job.record.reason)}">'
            f"{words.MARKS[tone]} {words.state(job)} <small>{words.duration(job.seconds)}</small></a></td>"
        )

    head = "".join(f"<th>{'<br>'.join(map(_text, axes))}</th>" for axes in grid.cells)
    rows = "".join(f"<tr><th>{_text(suite)}</th>{''.join(map(cell, jobs))}</tr>" for suite, jobs in grid.rows.items())
    return f'<div class="scroll"><table class="grid"><thead><tr><td></td>{head}</tr></thead>{rows}</table></div>'


def _table(table: tables.Table) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    if not table.rows:
        return ""
    rows = row(table.head, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f'<h2>{table.title}</h2><div class="scroll"><table>{rows}</table></div>'


def _job(job: Job, anchor: str, base: Path) -> str:
    tone = words.tone(job.state, job.record.advisory)
    note = job.record.reason or words.test_counts(job.record.steps)
    opened = " open" if job.broke or any(words.remarks(job)) else ""
    # A link to an element inside a closed <details> opens it.
    return (
        f"<details{opened}><summary>{_state(words.state(job), tone)} <b>{_text(job.id)}</b> "
        f'<span class="muted">{_text(note)}</span></summary>'
        f'<div class="job" id="{anchor}">{"".join(_inside(job, base))}</div></details>'
    )


def _where(job: Job) -> Iterator[str]:
    machine, cache = job.record.machine, job.record.cache
    yield words.duration(job.seconds)
    places = {
        "host": job.record.host,
        "machine": machine.name,
        "runner": machine.runner,
        "GPU": ", ".join(machine.gpus),
    }
    yield from (f"{label} {name}" for label, name in places.items() if name)
    yield words.gpu_use(job)
    if cache:
        yield f"compiler cache: {cache.hits:,} of {cache.hits + cache.misses:,} hit"


def _inside(job: Job, base: Path) -> Iterator[str]:
    yield _facts(_where(job))
    if url := words.link(job):
        yield f'<p><a href="{escape(url)}">The run that passed</a></p>'
    yield from (f'<p class="warn">! {escape(remark)}</p>' for remark in words.remarks(job))
    if job.record.steps:
        head = '<tr><th>step</th><th>state</th><th class="number">time</th><th>findings</th><th>logs</th></tr>'
        rows = "".join(_row(job, step, base) for step in job.record.steps)
        yield f'<div class="scroll"><table>{head}{rows}</table></div>'
    for step in job.record.steps:
        yield _block(f"{step.name}: failed tests", output.failed_tests(step, ROOM))
        yield _block(f"{step.name}: end of the log", output.tail(step, ROOM))
        if step.tests and step.tests.known_failures:
            yield f"<h3>{_text(step.name)}: known to fail</h3>"
            yield some([_text(name) for name in step.tests.known_failures], ROOM.tests)
    if job.record.artifacts:
        links = "".join(f"<li>{_link(job, path, path, base)}</li>" for path in job.record.artifacts)
        yield f"<h3>Artifacts</h3><ul>{links}</ul>"
    yield _block("Run it again", words.lines(job.record.reproduce, words.MAX_COMMAND))


def _row(job: Job, step: StepRecord, base: Path) -> str:
    logs = [("output", step.log), *((run.tool, run.log) for run in step.sanitizers)]
    findings = "<br>".join(map(escape, words.findings(step)))
    return (
        f"<tr><td>{_text(step.name)}</td><td>{_state(step.state, words.tone(step.state))}</td>"
        f'<td class="number">{words.duration(step.seconds)}</td><td>{findings}</td>'
        f"<td>{'<br>'.join(_link(job, path, label, base) for label, path in logs if path)}</td></tr>"
    )


def _block(title: str, lines: Iterable[str]) -> str:
    text = escape("\n".join(lines))
    return f"<h3>{_text(title)}</h3><pre>{text}</pre>" if text else ""


def _link(job: Job, path: str, label: str, base: Path) -> str:
    """A link, if the file is in the record's folder."""
    inside = not os.path.isabs(path) and ".." not in path.split("/")
    if job.folder and inside and os.path.exists(job.folder / path):
        return f'<a href="{quote(os.fsencode(os.path.relpath(job.folder / path, base)))}">{_text(label)}</a>'
    return f'<span class="muted">{_text(label)} (missing)</span>'
