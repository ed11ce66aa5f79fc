"""A job's steps as a script's, wherever they are sure to do the same."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.conditions import condition_of
from ci_gen.adopt.importer.context import EXPRESSION, IN_A_SCRIPT, expressions, reads
from ci_gen.adopt.importer.evaluate import spelled, terms, truth
from ci_gen.adopt.importer.originals import is_action, stands_alone
from ci_gen.adopt.importer.pasting import COMMANDS, without_expressions
from ci_gen.generate.expressions import texts_in
from ci_gen.generate.scripts import syntax_error
from ci_gen.runtime.core.cells import MATRIX_VALUE, Cell, fill_in, flatten, meets, variable
from ci_gen.spec.document import given, typed
from ci_gen.spec.model import Data
from ci_gen.spec.steps import SHELLS, first_line

OLD_COMMANDS = "::(set-output|set-env|add-path)"  # a script's output is only text to the runner
NO_PIPEFAIL = "set +o pipefail\n"
UNLESS_CANCELLED = ("!cancelled()", "success() || failure()", "(success() || failure())")
IN_WORKSPACE = re.compile(r"^\$\{\{\s*github\.workspace\s*\}\}(/+|$)")

_RUN_KEYS = ("name", "id", "run", "if", "env", "shell", "working-directory", "timeout-minutes", "continue-on-error")
_USES_KEYS = ("name", "uses", "with", "id", "if", "env", "continue-on-error", "timeout-minutes")
_OURS = (
    r"BUILD_FLAGS|CI_(COMPONENT|SUITE|HOST|CELL|JOB|JOB_STATUS|BASE|CHANGED_FILES|PYTHON|(GEN|STEP|MASK|OUTPUT)_\w+)"
)
_UNSAFE = {
    OLD_COMMANDS: "uses a workflow command that GitHub has deprecated",
    r"\brm\b.*(RUNNER_TEMP|runner\.temp)[\s}\"]*(/\*|/?\"?\s*$)": "empties the folder of the job's record",
    rf"\b({_OURS})\b": "uses a name that scripts set",
}
_BACKGROUND = re.compile(
    r"(?m)(?<![&>|<\\])&(?=\s|\)|$)|\b(nohup|setsid|tmux|ray start|service \S+ (re)?start)\b"
    r"|--daemon|--start-server|\bcuda-mps-control"
)
_DISTURBS_CHECKOUT = re.compile(
    r"(?m)\bgit\b.*\b(checkout|switch|reset|clean|stash|worktree|rebase|merge|pull)\b|\bfind\b.*(-delete|\brm\b)"
    r"|\b(rm|mv)\b.*(\s(\./?|(\./)?\.?\*|\.github\S*|\.\[\S*|\.\./?\S*)(\s|$)|(?i:workspace)[\s}\"]*(/[.*]|/?\"?(\s|$)))"
)
# The workspace may go by a name of the job's own, as in `here=$(pwd); cd ..; rm -rf $here`.
_REMOVES_BY_NAME = re.compile(
    r"""\b(rm\s+(-\S+\s+)*-\w*[rR]\w*|mv)\s([^;&|\n]*\s)?"?\$(\w+|\{[^/}]*\}+|\(pwd\))"?(/[.*]\S*|/?"?)(\s|;|$)"""
)
_NAMES_THE_WORKSPACE = re.compile(r"""(?i)(\bpwd|workspace)\b(?![ })`"]*/\w)""")


class NotAScript(Exception):
    """The job must pass through whole. The argument is the reason."""


