"""Tell whether the manifest still matches the specs and the generated files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from hashlib import sha1

from ..core.console import CheckFailed, printable, some
from ..core.git import SUBMODULE, Git, Unknown
from ..core.manifest import ENTRY_WORKFLOW, HOME, REGENERATE, SPECS, digest
from .manifest import Manifest, read

FRAME = "_frame"  # the part of the entry workflow that belongs to no component's job
MAX_READ = 400  # files; for more, starting git is quicker than reading them
_JOB_START = re.compile(r"  ([\w-]+):$")
_GATE_LINE = re.compile(r" +(?:- |CI_GATE_\w+: )([\w-]+)(?: \$.*)?$")


def file_digest(data: bytes) -> str:
    """The start of git's own hash for the file, as it is with Unix line ends."""
    data = data.replace(b"\r\n", b"\n")
    return sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()[:16]


def spec_files(root: str) -> list[str]:
    return sorted(
        folder[len(root) :].lstrip("/") + "/" + name
        for folder, _, names in os.walk(os.path.join(root, SPECS))
        for name in names
        if name.lower().endswith((".yml", ".yaml")) and not name.startswith(".")
    )


def find_folders(root: str, globs: Sequence[str], known: Set[str] = frozenset()) -> list[str]:
    """The folders that a `for-each` stands for: those with a file for git to track, even outside a sparse checkout.

    Git is not asked if the disk shows just the `known` ones.
    """
    import glob

    def on_disk(pattern: str) -> set[str]:
        return {os.path.relpath(hit, root) for hit in glob.glob(os.path.join(glob.escape(root), pattern, ""))}

    present = _apply(globs, on_disk)
    if known and present == known:
        return sorted(present)
    try:
        entries = Git(root).names("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
    except Unknown:
        entries = []
    if not entries:  # there is no repository, or it ignores the project
        return sorted(present)
    paths = [entry[2:] if entry[0] == "?" else entry.partition("\t")[2] for entry in entries]
    depths = {folder.count("/") + 1 for folder in present}
    tracked = {"/".join(path.split("/")[:depth]) for depth in depths for path in paths}
    left_out = {  # a submodule is a folder itself, and a link may stand for one
        path if entry.startswith(SUBMODULE, 2) or path in known else path.rpartition("/")[0]
        for entry, path in zip(entries, paths)
        if entry[0] == "S"
    }
    return sorted(present & (tracked | known) | _apply(globs, lambda pattern: _matching(left_out, pattern)))


def _apply(globs: Sequence[str], find: Callable[[str], set[str]]) -> set[str]:
    found: set[str] = set()
    for pattern in globs:
        folders = find(os.path.normpath(pattern.lstrip("!").strip("/").removesuffix("/**")))
        found = found - folders if pattern.startswith("!") else found | folders
    return found


def _matching(folders: set[str], pattern: str) -> set[str]:
    """Those of the folders, and of their parents, that `glob` would find."""
    from fnmatch import fnmatchcase

    def fits(name: str, part: str) -> bool:
        return fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))

    parts = pattern.split("/")
    starts = (folder.split("/")[: len(parts)] for folder in folders if folder)
    return {"/".join(names) for names in starts if len(names) == len(parts) and all(map(fits, names, parts))}


def entry_digests(workflow: str) -> dict[str, str]:
    """By job of the entry workflow, a digest of its block and of the gate's lines about it."""
    parts: dict[str, list[str]] = {}
    job, in_jobs = FRAME, False
    for line in filter(None, workflow.splitlines()):
        in_jobs = in_jobs or line == "jobs:"
        if in_jobs and (start := _JOB_START.match(line)):
            job = start[1]
        about = _GATE_LINE.match(line) if job == "gate" else None
        owner = about[1] if about else job
        parts.setdefault(FRAME if owner in ("select", "gate") else owner, []).append(line)
    return {name: digest("\n".join(lines).encode()) for name, lines in parts.items()}


def read_checked(root: str, as_committed: bool = False) -> Manifest:
    """With `as_committed`, a file need not be read if the commit holds the right one."""
    manifest = read(root)
    files = manifest.files()
    intact = _intact(root, files) if as_committed and len(files) > MAX_READ else set()
    stale = [*spec_drift(root, manifest, intact), *_generated_drift(root, manifest, intact)]
    if stale:
        raise CheckFailed(f"since ci-gen last ran, {printable(some(stale, 5))}; {REGENERATE}")
    return manifest


def _intact(root: str, digests: dict[str, str]) -> set[str]:
    try:
        entries = Git(root).names("ls-tree", "-r", "-z", "HEAD", "--", SPECS, HOME, os.path.dirname(ENTRY_WORKFLOW))
    except Unknown:
        return set()
    found = (entry.partition("\t") for entry in entries)  # MODE blob HASH, and the path
    return {path for about, _, path in found if about[12:28] == digests.get(path)}


def spec_drift(root: str, manifest: Manifest, intact: Set[str] = frozenset()) -> Iterator[str]:
    files = manifest.files()
    recorded = [path for path in files if path.startswith(SPECS + "/")]
    specs = dict.fromkeys([*spec_files(root), *recorded])
    yield from _changed(root, [path for path in specs if path not in intact], files)
    known: dict[tuple[str, ...], set[str]] = {}
    for name, component in manifest.components.items():
        agrees = component.files.items() <= files.items()
        links = [*component.depends_on, *(other for suite in component.suites for other in suite.needs + suite.covers)]
        if not agrees or any(other not in manifest.components and other not in manifest.suites for other in links):
            yield f"a merge changed the specs that {name} was compiled from"
        if component.for_each:
            known.setdefault(component.for_each, set()).add(component.folder)
    for globs, folders in known.items():
        for folder in sorted(folders.symmetric_difference(find_folders(root, globs, folders))):
            yield f"the folder {folder} was {'removed' if folder in folders else 'added'}"


def _generated_drift(root: str, manifest: Manifest, intact: Set[str]) -> Iterator[str]:
    files = manifest.files()
    generated = [path for path in files if path not in intact and not path.startswith(SPECS + "/")]
    yield from _changed(root, generated, files)
    if manifest.entry:
        workflow = _contents(root, ENTRY_WORKFLOW)
        if workflow is None or entry_digests(workflow.decode(errors="replace")) != manifest.entry:
            yield f"{ENTRY_WORKFLOW} was {'removed' if workflow is None else 'edited'}"


def _changed(root: str, paths: Iterable[str], digests: dict[str, str]) -> Iterator[str]:
    for path in paths:
        data = _contents(root, path)
        if data is None:
            yield f"{path} was removed"
        elif file_digest(data) != digests.get(path):
            yield f"{path} was {'edited' if path in digests else 'added'}"


def _contents(root: str, path: str) -> bytes | None:
    try:
        with open(f"{root}/{path}", "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None
