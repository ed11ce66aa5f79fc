"""Read a change from the file names or the revisions that the user gives."""

from __future__ import annotations

import codecs
import os
import sys

from ..core.console import UserError
from ..core.git import Git, Unknown, decode
from ..core.manifest import SPECS
from .change import Change, between
from .work import uncommitted

MAX_LIST_BYTES = 64 << 20


def from_git(root: str, default_branch: str, base: str | None, head: str | None) -> Change:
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
        return between(git, [(commit, tip) for commit in bases], prefix, source, [] if head else uncommitted(git))
    except Unknown as error:
        return Change(everything=str(error), unknown=True)


def from_arguments(root: str, names: list[str]) -> Change:
    """Names are from the current folder, as for git; one that exists only from the project root is taken from there."""
    here = os.getcwd()
    inside = (here + "/").startswith(root + "/")
    paths = []
    for name in names:
        from_root = not inside or (os.path.lexists(os.path.join(root, name)) and not os.path.lexists(name))
        paths.append(name if from_root else os.path.join(here, name))
    return _change(root, paths, "--files")


def from_list(root: str, source: str) -> Change:
    """One name a line, from the project root, as git prints them: quoted, or separated by NUL, too."""
    with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as file:
        data = file.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise UserError(f"{source}: the list is over {MAX_LIST_BYTES >> 20} MiB; use --all")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0\0" in data:
        raise UserError(f"{source}:1: the list is not UTF-8 text; save it as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    entries = data.split(b"\0") if b"\0" in data else [_unquote(line.strip()) for line in data.splitlines()]
    return _change(root, [decode(entry) for entry in entries if entry], "--files-from")


def _change(root: str, names: list[str], source: str) -> Change:
    paths = []
    for name in names:
        path = _within(root, name)
        words = path.split()
        if words[1:] and not os.path.lexists(f"{root}/{path}") and any(os.path.isfile(f"{root}/{w}") for w in words):
            raise UserError(f"{name!r} looks like several names; give one name an argument or a line")
        paths.append(path + "/" if name.endswith("/") or os.path.isdir(f"{root}/{path}") else path)
    return Change(paths, source, "the whole project was named" if "./" in paths else None)


def _unquote(line: bytes) -> bytes:
    if not (line.startswith(b'"') and line.endswith(b'"')):
        return line
    try:
        return line[1:-1].decode("unicode_escape").encode("latin-1")
    except UnicodeError:
        return line


def _within(root: str, name: str) -> str:
    path = os.path.normpath(name)
    if os.path.isabs(path):
        folder, base = os.path.split(path)
        path = os.path.relpath(path if path.startswith(root + "/") else f"{os.path.realpath(folder)}/{base}", root)
    if (path + "/").startswith("../"):
        raise UserError(f"{name} is outside the project, {root}")
    return path
