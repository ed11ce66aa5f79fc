"""The workflow of each component, and what all workflows share."""

import json
import re

from ci_gen.generate.emit import as_text, dump
from ci_gen.generate.jobs import render_job
from ci_gen.generate.layout import Layout
from ci_gen.generate.names import heading, script_path, workflow_path
from ci_gen.generate.steps import PINS, literal
from ci_gen.generate.unit import Unit
from ci_gen.runtime.core.manifest import HOME
from ci_gen.spec.document import given, typed
from ci_gen.spec.model import Component, Data, Project, Suite
from ci_gen.spec.patterns import escape

READ_ONLY = {"contents": "read"}
MAX_INPUT = 60_000  # characters; GitHub takes 65,535 for all the inputs of a manual run


def render(project: Project, title: str, workflow: Data) -> str:
    """With a blank line between sections and between jobs, and each pinned action's version beside it."""
    sections = [dump({key: value}) for key, value in workflow.items() if key != "jobs"]
    jobs = (re.sub(r"(?m)^(?=.)", "  ", dump({name: job})) for name, job in workflow["jobs"].items())
    result = "\n".join([f"# {title}\n" + sections[0], *sections[1:], "jobs:\n" + "\n".join(jobs)])
    pins = {pin.split()[0]: pin for pin in (PINS | project.actions).values()}
    return re.sub(r"(?m)(?<= uses: )\S+$", lambda action: pins.get(action[0], action[0]), result)


def triggers(project: Project, defaults: Data) -> Data:
    """The defaults, with the project's `schedule` and `on` laid over them."""
    schedule = {"schedule": [{"cron": str(cron)} for cron in project.schedule]} if project.schedule else {}
    push = {"push": {"branches": [escape(str(project.default_branch))]}}
    merged = {"pull_request": None} | push | schedule | defaults
    for event, filters in project.triggers.items():
        if typed(filters) is False:
            merged.pop(event, None)
        elif event != "workflow_dispatch":
            merged[event] = (merged.get(event) or {} if event == "pull_request" else {}) | given(filters) or None  # type: ignore[operator]
    return merged


def concurrency(name: str) -> Data:
    """A pull request's new run cancels its old one. Every other run has a group of its own, so none is dropped."""
    request = "github.event_name == 'pull_request' && format('pr-{0}', github.event.pull_request.number)"
    return {"group": f"{name}-${{{{ {request} || github.run_id }}}}", "cancel-in-progress": True}


def takes_plan(units: list[Unit]) -> bool:
    """Must the component's workflow be told what to run, or is calling it enough?"""
    return len(units) > 1 or units[0].legs != "fixed"


def units_of(component: Component, layout: Layout) -> list[Unit]:
    return [unit for suite in component.suites for unit in layout.own[suite.id]]


def secrets_of(component: Component) -> list[str] | None:
    """The secrets that its jobs name; None if they may use any."""
    passed = [
        [s.environment.github, s.environment.env, s.checkout, [[t.action, t.env] for t in s.steps]]
        for s in component.suites
    ]
    used = json.dumps(passed)
    if re.search(r'"secrets": "inherit"|\bsecrets\s*[\[)]', used):
        return None
    expressions = " ".join(re.findall(r"\$\{\{.*?\}\}", used))
    return sorted({name.upper() for name in re.findall(r"\bsecrets\.([\w-]+)", expressions)} - {"GITHUB_TOKEN"})


def component_workflow(project: Project, component: Component, layout: Layout) -> str:
    units = units_of(component, layout)
    own = {suite.id: layout.own[suite.id] for suite in component.suites}
    jobs = {}
    for unit in units:
        if project.standalone:
            wanted = _on_events(component, unit.suite)
        else:
            wanted = f"fromJSON(inputs.plan).{unit.name}" if takes_plan(units) else None
        job = jobs[unit.own_id] = render_job(project, unit, own, lambda other: other.own_id, wanted, [])
        if unit.reports and not project.standalone:
            steps = job.pop("steps")
            job |= {"outputs": job.get("outputs", {}) | {"ci-ran": unit.name}, "steps": steps}
    workflow: Data = {"name": str(component.name)}
    if project.standalone:
        workflow |= {"on": _filtered(project, component), "concurrency": concurrency(f"ci-gen-{component.name}")}
    else:
        workflow["on"] = _called(component, units)
    path = workflow_path(component.name)
    return render(project, heading(path, component.specs), workflow | {"permissions": READ_ONLY, "jobs": jobs})


