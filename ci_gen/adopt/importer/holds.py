"""Conditions on drafts and labels that mean the same as a host's `hold`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from ci_gen.adopt.importer.conditions import condition_of
from ci_gen.adopt.importer.context import upstream
from ci_gen.adopt.importer.evaluate import Partly, has_status, terms, truth
from ci_gen.adopt.importer.originals import Workflow
from ci_gen.runtime.select.plan import RELEASE_LABEL
from ci_gen.spec.model import Data

_LABEL = re.compile(r"contains\(\s*github\.event\.pull_request\.labels\.\*\.name\s*,\s*'([^']*)'\s*\)")


def release_label(workflows: Sequence[Workflow]) -> str:
    """The one label that their jobs look for, if it can be ci-gen's: `ci:run`, or `run` after another prefix.

    With a prefix, no other label starts a run, so none may matter.
    """
    text = json.dumps([workflow.jobs for workflow in workflows])
    labels = set(_LABEL.findall(text))
    if len(labels) != 1 or re.search(r"(\.label|labeled|pull_request\.labels)\b", _LABEL.sub("", text)):
        return ""
    (label,) = labels
    return label if re.fullmatch(rf"\S*[^\w\s]{RELEASE_LABEL}", label) else ""


def held(jobs: Mapping[str, Data], name: str, events: Sequence[str], label: str) -> tuple[str, str]:
    """The job's `hold`, if any, and what is left of its condition."""
    parts = terms(condition_of(jobs[name]))
    hold = "label" if label else "draft"  # the label would release drafts too
    same = [part for part in parts if means(part, hold, events, label)]
    # What waits for a held job is held with it, which is wrong for one that runs whatever became of that job.
    later = (job for other, job in jobs.items() if name in upstream(jobs, other))
    if not same or "pull_request" not in events or any(has_status(str(job.get("if", ""))) for job in later):
        return "", ""
    return hold, " && ".join(part for part in parts if part not in same)


def means(test: str, hold: str, events: Sequence[str], label: str) -> bool:
    return all(truth(test, {"github": github}) is runs for github, runs in _cases(hold, events, label))


def _cases(hold: str, events: Sequence[str], label: str) -> Iterator[tuple[Partly, bool]]:
    """Each `github` context that matters, and whether a job with this hold runs in it."""
    for is_released in (False, True):
        request = Partly(draft=not is_released)
        if hold == "label":
            request = Partly(labels=[{"name": label if is_released else "another"}])
        yield Partly(event_name="pull_request", event=Partly(pull_request=request)), is_released
    for event in set(events) - {"pull_request"}:
        yield Partly(event_name=event, event=Partly(pull_request=None)), True
