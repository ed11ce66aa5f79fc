"""Compare benchmark results with a baseline: did anything get slower, vanish or compute other values?"""

import argparse
import math
from pathlib import Path

from ci_gen.cli.output import add_output, emit
from ci_gen.report.bench.units import quantity
from ci_gen.runtime.core.console import FAILED, OK, UserError, count, some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side, what in (("baseline", "the reference"), ("current", "the change")):
        parser.add_argument(
            f"--{side}",
            nargs="+",
            action="extend",
            type=Path,
            required=True,
            metavar="PATH",
            help=f"results of {what}: .cali or JSON files, one per run, or folders to search",
        )
    add_output(parser, (".md", ".html"))
    parser.add_argument("--depth", type=positive_integer, metavar="N", help="show N levels, and any failure below")

    add = parser.add_argument_group("what to compare").add_argument
    add("--metric", action="append", default=[], metavar="NAME", help="instead of the usual one; repeatable")
    add("--better", choices=("higher", "lower"), help="for a metric that is neither a time nor a rate")
    add("--exclude", action="append", default=[], metavar="GLOB", help="leave out a benchmark, region/path or check")
    add("--ignore-metadata", action="append", default=[], metavar="KEY", help="pair runs that differ in KEY (a glob)")
    add("--history", type=positive_integer, default=1, metavar="N", help="use a dated folder's latest N dates (1)")
    add("--checks-only", action="store_true", help="compare check values and no timings")

    add = parser.add_argument_group("verdicts").add_argument
    add("--min-effect", type=percentage, default=0.05, metavar="PERCENT", help="the least change that counts (5)")
    add("--allowance", type=quantity, metavar="AMOUNT", help="a change must also exceed this, such as 10ms or 2GB/s")
    add("--tolerance", type=tolerance, default=1e-9, metavar="REL", help="relative, for check values (1e-9)")
    add("--abs-tolerance", type=tolerance, default=0.0, metavar="ABS", help="absolute, for check values (0)")
    add("--allow-inconclusive", action="store_true", help="exit 0, not 1, when there is too little data to judge")


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def percentage(text: str) -> float:
    value = tolerance(text.removesuffix("%"))
    if 0 < value < 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"{text} is ambiguous; write {text}% or {value * 100:g}%")
    return value / 100


def run(args: argparse.Namespace) -> int:
    from ci_gen.report.bench import compare, files, pairing, render

    current = files.load(args.current)
    current_files = frozenset(found.run.file.resolve() for found in current.found)
    baseline = files.load(args.baseline, taken=current_files)
    inputs = current_files | {found.run.file.resolve() for found in baseline.found}
    for path in args.output:
        if path.resolve() in inputs:
            raise UserError(f"{path} holds benchmark results; choose another file for --output")

    options = compare.Options(
        metrics=args.metric,
        higher_is_better=args.better and args.better == "higher",
        min_effect=args.min_effect,
        allowance=args.allowance,
        tolerance=args.tolerance,
        abs_tolerance=args.abs_tolerance,
        checks_only=args.checks_only,
        exclude=args.exclude,
    )
    skipped = [str(file) for file in (*baseline.skipped, *current.skipped)]
    notes = [f"Skipped {count(len(skipped), 'file')} with no benchmark results: {some(skipped)}."] if skipped else []
    report = compare.compare(pairing.pair(baseline, current, args.ignore_metadata, args.history), options, notes)

    def as_html() -> str:
        from ci_gen.report.bench import html  # matplotlib is slow to import

        return html.as_html(report, args.depth)

    renderers = {
        "text": lambda: render.as_text(report, args.depth),
        "json": lambda: render.as_json(report, args.depth),
        "markdown": lambda: render.as_markdown(report, args.depth),
        "html": as_html,
    }
    emit(args, renderers)
    return (
        OK if report.outcome == "passed" or (report.outcome == "inconclusive" and args.allow_inconclusive) else FAILED
    )
