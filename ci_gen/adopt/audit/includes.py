"""Find C, C++ and CUDA includes that cross from one component to another which does not select it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from posixpath import basename, dirname, join, normpath

from ci_gen.runtime.select.match import Paths
from ci_gen.spec.diagnostics import Place
from ci_gen.spec.model import Project
from ci_gen.spec.patterns import matching
from ci_gen.vcs.repository import as_file_name

SOURCES = tuple(f".{end}" for end in "c cc cpp cxx c++ cu hip h hh hpp hxx h++ cuh inc inl ipp tpp tcc".split())  # noqa: SIM905
MAX_BYTES = 16 << 20  # read of each file

_INCLUDE = rb'#[ \t]*include[ \t]*(["<])([^">\r\n]+)[">]'
_ANYWHERE = re.compile(_INCLUDE)
# Comments and strings are matched too, so that an include within one is passed over.
_IN_CODE = re.compile(rb'/\*.*?(?:\*/|\Z)|//[^\n]*|"(?:\\.|[^"\\\n])*+"?|\'\\?"\'|' + _INCLUDE, re.DOTALL)


@dataclass(frozen=True)
class Use:
    at: Place
    header: str


def dependencies(project: Project, name: str) -> set[str]:
    """The component, and all whose changes select it."""
    found, queue = {name}, [name]
    for each in queue:
        new = set(project.components[each].depends_on) - found
        found |= new
        queue += new
    return found


def undeclared(root: Path, project: Project, files: Paths, ignored: set[str]) -> dict[tuple[str, str], list[Use]]:
    """By the including component and the header's, the includes that no `depends-on` accounts for."""
    owners, around = _ownership(project, files.all, ignored)
    headers = _Headers(files.all, owners)

    @cache
    def answered(users: tuple[str, ...]) -> set[str]:
        """The components whose changes have these built and tested, by themselves or by a suite that covers them."""
        covering = {suite.component for suite in coverers for other in suite.covers if other.split("/")[0] in users}
        return {name for user in {*users, *covering} for name in dependencies(project, user)}

    def missing(path: str, sign: bytes, name: bytes) -> str | None:
        header = headers.find(dirname(path), owners[path][:1], _decode(name), sign == b'"')
        theirs = owners.get(header or "", ())
        fine = any(owner in answered(owners[path][:1]) or path in around[owner] for owner in theirs)
        return header if theirs and not fine else None

    coverers = [suite for suite in project.suites if suite.covers]
    found = defaultdict(list)
    for path in sorted(path for path in owners if path.lower().endswith(SOURCES)):
        text = _read(f"{root}/{as_file_name(path)}")
        if any(missing(path, *include) for include in _ANYWHERE.findall(text)):
            for at, include in _in_code(path, text):
                if header := missing(path, *include):
                    found[owners[path][0], owners[header][0]].append(Use(at, header))
    return dict(sorted(found.items()))


def _ownership(
    project: Project, files: list[str], ignored: set[str]
) -> tuple[dict[str, tuple[str, ...]], dict[str, set[str]]]:
    """By file, the components that claim it; and by component, the files that it excludes from its own patterns."""
    claims: dict[str, set[str]] = {}
    around: dict[str, set[str]] = {}
    for name, component in project.components.items():
        if all(suite.events == () for suite in component.suites):
            continue  # no change selects it
        claimed = {file for patterns in component.paths for file in matching(patterns, files)}
        claims[name], around[name] = claimed - ignored, set()
        inclusions = [pattern for pattern in component.patterns if not pattern.startswith("!")]
        if len(inclusions) < len(component.patterns):
            around[name] = set(matching(inclusions, files)) - claimed
    # A file belongs to its narrowest owner: that a lint suite claims `**` does not get the others tested.
    owners: dict[str, tuple[str, ...]] = {}
    for name in sorted(claims, key=lambda name: len(claims[name])):
        for path in claims[name]:
            owners[path] = (*owners.get(path, ()), name)
    return owners, around


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _read(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""  # deleted, or a link to no file
    with open(path, "rb", buffering=0) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES))


def _in_code(path: str, text: bytes) -> Iterator[tuple[Place, tuple[bytes, bytes]]]:
    line, counted = 1, 0
    for found in _IN_CODE.finditer(text):
        if found[1]:
            line, counted = line + text.count(b"\n", counted, found.start()), found.start()
            start = text.rfind(b"\n", 0, counted) + 1
            source = _decode(text[start : found.end()]).lstrip("\ufeff")
            if source.lstrip().startswith("#"):
                yield Place(path, line, source.index("#") + 1, source), (found[1], found[2])


class _Headers:
    """Tells which file an include means, without the compiler's flags. In doubt, it names none."""

    def __init__(self, files: list[str], owners: dict[str, tuple[str, ...]]) -> None:
        self._files, self._owners = set(files), owners
        self._by_name = defaultdict(list)
        for path in files:
            self._by_name[basename(path)].append(path)
        self.find, self._ending = cache(self._find), cache(self._by_ending)

    def _find(self, folder: str, users: tuple[str, ...], name: str, quoted: bool) -> str | None:
        name = normpath(name.replace("\\", "/"))
        if quoted and (beside := normpath(join(folder, name))) in self._files:
            return beside
        matches = self._ending(re.sub(r"^(\.\./)+", "", name))
        if not matches or any(user in matches for user in users):
            return None  # the system's, or one of the component's own
        bare = not quoted and "/" not in name  # <time.h> is the system's, unless an include/ folder has it
        while True:
            for base in [join(folder, "include")] if bare else [folder, join(folder, "include")]:
                if (path := normpath(join(base, name))) in self._files:
                    return path
            if not folder:
                break
            folder = dirname(folder)
        path = next(iter(matches.values()))
        alone = all(other == path for other in matches.values())
        return path if alone and (not bare or basename(dirname(path)) == "include") else None

    def _by_ending(self, name: str) -> dict[str | None, str]:
        """By owner, a file whose path ends in `name`."""
        paths = [path for path in self._by_name.get(basename(name), ()) if f"/{path}".endswith(f"/{name}")]
        return {owner: path for path in reversed(paths) for owner in self._owners.get(path, (None,))}
