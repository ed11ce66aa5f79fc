"""A unit as a GitHub job."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from ci_gen.generate.emit import Inline, as_text
from ci_gen.generate.steps import all_of, job_steps
from ci_gen.generate.unit import Unit
from ci_gen.spec.document import text
from ci_gen.spec.model import Data, Project, slug
from ci_gen.spec.schema import MAX_MINUTES

# Unlike GitHub's default, a skip holds nothing back: a shard may have no planned cell, or a suite its own condition.
NONE_FAILED = "!cancelled() && !failure()"
SPARE_MINUTES = 5  # for the checkout and the upload, so that it is the runtime that ends a job and says why
QUEUE_MINUTES = 12 * 60  # what a job may wait in a scheduler's queue
_ORDER = ("name", "needs", "if", "runs-on", "timeout-minutes", "continue-on-error", "permissions", "strategy")


def render_job(
    project: Project,
    unit: Unit,
    units: Mapping[str, tuple[Unit, ...]],
    job_id: Callable[[Unit], str],
    wanted: str | None,
    first: list[str],
) -> Data:
    """`units` are those in the same workflow, by suite. `wanted` is the expression that says whether to run, and
    holds the legs unless they are fixed. `first` are jobs that all others wait for."""
    suite = unit.suite
    github: Data = _rename_needs(suite.environment.github, unit, units, job_id)
    if suite.receives:
        # The legs whose builds passed go on, whatever became of the others.
        needs = [job_id(other) for other in units[suite.receives] if other.cells == unit.cells]
        status = f"!cancelled() && needs.{needs[0]}.result != 'skipped'"
    else:
        awaited = [units[need] for need in suite.needs if need in units]
        needs = list(dict.fromkeys(job_id(other) for shards in awaited for other in shards))
        status = NONE_FAILED if needs and not unit.conditional else ""
    name = "${{ matrix.job }}" if unit.legs == "ids" else suite.slug
    job: Data = {
        "name": name if name != job_id(unit) else None,
        "needs": first + needs,
        "if": all_of(status, wanted, github.pop("if", None)),
    }
    if "uses" not in github:
        job["runs-on"] = as_text(suite.host.labels)
        minutes = max(member.timeout_minutes for member in unit.suites)
        minutes += QUEUE_MINUTES if suite.host.scheduler else SPARE_MINUTES * suite.scripted
        job["timeout-minutes"] = min(MAX_MINUTES, math.ceil(minutes))
        job["continue-on-error"] = suite.advisory
    job = {key: value for key, value in job.items() if value} | github
    if matrix := _matrix(unit, wanted):
        job["strategy"] = {"fail-fast": False} | github.get("strategy", {}) | {"matrix": matrix}
    if not suite.native:
        if isinstance(job.get("permissions"), dict):
            job["permissions"] = {"contents": "read"} | job["permissions"]  # for the checkout
        job["steps"] = _rename_needs(list(job_steps(project, unit)), unit, units, job_id)
    return {key: job[key] for key in _ORDER if key in job} | job


def _matrix(unit: Unit, wanted: str | None) -> Data | None:
    if unit.legs != "fixed":
        return {"include": f"${{{{ {wanted} }}}}"}
    matrix = unit.suite.matrix
    written: Callable[[Any], Any] = (lambda value: value) if unit.suite.native else as_text
    if matrix.axes and len(unit.cells) == len(matrix.cells):
        return {axis: written(values) for axis, values in matrix.axes.items()}
    cells = [written(Inline(matrix.cells[number])) for number in unit.cells]
    return {"include": cells} if cells[0] else None


def _rename_needs(value: Any, unit: Unit, units: Mapping[str, tuple[Unit, ...]], job_id: Callable[[Unit], str]) -> Any:
    """A copy in which `needs.SUITE` names that suite's job in this workflow."""
    awaited = [units[need][0] for need in unit.suite.needs if need in units]
    ids = {slug(other.suite.name): job_id(other) for other in awaited if slug(other.suite.name) != job_id(other)}

    def rename(item: Any) -> Any:
        if isinstance(item, dict):
            return type(item)({key: rename(inner) for key, inner in item.items()})
        if isinstance(item, list):
            return [rename(inner) for inner in item]
        if ids and isinstance(item, str) and "needs." in item:
            return text(re.sub(r"(?<=\bneeds\.)[\w-]+", lambda name: ids.get(name[0], name[0]), item), unit.suite.at)
        return item

    return rename(value)
