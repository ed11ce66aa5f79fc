"""Fit the suites into GitHub jobs, within GitHub's limits.

Up to 50 components, the entry workflow calls each one's workflow. Past that it holds the jobs itself, and components
whose jobs look alike share matrices.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ci_gen.generate.steps import job_steps
from ci_gen.generate.unit import Unit
from ci_gen.runtime.core.manifest import digest
from ci_gen.spec.document import typed
from ci_gen.spec.model import Component, Project, Suite, slug

MAX_MATRIX = 256
POOL_SIZE = 208  # entries of a shared matrix, which leaves room for components that other branches add
MAX_CALLED = 50
MAX_APART = 200  # components with waits of their own that the entry workflow has room to keep apart

Units = dict[str, tuple[Unit, ...]]  # by suite id


@dataclass(frozen=True)
class Layout:
    calls: bool  # the entry workflow calls the components' workflows
    own: Units  # the jobs in the components' workflows
    entry: Units  # the jobs that the select job starts

    def units_of(self, component: Component) -> list[Unit]:
        return [unit for suite in component.suites for unit in self.own[suite.id]]

    def reports(self, component: Component, unit: Unit) -> bool:
        """Does it tell its caller that it ran? One that calls a workflow cannot; one never skipped need not."""
        may_be_skipped = unit.conditional or len(self.units_of(component)) > 1
        can_tell = "uses" not in unit.stage.environment.github and not unit.suite.advisory
        return self.calls and may_be_skipped and can_tell


def called_by(project: Project) -> set[str]:
    jobs = (stage.environment.github for suite in project.suites for stage in suite.stages)
    return {str(job["uses"]) for job in jobs if "uses" in job}


def lay_out(project: Project) -> Layout:
    own = {suite.id: tuple(_units(suite)) for suite in project.suites}
    apart = Layout(True, own, own)
    if project.standalone or len(project.components) + len(called_by(project)) <= MAX_CALLED:
        return apart
    entry = dict(own)
    for name, members in _pools(project, apart):
        rows = list(zip(*map(apart.units_of, members), strict=True))  # alike units, one from each member
        shared: dict[str, list[Unit]] = {}
        for place, row in enumerate(rows, 1):
            job = f"{name}-{place}" if len(rows) > 1 else name
            minutes = max(unit.timeout_minutes for unit in row)
            for unit in row:
                shared.setdefault(unit.suite.id, []).append(
                    replace(unit, name=job, timeout_minutes=minutes, shared=True)
                )
        entry |= {suite: tuple(units) for suite, units in shared.items()}
    return Layout(False, own, entry)


def _units(suite: Suite) -> Iterator[Unit]:
    for stage in suite.stages:
        size = MAX_MATRIX if stage.builds else MAX_MATRIX // suite.shards
        for number, start in enumerate(range(0, len(stage.cells), size), 1):
            suffix = stage.suffix + (f"__{number}" if len(stage.cells) > size else "")
            yield Unit(
                name=suite.slug + suffix,
                own_id=slug(suite.name) + suffix,
                suite=suite,
                stage=stage,
                cells=stage.cells[start : start + size],
                timeout_minutes=stage.timeout_minutes,
            )


def _pools(project: Project, layout: Layout) -> Iterator[tuple[str, list[Component]]]:
    """Groups of components that can share their GitHub jobs, each with a name for those."""
    links = [(suite.component, need.partition("/")[0]) for suite in project.suites for need in suite.needs]
    apart = {other for name, other in links if other != name}
    # In a shared job, one component's failure would hold back the suites that wait in all the others.
    waiting = {name for name, other in links if other == name}
    if len(waiting) <= MAX_APART:
        apart |= waiting
    groups: dict[str, list[Component]] = {}
    for component in project.components.values():
        if component.name not in apart and (shape := _shape(project, layout.units_of(component))):
            groups.setdefault(shape, []).append(component)
    for shape, group in groups.items():
        if len(group) > 1:
            for number, members in _buckets(group, layout).items():
                yield f"shared__{digest(shape.encode())[:6]}_{number}", members


def _buckets(group: list[Component], layout: Layout) -> dict[int, list[Component]]:
    """By a hash of the name, so that a new component moves no other."""
    sizes = {c.name: max(len(unit.cells) * unit.shards for unit in layout.units_of(c)) for c in group}
    count = 1
    while True:
        buckets: dict[int, list[Component]] = {}
        for component in group:
            buckets.setdefault(int(digest(component.name.encode()), 16) % count, []).append(component)
        if all(sum(sizes[component.name] for component in members) <= POOL_SIZE for members in buckets.values()):
            return dict(sorted(buckets.items()))
        count *= 2


def _shape(project: Project, units: list[Unit]) -> str | None:
    """All that a component's GitHub jobs say besides names, cells and time limits; None if it cannot share them."""
    places = {unit.suite.id: place for place, unit in enumerate(units)}
    shape = []
    for unit in units:
        suite, stage = unit.suite, unit.stage
        if not suite.scripted or stage.computed or len(stage.cells) * unit.shards > POOL_SIZE // 4:
            return None
        steps = job_steps(project, replace(unit, shared=True))
        job = json.dumps(typed([stage.host.labels, stage.environment.github, steps]))
        if re.search(r"\b(matrix|needs)\s*[.\[)]", job.replace("matrix.job", "")):
            return None
        needs = [places.get(need, need) for need in suite.needs]
        shape.append(
            [stage.host.name, places[suite.id], stage.builds, bool(suite.handover), suite.advisory, job, needs]
        )
    return json.dumps(shape)
