"""The edits to the new specs that are likely to save the most time on the project's own runners."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ci_gen.adopt.importer import runners
from ci_gen.generate.expressions import texts_in
from ci_gen.runtime.core.console import count, some
from ci_gen.spec.model import Project, Suite

SHOWN = 3
NIGHTLY = 0.2  # what a job that no change starts weighs, beside one that each change does
_TESTS = re.compile(r"(?m)^[^#\n]*?(?<![\w.-])(?<!install )(pytest|ctest)(?![\w.=-])")
_BUILD = re.compile(r"(?m)^\s*(cmake --build|make|ninja)\b")
# By kind: the share of a job's time that it is assumed to save, and what to do.
_EDITS = {
    "pytest": (0.5, "write the pytest step as `tests: {pytest: ARGUMENTS, affected: true}`"),
    "ctest": (0.4, "write the ctest step as `tests: {ctest: ARGUMENTS}`, which runs many at once"),
    "tiers": (0.5, "run fewer cells on pull requests, with `tiers: {pull_request: reduced}`"),
    "split": (0.35, "build on a host without GPUs, with `split`"),
    "ccache": (0.3, "set `ccache: true`"),
    "paths": (0.25, "narrow `paths`, which now has every file"),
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
        return _EDITS[kind][0] * sum(s.job_count * (1 if _on_requests(s) else NIGHTLY) for s in suites[kind])

    return [
        Advice(kind, _EDITS[kind][1], [s.id for s in suites[kind]], sum(s.job_count for s in suites[kind]))
        for kind in sorted(suites, key=saving, reverse=True)[:SHOWN]
    ]


def _is_on_own_runners(suite: Suite) -> bool:
    stage = suite.stages[0]
    return runners.is_own([*stage.host.labels, *runners.labels(stage.environment.github, suite.matrix.cells)])


def _on_requests(suite: Suite) -> bool:
    return suite.events is None or "pull_request" in suite.events


def _kinds(project: Project, suite: Suite) -> Iterator[str]:
    commands = "\n".join(texts_in([[step.run, step.env] for step in suite.steps if not step.tests]))
    stage = suite.stages[0]
    frameworks = sorted(set(_TESTS.findall(commands)))
    yield from frameworks
    if _BUILD.search(commands):
        yield "ccache"
        if frameworks and re.search(r"(?i)gpu|cuda|rocm|nvidia|[ahv]100", " ".join(stage.host.labels)):
            yield "split"
    if not _on_requests(suite):
        return
    if project.components[suite.component].patterns == ["**"]:
        yield "paths"
    if len(suite.matrix.cells) > 3 and len(suite.matrix.cells[0]) > 1 and not project.standalone:
        yield "tiers"
    if stage.host.labels and not stage.host.hold and not project.standalone:
        yield "hold"
