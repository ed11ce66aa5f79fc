"""Fit the suites into GitHub jobs, within GitHub's limits.

Up to 50 components, the entry workflow calls each one's workflow. Past that it holds the jobs itself, and components
whose jobs look alike share matrices.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ci_gen.generate.scripts import has_expression
from ci_gen.spec.model import Component, Project, Suite, slug

MAX_LEGS = 256
MAX_CALLED = 50
MAX_APART = 200  # components with waits of their own that the entry workflow has room to keep apart


@dataclass(frozen=True, kw_only=True)
class Unit:
    """One GitHub job, with a leg for each of its cells."""

    name: str  # its key in the plan, and its job id in the entry workflow
    own_id: str  # its job id in its component's workflow
    suites: tuple[Suite, ...]  # several if it is shared
    cells: range
    legs: str  # `fixed` in the workflow, or from the plan: `cells`, or job `ids`
    conditional: bool  # an `if` that was passed through may skip it

    @property
    def suite(self) -> Suite:
        return self.suites[0]

    @property
    def reports(self) -> bool:
        """Does it tell its caller that it ran? A job that calls a workflow cannot, and an advisory one need not."""
        return "uses" not in self.suite.environment.github and not self.suite.advisory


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
    conditional = _conditional(suites)
    own = {name: tuple(_shards(suite, name in varying, name in conditional)) for name, suite in suites.items()}
    if project.standalone or len(project.components) + len(called_by(project)) <= MAX_CALLED:
        return Layout(True, own, own)
    entry = dict(own)
    for number, members in enumerate(_pools(project, conditional), 1):
        for alike in zip(*(component.suites for component in members), strict=True):
            first = own[alike[0].id][0]
            suffix = "" if len(members[0].suites) == 1 else f"-{members[0].suites.index(alike[0]) + 1}"
            unit = replace(first, name=f"shared__{number}{suffix}", suites=alike, cells=range(MAX_LEGS), legs="ids")
            entry |= dict.fromkeys((suite.id for suite in alike), (unit,))
    return Layout(False, own, entry)


def _conditional(suites: dict[str, Suite]) -> set[str]:
    """Suites with an `if` of their own, and those that wait for them."""
    found = {name for name, suite in suites.items() if "if" in suite.environment.github}
    while more := {name for name, suite in suites.items() if name not in found and found.intersection(suite.needs)}:
        found |= more
    return found


def _shards(suite: Suite, varies: bool, conditional: bool) -> Iterator[Unit]:
    total = len(suite.matrix.cells)
    for number, start in enumerate(range(0, total, MAX_LEGS), 1):
        suffix = f"__{number}" if total > MAX_LEGS else ""
        yield Unit(
            name=suite.slug + suffix,
            own_id=slug(suite.name) + suffix,
            suites=(suite,),
            cells=range(start, min(start + MAX_LEGS, total)),
            legs="cells" if varies and total > 1 else "fixed",
            conditional=conditional,
        )


def _pools(project: Project, conditional: set[str]) -> Iterator[Sequence[Component]]:
    """Groups of components that can share their GitHub jobs, suite for suite."""
    owner = {suite.id: suite.component for suite in project.suites}
    links = [(suite.component, owner[need]) for suite in project.suites for need in suite.needs]
    apart = {other for name, other in links if other != name} | {owner[name] for name in conditional}
    # In a shared job, one component's failure would hold back the suites that wait in all the others.
    waiting = {name for name, other in links if other == name}
    apart |= waiting if len(waiting) <= MAX_APART else set()
    groups: dict[str, list[Component]] = {}
    for component in project.components.values():
        if component.name not in apart and (shape := _shape(component)):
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


def _shape(component: Component) -> str | None:
    """All that its GitHub jobs say besides their names, cells and time limits; None if it cannot share them."""
    places = {suite.id: place for place, suite in enumerate(component.suites)}
    shape = []
    for suite in component.suites:
        envs = [suite.environment.env, *(step.env for step in suite.steps)]
        passed = json.dumps(
            [suite.environment.github, suite.checkout, [v for env in envs for v in env.values() if has_expression(v)]]
        )
        special = any(step.action or any(map(has_expression, step.env.values())) for step in suite.steps)
        if suite.native or special or "matrix" in passed or "needs" in passed or len(suite.matrix.cells) > MAX_LEGS:
            return None
        names = [name for name, value in suite.environment.env.items() if has_expression(value)]
        needs = [places.get(need, need) for need in suite.needs]
        shape.append(
            [suite.host.name, passed, names, needs, suite.advisory, bool(suite.hands_over), bool(suite.receives)]
        )
    return json.dumps(shape)
