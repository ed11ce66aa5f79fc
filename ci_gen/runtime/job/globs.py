"""Find files by glob. Unlike the standard library's, `*` sees hidden names and `**` follows no link, so it ends."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase


def matching(folder: str, pattern: str) -> list[str]:
    """The paths that exist and match, in order."""
    paths = ["/" if pattern.startswith("/") else folder]
    for part in filter(None, pattern.split("/")):
        if part == "**":
            found = [inner for path in paths for inner in [path, *beneath(path)]]
        elif any(sign in part for sign in "*?["):
            folders = filter(os.path.isdir, paths)
            found = [
                f"{path}/{name}" for path in folders for name in sorted(os.listdir(path)) if fnmatchcase(name, part)
            ]
        else:
            found = [inner for path in paths for inner in [os.path.join(path, part)] if os.path.lexists(inner)]
        paths = list(dict.fromkeys(found))
    return [os.path.normpath(path) for path in paths]


def beneath(top: str) -> Iterator[str]:
    """All that a folder holds but git's own files, each folder before its contents."""
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        folders[:] = sorted(name for name in folders if name != ".git")
        yield from (os.path.join(folder, name) for name in folders + sorted(files))


def within(root: str, pattern: str) -> list[str]:
    """What a glob names and all beneath it, from the root, leaving out what is reached through a link."""
    paths: dict[str, None] = {}
    for path in matching(root, pattern):
        parent = os.path.dirname(path)
        if path not in paths and os.path.realpath(parent) == parent:
            paths.update(dict.fromkeys([path, *beneath(path)]))
    return [os.path.relpath(path, root) for path in paths if path != root]
