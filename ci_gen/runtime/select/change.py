"""A change, and how to read one from commits or from the work tree."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Optional

from ..core.console import UserError
from ..core.git import Git, Unknown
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


def from_git(root: str, default_branch: str, base: Optional[str], head: Optional[str]) -> Change:
    """What a pull request from `head` into `base` would hold. With no `head`, uncommitted work counts too."""
    git = Git(root)
    try:
        tip = git.commit(head or "HEAD")
    except Unknown as error:
        raise UserError(f"{error}; without git, name the change with --files or --all") from None
    try:
        candidates = [base] if base else [f"origin/{default_branch}", default_branch]
        for name in candidates:
            start = git.commit(name)
            if start:
                break
        for option, ref, commit in (("--base", base, start), ("--head", head, tip)):
            if ref and not commit:
                raise UserError(f"{option} {ref}: no such commit; check the name, or fetch it")
        if not tip:
            raise Unknown("the repository has no commit yet")
        if not start:
            raise Unknown(f"there is no branch {default_branch} to compare with (set `default-branch`, or use --base)")
        bases = git.merge_bases(tip, start)
        if not bases:
            raise Unknown(f"no common history with {name} is at hand (in a shallow clone, run `git fetch --unshallow`)")
        prefix = git.prefix()
        if prefix and not git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", SPECS):
            raise Unknown("its repository ignores the project, so git cannot tell what changed")
        source = f"{head or 'your work'} since {name}"
        return between(git, [(commit, tip) for commit in bases], prefix, source, [] if head else git.uncommitted())
    except Unknown as error:
        return Change(everything=str(error), unknown=True)
