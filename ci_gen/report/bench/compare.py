"""From pairs of runs to verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from statistics import fmean

from ci_gen.report.bench import stats, units
from ci_gen.report.bench.checks import CheckRow, compare_check
from ci_gen.report.bench.model import Point, Region, Run, Sample
from ci_gen.report.bench.pairing import Pair
from ci_gen.runtime.core.console import UserError, printable, suggest

FAILING = ("slower", "differs", "missing")
JUDGED = ("slower", "faster", "same")


@dataclass(frozen=True, kw_only=True)
class Options:
    metrics: Sequence[str] = ()
    higher_is_better: bool | None = None  # for metrics whose files do not say
    min_effect: float = 0.05
    allowance: tuple[float, str] | None = None
    tolerance: float = 1e-9
    abs_tolerance: float = 0.0
    checks_only: bool = False
    exclude: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Row:
    """One metric in one region, with each run's value in one unit."""

    path: Region
    metric: str
    unit: str = ""
    higher_is_better: bool = False
    resolution: float = 0.0
    point: Point | None = None
    baseline_runs: Sequence[float] = ()
    current_runs: Sequence[float] = ()
    verdict: str = "inconclusive"
    change: float | None = None
    interval: tuple[float, float] | None = None
    note: str = ""

    @property
    def baseline(self) -> float | None:
        return fmean(self.baseline_runs) if self.baseline_runs else None

    @property
    def current(self) -> float | None:
        return fmean(self.current_runs) if self.current_runs else None

    @property
    def difference(self) -> float | None:
        return None if self.baseline is None or self.current is None else self.current - self.baseline

    @property
    def loss(self) -> float:
        """The relative change, positive when it is for the worse."""
        return (self.change or 0.0) * (-1 if self.higher_is_better else 1)


@dataclass(frozen=True)
class Benchmark:
    pair: Pair
    rows: Sequence[Row]
    checks: Sequence[CheckRow]

    @property
    def failed(self) -> bool:
        verdicts = {row.verdict for row in self.rows} | {check.verdict for check in self.checks}
        return not self.pair.current or not verdicts.isdisjoint(FAILING)

    @property
    def lacks_runs(self) -> bool:
        runs = [len(row.baseline_runs) + len(row.current_runs) for row in self.rows if row.difference is not None]
        return bool(runs) and max(runs) < stats.MIN_RUNS


@dataclass(frozen=True)
class Report:
    benchmarks: Sequence[Benchmark]
    options: Options
    notes: Sequence[str] = ()

    @property
    def region_counts(self) -> Counter[str]:
        return Counter(row.verdict for benchmark in self.benchmarks for row in benchmark.rows)

    @property
    def check_counts(self) -> Counter[str]:
        return Counter(check.verdict for benchmark in self.benchmarks for check in benchmark.checks)

    @property
    def outcome(self) -> str:
        """passed, failed or inconclusive. Check values that agree say nothing about speed."""
        if any(each.failed for each in self.benchmarks):
            return "failed"
        judged = not set(self.region_counts or self.check_counts).isdisjoint(JUDGED)
        return "passed" if judged and not any(each.lacks_runs for each in self.benchmarks) else "inconclusive"


def compare(pairs: Sequence[Pair], options: Options, notes: Sequence[str] = ()) -> Report:
    _check_metrics([run for pair in pairs for run in (*pair.baseline, *pair.current)], options.metrics)
    pairs = [pair for pair in pairs if not _excluded(pair.title, options)]
    tables = [[] if options.checks_only else _rows(pair, options) for pair in pairs]
    checks = [_checks(pair, options) for pair in pairs]
    if options.checks_only and not any(checks):
        raise UserError('--checks-only found no check values; the benchmark must write them under "checks"')
    shared = [row for table in tables for row in table if row.baseline_runs and row.current_runs]
    if options.allowance and shared and not any(units.factor(options.allowance[1], row.unit) for row in shared):
        raise UserError(printable(f"--allowance is in {options.allowance[1]}, but the values are in {shared[0].unit}"))
    benchmarks = [
        Benchmark(pair, [_judge(row, pair, options, len(shared)) for row in table], values)
        for pair, table, values in zip(pairs, tables, checks, strict=True)
    ]
    return Report(benchmarks, options, notes)


