"""Earlier runs and their jobs, as GitHub itself reports them. Nothing here comes from what a run wrote."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ..core.git import Unknown
from ..core.manifest import ENTRY_WORKFLOW
from .api import Api
from .plan import EVENTS, Request
from .titles import GATE, SELECT

PAGE = 100
RUNS_A_QUERY = 50
MAX_PULL_REQUESTS = 2
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Run(NamedTuple):
    id: int
    commit: str  # whose workflows ran, and which its jobs checked out
    head: str  # for a pull request, its own last commit; `commit` is then the test merge
    pull_request: int  # 0 for another event
    from_fork: bool
    is_whole: bool  # it came to its end, so it lists all the jobs that it was to have
    updated: float  # no job of it ended later

    @property
    def url(self) -> str:
        server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        return f"{server}/{os.environ['GITHUB_REPOSITORY']}/actions/runs/{self.id}"


class Ended(NamedTuple):
    """A job of a run."""

    name: str
    passed: bool
    failed: bool  # neither: it was skipped or cancelled, or is not over
    at: float
    marks: list[str]  # of the select job or the gate: its steps that succeeded


def earlier_runs(api: Api, request: Request, commit: str, days: int) -> list[Run]:
    """Those that may have tested this code, the newest first."""
    branches = _branches(api, request, commit)
    queries = [{"branch": branch} for branch in dict.fromkeys(branches.values())]
    if request.event != "pull_request":
        queries.append({"head_sha": commit})  # the merge queue's run
    runs = {}
    for query in queries:
        path = f"actions/workflows/{os.path.basename(ENTRY_WORKFLOW)}/runs"
        for data in api.get(path, **query, per_page=RUNS_A_QUERY)["workflow_runs"]:
            run = _run(data, api.repository)
            # By its first attempt, so that running one job again renews no other's pass.
            is_fresh = _time(data["created_at"]) >= time.time() - days * 86400
            if run and is_fresh and run.pull_request in (0, *branches):
                runs[run.id] = run
    runs.pop(int(os.environ["GITHUB_RUN_ID"]), None)
    return sorted(runs.values(), key=lambda run: (run.updated, run.id), reverse=True)


def _branches(api: Api, request: Request, commit: str) -> dict[int, str]:
    """By number, the branches of the pull requests that brought this code; and under 0, a branch that was pushed."""
    origin = request.origin
    if request.event == "pull_request":
        return {origin.pull_request: origin.branch}
    if request.event == "merge_group":
        found = [api.get(f"pulls/{origin.pull_request}")] if origin.pull_request else []
    else:
        found = api.get(f"commits/{commit}/pulls")[:MAX_PULL_REQUESTS]
    branches = {int(data["number"]): str(data["head"]["ref"]) for data in found}
    return {**branches, 0: origin.branch} if origin.branch else branches


def _run(data: Any, repository: str) -> Run | None:
    """None unless GitHub says which commit it ran."""
    head, event = data["head_sha"], data["event"]
    if event not in EVENTS or data["path"].partition("@")[0] != ENTRY_WORKFLOW or not _HASH.fullmatch(head):
        return None
    from_fork = (data.get("head_repository") or {}).get("id") != data["repository"]["id"]
    commit, number = _test_merge(data, repository) if event == "pull_request" else (head, 0)
    if not commit or (from_fork and not number):
        return None
    is_whole = data["status"] == "completed" and data["conclusion"] in ("success", "failure")
    updated = _time(data["updated_at"]) if data["status"] == "completed" else time.time()
    return Run(int(data["id"]), commit, head, number, from_fork, is_whole, updated)


def _test_merge(data: Any, repository: str) -> tuple[str, int]:
    """`head_sha` is only the pull request's head. A workflow that is called as `./PATH` comes from the test merge."""
    found = set()
    for called in data.get("referenced_workflows") or ():
        path, commit = called["path"], called["sha"]
        ref = re.fullmatch(r"refs/pull/(\d+)/merge", called.get("ref") or "")
        if ref and path.startswith(f"{repository}/.github/workflows/"):
            found.add((commit if path.endswith(f"@{commit}") and _HASH.fullmatch(commit) else "", int(ref[1])))
    return found.pop() if len(found) == 1 else ("", 0)


def jobs_of_run(api: Api, run: Run) -> list[Ended]:
    """As they stand after its last attempt."""
    return [_ended(data) for data in _pages(api, f"actions/runs/{run.id}/jobs", filter="latest")]


def selection_failed(api: Api, attempt: int) -> bool:
    """Did the select job fail in this attempt of the present run?"""
    jobs = _pages(api, f"actions/runs/{int(os.environ['GITHUB_RUN_ID'])}/attempts/{attempt}/jobs")
    return any(data["name"] == SELECT and data["conclusion"] == "failure" for data in jobs)


def _pages(api: Api, path: str, **query: str) -> Iterator[Any]:
    page, seen = 0, 0
    while True:
        page += 1
        answer = api.get(path, **query, per_page=PAGE, page=page)
        yield from answer["jobs"]
        seen += len(answer["jobs"])
        if seen >= answer["total_count"]:
            return
        if not answer["jobs"]:
            raise Unknown("GitHub listed only some of a run's jobs")


def _ended(data: Any) -> Ended:
    steps = [(step["name"], step["conclusion"]) for step in data.get("steps") or ()]
    conclusions = {conclusion for _, conclusion in steps}
    # A job with `continue-on-error` may read as a success despite a failed step. A check that a job made has no steps.
    failed = data["conclusion"] in ("failure", "timed_out") or (
        data["conclusion"] == "success" and "failure" in conclusions
    )
    passed = data["conclusion"] == "success" and "success" in conclusions and conclusions <= {"success", "skipped"}
    at = _time(data["completed_at"]) if passed or failed else 0
    marks = [name for name, conclusion in steps if conclusion == "success"] if data["name"] in (SELECT, GATE) else []
    return Ended(data["name"], passed, failed, at, marks)


def _time(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
