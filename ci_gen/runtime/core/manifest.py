"""Where a project's files lie, and the form of its manifest.

The manifest is JSON with one sealed part a line. So unrelated changes merge, and a reader parses only what it needs.
"""

from __future__ import annotations

import json
import os
import re
from hashlib import sha256

from .codec import encode
from .console import CheckFailed, UserError

SPECS = "component_specs"
HOME = ".github/ci-gen"
MANIFEST = f"{HOME}/manifest.json"
ENTRY_WORKFLOW = ".github/workflows/ci-gen.yml"
REGENERATE = "run `ci-gen` and commit the result"
LAST_LINE = '"version": 2}'


class Damaged(CheckFailed):
    def __init__(self, state: str = "was edited or comes from another version") -> None:
        super().__init__(f"{MANIFEST} {state}; {REGENERATE}")


def find_root() -> str:
    """The nearest folder, from here upwards, that holds the specs."""
    folder = os.getcwd()
    while not os.path.isdir(os.path.join(folder, SPECS)):
        if folder == os.path.dirname(folder):
            raise UserError(f"no {SPECS}/ here or above; go to your project, or start one with `ci-gen init`")
        folder = os.path.dirname(folder)
    return folder


def digest(data: bytes) -> str:
    """A short hash that a CRLF checkout does not change."""
    return sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def digest_of(value: object) -> str:
    return digest(json.dumps(value, check_circular=False).encode())


def seal(kind: str, name: str, part: object) -> str:
    """One line of the manifest."""
    text = json.dumps(encode(part, defaults=False), separators=(",", ":"))
    return f'"{kind} {name}": ["{digest(text.encode())}", {text}],'


def unseal(manifest: bytes, kind: str, name: str | None = None) -> dict[str, object]:
    """The parts of one kind, by name; or only the one that is named."""
    if not manifest.rstrip().endswith(LAST_LINE.encode()) or b"\n=======" in manifest:
        raise Damaged
    wanted = '[^"]*' if name is None else re.escape(name)
    lines = re.findall(rf'\n"{kind} ({wanted})": \["(\w*)", (.*)\],'.encode(), manifest)
    if any(digest(text) != stamp.decode() for _, stamp, text in lines):
        raise Damaged
    parts = json.loads(b"[" + b",".join(text for _, _, text in lines) + b"]")
    return {found.decode(): part for (found, _, _), part in zip(lines, parts)}


def contents(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        raise Damaged("is missing") from None
