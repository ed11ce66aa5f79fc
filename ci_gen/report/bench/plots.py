"""The page's plots, as inline SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from html import escape
from statistics import fmean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from ci_gen.report.bench import units, view
from ci_gen.report.bench.compare import Row
from ci_gen.runtime.core.console import printable

MAX_ROWS = 40
COLOURS = {"slower": "#cf222e", "inconclusive": "#9a6700", "faster": "#1a7f37", "same": "#59636e"}


def figures(rows: Sequence[Row], min_effect: float) -> Iterator[str]:
    """The change by region, then each scan."""
    if changed := [row for row in rows if row.change is not None]:
        with _style():
            figure = _changes(changed, min_effect)
        yield figure
    scans: dict[tuple[str, str], dict[float, Row]] = defaultdict(dict)
    for row in rows:
        if row.point:
            scans[row.point.series, row.point.parameter][row.point.at] = row
    for (series, parameter), points in scans.items():
        if len(points) > 1:
            with _style():
                figure = _scan(series, parameter, dict(sorted(points.items())))
            yield figure


def _changes(rows: Sequence[Row], min_effect: float) -> str:
    ranked = sorted(rows, key=lambda row: (view.VERDICTS.index(row.verdict), -abs(row.loss)))
    kept = {row.path for row in ranked[:MAX_ROWS]}
    drawn = [row for row in rows if row.path in kept]
    changes = [max(-1e6, min(row.change or 0.0, 1e6)) for row in drawn]
    figure = Figure(figsize=(7, 0.5 + 0.2 * len(drawn)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.axvspan(-min_effect, min_effect, color="#eef1f4")
    axes.grid(axis="y", color="#eef1f4")
    axes.xaxis.set_tick_params(which="minor", length=0)
    axes.axvline(0, color="#8c959f", linewidth=0.8)
    # Neither one very wide interval nor one huge change may squeeze all the others.
    reach = max(2 * min_effect, 0.02, *(abs(change) * 0.6 for change in changes))
    left, right = min(0, *changes) - min(reach, 0.25), max(0, *changes) + reach
    if right > 1.5:
        axes.set_xscale("symlog", linthresh=0.2, linscale=0.6)
        axes.set_xticks([-0.5, -0.2, 0, 0.2, 0.5, 1, 3, 10, 100, 1e4])
    for y, (row, change) in enumerate(zip(drawn, changes, strict=True)):
        if row.interval:
            ends = [max(left, min(limit, right)) for limit in row.interval]
            axes.plot(ends, [y, y], color=COLOURS[row.verdict], linewidth=1.5)
        axes.plot(change, y, "o", color=COLOURS[row.verdict], markersize=4)
    axes.set_yticks(range(len(drawn)), [_short(" / ".join(row.path[-2:])) for row in drawn])
    for label, row in zip(axes.get_yticklabels(), drawn, strict=True):
        label.set_color(COLOURS[row.verdict])
    axes.set(xlim=(left, right), ylim=(len(drawn) - 0.3, -0.7))
    axes.set_xlabel(f"change in {_short(drawn[0].metric)} (slower is to the {_worse(drawn[0])})")
    axes.xaxis.set_major_formatter(lambda value, _: f"{round(value * 100, 2):+zg}%")
    which = f"The {len(drawn)} most notable of {len(rows):,} regions" if len(drawn) < len(rows) else "Each region"
    return _embed(figure, "changes", f"{which}: the change and its interval. The band is the minimum effect.")


def _worse(row: Row) -> str:
    return "left" if row.higher_is_better else "right"


def _scan(series: str, parameter: str, points: dict[float, Row]) -> str:
    first = next(iter(points.values()))
    figure = Figure(figsize=(4.4, 2.6))
    axes = figure.add_axes((0, 0, 1, 1))
    for label, colour, style in (("baseline", "#59636e", "s--"), ("current", "#0969da", "o-")):
        runs = {
            at: [value * scale for value in (row.baseline_runs if label == "baseline" else row.current_runs)]
            for at, row in points.items()
            if (scale := units.factor(row.unit, first.unit))
        }
        if runs := {at: values for at, values in runs.items() if values}:
            axes.plot(list(runs), [*map(fmean, runs.values())], style, color=colour, label=label, markersize=4)
            lows, highs = [*map(min, runs.values())], [*map(max, runs.values())]
            axes.fill_between(list(runs), lows, highs, color=colour, alpha=0.15, linewidth=0)
    if min(points) > 0 and max(points) / min(points) >= 16:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(lambda value, _: _short(units.show(value, first.unit)))
    axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
    axes.set(title=_short(series), xlabel=_short(parameter), ylabel=_short(first.metric))
    axes.legend(frameon=False)
    return _embed(figure, "scan", "Lines are means; bands span the runs.")


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 48 else f"{text[:16]}…{text[-31:]}"


def _embed(figure: Figure, kind: str, caption: str) -> str:
    stream = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(
            stream, format="svg", bbox_inches="tight", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = stream.getvalue()
    return f'<figure class="{kind}">{svg[svg.index("<svg") :]}<figcaption>{escape(caption)}</figcaption></figure>'


def _style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "svg.fonttype": "none",
            "svg.hashsalt": "ci-report",
            "text.parse_math": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
