"""Refuse what cannot be generated, or what GitHub would not take."""

from ci_gen.generate.layout import MAX_CALLED, Layout, called_by
from ci_gen.runtime.change import Change
from ci_gen.runtime.console import UserError
from ci_gen.runtime.outputs import MAX_LEFT_OUT, outputs
from ci_gen.runtime.plan import Request, make_plan
from ci_gen.spec.diagnostics import Problem, Problems
from ci_gen.spec.model import Data, Project, Suite

MAX_WORKFLOW_BYTES = 500_000
MAX_OUTPUTS = 500_000  # characters: GitHub's 1 MB, counted as UTF-16
MAX_VARIABLE = 128_000  # bytes that Linux allows one environment variable


def check_steps(suites: list[Suite]) -> None:
    _without_steps(suites).check()


def _without_steps(suites: list[Suite]) -> Problems:
    remedy = "add a `run` step; a spec with none can be selected and replayed, but not generated or run"
    bare = (suite for suite in suites if not suite.native and not any(step.run for step in suite.steps))
    return Problems(Problem(suite.at, f"'{suite.id}' has no steps to run", remedy) for suite in bare)


def check_suites(project: Project, layout: Layout) -> None:
    problems = _without_steps(project.suites)
    for suite in project.suites:
        own = {other.id for other in project.components[suite.component].suites}
        if suite.native and layout.own[suite.id][0].legs != "fixed":
            message = f"'{suite.id}' is a whole GitHub job, whose cells cannot vary"
            problems.add(suite.at, message, "remove its tiers and take it out of `covers`, or give it `steps`")
        if suite.advisory and "uses" in suite.environment.github:
            problems.add(suite.at, "GitHub cannot let a job that calls a workflow fail", "remove `advisory`")
        if project.standalone and (suite.tiers or suite.covers or not own.issuperset(suite.needs)):
            message = "tiers, `covers` and waits for other components need the select job"
            problems.add(suite.at, message, "remove them, or remove `workflows: standalone`")
    problems.check()
    if not project.standalone and len(called_by(project)) > MAX_CALLED:
        raise UserError(f"the specs call over {MAX_CALLED} workflows, which GitHub refuses; give some `steps` instead")


def check_sizes(project: Project, manifest: Data, workflows: dict[str, str]) -> None:
    for path, content in workflows.items():
        if len(content.encode()) > MAX_WORKFLOW_BYTES:
            raise UserError(
                f"{path} would be over GitHub's {MAX_WORKFLOW_BYTES // 1000} KB; use fewer cells, or "
                "fewer different hosts and `github` keys, so that more components can share jobs"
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
