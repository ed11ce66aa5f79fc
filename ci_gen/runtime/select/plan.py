"""Decide which jobs a request runs, and why. No I/O."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ..core import manifest as manifests
from ..core.cells import Cell, job_id, meets
from ..core.console import UserError, count, some, suggest
from ..core.manifest import Data
from .change import Change
from .match import Paths
from .redefined import OWN_FOLDERS, own_files, redefined

EVENTS = ("pull_request", "push", "merge_group", "schedule", "workflow_dispatch")
MAX_PATTERNS_SHOWN = 5


class Request(NamedTuple):
    change: Change
    event: str = "pull_request"
    names: Sequence[str] = ()  # components or suites to run in full
    labels: Sequence[str] = ()  # in lower case, less their prefix
    turn: int = 0  # which set of cells a tier takes: the pull request's number
    full: bool = False  # no tiers, no covering, and no regard to events
    ref: str = ""  # what was pushed, or is merged into, as refs/heads/main; empty if unknown
    cron: str = ""
    plain: bool = False  # specs and generated files are files like any other, as they are to hand-written workflows


class Job(NamedTuple):
    suite: Data
    number: int

    @property
    def cell(self) -> Cell:
        cell: Cell = self.suite["cells"][self.number]
        return cell

    @property
    def id(self) -> str:
        return job_id(self.suite["id"], self.cell)

    @property
    def builder_id(self) -> str:
        """The job that builds this one, if the suite is split; otherwise its own id."""
        return job_id(self.suite["receives"] or self.suite["id"], self.cell)

    def runs(self, step: Data, cell: Cell | None = None) -> bool:
        """Does the script run this step in the job's cell, or in another?"""
        return "uses" not in step and ("when" not in step or meets(cell or self.cell, step["when"]))

    def describe(self) -> Data:
        suite = self.suite
        where = {"host": suite["host"], "labels": suite["labels"], "matrix": self.cell, "advisory": suite["advisory"]}
        return {"id": self.id, "component": suite["component"], "suite": suite["name"], **where}


class Plan(NamedTuple):
    everything: str | None
    reasons: dict[str, list[str]]  # by selected component
    jobs: list[Job]
    left_out: list[tuple[Job, str]]  # cells of selected suites that do not run, and why
    skipped: list[str]  # components
    changed: list[str]
    ignored: list[str]
    unclaimed: list[str]
    source: str
    notes: list[str]


def make_plan(manifest: Data, request: Request, absent: Container[str] = ()) -> Plan:
    """`absent` names suites that cannot run here, and so cover nothing."""
    components, project, change = manifest["components"], manifest["project"], request.change
    paths = Paths(change.paths)
    changed = paths.all
    own = set() if request.plain else own_files(manifest, change.before, changed)
    ignored = paths.claimed(project["ignore"], wholly=True).keys() - own
    if own or ignored:
        paths = Paths(path for path in changed if path not in own and path not in ignored)
    direct, unclaimed = _claims(components, paths, request.event)
    for name, reasons in _claims(_watchers(components) if own else {}, Paths(own), "")[0].items():
        direct.setdefault(name, reasons)
    edited, everything = redefined(manifest, change.before, own)
    everything = change.everything or everything
    if unclaimed and project["unclaimed"] == "everything":
        everything = everything or f"no component claims {some(unclaimed)}"
    if "all" in request.labels:
        everything = everything or f"the pull request has the label {project['label_prefix']}all"

    choice = _Choice(manifest, request)
    for name, reasons in direct.items():
        choice.add_component(name, "changed", reasons)
    for name, reason in _dependants(components, direct):
        choice.add_component(name, "dependency", [reason])
    for name, reason in edited.items():
        if choice.is_due(choice.suites[name]):
            choice.add(choice.suites[name], "full", [reason])
    notes = choice.add_named(project["label_prefix"])
    for name in components if everything else ():
        choice.add_component(name, "changed", [] if name in choice.reasons else [str(everything)])
    if request.labels:  # they only widen, so what they bring in takes no job away by covering it
        for job in make_plan(manifest, request._replace(labels=()), absent).jobs:
            choice.pinned.add((job.suite["id"], job.number))
    jobs, left_out = choice.jobs(absent)
    selected = {name: list(choice.reasons[name]) for name in components if name in choice.reasons}
    skipped = [name for name in components if name not in selected]
    return Plan(
        everything, selected, jobs, left_out, skipped, changed, sorted(ignored), unclaimed, change.source, notes
    )


