"""Dependencies for a source that has none: from the manifest, or from prefixes of job names."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ci_gen.report.reading import parse, read_json
from ci_gen.report.timeline.model import Run, Task
from ci_gen.runtime.core.console import UserError, suggest
from ci_gen.runtime.core.manifest import MANIFEST


class _Suite(NamedTuple):
    id: str
    slug: str
    needs: tuple[str, ...] = ()
    receives: str = ""


class _Component(NamedTuple):
    suites: tuple[_Suite, ...] = ()


class _Manifest(NamedTuple):
    components: Mapping[str, _Component]


def find_manifest(folder: Path) -> Path | None:
    return next((parent / MANIFEST for parent in (folder, *folder.parents) if (parent / MANIFEST).is_file()), None)


def from_manifest(run: Run, path: Path) -> Run:
    """Jobs are named `[COMPONENT / ]SLUG[ (value, value)]`, between a `select` and a `gate`; records by their ids."""
    suites: dict[str, _Suite] = {}
    for name, component in parse(_Manifest, read_json(path), path).components.items():
        for suite in component.suites:
            suites |= dict.fromkeys((suite.id, suite.slug, f"{name} / {suite.slug}"), suite)
    found: dict[Task, tuple[_Suite, str]] = {}
    cells: dict[str, dict[str, set[str]]] = defaultdict(dict)  # by suite and cell, its values
    for task in run.tasks:
        title, cell = [*re.split(r" \(|:", task.name, maxsplit=1), ""][:2]
        if title in suites:
            suite, cell = found[task] = suites[title], cell.removesuffix(")")
            cells[suite.id][cell] = set(filter(None, re.split(", ?", cell)))
    if not found:
        return run

    def same_cell(suite: _Suite, cell: str) -> list[str]:
        """The giving suite may have fewer axes, or list them in another order."""
        given = cells[suite.receives]
        return [cell] if cell in given else [other for other in given if given[other] <= cells[suite.id][cell]]

    def link(task: Task) -> Task:
        if task in found:
            suite, cell = found[task]
            givers = [f"cell {suite.receives}:{other}" for other in same_cell(suite, cell)]
            groups = ("before gate", f"suite {suite.id}", f"cell {suite.id}:{cell}")
            return replace(task, groups=groups, needs=("select", *(f"suite {id}" for id in suite.needs), *givers))
        if task.name == "select":
            return replace(task, groups=("before gate", "select"))
        return replace(task, needs=("before gate",)) if task.name == "gate" else task

    return replace(run, tasks=tuple(map(link, run.tasks)))


def from_prefixes(run: Run, pairs: list[tuple[str, str]]) -> Run:
    """For each pair, the jobs that the first prefix names wait for all that the second names."""
    names = {task: _tidy(task.name) for task in run.tasks}

    @cache
    def named(prefix: str) -> set[Task]:
        """`build` is `build / x` and `build (x)`, and only if there are none of those, `build-docs`."""
        start = _tidy(prefix)
        loose = {task for task, name in names.items() if name.startswith(start)}
        if not loose:
            heads = {re.split(r" / | \(", task.name)[0] for task in run.tasks}
            raise UserError(
                f"--needs: no job that ran has a name that starts with {prefix!r}; {suggest(prefix, heads)}"
            )
        return {task for task in loose if names[task][len(start) :].lstrip()[:1] in ("", "/", "(")} or loose

    groups, needs = defaultdict(set), defaultdict(set)
    for later, earlier in pairs:
        for task in named(earlier):
            groups[task].add(f"prefix {earlier}")
        for task in named(later) - named(earlier):
            needs[task].add(f"prefix {earlier}")
    tasks = (replace(t, groups=(*t.groups, *sorted(groups[t])), needs=(*t.needs, *sorted(needs[t]))) for t in run.tasks)
    return replace(run, tasks=tuple(tasks))


def _tidy(name: str) -> str:
    return "/".join(part.strip() for part in name.split("/"))
