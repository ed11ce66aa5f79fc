"""Where the project and its build tree are."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from .rules import Unusable, read_text


class Tree:
    def __init__(self, root: str, build: str) -> None:
        settings = dict(re.findall(r"^(CMAKE_\w+):INTERNAL=(.*)$", read_text(f"{build}/CMakeCache.txt"), re.M))
        source, configured = settings.get("CMAKE_HOME_DIRECTORY", ""), settings.get("CMAKE_CACHEFILE_DIR", "")
        self.root, self.build, self.source = root, build, os.path.realpath(source)
        self.generator = settings.get("CMAKE_GENERATOR", "")
        self.spellings = {root, build, source, configured}
        self._folder = cache(os.path.realpath)
        self.real = cache(self._real)
        self.time = cache(_modified)
        if os.path.realpath(configured) != build:
            raise Unusable(f"the build in {self.show(build)} was configured elsewhere, in {configured}")
        if not within(self.source, root) and not within(root, self.source):
            raise Unusable(f"the build in {self.show(build)} is of another checkout, {source}")

    def _real(self, path: str) -> str:
        """The one name of a file, given absolutely or from the top of the build tree."""
        folder, name = os.path.split(os.path.join(self.build, path))
        path = os.path.join(self._folder(folder), name)
        return os.path.realpath(path) if os.path.islink(path) else os.path.normpath(path)

    def is_ours(self, path: str) -> bool:
        return within(path, self.root) or within(path, self.build)

    def is_built(self, path: str) -> bool:
        """In a build among the sources, any file may be a source."""
        return within(path, self.build) and not within(self.source, self.build)

    def is_internal(self, path: str) -> bool:
        return "/CMakeFiles/" in path.removeprefix(self.build)

    def is_source(self, path: str) -> bool:
        return within(path, self.root) and not self.is_built(path) and not self.is_internal(path)

    def show(self, path: str) -> str:
        return path.removeprefix(self.root + "/") or "./"


def find_tree(root: str, places: list[str]) -> Tree:
    """The build tree that holds most of these places."""
    is_top = cache(lambda folder: os.path.isfile(f"{folder}/CMakeCache.txt"))
    tops = Counter(next(filter(is_top, [place, *parents(place)]), "") for place in places)
    del tops[""]
    if not tops:
        raise Unusable("the tests are in no CMake build tree")
    return Tree(root, os.path.realpath(tops.most_common(1)[0][0]))


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
