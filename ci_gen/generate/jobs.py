"""A unit as a GitHub job."""

import math
import re
from collections.abc import Callable
from typing import cast

from ci_gen.generate.emit import as_text
from ci_gen.generate.expressions import all_of, rewritten
from ci_gen.generate.layout import Units
from ci_gen.generate.steps import job_env, job_steps, name_outputs
from ci_gen.generate.unit import Unit
from ci_gen.spec.model import Data, Project, slug
from ci_gen.spec.schema import MAX_MINUTES

# Unlike GitHub's default, a skip holds nothing back: a job may have no planned cell, or a suite its own condition.
NONE_FAILED = "!cancelled() && !failure()"
SPARE_MINUTES = 5  # for the checkout and the upload, so that it is the runtime that ends a job and says why
QUEUE_MINUTES = 12 * 60  # what a job may wait in a scheduler's queue
_ORDER = ("name", "needs", "if", "runs-on", "timeout-minutes", "continue-on-error", "permissions", "strategy")


class JobWriter:
    """Writes the jobs of one workflow."""

    def __init__(self, project: Project, units: Units, job_id: Callable[[Unit], str], first: list[str]) -> None:
        """`first` are the jobs that all others wait for."""
        self.project, self.units, self.job_id, self.first = project, units, job_id, first

    def job(self, unit: Unit, wanted: str | None, matrix: str | Data | None) -> Data:
        """`wanted` is the condition on which it runs."""
        suite, stage = unit.suite, unit.stage
        github = cast(Data, self._rename_needs(name_outputs(stage.environment.github, stage), unit))
        needs, status = self._prerequisites(unit)
        name = "${{ matrix.job }}" if unit.shared else suite.slug + stage.suffix
        job: Data = {
            "name": name if name != self.job_id(unit) else None,
            "needs": self.first + needs,
            "if": all_of(status, wanted, github.pop("if", None)),
        }
        if "uses" not in github:
            job["runs-on"] = as_text(stage.host.labels)
            job["timeout-minutes"] = _minutes(unit)
            job["continue-on-error"] = suite.advisory
        job = {key: value for key, value in job.items() if value} | github
        if matrix:
            job["strategy"] = {"fail-fast": False} | github.get("strategy", {}) | {"matrix": matrix}
        if not stage.native:
            if isinstance(job.get("permissions"), dict):
                job["permissions"] = {"contents": "read"} | job["permissions"]  # for the checkout
            if env := job.get("env", {}) | job_env(stage):
                job["env"] = env
            job["steps"] = self._rename_needs(job_steps(self.project, unit), unit)
        return {key: job[key] for key in _ORDER if key in job} | job

    def _prerequisites(self, unit: Unit) -> tuple[list[str], str]:
        """The jobs that it waits for, and what their results must be."""
        suite = unit.suite
        if suite.handover and not unit.stage.builds:
            builders = (other for other in self.units[suite.id] if other.stage.builds)
            needs = [self.job_id(other) for other in builders if set(other.cells) & set(unit.cells)]
            # The cells whose builds passed go on, whatever became of the others.
            built = " || ".join(f"needs.{need}.result != 'skipped'" for need in needs)
            return needs, f"!cancelled() && ({built})" if len(needs) > 1 else f"!cancelled() && {built}"
        awaited = (other for need in suite.needs for other in self.units.get(need, ()))
        needs = list(dict.fromkeys(map(self.job_id, awaited)))
        return needs, NONE_FAILED if needs and not unit.conditional else ""

    def _rename_needs(self, value: object, unit: Unit) -> object:
        """A copy in which `needs.SUITE` names that suite's job in this workflow."""
        awaited = [self.units[need][-1] for need in unit.suite.needs if need in self.units]
        ids = {slug(other.suite.name): self.job_id(other) for other in awaited}
        return rewritten(value, lambda text: re.sub(r"(?<=\bneeds\.)[\w-]+", lambda it: ids.get(it[0], it[0]), text))


def _minutes(unit: Unit) -> int:
    minutes = unit.timeout_minutes
    if unit.stage.host.scheduler:
        minutes += QUEUE_MINUTES
    elif not unit.stage.native:
        minutes += SPARE_MINUTES
    return min(MAX_MINUTES, math.ceil(minutes))
