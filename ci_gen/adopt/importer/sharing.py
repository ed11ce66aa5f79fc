"""What changes when workflows that ran apart share one run."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ci_gen.adopt.importer.context import DOWNLOAD, EXPRESSION, UPLOAD, condition, moved, reads
from ci_gen.adopt.importer.originals import Workflow
from ci_gen.generate.names import WORKFLOWS
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data

_PER_CHANGE = r"github\.(ref|ref_name|head_ref|sha|run_id|event\.(pull_request|number|ref))"


def callees(job: Data, workflows: Mapping[str, Workflow]) -> list[Workflow]:
    """The repository's own workflows that a job calls, directly or not."""
    found: dict[str, Workflow] = {}
    jobs = [job]
    for caller in jobs:
        file = str(caller.get("uses")).removeprefix(f"./{WORKFLOWS}/")
        if file in workflows and file not in found:
            found[file] = workflows[file]
            jobs += workflows[file].jobs.values()
    return list(found.values())


def granted(job: Data, workflows: Mapping[str, Workflow]) -> Data:
    """What the called workflows ask for. GitHub refuses the whole run if their caller holds less."""
    scopes: Data = {}
    for callee in callees(job, workflows):
        for level in (callee.data, *callee.jobs.values()):
            asked = given(level.get("permissions"))
            scopes |= {
                scope: access for scope, access in asked.items() if scopes.get(scope) != "write" and access != "none"
            }
    return scopes


def _uploads(workflow: Workflow) -> set[str]:
    names = (
        moved({"name": inputs.get("name", "artifact")}, workflow.title, "", "")["name"]
        for inputs in workflow.uses(UPLOAD)
    )
    return {re.sub(r"\s+", "", str(name)) for name in names}


def wildcards(workflow: Workflow) -> list[str]:
    """The patterns by which it downloads artifacts of its own run."""
    unnamed = (inputs for inputs in workflow.uses(DOWNLOAD) if not inputs.keys() & {"name", "run-id", "artifact-ids"})
    return [EXPRESSION.sub("*", str(inputs.get("pattern", "*"))) for inputs in unnamed]


def clashing(workflows: Sequence[Workflow]) -> list[Workflow]:
    """Those with an artifact whose name another one, or the select job, uses too."""
    users = Counter(["plan", *(name for workflow in workflows for name in _uploads(workflow))])
    return [workflow for workflow in workflows if any(users[name] > 1 for name in _uploads(workflow))]


def reason_to_stay_apart(imported: Sequence[Workflow], workflows: Mapping[str, Workflow]) -> str | None:
    """Why the workflows cannot share a run, even with their artifacts renamed."""
    uploads = {workflow.file: _uploads(workflow) for workflow in imported}
    renamed = {workflow.file for workflow in clashing(imported)}
    for workflow in imported:
        called = [callee for job in workflow.jobs.values() for callee in callees(job, workflows)]
        foreign = ["plan", *(name for file, names in uploads.items() if file != workflow.file for name in names)]
        patterns = [pattern for one in (workflow, *called) for pattern in wildcards(one)]
        if any(fnmatchcase(name, pattern) for pattern in patterns for name in foreign):
            return f"{workflow.file} would download the artifacts of other components"
        hidden = any(any(True for _ in callee.uses(DOWNLOAD)) or _uploads(callee) for callee in called)
        if workflow.file in renamed and (patterns or hidden):
            return f"{workflow.file} has artifacts of the same name as another workflow"
        for callee in called:
            groups = [level.get("concurrency") for level in (callee.data, *callee.jobs.values())]
            if reads(groups, r"github\.workflow") and not reads(groups, "inputs"):
                return f"calls to {callee.file} would share a concurrency group, and cancel each other"
    return None


def lock(workflow: Workflow) -> Data:
    """A workflow's `concurrency` for its only job, if it guards something rather than ends a superseded run."""
    group, (job, *others) = workflow.data.get("concurrency"), workflow.jobs.values()
    alone = not others and not job.keys() & {"strategy", "concurrency"}
    return {"concurrency": group} if group and alone and not reads(group, _PER_CHANGE) else {}


def changes(workflow: Workflow, workflows: Mapping[str, Workflow]) -> Iterator[str]:
    """What specs cannot keep."""
    data, jobs = workflow.data, workflow.jobs
    text = json.dumps([jobs, data.get("env")])
    if "run-name" in data:
        yield "`run-name` is left out, as components have no run of their own"
    if "concurrency" in data and not lock(workflow):
        if reads(data["concurrency"], _PER_CHANGE):
            yield "`concurrency` gives way to ci-gen's: a pull request's new run cancels its old one, and no other run is cancelled"
        else:
            yield "`concurrency` kept whole runs apart, which a suite cannot; give `github: {concurrency: ...}` to the job that needs it"
    unstated = "permissions" not in data and any("permissions" not in job for job in jobs.values())
    if unstated:
        yield "jobs with no `permissions` get `contents: read` in place of the repository's default; give `github: {permissions: ...}` to any that write"
    if re.search(r'"id-token": "write"', json.dumps([jobs, data.get("permissions")])):
        yield "OIDC tokens name the workflow file; update any trusted publisher or cloud role that expects the old one"
    called = [callee.data for job in jobs.values() for callee in callees(job, workflows)]
    if re.search(r"GITHUB_(WORKFLOW|JOB|RUN_NUMBER)|github\.(run_number|workflow_ref)", text) or reads(
        [c["jobs"] for c in called], r"github\.workflow"
    ):
        yield "a step reads the workflow's name, job id or run number in a way that cannot be rewritten, and will see ci-gen's"
    if any("if" in job and condition(job["if"]) is None for job in jobs.values()):
        yield "a job's `if` mixes ${{ }} with other text, so it was always true and is left out"
    for other in workflows.values():
        if workflow.title in listed(typed(given(other.events.get("workflow_run")).get("workflows"))):
            yield f"{other.file} waits for this workflow by name; make its `workflow_run` name the generated one"