@dataclass(frozen=True)
class Scripter:
    with_old_commands: Sequence[str] = ()  # the project's files that hold one of OLD_COMMANDS
    veto: str | None = None  # why the job cannot be a script

    def script(self, job: Data, labels: list[str], cells: Sequence[Cell]) -> Data:
        """The keys of its suite, `github` among them. There are no `cells` if the workflow is to work them out."""
        _require("uses" not in job, "it calls a workflow")
        _require(not self.veto, str(self.veto))
        _require(not runners.unfit(labels), f"it runs on {', '.join(runners.unfit(labels))}")
        _require(not runners.may_change_system(job, cells), "its runner is computed, and may not be Linux")
        defaults = job.get("defaults", {}).get("run", {})
        steps = [given(step) if "uses" in step else defaults | given(step) for step in job["steps"]]
        first = next((place for place, step in enumerate(steps) if is_action(step, "actions/checkout")), None)
        early, late = steps[: first or 0], steps[first or 0 :]
        if first is None:
            is_readable = given(job.get("permissions")).get("contents") != "none"
            _require(runners.is_own(labels) and is_readable, "it never checks out the code")
        self._check_commands(late)
        _require(not reads(job, r"steps(?!\.[\w-]+\.(outcome|conclusion|outputs\.))"), "it reads `steps` as a whole")
        env = _env(job.get("env", {}), cells)
        _require("PATH" not in env, "it sets PATH for the whole job")
        writer = _StepWriter(job, cells, env)
        result = [writer.action(s) if "uses" in s else writer.early(s) for s in early]
        result += [writer.action(s) if "uses" in s else writer.command(s) for s in late if not writer.never_runs(s)]
        _require(any("run" in step for step in result[len(early) :]), "it has only actions")
        _check_background(result[first or 0 :])
        # The script sets what it can work out anywhere. The workflow goes on setting the rest.
        changed_early = json.dumps(early) if "GITHUB_ENV" in json.dumps(early) else ""
        own = {name: text for name, text in env.items() if _is_portable(text) and name not in changed_early}
        github = {key: value for key, value in job.items() if key not in ("steps", "env", "defaults")}
        github |= {"env": rest} if (rest := {name: text for name, text in env.items() if name not in own}) else {}
        suite: Data = {"env": own, "github": github, "steps": result}
        if first is None or not _keeps_the_checkout(late) or _may_remove_the_workspace(job):
            suite["checkout"] = False
        return _contained(job, suite, labels, cells) if "container" in job else suite

    def _check_commands(self, steps: list[Data]) -> None:
        commands = "\n".join(str(step.get("run", "")) for step in steps)
        for pattern, why in _UNSAFE.items():
            _require(not re.search(pattern, commands, re.MULTILINE), f"a step {why}")
        for path in self.with_old_commands:
            _require(PurePosixPath(path).name not in commands, f"{path} {_UNSAFE[OLD_COMMANDS]}")


def _keeps_the_checkout(steps: list[Data]) -> bool:
    """Is the workflow's own commit in the workspace from the first of these steps to the last?"""
    inputs = given(steps[0].get("with"))
    others = [given(step.get("with")) for step in steps[1:] if is_action(step, "actions/checkout")]
    return not (
        steps[0].keys() & {"if", "continue-on-error"}
        or inputs.keys() & {"path", "repository", "sparse-checkout"}
        or inputs.get("ref")
        or any(str(other.get("path", "")).strip("./") == "" or "${{" in str(other["path"]) for other in others)
        or any(_DISTURBS_CHECKOUT.search(str(step.get("run", ""))) for step in steps)
        or any(re.search(r"(?i)clean|checkout[^@]|pages-deploy|gh-pages", str(step.get("uses"))) for step in steps)
    )


def _may_remove_the_workspace(job: Data) -> bool:
    text = "\n".join(texts_in(job))
    return bool(_REMOVES_BY_NAME.search(text) and _NAMES_THE_WORKSPACE.search(text))


def _check_background(steps: list[Data]) -> None:
    """A process lasts until the next step that the workflow takes by itself."""
    for place, step in enumerate(steps):
        run = f"{step.get('run', '')}\n{step.get('env', {}).get(COMMANDS, '')}"
        if _BACKGROUND.search(re.sub(r"(?m)^\s*#.*|\"[^\"\n]*\"", "", run)) and not re.search(r"\bwait\b", run):
            last = max(number for number, other in enumerate(steps) if "run" in other)
            between = steps[place : last + 1]
            is_cut = any(map(stands_alone, between)) or reads(between, "steps|hashFiles")
            is_last = all(is_action(other, "actions/upload-artifact") for other in steps[last + 1 :])
            _require(is_last and (place == last or not is_cut), "a step leaves a process running for a later one")


