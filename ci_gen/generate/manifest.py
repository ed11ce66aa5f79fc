"""Compile the model to the manifest."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from ci_gen.generate.definitions import cell_digests, define
from ci_gen.generate.expressions import texts_in
from ci_gen.generate.layout import Layout, lay_out
from ci_gen.generate.names import heading, script_path, workflow_path
from ci_gen.generate.reusable import Traits
from ci_gen.generate.unit import Unit
from ci_gen.generate.workflows import triggers
from ci_gen.runtime import __version__
from ci_gen.runtime.core.cells import MATRIX_VALUE
from ci_gen.runtime.core.manifest import MANIFEST, SPECS, join, seal
from ci_gen.runtime.select import manifest as compiled
from ci_gen.runtime.select.manifest import Manifest, Patterns
from ci_gen.spec.coverage import despite_ignore
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Component, Project, Suite, slug
from ci_gen.spec.patterns import PatternError, compile_pattern, escape


def compile_manifest(
    project: Project, layout: Layout | None = None, generated: Mapping[str, str] = {}, entry: Mapping[str, str] = {}
) -> Manifest:
    """`generated` holds the digests of the generated files, and `entry` those of the entry workflow's parts."""
    layout = layout or lay_out(project)
    components = [_component(project, component, layout, generated) for component in project.components.values()]
    owned = {path for component in components for path in component.files}
    shared = {path: project.specs[path] for path in project.shared_specs}
    whole = compiled.Project(
        tool=__version__,
        default_branch=project.default_branch,
        unclaimed=project.unclaimed,
        files=shared | {path: value for path, value in sorted(generated.items()) if path not in owned},
        ignore=_patterns(project.ignore),
        label_prefix=project.label_prefix,
        release_branches=_release_branches(project),
        reuse_days=project.reuse_days,
        usual_event="pull_request" if "pull_request" in triggers(project, {}, []) else "push",
    )
    return compiled.assemble(whole, components, entry)


def render_manifest(project: Project, manifest: Manifest) -> str:
    return join(
        heading(MANIFEST, [f"{SPECS}/"]),
        [seal("project", "", manifest.project)],
        (seal("entry", name, value) for name, value in sorted(manifest.entry.items())),
        (seal("component", name, component) for name, component in manifest.components.items()),
        (seal("suite", suite.id, define(project, suite)) for suite in project.suites),
    )


def _patterns(patterns: Iterable[str]) -> Patterns:
    return tuple(compile_pattern(str(pattern)) for pattern in patterns)


def _release_branches(project: Project) -> Patterns:
    """The branches that `on.push` names. A catch-all such as `**` names none: it takes in unfinished work too."""
    written = listed(given(project.triggers.get("push")).get("branches"))
    try:
        return _patterns(pattern for pattern in written if not re.match(r"\*", str(pattern)))
    except PatternError:
        return ()


def _component(
    project: Project, component: Component, layout: Layout, generated: Mapping[str, str]
) -> compiled.Component:
    own = [workflow_path(component.name), *(script_path(suite) for suite in component.suites)]
    # A merge can bring a changed template together with a component that was compiled from the old one.
    files = {path: project.specs[path] for path in [*project.shared_specs, *component.specs]}
    return compiled.Component(
        name=component.name,
        suites=tuple(_suite(project, suite, layout) for suite in component.suites),
        specs=component.specs,
        workflow=workflow_path(component.name),
        files=files | {path: generated[path] for path in own if path in generated},
        paths=tuple(map(_patterns, component.paths)),
        despite_ignore=tuple(map(_patterns, despite_ignore(project, component))),
        on={
            event: compiled.Filters(**{key: _patterns(patterns) for key, patterns in rules.items()})
            for event, rules in component.on.items()
        },
        crons=component.crons,
        depends_on=component.depends_on,
        for_each=component.for_each,
        folder=component.folder,
        caller=slug(component.name) if layout.calls else "",
    )


def _suite(project: Project, suite: Suite, layout: Layout) -> compiled.Suite:
    component = project.components[suite.component]
    needs = (need if need.startswith(f"{suite.component}/") else need.partition("/")[0] for need in suite.needs)
    tolerated = (typed(stage.environment.github.get("continue-on-error", False)) for stage in suite.stages)
    traits = Traits(suite)
    return compiled.Suite(
        id=suite.id,
        stages=tuple(_stage(unit, layout.reports(component, unit)) for unit in layout.entry[suite.id]),
        digests=cell_digests(project, suite),
        cells=suite.matrix.cells,
        typed_cells=tuple(typed(suite.matrix.cells)) if suite.native else (),
        shards=suite.shards,
        script=script_path(suite) if suite.scripted else "",
        events=suite.events,
        advisory=suite.advisory,
        may_fail=all(value is True for value in tolerated),
        lenient=suite.lenient,
        uses=_local_uses(suite),
        tiers=suite.tiers,
        label_tiers=suite.label_tiers,
        rotations=suite.rotations,
        needs=tuple(dict.fromkeys(needs)),
        covers=suite.covers,
        inputs=None if suite.inputs is None else _patterns(suite.inputs),
        reuse=traits.reuse(project),
        partial=traits.partial(),
        gives=traits.gives(),
        takes=traits.takes(),
        inherits=traits.inherits(),
        caches=traits.caches(),
    )


def _local_uses(suite: Suite) -> Patterns:
    callers = [step.action or {} for step in suite.steps]
    for stage in suite.stages:
        callers += [stage.environment.github, *map(given, listed(stage.environment.github.get("steps")))]
    patterns = []
    for name in dict.fromkeys(str(caller.get("uses", "")) for caller in callers):
        path = posixpath.normpath(name)
        if not name.startswith("./"):
            continue
        if path == ".":
            patterns += ["action.yml", "action.yaml"]
        else:
            patterns.append(escape(path) if path.endswith((".yml", ".yaml")) else f"{escape(path)}/**")
    try:
        return _patterns(patterns)
    except PatternError:  # no file has such a name
        return ()


def _stage(unit: Unit, reports: bool) -> compiled.Stage:
    host, github = unit.stage.host, unit.stage.environment.github
    title = str(github.get("name", unit.name if unit.shared else unit.suite.slug + unit.stage.suffix))
    strategy = github.get("strategy", {})
    has_own_matrix = not isinstance(strategy, dict) or "matrix" in strategy
    texts = [MATRIX_VALUE.sub("", title), *texts_in(unit.suite.matrix.cells)]
    return compiled.Stage(
        job=unit.name,
        host=host.name,
        labels=host.labels,
        cells=None if len(unit.cells) == len(unit.suite.matrix.cells) else unit.cells,
        builds=unit.stage.builds,
        shared=unit.shared,
        conditional=unit.conditional,
        follows_skips=unit.follows_skips,
        reports=reports,
        known_failures=unit.stage.environment.known_failures,
        hold=host.hold,
        offline=host.offline,
        title="" if title == unit.name else title,
        computed=has_own_matrix or any("${{" in text for text in texts),
        own_matrix=has_own_matrix,
        calls="uses" in github,
    )
