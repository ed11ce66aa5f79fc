"""Which of the listed tests this job runs: those that failed or are affected, and its shard of them."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ...core.console import some
from ...core.saved_plan import Shard
from . import Place, Request
from .model import Test

# In a test's parameters: a UUID, a date, a time of day, or a long number such as a timestamp.
_VARYING = re.compile(r"\w{8}(-\w{4}){3}-\w{12}|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?|[0-9a-f]{9,}(\.\d+)?")


class Choice(NamedTuple):
    tests: list[Test]  # to run, in the listing's order
    own: set[str]  # those whose verdicts are this job's; the rest are fixtures that another shard counts
    due: list[str]  # the keys of those in all the shards together
    part: Literal["", "affected", "failed"] = ""
    left_out: int = 0
    note: str = ""


def choose(tests: list[Test], request: Request) -> Choice:
    names = [test.name for test in tests]
    note = ""
    if request.only:
        failed = set(request.only)
        wanted = [name for name in names if request.hide(name) in failed]
        gone = failed.difference(map(request.hide, wanted))
        if not gone:  # these are already one shard's
            due = with_fixtures(tests, wanted)
            return Choice(due, {test.name for test in due}, [test.key for test in due], "failed", len(tests) - len(due))
        note = f"Not only the failed tests run, because the listing no longer has {some(sorted(gone))}."
    due = with_fixtures(tests, request.keep(names)) if request.keep else tests
    keys = [test.key for test in due]
    own = share(due, request.shard, request.shared_seconds) if request.shard else {test.name for test in due}
    left_out = len(tests) - len(due)
    return Choice(with_fixtures(due, own), own, keys, "affected" if left_out else "", left_out, note)


def with_fixtures(tests: list[Test], wanted: Iterable[str]) -> list[Test]:
    """The wanted tests, with their fixtures and the rest of their groups."""
    by_name = {test.name: test for test in tests}
    groups = by_group(tests)
    found: set[str] = set()
    pending = list(wanted)
    while pending:
        name = pending.pop()
        if name in by_name and name not in found:
            found.add(name)
            pending += by_name[name].brings
            pending += [test.name for test in groups.pop(by_name[name].group, ())]
    return [test for test in tests if test.name in found]


def by_group(tests: Iterable[Test]) -> dict[str, list[Test]]:
    groups: dict[str, list[Test]] = {}
    for test in tests:
        if test.group:
            groups.setdefault(test.group, []).append(test)
    return groups


def steady(name: str, place: Place) -> str:
    """The name without what may differ between shards. Tests that have the same one stay in one shard."""
    for variable, folder in (("$RUNNER_TEMP", place.env.get("RUNNER_TEMP")), ("$GITHUB_WORKSPACE", place.root)):
        if folder:
            name = name.replace(f"{folder}/", f"{variable}/")
    function, bracket, parameters = name.partition("[")
    return function + bracket + _VARYING.sub("*", parameters)


def share(tests: list[Test], shard: Shard, seconds: Mapping[str, float]) -> set[str]:
    """One shard's tests. It depends only on the set of tests and the times, so every shard divides them alike."""
    # Tests that skipped have the time 0. They count as usual ones, or one shard would get them all.
    keys = {test.name: test.key for test in tests}
    times = {key: seconds[key] for key in keys.values() if seconds.get(key, 0) > 0}
    usual = sum(sorted(times.values())) / len(times) if times else 1.0
    parts = []
    for part in inseparable(tests):
        names = sorted(keys[name] for name in part)
        parts.append((sum(times.get(name, usual) for name in names), names, part))
    loads = [(0.0, number) for number in range(1, shard.total + 1)]
    own: set[str] = set()
    for time, _, part in sorted(parts, key=lambda item: (-item[0], item[1])):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + time, number))
        if number == shard.number:
            own.update(part)
    return own


def inseparable(tests: list[Test]) -> list[list[str]]:
    """The tests that groups, DEPENDS and `steady` tie together. A fixture ties none, since it can run again."""
    by_name = {test.name: test for test in tests}
    links: dict[str, list[str]] = {name: [] for name in by_name}
    first_of_group: dict[str, str] = {}
    first_alike: dict[str, str] = {}
    for test in tests:
        tied = [first_alike.setdefault(test.key, test.name)]
        if test.group:
            tied.append(first_of_group.setdefault(test.group, test.name))
        for name in test.after:
            if name in by_name and name not in test.brings and test.name not in by_name[name].brings:
                tied.append(name)
        for name in tied:
            links[test.name].append(name)
            links[name].append(test.name)
    parts = []
    unseen = set(by_name)
    for name in by_name:
        part, pending = [], [name]
        while pending:
            if (other := pending.pop()) in unseen:
                unseen.remove(other)
                part.append(other)
                pending += links[other]
        if part:
            parts.append(part)
    return parts
