"""Which baseline runs is each current run to be compared with?"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

from ci_gen.report.bench.files import Found, Side
from ci_gen.report.bench.model import Run
from ci_gen.runtime.core.console import UserError, count, printable, some

Items = tuple[tuple[str, str], ...]


class Key(NamedTuple):
    """Runs with equal keys are repeats of one experiment."""

    benchmark: str
    workload: Items
    setup: Items

    def facts(self) -> dict[str, str]:
        return {"benchmark": self.benchmark, **dict(self.workload), **dict(self.setup)}


Groups = Mapping[Key, Sequence[Found]]


@dataclass(frozen=True)
class Pair:
    """One experiment's runs. One side is empty if it vanished or is new."""

    title: str
    metadata: Mapping[str, str]
    baseline: Sequence[Run]
    current: Sequence[Run]
    notes: Sequence[str] = ()


def pair(baseline: Side, current: Side, ignore: Sequence[str] = (), history: int = 1) -> list[Pair]:
    old, new = _group(baseline, ignore), _group(current, ignore)
    dated = any(one.dated_by_name for one in baseline.found) or len(_recent(baseline.found, 1)) < len(baseline.found)
    matches = {key: key for key in new if key in old}
    if not matches and not dated:
        matches = _loose_matches(old, new, baseline.only_files and current.only_files)
    if not matches:
        raise UserError(_no_match(old, new))
    vanished = _vanished(old, new, matches, dated)
    titles = _titles([*new, *vanished])
    pairs = []
    for key in [*new, *vanished]:
        twin = key if key in vanished else matches.get(key)
        before, before_notes = _latest(old[twin] if twin else [], history, "baseline")
        after, after_notes = _latest(new.get(key, []), 1, "current side")
        notes = before_notes + after_notes
        if twin and twin != key:
            notes.append(f"Compared although they differ in {_describe(twin, key)}.")
        pairs.append(Pair(titles[key], dict(key.workload + key.setup), before, after, notes))
    return pairs


def _group(side: Side, ignore: Sequence[str]) -> Groups:
    def counts(name: str) -> bool:
        return not any(fnmatchcase(name, pattern) for pattern in ignore)

    def kept(items: Mapping[str, str]) -> Items:
        return tuple(sorted(item for item in items.items() if counts(item[0])))

    groups = defaultdict(list)
    for found in side.found:
        run = found.run
        name = "benchmark" if "benchmark" in ignore else run.benchmark
        groups[Key(name, kept(run.workload), kept(run.setup))].append(found)
    return dict(groups)


def _loose_matches(old: Groups, new: Groups, only_files: bool) -> dict[Key, Key]:
    """With no exact match, two builds or machines are being compared: pair what is unambiguous without the setup."""
    views: list[Callable[[Key], Hashable]] = [lambda key: (key.benchmark, key.workload), lambda key: key.workload]
    if only_files:
        views.append(lambda key: None)
    for view in views:
        candidates: dict[Hashable, tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
        for index, groups in enumerate((old, new)):
            for key in groups:
                candidates[view(key)][index].append(key)
        matches = {
            after[0]: before[0]
            for before, after in candidates.values()
            if len(before) == len(after) == 1 and _alike(old[before[0]][0].run, new[after[0]][0].run)
        }
        if matches:
            return matches
    return {}


def _alike(one: Run, other: Run) -> bool:
    first, second = ({path for regions in run.metrics.values() for path in regions} for run in (one, other))
    return not (one.declared or other.declared or first.isdisjoint(second))


def _vanished(old: Groups, new: Groups, matches: Mapping[Key, Key], dated: bool) -> list[Key]:
    """Baselines that no current run matches. A history also holds retired benchmarks and other machines' results."""
    used = set(matches.values())
    left = [key for key in old if key not in used]
    if not dated:
        return left
    names = {key.benchmark for key in new}
    foreign = {key.setup for key in left if key.benchmark in names} - {key.setup for key in new}
    newest = _dates(_recent([found for key in used for found in old[key]], 1))
    first, last = min(newest, default=None), max(newest, default=None)

    def contemporary(found: Found) -> bool:
        return not (found.date and first and last) or max(first - found.date, found.date - last) < found.gap

    return [key for key in left if key.setup not in foreign and any(map(contemporary, old[key]))]


def _dates(found: Iterable[Found]) -> list[datetime]:
    return [one.date for one in found if one.date]


def _recent(found: Sequence[Found], history: int) -> list[Found]:
    """The undated runs, and each folder's latest `history` batches. A long pause ends a batch."""
    timelines = defaultdict(list)
    for one in found:
        if one.date:
            timelines[one.folder].append((one.date, one))
    recent = [one for one in found if not one.date]
    for timeline in timelines.values():
        timeline.sort(key=lambda item: item[0])
        pauses = [index for index, ((a, _), (b, one)) in enumerate(pairwise(timeline), 1) if b - a >= one.gap]
        batch_starts = [0, *pauses]
        first = batch_starts[-history:][0]
        recent += [one for _, one in timeline[first:]]
    return recent


def _latest(found: Sequence[Found], history: int, side: str) -> tuple[list[Run], list[str]]:
    recent = _recent(found, history)
    runs = [one.run for one in recent]
    if len(recent) == len(found):
        return runs, []
    older = count(len(found) - len(recent), "older run")
    return runs, [f"The {side} is the results since {min(_dates(recent)):%Y-%m-%d}, without {older}."]


def _titles(keys: Sequence[Key]) -> dict[Key, str]:
    """Each benchmark's name, with as much metadata as tells it from its namesakes."""
    namesakes = defaultdict(list)
    for key in keys:
        namesakes[key.benchmark].append(key)
    titles = {}
    for name, group in namesakes.items():
        common = set.intersection(*(set(key.workload + key.setup) for key in group))
        for key in group:
            own = [f"{label}={value}" for label, value in key.workload + key.setup if (label, value) not in common]
            titles[key] = f"{name} ({', '.join(own)})" if own else name
    return titles


def _differences(one: Key, other: Key) -> dict[str, tuple[str, str]]:
    first, second = one.facts(), other.facts()
    both = {name: (first.get(name, "unset"), second.get(name, "unset")) for name in first | second}
    return {name: values for name, values in both.items() if first.get(name) != second.get(name)}


def _describe(one: Key, other: Key) -> str:
    return some([f"{name} ({a:.40} against {b:.40})" for name, (a, b) in _differences(one, other).items()], 4)


def _no_match(old: Groups, new: Groups) -> str:
    key = next(iter(new))
    nearest = min(old, key=lambda other: (other.benchmark != key.benchmark, len(_differences(other, key))))
    return printable(
        f"no current run matches a baseline. The nearest to {new[key][0].run.file} is {old[nearest][0].run.file}, "
        f"which differs in {_describe(nearest, key)}. To compare them anyway, give --ignore-metadata KEY for each"
    )
