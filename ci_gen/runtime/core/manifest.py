"""Find a project, read its manifest, and tell whether the manifest still matches the specs."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from .console import CheckFailed, UserError, printable, some

Data = dict[str, Any]  # JSON, laid out as in generate.manifest

VERSION = 1
SPECS = "component_specs"
HOME = ".github/ci-gen"
MANIFEST = f"{HOME}/manifest.json"
ENTRY_WORKFLOW = ".github/workflows/ci-gen.yml"
REGENERATE = "run `ci-gen` and commit the result"


def find_root() -> str:
    """The nearest folder, from here upwards, that holds the specs."""
    folder = os.getcwd()
    while not os.path.isdir(os.path.join(folder, SPECS)):
        if folder == os.path.dirname(folder):
            raise UserError(f"no {SPECS}/ here or above; go to your project, or start one with `ci-gen init`")
        folder = os.path.dirname(folder)
    return folder


def spec_files(root: str) -> list[str]:
    return sorted(
        folder[len(root) :].lstrip("/") + "/" + name
        for folder, _, names in os.walk(os.path.join(root, SPECS))
        for name in names
        if name.lower().endswith((".yml", ".yaml")) and not name.startswith(".")
    )


def find_folders(root: str, globs: Iterable[str], known: Iterable[str] = ()) -> list[str]:
    """The folders that a `for-each` stands for. One that holds nothing for git to track does not count."""
    import glob

    from .git import Git, Unknown

    found: set[str] = set()
    for pattern in globs:
        hits = glob.glob(os.path.join(glob.escape(root), pattern.lstrip("!").strip("/").removesuffix("/**"), ""))
        folders = {os.path.relpath(hit, root) for hit in hits}
        found = found - folders if pattern.startswith("!") else found | folders
    doubtful = found.difference(known)
    if doubtful:
        try:
            files = Git(root).names("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *doubtful)
        except Unknown:
            return sorted(found)
        depths = {folder.count("/") + 1 for folder in doubtful}
        found -= doubtful - {"/".join(file.split("/")[:depth]) for file in files for depth in depths}
    return sorted(found)


def digest(data: bytes) -> str:
    """A short hash that a CRLF checkout does not change."""
    return sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def digest_of(value: object) -> str:
    return digest(json.dumps(value, check_circular=False).encode())


def seals(manifest: Data) -> dict[str, str]:
    """Digests of the manifest's own parts. There is one a component, so that unrelated changes merge cleanly."""
    parts = {"_project": manifest["project"], **manifest["components"]}
    return {name: digest_of(part) for name, part in parts.items()}


def parse(data: bytes) -> Data | None:
    """The manifest, or None if it is damaged or of another version."""
    try:
        manifest: Data = json.loads(data)
        whole = manifest["version"] == VERSION and seals(manifest) == manifest["seals"]
        return manifest if whole and isinstance(manifest["files"], dict) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def read(root: str) -> Data:
    data = _contents(root, MANIFEST)
    manifest = None if data is None else parse(data)
    if manifest is None:
        state = "is missing" if data is None else "was edited or comes from another version"
        raise CheckFailed(f"{MANIFEST} {state}; {REGENERATE}")
    return manifest


def read_checked(root: str) -> Data:
    manifest = read(root)
    stale = list(drift(root, manifest, generated=True))
    if stale:
        raise CheckFailed(f"since ci-gen last ran, {printable(some(stale, 5))}; {REGENERATE}")
    return manifest


def drift(root: str, manifest: Data, generated: bool) -> Iterator[str]:
    """What no longer matches the manifest: specs, `for-each` folders and, if asked, generated files."""
    files = manifest["files"]
    recorded = (path for path in files if generated or path.startswith(SPECS + "/"))
    for path in dict.fromkeys([*spec_files(root), *recorded]):
        data = _contents(root, path)
        if data is None or digest(data) != files.get(path):
            yield f"{path} was {'removed' if data is None else 'edited' if path in files else 'added'}"
    for name, component in manifest["components"].items():
        if not component["inputs"].items() <= files.items():
            yield f"a merge changed the specs that {name} was compiled from"
    for globs, known in manifest["project"]["folders"]:
        for folder in sorted(set(known).symmetric_difference(find_folders(root, globs, known))):
            yield f"the folder {folder} was {'removed' if folder in known else 'added'}"


def suites(manifest: Data) -> dict[str, Data]:
    return {suite["id"]: suite for component in manifest["components"].values() for suite in component["suites"]}


def _contents(root: str, path: str) -> bytes | None:
    try:
        with open(f"{root}/{path}", "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None
