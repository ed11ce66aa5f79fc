"""Which workflows import takes unasked, and which jobs it counts as on the project's own hardware."""

import re
from collections.abc import Mapping

from ci_gen.adopt.importer import runners, sharing
from ci_gen.adopt.importer.context import EXPRESSION, reads
from ci_gen.adopt.importer.jobs import runner_labels
from ci_gen.adopt.importer.originals import Leave, Workflow
from ci_gen.adopt.importer.triggers import Triggers
from ci_gen.generate.expressions import texts_in
from ci_gen.spec.document import given
from ci_gen.spec.model import Data

_PUBLISHING = {"contents", "packages", "pages", "deployments"}
_RELEASING = re.compile(r"(?i)release|publish|deploy|docker|pypi")


def check_belongs(workflow: Workflow, triggers: Triggers) -> None:
    """A path filter shows that a workflow answers for some code. Without one, it must look like a test."""
    jobs = list(workflow.jobs.values())
    if triggers.filtered:
        return
    is_own = any(runners.is_own(runner_labels(job)) and any("run" in s for s in job.get("steps", ())) for job in jobs)
    if (
        not is_own
        and not any(True for _ in workflow.uses("actions/checkout"))
        and not any("uses" in job for job in jobs)
    ):
        raise Leave("it looks like a bot: it has no path filter and never checks out the code")
    scopes = [level.get("permissions") for level in (workflow.data, *jobs)]
    written = {scope for one in scopes for scope, access in given(one).items() if access == "write"}
    publishes = "write-all" in scopes or any("environment" in job for job in jobs) or bool(written & _PUBLISHING)
    # Tests on a project's own runners often need a token, for models or data.
    is_test = re.search(r"(?i)(?<![a-z])tests?(?![a-z])", workflow.file) and not _RELEASING.search(workflow.file)
    is_suspect = not is_test and (not is_own or _RELEASING.search(f"{workflow.file} {workflow.title}"))
    if "pull_request" not in triggers.refs and (publishes or (is_suspect and (written or reads(jobs, "secrets")))):
        raise Leave(
            "it looks like a release or a deployment: it has secrets or write access, and tests no pull request"
        )


def costing_the_gate(workflows: Mapping[str, Workflow], triggers: Mapping[str, Triggers]) -> dict[str, str]:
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
        if any(map(_is_on_own_linux, [job, *called])):
            found.append(str(job_id))
    return found


def _is_on_own_linux(job: Data) -> bool:
    labels = runner_labels(job)
    in_every_cell = [EXPRESSION.sub("", label) for label in texts_in(job.get("runs-on"))]
    fit = [label for label in labels if label not in runners.unfit(labels)]
    return runners.is_own(fit) and not runners.unfit(in_every_cell)
