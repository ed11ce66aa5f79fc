"""Keep a job's files beside its record."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable

from .globs import is_literal, within

# What upload-artifact refuses in a path, and bytes that are not UTF-8, by which it cannot open a file.
_REFUSED = re.compile('[":<>|*?\r\n\udc80-\udcff]')


def keep(root: str, patterns: list[str], folder: str, say: Callable[[str], None]) -> list[str]:
    """Copy what the globs name into the job's folder; returns all that is kept there, benchmark pages too."""
    names: dict[str, None] = {}
    for pattern in patterns:
        found = _files(root, pattern)
        if not found:
            say(f"No file to keep for the artifact {pattern}")
        names.update(dict.fromkeys(found))
    kept = [name for name in sorted(os.listdir(folder)) if name.endswith(".html")]
    taken: set[str] = set()
    for name in names:
        copy = "artifacts/" + _claim(name, taken)
        try:
            os.makedirs(os.path.dirname(os.path.join(folder, copy)), exist_ok=True)
            shutil.copy(os.path.join(root, name), os.path.join(folder, copy))
            kept.append(copy)
        except OSError as error:
            say(f"Could not keep {copy}: {error.strerror}")
    return kept


def rename_refused(folder: str) -> None:
    """Rename what would fail the upload of a job's folder: `a:b` becomes `a%3Ab`."""
    for parent, folders, files in os.walk(folder, topdown=False):
        taken = {*folders, *files}
        for name in sorted(filter(_REFUSED.search, taken)):
            os.rename(os.path.join(parent, name), os.path.join(parent, _claim(name, taken)))


def _files(root: str, pattern: str) -> list[str]:
    if is_literal(pattern) and os.path.isdir(os.path.join(root, pattern)):
        pattern += "/**"  # which enters a link too
    names = [name for name in within(root, pattern) if not name.startswith("../")]
    return [name for name in names if _may_be_kept(root, os.path.join(root, name))]


def _may_be_kept(root: str, path: str) -> bool:
    """A link could lead to a file of the host's, and artifacts are often public."""
    return os.path.isfile(path) and (not os.path.islink(path) or os.path.realpath(path).startswith(root + "/"))


def _claim(name: str, taken: set[str]) -> str:
    """A form of the name that the upload accepts and no other file has."""
    accepted = _REFUSED.sub(lambda hit: f"%{os.fsencode(hit[0])[0]:02X}", name)
    while accepted in taken:
        accepted += "~"
    taken.add(accepted)
    return accepted
