"""Hold the specs, as the real loader, planner and generator take them, against the originals read afresh."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_gen.adopt.importer import github
from ci_gen.adopt.importer.calls import inlined
from ci_gen.adopt.importer.composites import written_out
from ci_gen.adopt.importer.convert import Imported
from ci_gen.adopt.importer.github import Event, Filter
from ci_gen.adopt.importer.originals import Leave, action_file, read
from ci_gen.adopt.importer.proof_jobs import compare_jobs
from ci_gen.adopt.importer.proof_starts import starts
from ci_gen.adopt.importer.systems import divided
from ci_gen.generate.names import WORKFLOWS, workflow_path
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, MANIFEST
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.manifest import Manifest, parse
from ci_gen.runtime.select.match import Paths
from ci_gen.runtime.select.plan import EVENTS, Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.runtime.select.redefined import own_files
from ci_gen.spec.model import Data, Project, slug

Selection = dict[str, frozenset[str]]  # by component, the files that run it
_NONE = frozenset[str]()
_NO_DIFF = frozenset([""])  # stands for the change of an event that has none


@dataclass(frozen=True)
class Difference:
    workflow: str
    difference: str
    files: Sequence[str] = ()  # those whose changes it concerns
    events: Sequence[str] = ()


@dataclass(frozen=True)
class Proof:
    files: int
    events: int
    jobs: int
    differences: list[Difference]
    idle: list[Difference]  # jobs that only the triggers which stay in the original can start


@dataclass(frozen=True)
class _Pair:
    """An original and the workflow of its component, each as GitHub reads it."""

    entry: Imported
    old: Data
    new: Data
    old_on: Data
    new_on: Data  # its own triggers if it is standalone, or else its caller's


def prove(
    root: Path, imported: Sequence[Imported], project: Project, generated: dict[str, str], files: Sequence[str]
) -> Proof:
    """`files` are the repository's, with submodules by their own paths as GitHub sees them."""
    manifest = parse(generated[MANIFEST].encode())
    files = sorted(set(files) - own_files(manifest, None, sorted(files)))
    caller = None if project.standalone else github.load(generated[ENTRY_WORKFLOW].partition("\njobs:\n")[0])
    pairs, differences = {}, []
    idle: list[Difference] = []
    for entry in imported:
        name, file = entry.component, entry.workflow.file
        if name not in project.components:
            differences.append(Difference(file, f"there is no component '{name}'"))
            continue
        old = divided(inlined(_load(root, file), lambda callee: _callee(root, callee), (file,)).workflow)
        old = written_out(old, lambda folder: _action(root, folder))
        new = github.load(generated[workflow_path(name)])
        pairs[name] = _Pair(
            entry, old, new, _moved_triggers(entry, github.triggers(old)), github.triggers(caller or new)
        )
        found = [*_lost_activities(pairs[name]), *compare_jobs(entry, old, new, project)]
        for what, is_a_test in _stranded(pairs[name]):
            (differences if is_a_test else idle).append(Difference(file, what))
        differences += [Difference(file, what) for what in found]
    events = _events([on for pair in pairs.values() for on in (pair.old_on, pair.new_on)], project.default_branch)
    differences += _compare_selection(pairs, events, manifest, files, project.standalone)
    jobs = sum(len(suite.matrix.cells) for name in pairs for suite in project.components[name].suites)
    return Proof(len(files), len(events), jobs, sorted(differences, key=lambda difference: difference.workflow), idle)


def _load(root: Path, file: str) -> Data:
    workflow: Data = github.load((root / WORKFLOWS / file).read_text("utf-8-sig"))
    return workflow


def _action(root: Path, folder: str) -> object:
    path = action_file(root, folder)
    return path and github.load(path.read_text("utf-8-sig"))


def _callee(root: Path, file: str) -> Data | None:
    try:
        return _load(root, file) if "workflow_call" in read(root, file).events else None
    except Leave:
        return None


def _stranded(pair: _Pair) -> Iterator[tuple[str, bool]]:
    """Each job that can no longer start, and whether it tested pull requests."""
    triggers = pair.entry.triggers  # without filters that can match nothing
    had_requests = "pull_request" in triggers.refs or any(name.startswith("pull_request (") for name in triggers.kept)
    for job_id in pair.old["jobs"]:
        own_id = slug(job_id if len(pair.old["jobs"]) > 1 else pair.entry.component)
        before = starts(pair.old["jobs"], job_id, github.triggers(pair.old))
        after = starts(pair.new["jobs"], own_id, pair.new_on) & starts(pair.old["jobs"], job_id, pair.new_on)
        after -= {("pull_request", "edited")}  # which only repeats the verdict
        tested = sorted(activity for _, activity in before if activity not in ("", "closed", "edited"))
        if tested and had_requests and not after - {("workflow_dispatch", "")}:
            yield (
                f"job {job_id} can no longer start, as it did on these pull request activities: {', '.join(tested)}",
                True,
            )
        elif before and not after:
            events = ", ".join(sorted(f"{event} ({kind})" if kind else event for event, kind in before))
            yield f"job {job_id} can no longer start from the specs, only on {events}", False


