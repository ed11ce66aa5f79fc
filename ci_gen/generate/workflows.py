"""The workflow of each component, and what all workflows share."""

import json
import re

from ci_gen.generate import matrices
from ci_gen.generate.actions import PINS
from ci_gen.generate.emit import Inline, as_text, dump
from ci_gen.generate.expressions import literal, secrets_in
from ci_gen.generate.jobs import JobWriter
from ci_gen.generate.layout import Layout
from ci_gen.generate.names import heading, workflow_path
from ci_gen.generate.scripts import scripts_of
from ci_gen.generate.unit import Unit
from ci_gen.runtime.select.redefined import JOB_RUNTIME
from ci_gen.spec.coverage import despite_ignore
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Component, Data, Project, Suite
from ci_gen.spec.patterns import escape

READ_ONLY = Inline(contents="read")
PUSHES = ["opened", "synchronize", "reopened"]  # GitHub's default activities of a pull request


def render(project: Project, title: str, workflow: Data) -> str:
    """With a blank line between sections and between jobs, and each pinned action's version beside it."""
    sections = [dump({key: value}) for key, value in workflow.items() if key != "jobs"]
    if "jobs" in workflow:
        jobs = (re.sub(r"(?m)^(?=.)", "  ", dump({name: job})) for name, job in workflow["jobs"].items())
        sections.append("jobs:\n" + "\n".join(jobs))
    pins = {pin.split()[0]: pin for pin in (PINS | project.actions).values()}
    return re.sub(r"(?m)(?<= uses: )\S+$", lambda it: pins.get(it[0], it[0]), f"# {title}\n" + "\n".join(sections))


def triggers(project: Project, more: Data, activities: list[str]) -> Data:
    """The defaults and `more`, with the project's `schedule` and `on` laid over them.

    Whichever `types` the project gives pull requests, these `activities` start a run too.
    """
    on: Data = {"pull_request": None, "push": {"branches": [escape(str(project.default_branch))]}}
    if project.schedule:
        on["schedule"] = [{"cron": str(cron)} for cron in project.schedule]
    on |= more
    for event, filters in project.triggers.items():
        if typed(filters) is False:
            on.pop(event, None)
        elif event != "workflow_dispatch":
            on[event] = given(filters) or None
    if "pull_request" in on and activities:
        filters = on["pull_request"] or {}
        on["pull_request"] = filters | {
            "types": list(dict.fromkeys([*(listed(filters.get("types")) or PUSHES), *activities]))
        }
    return on


def concurrency(name: str) -> Data:
    """A pull request's new run cancels its old one. Every other run has a group of its own, so none is dropped."""
    request = "github.event_name == 'pull_request' && format('pr-{0}', github.event.pull_request.number)"
    return {"group": f"{name}-${{{{ {request} || github.run_id }}}}", "cancel-in-progress": True}


def takes_plan(units: list[Unit]) -> bool:
    """Must the component's workflow be told what to run, or is calling it enough?"""
    return len(units) > 1 or units[0].has_matrix


def secrets_of(component: Component) -> list[str] | None:
    """The secrets that its jobs name; None if they may use any."""
    passed = [
        [suite.checkout, stage.environment.github, stage.environment.env, [[s.action, s.env] for s in stage.steps]]
        for suite in component.suites
        for stage in suite.stages
    ]
    if re.search(r'"secrets": "inherit"|\bsecrets\s*[\[)]', json.dumps(passed)):
        return None
    return [name for name in secrets_in(passed) if name != "GITHUB_TOKEN"]


def component_workflow(project: Project, component: Component, layout: Layout) -> str:
    writer = JobWriter(project, {suite.id: layout.own[suite.id] for suite in component.suites}, _own_id, [])
    workflow = (_standalone if project.standalone else _called)(project, component, layout, writer)
    title = heading(workflow_path(component.name), component.specs)
    return render(project, title, {"name": str(component.name)} | workflow)


def _own_id(unit: Unit) -> str:
    return unit.own_id


def _called(project: Project, component: Component, layout: Layout, writer: JobWriter) -> Data:
    units = layout.units_of(component)
    jobs, reports = {}, []
    for unit in units:
        wanted = _planned_or_chosen(component, unit) if len(units) > 1 else None
        job = jobs[unit.own_id] = writer.job(unit, wanted, matrices.from_input(unit))
        if layout.reports(component, unit):
            outputs = job.pop("outputs", {}) | {"ci-ran": unit.name}
            job |= {"outputs": outputs if len(outputs) > 1 else Inline(outputs), "steps": job.pop("steps")}
            reports.append(f"${{{{ jobs.{unit.own_id}.outputs.ci-ran }}}}")
    call: Data = {}
    if takes_plan(units):
        call["inputs"] = {"plan": Inline(description="The jobs and cells to run", type="string", required=True)}
    if secrets := secrets_of(component):
        call["secrets"] = {name: Inline(required=False) for name in secrets}
    if reports:
        call["outputs"] = {"ran": {"description": "The jobs that were not skipped", "value": " ".join(reports)}}
    on: Data = {"workflow_call": call or None}
    if all(map(matrices.can_start_by_hand, units)):  # or else the entry workflow can still start it by name
        on["workflow_dispatch"] = _suite_choice(component)
    return {"on": on, "permissions": READ_ONLY, "jobs": jobs}


