"""What changes when workflows that ran apart share one run."""

import fnmatch
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ci_gen.adopt.importer.context import DOWNLOAD, EXPRESSION, PER_CHANGE, UPLOAD, condition, is_wildcard, moved, reads
from ci_gen.adopt.importer.originals import Workflow
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.cells import job_folder
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data

_OF_THE_RUN = r"GITHUB_(WORKFLOW|JOB|RUN_NUMBER)|github\.(run_number|workflow_ref)"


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


def wildcards(workflow: Workflow) -> list[Data]:
    return list(filter(is_wildcard, workflow.uses(DOWNLOAD)))


def all_but_logs(component: str) -> str:
    """The pattern for a download of all that a component's own steps have uploaded."""
    return f"!{_folder(component)}-*{'[0-9a-f]' * 8}"


def _folder(job: str) -> str:
    return job_folder(job).rpartition("-")[0]


def takes_logs(workflow: Workflow, suite: str, is_apart: bool) -> bool:
    """Would a download by pattern get the logs of this suite's script? Their names end in a digest."""
    name = _folder(suite)
    for inputs in wildcards(workflow):
        pattern = EXPRESSION.sub(lambda found: _start_of(found[1], workflow), str(inputs.get("pattern", "*")))
        start = re.split(r"[*?\[{]", pattern)[0]
        if is_apart and inputs.get("pattern", "*") == "*":
            continue  # see `all_but_logs`
        if pattern.endswith("*") and (name.startswith(start) or start.startswith(f"{name}-")):
            return True
    return False


def _start_of(expression: str, workflow: Workflow) -> str:
    """A pattern for its value: a variable's text if the workflow gives it just one, or else anything."""
    name = expression.strip().removeprefix("env.")
    values = {
        str(level["env"][name]) for level in (workflow.data, *workflow.jobs.values()) if name in level.get("env", ())
    }
    return EXPRESSION.sub("*", values.pop()) if len(values) == 1 else "*"


def entangled(imported: Sequence[Workflow], workflows: Mapping[str, Workflow]) -> list[Workflow]:
    """Those that would upload under a name that is in use, or download what is not theirs."""
    uploads = {workflow.file: _uploads(workflow) for workflow in imported}
    users = Counter(["plan", *(name for names in uploads.values() for name in names)])  # the select job's is `plan`
    found = []
    for workflow in imported:
        foreign = users - Counter(uploads[workflow.file])
        downloads = [inputs for one in (workflow, *_called(workflow, workflows)) for inputs in wildcards(one)]
        patterns = [EXPRESSION.sub("*", str(inputs.get("pattern", "*"))) for inputs in downloads]
        if uploads[workflow.file] & foreign.keys() or any(fnmatch.filter(foreign, pattern) for pattern in patterns):
            found.append(workflow)
    return found


def reason_to_stay_apart(imported: Sequence[Workflow], workflows: Mapping[str, Workflow]) -> str | None:
    """Why the workflows cannot share a run, even with their artifacts renamed."""
    for workflow in entangled(imported, workflows):
        # Unless they are merged, downloads land in folders that bear the artifacts' names.
        by_name = any(typed(inputs.get("merge-multiple")) not in (True, "true") for inputs in wildcards(workflow))
        steps = json.dumps([workflow.jobs, [callee.jobs for callee in _called(workflow, workflows)]])
        own = sum(1 for action in (UPLOAD, DOWNLOAD) for _ in workflow.uses(action))
        if by_name or len(re.findall(r'"uses": "[^"]*(upload|download)-artifact', steps)) > own:
            return f"the artifacts of {workflow.file} would mix with those of other components"
    for callee in (callee for workflow in imported for callee in _called(workflow, workflows)):
        groups = [level.get("concurrency") for level in (callee.data, *callee.jobs.values())]
        if reads(groups, r"github\.workflow") and not reads(groups, "inputs"):
            return f"calls to {callee.file} would share a concurrency group, and cancel each other"
    return None


def _called(workflow: Workflow, workflows: Mapping[str, Workflow]) -> list[Workflow]:
    return [callee for job in workflow.jobs.values() for callee in callees(job, workflows)]


def lock(workflow: Workflow) -> Data:
    """A workflow's `concurrency` for its only job, if it guards something rather than ends a superseded run."""
    group, (job, *others) = workflow.data.get("concurrency"), workflow.jobs.values()
    alone = not others and not job.keys() & {"strategy", "concurrency"}
    return {"concurrency": group} if group and alone and not reads(group, PER_CHANGE) else {}


def changes(workflow: Workflow, workflows: Mapping[str, Workflow]) -> Iterator[str]:
    """What specs cannot keep."""
    data, jobs = workflow.data, workflow.jobs
    text = json.dumps([jobs, data.get("env"), data.get("permissions")])
    if "run-name" in data:
        yield "`run-name` is left out, as the generated workflows name their runs"
    if "concurrency" in data and reads(data["concurrency"], PER_CHANGE):
        yield "`concurrency` gives way to ci-gen's, which cancels a pull request's old run and no other"
    elif "concurrency" in data and not lock(workflow):
        yield "`concurrency` kept whole runs apart, which specs cannot; set `github.concurrency` on a job that needs it"
    if "permissions" not in data and any("permissions" not in job for job in jobs.values()):
        yield (
            "jobs with no `permissions` get `contents: read` in place of the repository's default; "
            "set `github.permissions` on any that writes"
        )
    if '"id-token": "write"' in text:
        yield "OIDC tokens name the workflow file; update any trusted publisher or cloud role that expects the old one"
    called = [callee.jobs for callee in _called(workflow, workflows)]
    if re.search(_OF_THE_RUN, text) or reads(called, r"github\.workflow"):
        yield "a step will see the generated workflow's name, job id or run number in place of the old one"
    if any("if" in job and condition(job["if"]) is None for job in jobs.values()):
        yield "a job's `if` mixes ${{ }} with other text, so it was always true and is left out"
    for other in workflows.values():
        if workflow.title in listed(typed(given(other.events.get("workflow_run")).get("workflows"))):
            yield f"{other.file} waits for this workflow by name; make its `workflow_run` name the generated one"