def _compare_selection(
    pairs: dict[str, _Pair], events: list[Event], manifest: Manifest, files: Sequence[str], standalone: bool
) -> list[Difference]:
    names, planner = Filter(files), _Planner(manifest, files)
    found: dict[tuple[str, str, frozenset[str]], dict[str, None]] = {}
    for event in events:
        planned = planner.select(event)
        for name, pair in pairs.items():
            before = _by_filters(pair.old_on, event, names)
            outcomes = [planned.get(name, _NONE) if github.starts(pair.new_on, event) else _NONE]
            if standalone and event.name != "workflow_dispatch":  # in Actions, the workflow's own filters decide
                outcomes.append(_by_filters(pair.new_on, event, names))
            for after in outcomes:
                for what, changed in (("it no longer runs", before - after), ("it newly runs", after - before)):
                    if changed:
                        found.setdefault((pair.entry.workflow.file, what, changed), {})[str(event)] = None
    return [Difference(file, what, sorted(paths - _NO_DIFF), list(when)) for (file, what, paths), when in found.items()]


def _lost_activities(pair: _Pair) -> Iterator[str]:
    kept = " ".join(name for name in pair.entry.triggers.kept if name.startswith("pull_request ("))
    lost = github.activities(pair.old_on) - github.activities(pair.new_on) if "pull_request" in pair.new_on else ()
    for activity in sorted(lost):
        if activity not in re.findall(r"\w+", kept):
            yield f"it no longer runs on the pull request activity '{activity}'"


def _moved_triggers(entry: Imported, on: Data) -> Data:
    """The triggers, less those that the user is told to leave in the original."""
    whole = {name.partition(" ")[0] for name in entry.triggers.kept}.difference(entry.triggers.events)
    return {event: filters for event, filters in on.items() if event in EVENTS and event not in whole}


def _events(triggers: list[Data], default_branch: str) -> list[Event]:
    """Each event, with a branch, tag or cron for every one that a trigger names, and some that none does."""
    events = {Event("workflow_dispatch")}
    for name in ("pull_request", "push", "merge_group"):
        kinds = {"branches": "heads", "tags": "tags"} if name == "push" else {"branches": "heads"}
        for kind, folder in kinds.items():
            written = [
                pattern
                for on in triggers
                for key in (kind, f"{kind}-ignore")
                for pattern in github.as_list(on.get(name, {}).get(key))
            ]
            refs = {default_branch, "other", "some/other"}.union(
                *(github.examples(str(pattern)) for pattern in written)
            )
            events |= {Event(name, f"refs/{folder}/{ref}") for ref in refs if ref and not ref.endswith("/")}
    crons = (entry["cron"] for on in triggers for entry in on.get("schedule", ()))
    events |= {Event("schedule", cron=" ".join(str(cron).split())) for cron in crons}
    return sorted(
        events, key=lambda event: (EVENTS.index(event.name), event.ref != f"refs/heads/{default_branch}", str(event))
    )


def _by_filters(on: Data, event: Event, files: Filter) -> frozenset[str]:
    if not github.starts(on, event):
        return _NONE
    return files.passing(on[event.name], "paths") if event.has_diff else _NO_DIFF


class _Planner:
    """Plans a change to each file. Files that every pattern list treats alike need only one plan between them."""

    def __init__(self, manifest: Manifest, files: Sequence[str]) -> None:
        self.manifest, paths = manifest, Paths(files)
        lists = [manifest.project.ignore]
        for component in manifest.components.values():
            lists += [
                *component.paths,
                *component.despite_ignore,
                *(on.paths for on in component.on.values() if on.paths),
            ]
        marks: dict[str, list[int]] = {file: [] for file in files}
        for number, patterns in enumerate(dict.fromkeys(lists)):
            for file in paths.claimed(patterns):
                marks[file].append(number)
        alike: dict[tuple[int, ...], list[str]] = {}
        for file, numbers in marks.items():
            alike.setdefault(tuple(numbers), []).append(file)
        self.groups = list(alike.values())
        self._known: dict[tuple[str, frozenset[str]], Selection] = {}

    def select(self, event: Event) -> Selection:
        due = self._running(Change(everything="the event has no diff"), event)
        if not event.has_diff:
            return dict.fromkeys(due, _NO_DIFF)
        # A branch decides only which components are due.
        if (key := (event.name, frozenset(due))) not in self._known:
            chosen: dict[str, list[str]] = {}
            for files in self.groups if due else ():
                for name in self._running(Change(files[:1]), event):
                    chosen.setdefault(name, []).extend(files)
            self._known[key] = {name: frozenset(files) for name, files in chosen.items()}
        return self._known[key]

    def _running(self, change: Change, event: Event) -> list[str]:
        """The components that run in full; one that would run in part counts as not run."""
        plan = make_plan(self.manifest, Request(change, event.name, ref=event.ref, cron=event.cron))
        planned = {job.suite.id for job in [*plan.jobs, *(omitted.job for omitted in plan.held)]}  # see `compare_jobs`
        planned -= {omitted.job.suite.id for omitted in plan.left_out}
        return [
            name for name in plan.reasons if all(suite.id in planned for suite in self.manifest.components[name].suites)
        ]
