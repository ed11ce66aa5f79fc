"""Fit the suites into GitHub jobs, within GitHub's limits.

Up to 50 components, the entry workflow calls each one's workflow. Past that it holds the jobs itself, and components
whose jobs look alike share matrices.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ci_gen.generate.steps import job_steps
from ci_gen.generate.unit import Unit
from ci_gen.spec.document import typed
from ci_gen.spec.model import Component, Project, Suite, slug

MAX_LEGS = 256
MAX_CALLED = 50
MAX_APART = 200  # components with waits of their own that the entry workflow has room to keep apart


@dataclass(frozen=True)
class Layout:
    calls: bool  # the entry workflow calls the components' workflows
    own: dict[str, tuple[Unit, ...]]  # by suite id: its jobs in its component's workflow
    entry: dict[str, tuple[Unit, ...]]  # by suite id: the jobs that the select job starts


def called_by(project: Project) -> set[str]:
    return {str(suite.environment.github["uses"]) for suite in project.suites if "uses" in suite.environment.github}


def lay_out(project: Project) -> Layout:
    suites = {suite.id: suite for suite in project.suites}
    varying = {name for suite in suites.values() for name in suite.covers if len(suites[name].matrix.cells) > 1}
    varying |= {name for name, suite in suites.items() if suite.rotations}
    varying |= {suite.receives for name, suite in suites.items() if name in varying and suite.receives}
    own = {name: tuple(_shards(suite, name in varying)) for name, suite in suites.items()}
    if project.standalone or len(project.components) + len(called_by(project)) <= MAX_CALLED:
        return Layout(True, own, own)
    entry = dict(own)
    for number, members in enumerate(_pools(project), 1):
        for alike in zip(*(component.suites for component in members), strict=True):
            first = own[alike[0].id][0]
            suffix = "" if len(members[0].suites) == 1 else f"-{members[0].suites.index(alike[0]) + 1}"
            unit = replace(first, name=f"shared__{number}{suffix}", suites=alike, cells=range(MAX_LEGS), legs="ids")
            entry |= dict.fromkeys((suite.id for suite in alike), (unit,))
    return Layout(False, own, entry)


def _shards(suite: Suite, varies: bool) -> Iterator[Unit]:
    total = len(suite.matrix.cells)
    for number, start in enumerate(range(0, total, MAX_LEGS), 1):
        suffix = f"__{number}" if total > MAX_LEGS else ""
        yield Unit(
            name=suite.slug + suffix,
            own_id=slug(suite.name) + suffix,
            suites=(suite,),
            cells=range(start, min(start + MAX_LEGS, total)),
            legs="cells" if varies and total > 1 else "fixed",
        )


def _pools(project: Project) -> Iterator[Sequence[Component]]:
    """Groups of components that can share their GitHub jobs, suite for suite."""
    owner = {suite.id: suite.component for suite in project.suites}
    links = [(suite.component, owner[need]) for suite in project.suites for need in suite.needs]
    apart = {other for name, other in links if other != name}
    # In a shared job, one component's failure would hold back the suites that wait in all the others.
    waiting = {name for name, other in links if other == name}
    apart |= waiting if len(waiting) <= MAX_APART else set()
    groups: dict[str, list[Component]] = {}
    for component in project.components.values():
        if component.name not in apart and (shape := _shape(project, component)):
            groups.setdefault(shape, []).append(component)
    for group in (group for group in groups.values() if len(group) > 1):
        members: list[Component] = []
        legs = Counter[int]()
        for component in group:
            own = Counter({place: len(suite.matrix.cells) for place, suite in enumerate(component.suites)})
            if max((legs + own).values()) > MAX_LEGS:
                yield members
                members, legs = [], Counter()
            members.append(component)
            legs += own
        yield members


def _shape(project: Project, component: Component) -> str | None:
    """All that its GitHub jobs say besides their names, cells and time limits; None if it cannot share them."""
    places = {suite.id: place for place, suite in enumerate(component.suites)}
    shape = []
    for suite in component.suites:
        if not suite.scripted or len(suite.matrix.cells) > MAX_LEGS:
            return None
        shared = Unit(name="", own_id="", suites=(suite,), cells=range(0), legs="ids")
        job = json.dumps(typed([suite.environment.github, list(job_steps(project, shared))]))
        if re.search(r"\b(matrix|needs)\s*[.\[)]", job.replace("matrix.job", "")):
            return None
        shape.append([suite.host.name, suite.advisory, job, [places.get(need, need) for need in suite.needs]])
    return json.dumps(shape)
