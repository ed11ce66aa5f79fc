"""A suite's runner script: its own commands, as readable bash."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from functools import cache

from ci_gen.generate.names import heading, script_path
from ci_gen.runtime.core.cells import arguments, variable
from ci_gen.runtime.core.console import printable
from ci_gen.spec.model import Component, Step, Suite

_MATRIX = re.compile(r"\$\{\{\s*matrix\.([\w.-]+)\s*\}\}")


def has_expression(value: str) -> bool:
    """Such a value is the workflow's to work out, and stays out of the script."""
    return "${{" in _MATRIX.sub("", value)


@cache
def syntax_error(commands: str) -> str:
    """What bash says of commands inside a function. One step's error would break all of its script."""
    try:
        done = subprocess.run(
            ["bash", "-n"],
            input=f"f() {{ {commands}\n}}".encode(),
            capture_output=True,
            env={"PATH": os.environ.get("PATH", os.defpath)},
        )
    except FileNotFoundError:
        return ""
    return done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("bash: ") if done.returncode else ""


def render_script(component: Component, suite: Suite) -> str:
    path = script_path(suite)
    example = shlex.join([path, *arguments(suite.matrix.cells[0])])
    lines = [
        "#!/usr/bin/env bash",
        f"# {heading(path, component.specs)}",
        f"# Run one job: {printable(example)}",
        "# shellcheck disable=SC1091,SC2016,SC2034,SC2088,SC2153,SC2317,SC2329",
        "",
        "# The runtime checks the host, then calls back here, in a fresh shell, for each step.",
        'ci_gen=$(dirname -- "${BASH_SOURCE[0]}")/..',
        f'[[ ${{1-}} == --call ]] || exec python3 -IS "$ci_gen/ci-job" {suite.id} "$@"',
        'ci_call=("${@:2}")',
        "set -eo pipefail --",
        'source "$ci_gen/ci_runtime/job/shell.sh"',
    ]
    for number, step in enumerate(suite.steps, 1):
        if not step.action:
            lines += ["", *_step(number, step)]
    for block in (list(_flags(suite)), list(_environment(suite))):
        lines += ["", *block] if block else []
    return "\n".join([*lines, "", "ci_ready", '"${ci_call[@]}"', ""])


def _step(number: int, step: Step) -> Iterator[str]:
    cells = " or ".join(" ".join(f"{axis}={'|'.join(values)}" for axis, values in when.items()) for when in step.when)
    yield printable(f"# Step: {step.name}" + (f" (when {cells})" if cells else ""))
    yield f"step_{number}() {{"
    yield from (f"  {line}" for line in _exports(step.env))
    if step.working_directory:
        yield f"  CDPATH='' cd -- {shlex.quote(step.working_directory)}"
    lines = step.run.strip("\n").split("\n")
    yield from (f"  {line}" if line else "" for line in lines) if _can_indent(lines) else lines
    yield "}"


def _can_indent(lines: list[str]) -> bool:
    """Not inside a here-document, a quoted text or a continued word, where the spaces would count."""
    try:
        for line in lines:
            shlex.split(line.removesuffix(" \\"))
    except ValueError:
        return False
    return not any("<<" in line for line in lines)


def _flags(suite: Suite) -> Iterator[str]:
    yield "BUILD_FLAGS=()"
    for axis, by_value in suite.matrix.flags.items():
        yield f"case ${{{variable(axis)}-}} in"
        for value, flags in by_value.items():
            label = "'esac'" if value == "esac" else shlex.quote(value)
            words = " ".join(
                f"'{word}'" if "," in word and word == shlex.quote(word) else shlex.quote(word) for word in flags
            )
            yield f"  {label}) BUILD_FLAGS+=({words}) ;;" if flags else f"  {label}) ;;"
        yield "esac"


def _environment(suite: Suite) -> Iterator[str]:
    environment = suite.environment
    exports = list(_exports(environment.env))
    if environment.setup or environment.modules:
        yield from exports
    if environment.modules or any("module" in commands for commands in environment.setup):
        yield "init_modules"
    yield from (commands.rstrip("\n") for commands in environment.setup)
    if environment.setup:
        yield "set -eo pipefail"
    yield from (f"load_module {shlex.quote(module)}" for module in environment.modules)
    if environment.modules and exports:
        yield "# Again, so that the spec's values win over the modules'."
    if environment.modules or not environment.setup:
        yield from exports
    if environment.ccache:
        yield "use_ccache"


def _exports(env: dict[str, str]) -> Iterator[str]:
    for name, value in env.items():
        if not has_expression(value):
            parts = enumerate(_MATRIX.split(value))  # text and axes in turns
            words = (f'"${{{variable(part)}-}}"' if n % 2 else shlex.quote(part) for n, part in parts if part)
            yield f"export {name}={''.join(words)}"
