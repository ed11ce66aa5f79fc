"""Pack a project for a cluster's nodes, and tell one state of it from another."""

import hashlib
import os
import tarfile
from pathlib import Path

from ci_gen.vcs.repository import find_commit, open_repository


def pack(top: Path, archive: Path, whole_history: bool) -> None:
    """With `whole_history`, the objects that its repositories borrow from others go along."""
    borrowed: list[tuple[Path, str]] = []

    def add(tar: tarfile.TarFile, folder: Path, name: str) -> None:
        def note(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            path = folder / os.path.relpath(member.name, name)
            if whole_history and ".git/" in member.name and member.name.endswith("/objects/info/alternates"):
                lenders = [line for line in os.fsdecode(path.read_bytes()).split("\n") if line[:1] not in ("", "#")]
                borrowed.extend((path.parents[1] / line, member.name[: -len("/info/alternates")]) for line in lenders)
                return None
            return member

        tar.add(folder.resolve(), name, filter=note)

    with tarfile.open(archive, "w") as tar:
        add(tar, top, ".")
        for objects, name in borrowed:  # which grows, if a lender borrows too
            add(tar, objects, name)


def digest(top: Path) -> str:
    """Of the commit that is checked out, and of every file's name, mode and content."""
    total = hashlib.sha256()
    if (top / ".git").exists():
        with open_repository(top) as repo:
            total.update(str(find_commit(repo, "HEAD")).encode())
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(set(folders) - {".git"})
        for path in (Path(folder, name) for name in [*folders, *sorted(files)]):
            total.update(repr((str(path), path.lstat().st_mode & 0o170100)).encode())
            if path.is_symlink():
                total.update(os.fsencode(path.readlink()))
            elif path.is_file():
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
