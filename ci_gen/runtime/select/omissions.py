"""From the chosen cells to jobs: what is covered, waited for, offline or held."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from .manifest import Manifest, Stage, Suite
from .plan import RELEASE_LABEL, Job, Omitted, Request, jobs_of


class Choice:
    """The cells of one suite that are wanted, by number."""

    def __init__(self) -> None:
        self.cells: set[int] = set()
        self.pinned: set[int] = set()  # those that no other suite can stand in for
        self.tier = ""  # empty if only an edit or a name chose them
        self.asked = False  # by a name or a label


def settle(
    manifest: Manifest,
    request: Request,
    choices: Mapping[str, Choice],
    absent: Container[str],
    add_awaited: Callable[[Suite, str], None],
) -> tuple[list[Job], list[Omitted], list[Omitted]]:
    """The jobs that run, those that are left out, and those that are held. `add_awaited` adds to `choices`."""
    hosts = _Hosts(manifest, request, choices)
    covered = _covered(manifest, choices, absent, hosts)
    _add_prerequisites(manifest, choices, covered, add_awaited)
    jobs, left_out, held = [], [], []
    for name, suite in manifest.suites.items():
        if name not in choices:
            continue
        choice, covering = choices[name], covered.get(name, {})
        for job in jobs_of(suite):
            omitted: Omitted | None
            if job.number in covering:
                omitted = Omitted(job, "covered", covering[job.number])
            elif job.number not in choice.cells:
                omitted = Omitted(job, "tier", choice.tier) if choice.tier else Omitted(job, "unchanged", "")
            else:
                omitted = hosts.obstacle(job) or hosts.awaited_hold(job)
            if not omitted:
                jobs.append(job)
            elif omitted.cause in ("draft", "label"):
                held.append(omitted)
            elif not job.stage.builds or omitted.cause == "offline":
                left_out.append(omitted)
    return jobs, left_out, held


class _Hosts:
    """Which jobs cannot have their host now."""

    def __init__(self, manifest: Manifest, request: Request, choices: Mapping[str, Choice]) -> None:
        self.manifest, self.request, self.choices = manifest, request, choices
        prefix = manifest.project.label_prefix
        self.label = prefix + RELEASE_LABEL if prefix else ""
        self.may_hold = request.event == "pull_request" and not request.local and RELEASE_LABEL not in request.labels
        if request.full and not request.draft:
            self.may_hold = False
        self._holds: dict[str, Omitted | None] = {}  # by suite

    def obstacle(self, job: Job) -> Omitted | None:
        """A job also depends on the host that builds for it."""
        stages = [job.stage, *(stage for stage in job.suite.stages[:1] if stage.builds)]
        for stage in filter(None, [*stages, _offline_giver(self.manifest, job.suite)]):
            if stage.offline and not (self.request.local and self.choices[job.suite.id].asked):
                return Omitted(job, "offline", f"{stage.host} is offline: {stage.offline}")
        for stage in stages if self.may_hold else ():
            if stage.hold == "label" or (stage.hold == "draft" and self.request.draft):
                return Omitted(job, stage.hold, self.label)
        return None

    def awaited_hold(self, job: Job) -> Omitted | None:
        """What waits for a held job is held with it."""
        for suite in self.manifest.awaited(job.suite) if self.may_hold else ():
            if suite.id not in self._holds:
                self._holds[suite.id] = self._first_hold(suite)
            hold = self._holds[suite.id]
            if hold:
                return hold._replace(job=job)
        return None

    def _first_hold(self, suite: Suite) -> Omitted | None:
        for job in jobs_of(suite, self.choices[suite.id].cells):
            omitted = self.obstacle(job) or self.awaited_hold(job)
            if omitted and omitted.cause != "offline":
                return omitted
        return None

    def usable_cells(self, suite: Suite) -> set[int]:
        """The chosen cells that will really be tested."""
        cells = self.choices[suite.id].cells
        before = (job for other in self.manifest.upstream(suite) for job in jobs_of(other))
        if self.may_hold and any(it and it.cause != "offline" for it in map(self.obstacle, before)):
            return set()
        return cells - {job.number for job in jobs_of(suite, cells) if self.obstacle(job)}


def _offline_giver(manifest: Manifest, suite: Suite) -> Stage | None:
    """If all that it receives would come from hosts that are offline, one of those. It could then only fail."""
    if not suite.takes:
        return None
    found = []
    for giver in (other for other in manifest.awaited(suite) if other.gives):
        first = giver.stages[0]
        is_down = first.offline and (first.builds or all(stage.offline for stage in giver.stages))
        found.append(first if is_down else _offline_giver(manifest, giver))
    return found[0] if found and all(found) else None


def _covered(
    manifest: Manifest, choices: Mapping[str, Choice], absent: Container[str], hosts: _Hosts
) -> dict[str, dict[int, str]]:
    """By suite, the cells that another suite really runs, with that suite's id."""
    covers = {name: manifest.suites[name].covers for name in choices if manifest.suites[name].covers}
    if not covers:
        return {}
    from graphlib import TopologicalSorter

    covered: dict[str, dict[int, str]] = {}
    for name in reversed(list(TopologicalSorter(covers).static_order())):  # a suite before those that it covers
        if name not in covers or name in absent:
            continue
        suite = manifest.suites[name]
        running = [suite.cells[n].items() for n in hosts.usable_cells(suite).difference(covered.get(name, ()))]
        for other in filter(choices.__contains__, suite.covers):
            for number in choices[other].cells - choices[other].pinned:
                values = manifest.suites[other].cells[number].items()
                if any(values <= cell for cell in running):
                    covered.setdefault(other, {}).setdefault(number, name)
    return covered


def _add_prerequisites(
    manifest: Manifest,
    choices: Mapping[str, Choice],
    covered: dict[str, dict[int, str]],
    add_awaited: Callable[[Suite, str], None],
) -> None:
    """What is waited for must really run, so it is taken out of `covered`."""
    queue = [name for name, choice in choices.items() if choice.cells.difference(covered.get(name, ()))]
    awaited = set()
    for name in queue:
        for need in manifest.awaited(manifest.suites[name]):
            if need.id not in awaited:
                awaited.add(need.id)
                queue.append(need.id)
                covered.pop(need.id, None)
                if need.id not in choices or not choices[need.id].tier:  # an edit may have chosen just one cell
                    add_awaited(need, f"{name} waits for {need.id}")
    for name in queue:
        if manifest.suites[name].follows_skips:
            _skip_none_before(manifest, manifest.suites[name], choices)


def _skip_none_before(manifest: Manifest, suite: Suite, choices: Mapping[str, Choice]) -> None:
    """GitHub skips a job whose `if` asks for success when any job before it in its workflow was skipped."""
    is_called = manifest.components[suite.component].caller
    for other in manifest.upstream(suite):
        if is_called and other.component != suite.component:
            continue
        for stage in other.stages:
            if stage.cells and choices[other.id].cells.isdisjoint(stage.cells):
                choices[other.id].cells.add(stage.cells[0])
