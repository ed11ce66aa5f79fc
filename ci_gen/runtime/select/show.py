"""A plan as text, Markdown and JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

from ..core.cells import arguments, flatten
from ..core.console import count, markdown, printable, some
from .plan import Job, Plan

MAX_MARKDOWN = 60_000  # fits a pull-request comment, and so a step summary
MAX_CELLS_SHOWN = 16


def as_json(plan: Plan) -> str:
    return json.dumps(
        {
            "everything": plan.everything,
            "components": [{"name": name, "reasons": reasons} for name, reasons in plan.reasons.items()],
            "jobs": [job.describe() for job in plan.jobs],
            "left_out": [{**job.describe(), "reason": reason} for job, reason in plan.left_out],
            "skipped": plan.skipped,
            "files": {"changed": plan.changed, "ignored": plan.ignored, "unclaimed": plan.unclaimed},
            "notes": plan.notes,
        }
    )


def as_text(plan: Plan) -> str:
    lines = [headline(plan)]
    for name, reasons, suites in _components(plan):
        lines += ["", name, *(f"  because {reason}" for reason in reasons)]
        for title, details in suites:
            lines += [f"  {title}", *(f"    {detail}" for detail in details)]
    footer = list(_footer(plan))
    return "\n".join(map(printable, [*lines, "", *footer] if footer else lines))


def as_markdown(plan: Plan) -> str:
    lines = [f"### {markdown(headline(plan))}", ""]
    if plan.reasons:
        lines += ["| Component | Jobs | Why |", "|---|---|---|"]
    size = 0
    for shown, (name, reasons, suites) in enumerate(_components(plan)):
        jobs = [line for title, details in suites for line in [title, *details]]
        row = "| " + " | ".join("<br>".join(map(markdown, cell)) for cell in ([name], jobs, reasons)) + " |"
        size += len(row)
        if size > MAX_MARKDOWN:
            lines.append(f"| and {count(len(plan.reasons) - shown, 'more component')} | | |")
            break
        lines.append(row)
    return "\n".join([*lines, "", *(f"- {markdown(line)}" for line in _footer(plan))]).rstrip()


def headline(plan: Plan) -> str:
    jobs = count(len(plan.jobs), "job") if plan.jobs else "No jobs"
    if plan.everything:
        return f"{jobs}: everything, because {plan.everything}"
    if not plan.changed:
        return f"{jobs}: {plan.source}" + ("" if plan.jobs else " (no file changed)")
    return f"{jobs} for {count(len(plan.changed), 'changed file')} ({plan.source})"


def _components(plan: Plan) -> Iterator[tuple[str, list[str], list[tuple[str, list[str]]]]]:
    """Each selected component, its own reasons, and a title and details for each of its suites."""
    rows: dict[str, dict[str, dict[str, list[Job]]]] = {name: {} for name in plan.reasons}
    for job, why in [*((job, "") for job in plan.jobs), *plan.left_out]:
        rows[job.suite["component"]].setdefault(job.suite["id"], {}).setdefault(why, []).append(job)
    for name, suites in rows.items():
        reasons = [reason for reason in plan.reasons[name] if reason != plan.everything]
        yield name, reasons, [_suite(groups) for groups in suites.values()]


def _suite(groups: dict[str, list[Job]]) -> tuple[str, list[str]]:
    suite, running = next(iter(groups.values()))[0].suite, groups.get("", [])
    title = f"{count(len(running), 'job')} on {suite['host']}" + " (advisory)" * suite["advisory"]
    if suite["id"] != suite["component"]:
        title = f"{suite['name']}: {title}"
    if len(running) == len(suite["cells"]):
        axes: dict[str, dict[str, None]] = {}
        for job in running:
            for axis, value in flatten(job.cell).items():
                axes.setdefault(axis, {})[value] = None
        grid = " ".join(f"{axis}={some(list(values), 6).replace(', ', '|')}" for axis, values in axes.items())
        return f"{title}: {grid}" if grid else title, []
    details = []
    for why, jobs in groups.items():
        cells = [" ".join(arguments(job.cell)) or "its one job" for job in jobs[:MAX_CELLS_SHOWN]]
        cells += [f"{len(jobs) - MAX_CELLS_SHOWN} more"] * (len(jobs) > MAX_CELLS_SHOWN)
        details += [f"left out: {cell} ({why})" if why else f"runs:     {cell}" for cell in cells]
    return title, details


def _footer(plan: Plan) -> Iterator[str]:
    hosts = Counter(job.suite["host"] for job in plan.jobs)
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