def named_suites(manifest: Data, name: str) -> list[Data]:
    """The suites that the name of a component or a suite asks for."""
    component = manifest["components"].get(name.partition("/")[0], {"suites": []})
    wanted = component["named"] if name in manifest["components"] else [name]
    found = [suite for suite in component["suites"] if suite["id"] in wanted and not suite["hands_over"]]
    if not found:
        raise UserError(f"no component or suite is named '{name}'; {suggest(name, _names(manifest))}")
    return found


def _names(manifest: Data) -> list[str]:
    suites = manifests.suites(manifest)
    return [
        *manifest["components"],
        *(name for name, suite in suites.items() if "/" in name and not suite["hands_over"]),
    ]


def _watchers(components: Data) -> Data:
    """The components, with only those patterns that name the CI's own folders: `**` does not mean those."""
    return {
        name: {
            **component,
            "paths": [p for p in component["paths"] if p["text"][0] == "!" or p["prefix"].startswith(OWN_FOLDERS)],
        }
        for name, component in components.items()
    }


def _claims(components: Data, paths: Paths, event: str) -> tuple[dict[str, list[str]], list[str]]:
    """The components whose own files changed, with reasons; and the files that no automatic suite tests."""
    direct = {}
    claimed: set[str] = set()
    for name, component in components.items():
        rules = component["on"].get(event)
        hits = paths.claimed(rules["paths"] if rules and "paths" in rules else component["paths"])
        if not hits:
            continue
        if any(suite["events"] != [] for suite in component["suites"]):
            claimed.update(hits)
        deciding = list(dict.fromkeys(hits.values()))[:MAX_PATTERNS_SHOWN]
        groups = (
            [[path for path in hits if hits[path] == pattern] for pattern in deciding] if deciding[1:] else [list(hits)]
        )
        direct[name] = [
            f"{min(files)} matches {pattern}" + (f" (and {count(len(files) - 1, 'more file')})" if files[1:] else "")
            for pattern, files in zip(deciding, groups)
        ]
    return direct, [path for path in paths.all if path not in claimed] if len(claimed) < len(paths.all) else []


