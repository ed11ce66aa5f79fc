"""An original job's steps and its script's, each brought to one form, so that they can be compared."""

import re
from collections.abc import Iterator
from typing import Any

from ci_gen.adopt.importer.conditions import condition_of
from ci_gen.adopt.importer.context import EXPRESSION, IN_A_SCRIPT, condition
from ci_gen.adopt.importer.evaluate import spelled, terms, truth
from ci_gen.adopt.importer.pasting import COMMANDS, EVAL, FOLDERS, GUARD
from ci_gen.adopt.importer.runners import defaults_to_sh
from ci_gen.adopt.importer.scripts import IN_WORKSPACE, NO_PIPEFAIL, UNLESS_CANCELLED, may_pipe, reads_differently_in_sh
from ci_gen.runtime.core.cells import MATRIX_VALUE, Cell, flatten, meets, variable
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data, Step, Suite
from ci_gen.spec.steps import SHELLS

_OUTPUT = re.compile(r"steps\.ci-step-\d+\.outputs\.([\w-]+?)--")


def scripted_steps(before: Data, after: Data, suite: Suite) -> Iterator[tuple[list[Data], list[Data]]]:
    """For each cell, the steps that ran and those that run."""
    originals = [{key: item for key, item in step.items() if item is not None} for step in before.get("steps", ())]
    written = {step["id"]: step for step in after["steps"] if "id" in step}
    early = sum(1 for step in suite.steps if step.action and "run" in step.action)
    commands = [place for place, step in enumerate(originals) if "run" in step]
    env = suite.environment.github.get("env", {}) | suite.environment.env
    known = {name for level in (before, *originals) for name in level.get("env", ())}
    has_checkout = suite.own_workspace or any(step.is_checkout for step in suite.steps)
    in_sh = defaults_to_sh(before, suite.matrix.cells)
    for cell in suite.matrix.cells:
        context = IN_A_SCRIPT if suite.stages[0].computed else IN_A_SCRIPT | {"matrix": typed(cell)}
        old = [
            _as_written(step, before, in_sh)
            if "uses" in step or place in commands[:early]
            else _original(step, before, cell, context, in_sh)
            for place, step in enumerate(originals)
        ]
        new = [
            _generated(written.get(step.id or f"ci-step-{step.number}", {}), after, suite)
            if step.action
            else _scripted(step, env, known, cell, context)
            for step in suite.steps
        ]
        added = [] if has_checkout else [{"uses": "ci-gen's checkout"}]
        yield list(filter(None, old)), added + list(filter(None, new))
    after["outputs"] = _with_old_ids(after["outputs"], suite)


def _as_written(step: Data, job: Data, in_sh: bool) -> Data:
    """A step that the workflow takes by itself."""
    if "run" in step:
        step = {"shell": "sh" if in_sh else "bash -e {0}"} | job["defaults"] | step
    return step | {"env": _spelled(job["env"] | step.get("env", {}))}


def _generated(step: Data, job: Data, suite: Suite) -> Data:
    step = {key: item for key, item in step.items() if key != "id" or not item.startswith("ci-step-")}
    found: Data = _with_old_ids(step | {"env": _spelled(job["env"] | step.get("env", {}))}, suite)
    return found


def _with_old_ids(value: Any, suite: Suite) -> Any:
    """Undo the generator's renaming of `run` steps."""
    if isinstance(value, dict):
        return {key: _with_old_ids(item, suite) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    ids = {f"ci-step-{step.number}": step.id for step in suite.steps}
    value = _OUTPUT.sub(r"steps.\1.outputs.", value)
    return re.sub(r"(?<=steps\.)ci-step-\d+", lambda found: ids.get(found[0], ""), value)


def _original(step: Data, job: Data, cell: Cell, context: Data, in_sh: bool) -> Data | None:
    step = job["defaults"] | step
    run, folder = spelled(step.get("run")), IN_WORKSPACE.sub("", spelled(step.get("working-directory")))
    if "${{" in MATRIX_VALUE.sub("", folder):
        run, folder = f'cd "{folder}"\n{run}', ""
    shell = step.get("shell", "sh" if in_sh and reads_differently_in_sh(run) else "bash")
    return _if_due(
        terms(condition_of(step)),
        context,
        {
            "id": step.get("id", ""),
            "run": _filled(run, cell),
            "shell": SHELLS.get(shell, shell),
            "pipefail": may_pipe(run) and step.get("shell") == "bash",
            "env": _spelled(job["env"] | step.get("env", {})),
            "working-directory": folder,
            "timeout-minutes": step.get("timeout-minutes"),
            "continue-on-error": step.get("continue-on-error", False),
        },
    )


def _scripted(step: Step, env: Data, known: set[str], cell: Cell, context: Data) -> Data | None:
    """`known` are the variables that the original had. Any other that a command names stands for an expression."""
    if step.when and not meets(cell, step.when):
        return None
    run, own = step.run.removeprefix(NO_PIPEFAIL), dict(step.env)
    if run.startswith(GUARD):
        run = run.partition("\n")[2]
    if run == EVAL:
        run = own.pop(COMMANDS, run)
    has_pipefail = may_pipe(run) and not step.shell and not step.run.startswith(NO_PIPEFAIL)
    run = _filled(run, {})
    for name in [
        name for name in own if name not in known and f"${{{name}}}" in run and EXPRESSION.fullmatch(own[name])
    ]:
        run = run.replace(f"${{{name}}}", own.pop(name))
    return _if_due(
        [*terms(condition(step.condition) or ""), *(UNLESS_CANCELLED[:1] if step.always else ())],
        context,
        {
            "id": step.id,
            "run": _filled(run, cell),
            "shell": step.shell,
            "pipefail": has_pipefail,
            "env": _spelled(env | own),
            "working-directory": step.working_directory,
            "timeout-minutes": step.computed_minutes or step.timeout_minutes,
            "continue-on-error": step.may_fail,
        },
    )


def _if_due(parts: list[str], context: Data, step: Data) -> Data | None:
    """With what the cell leaves open of its condition."""
    if any(truth(part, context) is False for part in parts):
        return None
    open_parts = [part for part in parts if truth(part, context) is None]
    test = " && ".join(UNLESS_CANCELLED[0] if part in UNLESS_CANCELLED else part for part in open_parts)
    return step | {"if": test or "success()"}


def _filled(text: str, cell: Cell) -> str:
    """With the cell's values, and with one spelling for a variable and for the expression that reads it."""

    def expression(found: re.Match[str]) -> str:
        inner = found[1].strip()
        if re.fullmatch(r"matrix\.[\w.-]+", inner):
            return f"${{{variable(inner[7:])}}}"
        name = inner[4:] if re.fullmatch(r"env\.\w+", inner) else FOLDERS.get(inner)
        return f"${{{name}}}" if name else f"${{{{ {inner} }}}}"

    text = re.sub(
        r"\$\{(\w+)-?\}|\$([A-Za-z_]\w*)", lambda it: f"${{{it[1] or it[2]}}}", EXPRESSION.sub(expression, text)
    )
    values = {variable(axis): item for axis, item in flatten(cell).items()}
    return re.sub(r"\$\{(MATRIX_\w+)\}", lambda found: values.get(found[1], found[0]), text)


def _spelled(env: Data) -> dict[str, str]:
    return {name: spelled(item) for name, item in env.items()}
