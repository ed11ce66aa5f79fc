"""Compile a suite to what its jobs need to know, and to the digests that tell when that changes."""

import re
from dataclasses import replace

from ci_gen.generate.expressions import decisive, given_by_workflow, is_always, run_step_ids, texts_in
from ci_gen.generate.names import host_path, script_path
from ci_gen.generate.scripts import declarations
from ci_gen.runtime.core.cells import MATRIX_VALUE, flatten, meets, variable
from ci_gen.runtime.core.manifest import HOME, digest_of
from ci_gen.runtime.job import definition
from ci_gen.runtime.job.definition import Definition
from ci_gen.spec.document import given, typed
from ci_gen.spec.model import Host, Project, Stage, Step, Suite

_SECRET = re.compile(r"\$\{\{.*\b(secrets\b|github\.token)", re.DOTALL)


def define(project: Project, suite: Suite) -> tuple[Definition, ...]:
    """One for each stage."""
    return tuple(_define(project, suite, stage) for stage in suite.stages)


def _define(project: Project, suite: Suite, stage: Stage) -> Definition:
    environment, host = stage.environment, stage.host
    scripts = [host_path(host)] if any(declarations(host.environment)) else []
    container = environment.github.get("container", "")
    envs = [environment.github.get("env", {}), environment.env, *(step.env for step in stage.steps)]
    return Definition(
        suite=suite.id,
        host=_host(host),
        default_branch=project.default_branch,
        scripts=tuple(path.removeprefix(f"{HOME}/") for path in [*scripts, script_path(suite)] if suite.scripted),
        steps=tuple(_step(step, stage) for step in stage.steps),
        cells=tuple(suite.matrix.cells[number] for number in stage.cells),
        shards=1 if stage.builds else suite.shards,
        advisory=suite.advisory,
        timeout_minutes=stage.timeout_minutes,
        resources=stage.resources,
        handover=suite.handover,
        builds=stage.builds,
        image=environment.image or "",
        container_options=environment.container_options,
        container=str(container.get("image", "") if isinstance(container, dict) else container),
        modules=environment.modules,
        has_setup=bool(environment.setup),
        given=(*(name for name in envs[0] if name not in environment.env), *given_by_workflow(environment.env)),
        required=tuple(decisive(envs[0] | given_by_workflow(environment.env))),
        computed_axes=_axes_in_use(stage) if stage.computed else None,
        checkout_path=_checkout_path(stage) if suite.own_workspace else "",
        secrets=tuple(sorted({name for env in envs for name, value in env.items() if _SECRET.search(str(value))})),
        known_failures=environment.known_failures,
        ccache="" if environment.ccache is True else environment.ccache or None,
        artifacts=suite.artifacts,
        scheduler_options=environment.scheduler_options,
    )


def _axes_in_use(stage: Stage) -> tuple[str, ...]:
    steps = [[step.run, step.env, step.working_directory] for step in stage.steps]
    text = " ".join(texts_in([stage.environment.env, stage.environment.image, steps]))
    named = {*map(variable, MATRIX_VALUE.findall(text)), *re.findall(r"\$\{?(MATRIX_\w+)", text)}
    return tuple(sorted(named.difference(stage.environment.github.get("env", ()), *(s.env for s in stage.steps))))


def _checkout_path(stage: Stage) -> str:
    """Where the steps put this repository."""
    checkouts = [given(step.action.get("with")) for step in stage.steps if step.action and step.uses_checkout]
    own = [inputs for inputs in checkouts if "github." in str(inputs.get("repository", "github."))] or checkouts
    return re.sub(r"^\$\{\{\s*github\.workspace\s*\}\}", ".", str(own[0].get("path") or ".")) if own else "."


def _host(host: Host) -> definition.Host:
    modules = host.environment.modules
    return definition.Host(
        host.name, host.labels, host.requires, host.gpu_vendor, host.scheduler, host.placement, host.python, modules
    )


def _step(step: Step, stage: Stage) -> definition.Step:
    """The commands themselves are in the script."""
    return definition.Step(
        number=step.number,
        name=step.name,
        id=step.id,
        action=step.action.get("uses", "run") if step.action else "",
        when=step.when,
        given=tuple(given_by_workflow(step.env, run_step_ids(stage.steps))),
        working_directory=step.working_directory,
        timeout_minutes=step.timeout_minutes,
        silence_minutes=step.silence_minutes,
        always=is_always(step.condition) if step.condition else step.always,
        conditional=bool(step.condition),
        may_fail=step.may_fail,
        required=tuple(decisive(given_by_workflow(step.env, run_step_ids(stage.steps)))),
        results=step.results,
        active=step.active,
        sanitize=step.sanitize,
        benchmark=step.benchmark,
        tests=step.tests,
    )


def cell_digests(project: Project, suite: Suite) -> tuple[str, ...]:
    """By cell, of all that decides what its jobs do and which files they answer for.

    Other cells, known failures and a host's `hold` and `offline` are no part of it.
    """
    component = project.components[suite.component]
    selection = [component.paths, component.on, component.crons, component.depends_on, suite.events, suite.tiers]
    whole = [suite.label_tiers, suite.covers, suite.advisory, suite.shards, suite.handover, suite.artifacts]
    needs = [need if need.startswith(f"{suite.component}/") else need.partition("/")[0] for need in suite.needs]
    shared = digest_of(
        [selection, whole, sorted(set(needs)), typed(suite.checkout), project.actions, suite.own_workspace]
    )
    # What is passed through keeps YAML's types, so "3.10" and 3.10 differ.
    steps = {s.number: digest_of([vars(replace(s, number=0, when=())), typed(s.action)]) for s in suite.steps}
    parts: list[list[object]] = [[shared, typed(cell) if suite.native else None] for cell in suite.matrix.cells]
    for stage in suite.stages:
        where = _stage_digest(stage)
        for number in stage.cells:
            cell = suite.matrix.cells[number]
            flags = [by_value.get(flatten(cell).get(axis, "")) for axis, by_value in suite.matrix.flags.items()]
            own = [steps[step.number] for step in stage.steps if not step.when or meets(cell, step.when)]
            parts[number] += [where, [words for words in flags if words], own]
    return tuple(digest_of(part) for part in parts)


def _stage_digest(stage: Stage) -> str:
    environment = vars(replace(stage.environment, known_failures=()))
    return digest_of(
        [_host(stage.host), environment, typed(environment["github"]), stage.timeout_minutes, stage.resources]
    )
