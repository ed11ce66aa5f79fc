"""From changed files to tests."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from .. import Reach
from .built import Built
from .ctest import Test
from .links import ANY_DATA, ANY_HEADER, TEST, Links
from .rules import Kind


class Graph:
    def __init__(self, tests: list[Test], links: Links | str) -> None:
        """In place of the links may stand why there are none."""
        self.tests = tuple(dict.fromkeys(test.name for test in tests))
        self._links = links
        self._users: dict[str, list[str]] = defaultdict(list)
        if isinstance(links, Links):
            for node in sorted(links.needs):
                for need in links.needs[node]:
                    self._users[need].append(node)

    def reach(self, changed: Sequence[str]) -> Reach:
        """Paths start at the project's root, and a submodule's ends in a slash."""
        links = self._links
        if isinstance(links, str):
            return Reach(everything=links)
        tree = links.tree
        for name in changed:
            if why := _unplaced(links, name):
                return Reach(everything=f"{name} {why}")
        paths = [tree.real(os.path.join(tree.root, name)) for name in changed]
        # What a changed file includes may be out of date, since all that it goes into is reached anyway.
        for path in sorted(links.stale.difference(paths)):
            return Reach(everything=f"the build is out of date: {tree.show(path)} changed after it")

        sources = self._spread(links, {**_hidden(links.built, paths), **dict.fromkeys(paths, "")})
        for node in sources:
            if node in links.loose:
                first, *_, last = (*_chain(links, node, sources), _show(links, node))
                return Reach(everything=f"{first} reaches {last}, {links.loose[node]}")
        unknown = self._spread(links, dict.fromkeys(links.opaque, ""))
        always = {name: _why_always(links, name, unknown) for name in self.tests if TEST + name in unknown}
        reached = [name for name in self.tests if TEST + name in sources and name not in always]
        chains = {name: _chain(links, TEST + name, sources) for name in reached}

        todo = [*chains, *always]
        for name in todo:  # grows
            for other in sorted(links.prerequisites.get(name, ())):
                if other in chains or other in always:
                    continue
                todo.append(other)
                if name in chains:
                    chains[other] = (*chains[name], other)
                else:
                    always[other] = f"{name} needs it"
        return Reach(chains=chains, always=always)

    def _spread(self, links: Links, starts: dict[str, str]) -> dict[str, str]:
        """All that these nodes reach, each with the node before it. Ways through built files come first."""
        sources = dict(starts)
        files, others = deque(starts), deque[str]()
        while files or others:
            node = (files or others).popleft()
            for user in self._users.get(node, ()):
                if user not in sources:
                    sources[user] = node
                    (files if user in links.built.makers else others).append(user)
        return sources


def _unplaced(links: Links, name: str) -> str:
    spelled = os.path.join(links.tree.root, name)
    path = links.tree.real(spelled)
    if name.endswith("/") or os.path.isdir(path):
        return "is a submodule or a folder"
    if os.path.islink(spelled):
        return "is a symbolic link"
    if not os.path.exists(path):
        return "is gone"
    if path in links.built.configure_inputs:
        return "is read by CMake"
    if path not in links.placed:
        return "is not among the files that the build or a test is known to use"
    if links.unrecorded.match(f"/{os.path.basename(links.tree.root)}/{name}"):
        return "may be read by CMake"
    return ""


def _hidden(built: Built, paths: list[str]) -> dict[str, str]:
    """The objects that include a namesake of a newer file, which may now come first on the include path."""
    tree, found = built.tree, {}
    times = {path: tree.time(path) or 0 for path in paths}
    newest = max(times.values(), default=0)
    for output, rule in built.ran:
        time = tree.time(output) or 0
        if rule.kind is Kind.COMPILE and time < newest:
            included = set(map(tree.real, rule.includes or ())).difference(map(tree.real, rule.inputs))
            names = set(map(os.path.basename, included))
            for path in paths:
                if time < times[path] and os.path.basename(path) in names:
                    found[output] = path
    return found


def _way(node: str, sources: dict[str, str]) -> list[str]:
    way = [node]
    while sources[way[-1]]:
        way.append(sources[way[-1]])
    return way[::-1]


def _chain(links: Links, node: str, sources: dict[str, str]) -> tuple[str, ...]:
    first, *rest = _way(node, sources)
    return tuple(_show(links, each) for each in (first, *_telling(links, rest)))


def _telling(links: Links, nodes: list[str]) -> Iterable[str]:
    """Leaves out objects and the generator's own targets."""
    for node in nodes:
        is_file = node.startswith("/") and not links.tree.is_internal(node) and links.tree.time(node) is not None
        if is_file or node.startswith(TEST) or node in (ANY_DATA, ANY_HEADER):
            yield node


def _show(links: Links, node: str) -> str:
    return node.removeprefix(TEST) if node.startswith(TEST) else links.tree.show(node)


def _why_always(links: Links, name: str, sources: dict[str, str]) -> str:
    cause = _way(TEST + name, sources)[0]
    if cause.startswith(TEST) and cause != TEST + name:
        return f"it depends on {_show(links, cause)}, and {links.opaque[cause]}"
    return links.opaque[cause]
