"""Open a repository with GitPython, in a way that no hook, locale or file name can bend.

GitPython is slow to import, so that waits until a repository is opened. It decodes git's output as file names are
decoded: a name can be opened as it is, and `as_text` makes of it what specs and reports use.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ci_gen.runtime.core.console import UserError

if TYPE_CHECKING:
    from git import Git, Repo

_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_OBJECT_DIRECTORY")
_FIXED = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
}


class GitError(UserError):
    """Git is missing, or could not do what was asked."""


class NoRepository(GitError):
    """No repository looks after the folder."""


@contextmanager
def git_in(folder: Path) -> Iterator[Git]:
    """Git's commands, run in any folder. One that fails within the block raises `GitError`."""
    _leave_hook()
    try:
        import git
    except ImportError:  # GitPython looks for git as it loads
        if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
            raise GitError("git is not on PATH") from None
        raise NoRepository("git is not on PATH") from None
    try:
        yield git.Git(folder)
    except git.CommandError as error:
        raise GitError(_failure(list(error.command), error.stderr)) from None


@contextmanager
def open_repository(folder: Path, may_fetch: bool = False) -> Iterator[Repo]:
    """The repository that holds the folder. Only with `may_fetch` does a partial clone get what it lacks."""
    folder = folder.resolve()
    with git_in(folder):
        from git import InvalidGitRepositoryError, Repo

        try:
            repo = Repo(folder, search_parent_directories=True, expand_vars=False)
        except InvalidGitRepositoryError:
            raise NoRepository(f"{folder} is not in a git repository") from None
        repo.git.update_environment(**_FIXED)
        if not may_fetch:
            repo.git.update_environment(GIT_NO_LAZY_FETCH="1")
        if os.environ.get("GITHUB_ACTIONS") == "true":  # a container's user often does not own the workspace
            configure(repo, [("safe.directory", str(repo.working_dir))])
        with repo:
            yield repo


def _leave_hook() -> None:
    """A hook's variables would point every command at the hook's repository. GitPython can only add variables."""
    for name in list(os.environ):
        if name in _HOOK_VARIABLES or name.endswith("_PATHSPECS"):
            del os.environ[name]


def _failure(command: list[str], stderr: str) -> str:
    verb = command[3] if command[1] == "-C" else command[1]
    lines = stderr.strip().removeprefix("stderr: '").removesuffix("'").splitlines()
    causes = [line for line in lines if not line.startswith(("warning", "hint"))]
    remedy = "".join(f"; if you trust it, run `{line.strip()}`" for line in lines if "--add safe.directory" in line)
    return f"git {verb} failed: {causes[0][:300]}{remedy}" if causes else f"git {verb} failed"


def configure(repo: Repo, settings: Iterable[tuple[str, str]]) -> None:
    """Set values for this object's commands alone; unlike `-c`, they stay out of process lists."""
    for key, value in settings:
        number = int((os.environ | repo.git.environment()).get("GIT_CONFIG_COUNT") or 0)
        variables = {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        repo.git.update_environment(GIT_CONFIG_COUNT=str(number + 1), **variables)


def prefix(repo: Repo, folder: Path) -> str:
    """The folder's path within the repository: empty, or ending in a slash."""
    return str(repo.git(C=folder.resolve()).rev_parse(show_prefix=True))


def find_commit(repo: Repo, revision: str) -> str | None:
    asked = ("--end-of-options", revision + "^{commit}")
    return str(repo.git.rev_parse(*asked, quiet=True, verify=True, with_exceptions=False)) or None


def ref_names(repo: Repo, form: str, *patterns: str) -> list[str]:
    """One of for-each-ref's fields, such as `refname:short`, for each ref that has it."""
    return as_text(repo.git.for_each_ref(*patterns, format=f"%({form})")).split()


def fields(output: str) -> list[str]:
    """The fields of a command that was given -z."""
    return output.split("\0")[:-1]


@contextmanager
def as_input(items: Iterable[str], end: str = "\0") -> Iterator[IO[bytes]]:
    """A list, as a command's standard input."""
    with tempfile.TemporaryFile() as file:
        file.write(os.fsencode("".join(item + end for item in items)))
        file.seek(0)
        yield file


def as_text(output: str) -> str:
    """Read as UTF-8, whatever the locale."""
    return os.fsencode(output).decode("utf-8", "surrogateescape")


def as_file_name(text: str) -> str:
    """The reverse of `as_text`."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))
