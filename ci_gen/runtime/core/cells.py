"""Names for the cells of a matrix."""

from __future__ import annotations

import json
import re
from typing import Any

Cell = dict[str, Any]  # axis -> text, or for GitHub's object values, more keys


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


def meets(cell: Cell, conditions: list[dict[str, list[str]]]) -> bool:
    """Does the cell meet any of the conditions, each of which lists the values that it allows by axis?"""
    flat = flatten(cell)
    return any(all(flat.get(axis) in values for axis, values in condition.items()) for condition in conditions)


def arguments(cell: Cell) -> list[str]:
    return [f"{axis}={value}" for axis, value in flatten(cell).items()]


def job_id(suite: str, cell: Cell) -> str:
    return f"{suite}:{','.join(arguments(cell))}" if cell else suite


def job_folder(job: str) -> str:
    """A name for a job's folder or artifact that is safe for file systems, make and GitHub."""
    from zlib import crc32

    words = re.sub(r"[^A-Za-z0-9_.]+", "-", re.sub(r"[:,][^=,]*=", "-", job)).strip("-.")
    return f"{words[:80]}-{crc32(job.encode()):08x}"


def variable(axis: str) -> str:
    return "MATRIX_" + re.sub(r"[^A-Z0-9]", "_", axis.upper())
