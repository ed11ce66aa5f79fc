"""The steps of a suite's GitHub job: check out, run the script, keep the logs."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ci_gen.generate.emit import as_text
from ci_gen.generate.names import script_path
from ci_gen.generate.scripts import has_expression
from ci_gen.generate.unit import Unit
from ci_gen.runtime.core.manifest import HOME
from ci_gen.spec.model import Data, Project, Step, Suite

PINS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "upload-artifact": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "download-artifact": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
BUILDS = "ci-builds"  # under the runner's temporary folder


def action(project: Project, name: str) -> str:
    return str((PINS | project.actions)[name]).split()[0]


def checkout(project: Project, inputs: Data) -> Data:
    return {"uses": action(project, "checkout"), "with": {"persist-credentials": False} | inputs}


def upload(project: Project, title: str, name: str, path: str, **more: Any) -> Data:
    inputs = {"name": name, "path": path, "overwrite": True} | {k.replace("_", "-"): v for k, v in more.items()}
    return {"name": title, "uses": action(project, "upload-artifact"), "with": inputs}


def all_of(*conditions: str | None) -> str:
    """Conditions, which may come from a spec with or without ${{ }}, as one."""
    parts = [
        re.sub(r"^\$\{\{((?:(?!\$\{\{).)*)\}\}$", r"\1", part.strip(), flags=re.DOTALL) for part in conditions if part
    ]
    parts = [re.sub(r"\$\{\{(.*?)\}\}", r"(\1)", part, flags=re.DOTALL).strip() for part in parts]
    joined = " && ".join(
        f"({part})" if "||" in part.replace("|| '{}'", "") and len(parts) > 1 else part for part in parts
    )
    return f"${{{{ {joined} }}}}" if joined else ""


def literal(text: str) -> str:
    """Text inside an expression."""
    return "'" + text.replace("'", "''") + "'"


def job_steps(project: Project, unit: Unit) -> Iterator[Data]:
    suite = unit.suite
    before_script = suite.steps[: next(n for n, step in enumerate(suite.steps) if not step.action)]
    if not any(step.action and _is_checkout(step.action) for step in before_script):
        yield checkout(project, {"submodules": "recursive"} | suite.checkout)
    command, env = _invocation(unit)
    stretches = list(_stretches(suite))
    scripted = [numbers for numbers in stretches if not suite.steps[numbers[0] - 1].action]
    for numbers in stretches:
        steps = [suite.steps[number - 1] for number in numbers]
        if steps[0].action:
            yield _action_step(suite, steps[0])
            continue
        first = numbers == scripted[0]
        if first and suite.receives:
            yield {"name": "Name the build", "id": "ci-build", "run": f"{command} --locate"} | (
                {"env": env} if env else {}
            )
            inputs = {"name": "${{ steps.ci-build.outputs.build }}", "path": f"${{{{ runner.temp }}}}/{BUILDS}"}
            # If the build failed, the next step says so and fails.
            yield {
                "name": "Receive the build",
                "uses": action(project, "download-artifact"),
                "with": inputs,
                "continue-on-error": True,
            }
        step: Data = {"name": _title(steps) if unit.legs != "ids" else "Run the job"} | (
            {"id": "ci-job"} if first else {}
        )
        step_env = env | {k: v for k, v in (suite.environment.env | steps[0].env).items() if has_expression(v)}
        if numbers[0] > 1 and any(inner.always for inner in steps):
            step["if"], step_env["CI_JOB_STATUS"] = all_of("!cancelled()"), "${{ job.status }}"
        if any(inner.benchmark and "revision" in inner.benchmark for inner in steps):
            step_env["GITHUB_TOKEN"] = "${{ github.token }}"  # to fetch the reference
        span = f" --steps {numbers[0]}-{numbers[-1]}" if len(scripted) > 1 else ""
        # With `exec`, a cancellation's signal reaches the runtime.
        run = _submission(unit, step_env.keys() - env.keys()) if suite.host.scheduler else f"exec {command}{span}"
        yield step | {"run": run} | ({"env": step_env} if step_env else {})
    if suite.hands_over:
        build, archive = (f"${{{{ steps.ci-job.outputs.{key} }}}}" for key in ("build", "archive"))
        yield upload(project, "Hand over the build", build, archive, if_no_files_found="error", retention_days=3)
    name, logs = (f"${{{{ steps.ci-job.outputs.{key} }}}}" for key in ("name", "logs"))
    keep = upload(project, "Keep the record and logs", name, logs, include_hidden_files=True)
    yield {"name": keep["name"], "if": all_of("always()", "steps.ci-job.outputs.name")} | keep


def _is_checkout(step: Data) -> bool:
    """A checkout of this repository into the workspace, which replaces ours."""
    inputs = step.get("with", {})
    return str(step["uses"]).startswith("actions/checkout@") and "path" not in inputs and "repository" not in inputs


def _invocation(unit: Unit) -> tuple[str, dict[str, str]]:
    suite = unit.suite
    if unit.legs == "ids":
        command, env = f'python3 -IS {HOME}/ci-job "$CI_JOB"', {"CI_JOB": "${{ matrix.job }}"}
    elif suite.matrix.cells[0]:
        command, env = f'bash {script_path(suite)} "$CI_CELL"', {"CI_CELL": "${{ toJSON(matrix) }}"}
    else:
        command, env = f"bash {script_path(suite)}", {}
    return command + _handover(suite), env


def _handover(suite: Suite) -> str:
    return f' --handover "$RUNNER_TEMP/{BUILDS}"' if suite.hands_over or suite.receives else ""


def _submission(unit: Unit, variables: set[str]) -> str:
    """For a runner on a login node. `variables` are those that the workflow sets for the job."""
    suite = unit.suite
    job = '"$CI_JOB"' if unit.legs == "ids" else suite.id + ' "$CI_CELL"' * bool(suite.matrix.cells[0])
    names = sorted({*variables, *suite.environment.github.get("env", ())}) if suite.host.scheduler == "htcondor" else []
    sent = "".join(f" --env {name}" for name in names if name.isascii() and name.isidentifier())
    return (
        "if ! command -v ci-run >/dev/null; then\n"
        f'  echo "::error::ci-run, which submits this job to {suite.host.scheduler}, is not on this runner\'s PATH."'
        ' "Install ci-gen on the login node."\n'
        "  exit 2\n"
        "fi\n"
        f"exec ci-run --leg {job}{_handover(suite)}{sent}\n"
    )


def scheduler_faults(suite: Suite, other_half: Suite | None) -> Iterator[tuple[str, str]]:
    """What keeps a workflow from submitting the suite's jobs, each with its remedy."""
    scheduler, stretches = suite.host.scheduler, list(_stretches(suite))
    scripted = [numbers for numbers in stretches if not suite.steps[numbers[0] - 1].action]
    if suite.native:
        yield "it is a whole GitHub job, which would run on the login node", "give it `steps`, or another host"
    for key in sorted(suite.environment.github.keys() & {"container", "services"}):
        yield f"`{key}` would start on the login node, away from the job", "remove it"
    if len(scripted) > 1:
        remedy = "put `uses` steps first, and move ${{ }} values from a step's `env` to the suite's"
        yield "its `run` steps go as one job, so nothing can come between them", remedy
    if scheduler == "htcondor":
        if scripted and stretches[-1] != scripted[-1]:
            yield "a `uses` step after the job would not see its files", "keep them with `artifacts`"
        if (suite.resources["nodes"] or 1) > 1:
            yield "only Slurm runs a job on several `nodes`", "remove `nodes`"
        split = other_half and (suite.hands_over or other_half.hands_over)
        if other_half and split and other_half.host.scheduler != scheduler and not split["relocatable"]:
            yield "its halves would run in different folders", "set `relocatable: true` in `split`, if the build allows"


def _stretches(suite: Suite) -> Iterator[list[int]]:
    """Step numbers, by workflow step. An action stands alone, and so does a step with a secret of its own."""

    def apart(number: int) -> int:
        step = suite.steps[number - 1]
        return number if step.action or any(map(has_expression, step.env.values())) else 0

    return (list(numbers) for _, numbers in groupby(range(1, len(suite.steps) + 1), apart))


def _title(steps: list[Step]) -> str:
    title = ", ".join(step.name for step in steps).replace("${{", "$ {{")
    return title if len(title) <= 80 else title[:77] + "..."


def _action_step(suite: Suite, step: Step) -> Data:
    given = dict(step.action or {})
    cells = " || ".join(
        " && ".join(
            f"({' || '.join(f'matrix.{axis} == {literal(v)}' for v in values)})" for axis, values in when.items()
        )
        for when in step.when
    )
    if cells or step.always:
        given["if"] = all_of("!cancelled()" if step.always else None, cells, given.get("if"))
    env = dict(as_text(suite.environment.env | given.get("env", {})))
    return given | ({"env": env} if env else {})
