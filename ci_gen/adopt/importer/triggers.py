"""When a workflow runs: its own triggers, and those of the project that holds them all."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ci_gen.adopt.importer.originals import Leave, Workflow, expect
from ci_gen.generate.emit import Inline
from ci_gen.runtime.core.console import some
from ci_gen.runtime.select.plan import EVENTS
from ci_gen.spec.document import given, is_null, listed
from ci_gen.spec.model import Data
from ci_gen.spec.patterns import PatternError, compile_pattern, escape, normalize

ALL = ["**"]
CHANGES = ("pull_request", "push", "merge_group")
USUAL_TYPES = ["opened", "synchronize", "reopened"]
READY = "ready_for_review"

_IDLE = ("closed", "edited")  # activities for which ci-gen tests nothing
_PRIVILEGED = "ci-gen does not run on {}, where a fork's code could reach secrets"
Refs = dict[str, list[str]]  # `branches` and, for a push, `tags`


@dataclass
class Triggers:
    refs: dict[str, Refs] = field(default_factory=dict)  # by event
    paths: dict[str, list[str]] = field(default_factory=dict)  # by event
    crons: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)  # of pull requests
    by_hand: bool = False
    kept: list[str] = field(default_factory=list)  # what the original must go on answering
    notes: list[str] = field(default_factory=list)

    @property
    def events(self) -> list[str]:
        others = {"schedule": bool(self.crons), "workflow_dispatch": self.by_hand}
        return [event for event in EVENTS if event in self.refs or others.get(event)]

    @property
    def filtered(self) -> bool:
        return any(paths != ALL for paths in self.paths.values())


def common_types(workflows: Iterable[Workflow]) -> list[str]:
    """The pull-request activities to run on: those that mean new code, that a job waits for, or that most ask for."""
    voters = [workflow for workflow in workflows if "pull_request" in workflow.events]
    votes: Counter[str] = Counter()
    for workflow in voters:
        types = [str(name) for name in listed(given(workflow.events["pull_request"]).get("types"))]
        for name in types if "synchronize" in types else ():
            is_awaited = name.endswith("labeled") or name in json.dumps(workflow.jobs)
            votes[name] += len(voters) if is_awaited else 1
    wanted = (name for name, number in votes.items() if 2 * number > len(voters) and name not in _IDLE)
    return _distinct([*USUAL_TYPES, READY, *wanted])


def read_triggers(workflow: Workflow, common: Sequence[str]) -> Triggers:
    triggers = Triggers()
    for event, value in workflow.events.items():
        if event == "schedule":
            entries = [expect(entry, dict, "`cron:`") for entry in expect(value, list, "a list of `cron:`")]
            if all(entry.keys() == {"cron"} for entry in entries):
                triggers.crons = [" ".join(expect(e["cron"], str, "a cron expression").split()) for e in entries]
            else:
                triggers.kept.append("schedule")
            continue
        filters = {} if value is None or is_null(value) else given(expect(value, dict, f"the filters of {event}"))
        if event in CHANGES:
            _add_change(triggers, str(event), filters, common)
        elif event == "workflow_dispatch" and not given(filters.get("inputs")):
            triggers.by_hand = True
        else:
            triggers.kept.append(str(event))
    # The point of such a workflow is what it does for pull requests; its push trigger alone is not worth a suite.
    privileged = (
        "pull_request_target" in triggers.kept and not triggers.filtered and "pull_request" not in triggers.refs
    )
    if privileged or not (triggers.refs.keys() & {"pull_request", "push"} or triggers.crons):
        raise Leave(_why_not(workflow, triggers))
    return triggers


def _why_not(workflow: Workflow, triggers: Triggers) -> str:
    for event in sorted(workflow.events.keys() & {"pull_request_target", "workflow_run"}):
        return _PRIVILEGED.format(event)
    if "push (tags)" in triggers.kept or "release" in triggers.kept:
        return "it is for releases: no pull request or push to a branch starts it"
    if "workflow_call" in triggers.kept:
        return "it is for other workflows to call, which suites can do too"
    if triggers.notes:
        return triggers.notes[0]
    return f"no change or schedule starts it, only {some([*triggers.kept, *triggers.events], 5) or 'nothing'}"


def _add_change(triggers: Triggers, event: str, filters: Data, common: Sequence[str]) -> None:
    kinds = ("branches", "tags") if event == "push" else ("branches",)
    found = {kind: _patterns(filters, kind, triggers.notes) for kind in kinds}
    # A push filter that names only branches admits no tag, and the other way round.
    refs = {kind: patterns or [] for kind, patterns in found.items()}
    if all(patterns is None for patterns in found.values()):
        refs = dict.fromkeys(kinds, ALL)
    paths = _patterns(filters, "paths", triggers.notes)
    if paths == [] or not refs["branches"]:
        if refs.get("tags"):
            triggers.kept.append("push (tags)")
        return
    if event == "pull_request":
        types = [str(name) for name in listed(filters.get("types"))] or USUAL_TYPES
        # Other activity would start every suite, or give a green gate to a run that tested nothing.
        own = [name for name in types if name not in common or "synchronize" not in types]
        if own:
            triggers.kept.append(f"pull_request ({', '.join(own)})")
        if own == types:
            return
        triggers.types = [name for name in types if name not in own]
    triggers.refs[event] = {kind: patterns for kind, patterns in refs.items() if patterns}
    triggers.paths[event] = paths or ALL


def _patterns(filters: Data, key: str, notes: list[str]) -> list[str] | None:
    """A filter or its `-ignore` form as one list, less what can match nothing. None if there is no filter."""
    patterns = [str(expect(pattern, str, "a pattern")) for pattern in listed(filters.get(key))]
    ignored = [str(expect(pattern, str, "a pattern")) for pattern in listed(filters.get(f"{key}-ignore"))]
    if patterns and ignored:
        raise Leave(f"GitHub refuses `{key}` beside `{key}-ignore`; remove one")
    if ignored:
        patterns = [*ALL, *(pattern[1:] if pattern[:1] == "!" else f"!{pattern}" for pattern in ignored)]
    if not patterns:
        return None
    usable = []
    for pattern in patterns:
        try:
            compile_pattern(pattern)
            remedy = None if normalize(pattern) == pattern else f"add '{normalize(pattern)}' if it was meant"
        except PatternError as error:
            remedy = ": ".join(error.args)
        if not remedy:
            usable.append(pattern)
        elif (note := f"'{pattern}' in `{key}` matches nothing on GitHub, so it is left out; {remedy}") not in notes:
            notes.append(note)
    return usable if any(pattern[0] != "!" for pattern in usable) else []


def combined(everyone: Sequence[Triggers]) -> Triggers:
    """Triggers that fire whenever one of these does."""
    union = Triggers(crons=_distinct(cron for one in everyone for cron in one.crons), by_hand=True)
    union.types = _distinct([*USUAL_TYPES, *(name for one in everyone for name in one.types)])
    for event in CHANGES:
        for kind in ("branches", "tags"):
            if lists := [one.refs[event][kind] for one in everyone if kind in one.refs.get(event, ())]:
                widest = _distinct(pattern for patterns in lists for pattern in patterns if pattern[0] != "!")
                same = all(patterns == lists[0] for patterns in lists)
                union.refs.setdefault(event, {})[kind] = lists[0] if same else ALL if "**" in widest else widest
    return union


def project_keys(union: Triggers, default_branch: str, standalone: bool) -> Data:
    """`on` and `schedule`, where they are not the defaults."""
    on: Data = {}
    usual = {"pull_request": {"branches": ALL}, "push": {"branches": [escape(default_branch)]}}
    for event, default in (usual | {"merge_group": None if standalone else {"branches": ALL}}).items():
        refs = union.refs.get(event)
        if refs != default:
            on[event] = Inline(refs) if refs else False
    if union.types != USUAL_TYPES:  # with `edited`, the gate notices a change of base branch
        types = union.types if standalone else [*union.types, "edited"]
        on["pull_request"] = Inline(on.get("pull_request", {}), types=types)
    return {key: value for key, value in (("on", on), ("schedule", union.crons)) if value}


def component_keys(own: Triggers, union: Triggers) -> Data:
    """`paths`, and `on` and `events` where the workflow ran less often than the project will."""
    paths = own.paths.get("pull_request") or own.paths.get("push") or own.paths.get("merge_group")
    on: Data = {}
    for event in (event for event in CHANGES if event in own.refs):
        narrowed: dict[str, Any] = dict(own.refs[event]) if own.refs[event] != union.refs[event] else {}
        if narrowed := narrowed | ({"paths": own.paths[event]} if own.paths[event] != paths else {}):
            on[event] = Inline(narrowed) if len(str(narrowed)) < 100 else narrowed
    if own.crons and set(own.crons) != set(union.crons):
        on["schedule"] = own.crons
    events = own.events if own.events != union.events else None
    return {key: value for key, value in (("paths", paths), ("on", on), ("events", events)) if value}


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
