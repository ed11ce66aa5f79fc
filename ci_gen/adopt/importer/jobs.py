"""A workflow's job as a suite."""

import json
import re
from typing import Any

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.callee import with_defaults
from ci_gen.adopt.importer.context import condition, expressions, moved, upstream
from ci_gen.adopt.importer.evaluate import spelled
from ci_gen.adopt.importer.github import combinations, is_plain
from ci_gen.adopt.importer.originals import Workflow
from ci_gen.adopt.importer.scripts import NotAScript, Scripter
from ci_gen.adopt.importer.sharing import lock
from ci_gen.generate.emit import Inline, dump
from ci_gen.generate.expressions import texts_in
from ci_gen.generate.layout import MAX_MATRIX
from ci_gen.generate.workflows import READ_ONLY
from ci_gen.runtime.core.cells import Cell
from ci_gen.spec import matrix as matrices
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import given, listed, parse, typed
from ci_gen.spec.model import Data
from ci_gen.spec.schema import MAX_MINUTES
from ci_gen.spec.stages import DEFAULT_MINUTES

GITHUB_MINUTES = 360
_TYPED_KEYS = ("if", "timeout-minutes", "continue-on-error")


class Hosts(dict[str, Data]):
    """By name. Labels that differ only in order or case are one host."""

    def named(self, labels: list[str], hold: str) -> str:
        wanted = {label.lower() for label in labels}
        for name, known in self.items():
            if {label.lower() for label in known["labels"]} == wanted and known.get("hold", "") == hold:
                return name
        telling = [label for label in labels if label.lower() != "self-hosted"] or labels
        name = re.sub(r"[^\w.-]+", "-", "-".join([*telling, "held"] if hold else telling))
        while name in self:
            name = "-".join([name, "self-hosted" if len(telling) < len(labels) else "any"])
        self[name] = Inline(labels=labels, hold=hold) if hold else Inline(labels=labels)
        return name


def standing_alone(workflow: Workflow, job_id: str, artifact_prefix: str) -> Data:
    """The job with all that it took from its workflow."""
    job, outer = workflow.jobs[job_id], workflow.data
    inherited = {key: outer[key] for key in ("permissions", "cache-mode") if key in outer}
    job = with_defaults(job, outer)
    if not _has_condition(job):
        job.pop("if", None)
        if any(_has_condition(workflow.jobs[name]) for name in upstream(workflow.jobs, job_id)):
            job["if"] = "success()"  # a job is skipped with those that it waits for; a suite is not, unless it says so
    return moved(inherited | lock(workflow) | job, workflow.title, job_id, artifact_prefix)


def _has_condition(job: Data) -> bool:
    return "if" in job and condition(job["if"]) is not None


def fixed_labels(job: Data) -> list[str]:
    """None if an expression or a group chooses the runner."""
    labels = listed(job.get("runs-on"))
    is_fixed = all(isinstance(typed(label), str) and "${{" not in label for label in labels)
    return [str(label) for label in labels] if is_fixed else []


def to_suite(job: Data, host: str, scripter: Scripter) -> tuple[Data, str | None]:
    """The suite, and why it is not a script if it is not."""
    github = dict(job)
    suite: Data = {}
    if host:
        suite["host"] = host
        del github["runs-on"]
    if needs := listed(github.pop("needs", None)):
        suite["needs"] = needs if needs[1:] else needs[0]
    if "uses" not in github:
        written_minutes = re.sub(r"^\$\{\{ *(\d+) *\}\}$", r"\1", str(github.get("timeout-minutes", GITHUB_MINUTES)))
        if re.fullmatch("[0-9]{1,9}", written_minutes) and 0 < (minutes := int(written_minutes)) <= MAX_MINUTES:
            github.pop("timeout-minutes", None)
            suite |= {"timeout-minutes": minutes} if minutes != DEFAULT_MINUTES else {}
    if typed(github.get("permissions")) == READ_ONLY:
        del github["permissions"]
    strategy = given(github.pop("strategy", None))
    cells = cells_of(job)
    labels = runners.labels(job, cells)
    planned, rest = _with_matrix(strategy, cells)
    try:
        script = scripter.script(github | rest, labels, cells) if _keep_their_text(cells) else None
        if script is None or _reads_types(script, cells):
            script = scripter.script(github | ({"strategy": strategy} if strategy else {}), labels, ())
        else:
            suite |= planned
    except NotAScript as why:
        return suite | planned | {"github": github | rest}, str(why)
    if "timeout-minutes" in github:  # the workflow's own limit is the one that counts
        suite["timeout-minutes"] = MAX_MINUTES
    return suite | {key: value for key, value in script.items() if value != {}}, None


def _with_matrix(strategy: Data, cells: tuple[Cell, ...]) -> tuple[Data, Data]:
    """The suite's `matrix`, if it can hold the cells, and the `strategy` that is then left for GitHub."""
    suite, rest = {}, dict(strategy)
    if "matrix" in rest and cells:
        suite["matrix"] = {axis: _compact(values) for axis, values in rest.pop("matrix").items()}
        # GitHub stops the other cells when one fails, unless told not to. A suite is the other way round.
        if typed(rest.setdefault("fail-fast", True)) is False or len(cells) == 1:
            del rest["fail-fast"]
    return suite, {"strategy": rest} if rest else {}


def _keep_their_text(cells: tuple[Cell, ...]) -> bool:
    return bool(cells) and all(spelled(typed(text)) == text and typed(text) is not None for text in texts_in(cells))


def _reads_types(script: Data, cells: tuple[Cell, ...]) -> bool:
    """A script's matrix holds only text. Would an expression miss a number or a flag?"""
    axes = {axis for cell in cells for axis, value in cell.items() if typed(value) != value}
    strict = [level.get(key) for level in (script["github"], *script["steps"]) for key in _TYPED_KEYS]
    tests = [inner for inner in expressions(script) if not re.fullmatch(r"\s*matrix\.[\w.-]+\s*", inner)]
    text = " ".join([*tests, *map(str, filter(None, strict))])
    return any(re.search(rf"\bmatrix(\.{re.escape(axis)}\b|\s*[\[)])", text) for axis in axes)


def cells_of(job: Data) -> tuple[Cell, ...]:
    """The cells, or none if only GitHub can work them out."""
    matrix = given(job.get("strategy")).get("matrix")
    if matrix is None:
        return ({},)
    if not is_plain(matrix) or "${{" in json.dumps(matrix):
        return ()
    expanded = matrices.expand(parse(dump(matrix), ""), Problems())  # read again, so that each value has a place
    if not expanded or len(expanded.cells) > MAX_MATRIX:
        return ()
    # A suite runs equal cells once and compares values as text; GitHub does neither.
    return expanded.cells if [typed(cell) for cell in expanded.cells] == combinations(typed(matrix)) else ()


def _compact(values: list[Any]) -> list[Any]:
    """Short `include` entries on a line each."""
    short = all(isinstance(value, dict) and re.fullmatch(r"[^\\]{,100}", json.dumps(value)) for value in values)
    return [Inline(value) for value in values] if short else values
