"""The entry workflow: select, then the selected components, then one gate."""

from ci_gen.generate.emit import as_text
from ci_gen.generate.jobs import NONE_FAILED, render_job
from ci_gen.generate.layout import Layout
from ci_gen.generate.names import heading, workflow_path
from ci_gen.generate.steps import all_of, checkout, literal, upload
from ci_gen.generate.unit import Unit
from ci_gen.generate.workflows import READ_ONLY, concurrency, render, secrets_of, takes_plan, triggers, units_of
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, HOME, SPECS
from ci_gen.runtime.select.event import REPEAT_TITLE
from ci_gen.spec.model import Component, Data, Project, slug

PLAN = "fromJSON(needs.select.outputs.plan || '{}')"
PLAN_FILE = "${{ runner.temp }}/plan.json"


def entry_workflow(project: Project, layout: Layout) -> str:
    chosen = {"description": "Components or suites to run; empty for all", "type": "string", "required": False}
    defaults: Data = {"merge_group": None, "workflow_dispatch": {"inputs": {"components": chosen}}}
    defaults["pull_request"] = {"types": ["opened", "synchronize", "reopened", "edited"]}
    idle = "github.event.action == 'edited' && !github.event.changes.base"  # as in runtime.event
    if project.label_prefix:
        defaults["pull_request"]["types"].append("labeled")
        ours = f"startsWith(github.event.label.name, {literal(project.label_prefix)})"
        idle += f" || github.event.action == 'labeled' && !{ours}"
    jobs = _callers(project, layout) if layout.calls else _inlined(project, layout)
    workflow = {
        "name": "ci-gen",
        # An event that changes nothing cancels nothing: it waits its turn, then repeats the verdict.
        "run-name": f"${{{{ ({idle}) && {literal(REPEAT_TITLE)} || '' }}}}",
        "on": triggers(project, defaults),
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
        "env": {"GITHUB_TOKEN": "${{ github.token }}", "CI_PLAN_FILE": PLAN_FILE},
    }
    return {
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 15,
        "permissions": READ_ONLY | {"actions": "read"},  # for the last verdict
        "outputs": {name: f"${{{{ steps.select.outputs.{name} }}}}" for name in ("plan", "expected")},
        # Two commits deep holds a pull request's base; the selector fetches whatever else it needs.
        "steps": [checkout(project, {"fetch-depth": 2}), select, upload(project, "Keep the plan", "plan", PLAN_FILE)],
    }


def _callers(project: Project, layout: Layout) -> Data:
    owner = {suite.id: suite.component for suite in project.suites}
    jobs = {}
    for name, component in project.components.items():
        awaited = sorted({owner[need] for suite in component.suites for need in suite.needs} - {name})
        job: Data = {
            "needs": ["select", *map(slug, awaited)],
            "if": all_of(NONE_FAILED if awaited else None, f"{PLAN}.{slug(name)}"),
        }
        if (permissions := _permissions(component)) != READ_ONLY:
            job["permissions"] = permissions
        job["uses"] = f"./{workflow_path(name)}"
        if takes_plan(units_of(component, layout)):
            job["with"] = {"plan": f"${{{{ toJSON({PLAN}.{slug(name)}) }}}}"}
        if (secrets := secrets_of(component)) != []:
            job["secrets"] = {name: f"${{{{ secrets.{name} }}}}" for name in secrets} if secrets else "inherit"
        jobs[slug(name)] = ({"name": str(name)} if slug(name) != name else {}) | job
    return jobs


def _inlined(project: Project, layout: Layout) -> Data:
    jobs: Data = {}
    owners: dict[str, Unit] = {}
    for unit in (unit for units in layout.entry.values() for unit in units):
        if owners.setdefault(unit.name, unit) is not unit:
            raise UserError(f"two jobs would be named {unit.name}; rename the component {unit.suite.component}")
        if unit.name not in jobs:
            wanted = f"{PLAN}.{unit.name}"
            jobs[unit.name] = render_job(project, unit, layout.entry, lambda other: other.name, wanted, ["select"])
    return jobs


def _permissions(component: Component) -> Data | str:
    """A called workflow's jobs can only narrow their caller's permissions, so the caller holds them all."""
    asked = [suite.environment.github.get("permissions", {}) for suite in component.suites]
    merged = dict(READ_ONLY)
    for scope, access in (item for entry in asked if isinstance(entry, dict) for item in entry.items()):
        if access == "write" or (access == "read" and scope not in merged):
            merged[scope] = access
    if "write-all" in asked or ("read-all" in asked and "write" in merged.values()):
        return "write-all"
    return "read-all" if "read-all" in asked else merged


def _gate(project: Project, jobs: Data, layout: Layout) -> Data:
    reporting = {slug(u.suite.component) for units in layout.own.values() for u in units if u.reports and layout.calls}
    env = {"CI_EXPECTED": "${{ needs.select.outputs.expected }}"}
    for job in ["select", *jobs]:
        ran = f" ${{{{ needs.{job}.outputs.ran }}}}" if job in reporting else ""
        env[f"CI_GATE_{job.upper().replace('-', '_')}"] = f"{job} ${{{{ needs.{job}.result }}}}{ran}"
    judge = {"name": "Check that every planned job passed", "run": f"python3 -IS {HOME}/ci-gate", "env": env}
    return {
        "needs": ["select", *jobs],
        "if": all_of("always()"),
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 10,
        "steps": [checkout(project, {"sparse-checkout": HOME}), judge],
    }
