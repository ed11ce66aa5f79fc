"""The steps of a suite's GitHub job: check out, run the script and any actions, keep the logs."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

from ci_gen.generate.actions import checkout, finish_action, start_action
from ci_gen.generate.emit import Inline, as_text
from ci_gen.generate.expressions import (
    all_of,
    given_by_workflow,
    literal,
    rewritten,
    run_step_ids,
    secrets_in,
    texts_in,
)
from ci_gen.generate.names import FIND_PYTHON, FINISH, START, script_path
from ci_gen.generate.scripts import PYTHON
from ci_gen.generate.unit import Unit
from ci_gen.runtime.core.cells import BUILD
from ci_gen.runtime.core.manifest import HOME
from ci_gen.runtime.job.shell import given_as
from ci_gen.runtime.job.workflow import BUILDS
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data, Project, Stage, Step, Suite

MAX_TITLE = 80
_FETCHED, _APART = ".ci-gen", "$RUNNER_TEMP/ci-gen"  # where the scripts go if the steps fill the workspace
# What an earlier step can change, so that GitHub must work it out once that step has run.
_CHANGING = re.compile(r"\$\{\{.*(\benv\s*[.\[)]|\bhashFiles\s*\(|\bjob\.status\b)", re.DOTALL)

Group = list[Step]  # one step of the workflow: an action, or the `run` steps that one runtime process takes


def job_steps(project: Project, unit: Unit) -> list[Data]:
    suite, stage = unit.suite, unit.stage
    groups, call = group_steps(stage), _Call(unit)
    checkouts = [group[0].uses_checkout if suite.own_workspace else group[0].is_checkout for group in groups]
    own_checkout = checkouts.index(True) + 1 if True in checkouts else 0
    steps = [_action_step(stage, group[0]) for group in groups[:own_checkout]]
    start, finish = _start_and_finish(project, suite, steps[-1] if steps else None)
    if suite.own_workspace:
        steps += _fetch_scripts(project, stage)
    else:
        steps = [*(steps or _checkouts(project, suite, stage)), *_find_python(stage, ".")]
    if _runs_in_parts(stage) or (suite.handover and not stage.builds):
        steps.append({"name": "Begin the record", "run": f"{call.command} --begin"} | _env(call.env))
    steps += start
    for group in groups[own_checkout:]:
        steps.append(_action_step(stage, group[0]) if group[0].action else _script_step(unit, call, group, groups))
    if _runs_in_parts(stage):
        steps.append(_end_step(stage, call))
    return cast(list[Data], name_outputs(steps + finish, stage))


def _find_python(stage: Stage, folder: str) -> list[Data]:
    """`folder` holds a checkout of the project."""
    step = {"name": "Find a Python for the runtime", "uses": f"{folder}/{FIND_PYTHON}"}
    return [step | _env({"NODE_USE_ENV_PROXY": "1"})] if stage.finds_python else []


def _runs_in_parts(stage: Stage) -> bool:
    return any(step.stands_alone for step in stage.steps)


def _start_and_finish(project: Project, suite: Suite, own_checkout: Data | None) -> tuple[list[Data], list[Data]]:
    if suite.own_workspace:  # a local action must be in the workspace, so their steps are written out
        unused = "inputs.clean" if suite.handover else "inputs.clean|CI_GEN_RECEIVE|CI_GEN_SEND"
        start, finish = (
            [step for step in action(project)["runs"]["steps"] if not re.search(unused, step.get("if", ""))]
            for action in (start_action, finish_action)
        )
        return start, finish
    inputs = typed(own_checkout.get("with") or {} if own_checkout else {"submodules": True} | suite.checkout)
    is_clean = inputs.get("clean") not in (False, "false") and inputs.get("submodules") not in (None, False, "false")
    start = [{"uses": f"./{START}"} | ({} if is_clean else {"with": Inline(clean=False)})]
    return start, [{"uses": f"./{FINISH}", "if": all_of("always()")}]


def _fetch_scripts(project: Project, stage: Stage) -> list[Data]:
    """Of the workflow's own commit, and to a place where no step's checkout or clean-up reaches them."""
    fetch = {"name": "Fetch the runner scripts"} | checkout(project, {"path": _FETCHED, "sparse-checkout": HOME})
    move = {"name": "Move them out of the workspace", "run": f'rm -rf "{_APART}" && mv {_FETCHED} "{_APART}"'}
    return [fetch, *_find_python(stage, f"./{_FETCHED}"), move]


def group_steps(stage: Stage) -> list[Group]:
    """Between two actions one process runs all steps, unless GitHub must see how far they have come."""
    expressions = " ".join(texts_in([stage.environment.github, [[s.action, s.env, s.condition] for s in stage.steps]]))
    watched = set(re.findall(r"\bsteps\.([\w-]+)\.(?:outcome|conclusion)", expressions))
    run_steps = run_step_ids(stage.steps)
    groups: list[Group] = []
    for step in stage.steps:
        last = groups[-1][-1] if groups else None
        given = " ".join(given_by_workflow(step.env, run_steps).values())
        is_late = _CHANGING.search(given) or run_steps.intersection(re.findall(r"\bsteps\.([\w-]+)", given))
        if last is None or last.stands_alone or step.stands_alone or is_late or {last.id, step.id} & watched:
            groups.append([])
        groups[-1].append(step)
    return groups


def name_outputs(value: object, stage: Stage) -> object:
    """A copy in which `steps.ID` names the step of the workflow that runs that `run` step."""
    if not any(step.id and not step.action for step in stage.steps):
        return value
    runs_in = {step.id: _group_id(group) for group in group_steps(stage) for step in group if not step.action}

    def rename(found: re.Match[str]) -> str:
        if found[1] not in runs_in:
            return found[0]
        return f"steps.{runs_in[found[1]]}.outputs.{found[1]}--" if found[2] else f"steps.{runs_in[found[1]]}."

    return rewritten(value, lambda text: re.sub(r"\bsteps\.([\w-]+)\.(outputs\.)?", rename, text))


def job_env(stage: Stage) -> Data:
    """The suite's variables, for its actions. There an earlier step's GITHUB_ENV wins over them, as it should."""
    if not _runs_in_parts(stage):
        return {}
    env = stage.environment.env
    return {name: str(value) for name, value in env.items() if not _needs_a_step(value)}


def _needs_a_step(value: str) -> bool:
    """A job's `env` cannot read what a step's can, and would show a secret to our own actions."""
    return "${{" in re.sub(r"\$\{\{\s*(matrix\.[\w.-]+|github\.workspace)\s*\}\}", "", value)


def _checkouts(project: Project, suite: Suite, stage: Stage) -> list[Data]:
    whole = checkout(project, {"submodules": "recursive"} | suite.checkout)
    if any(step.tests and step.tests.affected for step in stage.steps):
        whole["with"].setdefault("fetch-depth", 2)  # for the changed files as they were
    if "container" not in stage.environment.github or "submodules" in suite.checkout:
        return [whole]
    # Many images have no git, and without it actions/checkout refuses to look for submodules.
    plain = whole | {"with": Inline({key: value for key, value in whole["with"].items() if key != "submodules"})}
    return [plain, {"name": "Check out the submodules", "if": all_of("hashFiles('.gitmodules') != ''")} | whole]


class _Call:
    """How the workflow calls the runtime for this job."""

    def __init__(self, unit: Unit) -> None:
        suite, stage = unit.suite, unit.stage
        self.env: Data = {}
        cell = ""
        if unit.shared:
            self.job, self.env["CI_JOB"] = '"$CI_JOB"', "${{ matrix.job }}"
        else:
            if unit.has_matrix or stage.computed:
                cell, self.env["CI_CELL"] = ' "$CI_CELL"', "${{ toJSON(matrix) }}"
            self.job = suite.id + (BUILD if stage.builds else "") + cell
        if stage.host.python:
            self.env["CI_PYTHON"] = str(stage.host.python)
        self.handover = f' --handover "$RUNNER_TEMP/{BUILDS}"' if suite.handover else ""
        folder, root = (f'"{_APART}"/', " --root .") if suite.own_workspace else ("", "")
        if unit.shared or stage.builds:
            self.command = f"{PYTHON} {folder}{HOME}/ci-job {self.job}{root}{self.handover}"
        else:
            self.command = f"bash {folder}{script_path(suite)}{cell}{root}{self.handover}"


def _script_step(unit: Unit, call: _Call, group: Group, groups: list[Group]) -> Data:
    stage = unit.stage
    first, last = (stage.steps.index(step) + 1 for step in (group[0], group[-1]))
    step: Data = {"name": "Run the job" if unit.shared else _title(group)}
    if any(inner.id or inner.condition for inner in group):
        step["id"] = _group_id(group)
    env = _variables(unit, group, is_first=all(inner.action or inner.condition for inner in stage.steps[: first - 1]))
    if group[0].condition:
        step["if"] = all_of("!cancelled()" if group[0].always else None, group[0].condition)
        env["CI_JOB_STATUS"] = "${{ job.status }}"
    elif first > 1 and any(inner.always for inner in group):
        step["if"], env["CI_JOB_STATUS"] = all_of("!cancelled()"), "${{ job.status }}"
    if group[0].may_fail:
        step["continue-on-error"] = True
    if group[0].computed_minutes:
        step["timeout-minutes"] = group[0].computed_minutes
    span = f" --steps {first}-{last}" if len(groups) > 1 or _runs_in_parts(stage) else ""
    # With `exec`, a cancellation's signal reaches the runtime.
    step["run"] = _submission(stage, call, span, list(env)) if stage.host.scheduler else f"exec {call.command}{span}"
    return step | _env(call.env | env)


def _variables(unit: Unit, group: Group, is_first: bool) -> Data:
    """Those that only the workflow can work out. The first process also learns every secret, to mask it."""
    stage = unit.stage
    env: Data = given_by_workflow(stage.environment.env)
    for step in group:
        own = given_by_workflow(step.env, run_step_ids(stage.steps))
        env |= {given_as(step.number, name): value for name, value in own.items()}
    if any(step.benchmark and step.benchmark.revision for step in group):
        env["GITHUB_TOKEN"] = "${{ github.token }}"  # to fetch the reference
    if is_first:
        used = [stage.environment.github, stage.environment.env, unit.suite.checkout]
        used += [{"action": step.action, "env": step.env} for step in stage.steps]
        env |= {f"CI_MASK_{name.replace('-', '_')}": f"${{{{ secrets.{name} }}}}" for name in secrets_in(used)}
        if any("github.token" in text for text in texts_in(used)):
            env["CI_MASK_GITHUB_TOKEN"] = "${{ github.token }}"
    return env


def _end_step(stage: Stage, call: _Call) -> Data:
    outcomes = [
        f"{position}=${{{{ steps.{_action_id(step)}.{'conclusion' if step.action else 'outcome'} }}}}"
        for position, step in enumerate(stage.steps, 1)
        if step.action or step.condition
    ]
    env = call.env | {"CI_JOB_STATUS": "${{ job.status }}", "CI_OUTCOMES": " ".join(outcomes)}
    condition = all_of("always()", "env.CI_GEN_JOB")
    return {"name": "Complete the record", "if": condition, "run": f"{call.command} --end"} | _env(env)


def _env(env: Data) -> Data:
    if not env:
        return {}
    return {"env": Inline(env) if len(env) == 1 else env}


def _submission(stage: Stage, call: _Call, span: str, variables: Sequence[str]) -> str:
    """For a runner on a login node. `variables` are those that the workflow sets for the job."""
    scheduler = stage.host.scheduler
    names = sorted({*variables, *stage.environment.github.get("env", ())}) if scheduler == "htcondor" else []
    sent = "".join(f" --env {name}" for name in names if name.isascii() and name.isidentifier())
    return (
        "if ! command -v ci-run >/dev/null; then\n"
        f'  echo "::error::ci-run, which submits this job to {scheduler}, is not on this runner\'s PATH."'
        ' "Install ci-gen on the login node."\n'
        "  exit 2\n"
        "fi\n"
        f"exec ci-run --leg {call.job}{call.handover}{span}{sent}\n"
    )


def scheduler_faults(suite: Suite, stage: Stage) -> Iterator[tuple[str, str]]:
    """What keeps a workflow from submitting the stage's jobs, each with its remedy."""
    groups = group_steps(stage)
    scripted = [group for group in groups if not group[0].action]
    if stage.native:
        yield "it is a whole GitHub job, which would run on the login node", "give it `steps`, or another host"
    for key in sorted(stage.environment.github.keys() & {"container", "services"}):
        yield f"`{key}` would start on the login node, away from the job", "remove it, or use `image`"
    if suite.own_workspace or stage.computed:
        yield "ci-run submits known cells from a checkout", "remove `checkout: false` and `github.strategy.matrix`"
    if len(scripted) > 1:
        remedy = "put `uses` steps first, and keep expressions about earlier steps plain, as in ${{ env.NAME }}"
        yield "its `run` steps go as one job, so nothing can come between them", remedy
    if stage.host.scheduler != "htcondor":
        return
    if scripted and groups[-1] != scripted[-1]:
        yield "a `uses` step after the job would not see its files", "keep them with `artifacts`"
    if (stage.resources.nodes or 1) > 1:
        yield "only Slurm runs a job on several `nodes`", "remove `nodes`"
    elsewhere = any(other.host.scheduler != "htcondor" for other in suite.stages if other.builds != stage.builds)
    if suite.handover and elsewhere and not suite.handover.relocatable:
        yield "its halves would run in different folders", "set `relocatable: true` in `split`, if the build allows"


def _group_id(group: Group) -> str:
    return f"ci-step-{group[0].number}"


def _action_id(step: Step) -> str:
    return step.id or _group_id([step])


def _title(steps: Group) -> str:
    title = ", ".join(step.name for step in steps).replace("${{", "$ {{")
    return title if len(title) <= MAX_TITLE else title[: MAX_TITLE - 3] + "..."


def _action_step(stage: Stage, step: Step) -> Data:
    written: Data = dict(step.action or {}) | {"id": _action_id(step)}
    alternatives = []
    for condition in step.when:
        axes = (" || ".join(f"matrix.{axis} == {literal(v)}" for v in values) for axis, values in condition.items())
        alternatives.append(" && ".join(f"({axis})" for axis in axes))
    if alternatives or step.always:
        written["if"] = all_of("!cancelled()" if step.always else None, " || ".join(alternatives), written.get("if"))
    inherited = {name: value for name, value in stage.environment.env.items() if _needs_a_step(value)}
    env = dict(as_text(inherited | written.get("env", {})))
    return written | ({"env": env} if env else {})
