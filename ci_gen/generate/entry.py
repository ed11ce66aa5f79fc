"""The entry workflow: select, then the selected components, then one gate."""

from ci_gen.generate import matrices
from ci_gen.generate.actions import FOR_GATE, LOG_DAYS, checkout, download, temporary, upload
from ci_gen.generate.emit import Column, Inline, as_text
from ci_gen.generate.expressions import all_of, literal
from ci_gen.generate.jobs import NONE_FAILED, JobWriter
from ci_gen.generate.layout import Layout
from ci_gen.generate.names import heading, workflow_path
from ci_gen.generate.unit import Unit
from ci_gen.generate.workflows import READ_ONLY, concurrency, render, secrets_of, takes_plan, triggers
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, HOME, SPECS
from ci_gen.runtime.job import workflow as folders
from ci_gen.runtime.select.event import REPEAT_TITLE
from ci_gen.spec.model import Component, Data, Project, slug

PLAN = "fromJSON(needs.select.outputs.plan || '{}')"


def entry_workflow(project: Project, layout: Layout) -> str:
    chosen = {"description": "Components or suites to run; empty for all", "type": "string", "required": False}
    defaults: Data = {"merge_group": None, "workflow_dispatch": {"inputs": {"components": chosen}}}
    activities = ["ready_for_review", "edited"]  # an edit may change the base
    idle = "github.event.action == 'edited' && !github.event.changes.base"  # as in runtime.event
    if project.label_prefix:
        activities.append("labeled")
        ours = f"startsWith(github.event.label.name, {literal(project.label_prefix)})"
        idle += f" || github.event.action == 'labeled' && !{ours}"
    jobs = _callers(project, layout) if layout.calls else _inlined(project, layout)
    workflow = {
        "name": "ci-gen",
        # An event that changes nothing cancels nothing: it waits its turn, then repeats the verdict.
        "run-name": f"${{{{ ({idle}) && {literal(REPEAT_TITLE)} || '' }}}}",
        "on": triggers(project, defaults, activities),
        "concurrency": concurrency("ci-gen") | {"cancel-in-progress": f"${{{{ !({idle}) }}}}"},
        "permissions": READ_ONLY,
        "jobs": {"select": _select(project), **jobs, "gate": _gate(project, jobs, layout)},
    }
    return render(project, heading(ENTRY_WORKFLOW, [f"{SPECS}/"]), workflow)


def _select(project: Project) -> Data:
    select = {
        "name": "Select the jobs",
        "id": "select",
        "run": f"python3 -IS {HOME}/ci-select",
        "env": {"GITHUB_TOKEN": "${{ github.token }}", "CI_PLAN_DIR": temporary(folders.PLAN)},
    }
    keep = upload(project, "Keep the plan", "plan", temporary(folders.PLAN), LOG_DAYS)
    return {
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 15,
        "permissions": READ_ONLY | {"actions": "read"},  # for the last verdict
        "outputs": {name: f"${{{{ steps.select.outputs.{name} }}}}" for name in ("plan", "expected")},
        # Two commits deep holds a pull request's base; the selector fetches whatever else it needs.
        "steps": [checkout(project, {"fetch-depth": 2}), select, keep],
    }


def _callers(project: Project, layout: Layout) -> Data:
    jobs = {}
    for name, component in project.components.items():
        awaited = sorted({need.partition("/")[0] for suite in component.suites for need in suite.needs} - {name})
        job: Data = {
            "needs": ["select", *map(slug, awaited)],
            "if": all_of(NONE_FAILED if awaited else None, f"{PLAN}.{slug(name)}"),
        }
        if (permissions := _permissions(component)) != READ_ONLY:
            job["permissions"] = permissions
        job["uses"] = f"./{workflow_path(name)}"
        if takes_plan(layout.units_of(component)):
            job["with"] = Inline(plan=f"${{{{ toJSON(fromJSON(needs.select.outputs.plan).{slug(name)}) }}}}")
        if (secrets := secrets_of(component)) != []:
            job["secrets"] = {name: f"${{{{ secrets.{name} }}}}" for name in secrets} if secrets else "inherit"
        jobs[slug(name)] = ({"name": str(name)} if slug(name) != name else {}) | job
    return jobs


def _inlined(project: Project, layout: Layout) -> Data:
    writer = JobWriter(project, layout.entry, lambda unit: unit.name, ["select"])
    owners: dict[str, Unit] = {}
    for unit in (unit for units in layout.entry.values() for unit in units):
        if owners.setdefault(unit.name, unit) is not unit and not (unit.shared and owners[unit.name].shared):
            raise UserError(f"two jobs would be named {unit.name}; rename the component {unit.suite.component}")
    jobs = {}
    for name, unit in sorted(owners.items()):
        jobs[name] = writer.job(unit, f"{PLAN}.{name}", matrices.from_plan(unit, f"{PLAN}.{name}"))
    return jobs


def _permissions(component: Component) -> Data | str:
    """A called workflow's jobs can only narrow their caller's permissions, so the caller holds them all."""
    asked = [stage.environment.github.get("permissions", {}) for suite in component.suites for stage in suite.stages]
    merged: Data = dict(READ_ONLY)
    for scope, access in (item for entry in asked if isinstance(entry, dict) for item in entry.items()):
        if access == "write" or (access == "read" and scope not in merged):
            merged[scope] = access
    if "write-all" in asked or ("read-all" in asked and "write" in merged.values()):
        return "write-all"
    return "read-all" if "read-all" in asked else merged


def _gate(project: Project, jobs: Data, layout: Layout) -> Data:
    """Each job has its own lines here, so that branches which add different components merge."""
    reporting = {
        slug(name)
        for name, component in project.components.items()
        if any(layout.reports(component, unit) for unit in layout.units_of(component))
    }
    env = {"CI_EXPECTED": "${{ needs.select.outputs.expected }}", "CI_RECORDS": temporary(folders.FOR_GATE)}
    for job in ["select", *jobs]:
        ran = f" ${{{{ needs.{job}.outputs.ran }}}}" if job in reporting else ""
        env[f"CI_GATE_{job.upper().replace('-', '_')}"] = f"{job} ${{{{ needs.{job}.result }}}}{ran}"
    records = download(project, "Receive what the jobs have to tell", f"{FOR_GATE}*", temporary(folders.FOR_GATE))
    judge = {"name": "Check that every planned job passed", "run": f"python3 -IS {HOME}/ci-gate", "env": env}
    return {
        "needs": Column(["select", *jobs]),
        "if": all_of("always()"),
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 10,
        "steps": [checkout(project, {"sparse-checkout": HOME}), records, judge],
    }
