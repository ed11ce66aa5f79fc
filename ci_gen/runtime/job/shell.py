"""The shell in which a job's commands run, on the host or in its container, and the variables that they see."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Optional

from ..core.cells import Cell, flatten, variable
from .carried import Carried
from .definition import Definition, Step
from .process import Limits, Outcome, Sink, Supervisor

if TYPE_CHECKING:
    from .container import Container

Variables = Mapping[str, Optional[str]]  # None unsets one

# What the workflow and ci-run tell the runtime, and no step.
_PRIVATE = re.compile(r"(MATRIX|CI_STEP_\d+|CI_MASK)_.*|CI_BASE|CI_CHANGED_FILES")
_READ_ONLY = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")
_CONTEXT = ("GITHUB_", "RUNNER_")  # what a container gets of the runner's own variables
_MARKS = ("ready", "complete", "cut-short", "fail-fast")


class Shell(NamedTuple):
    supervisor: Supervisor
    definition: Definition
    folder: str  # for the scripts, and the files through which shell.sh and the runtime talk
    root: str
    cell: Cell
    env: Variables  # the runtime's, which no set-up or module can change
    carried: Carried = Carried()
    container: Container | None = None

    def install(self, home: str) -> None:
        """Copy the scripts, so that no step can change them."""
        import pkgutil

        for name in ["shell.sh", *(["ccache.sh"] if self.definition.ccache is not None else [])]:
            with open(f"{self.folder}/{name}", "wb") as file:
                file.write(pkgutil.get_data(__package__, name) or b"")
        for script in self.definition.scripts:
            os.makedirs(os.path.dirname(f"{self.folder}/{script}"), exist_ok=True)
            shutil.copyfile(f"{home}/{script}", f"{self.folder}/{script}")

    def adding(self, env: Variables) -> Shell:
        return self._replace(env={**self.env, **env})

    def call(self, *words: str) -> list[str]:
        """The command line for a function of the scripts, or a program, after the set-up."""
        return ["bash", f"{self.folder}/shell.sh", self.folder, *words]

    def run(self, argv: Sequence[str], step: Step | None, sink: Sink, limits: Limits) -> Outcome:
        for mark in filter(self.reached, _MARKS):
            os.unlink(f"{self.folder}/{mark}")
        with open(f"{self.folder}/variables.sh", "wb") as file:
            file.write(os.fsencode(self._variables(step)))
        env = self.host_env()
        if self.container:
            context = {name: value for name, value in env.items() if name.startswith(_CONTEXT) or name == "CI"}
            argv = self.container.command(argv, self.root, {**context, **self.env})
        else:
            env = overlay(env, {**self.carried.env, **self.env, "PWD": self.root})
        # From inside first: if the process with which podman watches a command is killed, podman waits 25 s for it.
        stop = self.container.kill if self.container else None
        outcome = self.supervisor.run(argv, self.root, env, sink, limits, stop)
        if self.container:
            self.container.reclaim()
        return outcome

    def reached(self, mark: str) -> bool:
        """Did the last run leave this mark? See shell.sh."""
        return os.path.exists(f"{self.folder}/{mark}")

    def host_env(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not _PRIVATE.fullmatch(name)}

    def _variables(self, step: Step | None) -> str:
        definition, carried = self.definition, self.carried
        scripts = ["ccache.sh"] if definition.ccache is not None else []
        paths = [f"{self.folder}/{script}" for script in (*scripts, *definition.scripts)]
        matrix = {variable(axis): value for axis, value in flatten(self.cell).items()}
        earlier = {name: value for name, value in carried.env.items() if _can_be_set(name)}
        given = {name: os.environ.get(name) for name in definition.given if name not in earlier}
        functions = {
            "ci_workflow_variables": _exports(given),
            "ci_earlier_variables": [f'"$1" {name}={shlex.quote(value)}' for name, value in earlier.items()],
            "ci_earlier_path": [f"export PATH={shlex.quote(folder)}:$PATH" for folder in carried.path],
            "ci_step_variables": _exports(step_variables(step) if step else {}),
            "ci_runtime_variables": _exports({**self.env, **matrix}),
        }
        lines = [f"ci_scripts=({shlex.join(paths)})", f"ci_earlier_names=' {' '.join(earlier)} '"]
        lines += [f"{name}={shlex.quote(value)}" for name, value in carried.outputs.items()]
        for name, body in functions.items():
            lines += [f"{name}() {{", *body, ":", "}"]
        return "\n".join(lines) + "\n"


def step_variables(step: Step) -> Variables:
    """The workflow gives them under names of their own. Elsewhere they come from our environment."""
    return {name: os.environ.get(given_as(step.number, name), os.environ.get(name)) for name in step.given}


def given_as(number: int, name: str) -> str:
    return f"CI_STEP_{number}_{name}"


def overlay(env: Mapping[str, str], changes: Variables) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


def _can_be_set(name: str) -> bool:
    """Other names still reach programs, through the environment that bash starts with."""
    return name.isascii() and name.isidentifier() and name not in _READ_ONLY


def _exports(variables: Variables) -> list[str]:
    usable = {name: value for name, value in variables.items() if _can_be_set(name)}
    return [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}" for name, value in usable.items()
    ]