def _contained(job: Data, suite: Data, labels: list[str], cells: Sequence[Cell]) -> Data:
    commands = [str(step.get("run", "")) for step in map(given, job["steps"])]
    mounts = any("docker" in run and reads(run, r"github\.workspace|runner\.temp") for run in commands)
    _require(not mounts, "a step in its container needs the host's name for a folder")
    _require(not runners.lacks_bash(job, cells), "its container may have no bash")
    image = runners.as_image(job, suite["steps"], labels, cells) if cells and "checkout" not in suite else None
    if not image:
        return suite
    github = {key: value for key, value in suite["github"].items() if key != "container"}
    return suite | image | {"github": github, "env": _env(image["env"], cells) | suite["env"]}


class _StepWriter:
    def __init__(self, job: Data, cells: Sequence[Cell], env: Data) -> None:
        self.job, self.cells, self.env = job, cells, env
        self.in_sh = runners.defaults_to_sh(job, cells)
        self.known = [IN_A_SCRIPT | {"matrix": typed(cell)} for cell in cells] or [IN_A_SCRIPT]  # in each cell

    def never_runs(self, step: Data) -> bool:
        """Commands for another system, say, which no other step names."""
        parts = terms(condition_of(step))
        is_off = all(any(truth(part, one) is False for part in parts) for one in self.known)
        return is_off and "run" in step and not reads(self.job, rf"steps\.{re.escape(str(step.get('id')))}")

    def action(self, step: Data) -> Data:
        _only(step, _USES_KEYS)
        return step | ({"env": _env(step["env"], ())} if "env" in step else {})

    def early(self, step: Data) -> Data:
        """Before the checkout there is no script yet, and the workflow runs the commands as they are."""
        _only(step, _RUN_KEYS)
        shell = "sh" if self.in_sh else "bash -e {0}"
        return _texts(step, self.cells) | {"shell": step.get("shell", shell)}

    def command(self, step: Data) -> Data:
        _only(step, _RUN_KEYS)
        step = _texts(step, self.cells)
        for key in ("continue-on-error", "shell"):
            _require("${{" not in step.get(key, ""), f"an expression sets a step's `{key}`")
        result = {"name": EXPRESSION.sub(_in_a_name, step["name"])} if "name" in step else {}
        result |= {key: step[key] for key in ("id", "continue-on-error", "timeout-minutes") if key in step}
        result |= self._condition(step)
        run, env = step["run"], step.get("env", {})
        folder = IN_WORKSPACE.sub("", step.get("working-directory", ""))
        if "${{" in MATRIX_VALUE.sub("", folder):
            run = f'cd "{folder}"\n{run}'
        elif folder:
            result["working-directory"] = folder
        # With no `shell`, GitHub runs `bash -e`, or `sh -e` in a container: only the last command of a pipe counts.
        shell = step.get("shell", "sh" if self.in_sh and reads_differently_in_sh(run) else "")
        _require(not shell or shell in SHELLS or "{0}" in shell, f"a step's shell is {shell}")
        if not shell or re.search(r"(^|[\s/])(ba|z)?sh(\s|$)", shell):
            commands, added = without_expressions(run, self.cells, self.env | env)
        else:
            _require("${{" not in run, f"a step for {shell} holds an expression")
            commands, added = run, {}
        _check_order(env, added)
        if not shell and may_pipe(run):
            commands = NO_PIPEFAIL + commands
        if shell in ("", "bash"):
            _require(not syntax_error(commands), f"bash cannot read a step: {syntax_error(commands)}")
        else:
            result["shell"] = shell
        if commands != run:
            result = {"name": first_line(EXPRESSION.sub(_in_a_name, step["run"]))} | result
        return result | ({"env": env | added} if env or added else {}) | {"run": commands}

    def _condition(self, step: Data) -> Data:
        """What the matrix decides becomes `when`. GitHub judges the rest."""
        test = condition_of(step)
        known = self.known
        parts = [term for term in terms(test) if term != "success()" or test != term]
        settled = [term for term in parts if all(truth(term, one) is not None for one in known)]
        chosen = [
            cell for cell, one in zip(self.cells or [{}], known, strict=True) if all(truth(t, one) for t in settled)
        ]
        result: Data = {}
        if len(chosen) < len(known):
            axes = list(dict.fromkeys(re.findall(r"matrix\.([\w-]+)", " ".join(settled))))
            when = _when(axes, chosen, self.cells)
            if not when or reads(self.job, rf"steps\.{re.escape(step.get('id', '-'))}\.(outcome|conclusion)"):
                return {"if": test}
            result["when"] = when if when[1:] else when[0]
        rest = " && ".join(term for term in parts if term not in settled)
        if rest in UNLESS_CANCELLED:
            return result | {"always": True}
        return result | ({"if": rest} if rest else {})


