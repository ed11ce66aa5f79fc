"""The affected tests of one step, for a job and for the preview alike."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple, Optional

from ...core.cells import Cell, flatten, variable
from ...core.git import Git, Unknown
from ...core.saved_plan import Brief
from . import Reach

Run = Callable[[Sequence[str], str], Optional[bytes]]  # a tool's standard output in a folder; None if it fails
UNTOLD = "its arguments or its folder are known only once the job runs"


class Affected(NamedTuple):
    reach: Reach
    known: Sequence[str] = ()  # all the tests that the analysis has judged

    @property
    def due(self) -> list[str] | None:
        """None for all."""
        return None if self.reach.everything else sorted({*self.reach.chains, *self.reach.always})


def everything(why: str) -> Affected:
    return Affected(Reach(everything=why))


def counted(brief: Brief) -> list[str]:
    """The changed files, less the ignored ones."""
    return sorted(set(brief.changed or ()) - set(brief.ignored))


def find(
    kind: str, root: str, directory: str, arguments: Sequence[str], brief: Brief, run: Run, parsed: str
) -> Affected:
    """`kind` is pytest or ctest, which runs in `directory` with these arguments. `parsed` is a folder for a cache."""
    changed = counted(brief)
    if kind == "ctest":
        from . import cmake

        graph = cmake.load(root, directory, arguments, run)
        return Affected(graph.reach(changed), graph.tests) if graph.tests else everything("ctest lists no test")
    from . import python

    files = python.test_files(root, directory, arguments)
    if files is None:
        return everything("which files pytest collects cannot be told without running it")
    try:
        before = _at_base(root, brief.base, [path for path in changed if path.endswith(".py")])
    except Unknown as error:
        return everything(f"the changed files cannot be read as they were: {error}")
    return Affected(python.reach(root, changed, files, before.get, parsed, arguments), files)


def plain_words(arguments: str, folder: str, cell: Cell) -> list[str] | None:
    """The words, with globs and the cell's values expanded; None if only the step's own shell can tell."""
    known = {variable(axis): value for axis, value in flatten(cell).items()}
    rest = re.sub(r"\$(?:(\w+)|\{(\w+)-?\})", lambda use: "" if (use[1] or use[2]) in known else use[0], arguments)
    unquoted = re.sub(r"'[^']*'|\"[^\"$`\\]*\"", "", rest.strip())
    if re.search(r"[$`;&|<>()\n]", unquoted) or not os.path.isdir(folder):
        return None
    values = [f"{name}={value}" for name, value in known.items()]
    return words_in(run_here(["env", *values, "bash", "-c", listing_of(arguments)], folder))


def listing_of(arguments: str) -> str:
    """Commands that print shell words, for `words_in`."""
    return f"for ci_word in {arguments.strip()}\ndo printf '%s\\0' \"$ci_word\"; done"


def words_in(output: bytes | None) -> list[str] | None:
    return None if output is None else os.fsdecode(output).split("\0")[:-1]


def run_here(argv: Sequence[str], folder: str) -> bytes | None:
    try:
        return subprocess.check_output(argv, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None


def _at_base(root: str, base: str, paths: list[str]) -> dict[str, bytes]:
    """Those of the files that the base has. With no base, as for `--files`, each counts as wholly new."""
    if not base or not paths:
        return {}
    git = Git(root)
    prefix = git.prefix()
    present = git.names("ls-tree", "-r", "-z", "--name-only", "--full-tree", base, "--", *(prefix + p for p in paths))
    return {path[len(prefix) :]: git.run("cat-file", "blob", f"{base}:{path}") for path in present}