def _dependants(components: Data, direct: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Each component that depends on a changed one, with the shortest chain that leads there."""
    users: dict[str, list[str]] = {}
    for name, component in components.items():
        for other in component["depends_on"]:
            users.setdefault(other, []).append(name)
    chains = {name: [name] for name in direct}
    reached, queue = set(), list(direct)
    for name in queue:
        for user in users.get(name, ()):
            chain = chains[name] if len(chains[name]) < 8 else [*chains[name][:5], "...", chains[name][-1]]
            if user not in reached:
                reached.add(user)
                yield user, f"it depends on {' -> '.join(chain)}, where {direct[chain[-1]][0]}"
            if user not in chains:
                chains[user] = [user, *chain]
                queue.append(user)


def _admits(rules: Data, request: Request) -> bool:
    """Does a component's `on` let this event through? What is unknown passes."""
    if request.event == "schedule":
        return not request.cron or request.cron in rules
    if not request.ref.startswith("refs/") or not rules.keys() & {"branches", "tags"}:
        return True
    kind, _, name = request.ref[len("refs/") :].partition("/")
    return bool(Paths([name]).claimed(rules.get("tags" if kind == "tags" else "branches", [])))


class _Choice:
    """The cells chosen so far. Whatever is added only widens it."""

    def __init__(self, manifest: Data, request: Request) -> None:
        self.manifest, self.request = manifest, request
        self.suites = manifests.suites(manifest)
        self.cells: dict[str, set[int]] = {}
        self.tiers: dict[str, str] = {}
        self.pinned: set[tuple[str, int]] = set()  # suite and cell that nothing else can stand in for
        self.reasons: dict[str, dict[str, None]] = {}

    def is_due(self, suite: Data) -> bool:
        events, request = suite["events"], self.request
        if request.full or request.event not in EVENTS:
            return bool(events != [])
        rules = self.manifest["components"][suite["component"]]["on"].get(request.event)
        return (events is None or request.event in events) and (not rules or _admits(rules, request))

    def add_component(self, name: str, cause: str, reasons: list[str]) -> None:
        for suite in self.manifest["components"][name]["suites"]:
            if self.is_due(suite):
                self.add(suite, cause, reasons)

    def add(self, suite: Data, cause: str, reasons: list[str]) -> None:
        """`cause` is `changed` or `dependency`, which the suite's tiers look up, or `full`."""
        request, table = self.request, suite["tiers"]
        tier = (
            "full"
            if request.full or {"all", "full"}.intersection(request.labels)
            else table.get(request.event, {}).get(cause, "full")
        )
        more = [tier for label, tier in table.get("labels", {}).items() if label.lower() in request.labels]
        cells = self.cells.setdefault(suite["id"], set())
        for name in [tier, *more]:
            turns = suite["rotations"].get(name) or [range(len(suite["cells"]))]
            cells.update(turns[request.turn % len(turns)])
        if cause == "full" or request.full or "all" in request.labels:
            self.pinned.update((suite["id"], number) for number in cells)
        self.tiers.setdefault(suite["id"], tier)
        self.reasons.setdefault(suite["component"], {}).update(dict.fromkeys(reasons))

    def add_named(self, prefix: str) -> list[str]:
        """Add what names and labels ask for; returns notes on labels that mean nothing."""
        for name in self.request.names:
            for suite in named_suites(self.manifest, name):
                self.add(suite, "full", ["it was asked for by name"])
        if not self.request.labels:
            return []
        names = {name.lower(): name for name in _names(self.manifest)}
        tiers = {label.lower() for suite in self.suites.values() for label in suite["tiers"].get("labels", ())}
        known, notes = {"all", "full", *names, *tiers}, []
        for label in self.request.labels:
            for suite in named_suites(self.manifest, names[label]) if label in names else ():
                self.add(suite, "full", [f"the pull request has the label {prefix}{label}"])
            if label not in known:
                notes.append(f"the label {prefix}{label} selects nothing; {suggest(label, known)}")
        return notes

    def jobs(self, absent: Container[str]) -> tuple[list[Job], list[tuple[Job, str]]]:
        covered = self._covered(absent)
        queue = [name for name, cells in self.cells.items() if cells.difference(covered.get(name, ()))]
        awaited = set()
        for name in queue:
            for need in self.suites[name]["needs"]:
                if need not in awaited:
                    awaited.add(need)
                    queue.append(need)
                    covered.pop(need, None)  # what is waited for must really run
                    if need not in self.cells:
                        self.add(self.suites[need], "dependency", [f"{name} waits for {need}"])
        jobs, left_out = [], []
        for name, suite in self.suites.items():
            chosen = self.cells.get(name)
            if chosen is None:
                continue
            running, by = [], covered.get(name, {})
            for number in range(len(suite["cells"])):
                if number in chosen and number not in by:
                    running.append(number)
                else:
                    why = f"covered by {by[number]}" if number in by else f"not in the {self.tiers[name]} tier"
                    left_out.append((Job(suite, number), why))
            for half in filter(None, (suite["receives"], name)):
                jobs += [Job(self.suites[half], number) for number in running]
        return jobs, left_out

    def _covered(self, absent: Container[str]) -> dict[str, dict[int, str]]:
        """By suite, the cells that another suite really runs, with that suite's id."""
        covered: dict[str, dict[int, str]] = {}
        for name in self.manifest["project"]["covering"]:  # a suite comes before those that it covers
            if name not in self.cells or name in absent:
                continue
            suite = self.suites[name]
            running = [suite["cells"][n].items() for n in self.cells[name].difference(covered.get(name, ()))]
            for other in suite["covers"]:
                for number in self.cells.get(other, ()):
                    values = self.suites[other]["cells"][number].items()
                    if (other, number) not in self.pinned and any(values <= cell for cell in running):
                        covered.setdefault(other, {}).setdefault(number, name)
        return covered
