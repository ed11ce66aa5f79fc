"""Copy the project once, so that jobs never touch the checkout and do not see later edits."""

import os
import shutil
import stat
from pathlib import Path

from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.git import SUBMODULE, Git, Unknown


def snapshot(root: Path, copy: Path, head: str | None, leave_out: Path) -> Path:
    """Copy the repository that holds `root`, as it is now or at the commit `head`; returns `root` in the copy."""
    git = Git(str(root))
    try:
        prefix = git.prefix()
    except Unknown:

        def unwanted(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(folder, name) == leave_out]

        shutil.copytree(root, copy, symlinks=True, ignore=unwanted)
        return copy
    top = Path(*root.parts[: len(root.parts) - prefix.count("/")])
    if leave_out.is_relative_to(top) and git.names("ls-files", "-z", "--", str(leave_out)):
        raise UserError(f"{leave_out} holds files of the project; choose another folder with --results")
    _copy_repository(top, copy, head, leave_out)
    return copy / prefix


def _copy_repository(top: Path, copy: Path, commit: str | None, leave_out: Path) -> None:
    """With its history, which is borrowed, since builds ask git for their version."""
    source, target = Git(str(top)), Git(str(copy))
    copy.mkdir(parents=True, exist_ok=True)
    source.run("clone", "-q", "--mirror", "--shared", "--template=", "-o", "origin", ".", str(copy / ".git"))
    target.run("config", "--file", ".git/config", "core.bare", "false")
    target.run("config", "--file", ".git/config", "--remove-section", "remote.origin")  # no job can push to it
    if commit:
        target.run("checkout", "-q", "--detach", commit)
    staged = (target if commit else source).names("ls-files", "-z", "--stage")
    if not commit:
        target.run("update-index", "-z", "--index-info", given="".join(f"{entry}\0" for entry in staged))
    listing = (entry.partition("\t") for entry in staged)
    entries = {name: about.split() for about, _, name in listing}
    others = [] if commit else source.names("ls-files", "-z", "--others", "--exclude-standard")
    for name in [*entries, *others]:
        path, twin = top / name, copy / name
        if name.endswith("/") or (name in entries and entries[name][0] == SUBMODULE):
            if (path / ".git").exists() and not path.is_relative_to(leave_out):
                _copy_repository(path, twin, commit and entries[name][1], leave_out)
            else:
                twin.mkdir(parents=True, exist_ok=True)
        elif not commit and (path.is_symlink() or path.is_file()) and not path.is_relative_to(leave_out):
            twin.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink() and path.readlink().is_absolute() and path.resolve().is_relative_to(top):
                twin.symlink_to(os.path.relpath(path.resolve(), path.parent))  # or a job would write to the checkout
            elif not os.path.lexists(twin):
                shutil.copy2(path, twin, follow_symlinks=False)


def remove(tree: Path) -> None:
    """Remove a tree of ours, even if a build made parts of it read-only."""
    shutil.rmtree(tree, ignore_errors=True)
    for folder, folders, _ in os.walk(tree):
        for path in (Path(folder, name) for name in [".", *folders]):
            if not path.is_symlink() and path.stat().st_uid == os.getuid():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(tree, ignore_errors=True)
