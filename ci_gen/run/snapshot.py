"""The one copy of the project that a run's jobs start from. It is made only once something needs it."""

from pathlib import Path

from ci_gen.run import tree
from ci_gen.run.workspace import Workspace


class Snapshot:
    def __init__(self, root: Path, space: Workspace, head: str | None) -> None:
        """`head` is the commit to test, if not the work tree."""
        self.root, self.head, self._space = root, head, space
        self.for_one_job = False  # which may then have the copy itself
        self._project: Path | None = None

    def project(self) -> Path:
        """The project's root in the copy."""
        if self._project is None:
            self._project = tree.snapshot(self.root, self._space.snapshot, self.head, self._space.results)
        return self._project

    def prefix(self) -> Path:
        return self.project().relative_to(self._space.snapshot)

    def hand_out(self, target: Path) -> list[str]:
        """The command that gives a job its tree."""
        if self.for_one_job:
            return ["mv", "--", str(self._space.snapshot), str(target)]
        return tree.copy_command(self._space.snapshot, target)
