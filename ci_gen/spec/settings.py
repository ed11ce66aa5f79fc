"""Checks on `_project.yml` that the schema cannot word well."""

import re

from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import given, listed
from ci_gen.spec.templates import Spec

_PRIVILEGED = ("pull_request_target", "workflow_run")


def check_settings(settings: Spec, problems: Problems) -> None:
    for cron in listed(settings.get("schedule")):
        if not re.fullmatch(r"([A-Za-z0-9*,/-]+ +){4}[A-Za-z0-9*,/-]+", cron):
            problems.add(cron.at, f"'{cron}' is not a cron expression", 'write five fields, as in "0 3 * * 0"')
    for action in given(settings.get("actions")).values():
        if not re.fullmatch(r"\./\S+|[\w./-]+@[\w./-]+( +# *[\w.-]+)?", action):
            problems.add(action.at, f"'{action}' does not name an action", "write owner/name@commit")
    for event, filters in settings.get("on", {}).items():
        if event in _PRIVILEGED:
            problems.add(event.at, f"'{event}' would run a fork's code with secrets", "use pull_request")
        elif event in ("schedule", "workflow_call") or (event == "workflow_dispatch" and given(filters)):
            problems.add(event.at, f"'{event}' cannot be set here", "ci-gen writes it; for cron, use `schedule`")
        for key in given(filters).keys() & {"paths", "paths-ignore"}:
            problems.add(filters[key].at, "a path filter here would leave the gate pending", "use `ignore`")
    if settings.get("workflows") == "standalone" and settings.get("unclaimed") == "everything":
        problems.add(settings["unclaimed"].at, "standalone workflows cannot see unclaimed files", "remove this line")
