"""What every form of the report says, as plain text that each one escapes in its own way."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_gen.report.bench import stats, units
from ci_gen.report.bench.checks import CheckRow
from ci_gen.report.bench.compare import FAILING, Benchmark, Report, Row
from ci_gen.report.bench.model import Region
from ci_gen.runtime.core.console import count, printable, some

VERDICTS = ("slower", "differs", "missing", "inconclusive", "faster", "new", "same")
COLUMNS = ("baseline", "current", "difference", "change", "interval", "verdict")
CHECK_COLUMNS = ("baseline", "current", "verdict")


@dataclass(frozen=True)
class Line:
    name: str
    cells: Sequence[str]  # the last is the verdict
    note: str = ""
    branch: str = ""  # the tree's lines to the left of the name
    path: Region = ()


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    lines: Sequence[Line]
    subject: str = "region"
    rows: Sequence[Row] = ()


def headline(report: Report) -> str:
    def tally(counts: Counter[str], noun: str) -> str:
        parts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])
        return f"{count(counts.total(), noun)}: {parts}." if counts else ""

    word = {
        "passed": "Passed: no regression found.",
        "failed": "Failed.",
        "inconclusive": "Inconclusive: too little data to judge, or all of it excluded, which is not a pass.",
    }[report.outcome]
    return " ".join(filter(None, [word, tally(report.region_counts, "region"), tally(report.check_counts, "check")]))


def findings(report: Report, limit: int = 10) -> list[str]:
    """What to look at first, worst first, and what to do about too little data."""
    found = [finding for each in report.benchmarks for finding in _ranked_findings(each, report)]
    lines = [line for _, line in sorted(found, key=lambda item: -item[0])]
    if len(lines) > limit:
        lines[limit:] = [f"And {len(lines) - limit:,} more."]
    if short := [each.pair.title for each in report.benchmarks if each.lacks_runs]:
        lines.append(
            f"Too few runs of {some(short)}: a verdict needs {stats.MIN_RUNS} separate runs in all, and five a side "
            "is better. Repetitions inside one process are one run. With a dated folder, raise --history."
        )
    elif report.outcome == "inconclusive" and report.region_counts["inconclusive"]:
        lines.append("The runs vary too much for their number: add runs, or use a quieter machine.")
    return [printable(line) for line in (*lines, *report.notes)]


def _ranked_findings(benchmark: Benchmark, report: Report) -> Iterator[tuple[float, str]]:
    """Highest first: lost benchmarks and wrong values, slower regions, missing regions, then doubts."""
    if not benchmark.pair.current:
        yield math.inf, f"{benchmark.pair.title} vanished: only the baseline has it."
        return
    prefix = f"{benchmark.pair.title}: " if len(report.benchmarks) > 1 else ""
    for check in benchmark.checks:
        if check.verdict in FAILING:
            what = "differs" if check.verdict == "differs" else "is missing"
            yield math.inf, f"{prefix}check {check.name} {what}{_aside(check.note)}."
    for row in benchmark.rows:
        name = prefix + "/".join(row.path)
        if row.verdict == "missing":
            yield 0.0, f"{name} is missing{_aside(row.note or row.metric)}."
        elif row.verdict == "slower":
            yield 1 + row.loss, f"{name} is slower: {row.metric} {_percent(row.change) or 'was 0'}."
        elif row.verdict == "inconclusive" and row.interval and row.loss > report.options.min_effect:
            yield -1 / row.loss, f"{name} may be slower: {row.metric} {_percent(row.change)}, but that could be noise."


def method(report: Report) -> str:
    if not report.region_counts:
        return ""
    options = report.options
    allowance = f" and {units.show(*options.allowance)}" if options.allowance else ""
    return printable(
        f"Values are means over runs. To be slower or faster, a region must change by more than "
        f"{options.min_effect * 100:g}%{allowance} and its interval exclude zero. "
        f"The intervals hold together with {1 - 2 * stats.ALPHA:.0%} confidence."
    )


def caption(benchmark: Benchmark) -> str:
    pair = benchmark.pair
    runs = f"{count(len(pair.baseline), 'baseline run')}, {count(len(pair.current), 'current run')}."
    return printable(" ".join([runs, *pair.notes]))


def shown(rows: Sequence[Row], depth: int | None) -> list[Row]:
    """A depth hides no failure."""
    return [row for row in rows if depth is None or len(row.path) <= depth or row.verdict in FAILING]


def tables(benchmark: Benchmark, depth: int | None) -> Iterator[Table]:
    metrics = defaultdict(list)
    for row in shown(benchmark.rows, depth):
        metrics[row.metric, row.higher_is_better].append(row)
    for (metric, higher), rows in metrics.items():
        title = f"{printable(metric)}, {'higher' if higher else 'lower'} is better"
        by_path = {row.path: row for row in rows}
        lines = [_line(path, branch, by_path.get(path)) for path, branch in _tree(list(by_path))]
        ordered = [by_path[line.path] for line in lines if line.path in by_path]
        yield Table(title, COLUMNS, lines, rows=ordered)
    if benchmark.checks:
        yield Table("check values", CHECK_COLUMNS, [_check_line(check) for check in benchmark.checks], "check")


def _tree(paths: Sequence[Region]) -> Iterator[tuple[Region, str]]:
    """Each path and ancestor, parents first, with the lines that draw its branch."""
    children: dict[Region, dict[Region, None]] = defaultdict(dict)
    for path in paths:
        while path and path not in children[path[:-1]]:
            children[path[:-1]][path] = None
            path = path[:-1]

    def below(parent: Region, indent: str) -> Iterator[tuple[Region, str]]:
        for number, path in enumerate(children[parent], 1):
            if not parent:
                fork, stem = "", ""
            elif number == len(children[parent]):
                fork, stem = "└ ", "  "
            else:
                fork, stem = "├ ", "│ "
            yield path, indent + fork
            yield from below(path, indent + stem)

    return below((), "")


def _line(path: Region, branch: str, row: Row | None) -> Line:
    cells = [""] * len(COLUMNS)
    if row:
        amounts = ((row.baseline, ""), (row.current, ""), (row.difference, "+"))
        cells = ["" if value is None else printable(units.show(value, row.unit, sign)) for value, sign in amounts]
        cells += [_percent(row.change), " to ".join(map(_percent, row.interval or ())), row.verdict]
    return Line(printable(path[-1]), cells, printable(row.note) if row else "", branch, path)


def _check_line(check: CheckRow) -> Line:
    values = ["" if value is None else repr(value) for value in (check.baseline, check.current)]
    return Line(printable(check.name), [*values, check.verdict], check.note, path=(check.name,))


def _percent(change: float | None) -> str:
    if change is None:
        return ""
    if abs(change) > 99.99:
        return ">+9999%" if change > 0 else "<-9999%"
    return f"{change:+z.1%}"


def _aside(note: str) -> str:
    return f" ({note})" if note else ""
