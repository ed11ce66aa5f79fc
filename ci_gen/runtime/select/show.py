"""A plan as text, Markdown and JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Optional

from ..core.cells import arguments, flatten, with_shard
from ..core.console import count, markdown, printable, some
from ..core.saved_plan import Planned
from .plan import Job, Omitted, Plan

MAX_MARKDOWN = 60_000  # fits a pull-request comment, and so a step summary
MAX_CELLS_SHOWN = 16
_RUN = r"(?<= on these inputs) in (https?://[\w.:/-]+/actions/runs/(\d+))\)$"


class _Row(NamedTuple):
    job: Job
    verb: str
    reason: str


# A selected component, its own reasons, and a title and details for each of its suites on each host.
Section = tuple[str, list[str], list[tuple[str, list[str]]]]


def as_json(plan: Plan) -> str:
    saved = plan.saved()
    lists = {key: [as_object(job) for job in getattr(saved, key)] for key in ("jobs", "left_out", "reused", "held")}
    components = [component._asdict() for component in saved.components]
    rest = {"skipped": saved.skipped, "files": saved.files._asdict(), "notes": saved.notes}
    return json.dumps({"everything": saved.everything, "components": components, **lists, **rest}, check_circular=False)


def as_object(job: Planned) -> dict[str, object]:
    """Without the keys that only some jobs have."""
    data = job._asdict()
    data["shard"] = job.shard and job.shard._asdict()
    for key in ("shard", "reason", "url", "cause", "records"):
        if not data[key]:
            del data[key]
    return data


def as_text(plan: Plan, parts: Optional[list[Section]] = None) -> str:
    lines = [headline(plan)]
    for name, reasons, suites in parts or sections(plan):
        lines += ["", name, *(f"  because {reason}" for reason in reasons)]
        for title, details in suites:
            lines += [f"  {title}", *(f"    {detail}" for detail in details)]
    footer = list(_footer(plan))
    return "\n".join(map(printable, [*lines, "", *footer] if footer else lines))


def as_markdown(plan: Plan, parts: Optional[list[Section]] = None) -> str:
    lines = [f"### {markdown(headline(plan))}", ""]
    if plan.reasons:
        lines += ["| Component | Jobs | Why |", "|---|---|---|"]
    size = 0
    for shown, (name, reasons, suites) in enumerate(parts or sections(plan)):
        jobs = [line for title, details in suites for line in [title, *details]]
        cells = [markdown(name)], map(_linked, jobs), map(markdown, reasons)
        row = "| " + " | ".join("<br>".join(cell) for cell in cells) + " |"
        size += len(row)
        if size > MAX_MARKDOWN:
            lines.append(f"| and {count(len(plan.reasons) - shown, 'more component')} | | |")
            break
        lines.append(row)
    return "\n".join([*lines, "", *(f"- {markdown(line)}" for line in _footer(plan))]).rstrip()


def _linked(line: str) -> str:
    """Escaped, with the address of an earlier run as a link."""
    found = re.search(_RUN, line) if " on these inputs in " in line else None
    return f"{markdown(line[: found.start()])} in [run {found[2]}]({found[1]}))" if found else markdown(line)


def headline(plan: Plan) -> str:
    jobs = count(len(plan.jobs), "job") if plan.jobs else "No jobs"
    others = [f"{len(group):,} {word}" for word, group in (("reused", plan.reused), ("held", plan.held)) if group]
    if others:
        jobs += f" now, {'and ' if len(others) == 1 else ''}{' and '.join(others)},"
    if plan.everything:
        return f"{jobs.rstrip(',')}: everything, because {plan.everything}"
    if not plan.changed:
        return f"{jobs.rstrip(',')}: {plan.source}" + ("" if plan.reasons else " (no file changed)")
    return f"{jobs} for {count(len(plan.changed), 'changed file')} ({plan.source})"


def sections(plan: Plan) -> list[Section]:
    rows = [_Row(job, "runs", "") for job in plan.jobs]
    rows += [_Row(omitted.job, "reused", _with_place(omitted)) for omitted in plan.reused]
    rows += [_Row(omitted.job, "held", omitted.reason) for omitted in plan.held]
    rows += [_Row(omitted.job, "left out", _with_place(omitted)) for omitted in plan.left_out]
    groups: dict[str, dict[tuple[str, str], list[_Row]]] = {name: {} for name in plan.reasons}
    for row in rows:
        groups[row.job.suite.component].setdefault((row.job.suite_name, row.job.stage.host), []).append(row)
    grids: dict[str, str] = {}  # many suites share a template's matrix
    result = []
    for name, suites in groups.items():
        reasons = [reason for reason in plan.reasons[name] if reason != plan.everything]
        result.append((name, reasons, [_suite(rows, grids) for rows in suites.values()]))
    return result


def _with_place(omitted: Omitted) -> str:
    return f"{omitted.reason} in {omitted.url}" if omitted.url else omitted.reason


def _suite(rows: list[_Row], grids: dict[str, str]) -> tuple[str, list[str]]:
    first, running = rows[0].job, [row.job for row in rows if row.verb == "runs"]
    title = f"{count(len(running), 'job')} on {first.stage.host}"
    if first.suite.advisory:
        title += " (advisory)"
    if first.stage.builds or first.suite.id != first.suite.component:
        title = f"{first.suite_name}: {title}"
    if len(running) == len(rows):
        key = repr([(job.cell, job.shard) for job in running])
        grid = grids[key] = grids.get(key) or _grid(running)
        return f"{title}: {grid}" if grid else title, []
    if len({(row.verb, row.reason) for row in rows}) == 1:
        grid = _grid([row.job for row in rows]) or "its one job"
        return title, [f"{rows[0].verb + ':':<9} {grid} ({rows[0].reason})"]
    groups: dict[tuple[str, str], list[str]] = {}
    for job, verb, reason in rows:
        cell = " ".join(arguments(with_shard(job.cell, job.shard))) or "its one job"
        groups.setdefault((verb, reason), []).append(cell)
    details = []
    for (verb, reason), cells in groups.items():
        if len(cells) > MAX_CELLS_SHOWN:
            cells[MAX_CELLS_SHOWN:] = [f"{len(cells) - MAX_CELLS_SHOWN} more"]
        details += [f"{verb + ':':<9} {cell}" + (f" ({reason})" if reason else "") for cell in cells]
    return title, details


def _grid(jobs: list[Job]) -> str:
    """`debug=yes|no shlib=with|without`."""
    axes: dict[str, dict[str, None]] = {}
    for job in jobs:
        for axis, value in flatten(with_shard(job.cell, job.shard)).items():
            axes.setdefault(axis, {})[value] = None
    return " ".join(f"{axis}={some(list(values), 6).replace(', ', '|')}" for axis, values in axes.items())


def _footer(plan: Plan) -> Iterator[str]:
    hosts = Counter(job.stage.host for job in plan.jobs)
    if len(hosts) > 1:
        yield "Jobs by host: " + some([f"{host} {jobs}" for host, jobs in hosts.most_common()], 12)
    for title, names, limit in (
        ("Not selected", plan.skipped, 20),
        ("Ignored", plan.ignored, 3),
        ("Claimed by no component", plan.unclaimed, 10),
    ):
        if names:
            yield f"{title}: {some(names, limit)}"
    yield from (f"Note: {note}" for note in plan.notes)