def _called(component: Component, units: list[Unit]) -> Data:
    call: Data = {}
    on: Data = {"workflow_call": call, "workflow_dispatch": None}
    if takes_plan(units):
        plan = {"description": "The jobs to run, with their cells where those vary", "type": "string", "required": True}
        call["inputs"] = {"plan": plan}
        wanted = _with_needs(component, component.named)
        default = json.dumps(
            {
                unit.name: unit.suite.id in wanted
                and (unit.legs == "fixed" or [unit.suite.matrix.cells[n] for n in unit.cells])
                for unit in units
            }
        )
        on["workflow_dispatch"] = {"inputs": {"plan": plan | {"default": default}}}
        if len(default) > MAX_INPUT:
            del on["workflow_dispatch"]  # the entry workflow can still start it by name
    if secrets := secrets_of(component):
        call["secrets"] = {name: {"required": False} for name in secrets}
    if ran := " ".join(f"${{{{ jobs.{unit.own_id}.outputs.ci-ran }}}}" for unit in units if unit.reports):
        call["outputs"] = {"ran": {"description": "The jobs that were not skipped, for the gate", "value": ran}}
    return on


def _with_needs(component: Component, suites: list[Suite]) -> set[str]:
    """These suites, and those of the component that must run before them."""
    by_id, found = {suite.id: suite for suite in component.suites}, [suite.id for suite in suites]
    for name in found:
        found += [need for need in (*by_id[name].needs, by_id[name].receives) if need in by_id and need not in found]
    return set(found)


def _on_events(component: Component, suite: Suite) -> str | None:
    """With no select job, the job itself tests the event."""
    askers = [other for other in component.suites if suite.id in _with_needs(component, [other])]
    if any(other.events is None for other in askers):
        return None
    events = sorted({"workflow_dispatch", *(event for other in askers for event in other.events or ())})
    return " || ".join(f"github.event_name == {literal(event)}" for event in events)


def _filtered(project: Project, component: Component) -> Data:
    on = triggers(project, {"workflow_dispatch": None})
    if "schedule" in component.on:
        on["schedule"] = [{"cron": str(cron)} for cron in component.on["schedule"]]
    for event in on.keys() & {"pull_request", "push"}:
        refs = {key: as_text(value) for key, value in component.on.get(event, {}).items() if key != "paths"}
        kept = {key: value for key, value in (on[event] or {}).items() if not refs or key == "types"}
        on[event] = kept | refs | {"paths": as_text(_native_paths(project, component, event))}
    wanted = {event for suite in component.suites for event in (on if suite.events is None else suite.events)}
    return {event: rules for event, rules in on.items() if event in wanted or event == "workflow_dispatch"}


def _native_paths(project: Project, component: Component, event: str) -> list[str]:
    """One list for GitHub's `paths:`. Where one list cannot say it exactly, it matches more, never less."""
    names = [component.name]
    for name in names:
        names += [other for other in project.components[name].depends_on if other not in names]
    lists = [other.on.get(event, {}).get("paths", other.paths) for other in map(project.components.__getitem__, names)]
    lists.sort(key=lambda paths: -sum(pattern[0] == "!" for pattern in paths))
    # A later list's exclusions would cut into the earlier ones, and `ignore` cannot take a file back.
    patterns = [*lists[0], *(pattern for paths in lists[1:] for pattern in paths if pattern[0] != "!")]
    taken_back = max((place + 1 for place, pattern in enumerate(project.ignore) if pattern[0] == "!"), default=0)
    scripts = [script_path(suite) for suite in component.suites if not suite.native]
    own = [*component.specs, workflow_path(component.name), *scripts, *project.shared_specs]
    ignored = [f"!{pattern}" for pattern in project.ignore[taken_back:]]
    return [*patterns, *ignored, *map(escape, own), f"{HOME}/ci_runtime/**"]
