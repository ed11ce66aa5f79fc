"""What a pull-request event that changes nothing does: it repeats the last verdict.

GitHub starts the workflow for any label and any edit, and takes the required check from the newest run. Skipping the
gate would count as a pass, and leaving it out would block the merge. Such a run waits in the pull request's concurrency
group, so the run before it has ended.
"""

from __future__ import annotations

import json
import os
from urllib.request import Request, urlopen

from ..core.console import CheckFailed
from ..core.manifest import ENTRY_WORKFLOW


def passing_run(head: str, title: str) -> int | None:
    """The last run for this commit, if it passed; None if none came to a verdict, so that the jobs must run now.

    `title` is that of the runs which only repeat.
    """
    env = os.environ
    try:
        workflow = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/actions/workflows"
        request = Request(
            f"{workflow}/{os.path.basename(ENTRY_WORKFLOW)}/runs?event=pull_request&head_sha={head}&per_page=100"
        )
        request.add_unredirected_header("Authorization", f"Bearer {env['GITHUB_TOKEN']}")
        with urlopen(request, timeout=60) as reply:
            runs = sorted(json.load(reply)["workflow_runs"], key=lambda run: -run["id"])
        # A repeat that is still waiting, or that a later one replaced, says nothing.
        last = next(
            (
                run
                for run in runs
                if str(run["id"]) != env["GITHUB_RUN_ID"]
                and (run["display_title"] != title or run["conclusion"] not in (None, "cancelled"))
            ),
            None,
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CheckFailed(f"the last verdict could not be read ({error}); run this job again") from None
    if last is None or last["conclusion"] in ("cancelled", "action_required"):
        return None
    if last["conclusion"] != "success":
        state = last["conclusion"] or "no verdict yet"
        raise CheckFailed(
            f"this event changes nothing, so run {last['id']} stands ({state}); once it passes, run this again"
        )
    return int(last["id"])
