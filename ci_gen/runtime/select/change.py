"""A change, and how to read one from commits or from the work tree."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Optional

from ..core.git import Git
from ..core.manifest import HOME, MANIFEST, SPECS, Damaged
from .manifest import Manifest, parse
from .match import under


class Change(NamedTuple):
    paths: Sequence[str] = ()  # from the project root; a submodule or a folder ends in a slash
    source: str = ""  # where the paths come from, in words
    everything: Optional[str] = None  # why every suite must run
    base: Optional[str] = None  # the commit that it starts from
    before: Optional[Manifest] = None  # the manifest there, if the change touches the CI's own files
    unknown: bool = False  # there is a change, but it could not be read: any suite may have been edited


def between(git: Git, pairs: list[tuple[str, str]], prefix: str, source: str, more: Sequence[str] = ()) -> Change:
    """What differs in any of the (base, head) pairs, plus `more`, within the project's folder."""
    paths = [*more]
    for pair in pairs:
        paths += git.diff(*pair)
    if prefix:
        paths = [path[len(prefix) :] for path in paths if path.startswith(prefix) and path != prefix]
    base, before = pairs[0][0], None
    if len({base for base, _ in pairs}) == 1 and touches_ci(paths):
        with contextlib.suppress(Damaged):
            before = parse(git.run("cat-file", "blob", f"{base}:{prefix}{MANIFEST}", fine=(0, 128)))
    return Change(paths, source, None, base, before)


def touches_ci(paths: Sequence[str]) -> bool:
    return bool(under(sorted(paths), SPECS, HOME))
