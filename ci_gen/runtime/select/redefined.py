"""Which jobs a change to the CI's own files selects."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import NamedTuple

from ..core.cells import arguments
from ..core.manifest import ENTRY_WORKFLOW, HOME, MANIFEST, SPECS
from .claims import OWN_FOLDERS
from .manifest import Manifest, Suite
from .match import Paths, under
from .plan import jobs_of

JOB_RUNTIME = tuple(f"{HOME}/{name}" for name in ("ci-job", "ci_core.py", "start/action.yml", "finish/action.yml"))
JOB_RUNTIME += (f"{HOME}/python/action.yml", f"{HOME}/python/main.mjs")
LINT_CONFIG = ".github/actionlint.yaml"  # ours, unless the project has its own
WITNESS = ".github/workflows/ci-gen-commit.yml"
# No job's result depends on these.
_HARMLESS = {LINT_CONFIG, WITNESS}
_HARMLESS |= {f"{HOME}/{name}" for name in ("ci-select", "ci-gate", ".gitattributes", ".shellcheckrc")}


class Edit(NamedTuple):
    suite: Suite
    cells: Set[int]
    reason: str


def own_files(manifest: Manifest, before: Manifest | None, paths: list[str]) -> set[str]:
    """Those of the sorted `paths` that define jobs, and so select them whatever the specs' patterns say."""
    used = Paths(paths).claimed_by_any(suite.uses for suite in manifest.suites.values())
    return specs_and_generated(manifest, before, paths).union(used)


def specs_and_generated(manifest: Manifest, before: Manifest | None, paths: list[str]) -> set[str]:
    """The specs and generated files among the sorted `paths`. They are never ignored or unclaimed."""
    candidates = under(paths, *OWN_FOLDERS)
    known = {ENTRY_WORKFLOW, WITNESS}
    if MANIFEST in candidates:
        known.add(LINT_CONFIG)
    for version in (manifest, before or manifest):
        known.update(component.workflow for component in version.components.values())
    return {
        path
        for path in candidates
        if path in known
        or path.startswith(HOME + "/")
        or (path.startswith(SPECS) and path.lower().endswith((".yml", ".yaml")))
    }


def redefined(manifest: Manifest, before: Manifest | None, files: Set[str]) -> tuple[list[Edit], str | None]:
    """The cells whose definition changed; and the reason to run everything, if there is one."""
    if not files:
        return [], None
    runtime = [path for path in JOB_RUNTIME if path in files]
    everything = f"the runtime changed ({runtime[0]})" if runtime else None
    unexplained = set(files) - _HARMLESS - set(runtime)
    edits: list[Edit] = []
    if before:
        edits += _compare(manifest, before)
        # The comparison speaks only for the files in which the two manifests differ.
        old, new = before.files(), manifest.files()
        unexplained = {path for path in unexplained - {MANIFEST} if old.get(path) == new.get(path)}
        if before.entry != manifest.entry:
            unexplained.discard(ENTRY_WORKFLOW)
    elif files != {MANIFEST}:
        unexplained.discard(MANIFEST)
    placed = set()
    for component in manifest.components.values():
        for suite in component.suites:
            paths = sorted(unexplained.intersection([*component.specs, component.workflow, suite.script]))
            if paths:
                edits.append(Edit(suite, _all_cells(suite), f"{paths[0]} changed"))
                placed.update(paths)
    rest = sorted(unexplained - placed)
    if rest:
        everything = everything or f"{rest[0]} changed, which may affect any suite"
        edits += [Edit(suite, _all_cells(suite), everything) for suite in manifest.suites.values()]
    return edits, everything


def _all_cells(suite: Suite) -> set[int]:
    return set(range(len(suite.cells)))


def _compare(manifest: Manifest, before: Manifest) -> Iterator[Edit]:
    for name, suite in manifest.suites.items():
        old = before.suites.get(name)
        if old is None:
            yield Edit(suite, _all_cells(suite), f"{name} is new")
        elif old != suite:
            yield from (edit for edit in _compare_suite(suite, old) if edit.cells)
        if suite.takes and any(other.gives and _is_back(other, before) for other in manifest.upstream(suite)):
            yield Edit(suite, _all_cells(suite), f"a host that {name} waits for is no longer offline")


def _is_back(suite: Suite, before: Manifest) -> bool:
    were_offline = {stage.host for stage in before.suites.get(suite.id, suite).stages if stage.offline}
    return any(stage.host in were_offline and not stage.offline for stage in suite.stages)


def _compare_suite(suite: Suite, old: Suite) -> Iterator[Edit]:
    old_digests = {frozenset(arguments(cell)): digest for cell, digest in zip(old.cells, old.digests)}
    earlier = [old_digests.get(frozenset(arguments(cell))) for cell in suite.cells]
    changed = {number for number, digest in enumerate(earlier) if digest and digest != suite.digests[number]}
    yield Edit(suite, changed, f"the definition of {suite.id} changed")
    yield Edit(suite, {number for number, digest in enumerate(earlier) if not digest}, f"{suite.id} has new cells")
    old_stages = {(stage.host, stage.builds): stage for stage in old.stages}
    stricter, back = set(), set()
    for job in jobs_of(suite):
        stage = old_stages.get((job.stage.host, job.stage.builds), job.stage)
        if not set(stage.known_failures) <= set(job.stage.known_failures):
            stricter.add(job.number)
        if stage.offline and not job.stage.offline:
            back.add(job.number)
    yield Edit(suite, stricter, f"a known failure of {suite.id} was removed")
    yield Edit(suite, back, f"a host of {suite.id} is no longer offline")
