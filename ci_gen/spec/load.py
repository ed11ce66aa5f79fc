"""Read a project's specs into the model."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ci_gen.runtime.core.manifest import SPECS
from ci_gen.runtime.select.drift import file_digest, spec_files
from ci_gen.runtime.select.folders import find_folders
from ci_gen.spec import document, schema
from ci_gen.spec.diagnostics import Place, Problems, SpecError
from ci_gen.spec.document import Text, flag_or_text, given, listed, place_of, text, typed, whole
from ci_gen.spec.hosts import build_host
from ci_gen.spec.links import RESERVED, link
from ci_gen.spec.model import Component, Project, Suite
from ci_gen.spec.override import NONE, Override
from ci_gen.spec.patterns import GitHubPattern, PatternError, escape, normalize
from ci_gen.spec.settings import check_settings
from ci_gen.spec.suites import SuiteBuilder
from ci_gen.spec.templates import Spec, Templates, fill, merge, path_sources
from ci_gen.spec.validate import validate

MAX_NAME = 80
_NAME = re.compile(rf"[A-Za-z0-9_][A-Za-z0-9_.+-]{{0,{MAX_NAME - 1}}}")
_NAME_RULE = f"use up to {MAX_NAME} letters, digits and the signs _ . + -"

Layers = list[tuple[str, Spec]]  # the files that define a component, with what each says


def load(root: Path, tree: Path | None = None, override: Override = NONE) -> Project:
    """The model of `root/component_specs`, or a SpecError with every problem. `for-each` looks in `tree` (root)."""
    problems = Problems()
    files = spec_files(str(root))
    specs, damaged = _read(root, files, problems)
    project_file, settings = specs.pop("_project", (f"{SPECS}/_project.yml", {}))
    if project_file in damaged and not settings.keys() & {"hosts", "templates"}:
        problems.check()  # without hosts and templates, all else would be noise
    check_settings(settings, problems)
    written = {name: override.host(name, given(spec)) for name, spec in settings.get("hosts", {}).items()}
    hosts = {name: build_host(name, spec, problems) for name, spec in written.items()}
    templates = Templates(settings.get("templates", {}), problems)
    layers = _layers(tree or root, specs, templates, problems)
    builder = SuiteBuilder(hosts, problems, override)
    components = {}
    for name in sorted(layers):
        broken = any(file in damaged for file, _ in layers[name])
        components[name] = _component(name, layers[name], broken, builder, problems)
    components = link(components, damaged, problems)
    unused = tuple(name for name in templates.specs if name not in templates.resolved)
    for name in unused:
        templates.apply({"extends": name})  # only to report what is wrong in it
    standalone = settings.get("workflows") == "standalone"
    prefix = flag_or_text(settings.get("label-prefix", True))
    reuse = settings.get("reuse", True)
    project = Project(
        default_branch=settings.get("default-branch", "main"),
        ignore=_patterns(listed(settings.get("ignore")), problems),
        unclaimed=settings.get("unclaimed", "nothing" if standalone else "everything"),
        standalone=standalone,
        schedule=tuple(listed(settings.get("schedule"))),
        triggers=settings.get("on", {}),
        label_prefix="ci:" if prefix is True else prefix or "",
        select_on=tuple(listed(settings.get("select-on"))) or ("ubuntu-latest",),
        actions=given(settings.get("actions")),
        hosts=hosts,
        unused_templates=unused,
        components=components,
        shared_specs=tuple({project_file}.intersection(files)),
        specs={file: file_digest((root / file).read_bytes()) for file in files} if not problems else {},
        reuse=typed(reuse) is not False,
        reuse_days=(whole(reuse.get("days")) if isinstance(reuse, dict) else None) or Project.reuse_days,
    )
    if not problems:
        _check_reachable(project, project_file, problems)
    problems.check()
    return project


def _read(root: Path, files: list[str], problems: Problems) -> tuple[dict[str, tuple[str, Spec]], set[str]]:
    """Each spec by its stem, and the files that lost something invalid."""
    specs: dict[str, tuple[str, Spec]] = {}
    damaged = set()
    for file in files:
        path, before = PurePosixPath(file), len(problems)
        spec: Spec = {}
        if len(path.parts) > 2:
            problems.add(Place(file), "a spec cannot be in a subfolder", f"move it to {SPECS}/")
            continue
        if path.stem in specs:
            problems.add(Place(file), f"the name collides with {specs[path.stem][0]}", "remove or rename one")
        elif not _NAME.fullmatch(path.stem):
            problems.add(Place(file), f"'{path.stem}' cannot name a component", _NAME_RULE)
        try:
            kind = schema.PROJECT if path.stem == "_project" else schema.COMPONENT
            spec = validate(document.read(root / file, file), kind, problems)
        except SpecError as error:
            problems.extend(error.problems)
        if len(problems) > before:
            damaged.add(file)
        specs.setdefault(path.stem, (file, spec))
    return specs, damaged


def _layers(
    tree: Path, specs: dict[str, tuple[str, Spec]], templates: Templates, problems: Problems
) -> dict[str, Layers]:
    layers: dict[str, Layers] = {}
    for file, spec in specs.values():
        if not (globs := listed(spec.get("for-each"))):
            continue
        found = find_folders(str(tree), globs)
        if not found:
            problems.add(globs[0].at, "`for-each` matches no folder", "write a glob such as src/components/*")
        shared = templates.apply(spec)
        for folder in found:
            name = re.sub(r"[^A-Za-z0-9_.+-]|^[.+-]", "_", PurePosixPath(folder).name)[:80]
            if name.lower() in RESERVED:
                name += "_"
            if name in layers:
                other = layers[name][0][1]["folder"]
                problems.add(globs[0].at, f"the names of {folder} and {other} collide", 'exclude one with "!path"')
            own = text("${{ folder }}/**", globs[0].at)
            layers[name] = [(file, merge({"folder": folder, "paths": own}, shared))]
    for name, (file, spec) in specs.items():
        if not listed(spec.get("for-each")):
            layers.setdefault(name, []).append((file, templates.apply(spec)))
    return layers


def _component(name: str, layers: Layers, broken: bool, builder: SuiteBuilder, problems: Problems) -> Component:
    spec: Spec = {"broken": True} if broken else {}
    for _, layer in layers:
        spec = merge(spec, layer)
    at = Place(layers[-1][0])

    def patterns(written: object) -> tuple[str, ...]:
        named = fill(listed(written), "component", escape(name))
        return _patterns(fill(named, "folder", escape(spec.get("folder", name))), problems)

    paths = tuple(_without_repeats(patterns(list(written))) for written in path_sources(spec).lists())
    filters = given(spec.get("on"))
    crons = tuple(listed(filters.pop("schedule", None)))
    on = {event: {key: patterns(value) for key, value in given(rules).items()} for event, rules in filters.items()}

    def build(suite: Text | None, written: Spec, place: Place) -> Suite:
        built = builder.build(name, suite, fill(written, "component", name), place)
        inputs = patterns(written["inputs"]) if written.get("inputs") is not None else None
        return replace(built, inputs=inputs, reuse=typed(written.get("reuse")))

    defaults = {key: value for key, value in spec.items() if key != "suites"}
    suites = []
    for suite, own in spec.get("suites", {}).items():
        if not _NAME.fullmatch(suite):
            problems.add(suite.at, f"'{suite}' cannot name a suite", _NAME_RULE)
        suites.append(build(suite, merge(defaults, own), suite.at))
    shared = layers[0][1].get("depends-on") if "folder" in spec else None
    return Component(
        name=name,
        at=at,
        specs=tuple(file for file, _ in layers),
        paths=paths,
        on=on,
        crons=crons,
        # What all folders depend on may be one of them.
        depends_on=tuple(
            n
            for n in dict.fromkeys(fill(listed(spec.get("depends-on")), "component", name))
            if n != name or n not in listed(shared)
        ),
        suites=tuple(suites or [build(None, defaults, at)]),
        for_each=tuple(listed(layers[0][1].get("for-each"))),
        folder=spec.get("folder", ""),
    )


def _without_repeats(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """The last of each decides."""
    return tuple(reversed(dict.fromkeys(reversed(patterns))))


def _patterns(written: list[Text], problems: Problems) -> tuple[str, ...]:
    """A block of text has one on each line."""
    patterns = [text(line, entry.at) for entry in written for line in re.split(r"\n+", entry.strip("\n"))]
    for pattern in patterns:
        try:
            GitHubPattern(str(pattern))
        except PatternError as error:
            problems.add(pattern.at, *error.args)
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        problems.add(patterns[0].at, "a list of exclusions alone matches nothing", 'start it with "**"')
    return tuple(text(normalize(pattern), pattern.at) for pattern in patterns)


def _check_reachable(project: Project, project_file: str, problems: Problems) -> None:
    if not project.components:
        problems.add(Place(project_file), "there is no component", f"add {SPECS}/NAME.yml, or run `ci-gen init`")
    for host in project.hosts.values():
        if host.hold == "label" and not project.label_prefix:
            problems.add(place_of(host.hold), "no label could release these jobs", "remove `label-prefix: false`")
    needed = {need for suite in project.suites for need in suite.needs}
    for component in project.components.values():
        by_change = [s for s in component.suites if s.events is None or {"push", "pull_request"} & set(s.events)]
        for cron in set(component.crons).difference(project.schedule):
            problems.add(
                place_of(cron), f"the project has no schedule '{cron}'", "add it to `schedule` in _project.yml"
            )
        has_trigger = component.paths or component.on or component.crons or component.depends_on
        if by_change and not has_trigger and by_change[0].id not in needed:
            remedy = "add `paths` or `depends-on`, or mark it `manual: true`"
            problems.add(component.at, f"no change can select '{component.name}'", remedy)
