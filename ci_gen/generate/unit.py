"""One GitHub job, with a leg for each of its cells."""

from dataclasses import dataclass

from ci_gen.spec.model import Suite


@dataclass(frozen=True, kw_only=True)
class Unit:
    name: str  # its key in the plan, and its job id in the entry workflow
    own_id: str  # its job id in its component's workflow
    suites: tuple[Suite, ...]  # several if it is shared
    cells: range
    legs: str  # `fixed` in the workflow, or from the plan: `cells`, or job `ids`

    @property
    def suite(self) -> Suite:
        return self.suites[0]

    @property
    def conditional(self) -> bool:
        """May an `if` that was passed through skip it?"""
        return "if" in self.suite.environment.github

    @property
    def reports(self) -> bool:
        """Does it tell its caller that it ran? A job that calls a workflow cannot, and an advisory one need not."""
        return "uses" not in self.suite.environment.github and not self.suite.advisory
