"""The report as text, Markdown and JSON."""

import json
import math

from ci_gen.report.bench import view
from ci_gen.report.bench.compare import FAILING, Report
from ci_gen.runtime.core.console import count, markdown, printable

MARKDOWN_BYTES = 50_000  # for tables; a pull request comment holds 65,536 characters


def as_text(report: Report, depth: int | None = None) -> str:
    """The tree stands on the right, where long names push nothing aside, and the conclusion last."""
    out = []
    for benchmark in report.benchmarks:
        out += [printable(benchmark.pair.title), view.caption(benchmark), ""]
        for table in view.tables(benchmark, depth):
            grid = [(table.columns, table.title)]
            for line in table.lines:
                *numbers, verdict = line.cells
                name = line.branch + line.name + (f"  ({line.note})" if line.note else "")
                grid.append(([*numbers, verdict.upper() if verdict in FAILING else verdict], name))
            *widths, last = (max(map(len, column)) for column in zip(*(cells for cells, _ in grid), strict=True))
            for cells, name in grid:
                out.append("  ".join(["", *map(str.rjust, cells, widths), cells[-1].ljust(last), name]))
            out.append("")
    closing = [view.method(report), view.headline(report), *(f"- {line}" for line in view.findings(report))]
    return "\n".join([*out, *filter(None, closing)])


def as_markdown(report: Report, depth: int | None = None) -> str:
    """The conclusion first, then folded tables. Where room runs out, the least interesting rows go."""
    out = ["## Benchmarks", "", f"**{view.headline(report)}**", ""]
    out += [f"- {markdown(line)}" for line in view.findings(report)]
    tables = [(each, table) for each in report.benchmarks for table in view.tables(each, depth)]
    frames = [
        [
            "",
            f"<details><summary>{markdown(each.pair.title)}: {markdown(table.title)}</summary>",
            "",
            markdown(view.caption(each)),
            "",
            f"| {table.subject} | {' | '.join(table.columns)} |",
            f"|---|{'--:|' * (len(table.columns) - 1)}---|",
        ]
        for each, table in tables
    ]
    rows = [
        (index, line.cells[-1], _markdown_row(line))
        for index, (_, table) in enumerate(tables)
        for line in table.lines
        if line.cells[-1]
    ]
    room, kept, opened = MARKDOWN_BYTES, set(), set()
    for number, (index, _, text) in sorted(enumerate(rows), key=lambda item: view.VERDICTS.index(item[1][1])):
        room -= len(text.encode()) + (0 if index in opened else len("".join(frames[index]).encode()) + 20)
        if room < 0:
            break
        kept.add(number)
        opened.add(index)
    for number in sorted(kept):
        frames[rows[number][0]].append(rows[number][2])
    for index in sorted(opened):
        out += [*frames[index], "", "</details>"]
    if len(kept) < len(rows):
        out += ["", f"Left out for length: {count(len(rows) - len(kept), 'row')}. The other formats have them all."]
    return "\n".join([*out, "", markdown(view.method(report))])


def _markdown_row(line: view.Line) -> str:
    *numbers, verdict = map(markdown, line.cells)
    verdict = (f"**{verdict}**" if verdict in FAILING else verdict) + (f" ({markdown(line.note)})" if line.note else "")
    return f"| {' | '.join([markdown(' / '.join(line.path)), *numbers, verdict])} |"


def as_json(report: Report, depth: int | None = None) -> str:
    benchmarks = [
        {
            "name": each.pair.title,
            "metadata": each.pair.metadata,
            "baseline_files": [str(run.file) for run in each.pair.baseline],
            "current_files": [str(run.file) for run in each.pair.current],
            "notes": each.pair.notes,
        }
        for each in report.benchmarks
    ]
    regions = [
        {
            "benchmark": each.pair.title,
            "path": row.path,
            "metric": row.metric,
            "unit": row.unit,
            "higher_is_better": row.higher_is_better,
            "baseline": row.baseline,
            "current": row.current,
            "difference": row.difference,
            "change": _finite(row.change),
            "interval": row.interval and [_finite(limit) for limit in row.interval],
            "verdict": row.verdict,
            "note": row.note,
            "baseline_runs": row.baseline_runs,
            "current_runs": row.current_runs,
        }
        for each in report.benchmarks
        for row in view.shown(each.rows, depth)
    ]
    checks = [
        {
            "benchmark": each.pair.title,
            "name": check.name,
            "baseline": _finite(check.baseline),
            "current": _finite(check.current),
            "verdict": check.verdict,
            "note": check.note,
        }
        for each in report.benchmarks
        for check in each.checks
    ]
    summary = {"outcome": report.outcome, "summary": view.headline(report), "findings": view.findings(report)}
    return json.dumps({**summary, "benchmarks": benchmarks, "regions": regions, "checks": checks}, indent=2)


def _finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return value if value is not None and math.isfinite(value) else None