def _check_metrics(runs: Sequence[Run], wanted: Iterable[str]) -> None:
    known = {name for run in runs for name in run.metrics}
    for name in wanted:
        if name not in known and not any(name in run.aliases for run in runs):
            raise UserError(printable(f"no run has the metric '{name}'; {suggest(name, known)}"))


def _excluded(name: str, options: Options) -> bool:
    """A pattern also covers what lies beneath it: a region's children, or a benchmark's variants."""
    return any(fnmatchcase(name, glob + tail) for glob in options.exclude for tail in ("", "/*", " (*"))


def _checks(pair: Pair, options: Options) -> list[CheckRow]:
    names = dict.fromkeys(name for run in (*pair.baseline, *pair.current) for name in run.checks)
    return [
        compare_check(name, pair.baseline, pair.current, options.tolerance, options.abs_tolerance)
        for name in names
        if not _excluded(name, options)
    ]


def _metrics(pair: Pair, options: Options) -> list[str]:
    runs = [*pair.baseline, *pair.current]
    chosen = [
        run.aliases.get(name, name)
        for run in runs
        for name in options.metrics
        if run.aliases.get(name, name) in run.metrics
    ]
    # A benchmark that has none of the chosen metrics is still judged, on its usual ones.
    return list(dict.fromkeys(chosen or (name for run in runs for name in run.default_metrics)))


def _rows(pair: Pair, options: Options) -> list[Row]:
    rows = []
    for metric in _metrics(pair, options):
        samples: dict[Region, tuple[list[Sample], list[Sample]]] = defaultdict(lambda: ([], []))
        for side, runs in enumerate((pair.baseline, pair.current)):
            for run in runs:
                for path, sample in run.metrics.get(metric, {}).items():
                    samples[path][side].append(sample)
        rows += [_row(path, metric, *sides, options) for path, sides in samples.items()]
    # A benchmark that reported only an error has no samples.
    unmeasured = {path for run in pair.current for path in run.errors} - {row.path for row in rows}
    rows += [Row(path=path, metric=pair.current[0].default_metrics[0]) for path in sorted(unmeasured)]
    return [row for row in rows if not _excluded("/".join(row.path), options)]


def _row(path: Region, metric: str, old: list[Sample], new: list[Sample], options: Options) -> Row:
    first = (old or new)[0]
    name = f"the {metric} of {'/'.join(path)}"

    def scale(sample: Sample) -> float:
        factor = units.factor(sample.unit, first.unit)
        if factor is None:
            raise UserError(printable(f"{name} is in both '{first.unit}' and '{sample.unit}'; use units that convert"))
        if sample.higher_is_better != first.higher_is_better:
            raise UserError(printable(f"runs disagree on whether higher is better for {name}; correct 'better'"))
        return factor

    higher = options.higher_is_better if first.higher_is_better is None else first.higher_is_better
    if higher is None:
        raise UserError(printable(f"is more of '{metric}' good or bad? Say --better higher or --better lower"))
    return Row(
        path=path,
        metric=metric,
        unit=first.unit,
        higher_is_better=higher,
        resolution=max(sample.resolution * scale(sample) for sample in old + new),
        point=first.point,
        baseline_runs=[sample.value * scale(sample) for sample in old],
        current_runs=[sample.value * scale(sample) for sample in new],
    )


def _judge(row: Row, pair: Pair, options: Options, tests: int) -> Row:
    if error := next((run.errors[row.path] for run in pair.current if row.path in run.errors), None):
        return replace(row, verdict="missing", note=f"failed: {error}")
    if not row.baseline_runs or not row.current_runs:
        return replace(row, verdict="missing" if row.baseline_runs else "new")
    amount, unit = options.allowance or (0.0, row.unit)
    estimate = stats.judge(
        row.baseline_runs,
        row.current_runs,
        higher_is_better=row.higher_is_better,
        min_effect=options.min_effect,
        allowance=amount * (units.factor(unit, row.unit) or 0.0),
        resolution=row.resolution,
        tests=tests,
    )
    partial = len(row.current_runs) < len(pair.current)
    note = f"in {len(row.current_runs)} of {len(pair.current)} current runs" if partial else ""
    return replace(row, verdict=estimate.verdict, change=estimate.change, interval=estimate.interval, note=note)
