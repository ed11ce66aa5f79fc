"""Which CTest tests a change reaches, from the dependency data of a finished build. Nothing is built."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import ctest, make, ninja
from .built import Built
from .graph import Graph
from .links import Links
from .rules import Unusable
from .tree import find_tree

READERS = {"Unix Makefiles": make.read, "Ninja": ninja.read, "Ninja Multi-Config": ninja.read}


def load(
    root: str | os.PathLike[str], directory: str | os.PathLike[str], arguments: Sequence[str], run: ctest.Run
) -> Graph:
    """The graph of the tests that `ctest ARGUMENTS` would run in `directory`."""
    tests: list[ctest.Test] = []
    try:
        directory = os.path.abspath(os.path.join(root, directory))
        tests = ctest.list_tests(directory, arguments, run)
        tree = find_tree(os.path.realpath(root), ctest.places(directory, arguments, tests))
        if tree.generator not in READERS:
            raise Unusable(f"the generator {tree.generator} keeps no dependency data that can be read")
        return Graph(tests, Links(Built(tree, READERS[tree.generator](tree)), tests))
    except Unusable as error:
        return Graph(tests, str(error))
    except OSError as error:
        return Graph(tests, f"the build cannot be read: {error}")
