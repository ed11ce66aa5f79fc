"""The folders that a `for-each` stands for."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence, Set
from fnmatch import fnmatchcase

from ..core.git import SUBMODULE, Git, Unknown


def find_folders(root: str, globs: Sequence[str], known: Set[str] = frozenset()) -> list[str]:
    """Those with a file for git to track, even outside a sparse checkout.

    Git is not asked if the disk shows just the `known` ones.
    """

    def on_disk(pattern: str) -> set[str]:
        return {os.path.relpath(hit, root) for hit in glob.glob(os.path.join(glob.escape(root), pattern, ""))}

    present = _apply(globs, on_disk)
    if known and present == known:
        return sorted(present)
    try:
        entries = Git(root).names("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
    except Unknown:
        entries = []
    if not entries:  # there is no repository, or it ignores the project
        return sorted(present)
    paths = [entry[2:] if entry[0] == "?" else entry.partition("\t")[2] for entry in entries]
    depths = {folder.count("/") + 1 for folder in present}
    tracked = {"/".join(path.split("/")[:depth]) for depth in depths for path in paths}
    left_out = {  # a submodule is a folder itself, and a link may stand for one
        path if entry.startswith(SUBMODULE, 2) or path in known else path.rpartition("/")[0]
        for entry, path in zip(entries, paths)
        if entry[0] == "S"
    }
    return sorted(present & (tracked | known) | _apply(globs, lambda pattern: _matching(left_out, pattern)))


def _apply(globs: Sequence[str], find: Callable[[str], set[str]]) -> set[str]:
    found: set[str] = set()
    for pattern in globs:
        folders = find(os.path.normpath(pattern.lstrip("!").strip("/").removesuffix("/**")))
        found = found - folders if pattern.startswith("!") else found | folders
    return found


def _matching(folders: set[str], pattern: str) -> set[str]:
    """Those of the folders, and of their parents, that `glob` would find."""

    def fits(name: str, part: str) -> bool:
        return fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))

    parts = pattern.split("/")
    starts = (folder.split("/")[: len(parts)] for folder in folders if folder)
    return {"/".join(names) for names in starts if len(names) == len(parts) and all(map(fits, names, parts))}
