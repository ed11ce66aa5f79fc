"""Refuse what cannot be generated, or what GitHub would not take."""

import re

from ci_gen.generate.expressions import texts_in
from ci_gen.generate.layout import MAX_CALLED, called_by
from ci_gen.generate.scripts import syntax_error
from ci_gen.generate.steps import scheduler_faults
from ci_gen.generate.workflows import triggers
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.manifest import Manifest
from ci_gen.runtime.select.outputs import MAX_NOTES, outputs
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.diagnostics import Problem, Problems
from ci_gen.spec.document import listed, place_of
from ci_gen.spec.model import Project, Suite

MAX_WORKFLOW_BYTES = 500_000
MAX_OUTPUTS = 500_000  # characters: GitHub's 1 MB, counted as UTF-16
MAX_VARIABLE = 128_000  # bytes that Linux allows one environment variable


def check_steps(suites: list[Suite]) -> None:
    _step_problems(suites).check()


def _step_problems(suites: list[Suite]) -> Problems:
    remedy = "add a `run` step; a spec with none can be selected and replayed, but not generated or run"
    bare = (suite for suite in suites if not suite.native and not suite.scripted)
    problems = Problems(Problem(suite.at, f"'{suite.id}' has no steps to run", remedy) for suite in bare)
    for suite in suites:
        setup = (commands for stage in suite.stages for commands in stage.environment.setup)
        listing = (step.tests.arguments for step in suite.steps if step.tests and step.tests.kind == "list")
        for commands in filter(None, [*setup, *listing, *(step.run for step in suite.steps if not step.shell)]):
            if error := syntax_error(str(commands)):
                problems.add(
                    place_of(commands),
                    f"bash cannot read these commands: {error}",
                    "mend them, or move them to a script",
                )
    return problems


def check_suites(project: Project) -> None:
    problems = _step_problems(project.suites)
    for suite in project.suites:
        for stage in (stage for stage in suite.stages if stage.host.scheduler):
            for fault, remedy in scheduler_faults(suite, stage):
                problems.add(suite.at, f"'{suite.id}' cannot go through {stage.host.scheduler}: {fault}", remedy)
        _check_split_outputs(suite, problems)
        for value in dict.fromkeys(texts_in(suite.matrix.cells)) if suite.scripted else ():
            if "${{" in value:
                remedy = "write the value out, or move the matrix to `github: {strategy: {matrix: ...}}`"
                problems.add(place_of(value), "a script's matrix cannot hold an expression", remedy)
        if suite.advisory and suite.passes_through("uses"):
            problems.add(suite.at, "GitHub cannot let a job that calls a workflow fail", "remove `advisory`")
        if project.standalone and _needs_selector(suite):
            message = "tiers, `covers`, `shards`, `hold`, `offline` and waits for other components need the select job"
            problems.add(suite.at, message, "remove them, or remove `workflows: standalone`")
    _check_triggers(project, problems)
    problems.check()
    if not project.standalone and len(called_by(project)) > MAX_CALLED:
        raise UserError(f"the specs call over {MAX_CALLED} workflows, which GitHub refuses; give some `steps` instead")


def _check_split_outputs(suite: Suite, problems: Problems) -> None:
    """The halves are two GitHub jobs, and there another job's step has no outputs."""
    build, *testing = suite.stages
    earlier = {step.id for step in build.steps if step.id and build.builds}
    for step in testing[0].steps if earlier else ():
        for value in texts_in([step.env, step.condition, step.action]):
            for name in earlier.intersection(re.findall(r"(?<![\w.])steps\.([\w-]+)\.", value)):
                message = f"'{step.name}' reads the step '{name}', which `split` puts in another job"
                problems.add(suite.at, message, "pass the value through $GITHUB_ENV, or move `after`")


def _needs_selector(suite: Suite) -> bool:
    waits_for_others = any(need.partition("/")[0] != suite.component for need in suite.needs)
    is_limited = any(stage.host.hold or stage.host.offline for stage in suite.stages)
    return bool(suite.tiers or suite.label_tiers or suite.covers or suite.shards > 1 or waits_for_others or is_limited)


def _check_triggers(project: Project, problems: Problems) -> None:
    """A suite that waits for an event which never comes would claim its files and test nothing."""
    on = triggers(project, {"merge_group": None, "workflow_dispatch": None}, [])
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
                problems.add(place_of(wanted[0]), f"no push to these {kind} starts the workflow", remedy)


def _overlap(one: str, other: str) -> bool:
    """May a name match both patterns? Judged by their literal beginnings."""
    first, second = (re.split(r".?[?+]|[*\[\\]", pattern)[0] for pattern in (one, other))
    return (first != one and second.startswith(first)) or (second != other and first.startswith(second)) or one == other


def check_sizes(project: Project, manifest: Manifest, workflows: dict[str, str]) -> None:
    for path, content in workflows.items():
        if len(content.encode()) > MAX_WORKFLOW_BYTES:
            raise UserError(
                f"{path} would be over GitHub's {MAX_WORKFLOW_BYTES // 1000} KB; use fewer cells, or let "
                "more components share jobs: fewer kinds of host, `uses` steps and `github` keys, none naming `matrix`"
            )
    if project.standalone:
        return
    everything = Request(Change(), names=list(manifest.suites), local=True)
    largest = outputs(manifest, make_plan(manifest, everything))
    gate = len(largest["expected"]) + 3 * MAX_NOTES
    if len(largest["plan"]) + gate > MAX_OUTPUTS or gate > MAX_VARIABLE:
        raise UserError(
            "a plan of everything would be over GitHub's 1 MB for outputs; use fewer cells or shorter names"
        )
