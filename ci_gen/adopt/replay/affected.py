"""How many of a step's tests each past change affects."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ci_gen.adopt.replay.history import Past
from ci_gen.runtime.core.cells import Cell, fill_in
from ci_gen.runtime.core.console import count
from ci_gen.runtime.core.saved_plan import Brief
from ci_gen.runtime.job.affected import cmake, find
from ci_gen.runtime.job.affected.cmake.graph import Graph
from ci_gen.runtime.job.affected.find import Affected
from ci_gen.runtime.job.definition import TestSource
from ci_gen.runtime.select.plan import Job, Plan
from ci_gen.spec.model import Step
from ci_gen.vcs.clone import borrowing_clone
from ci_gen.vcs.repository import GitError, open_repository, prefix

_WITHOUT_LFS = {"GIT_LFS_SKIP_SMUDGE": "1"}


@dataclass(frozen=True)
class Share:
    """Test files for pytest, and tests for CTest."""

    due: int
    total: int
    obstacle: str = ""  # why all tests ran, or why most would have run for any change


class Shares:
    """pytest's tests are read from each change's own commit. For CTest's, the checkout's build stands for all."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch
        self._prefix: str | None = None  # of the project in the scratch clone, once that is made
        self._commit = ""
        self._graphs: dict[tuple[str, ...], Graph] = {}

    def of(self, job: Job, step: Step, change: Past, plan: Plan) -> Share | str:
        """For a step with `tests` in a pull request's job; or why it cannot be told."""
        source, directory = step.tests, fill_in(step.working_directory, job.cell)
        brief = Brief(change.base or "", tuple(plan.changed), tuple(plan.ignored))
        if not source or source.kind == "list":
            return "its `list` chooses, once the job runs"
        if source.kind == "ctest":
            found = self._with_ctest(source, directory, job.cell, brief)
        elif change.commit:
            found = self._with_pytest(source, directory, job.cell, change.commit, brief)
        else:
            return "a file of changes names no commits to read"
        if not found.known:
            return found.reach.everything
        is_narrowed = job.suite.id in plan.brief().narrowed
        due = found.due if is_narrowed and found.due is not None else found.known
        return Share(len(due), len(found.known), _obstacle(found))

    def _with_ctest(self, source: TestSource, directory: str, cell: Cell, brief: Brief) -> Affected:
        words = find.plain_words(source.arguments, str(self._root / directory), cell)
        if words is None:
            return find.everything(find.UNTOLD)
        key = directory, *words
        if key not in self._graphs:
            self._graphs[key] = cmake.load(self._root, directory, words, find.run_here)
        graph = self._graphs[key]
        if not graph.tests:
            return find.everything("ctest lists no test; build the project in this checkout first")
        return Affected(graph.reach(find.counted(brief)), graph.tests)

    def _with_pytest(self, source: TestSource, directory: str, cell: Cell, commit: str, brief: Brief) -> Affected:
        try:
            root = self._check_out(commit)
        except GitError as error:
            return find.everything(str(error))
        words = find.plain_words(source.arguments, str(root / directory), cell)
        if words is None:
            return find.everything(find.UNTOLD)
        return find.find("pytest", str(root), directory, words, brief, find.run_here, str(self._scratch / "parsed"))

    def _check_out(self, commit: str) -> Path:
        """One clone goes through all the commits, so each costs only what it changed."""
        clone = self._scratch / "clone"
        if self._prefix is None:
            with open_repository(self._root) as source, borrowing_clone(source, clone, commit):
                self._prefix = prefix(source, self._root)
        if commit != self._commit:
            with open_repository(clone) as repo:
                repo.git.read_tree(commit, u=True, reset=True, no_recurse_submodules=True, env=_WITHOUT_LFS)
            self._commit = commit
        return clone / self._prefix


def _obstacle(found: Affected) -> str:
    """Without line numbers, which move from change to change."""
    why = found.reach.everything
    if len(found.reach.always) > len(found.known) / 2:
        why = Counter(found.reach.always.values()).most_common(1)[0][0]
    return re.sub(r"(?<=\.py):\d+", "", why)


def obstacles(step: str, counted: Iterable[Share | str]) -> Iterator[str]:
    """A note on what most often kept a step from being narrowed."""
    found = Counter(share.obstacle for share in counted if isinstance(share, Share) and share.obstacle)
    if found:
        commonest = "; ".join(f"{why} ({times})" for why, times in found.most_common(3))
        yield f"{step}: {count(found.total(), 'change')} could not be narrowed. Most often: {commonest}."


@contextmanager
def shares_in(root: Path) -> Iterator[Shares]:
    with TemporaryDirectory(prefix="ci-replay-") as scratch:
        yield Shares(root, Path(scratch).resolve())
