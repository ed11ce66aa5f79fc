"""Names for the cells of a matrix."""

import json
import re
from collections.abc import Mapping, Sequence

Cell = Mapping[str, object]  # axis -> text, or for GitHub's object values, more keys
Condition = Mapping[str, Sequence[str]]  # by axis, the values that it allows

SHARD = "shard"  # in a job's id and in a workflow's matrix, it stands beside the axes
BUILD = "-build"  # ends the name of the job that builds for a split suite
MATRIX_VALUE = re.compile(r"\$\{\{\s*matrix\.([\w.-]+)\s*\}\}")


def flatten(cell: Cell, prefix: str = "") -> dict[str, str]:
    """`{node: {version: 14}}` becomes `{"node.version": "14"}`."""
    flat = {}
    for key, value in cell.items():
        if isinstance(value, str):
            flat[prefix + key] = value
        elif isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = json.dumps(value)
    return flat


def meets(cell: Cell, conditions: Sequence[Condition]) -> bool:
    """Does the cell meet any of the conditions?"""
    flat = flatten(cell)
    return any(all(axis in flat and flat[axis] in values for axis, values in condition.items()) for condition in conditions)


def arguments(cell: Cell) -> list[str]:
    return [f"{axis}={value}" for axis, value in flatten(cell).items()]


def fill_in(text: str, cell: Cell) -> str:
    """With the cell's values in place of `${{ matrix.NAME }}`."""
    values = flatten(cell)
    return MATRIX_VALUE.sub(lambda found: values.get(found[1], ""), text)


def with_shard(cell: Cell, shard: int) -> Cell:
    """Shards count from 1; 0 is none."""
    return {**cell, SHARD: str(shard)} if shard else cell


def shard_numbers(shards: int) -> range:
    return range(1, shards + 1) if shards > 1 else range(1)


def job_id(suite: str, cell: Cell) -> str:
    return f"{suite}:{','.join(arguments(cell))}" if cell else suite


def job_folder(job: str) -> str:
    """A name for a job's folder or artifact that is safe for file systems, make and GitHub."""
    from zlib import crc32

    words = re.sub(r"[^A-Za-z0-9_.]+", "-", re.sub(r"[:,][^=,]*=", "-", job)).strip("-.")
    return f"{words[:80]}-{crc32(job.encode()):08x}"


def variable(axis: str) -> str:
    return "MATRIX_" + re.sub(r"[^A-Z0-9]", "_", axis.upper())


def output_variable(step: str, name: str) -> str:
    """Where a script finds `steps.STEP.outputs.NAME`."""
    return re.sub(r"[^A-Z0-9]", "_", f"CI_OUTPUT_{step}__{name}".upper())
