"""Which files a repository has."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ci_gen.runtime.core.manifest import SPECS
from ci_gen.vcs.repository import GitError, as_text, fields, find_commit, git_in, open_repository, prefix

if TYPE_CHECKING:
    from git import Repo

# Modes of index and tree entries.
LINK = "120000"
SUBMODULE = "160000"


class Entry(NamedTuple):
    """One line of the index. `Repo.index` is slower, and cannot read a split, sparse or version 4 index."""

    tag: str  # as `git ls-files -v` gives it
    mode: str
    object_id: str
    stage: str
    name: str

    @property
    def skipped(self) -> bool:
        """Is it marked skip-worktree, as the files outside a sparse checkout are?"""
        return self.tag in "Ss"

    @property
    def watched(self) -> bool:
        """Would git notice a change to its file?"""
        return self.tag == "H"


def index_entries(repo: Repo) -> list[Entry]:
    lines = (line.partition("\t") for line in fields(repo.git.ls_files(z=True, v=True, stage=True)))
    return [Entry._make([*about.split(), name]) for about, _, name in lines]


def untracked(repo: Repo, folder: Path) -> list[str]:
    """The new files in a folder that git does not ignore. A nested repository ends in a slash."""
    return fields(repo.git(C=folder.resolve()).ls_files(z=True, others=True, exclude_standard=True))


def tracked(repo: Repo, folder: Path) -> list[str]:
    """The tracked files in a folder, as text. A submodule ends in a slash."""
    listing = as_text(repo.git(C=folder.resolve()).ls_files(z=True, stage=True))
    lines = (line.partition("\t") for line in fields(listing))
    return [f"{name}/" if about.startswith(SUBMODULE) else name for about, _, name in lines]


def files_at(root: Path, revision: str, folder: str, endings: tuple[str, ...]) -> dict[str, bytes]:
    """The files in a folder at a revision, by their paths from `root`. One process reads them all."""
    with open_repository(root) as repo:
        if not (commit := find_commit(repo, revision)):
            raise GitError("git does not know it")
        files = {}
        for line in fields(repo.git(C=root.resolve()).ls_tree(commit, "--", folder, r=True, z=True)):
            about, _, name = line.partition("\t")
            _, kind, object_id = about.split()
            if kind == "blob" and name.lower().endswith(endings) and ".." not in name.split("/"):
                try:
                    *_, files[name] = repo.git.get_object_data(object_id)
                except ValueError:  # as for an object that a partial clone lacks
                    raise GitError(f"its {name} cannot be read from this clone") from None
        return files


def files_holding(folder: Path, regex: str) -> list[str]:
    """The text files in a folder that match an extended regular expression, less ignored ones. Needs no repository."""
    with git_in(folder) as git:
        search = ("--no-index", "--exclude-standard", "-z", "-l", "-I", "-E", "-e", regex)
        status, found, errors = git.grep(*search, with_extended_output=True, with_exceptions=False)
    if status > 1:  # 1 is for no match
        raise GitError(f"git grep failed: {errors}")
    return fields(as_text(found))


def is_tracked(path: Path) -> bool:
    path = path.resolve()
    try:
        with open_repository(path.parent) as repo:
            return bool(repo.git.ls_files("--", path))
    except GitError:
        return False


def ignores_project(repo: Repo, root: Path) -> bool:
    """Does the project only lie inside the repository, which ignores its specs and whatever is added beside them?"""
    if not prefix(repo, root) or repo.git.ls_files("--", root.resolve() / SPECS):
        return False
    plain = {"GIT_LITERAL_PATHSPECS": "0"}  # check-ignore refuses the setting
    return bool(repo.git(C=root.resolve()).check_ignore("any-new-file", env=plain, with_exceptions=False))
