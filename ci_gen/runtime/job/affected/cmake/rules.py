"""A build's rules, in one form for every generator."""

from __future__ import annotations

import os
import re
import sys
from enum import Enum, auto
from typing import NamedTuple

# The steps that CMake adds to the project's own, among them gtest_discover_tests and its copies in other frameworks.
OWN_STEP = re.compile(
    r"-E cmake_(echo_color|link_script|symlink_|depends|transform_depfile)|cmake_clean\w*\.cmake"
    r"|\bTEST_EXECUTABLE=|_discovery\.cmake\b"
)


class Unusable(Exception):
    """The build cannot say what depends on what. The message says why."""


class Kind(Enum):
    COMPILE = auto()
    LINK = auto()
    CUSTOM = auto()
    GROUP = auto()  # only a name for its inputs


class Rule(NamedTuple):
    """Paths are as the build spells them: absolute, or from the top of the build tree."""

    kind: Kind
    outputs: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # built first, though not known to be read
    includes: tuple[str, ...] | None = None  # what the tool said that it read; None if it did not say
    command: str = ""
    hooks: str = ""  # a target's PRE_LINK and POST_BUILD commands


class Build(NamedTuple):
    rules: list[Rule]
    defaults: tuple[str, ...]  # the targets that stand for `all`
    configure_inputs: tuple[str, ...]
    generated: str  # a file that CMake writes whenever it runs to the end


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def make_words(text: str) -> list[str]:
    """File names as make writes them."""
    text = text.replace("\\\n", " ").replace("$$", "$").replace("\\#", "#").replace("$(EQUALS)", "=")
    return [sys.intern(word.replace("\0", " ")) for word in text.replace("\\ ", "\0").split()]


def read_depfile(path: str, folder: str) -> tuple[str, ...] | None:
    """The prerequisites in a compiler's depfile, whose relative paths start at `folder`."""
    if not os.path.isfile(path):
        return None
    lines = read_text(path).replace("\\\n", " ").splitlines()
    words = [word for line in lines for word in make_words(line.partition(": ")[2])]
    return tuple(word if word.startswith("/") else os.path.join(folder, word) for word in words)
