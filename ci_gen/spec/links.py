"""Resolve and check what components and suites say of each other."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from ci_gen.runtime.core.console import some, suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import place_of, text
from ci_gen.spec.model import Component, Suite, slug

RESERVED = ("select", "gate", "all", "full")  # jobs of the entry workflow, and labels


def link(components: dict[str, Component], damaged: set[str], problems: Problems) -> dict[str, Component]:
    """The components, with suite ids in `needs` and `covers`."""
    _check_names(components, problems)
    for name in (name for component in components.values() for name in component.depends_on):
        if name not in components:
            problems.add(place_of(name), f"unknown component '{name}'", suggest(name, components))
    suites = {suite.id: suite for component in components.values() for suite in component.suites}
    linked, covers, waits = {}, {}, {}
    for component in components.values():
        siblings = {suite.name: suite.id for suite in component.suites} if len(component.suites) > 1 else {}
        written = [name for suite in component.suites for name in suite.needs]
        # Actions waits for a called workflow as a whole, so a wait for another component is the whole component's.
        waits[component.name] = [name for name in written if name not in siblings]
        outer = _awaited(waits[component.name], components, siblings, problems)
        inner = {suite.name: [name for name in suite.needs if name in siblings] for suite in component.suites}
        _check_cycle(inner, "needs", problems)
        resolved = []
        for suite in component.suites:
            # A damaged spec may have lost the suites or cells that are meant.
            covers[suite.id] = _covered(suite, components, suites, Problems() if damaged else problems)
            needs = tuple(dict.fromkeys([*(siblings[name] for name in inner[suite.name]), *outer]))
            resolved.append(replace(suite, needs=needs, covers=tuple(covers[suite.id])))
        linked[component.name] = replace(component, suites=tuple(resolved))
    _check_cycle({name: component.depends_on for name, component in components.items()}, "depends-on", problems)
    _check_cycle(waits, "needs", problems)
    _check_cycle(covers, "covers", problems)
    return linked


def _awaited(
    names: list[str], components: dict[str, Component], siblings: Iterable[str], problems: Problems
) -> list[str]:
    awaited = []
    for name in dict.fromkeys(names):
        if name in components:
            awaited += [suite.id for suite in components[name].named]
        elif name.partition("/")[0] in components:
            remedy = "name the whole component, or give that suite a spec of its own"
            problems.add(place_of(name), "only a whole component or a suite of this one can be waited for", remedy)
        else:
            problems.add(
                place_of(name), f"unknown suite or component '{name}'", suggest(name, [*siblings, *components])
            )
    return awaited


def _covered(suite: Suite, components: dict[str, Component], suites: dict[str, Suite], problems: Problems) -> list[str]:
    covered: list[str] = []
    for name in suite.covers:
        own = components[name].suites if name in components else ()
        target = own[0] if len(own) == 1 else suites.get(name)
        if not target:
            known = [s.id for s in own] or list(suites)
            problems.add(place_of(name), f"'{name}' is not one suite", suggest(name, known))
        elif suite.advisory or suite.lenient or any(map(suite.passes_through, ("if", "continue-on-error"))):
            problems.add(place_of(name), "a suite that may fail or be skipped cannot cover another", "remove `covers`")
        elif not any(cell.items() <= mine.items() for cell in target.matrix.cells for mine in suite.matrix.cells):
            remedy = "a cell is covered by one that has all of its values: give both suites the same axes"
            problems.add(place_of(name), f"'{suite.id}' covers no cell of '{target.id}'", remedy)
        else:
            covered.append(text(target.id, place_of(name)))
    return covered


def _check_cycle(graph: Mapping[str, Iterable[str]], key: str, problems: Problems) -> None:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        edge = next(name for name in graph[cycle[0]] if name == cycle[1])
        path = some(cycle, 20).replace(", ", " -> ")
        problems.add(place_of(edge), f"`{key}` forms a cycle: {path}", "remove one of these links")


def _check_names(components: dict[str, Component], problems: Problems) -> None:
    """Names become files, job ids and variables, where case and - against _ make no difference."""
    seen: dict[str, str] = {}
    for component in components.values():
        if component.name.lower() in RESERVED:
            problems.add(component.at, f"the name '{component.name}' is reserved", "rename the spec")
        names = [(suite.id + stage.suffix, suite.at) for suite in component.suites for stage in suite.stages]
        if component.name not in dict(names):
            names.insert(0, (component.name, component.at))
        for name, at in names:
            key = slug(name).lower().replace("-", "_")
            if key in seen:
                problems.add(at, f"the names '{name}' and '{seen[key]}' collide", "rename one")
            seen[key] = name
