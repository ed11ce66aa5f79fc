"""Hold the specs, as the real loader, planner and generator take them, against the originals read afresh."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_gen.adopt.importer import github
from ci_gen.adopt.importer.convert import Imported
from ci_gen.adopt.importer.github import Event, Filter
from ci_gen.adopt.importer.proof_jobs import compare_jobs
from ci_gen.generate.names import WORKFLOWS, workflow_path
from ci_gen.runtime.change import Change
from ci_gen.runtime.console import count, some
from ci_gen.runtime.manifest import ENTRY_WORKFLOW, MANIFEST
from ci_gen.runtime.match import Paths
from ci_gen.runtime.plan import EVENTS, Request, make_plan
from ci_gen.runtime.redefined import own_files
from ci_gen.spec.model import Data, Project

Selection = dict[str, frozenset[str]]  # by component, the files that run it
_NO_DIFF = frozenset([""])  # stands for the change of an event that has none


@dataclass(frozen=True)
class Proof:
    files: int
    events: int
    jobs: int
    differences: list[tuple[str, str]]  # the workflow's file, and what differs


def prove(
    root: Path, imported: Sequence[Imported], project: Project, generated: dict[str, str], files: Sequence[str]
) -> Proof:
    """`files` are the repository's, with submodules by their own paths as GitHub sees them."""
    manifest = json.loads(generated[MANIFEST])
    files = sorted(set(files) - own_files(manifest, None, list(files)))
    differences = [
        (entry.workflow.file, f"there is no component '{entry.component}'")
        for entry in imported
        if entry.component not in project.components
    ]
    imported = [entry for entry in imported if entry.component in project.components]
    old = {entry.component: github.load((root / WORKFLOWS / entry.workflow.file).read_bytes()) for entry in imported}
    new = {entry.component: github.load(generated[workflow_path(entry.component)]) for entry in imported}
    old_on = {entry.component: _moved_triggers(entry, github.triggers(old[entry.component])) for entry in imported}
    new_on = {name: github.triggers(workflow) for name, workflow in new.items()}
    entry_on = (
        {} if project.standalone else github.triggers(github.load(generated[ENTRY_WORKFLOW].partition("\njobs:\n")[0]))
    )
    events = _events([*old_on.values(), *new_on.values(), entry_on], project.default_branch)
    names, planner = Filter(files), _Planner(manifest, files)
    found: dict[tuple[str, str], list[str]] = {}
    for event in events:
        before = _by_filters(old_on, event, names)
        after = planner.select(event) if project.standalone or github.starts(entry_on, event) else {}
        if project.standalone:  # the planner speaks for `ci-run`, and the workflows' own filters for GitHub
            outcomes = [_by_filters(new_on, event, names), after] if event.name != "workflow_dispatch" else [after]
        else:
            outcomes = [after]
        for entry in imported:
            for outcome in outcomes:
                for what in _compare(
                    before.get(entry.component, frozenset()), outcome.get(entry.component, frozenset())
                ):
                    found.setdefault((entry.workflow.file, what), []).append(str(event))
    differences += [(file, f"{what}, on {some(list(dict.fromkeys(when)))}") for (file, what), when in found.items()]
    jobs = 0
    for entry in imported:
        name = entry.component
        differences += [
            (entry.workflow.file, what) for what in compare_jobs(entry, old[name], new[name], project.components[name])
        ]
        jobs += sum(len(suite.matrix.cells) for suite in project.components[name].suites)
    return Proof(len(files), len(events), jobs, differences)


def _moved_triggers(entry: Imported, on: Data) -> Data:
    """The triggers, less those that the user is told to leave in the original."""
    whole = {name.partition(" ")[0] for name in entry.triggers.kept}.difference(entry.triggers.events)
    return {event: filters for event, filters in on.items() if event in EVENTS and event not in whole}


def _events(triggers: list[Data], default_branch: str) -> list[Event]:
    """Each event, with a branch, tag or cron for every one that a trigger names, and some that none does."""
    events = {Event("workflow_dispatch")}
    for name in ("pull_request", "push", "merge_group"):
        for kind, folder in (("branches", "heads"), ("tags", "tags"))[: 1 + (name == "push")]:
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


def _by_filters(triggers: dict[str, Data], event: Event, files: Filter) -> Selection:
    started = {name: on[event.name] for name, on in triggers.items() if github.starts(on, event)}
    return {name: files.passing(filters, "paths") if event.has_diff else _NO_DIFF for name, filters in started.items()}


def _compare(before: frozenset[str], after: frozenset[str]) -> Iterator[str]:
    for files, verb in ((before - after, "no longer"), (after - before, "newly")) if before != after else ():
        if files == _NO_DIFF:
            yield f"it {verb} runs"
        elif files:
            yield f"it {verb} runs for {count(len(files), 'file')} ({some(sorted(files))})"


class _Planner:
    """Plans a change to each file. Files that every pattern list treats alike need only one plan between them."""

    def __init__(self, manifest: Data, files: Sequence[str]) -> None:
        self.manifest, paths = manifest, Paths(files)
        lists = [manifest["project"]["ignore"]]
        for component in manifest["components"].values():
            lists += [component["paths"], *(on["paths"] for on in component["on"].values() if "paths" in on)]
        marks: dict[str, list[int]] = {file: [] for file in files}
        for number, patterns in enumerate({json.dumps(patterns): patterns for patterns in lists}.values()):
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
        planned = {job.suite["id"] for job in plan.jobs} - {job.suite["id"] for job, _ in plan.left_out}
        return [
            name
            for name in plan.reasons
            if all(s["id"] in planned for s in self.manifest["components"][name]["suites"])
        ]
