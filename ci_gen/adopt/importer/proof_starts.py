"""Find the jobs whose conditions no trigger of the generated workflows can meet."""

from collections.abc import Iterator

from ci_gen.adopt.importer import github
from ci_gen.adopt.importer.conditions import condition_of
from ci_gen.adopt.importer.evaluate import Partly, has_status, truth
from ci_gen.spec.model import Data

Start = tuple[str, str]  # an event and, for a pull request, its activity
_NO_REQUEST = ("push", "schedule", "workflow_dispatch", "merge_group")


def starts(jobs: Data, name: str, on: Data) -> set[Start]:
    """All that may start the job. What only a run can tell is taken to allow it."""
    return {start for start in _candidates(on) if _may_start(jobs, name, _context(start), {})}


def _candidates(on: Data) -> Iterator[Start]:
    yield from (("pull_request", activity) for activity in github.activities(on))
    yield from ((event, "") for event in on if event != "pull_request")


def _context(start: Start) -> Data:
    event, activity = start
    if event == "workflow_call":  # it sees its caller's event
        return {}
    payload = Partly(pull_request=None, label=None) if event in _NO_REQUEST else Partly()
    if event in ("push", "schedule", "workflow_dispatch"):
        payload["action"] = None
    if activity:
        payload = Partly(action=activity) if activity.endswith("labeled") else Partly(action=activity, label=None)
    return {"github": Partly(event_name=event, event=payload)}


def _may_start(jobs: Data, name: str, context: Data, seen: dict[str, bool]) -> bool:
    if name not in seen:
        seen[name] = True
        job = jobs.get(name) or {}
        test = condition_of(job)
        is_lenient = has_status(test.replace("success()", ""))
        awaited = (_may_start(jobs, need, context, seen) for need in github.as_list(job.get("needs")))
        seen[name] = truth(test, context) is not False and (is_lenient or all(awaited))
    return seen[name]
