"""The Gantt chart as SVG: a row for each runner, grouped by pool, with both bounds drawn."""

from collections.abc import Iterator
from html import escape

from ci_gen.report.results.words import clip, duration
from ci_gen.report.timeline.analysis import Runner, Timeline
from ci_gen.report.timeline.model import Task
from ci_gen.report.timeline.tables import by_pool
from ci_gen.runtime.core.console import count

WIDTH, LEFT, RIGHT, TOP, HEADING, CHARACTER = 1150, 190, 55, 62, 26, 6.2
TICKS = (0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
STYLE = """
.gantt { min-width: 50rem } .gantt text { font-size: 11px; fill: #59636e; pointer-events: none }
.gantt .end { text-anchor: end } .gantt .middle { text-anchor: middle }
.gantt .pool { font-size: 12px; font-weight: 600; fill: #1f2328; paint-order: stroke; stroke: #fff; stroke-width: 4 }
.gantt .tick { stroke: #d1d9e0 } .gantt .lane { fill: #818b981f } .gantt .wait { fill: #bf8700 }
.gantt .name { fill: #1f2328 } .gantt .job:hover { stroke: #1f2328 } .job { --color: #a5cdf7; fill: var(--color) }
.job.critical { --color: #c297ff } .job.broken { --color: #ff9a94 } .gantt .broken.critical { stroke: #8250df }
.area { --color: #1a7f37 } .path { --color: #8250df }
.key.wait { --color: #bf8700; height: 3px; vertical-align: middle }
.gantt line.area, .gantt line.path { stroke: var(--color); stroke-width: 2; stroke-dasharray: 6 3 }
.gantt text.area, .gantt text.path { fill: var(--color); font-size: 12px; font-weight: 600 }
.key { display: inline-block; width: 1.2rem; height: .7rem; margin: 0 .3rem 0 1rem; background: var(--color) }
"""
LEGEND = {"job": "job", "job critical": "on the critical path", "job broken": "did not pass", "wait": "queued"}


class Gantt:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._span = max(timeline.makespan, timeline.area_bound, timeline.critical_seconds) or 1
        self._critical = set(timeline.critical_path)
        self._row = 26 if len(timeline.runners) <= 30 else 16

    def html(self) -> str:
        rows, y = [], TOP
        for name, runners in by_pool(self._timeline).items():
            rows.append(_label(0, y + HEADING - 7, f"{name} · {count(len(runners), 'runner')}", "pool"))
            y += HEADING
            for runner in runners:
                rows += self._lane(runner, y)
                y += self._row
        legend = "".join(f'<span class="key {kind}"></span>{meaning}' for kind, meaning in LEGEND.items())
        return (
            f'<p class="muted">Point at a job for its name and times.{legend}</p><div class="scroll">'
            f'<svg class="gantt" viewBox="0 0 {WIDTH} {y + 24}" role="img" aria-label="Jobs by runner over time">'
            f"{''.join([*self._axis(y), *rows, *self._bounds(y)])}</svg></div>"
        )

    def _x(self, seconds: float) -> float:
        return LEFT + max(0, seconds) / self._span * (WIDTH - LEFT - RIGHT)

    def _axis(self, bottom: int) -> Iterator[str]:
        step = next((step for step in TICKS if self._span / step <= 12), self._span / 10)
        for tick in range(int(self._span / step) + 1):
            x, text = self._x(tick * step), duration(tick * step).removesuffix(" 00s").removesuffix(" 00m")
            yield _line(x, TOP, bottom + 4, "tick")
            yield from (_label(x, y, text, "middle") for y in (TOP - 5, bottom + 18))
        yield _label(WIDTH, TOP - 5, "idle", "end")

    def _bounds(self, bottom: int) -> Iterator[str]:
        timeline = self._timeline
        bounds = [
            ("area bound", timeline.area_bound, "area", 14),
            ("critical path", timeline.critical_seconds, "path", 32),
        ]
        for name, seconds, kind, y in bounds:
            x = self._x(seconds)
            yield _line(x, y - 10, y + 4, kind) + _line(x, TOP, bottom, kind)
            yield _label(x - 6, y, f"{name} {duration(seconds)}", f"{kind} end")

    def _lane(self, runner: Runner, y: int) -> Iterator[str]:
        name, baseline = clip(runner.name), y + self._row / 2 + 3
        yield _label(LEFT - 8, baseline, name if len(name) <= 28 else f"…{name[-27:]}", "end")
        yield _label(WIDTH, baseline, f"{runner.idle_percent:.0f}%", "end")
        yield _box(LEFT, WIDTH - RIGHT, y, self._row - 3, "lane")
        for task in runner.tasks:
            yield from self._bar(task, y, baseline)

    def _bar(self, task: Task, y: int, baseline: float) -> Iterator[str]:
        start = task.start - self._timeline.origin
        left, right = self._x(start), self._x(start + task.seconds)
        if task.wait and left - self._x(start - task.wait) >= 1:
            yield _box(self._x(start - task.wait), left, y + self._row - 3, 2, "wait")
        kind = "job"
        if task in self._critical:
            kind += " critical"
        if task.state != "passed":
            kind += " broken"
        tip = f"{clip(task.name)}\n{clip(task.state)} in {duration(task.seconds)}, from {duration(start)}"
        tip += f", after {duration(task.wait)} in the queue" if task.wait else ""
        yield _box(left, right - min(1, (right - left) / 5), y, self._row - 3, kind, tip)
        if (room := int((right - left - 8) / CHARACTER)) >= 6:
            name = clip(task.name)
            yield _label(left + 4, baseline - 1, name if len(name) <= room else f"{name[: room - 1]}…", "name")


def _label(x: float, y: float, text: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.0f}">{escape(clip(text))}</text>'


def _line(x: float, top: int, bottom: int, kind: str) -> str:
    return f'<line class="{kind}" x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{bottom}"/>'


def _box(left: float, right: float, y: int, height: int, kind: str, tip: str = "") -> str:
    place = f'x="{left:.1f}" y="{y}" width="{max(0.5, right - left):.1f}" height="{height}"'
    return f'<rect class="{kind}" {place}>{tip and f"<title>{escape(tip)}</title>"}</rect>'
