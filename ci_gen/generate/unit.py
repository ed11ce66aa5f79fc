"""One GitHub job, with a matrix entry for each of its cells and shards."""

import re
from dataclasses import dataclass

from ci_gen.spec.model import Stage, Suite


@dataclass(frozen=True, kw_only=True)
class Unit:
    name: str  # its key in the plan, and its job id in the entry workflow
    own_id: str  # its job id in its component's workflow
    suite: Suite
    stage: Stage
    cells: tuple[int, ...]  # the stage's, unless GitHub's limit on a matrix divides them
    timeout_minutes: float
    shared: bool = False  # it serves several components, so its matrix holds job ids

    @property
    def shards(self) -> int:
        return 1 if self.stage.builds else self.suite.shards

    @property
    def has_matrix(self) -> bool:
        return self.shared or self.shards > 1 or bool(self.suite.matrix.cells[0])

    @property
    def conditional(self) -> bool:
        """May an `if` that was passed through skip it?"""
        return "if" in self.stage.environment.github

    @property
    def follows_skips(self) -> bool:
        """Is it skipped when any job before it was? `success()` is then false, and an `if` implies it by default."""
        unquoted = re.sub(r"'[^']*'", "", str(self.stage.environment.github.get("if", "")))
        asked = set(re.findall(r"\b(success|failure|always|cancelled)\s*\(", unquoted.lower()))
        return self.conditional and (not asked or "success" in asked)
