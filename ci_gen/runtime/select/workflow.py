"""The select job: plan for the event, and tell the workflow. It loads no more than that needs."""

from __future__ import annotations

import gc
import json
import os
import sys

from ..core import actions
from ..core.console import OK, CheckFailed, guarded, printable, some
from ..core.saved_plan import BRIEF_NAME, PLAN_NAME
from . import show
from .drift import read_checked
from .expected import TRY_AGAIN
from .manifest import Manifest
from .plan import Plan, Request
from .planner import make_plan

MAX_ANNOTATIONS = 10  # all that GitHub shows of one kind
_FOR_API = ("GITHUB_API_URL", "GITHUB_TOKEN", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")


def main(root: str) -> int:
    if sys.argv[1:] or not actions.in_actions():
        from . import command

        return command.main(root)
    return guarded("ci-select", lambda: _select(root))


def _select(root: str) -> int:
    from .event import from_event

    manifest = read_checked(root, as_committed=True)
    request = from_event(root, manifest.project)
    return report(manifest, with_earlier_runs(manifest, request, make_plan(manifest, request), root), "text")


def report(manifest: Manifest, plan: Plan, form: str) -> int:
    """Print the plan, and in Actions publish it."""
    sections = show.sections(plan) if form != "json" or actions.in_actions() else None
    if form == "json":
        text = show.as_json(plan)
    else:
        text = show.as_text(plan, sections) if form == "text" else show.as_markdown(plan, sections)
    if actions.in_actions():
        _publish(manifest, plan, show.as_markdown(plan, sections))
        # The runner obeys `##[` anywhere in a line, and file names are in the text.
        text = text.replace("##[", "#\\u0023[" if form == "json" else "## [")
    print(text)
    if plan.failed:  # it is this job that fails, so that GitHub's "Re-run failed jobs" plans anew
        failed = some([omitted.job.id for omitted in plan.failed])
        raise CheckFailed(f"{failed} failed on these inputs in {plan.failed[0].url}; {TRY_AGAIN}")
    gc.freeze()  # which also spares the collection at exit
    return OK


def with_earlier_runs(manifest: Manifest, request: Request, plan: Plan, root: str) -> Plan:
    if not plan.jobs or not all(map(os.environ.get, _FOR_API)):
        return plan
    from . import balance
    from .api import Api
    from .earlier import reuse_from_runs
    from .inputs import with_digests

    plan = reuse_from_runs(manifest, request, plan, root, Api())
    if any(job.shard for job in plan.jobs):
        plan = plan._replace(seconds=balance.fetch(Api()))
    return with_digests(manifest, plan, root, "HEAD")


def _publish(manifest: Manifest, plan: Plan, summary: str) -> None:
    from .outputs import outputs

    folder = os.environ.get("CI_PLAN_DIR")
    if folder:
        os.makedirs(folder, exist_ok=True)
        for name, text in ((PLAN_NAME, show.as_json(plan)), (BRIEF_NAME, json.dumps(plan.brief()._asdict()))):
            with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                file.write(text)
        if plan.seconds:
            from . import balance

            balance.save(folder, plan.seconds)  # for the gate to add to
    actions.append("GITHUB_STEP_SUMMARY", summary)
    actions.append("GITHUB_OUTPUT", "\n".join(f"{name}={value}" for name, value in outputs(manifest, plan).items()))
    if plan.widens:
        actions.append("GITHUB_OUTPUT", "whole=true")
    # On standard error, which the runner reads too, so that JSON stays JSON.
    for path in plan.unclaimed[:MAX_ANNOTATIONS] if manifest.project.unclaimed == "everything" else ():
        message = f"No component claims {printable(path)}, so everything runs. Add it to `paths` or to `ignore`."
        print(actions.command("warning", message, file=path), file=sys.stderr)
    for note in plan.notes:
        print(actions.command("warning", note), file=sys.stderr)
