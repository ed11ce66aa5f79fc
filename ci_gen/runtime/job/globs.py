"""Find files by glob. Unlike the standard library's, `*` sees hidden names and `**` follows no link, so it ends.

A glob does pass through a link that it spells out, as in `bazel-testlogs/**/test.xml`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase


def matching(folder: str, pattern: str) -> list[str]:
    """The paths that exist and match, in order."""
    return _expand(folder, pattern, any_link=True)


def beneath(top: str) -> Iterator[str]:
    """All that a folder holds but git's own files, each folder before its contents."""
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        folders[:] = sorted(name for name in folders if name != ".git")
        yield from (os.path.join(folder, name) for name in folders + sorted(files))


def within(root: str, pattern: str) -> list[str]:
    """What a glob names and all beneath it, from the root, but nothing behind a link that only a wildcard matched."""
    paths: dict[str, None] = {}
    for path in _expand(root, pattern, any_link=False):
        if path not in paths:
            paths.update(dict.fromkeys([path, *beneath(path)]))
    entered = set(filter(os.path.islink, {os.path.dirname(path) for path in paths}))  # their contents stand for them
    return [os.path.relpath(path, root) for path in paths if path != root and path not in entered]


def is_literal(pattern: str) -> bool:
    return not any(sign in pattern for sign in "*?[")


def _expand(folder: str, pattern: str, any_link: bool) -> list[str]:
    paths = ["/" if pattern.startswith("/") else folder]
    named = True  # whether the pattern spells out the last part of the paths
    for part in filter(None, pattern.split("/")):
        folders = [path for path in paths if os.path.isdir(path) and (named or any_link or not os.path.islink(path))]
        if part == "**":
            if named:  # with a slash at its end, a link is the folder that it leads to
                folders = [os.path.join(path, "") for path in folders]
            found = [inner for path in folders for inner in [path, *beneath(path)]]
        elif is_literal(part):
            found = list(filter(os.path.lexists, (os.path.join(path, part) for path in folders)))
        else:
            found = [os.path.join(path, name) for path in folders for name in _names(path) if fnmatchcase(name, part)]
        paths, named = list(dict.fromkeys(found)), is_literal(part)
    return [os.path.normpath(path) for path in paths]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:  # as os.walk does
        return []
