"""A top-level statement: the names that it binds, and the references that it makes.

A reference is `name.attribute` in the file's own scope, or `module:name.attribute`. The module may be relative, and
may hold `*` where it is computed.
"""

from __future__ import annotations

from typing import NamedTuple

from .actions import Calls

# Kinds of statement.
IMPORT, FUNCTION, CLASS, CONSTANT = "import", "function", "class", "constant"
CONTAINER = "container"  # binds a new list, dict or set
OBJECT = "object"  # any other; what it binds may be another name's value too
# Marks.
COMPUTED = "computed"  # loads code that cannot be told
FORWARDS = "forwards"  # imports the module that its first argument names
COPIES = "copies"  # binds names in its module to their namesakes in a module that it imports
GIT = "git"  # starts git, which runs none of the project's Python but can read it
VERSION = "version"  # imports a module by a computed name, only to read its `__version__`
AUTOUSE = "autouse"
FOR_DOCTESTS = "doctests"  # a fixture that only gives names to doctests
DECLARES = "declares"  # for type checkers; it never runs
HOOKED = "hooked"  # a class that sees its subclasses being made


class Statement(NamedTuple):
    kind: str
    line: int
    binds: tuple[str, ...] = ()
    imports: tuple[tuple[str, str, str], ...] = ()  # made at import time: name, reference, any module loaded
    uses: tuple[str, ...] = ()
    eager: tuple[str, ...] = ()  # the uses that are evaluated at import time
    calls: Calls = ()  # at import time
    arguments: tuple[tuple[str, str], ...] = ()  # in those calls: what is called, and a reference that it is given
    writes: tuple[str, ...] = ()  # at import time
    bases: tuple[str, ...] = ()
    sources: tuple[tuple[str, str], ...] = ()  # a variable that it binds, and a reference in that variable's value
    loads: tuple[str, ...] = ()  # modules that it imports in a function, or by name
    strings: tuple[str, ...] = ()  # those that may name code
    named_calls: tuple[tuple[str, str], ...] = ()  # what is called with a literal name, and that name
    fixtures: tuple[str, ...] = ()  # those that it defines
    asks: tuple[str, ...] = ()  # words that may name fixtures
    marks: tuple[str, ...] = ()
    skips: str = ""  # its source, if it can skip the rest of the file

    def sources_of(self, variable: str) -> list[str]:
        return [reference for name, reference in self.sources if name == variable]
