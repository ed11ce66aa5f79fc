"""A call with a matrix: its jobs take the matrix if they can, or else each cell gets jobs of its own."""

import json
import re
from typing import Any

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.callee import Callee, require
from ci_gen.adopt.importer.context import as_expression, folded, in_expressions, reads
from ci_gen.adopt.importer.evaluate import spelled
from ci_gen.adopt.importer.github import combinations, is_plain
from ci_gen.adopt.importer.originals import present
from ci_gen.generate.expressions import literal, texts_in
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

MAX_JOBS = 64  # past that, nobody would read the spec
MAX_SUFFIX = 40
_TIED = "its cells depend on each other: it has `max-parallel`, or lacks `fail-fast: false`"
_AXIS = r"'[^']*'|(?<![\w.-])matrix\.([\w-]+)"


def copies(name: str, caller: Data, workflow: Data) -> list[Callee]:
    """What stands for the call."""
    whole = Callee(name, caller, workflow)
    if "strategy" not in caller:
        return [whole]
    strategy = present(caller["strategy"])
    is_lenient = typed(strategy.get("fail-fast")) is False
    # In one matrix after another, a job would wait for every cell, and get the outputs of any.
    is_flat = not any(job["needs"] for job in whole.jobs.values())
    if whole.can_take_matrix and is_flat and (is_lenient or len(whole.jobs) == 1):
        return [whole]
    cells = _cells(typed(strategy.get("matrix")))
    require(cells, "its matrix, which is computed, repeats that workflow as a whole")
    require(len(cells) * len(whole.jobs) <= MAX_JOBS, f"its matrix would make more than {MAX_JOBS} suites")
    require(not reads([caller, whole.jobs], "strategy"), "it reads `strategy`")
    if len(cells) > 1:
        require(is_lenient and "max-parallel" not in strategy, _TIED)
    if whole.can_take_matrix:
        callers = [caller | {"strategy": {"matrix": {axis: [item] for axis, item in cell.items()}}} for cell in cells]
    else:
        is_chosen_later = reads([job.get("runs-on") for job in whole.jobs.values()], "needs")
        require(not (is_chosen_later and runners.unfit(list(texts_in(cells)))), "some cells may not run on Linux")
        callers = [_written_in(caller, cell) for cell in cells]
    return [Callee(name + suffix, one, workflow) for suffix, one in zip(_suffixes(cells), callers, strict=True)]


def _cells(matrix: Any) -> list[Data]:
    """None unless their number is known. A value may be an expression, if no rule compares it and it is no list."""
    if not is_plain(matrix):
        return []
    text = json.dumps(matrix)
    if "${{" in text and (matrix.keys() & {"include", "exclude"} or "fromjson" in text.lower()):
        return []
    return combinations(matrix)


def _written_in(caller: Data, cell: Data) -> Data:
    """The call without its matrix."""
    values = {axis.lower(): item for axis, item in cell.items()}

    def reference(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        item = values.get(found[1].lower())
        if isinstance(item, dict | list):
            require("${{" not in json.dumps(item), "an object in its matrix holds an expression")
            return f"fromJSON({literal(json.dumps(item))})"
        return as_expression(item) if isinstance(item, str) else json.dumps(item)

    rest = {key: value for key, value in caller.items() if key != "strategy"}
    filled: Data = folded(in_expressions(rest, lambda text: re.sub(_AXIS, reference, text)))
    require(not reads(filled, "matrix"), "it reads `matrix` as a whole")
    return filled


def _suffixes(cells: list[Data]) -> list[str]:
    """For the cells' job ids: the values that tell them apart, or else numbers."""
    suffixes = [""] * len(cells)
    for axis in dict.fromkeys(axis for cell in cells for axis in cell):
        longer = [suffix + _word(cell.get(axis)) for suffix, cell in zip(suffixes, cells, strict=True)]
        if len(set(longer)) > len(set(suffixes)):
            suffixes = longer
    if len(set(suffixes)) < len(cells) or any(len(suffix) > MAX_SUFFIX for suffix in suffixes):
        return [f"-{number}" for number in range(1, len(cells) + 1)]
    return suffixes


def _word(item: object) -> str:
    text = re.sub(r"\$\{\{.*\.", "", spelled(item))  # of an expression, its last name
    word = "_".join(re.findall(r"[a-z0-9]+", text.lower()))
    return f"-{word}" if word else ""
