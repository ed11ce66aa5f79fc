"""A GitHub job's matrix: the cells that the plan names or, without a plan, all of them."""

import json

from ci_gen.generate.emit import Inline, as_text
from ci_gen.generate.expressions import literal, texts_in
from ci_gen.generate.unit import Unit
from ci_gen.runtime.core.cells import SHARD, shard_numbers, with_shard
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

MAX_LITERAL = 20_000  # characters; GitHub takes 21,000 in an expression


def written_out(unit: Unit) -> Data | None:
    """All of its cells. A whole GitHub job's keep YAML's types."""
    if not unit.has_matrix:
        return None
    matrix = unit.suite.matrix
    shards = shard_numbers(unit.shards)
    if len(unit.cells) == len(matrix.cells) and (matrix.axes or not matrix.cells[0]):
        axes = matrix.axes | ({SHARD: [str(shard) for shard in shards]} if unit.shards > 1 else {})
        return {axis: values if unit.stage.native else as_text(values) for axis, values in axes.items()}
    cells = [Inline(with_shard(matrix.cells[number], shard)) for number in unit.cells for shard in shards]
    return {"include": cells if unit.stage.native else as_text(cells)}


def from_plan(unit: Unit, planned: str) -> str | Data | None:
    """`planned` is the expression for its part of the plan."""
    if not unit.has_matrix or _only_github_knows(unit):
        return written_out(unit)
    return f"${{{{ {planned} }}}}"


def from_input(unit: Unit) -> str | Data | None:
    """For a workflow that is called with a plan, or started by hand without one."""
    planned = f"fromJSON(inputs.plan).{unit.name}"
    if not can_start_by_hand(unit):
        return from_plan(unit, planned)
    return from_plan(unit, f"inputs.plan && {planned} || fromJSON({_literal(unit)})")


def can_start_by_hand(unit: Unit) -> bool:
    return len(_literal(unit)) <= MAX_LITERAL


def _literal(unit: Unit) -> str:
    return literal(json.dumps(typed(written_out(unit)), separators=(",", ":"), ensure_ascii=False))


def _only_github_knows(unit: Unit) -> bool:
    return not unit.shared and any("${{" in text for text in texts_in(unit.suite.matrix.cells))
