"""The entry workflow: select, then the selected components, then one gate."""

from ci_gen.generate import matrices
from ci_gen.generate.actions import FOR_GATE, GATE_DAYS, LOG_DAYS, checkout, download, temporary, upload
from ci_gen.generate.emit import Column, Inline, as_text
from ci_gen.generate.expressions import all_of
from ci_gen.generate.jobs import NONE_FAILED, JobWriter
from ci_gen.generate.layout import MAX_CALLED, Layout, called_by
from ci_gen.generate.names import WORKFLOWS, heading, workflow_path
from ci_gen.generate.reusable import Traits
from ci_gen.generate.unit import Unit
from ci_gen.generate.workflows import READ_ONLY, concurrency, render, secrets_of, takes_plan, triggers
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, HOME, SPECS
from ci_gen.runtime.job import workflow as folders
from ci_gen.runtime.select import balance
from ci_gen.runtime.select.expected import SHARDS_STEP, WHOLE_STEP
from ci_gen.runtime.select.redefined import WITNESS
from ci_gen.spec.model import Component, Data, Project, slug

PLAN = "fromJSON(needs.select.outputs.plan || '{}')"
# Only new code cancels the run under way. Any other event waits for it, and then finds its results.
NEW_CODE = "github.event.action == 'synchronize' || github.event.changes.base != null"
# A sparse checkout that names files would leak into the next job's on a lasting runner, so it has a folder of its own.
OWN_CHECKOUT = ".ci-gen"
SECONDS = "ci-seconds"  # a folder under $RUNNER_TEMP


def entry_workflow(project: Project, layout: Layout) -> str:
    chosen = {"description": "Components or suites to run; empty for all", "type": "string", "required": False}
    defaults: Data = {"merge_group": None, "workflow_dispatch": {"inputs": {"components": chosen}}}
    activities = ["ready_for_review", "edited"]  # an edit may change the base
    if project.label_prefix:
        activities.append("labeled")
    jobs = _callers(project, layout) if layout.calls else _inlined(project, layout)
    call = {"if": all_of("!always()"), "uses": f"./{WITNESS}"}
    witness = {"select--commit": call} if witness_workflow(project, layout) else {}
    workflow = {
        "name": "ci-gen",
        "on": triggers(project, defaults, activities),
        "concurrency": concurrency("ci-gen") | {"cancel-in-progress": all_of(NEW_CODE)},
        "permissions": READ_ONLY,
        "jobs": {"select": _select(project), **witness, **jobs, "gate": _gate(project, jobs, layout)},
    }
    return render(project, heading(ENTRY_WORKFLOW, [f"{SPECS}/"]), workflow)


def witness_workflow(project: Project, layout: Layout) -> dict[str, str]:
    """GitHub names the test merge of a pull request's run only for the workflows that it calls, so it must call one."""
    if layout.calls or len(called_by(project)) >= MAX_CALLED:
        return {}
    step = {"name": "Never runs; being called makes GitHub record the commit that was tested", "run": "exit 0"}
    job = {"runs-on": as_text(project.select_on), "timeout-minutes": 1, "steps": [step]}
    workflow = {"name": "commit", "on": {"workflow_call": None}, "permissions": READ_ONLY, "jobs": {"commit": job}}
    return {WITNESS: render(project, heading(WITNESS), workflow)}


def _own_files(project: Project, folders: list[str], inputs: Data) -> tuple[Data, str]:
    """A checkout that fetches the contents of just these folders, and where it puts our programs."""
    local = [str(pin).removeprefix("./") for pin in project.actions.values() if pin.startswith("./")]
    if local:  # GitHub looks for these actions in the workspace itself, where only whole folders are safe to name
        return checkout(project, inputs | {"sparse-checkout": "\n".join([*folders, *local])}), HOME
    sparse = {"sparse-checkout": "\n".join(f"/{folder}/" for folder in folders), "sparse-checkout-cone-mode": False}
    step = checkout(project, inputs | {"path": OWN_CHECKOUT} | sparse)
    return step | {"with": dict(step["with"])}, f"{OWN_CHECKOUT}/{HOME}"


def _select(project: Project) -> Data:
    # Two commits deep holds a pull request's base; the selector fetches whatever else it needs.
    files, home = _own_files(project, [SPECS, HOME, WORKFLOWS], {"fetch-depth": 2})
    select = {
        "name": "Select the jobs",
        "id": "select",
        "run": f"python3 -IS {home}/ci-select",
        "env": {"GITHUB_TOKEN": "${{ github.token }}", "CI_PLAN_DIR": temporary(folders.PLAN)},
    }
    keep = upload(project, "Keep the plan", "plan", temporary(folders.PLAN), LOG_DAYS)
    may_narrow = any(Traits(suite).partial() for suite in project.suites)
    marks = [_mark(WHOLE_STEP, "steps.select.outputs.whole")] if may_narrow else []
    return {
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 15,
        "permissions": READ_ONLY | {"actions": "read", "pull-requests": "read"},  # to find earlier runs
        "outputs": {name: f"${{{{ steps.select.outputs.{name} }}}}" for name in ("plan", "expected")},
        "steps": [files, select, keep, *marks],
    }


def _mark(name: str, *conditions: str) -> Data:
    """A later run trusts nothing that this one wrote, but GitHub tells it which steps ran."""
    return {"name": name, "if": all_of(*conditions), "run": "exit 0"}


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
    files, home = _own_files(project, [HOME], {})
    judge = {"name": "Check that every planned job passed", "id": "judge", "run": f"python3 -IS {home}/ci-gate"}
    return {
        "needs": Column(["select", *jobs]),
        "if": all_of("always()"),
        "runs-on": as_text(project.select_on),
        "timeout-minutes": 10,
        "steps": [files, records, judge | {"env": env}, *_shard_steps(project, home)],
    }


def _shard_steps(project: Project, home: str) -> list[Data]:
    if all(suite.shards == 1 for suite in project.suites):
        return []
    always = {"if": all_of("!cancelled()")}
    plan = download(project, "Receive the earlier times of the tests", "plan", temporary(folders.PLAN))
    env = {
        "CI_RECORDS": temporary(folders.FOR_GATE),
        "CI_PLAN_DIR": temporary(folders.PLAN),
        "CI_SECONDS_DIR": temporary(SECONDS),
    }
    merge = {"name": "Add this run's times", **always, "run": f"python3 -IS {home}/ci-gate --times", "env": env}
    keep = upload(project, "Keep the times of the tests", balance.ARTIFACT, temporary(SECONDS), GATE_DAYS, always["if"])
    keep["with"]["if-no-files-found"] = "ignore"
    return [_mark(SHARDS_STEP, "!cancelled()", "steps.judge.outputs.shards"), plan | always, merge, keep]
