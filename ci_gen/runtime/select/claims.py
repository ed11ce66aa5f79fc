"""Which components a change reaches, and which of its files no test answers for."""

from collections.abc import Callable, Iterator, Mapping, Set
from itertools import groupby
from typing import NamedTuple, Optional

from ..core.console import count
from ..core.manifest import SPECS
from .manifest import Component, Filters, Manifest, Patterns, Suite
from .match import Paths
from .plan import EVENTS, Request

OWN_FOLDERS = (".github/", SPECS + "/")
MAX_PATTERNS_SHOWN = 5
MAX_CHAIN_SHOWN = 8


class Claims(NamedTuple):
    reasons: dict[str, list[str]]  # by component whose own files changed
    ignored: list[str]
    unclaimed: list[str]


def is_due(component: Component, suite: Suite, request: Request) -> bool:
    """May this event select the suite? What is unknown passes."""
    if request.full or request.event not in EVENTS:
        return not suite.manual
    if suite.events is not None and request.event not in suite.events:
        return False
    if request.event == "schedule":
        return not request.cron or not component.crons or request.cron in component.crons
    filters = component.on.get(request.event)
    return filters is None or _admits(filters, request.ref)


def _admits(filters: Filters, ref: str) -> bool:
    if not ref.startswith("refs/") or (filters.branches is None and filters.tags is None):
        return True
    kind, _, name = ref[len("refs/") :].partition("/")
    patterns = filters.tags if kind == "tags" else filters.branches
    return bool(Paths([name]).claimed(patterns or ()))


def find_claims(manifest: Manifest, request: Request, changed: Paths, own: Set[str]) -> Claims:
    """`own` are the specs and generated files among the changed ones."""
    ignored = changed.claimed(manifest.project.ignore, wholly=True).keys() - own
    paths = (
        Paths(path for path in changed.all if path not in own and path not in ignored) if own or ignored else changed
    )
    ignored_paths, own_paths = Paths(ignored), Paths(own)
    gating = _gating(manifest, request, lambda suite: suite.blocks)
    surely_gating = _gating(manifest, request, lambda suite: suite.blocks and not _may_test_nothing(suite))
    reasons, claimed = {}, set[str]()
    for name, component in manifest.components.items():
        narrowed = component.on.get(request.event, _NO_FILTERS).paths
        lists = component.paths if narrowed is None else (narrowed,)
        hits = paths.claimed_by_any(lists)
        if ignored and component.despite_ignore:
            regained = Paths(ignored_paths.claimed_by_any(component.despite_ignore))
            hits.update(regained.claimed_by_any(lists))
            ignored.difference_update(hits)
        if name in gating:
            claimed.update(hits if name in surely_gating else paths.claimed_by_any(_starting_with(lists, None)))
            if narrowed is not None:  # it has said that its other files need no test on this event
                claimed.update(paths.claimed_by_any(_starting_with(component.paths, None)))
        if own and not hits:
            hits = own_paths.claimed_by_any(_starting_with(component.paths, OWN_FOLDERS))
        if hits:
            reasons[name] = _explain(hits)
    return Claims(reasons, sorted(ignored), [path for path in paths.all if path not in claimed])


_NO_FILTERS = Filters()


def _starting_with(groups: tuple[Patterns, ...], folders: Optional[tuple[str, ...]]) -> Iterator[Patterns]:
    """Without catch-alls such as `**`: only the patterns that name one of these folders, or with None, any."""
    for patterns in groups:
        yield tuple(p for p in patterns if p.excludes or (p.prefix.startswith(folders) if folders else p.prefix))


def _may_test_nothing(suite: Suite) -> bool:
    """Its catch-all patterns must not keep a file from the suites that do run."""
    return suite.conditional or suite.lenient or all(stage.offline for stage in suite.stages if not stage.builds)


def _gating(manifest: Manifest, request: Request, counts: Callable[[Suite], bool]) -> set[str]:
    """The components whose change leads to a suite that is due and `counts`, of their own or of a dependant."""
    queue = [
        name
        for name, component in manifest.components.items()
        if any(counts(suite) and is_due(component, suite, request) for suite in component.suites)
    ]
    found = set(queue)
    for name in queue:
        for other in manifest.components[name].depends_on:
            if other not in found:
                found.add(other)
                queue.append(other)
    return found


def _explain(hits: Mapping[str, str]) -> list[str]:
    by_pattern: dict[str, list[str]] = {}
    for pattern, paths in groupby(hits, hits.__getitem__):  # a pattern's paths mostly come together
        by_pattern.setdefault(pattern, []).extend(paths)
    reasons = []
    for pattern, files in list(by_pattern.items())[:MAX_PATTERNS_SHOWN]:
        more = f" (and {count(len(files) - 1, 'more file')})" if len(files) > 1 else ""
        reasons.append(f"{min(files)} matches {pattern}{more}")
    return reasons


def dependants(manifest: Manifest, direct: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Each component that depends on a changed one, with the shortest chain that leads there."""
    users: dict[str, list[str]] = {}
    for name, component in manifest.components.items():
        for other in component.depends_on:
            users.setdefault(other, []).append(name)
    chains = {name: [name] for name in direct}
    reached, queue = set(), list(direct)
    for name in queue:
        chain = chains[name]
        if len(chain) >= MAX_CHAIN_SHOWN:
            chain = [*chain[:5], "...", chain[-1]]
        for user in users.get(name, ()):
            if user not in reached:
                reached.add(user)
                yield user, f"it depends on {' -> '.join(chain)}, where {direct[chain[-1]][0]}"
            if user not in chains:
                chains[user] = [user, *chain]
                queue.append(user)