def _suite_choice(component: Component) -> Data | None:
    if len(component.suites) == 1:
        return None
    options = as_text(list(dict.fromkeys(["all", *(suite.name for suite in component.suites)])))
    return {"inputs": {"suite": Inline(description="The suite to run", type="choice", options=options, default="all")}}


def _planned_or_chosen(component: Component, unit: Unit) -> str:
    planned = f"fromJSON(inputs.plan || '{{}}').{unit.name}"
    if len(component.suites) == 1:
        return f"{planned} || !inputs.plan"
    choices = [suite.name for suite in component.suites if unit.suite.id in _with_needs(component, [suite])]
    if unit.suite.id in _with_needs(component, component.named):
        choices.insert(0, "all")
    return f"{planned} || !inputs.plan && contains(fromJSON({literal(json.dumps(choices))}), inputs.suite)"


def _with_needs(component: Component, suites: list[Suite]) -> set[str]:
    """These suites, and those of the component that must run before them."""
    by_id, found = {suite.id: suite for suite in component.suites}, [suite.id for suite in suites]
    for name in found:
        found += [need for need in by_id[name].needs if need in by_id and need not in found]
    return set(found)


def _standalone(project: Project, component: Component, layout: Layout, writer: JobWriter) -> Data:
    jobs = {
        unit.own_id: writer.job(unit, _on_events(component, unit.suite), matrices.written_out(unit))
        for unit in layout.units_of(component)
    }
    on = _filtered(project, component, looks_at_drafts="pull_request.draft" in json.dumps(jobs))
    return {"on": on, "concurrency": concurrency(f"ci-gen-{component.name}"), "permissions": READ_ONLY, "jobs": jobs}


def _on_events(component: Component, suite: Suite) -> str | None:
    """With no select job, the job itself tests the event."""
    askers = [other for other in component.suites if suite.id in _with_needs(component, [other])]
    if any(other.events is None for other in askers):
        return None
    events = sorted({"workflow_dispatch", *(event for other in askers for event in other.events or ())})
    return " || ".join(f"github.event_name == {literal(event)}" for event in events)


def _filtered(project: Project, component: Component, looks_at_drafts: bool) -> Data:
    on = triggers(project, {"workflow_dispatch": None}, ["ready_for_review"] if looks_at_drafts else [])
    if component.crons:
        on["schedule"] = [{"cron": str(cron)} for cron in component.crons]
    for event in on.keys() & {"pull_request", "push"}:
        refs = {key: as_text(value) for key, value in component.on.get(event, {}).items() if key != "paths"}
        kept = {key: value for key, value in (on[event] or {}).items() if not refs or key == "types"}
        on[event] = kept | refs | {"paths": as_text(_native_paths(project, component, event))}
    wanted = {event for suite in component.suites for event in (on if suite.events is None else suite.events)}
    return {event: rules for event, rules in on.items() if event in wanted or event == "workflow_dispatch"}


def _native_paths(project: Project, component: Component, event: str) -> list[str]:
    """One list for GitHub's `paths:`. Where one list cannot say it exactly, it matches more, never less."""
    reached = [component]
    for user in reached:
        reached += [project.components[name] for name in user.depends_on if project.components[name] not in reached]
    lists: list[tuple[str, ...]] = []
    for other in reached:
        narrowed = other.on.get(event, {}).get("paths")
        lists += other.paths if narrowed is None else [narrowed]
    first, *rest = sorted(lists, key=lambda patterns: len(_inclusions(patterns)) - len(patterns)) or [()]
    # A later list's exclusions would cut into the earlier ones, and `ignore` cannot take a file back.
    patterns = [*first, *(pattern for patterns in rest for pattern in _inclusions(patterns))]
    taken_back = max((place + 1 for place, pattern in enumerate(project.ignore) if pattern[0] == "!"), default=0)
    patterns += [f"!{pattern}" for pattern in project.ignore[taken_back:]]
    patterns += [p for other in reached for kept in despite_ignore(project, other) for p in _inclusions(kept)]
    scripts = [path for suite in component.suites for path in scripts_of(project, suite)]
    own = [
        *component.specs,
        workflow_path(component.name),
        *dict.fromkeys(scripts),
        *project.shared_specs,
        *JOB_RUNTIME,
    ]
    return [*patterns, *map(escape, own)]


def _inclusions(patterns: tuple[str, ...]) -> list[str]:
    return [pattern for pattern in patterns if not pattern.startswith("!")]
