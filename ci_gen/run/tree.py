"""Copy the project once, so that jobs never touch the checkout and do not see later edits."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ci_gen.runtime.core.console import UserError, printable, some
from ci_gen.vcs.clone import borrowing_clone, is_sparse
from ci_gen.vcs.files import LINK, SUBMODULE, Entry, ignores_project, index_entries, untracked
from ci_gen.vcs.repository import GitError, NoRepository, as_input, fields, find_commit, open_repository, prefix

if TYPE_CHECKING:
    from git import Repo

# POSIX's format keeps the fractions of a second, which make compares. Large blocks save system calls.
_COPY = """set -o pipefail
tar -c -b 128 -f - --format=posix --numeric-owner --no-recursion --null -T - |
  (cd "$1" && tar -x -b 128 -B -p -f - --numeric-owner --no-same-owner)"""
# A build may have made folders read-only.
_REMOVE = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'


def snapshot(root: Path, copy: Path, head: str | None, leave_out: Path) -> Path:
    """Copy the repository that holds `root`, as it is now or at the commit `head`; returns `root` in the copy."""
    root, leave_out = root.resolve(), leave_out.resolve()
    copy.mkdir(parents=True, exist_ok=True)
    try:
        with open_repository(root, may_fetch=True) as repo:
            if ignores_project(repo, root):
                raise NoRepository(f"the repository in {repo.working_dir} ignores this project")
            if leave_out.is_relative_to(repo.working_dir) and repo.git.ls_files("--", leave_out):
                raise UserError(f"{leave_out} holds files of the project; choose another folder with --results")
            checkout = Path(repo.working_dir)
            if head:
                _copy_commit(repo, copy.absolute(), head, checkout)
            else:
                _copy_work_tree(repo, copy.absolute(), leave_out, checkout)
            project = copy / prefix(repo, root)
    except NoRepository as error:
        if head:
            raise UserError(f"{error}, so no commit holds it; leave out --head") from None
        _copy_folder(root, copy.absolute(), leave_out)
        return copy
    except GitError as error:
        raise UserError(f"the project could not be copied: {error}") from None
    if not project.is_dir():
        raise UserError(f"{head or 'the repository'} has no {project.relative_to(copy)}/; commit the project first")
    return project


def copy_command(snapshot: Path, target: Path) -> list[str]:
    """The command that makes one job's own copy. `target` must not exist."""
    return ["cp", "-a", "--", str(snapshot), str(target)]


def remove(tree: Path) -> None:
    """Remove a folder of ours, as far as we may."""
    if tree.is_dir() and not tree.is_symlink():
        subprocess.run(["/bin/sh", "-c", _REMOVE, "sh", tree], stderr=subprocess.DEVNULL)


def discard(tree: Path) -> None:
    """Like `remove`, with no wait. The name is free at once; until the files are gone they lie beside it."""
    if tree.is_dir() and not tree.is_symlink():
        trash = tempfile.mkdtemp(prefix="trash-", dir=tree.parent)
        tree.rename(Path(trash, tree.name))
        # It holds none of our pipes or locks, so nobody waits for it.
        command = ["/bin/sh", "-c", f"({_REMOVE}) >/dev/null 2>&1 &", "sh", trash]
        subprocess.run(command, stdin=subprocess.DEVNULL, start_new_session=True)


def _copy_folder(root: Path, copy: Path, leave_out: Path) -> None:
    """With no git to say what is ignored, everything."""
    names = []
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if Path(folder, name) != leave_out]
        within = os.path.relpath(folder, root)
        names += [os.path.join(within, name) for name in (*folders, *files)]
    _copy_files(root, copy, names)
    _redirect_links(root, copy, names, root)


def _copy_work_tree(source: Repo, copy: Path, leave_out: Path, checkout: Path) -> None:
    """The files byte for byte, whatever filters made them, and with the index, so that git says the same of them.

    `checkout` is the top of the outermost repository.
    """
    top, entries = Path(source.working_dir), index_entries(source)
    new = untracked(source, top)
    if leave_out.is_relative_to(top):
        results = f"{leave_out.relative_to(top)}/"
        new = [name for name in new if not name.startswith(results)]
    touched = _touched(source)
    doubtful = touched.union(new, (entry.name for entry in entries if not entry.watched))
    present = {name for name in doubtful if _is_file(top, name)}
    unchanged = [entry for entry in entries if entry.name not in doubtful]
    with borrowing_clone(source, copy, None) as clone:
        _copy_files(top, copy, [*(entry.name for entry in unchanged if entry.mode != SUBMODULE), *sorted(present)])
        if edited := touched & present:
            _reveal_edits(copy, edited - _touched(clone))
        if is_sparse(source):
            clone.git.sparse_checkout("disable")
        _restore_skipped(clone, [entry for entry in entries if entry.skipped and entry.name not in present])
        _redirect_links(top, copy, present, checkout)
        _redirect_tracked_links(top, clone, [entry for entry in entries if entry.name not in present], checkout)
    submodules = {entry.name for entry in entries if entry.mode == SUBMODULE}
    for name in submodules.union(name for name in new if name.endswith("/")) - present:
        if (top / name / ".git").exists():
            with open_repository(top / name, may_fetch=True) as nested:
                _copy_work_tree(nested, copy / name, leave_out, checkout)
        elif (top / name).is_dir():
            (copy / name).mkdir(parents=True, exist_ok=True)


