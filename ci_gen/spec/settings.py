"""Checks on `_project.yml` that the schema cannot word well."""

import re

from ci_gen.runtime.core.console import suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import given, listed
from ci_gen.spec.templates import Spec

_CRON_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_REFS = ("branches", "branches-ignore")
_FILTERS = {
    "push": (*_REFS, "tags", "tags-ignore"),
    "pull_request": (*_REFS, "types"),
    "merge_group": (*_REFS, "types"),
}
_OTHER_EVENTS = """branch_protection_rule check_run check_suite create delete deployment deployment_status discussion
    discussion_comment fork gollum image_version issue_comment issues label milestone page_build public
    pull_request_review pull_request_review_comment registry_package release repository_dispatch status watch
    workflow_dispatch""".split()  # noqa: SIM905
_PRIVILEGED = ("pull_request_target", "workflow_run")


def check_settings(settings: Spec, problems: Problems) -> None:
    for cron in listed(settings.get("schedule")):
        if not _is_cron(cron):
            problems.add(cron.at, f"'{cron}' is not a cron expression", 'write five fields, as in "0 3 * * 0"')
    for action in given(settings.get("actions")).values():
        if not re.fullmatch(r"\./\S+|[\w./-]+@[\w./-]+( +# *[\w.-]+)?", action):
            problems.add(action.at, f"'{action}' does not name an action", "write owner/name@commit")
    for event, filters in settings.get("on", {}).items():
        if event in _PRIVILEGED:
            problems.add(event.at, f"'{event}' would run a fork's code with secrets", "use pull_request")
        elif event in ("schedule", "workflow_call") or (event == "workflow_dispatch" and given(filters)):
            problems.add(event.at, f"'{event}' cannot be set here", "ci-gen writes it; for cron, use `schedule`")
        elif event not in [*_FILTERS, *_OTHER_EVENTS]:
            problems.add(event.at, f"unknown event '{event}'", suggest(event, [*_FILTERS, *_OTHER_EVENTS]))
        for key in given(filters) if event in _FILTERS else ():
            if key in ("paths", "paths-ignore"):
                problems.add(key.at, "a path filter here would leave the gate pending", "use `ignore`")
            elif key not in _FILTERS[event]:
                problems.add(key.at, f"unknown key '{key}'", suggest(key, _FILTERS[event]))
    if settings.get("workflows") == "standalone" and settings.get("unclaimed") == "everything":
        problems.add(settings["unclaimed"].at, "standalone workflows cannot see unclaimed files", "remove this line")


def _is_cron(text: str) -> bool:
    if not re.fullmatch(r"([A-Za-z0-9*,/-]{1,200} +){4}[A-Za-z0-9*,/-]{1,200}", text):
        return False
    fields = zip(text.split(), _CRON_RANGES, strict=True)
    return all(low <= int(n) <= high for field, (low, high) in fields for n in re.findall(r"(?<![/\d])\d+", field))
