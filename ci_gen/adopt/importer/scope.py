"""Which workflows import takes unasked, and which jobs it counts as on the project's own hardware."""

import re
from collections.abc import Mapping, Sequence

from ci_gen.adopt.importer import runners, sharing
from ci_gen.adopt.importer.context import reads
from ci_gen.adopt.importer.jobs import cells_of
from ci_gen.adopt.importer.originals import Leave, Workflow
from ci_gen.adopt.importer.triggers import Triggers, common_types, read_triggers
from ci_gen.spec.document import given
from ci_gen.spec.model import Data

_PUBLISHING = {"contents", "packages", "pages", "deployments"}
_RELEASING = re.compile(r"(?i)release|publish|deploy|docker|pypi")


def choose(workflows: Mapping[str, Workflow], named: Sequence[str]) -> tuple[dict[str, Triggers], dict[str, str]]:
    """By file: the triggers of those to import, and why the others are left."""
    wanted = [file for file in workflows if file in named or not named]
    left = {file: "it was not named" for file in workflows if file not in wanted}
    types, triggers = common_types(workflows[file] for file in wanted), {}
    for file in wanted:
        try:
            found = read_triggers(workflows[file], types)
            if not named:
                _check_belongs(workflows[file], found)
            triggers[file] = found
        except Leave as reason:
            left[file] = str(reason)
    if not named:
        left |= _costing_the_gate(workflows, triggers)
    return {file: found for file, found in triggers.items() if file not in left}, left


def _check_belongs(workflow: Workflow, triggers: Triggers) -> None:
    """A path filter shows that a workflow answers for some code. Without one, it must look like a test."""
    jobs = list(workflow.jobs.values())
    if triggers.filtered:
        return
    is_own = any(_runs_commands_on_own_runners(job) for job in jobs)
    if not is_own and not list(workflow.uses("actions/checkout")) and not any("uses" in job for job in jobs):
        raise Leave("it looks like a bot: it has no path filter and never checks out the code")
    scopes = [level.get("permissions") for level in (workflow.data, *jobs)]
    written = {scope for one in scopes for scope, access in given(one).items() if access == "write"}
    publishes = "write-all" in scopes or any("environment" in job for job in jobs) or bool(written & _PUBLISHING)
    # Tests on a project's own runners often need a token, for models or data.
    is_test = re.search(r"(?i)(?<![a-z])tests?(?![a-z])", workflow.file) and not _RELEASING.search(workflow.file)
    is_suspect = not is_test and (not is_own or _RELEASING.search(f"{workflow.file} {workflow.title}"))
    if not _tests_requests(triggers) and (publishes or (is_suspect and (written or reads(jobs, "secrets")))):
        raise Leave(
            "it looks like a release or a deployment: it has secrets or write access, and tests no pull request"
        )


def _runs_commands_on_own_runners(job: Data) -> bool:
    return runners.is_own(runners.labels(job, cells_of(job))) and any("run" in step for step in job.get("steps", ()))


def _tests_requests(triggers: Triggers) -> bool:
    """To keep forks off its runners, a project may have a bot copy each approved pull request to a branch."""
    branches = triggers.refs.get("push", {}).get("branches", ())
    return "pull_request" in triggers.refs or any(re.match(r"(pull[-_]requests?|pr)/", name) for name in branches)


def _costing_the_gate(workflows: Mapping[str, Workflow], triggers: Mapping[str, Triggers]) -> dict[str, str]:
    """By file, why a scheduled workflow cannot share a run with those that test changes, which need a gate more."""
    sharers = [workflows[file] for file, found in triggers.items() if found.refs]
    if not sharers or sharing.reason_to_stay_apart(sharers, workflows):
        return {}
    left = {}
    for file in (file for file, found in triggers.items() if not found.refs):
        if reason := sharing.reason_to_stay_apart([*sharers, workflows[file]], workflows):
            left[file] = f"it tests no change, and with it there would be no gate: {reason}"
        else:
            sharers.append(workflows[file])
    return left


def on_own_linux(workflow: Workflow, workflows: Mapping[str, Workflow]) -> list[str]:
    """The jobs that may run on the project's own Linux runners, or that call a local workflow with such a job."""
    found = []
    for job_id, job in workflow.jobs.items():
        called = [inner for callee in sharing.callees(job, workflows) for inner in callee.jobs.values()]
        if any(runners.is_own_linux(one, cells_of(one)) for one in (job, *called)):
            found.append(str(job_id))
    return found