def _copy_commit(source: Repo, copy: Path, commit: str, checkout: Path) -> None:
    top = Path(source.working_dir)
    if not find_commit(source, commit):
        raise GitError(f"{top} lacks the commit {commit[:12]}; run `git fetch` there")
    with borrowing_clone(source, copy, commit) as clone:
        clone.git.read_tree("HEAD", reset=True, u=True)
        _require(fields(clone.git.ls_files(z=True, deleted=True)))
        entries = index_entries(clone)
        _redirect_tracked_links(top, clone, entries, checkout)
    for entry in (entry for entry in entries if entry.mode == SUBMODULE):
        if (top / entry.name / ".git").exists():
            with open_repository(top / entry.name, may_fetch=True) as submodule:
                _copy_commit(submodule, copy / entry.name, entry.object_id, checkout)
        elif not source.git.ls_files("--", entry.name, stage=True).startswith(SUBMODULE):
            # One that the checkout knows and has left empty stays empty, as it does without --head.
            raise GitError(f"the submodule {printable(entry.name)} is not here; check out {commit[:12]} with it")


def _touched(repo: Repo) -> set[str]:
    """The tracked files that may differ from the index, by their size, times or inode."""
    return set(fields(repo.git.diff_files(z=True, name_only=True, ignore_submodules="dirty")))


def _is_file(top: Path, name: str) -> bool:
    """Is a file or a link there, and not behind a link?"""
    path = os.path.join(top, name)
    folder = os.path.dirname(path)
    return (os.path.isfile(path) or os.path.islink(path)) and os.path.realpath(folder) == folder


def _copy_files(top: Path, copy: Path, names: list[str]) -> None:
    env = {name: value for name, value in os.environ.items() if name not in ("TAR_OPTIONS", "BASH_ENV")}
    env["PATH"] = os.pathsep.join([*os.get_exec_path(), os.defpath])
    with as_input(f"./{name}" for name in names) as listing:
        command = ["bash", "-c", _COPY, "bash", str(copy)]
        done = subprocess.run(command, cwd=top, env=env, stdin=listing, capture_output=True, errors="replace")
    if done.returncode:
        cause = done.stderr.partition("\n")[0]
        raise UserError(f"the project could not be copied: {printable(cause)}")


def _reveal_edits(copy: Path, names: set[str]) -> None:
    """These kept their size and time when they changed, so the copy's index would take them for unchanged."""
    for name in names:
        later = (copy / name).lstat().st_mtime + 1
        os.utime(copy / name, (later, later), follow_symlinks=False)


def _restore_skipped(clone: Repo, entries: list[Entry]) -> None:
    """Check out the tracked files that the checkout does without."""
    top = clone.working_dir
    absent = [entry.name for entry in entries if not os.path.lexists(os.path.join(top, entry.name))]
    if absent:
        with as_input(absent) as names:
            clone.git.update_index("--no-skip-worktree", "-z", "--stdin", istream=names)
        with as_input(absent) as names:
            clone.git.checkout_index("--index", "-z", "--stdin", istream=names)
        _require([name for name in absent if not os.path.lexists(os.path.join(top, name))])


def _require(missing: list[str]) -> None:
    """Git can succeed at a checkout that it could not finish."""
    if missing:
        raise GitError(f"git could not check out {printable(some(missing))}; fetch what this clone lacks")


def _redirect_links(top: Path, copy: Path, names: Iterable[str], checkout: Path) -> list[str]:
    """Mend the links that depend on where the checkout lies, and return them.

    One into the checkout must lead into the copy, or a job would write there. One out of it keeps its target.
    """
    redirected = []
    for name in (name for name in names if os.path.islink(os.path.join(copy, name))):
        written, folder = os.readlink(copy / name), (top / name).parent
        from_checkout = Path(os.path.normpath(folder.relative_to(checkout) / written))
        if not from_checkout.is_absolute() and ".." not in from_checkout.parts:
            continue
        target = Path(os.path.realpath(folder / written))
        is_inside = target.is_relative_to(checkout)
        if is_inside or not os.path.isabs(written):
            (copy / name).unlink()
            (copy / name).symlink_to(os.path.relpath(target, folder) if is_inside else target)
            redirected.append(name)
    return redirected


def _redirect_tracked_links(top: Path, clone: Repo, entries: list[Entry], checkout: Path) -> None:
    """That is no change of the user's, so git is told to overlook it."""
    links = [entry.name for entry in entries if entry.mode == LINK]
    if redirected := _redirect_links(top, Path(clone.working_dir), links, checkout):
        with as_input(redirected) as names:
            clone.git.update_index("--assume-unchanged", "-z", "--stdin", istream=names)
