"""A workflow's job as a suite."""

import json
import re
from typing import Any

from ci_gen.adopt.importer.context import condition, moved
from ci_gen.adopt.importer.github import combinations
from ci_gen.adopt.importer.originals import Workflow
from ci_gen.adopt.importer.scripts import NotAScript, Scripter
from ci_gen.adopt.importer.sharing import lock
from ci_gen.generate.emit import Inline
from ci_gen.generate.layout import MAX_MATRIX
from ci_gen.generate.workflows import READ_ONLY
from ci_gen.runtime.core.cells import Cell
from ci_gen.spec import matrix as matrices
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data
from ci_gen.spec.schema import MAX_MINUTES
from ci_gen.spec.stages import DEFAULT_MINUTES

GITHUB_MINUTES = 360


class Hosts(dict[str, list[str]]):
    """Labels by host. Labels that differ only in order or case are one host."""

    def named(self, labels: list[str]) -> str:
        wanted = {label.lower() for label in labels}
        for name, known in self.items():
            if {label.lower() for label in known} == wanted:
                return name
        telling = [label for label in labels if label.lower() != "self-hosted"] or labels
        name = re.sub(r"[^\w.-]+", "-", "-".join(telling))
        while name in self:
            name = "-".join([name, "self-hosted" if len(telling) < len(labels) else "any"])
        self[name] = labels
        return name


def standing_alone(workflow: Workflow, job_id: str, artifact_prefix: str) -> Data:
    """The job with all that it took from its workflow."""
    job, outer = workflow.jobs[job_id], workflow.data
    inherited = {key: outer[key] for key in ("permissions", "cache-mode") if key in outer}
    if "uses" not in job:
        if env := outer.get("env", {}) | job.get("env", {}):
            job["env"] = env
        if run := given(outer.get("defaults", {}).get("run")) | given(job.get("defaults", {}).get("run")):
            job["defaults"] = {"run": run}
    if not _has_condition(job):
        job.pop("if", None)
        if any(_has_condition(workflow.jobs[name]) for name in _upstream(workflow, job_id)):
            job["if"] = "success()"  # a job is skipped with those that it waits for; a suite is not, unless it says so
    return moved(inherited | lock(workflow) | job, workflow.title, job_id, artifact_prefix)


def _has_condition(job: Data) -> bool:
    return "if" in job and condition(job["if"]) is not None


def _upstream(workflow: Workflow, job_id: str) -> list[str]:
    jobs, found = workflow.jobs, [job_id]
    for name in found:
        found += [need for need in listed(jobs[name].get("needs")) if need in jobs and need not in found]
    return found[1:]


def to_suite(job: Data, written: Any, hosts: Hosts, scripter: Scripter) -> tuple[Data, str | None]:
    """The suite, and why it is not a script if it is not. `written` is the job's matrix as it was read."""
    github = dict(job)
    suite: Data = {}
    labels = listed(github.get("runs-on"))
    if labels and all(isinstance(typed(label), str) and "${{" not in label for label in labels):
        suite["host"] = hosts.named([str(label) for label in labels])
        del github["runs-on"]
    if needs := listed(github.pop("needs", None)):
        suite["needs"] = needs if needs[1:] else needs[0]
    if "uses" not in github:
        written_minutes = str(github.get("timeout-minutes", GITHUB_MINUTES))
        if re.fullmatch("[0-9]{1,9}", written_minutes) and 0 < (minutes := int(written_minutes)) <= MAX_MINUTES:
            github.pop("timeout-minutes", None)
            suite |= {"timeout-minutes": minutes} if minutes != DEFAULT_MINUTES else {}
    if typed(github.get("permissions")) == READ_ONLY:
        del github["permissions"]
    strategy = given(github.pop("strategy", None))
    cells = _cells(written)
    if written is not None and cells:
        suite["matrix"] = {axis: _compact(values) for axis, values in strategy.pop("matrix").items()}
        # GitHub stops the other cells when one fails, unless told not to. A suite is the other way round.
        if typed(strategy.setdefault("fail-fast", True)) is False or len(cells) == 1:
            del strategy["fail-fast"]
    if strategy:
        github["strategy"] = strategy
    try:
        steps, env = scripter.script(github, labels if "host" in suite else [], cells)
    except NotAScript as why:
        return suite | {"github": github}, str(why)
    github = {key: value for key, value in github.items() if key not in ("steps", "env", "defaults")}
    return suite | {key: value for key, value in (("env", env), ("github", github), ("steps", steps)) if value}, None


def _cells(matrix: Any) -> tuple[Cell, ...]:
    """The cells, or none if only GitHub can work them out."""
    if matrix is None:
        return ({},)
    if not isinstance(matrix, dict) or not all(isinstance(values, list) for values in matrix.values()):
        return ()
    rules = [*matrix.get("include", ()), *matrix.get("exclude", ())]
    if "${{" in json.dumps(matrix) or not matrix or not all(isinstance(rule, dict) and rule for rule in rules):
        return ()
    expanded = matrices.expand(matrix, Problems())
    if not expanded or len(expanded.cells) > MAX_MATRIX:
        return ()
    # A suite runs equal cells once and compares values as text; GitHub does neither.
    return expanded.cells if [typed(cell) for cell in expanded.cells] == combinations(typed(matrix)) else ()


def _compact(values: list[Any]) -> list[Any]:
    """Short `include` entries on a line each."""
    short = all(isinstance(value, dict) and re.fullmatch(r"[^\\]{,100}", json.dumps(value)) for value in values)
    return [Inline(value) for value in values] if short else values
