"""A job's steps as a script's, wherever they are sure to do the same."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from ci_gen.adopt.importer.context import EXPRESSION, condition, reads, spelled
from ci_gen.adopt.importer.originals import is_action
from ci_gen.runtime.core.cells import Cell, variable
from ci_gen.spec.document import given, typed
from ci_gen.spec.model import Data

# How a step speaks to the runner. A script's steps share one workflow step, and their output is only text.
TO_THE_RUNNER = "GITHUB_(ENV|PATH|OUTPUT)|::(add-mask|set-output|set-env|add-path)"
NO_PIPEFAIL = "set +o pipefail\n"
UNLESS_CANCELLED = ("!cancelled()", "success() || failure()")

_JOB_KEYS = "name if permissions strategy continue-on-error concurrency environment env defaults steps".split()  # noqa: SIM905
_RUN_KEYS = ("name", "run", "if", "env", "shell", "working-directory", "timeout-minutes")
_USES_KEYS = ("name", "uses", "with", "id", "if", "env", "continue-on-error", "timeout-minutes")
_UNSAFE = {
    rf"{TO_THE_RUNNER}|::(error|warning|notice)\b": "speaks to the runner",
    r"(?m)(?<![&>|<])&(?![&>])|\b(nohup|setsid)\b|--daemon|--start-server": "leaves a process running",
    r"\bgit\b.*\b(checkout|switch|reset|clean|stash|worktree)\b": "changes the checkout",
    r"\b(rm|mv)\b.*\s(\.|\.github\S*)(\s|$)": "may remove the script",
    r"\$\{?(GITHUB|RUNNER)_(?!(WORKSPACE|TEMP)\b)": "reads a variable that only Actions sets",
    r"\$\{?0|BASH_SOURCE|\b(MATRIX_\w+|BUILD_FLAGS|CI_(COMPONENT|SUITE|HOST|CELL))\b": "uses a name that scripts set",
}
_MATRIX = re.compile(r"\s*matrix\.([\w-]+)\s*")
_WORD = r"[\w./:=+,@%-]"
_SYNTAX = re.compile(r"""\$\{\{.*?\}\}|\\.|\$\(|(?<!\S)#[^\n]*|["'()]""", re.DOTALL)


class NotAScript(Exception):
    """The job must pass through whole. The argument is the reason."""


@dataclass(frozen=True)
class Scripter:
    speakers: Sequence[str] = ()  # the project's files that speak to the runner
    veto: str | None = None  # why no job of this workflow can be a script

    def script(self, job: Data, labels: list[str], cells: Sequence[Cell]) -> tuple[list[Data], Data]:
        """The suite's `steps` and `env`."""
        _require("uses" not in job, "it calls a workflow")
        _require(not self.veto, str(self.veto))
        _require(
            labels and cells, "its runner or matrix holds an expression, or values that only their types tell apart"
        )
        _require(
            not re.search(
                r"(?i)(?<![a-z])(win|mac|osx)(?![a-z])|macos|windows|darwin|ubuntu-(slim|1|20)", " ".join(labels)
            ),
            f"it runs on {', '.join(labels)}",
        )
        _only(job, _JOB_KEYS, "it")
        steps = [given(step) for step in job["steps"]]
        self._check_steps(steps)
        defaults = job.get("defaults", {}).get("run", {})
        env = _env(job.get("env", {}))
        _require(
            not any(re.match(r"(?i)GIT_|ACTIONS_|.*proxy$|PATH$", name) for name in env), "its `env` affects actions"
        )
        result = [_action(step) if "uses" in step else _command(defaults | step, cells, env) for step in steps]
        _require(not reads([result, env], "env"), "an expression reads `env`")
        values = [value for cell in cells for value in cell.values()]
        _require(all(map(_keeps_its_text, values)), "a matrix value is not plain text")
        rest = [result, {key: value for key, value in job.items() if key not in ("name", "steps")}]
        texts = all(isinstance(typed(value), str) for value in values)
        _require(texts or not reads(rest, "matrix"), "an expression reads a number or a flag from the matrix")
        return result, env

    def _check_steps(self, steps: list[Data]) -> None:
        checkouts = [step for step in steps if is_action(step, "actions/checkout")]
        partial = {"path", "repository", "ref", "sparse-checkout"} & given(steps[0].get("with")).keys()
        _require(
            checkouts == steps[:1] and "if" not in steps[0] and not partial, "it does not start with one plain checkout"
        )
        commands = [str(step["run"]) for step in steps if "run" in step]
        _require(commands, "it has only actions")
        for step in steps:
            # The runtime needs python3 to be 3.9 or later.
            _require(
                not re.search(r"(?i)python|conda|mamba|pixi|-uv|^\./", str(step.get("uses"))),
                f"the action {str(step.get('uses')).partition('@')[0]} may replace python3",
            )
        for pattern, why in _UNSAFE.items():
            _require(not any(re.search(pattern, command) for command in commands), f"a step {why}")
        named = [path for path in self.speakers if any(PurePosixPath(path).name in command for command in commands)]
        adjacent = any("run" in one and "run" in other for one, other in pairwise(steps))
        for path in named or (self.speakers if adjacent else ()):
            raise NotAScript(f"{path} writes to GITHUB_ENV, GITHUB_PATH or GITHUB_OUTPUT, and a step may call it")


def _require(holds: Any, why: str) -> None:
    if not holds:
        raise NotAScript(why)


def _only(mapping: Data, keys: Sequence[str], subject: str) -> None:
    for key in mapping:
        _require(key in keys, f"{subject} has `{key}`")


def _keeps_its_text(value: Any) -> bool:
    return isinstance(value, str) and spelled(typed(value)) == value and typed(value) is not None


def _env(env: Any) -> Data:
    _require(isinstance(env, dict) and all(map(_keeps_its_text, env.values())), "a variable is not plain text")
    for name in env:
        usable = re.fullmatch(r"(?!MATRIX_|BUILD_FLAGS|CI_|PYTHON(HOME|PATH)$|BASH)[A-Za-z_]\w*", name, re.ASCII)
        _require(usable, f"a script cannot set ${name}")
    # Only Actions would fill these in, so the script would do something else anywhere else.
    _require(not reads(env, "matrix|steps|needs|runner|github.workspace"), "a variable needs Actions to fill it in")
    return dict(env)


def _action(step: Data) -> Data:
    _only(step, _USES_KEYS, "a step")
    _require("${{" not in str(step.get("timeout-minutes")), "an expression sets a time limit")
    env = step.get("env", {})
    _require(isinstance(env, dict) and all(map(_keeps_its_text, env.values())), "a variable is not plain text")
    return step


def _command(step: Data, cells: Sequence[Cell], outer: Data) -> Data:
    _only(step, _RUN_KEYS, "a step")
    _require(step.get("shell", "bash") == "bash", f"a step's shell is {step.get('shell')}")
    _require(
        all(isinstance(step[key], str) for key in step.keys() - {"env"}) and step.get("run", "").strip(),
        "a step is malformed",
    )
    result: Data = {}
    if "name" in step:
        result["name"] = EXPRESSION.sub(lambda found: f"${{{variable(_axis(found[0]))}}}", step["name"])
    if (test := condition(step.get("if", ""))) in UNLESS_CANCELLED:
        result["always"] = True
    elif "if" in step:
        result |= _when(test or "", cells)
    if env := _env(step.get("env", {})):
        shadowed = [value for name in env.keys() & outer.keys() for value in (env[name], outer[name])]
        _require("${{" not in json.dumps(shadowed), "a step sets a variable that its job sets too")
        result["env"] = env
    for key in ("working-directory", "timeout-minutes"):
        if key in step:
            _require("${{" not in step[key], f"an expression sets `{key}`")
            result[key] = step[key]
    run = _with_variables(step["run"], cells)
    # With no `shell`, GitHub runs `bash -e`, where only the last command of a pipe counts.
    if "shell" not in step and may_pipe(run):
        return {"name": first_line(run)} | result | {"run": NO_PIPEFAIL + run}
    return result | {"run": run}


def first_line(run: str) -> str:
    """What a step with no name is called."""
    return run.strip().partition("\n")[0][:60]


def may_pipe(run: str) -> bool:
    return bool(re.search(r"(?m)(?<!\|)\|(?!\|)|(^|[\s;&(])(source|eval)\s|(^|[;&(])\s*\.\s", run))


def holds(test: str, cell: Cell) -> bool:
    """The value of a condition that only compares matrix values with text."""

    def compare(term: str) -> bool:
        found = re.fullmatch(r"\s*matrix\.([\w-]+)\s*([=!])=\s*'([^']+)'\s*", term)
        if not found or not isinstance(value := typed(cell.get(found[1])), str):
            raise NotAScript("a step has a condition")
        return (value.lower() == found[3].lower()) == (found[2] == "=")

    results = [[compare(term) for term in choice.split("&&")] for choice in test.split("||")]
    return any(map(all, results))


def _when(test: str, cells: Sequence[Cell]) -> Data:
    chosen = [cell for cell in cells if holds(test, cell)]
    _require(chosen, "a step runs in no cell")
    axes = list(dict.fromkeys(re.findall(r"matrix\.([\w-]+)", test)))
    entries = list({tuple(cell[a] for a in axes): {a: cell[a] for a in axes} for cell in chosen}.values())
    return {"when": entries if entries[1:] else entries[0]}


def _axis(expression: str) -> str:
    found = _MATRIX.fullmatch(expression[3:-2])
    if not found:
        raise NotAScript("a step holds an expression")
    return found[1]


def _with_variables(run: str, cells: Sequence[Cell]) -> str:
    """GitHub pastes `${{ matrix.x }}` into the command. A variable does the same only for some values and places."""
    if "${{" not in run:
        return run
    _require(not re.search(r"<<|`|\$'|\bcase\b", run), "a step holds an expression")
    result, end, opened = "", 0, [""]
    for token in _tokens(run, opened):
        axis, quote = _axis(token[0]), opened[-1]
        values = [str(cell.get(axis, "")) for cell in cells]
        result += run[end : token.start()]
        command = re.split(r"[\n;&|(]", result.replace("\\\n", " "))[-1]
        # Among a plain command's arguments, bash splits a variable into the same words.
        argument = re.fullmatch(
            r"\s*(?!(export|declare|local|if|then|else|do|while|until|time)\b)[\w./-]+\s[^<>\[{]*", command
        )
        allowed = rf"({_WORD}| )*" if quote == '"' or argument else r"[\w./+-]+"
        plain = all(re.fullmatch(allowed, value) for value in values) and any(axis in cell for cell in cells)
        assigns = not argument and quote != '"' and re.match(r"[^\s=]*=", run[token.end() :])
        _require(plain and not assigns and quote != "'", f"a variable cannot stand for matrix.{axis} where it is used")
        name, end = variable(axis), token.end()
        if not all(axis in cell for cell in cells):
            result += f"${{{name}-}}"
        else:
            result += f"${{{name}}}" if re.match(r"[\w\[$]", run[end:]) else f"${name}"
    result += run[end:]
    _require("${{" not in result, "a step holds an expression")
    return result


def _tokens(run: str, opened: list[str]) -> Iterator[re.Match[str]]:
    """Each expression in a command. `opened` follows the quotes and brackets around it."""
    position = 0
    while token := _SYNTAX.search(run, position):
        text, inside, position = token[0], opened[-1], token.end()
        if text.startswith("${{"):
            yield token
        elif (text[0] == "#" and inside in ("'", '"')) or (text[0] == "\\" and inside == "'"):
            position = token.start() + 1
        elif text == {"(": ")"}.get(inside, inside):
            opened.pop()
        elif inside != "'" and (text == "$(" or (inside != '"' and text in ("'", '"', "("))):
            opened.append(text[-1])
