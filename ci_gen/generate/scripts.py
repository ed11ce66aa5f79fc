"""A suite's runner script, and a host's set-up: their own commands, as readable bash. See the runtime's shell.sh."""

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Iterator
from functools import cache

from ci_gen.generate.expressions import run_step_ids, split_value
from ci_gen.generate.names import heading, host_path, script_path
from ci_gen.runtime.core.cells import arguments, variable, with_shard
from ci_gen.runtime.core.console import printable
from ci_gen.spec.model import Component, Environment, Host, Project, Step, Suite

PYTHON = '"${CI_PYTHON:-python3}" -IS'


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


def scripts_of(project: Project, suite: Suite) -> dict[str, str]:
    """The suite's script, and those of its hosts."""
    if not suite.scripted:
        return {}
    hosts = {host_path(stage.host): host_script(project, stage.host) for stage in suite.stages}
    return {path: text for path, text in hosts.items() if text} | {
        script_path(suite): suite_script(project.components[suite.component], suite)
    }


def host_script(project: Project, host: Host) -> str:
    """Empty if the host sets nothing up."""
    lines = list(declarations(host.environment))
    return "\n".join([f"# {heading(host_path(host), project.shared_specs)}", *lines, ""]) if lines else ""


def suite_script(component: Component, suite: Suite) -> str:
    path = script_path(suite)
    example = shlex.join([path, *arguments(with_shard(suite.matrix.cells[0], 1 if suite.shards > 1 else 0))])
    lines = [
        "#!/usr/bin/env bash",
        f"# {heading(path, component.specs)}",
        f"# Run one job: {printable(example)}",
        f'[[ $0 != "${{BASH_SOURCE[0]}}" ]] || exec {PYTHON} "$(dirname -- "$0")/../ci-job" {suite.id} "$@"',
    ]
    if declared := [*declarations(suite.environment), *_flags(suite)]:
        lines += ["", *declared]
    steps = {step.number: (step, run_step_ids(stage.steps)) for stage in suite.stages for step in stage.steps}
    for step, run_steps in steps.values():
        if not step.action:
            lines += ["", *_step(step, run_steps)]
    return "\n".join([*lines, ""])


def declarations(environment: Environment) -> Iterator[str]:
    for name, value in environment.env.items():
        word = _word(value)
        if word is not None and re.search(r"\$\{\{\s*env\.", value):
            yield f"ci_derive {name} {shlex.quote(word)}"
        elif word is not None:
            yield f"ci_env {name}={word}"
    for commands in environment.setup:
        yield f"ci_setup {_quoted(commands.rstrip())}"
    if environment.modules:
        yield f"ci_modules {' '.join(str(_word(module)) for module in environment.modules)}"


def _quoted(commands: str) -> str:
    """So that commands with quotes of their own stay readable."""
    if "'" in commands and not re.search(r'["$`\\!]', commands):
        return f'"{commands}"'
    return shlex.quote(commands)


def _flags(suite: Suite) -> Iterator[str]:
    for axis, by_value in suite.matrix.flags.items():
        for value, flags in by_value.items():
            if flags:
                yield f'ci_flags "${{{variable(axis)}-}}" {shlex.join([value, *flags])}'


def _step(step: Step, run_steps: Collection[str]) -> Iterator[str]:
    cells = " or ".join(" ".join(f"{axis}={'|'.join(values)}" for axis, values in when.items()) for when in step.when)
    title = printable(step.name + (f" (when {cells})" if cells else ""))
    yield f"step_{step.number}() {{ # {title}"
    for name, value in step.env.items():
        if (word := _word(value, run_steps)) is not None:
            yield f"  export {name}={word}"
    if step.working_directory:
        yield f"  CDPATH='' cd -- {_word(step.working_directory)}"
    if not step.tests:
        yield from _commands(step)
    else:
        yield printable(f"  ci_tests # {step.tests.kind}: {step.tests.arguments.strip()}")
        if step.run:
            yield from ("}", "", f"each_test_{step.number}() {{", *_commands(step))
    yield "}"


def _commands(step: Step) -> list[str]:
    if step.shell:
        return _for_another_shell(step)
    commands = step.run.strip("\n")
    if step.results and step.results.failure_status:
        commands = _marking_the_end(commands)
    lines = commands.split("\n")
    return [f"  {line}" if line else "" for line in lines] if _can_indent(lines) else lines


def _marking_the_end(commands: str) -> str:
    """Let the runtime know whether the step's status can be the test driver's, with no command left unrun."""
    last = re.search(r"(?:^|(?<![\\|&])\n|;) *((?:exit|exec)(?: [^;&|\n]*)?)$", commands)
    if not last or not _can_indent([commands[: last.start(1)].rpartition("\n")[2]]):  # it is within quotes
        # Where a failure can be passed over, the driver may be any command. An unmarked `exit` excuses nothing.
        return f"{commands}\nexit" if re.search(r"\|\||\bset +\+[a-z]*[eo]", commands) else commands
    if "&&" in commands and last[1].startswith("exit"):  # it may pass on the status of a list that stopped halfway
        return commands
    return f"{commands[: last.start(1)]}ci_last_command && :; {last[1]}"


def _for_another_shell(step: Step) -> list[str]:
    """The commands go through a file, which tests that run at once do not share."""
    lines, end = step.run.rstrip("\n").split("\n"), "END"
    while end in lines:
        end += "_"
    file = f'"${{ci_folder:?}}/step-{step.number}-$$"'
    words = (file.join(shlex.quote(part) if part else "" for part in w.split("{0}")) for w in shlex.split(step.shell))
    return [f"  ci_save {file} <<'{end}'", *lines, end, f"  {' '.join(words)}"]


def _can_indent(lines: list[str]) -> bool:
    """Not inside a here-document, a quoted text or a continued word, where the spaces would count."""
    try:
        for line in lines:
            shlex.split(line.removesuffix(" \\"))
    except ValueError:
        return False
    return not any("<<" in line for line in lines)


def _word(value: str, run_steps: Collection[str] = ()) -> str | None:
    """The value as one shell word; None if only a workflow can work it out."""
    pieces = split_value(value, run_steps)
    if pieces is None:
        return None
    return "".join((shlex.quote(text) if text else "") + (f'"${{{name}-}}"' if name else "") for text, name in pieces)
