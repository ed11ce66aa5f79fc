"""Decide which jobs a request runs, and why. No I/O."""

from __future__ import annotations

from collections.abc import Container, Iterable, Set
from typing import TYPE_CHECKING

from ..core.console import UserError, some, suggest
from .claims import OWN_FOLDERS, dependants, find_claims, is_due
from .manifest import Manifest, Suite, Tier
from .match import Paths, under
from .omissions import Choice, settle
from .plan import RELEASE_LABEL, Plan, Request

if TYPE_CHECKING:
    from .redefined import Edit

_FULL = Tier()


def make_plan(manifest: Manifest, request: Request, absent: Container[str] = ()) -> Plan:
    """`absent` names suites that cannot run here, and so cover nothing."""
    project, change = manifest.project, request.change
    paths = Paths(change.paths)
    own: set[str] = set()
    edits: list[Edit] = []
    everything = None
    if not request.plain and under(paths.all, *OWN_FOLDERS):
        from .redefined import redefined, specs_and_generated

        own = specs_and_generated(manifest, change.before, paths.all)
        edits, everything = redefined(manifest, change.before, own)
    claims = find_claims(manifest, request, paths, own)
    everything = change.everything or everything
    if claims.unclaimed and project.unclaimed == "everything":
        everything = everything or f"no component claims {some(claims.unclaimed)}"
    if "all" in request.labels:
        everything = everything or f"the pull request has the label {project.label_prefix}all"

    chooser = _Chooser(manifest, request)
    for name, reasons in claims.reasons.items():
        chooser.add_component(name, reasons)
    for name, reason in dependants(manifest, claims.reasons):
        chooser.add_component(name, [reason], dependency=True)
    for edit in edits:
        if is_due(manifest.components[edit.suite.component], edit.suite, request):
            chooser.pin(edit.suite, edit.cells, edit.reason)
    for suite in (suite for suite in manifest.suites.values() if suite.uses and not request.plain):
        if (used := paths.claimed(suite.uses)) and is_due(manifest.components[suite.component], suite, request):
            chooser.pin(suite, range(len(suite.cells)), f"{suite.id} uses {min(used)}")
    notes = chooser.add_named()
    if everything:
        for name in manifest.components:
            chooser.add_component(name, [] if name in chooser.reasons else [everything])
    if request.labels:  # a label must never remove a job, so keep the jobs planned without it
        for job in make_plan(manifest, request._replace(labels=(), local=True), absent).jobs:
            if job.suite.id in chooser.choices:  # or else it is only waited for, and will be again
                chooser.choices[job.suite.id].pinned.add(job.number)

    jobs, left_out, held = settle(manifest, request, chooser.choices, absent, chooser.add_awaited)
    return Plan(
        everything=everything,
        reasons={name: list(chooser.reasons[name]) for name in manifest.components if name in chooser.reasons},
        jobs=jobs,
        left_out=left_out,
        held=held,
        skipped=[name for name in manifest.components if name not in chooser.reasons],
        changed=paths.all,
        ignored=claims.ignored,
        unclaimed=claims.unclaimed,
        source=change.source,
        notes=notes,
        base=change.base,
        asked={name for name, choice in chooser.choices.items() if choice.asked},
        narrowed=set() if everything else chooser.narrowed(),
    )


def named_suites(manifest: Manifest, name: str) -> list[Suite]:
    """The suites that the name of a component or a suite asks for."""
    if name in manifest.components:
        return manifest.components[name].named
    if name in manifest.suites:
        return [manifest.suites[name]]
    raise UserError(f"no component or suite is named '{name}'; {suggest(name, _names(manifest))}")


def _names(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys([*manifest.components, *manifest.suites]))


class _Chooser:
    """The cells chosen so far. Whatever is added only widens it."""

    def __init__(self, manifest: Manifest, request: Request) -> None:
        self.manifest, self.request = manifest, request
        self.choices: dict[str, Choice] = {}  # by suite
        self.reasons: dict[str, dict[str, None]] = {}  # by component
        self._in_full: set[str] = set()  # suites that were selected for more than the changed files

    def add_component(self, name: str, reasons: list[str], dependency: bool = False) -> None:
        component = self.manifest.components[name]
        for suite in component.suites:
            if is_due(component, suite, self.request):
                self._add(suite, reasons, dependency)

    def add_awaited(self, suite: Suite, reason: str) -> None:
        self._add(suite, [reason], dependency=True)

    def pin(self, suite: Suite, cells: Iterable[int], reason: str) -> Choice:
        """Add cells that nothing else can stand in for."""
        choice = self._choice(suite, [reason])
        choice.cells.update(cells)
        choice.pinned.update(cells)
        self._in_full.add(suite.id)
        return choice

    def add_named(self) -> list[str]:
        """Add what names and labels ask for; returns notes on labels that mean nothing."""
        for name in self.request.names:
            self._ask(name, "it was asked for by name")
        if not self.request.labels:
            return []
        names = {name.lower(): name for name in _names(self.manifest)}
        tiers = {label.lower() for suite in self.manifest.suites.values() for label in suite.label_tiers}
        known, notes = {"all", "full", RELEASE_LABEL, *names, *tiers}, []
        for label in self.request.labels:
            written = self.manifest.project.label_prefix + label
            if label in names:
                self._ask(names[label], f"the pull request has the label {written}")
            elif label not in known:
                notes.append(f"the label {written} selects nothing; {suggest(label, known)}")
        return notes

    def narrowed(self) -> Set[str]:
        if self.request.event != "pull_request" or self.request.retargeted or self._wants_all_cells():
            return set()
        # Only where the spec shows that it may: a script that narrowed unseen would leave a pass that looks full.
        return {name for name in self.choices.keys() - self._in_full if self.manifest.suites[name].partial}

    def _ask(self, name: str, reason: str) -> None:
        for suite in named_suites(self.manifest, name):
            self.pin(suite, range(len(suite.cells)), reason).asked = True

    def _wants_all_cells(self) -> bool:
        return self.request.full or "all" in self.request.labels or "full" in self.request.labels

    def _add(self, suite: Suite, reasons: list[str], dependency: bool) -> None:
        request, choice = self.request, self._choice(suite, reasons)
        tiers = _FULL if self._wants_all_cells() else suite.tiers.get(request.event, _FULL)
        tier = tiers.dependency if dependency else tiers.changed
        choice.tier = choice.tier or tier
        labelled = [name for label, name in suite.label_tiers.items() if label.lower() in request.labels]
        for name in [tier, *labelled]:
            rotations = suite.rotations.get(name) or [range(len(suite.cells))]
            choice.cells.update(rotations[request.rotation % len(rotations)])
        if request.full or "all" in request.labels or request.change.unknown:
            choice.pinned.update(choice.cells)
        choice.asked = choice.asked or "all" in request.labels

    def _choice(self, suite: Suite, reasons: list[str]) -> Choice:
        self.reasons.setdefault(suite.component, {}).update(dict.fromkeys(reasons))
        if suite.id not in self.choices:
            self.choices[suite.id] = Choice()
        return self.choices[suite.id]
