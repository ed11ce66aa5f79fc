"""Make a repository that borrows another's history, and judges files as that one does.

`git clone` will not do: it drops the index and the settings, and borrows nothing from a shallow clone.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ci_gen.vcs.repository import configure, fields, find_commit, open_repository

if TYPE_CHECKING:
    from git import Repo

# The settings that decide how a file is checked out, and whether it counts as changed.
_ABOUT_FILES = re.compile(
    r"core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|excludesfile|attributesfile"
    r"|whitespace|quotepath|abbrev)|(filter|diff|status)\..*|submodule\.(.*\.)?(ignore|active)"
)
# Those that reach a remote. They are never written down: they may hold secrets, and no job is to push.
_ABOUT_REMOTES = re.compile(r"core\.sshcommand|(remote|url|http|credential|protocol|lfs)\..*")
# A copied file keeps its size and time, but not its inode. By these alone, the index holds for every copy.
_PORTABLE_INDEX = [("core.checkstat", "minimal"), ("core.trustctime", "false"), ("core.fsmonitor", "")]
_WHILE_FILLING = [("core.hookspath", os.devnull), ("submodule.recurse", "false"), ("checkout.workers", "0")]

_SHARED_FILES = ("shallow", "info/exclude", "info/attributes")
_WORK_IN_PROGRESS = ("index", "sharedindex.*", "MERGE_*", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-*")


@contextmanager
def borrowing_clone(source: Repo, folder: Path, commit: str | None) -> Iterator[Repo]:
    """A repository with no files yet: at `commit`, or else with the source's HEAD, index and unfinished merge.

    Until the block ends it can fetch from the source's remotes, as a partial clone or a filter may need to.
    """
    git_dir, settings = folder / ".git", _settings(source)
    object_format = source.git.rev_parse(show_object_format=True)
    source.git.init(folder, template="", object_format=object_format, env={"GIT_DEFAULT_REF_FORMAT": "files"})
    _borrow_history(source, git_dir)
    (git_dir / "HEAD").write_bytes(os.fsencode(f"{commit or _head(source)}\n"))
    if not commit:
        _copy_state(Path(source.git_dir), git_dir, _WORK_IN_PROGRESS)
    with open_repository(folder, may_fetch=True) as clone:
        kept = {key: value for key, value in settings if _ABOUT_FILES.fullmatch(key)}
        for key, value in [*kept.items(), *_PORTABLE_INDEX]:
            clone.git.config("--", key, value)
        config = (git_dir / "config").read_bytes()
        configure(clone, [(key, value) for key, value in settings if _ABOUT_REMOTES.fullmatch(key)])
        configure(clone, _WHILE_FILLING)
        yield clone
    (git_dir / "config").write_bytes(config)  # a fetch notes its remote there
    _round_down_time(git_dir / "index")


def is_sparse(repo: Repo) -> bool:
    return bool(repo.git.config("core.sparseCheckout", type="bool", default="false", get=True) == "true")


def _settings(repo: Repo) -> list[tuple[str, str]]:
    """From git itself, which alone knows every scope and conditional include. A key with no value is true."""
    lines = (line.partition("\n") for line in fields(repo.git.config(z=True, list=True)))
    return [(key, value if has_value else "true") for key, has_value, value in lines]


def _head(repo: Repo) -> str | None:
    branch = repo.git.symbolic_ref("HEAD", quiet=True, with_exceptions=False)
    return f"ref: {branch}" if branch else find_commit(repo, "HEAD")


def _borrow_history(source: Repo, git_dir: Path) -> None:
    common = Path(source.common_dir).resolve()
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    refs = source.git.for_each_ref(format="%(objectname) %(refname)", strip_newline_in_stdout=False)
    (git_dir / "packed-refs").write_bytes(os.fsencode(refs))
    (git_dir / "info").mkdir(exist_ok=True)
    _copy_state(common, git_dir, _SHARED_FILES)


def _copy_state(source: Path, target: Path, globs: tuple[str, ...]) -> None:
    for glob in globs:
        for path in source.glob(glob):
            copy = shutil.copytree if path.is_dir() else shutil.copy2
            copy(path, target / path.relative_to(source))


def _round_down_time(index: Path) -> None:
    """Git reads the files that are as new as the index. Times now count in seconds, so that must be a whole second."""
    if index.exists():
        second = int(index.stat().st_mtime)
        os.utime(index, (second, second))
