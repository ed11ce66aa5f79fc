"""Refuse what cannot be generated, or what GitHub would not take."""

import re
from typing import Any

from ci_gen.generate.layout import MAX_CALLED, Layout, called_by
from ci_gen.generate.scripts import syntax_error
from ci_gen.generate.steps import scheduler_faults
from ci_gen.generate.workflows import triggers
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.outputs import MAX_LEFT_OUT, outputs
from ci_gen.runtime.select.plan import Request, make_plan
from ci_gen.spec.diagnostics import Problem, Problems
from ci_gen.spec.document import listed
from ci_gen.spec.model import Data, Project, Suite

MAX_WORKFLOW_BYTES = 500_000
MAX_OUTPUTS = 500_000  # characters: GitHub's 1 MB, counted as UTF-16
MAX_VARIABLE = 128_000  # bytes that Linux allows one environment variable


def check_steps(suites: list[Suite]) -> None:
    _step_problems(suites).check()


def _step_problems(suites: list[Suite]) -> Problems:
    remedy = "add a `run` step; a spec with none can be selected and replayed, but not generated or run"
    bare = (suite for suite in suites if not suite.native and not suite.scripted)
    problems = Problems(Problem(suite.at, f"'{suite.id}' has no steps to run", remedy) for suite in bare)
    commands: Any
    for suite in suites:
        for commands in filter(None, [*suite.environment.setup, *(step.run for step in suite.steps)]):
            if error := syntax_error(str(commands)):
                problems.add(
                    commands.at, f"bash cannot read these commands: {error}", "mend them, or move them to a script"
                )
    return problems


def check_suites(project: Project, layout: Layout) -> None:
    problems = _step_problems(project.suites)
    for suite in project.suites:
        own = {other.id for other in project.components[suite.component].suites}
        if suite.native and layout.own[suite.id][0].legs != "fixed":
            message = f"'{suite.id}' is a whole GitHub job, whose cells cannot vary"
            problems.add(suite.at, message, "remove its tiers and take it out of `covers`, or give it `steps`")
        if suite.host.scheduler:
            siblings = project.components[suite.component].suites
            half = next((s for s in siblings if s.receives == suite.id or s.id == suite.receives), None)
            for fault, remedy in scheduler_faults(suite, half):
                problems.add(suite.at, f"'{suite.id}' cannot go through {suite.host.scheduler}: {fault}", remedy)
        if suite.advisory and "uses" in suite.environment.github:
            problems.add(suite.at, "GitHub cannot let a job that calls a workflow fail", "remove `advisory`")
        if project.standalone and (suite.tiers or suite.covers or not own.issuperset(suite.needs)):
            message = "tiers, `covers` and waits for other components need the select job"
            problems.add(suite.at, message, "remove them, or remove `workflows: standalone`")
    _check_triggers(project, problems)
    problems.check()
    if not project.standalone and len(called_by(project)) > MAX_CALLED:
        raise UserError(f"the specs call over {MAX_CALLED} workflows, which GitHub refuses; give some `steps` instead")


def _check_triggers(project: Project, problems: Problems) -> None:
    """A suite that waits for an event which never comes would claim its files and test nothing."""
    on = triggers(project, {"merge_group": None, "workflow_dispatch": None})
    for suite in (suite for suite in project.suites if suite.events and not on.keys() & set(suite.events)):
        remedy = "add that trigger to `schedule` or `on` in _project.yml, or mark the suite `manual: true`"
        problems.add(
            suite.at, f"no workflow starts on {' or '.join(suite.events or ())}, so '{suite.id}' never runs", remedy
        )
    push = on.get("push") or {}
    for component in project.components.values() if push and not project.standalone else ():
        for kind in ("branches", "tags"):
            wanted = [pattern for pattern in component.on.get("push", {}).get(kind, ()) if pattern[0] != "!"]
            if (
                wanted
                and f"{kind}-ignore" not in push
                and not any(_overlap(a, b) for a in wanted for b in listed(push.get(kind)))
            ):
                remedy = f"add them to `on: {{push: {{{kind}: ...}}}}` in _project.yml"
                problems.add(wanted[0].at, f"no push to these {kind} starts the workflow", remedy)


def _overlap(one: str, other: str) -> bool:
    """May a name match both patterns? Judged by their literal beginnings."""
    first, second = (re.split(r".?[?+]|[*\[\\]", pattern)[0] for pattern in (one, other))
    return (first != one and second.startswith(first)) or (second != other and first.startswith(second)) or one == other


def check_sizes(project: Project, manifest: Data, workflows: dict[str, str]) -> None:
    for path, content in workflows.items():
        if len(content.encode()) > MAX_WORKFLOW_BYTES:
            raise UserError(
                f"{path} would be over GitHub's {MAX_WORKFLOW_BYTES // 1000} KB; use fewer cells, or let "
                "more components share jobs: fewer kinds of host, `uses` steps and `github` keys, none naming `matrix`"
            )
    if project.standalone:
        return
    everything = Request(Change(), names=[suite.id for suite in project.suites if not suite.hands_over])
    largest = outputs(make_plan(manifest, everything))
    gate = len(largest["expected"]) + MAX_LEFT_OUT
    if len(largest["plan"]) + gate > MAX_OUTPUTS or gate > MAX_VARIABLE:
        raise UserError(
            "a plan of everything would be over GitHub's 1 MB for outputs; use fewer cells or shorter names"
        )
