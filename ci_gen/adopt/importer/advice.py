"""The edits to the new specs that are likely to save the most time on the project's own runners."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.pasting import COMMANDS
from ci_gen.runtime.core.console import count, some
from ci_gen.spec.document import typed
from ci_gen.spec.model import Project, Suite

SHOWN = 3
LONG_MINUTES = 60
NIGHTLY = 0.2  # what a job that no change starts weighs, beside one that each change does
# At the start of a command: one inside `docker run` or another launcher is not a step that `tests` could replace.
_TESTS = re.compile(
    r"(?m)(?<!\\\n)(?:^|&&|;)[ \t]*(?:\w+=\S*\s+|(?:uv|poetry|pixi) run\s+|\S*python[\d.]* -m\s+)*"
    r"(pytest|ctest)(?![\w.=-])"
)
_BUILD = re.compile(r"(?m)^\s*(cmake --build|make|ninja)\b")
# By kind: the share of a job's time that it is assumed to save, and what to do.
_EDITS = {
    "pytest": (0.5, "write the pytest step as `tests: {pytest: ARGUMENTS, affected: true}`"),
    "ctest": (0.4, "write the ctest step as `tests: {ctest: ARGUMENTS}`, which runs many at once"),
    "tiers": (0.5, "run fewer cells on pull requests, with `tiers: {pull_request: reduced}`"),
    "split": (0.35, "build on a host without GPUs, with `split`"),
    "ccache": (0.3, "set `ccache: true`"),
    "paths": (0.25, "narrow `paths`, which now has every file"),
    "silence": (0.05, "end a job that hangs, with `silence-minutes: 20`"),
    "hold": (0.2, "let drafts wait, with `hold: draft` on the host"),
}


@dataclass(frozen=True)
class Advice:
    kind: str
    edit: str
    suites: list[str]
    jobs: int

    def __str__(self) -> str:
        return f"In {some(self.suites, 2)} ({count(self.jobs, 'job')}): {self.edit}."


def advise(project: Project) -> list[Advice]:
    """Nothing has been timed yet, so each job counts the same."""
    suites: dict[str, list[Suite]] = {}
    for suite in filter(_is_on_own_runners, project.suites):
        for kind in _kinds(project, suite):
            suites.setdefault(kind, []).append(suite)

    def saving(kind: str) -> float:
        return _EDITS[kind][0] * sum(s.job_count * (1 if _on_changes(s) else NIGHTLY) for s in suites[kind])

    return [
        Advice(kind, _EDITS[kind][1], [s.id for s in suites[kind]], sum(s.job_count for s in suites[kind]))
        for kind in sorted(suites, key=saving, reverse=True)[:SHOWN]
    ]


def _is_on_own_runners(suite: Suite) -> bool:
    stage = suite.stages[0]
    job = {"runs-on": stage.host.labels} | stage.environment.github
    return runners.is_own_linux(job, () if stage.computed else suite.matrix.cells)


def _on_changes(suite: Suite) -> bool:
    return _on_requests(suite) or "push" in (suite.events or ())


def _on_requests(suite: Suite) -> bool:
    return suite.events is None or "pull_request" in suite.events


def _kinds(project: Project, suite: Suite) -> Iterator[str]:
    commands = "\n".join(step.env.get(COMMANDS, step.run) for step in suite.steps if not step.tests)
    stage = suite.stages[0]
    frameworks = sorted(set(_TESTS.findall(commands)))
    yield from frameworks
    if _BUILD.search(commands):
        yield "ccache"
        if frameworks and re.search(r"(?i)gpu|cuda|rocm|nvidia|[ahv]100", " ".join(stage.host.labels)):
            yield "split"
    if suite.scripted and stage.timeout_minutes > LONG_MINUTES and not any(s.silence_minutes for s in suite.steps):
        yield "silence"
    if _on_changes(suite) and project.components[suite.component].patterns == ["**"]:
        yield "paths"
    if not _on_requests(suite) or typed(project.triggers.get("pull_request")) is False:
        return
    if len(suite.matrix.cells) > 3 and len(suite.matrix.cells[0]) > 1 and not project.standalone:
        yield "tiers"
    if stage.host.labels and not stage.host.hold and not project.standalone:
        yield "hold"
