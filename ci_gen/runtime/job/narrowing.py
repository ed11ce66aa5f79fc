"""Which of a job's tests the change affects, and so whether the job needs its GPUs at all."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..core.cells import Cell
from ..core.console import count
from ..core.saved_plan import Brief
from .affected import find
from .affected.find import Affected
from .definition import Step, TestSource

if TYPE_CHECKING:
    from .tests_step import StepShell


class Narrowing:
    """For a job that may run only the affected tests."""

    def __init__(self, root: str, brief: Brief, steps: Sequence[Step], in_container: bool, scratch: str) -> None:
        """`steps` are those that run, and at least one of them is narrowed."""
        self._root, self._brief, self._steps, self._in_container = root, brief, steps, in_container
        self._cache = os.path.join(scratch, "affected")  # the job's own: one pull request must not answer for another

    def steps_without_gpus(self, cell: Cell) -> set[int]:
        """Those that may start before the lease. One with `tests` still takes that, if it finds some to be due."""
        narrowed = [step for step in self._steps if step.tests and step.tests.affected]
        foreseen = [self._foresee(step, cell) for step in narrowed]
        # Other steps that judge something may need the GPUs, and so may those after the tests, unless they clean up.
        others = (step for step in self._steps if step not in narrowed)
        preparing = [step for step in others if not _judges(step) and (step.number < narrowed[0].number or step.always)]
        idle = {step.number for step in [*narrowed, *preparing]}
        if any(found and found.due != [] for found in foreseen):
            return set()
        if self._in_container and (None in foreseen or len(idle) < len(self._steps)):
            return set()  # a container cannot be given GPUs once it has started
        return idle

    def _foresee(self, step: Step, cell: Cell) -> Affected | None:
        """Only pytest's can be told before the build, and without the step's shell."""
        if not step.tests or step.tests.kind != "pytest":
            return None
        words = find.plain_words(step.tests.arguments, os.path.join(self._root, step.working_directory), cell)
        if words is None:
            return None
        return find.find("pytest", self._root, step.working_directory, words, self._brief, find.run_here, self._cache)

    def affected(self, source: TestSource, shell: StepShell) -> Affected:
        words = find.words_in(shell.output_of(shell.script(find.listing_of(source.arguments)), shell.cwd))
        if words is None:
            return find.everything("its arguments cannot be read")
        directory = os.path.relpath(shell.cwd, self._root)
        return find.find(source.kind, self._root, directory, words, self._brief, shell.output_of, self._cache)


def _judges(step: Step) -> bool:
    return bool(step.results or step.active or step.sanitize or step.benchmark or step.tests)


def own_selection(source: TestSource, shell: StepShell) -> TestSource | None:
    """With `list`, the project's own commands choose. None if they succeed, and print no test."""
    listing = shell.output_of(shell.script(source.arguments), shell.cwd)
    if listing is None:
        return source  # the engine runs them again, and says what is wrong
    if not listing.strip():
        return None
    path = os.path.join(shell.scratch, "affected-tests")
    with open(path, "wb") as file:
        file.write(listing)
    return source._replace(arguments=f"printf '%s\\n' \"$(<{shlex.quote(path)})\"")


def keeper(kind: str, found: Affected) -> Callable[[list[str]], list[str]] | None:
    """Narrows the engine's listing. A test that the analysis did not judge stays."""
    if found.due is None:
        return None
    due = set(found.due)
    unaffected = {name for name in found.known if name not in due}
    if kind == "ctest":
        return lambda names: [name for name in names if name not in unaffected]
    # A node id starts at pytest's rootdir, which may be a folder of the project.
    dropped = {ending for path in unaffected for ending in _endings(path)}
    dropped -= {ending for path in due for ending in _endings(path)}
    return lambda ids: [name for name in ids if name.partition("::")[0] not in dropped]


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def describe(kind: str, found: Affected) -> str:
    if found.due is None:
        return f"All tests run, because {found.reach.everything}."
    total = count(len(found.known), "test file" if kind == "pytest" else "test")
    return f"The change affects {len(found.due) or 'none'} of {total}."
