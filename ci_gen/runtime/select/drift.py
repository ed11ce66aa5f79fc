"""Tell whether the manifest still matches the specs and the generated files."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Set
from hashlib import sha1

from ..core.console import CheckFailed, printable, some
from ..core.git import Git, Unknown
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
    if stale and as_committed:
        intact |= _intact_behind_links(root, files)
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


def _intact_behind_links(root: str, digests: dict[str, str]) -> set[str]:
    """A spec may be a link to a file that a sparse checkout lacks. Git then fetches that one."""
    from ..core.remote import Remote

    specs = (path for path in digests if path.startswith(SPECS + "/"))
    absent = [path for path in specs if not os.path.exists(f"{root}/{path}")]
    intact: set[str] = set()
    if not absent:
        return intact
    git = Git(root)
    with contextlib.suppress(Unknown), contextlib.closing(Remote(git)) as remote:
        tree = f"{git.head()[0]}:{git.prefix()}"
        for path in absent:
            answer = remote.git.run("cat-file", "--batch", "--follow-symlinks", given=f"{tree}{path}\n")
            if file_digest(answer.partition(b"\n")[2][:-1]) == digests[path]:
                intact.add(path)
    return intact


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
    if cycle := _cycle(manifest):
        yield f"a merge made a cycle of {some(cycle)}"
    for globs, folders in known.items():
        from .folders import find_folders

        for folder in sorted(folders.symmetric_difference(find_folders(root, globs, folders))):
            yield f"the folder {folder} was {'removed' if folder in folders else 'added'}"


def _cycle(manifest: Manifest) -> list[str]:
    """Two branches can each add one half of it."""
    covers = {name: suite.covers for name, suite in manifest.suites.items() if suite.covers}
    needs = {
        name: [need for suite in component.suites for need in suite.needs if "/" not in need]
        for name, component in manifest.components.items()
    }
    for graph in (graph for graph in (covers, needs) if any(graph.values())):
        from graphlib import CycleError, TopologicalSorter

        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return sorted(set(error.args[1]))
    return []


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
