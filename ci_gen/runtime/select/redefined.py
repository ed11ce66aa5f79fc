"""Which suites a change to the CI's own files selects."""

from __future__ import annotations

from ..core.manifest import ENTRY_WORKFLOW, HOME, MANIFEST, SPECS, Data, suites
from .match import under

OWN_FOLDERS = (".github/", SPECS + "/")


def own_files(manifest: Data, before: Data | None, paths: list[str]) -> set[str]:
    """The specs and generated files among the sorted `paths`. They are never ignored or unclaimed."""
    candidates = under(paths, *OWN_FOLDERS)
    if not candidates:
        return set()
    workflows = {c["workflow"] for m in (manifest, before or manifest) for c in m["components"].values()}
    return {
        path
        for path in candidates
        if path.startswith(HOME + "/")
        or path == ENTRY_WORKFLOW
        or path in workflows
        or (path.startswith(SPECS) and path.lower().endswith((".yml", ".yaml")))
    }


def redefined(manifest: Data, before: Data | None, files: set[str]) -> tuple[dict[str, str], str | None]:
    """Suites by id, each with its reason; and the reason to run everything, if there is one."""
    if not files:
        return {}, None
    for path in sorted(files):
        if path.startswith(HOME) and path != MANIFEST and not path.startswith(f"{HOME}/scripts/"):
            return {}, f"the runtime changed ({path})"
    reasons = {}
    if before:
        old = {name: suite["digest"] for name, suite in suites(before).items()}
        for name, suite in suites(manifest).items():
            if suite["digest"] != old.get(name):
                reasons[name] = f"the definition of {name} changed" if name in old else f"{name} is new"
        # The comparison speaks only for the files in which the two manifests differ.
        files = {path for path in files - {MANIFEST} if before["files"].get(path) == manifest["files"].get(path)}
    elif files != {MANIFEST}:
        files = files - {MANIFEST}
    placed = set()
    for component in manifest["components"].values():
        for suite in component["suites"]:
            for path in sorted(files.intersection([*component["specs"], component["workflow"], suite["script"]])):
                reasons.setdefault(suite["id"], f"{path} changed")
                placed.add(path)
    rest = sorted(files - placed)
    return reasons, f"{rest[0]} changed, which may affect any suite" if rest else None