def _when(axes: list[str], chosen: list[Cell], cells: Sequence[Cell]) -> list[Data]:
    """Empty if no values of these axes tell the chosen cells from the others."""
    entries = [{axis: cell[axis] for axis in axes if isinstance(cell.get(axis), str)} for cell in chosen]
    conditions = [{axis: [str(value)] for axis, value in entry.items()} for entry in entries]
    if not all(entries) or [cell for cell in cells if meets(cell, conditions)] != chosen:
        return []
    return list({json.dumps(entry): entry for entry in entries}.values())


def _check_order(env: Data, added: Data) -> None:
    """To GitHub a step's variables are set all at once, and before its commands are filled in."""
    for name, text in env.items():
        others = "|".join(other for other in env if other != name)
        _require(not (others and reads(text, rf"env\.({others})")), "a step's variables read each other")
    for inner in expressions(added):  # the script fills in a plain `env.NAME`, and the workflow anything else
        named = set(re.findall(r"\benv\.(\w+)", inner))
        is_plain = re.fullmatch(r"\s*env\.\w+\s*", inner)
        _require(is_plain or named.isdisjoint(env), "an expression in a command reads the step's own variables")
    _require(COMMANDS not in env.keys() & added.keys(), f"a step sets ${COMMANDS}")


def _texts(step: Data, cells: Sequence[Cell]) -> Data:
    is_text = all(isinstance(step[key], str) for key in step.keys() - {"env"})
    _require(is_text and step.get("run", "").strip(), "a step is malformed")
    return step | ({"env": _env(step["env"], cells)} if "env" in step else {})


def _env(env: Any, cells: Sequence[Cell]) -> Data:
    """Each value as the text that a step sees."""
    _require(
        isinstance(env, dict) and all(isinstance(item, str) for item in env.values()), "its `env` is not plain text"
    )
    for name, text in env.items():
        _require(
            re.fullmatch(rf"(?!({_OURS})$|BASH(?!_ENV))[A-Za-z_]\w*", name, re.ASCII), f"a script cannot set ${name}"
        )
        for cell in cells:
            axes = {variable(axis): item for axis, item in flatten(cell).items()}
            _require(axes.get(name) in (None, fill_in(text, cell)), f"a script sets ${name} to something else")
    return {name: text if spelled(typed(text)) == text else spelled(typed(text)) for name, text in env.items()}


def _is_portable(text: str) -> bool:
    return all(re.fullmatch(r"\s*(matrix\.[\w.-]+|github\.workspace)\s*", inner) for inner in expressions(text))


def _in_a_name(found: re.Match[str]) -> str:
    axis = MATRIX_VALUE.fullmatch(found[0])
    return f"${{{variable(axis[1])}}}" if axis else found[1].strip()


def _require(holds: Any, why: str) -> None:
    if not holds:
        raise NotAScript(why)


def _only(step: Data, keys: Sequence[str]) -> None:
    for key in step:
        _require(key in keys, f"a step has `{key}`")


def may_pipe(run: str) -> bool:
    return bool(re.search(r"(?m)(?<!\|)\|(?!\|)|(^|[\s;&(])(source|eval)\s|(^|[;&(])\s*\.\s", run))


def reads_differently_in_sh(run: str) -> bool:
    return bool(re.search(r"\b(echo)\b.*\\[a-z]|&>|\{\w*(,|\.\.)", run))
