"""Files that CMake reads while configuring and does not record: a version taken from a header, copied test data."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from .rules import read_text

COMMAND = re.compile(r'^[ \t]*(\w+)[ \t]*\(((?:[^()"#]|"(?:[^"\\]|\\.)*"|#.*\n|\([^()]*\))*)\)', re.M)
ARGUMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|#.*|([^\s()"]+)')
VARIABLE = re.compile(r"\$\{(\w+)\}")
READS_ONE = ("READ", "STRINGS", "MD5", "SHA1", "SHA256", "SHA512", "SIZE", "COPY_FILE", "CREATE_LINK")
GIT = ("git", "${GIT_EXECUTABLE}")

Word = tuple[str, str]  # a CMake file, and an argument or the name of a variable in it


def unrecorded(listfiles: Iterable[str]) -> re.Pattern[str]:
    """Matches the path of each file that these CMake files may read."""
    commands = [(path, name, words) for path in listfiles for name, words in _commands(path)]
    variables = _Variables(commands)
    read = [(path, word) for path, name, words in commands for word in _reads(name, words)]
    seen, patterns = set(read), set()
    for path, word in read:  # grows
        *folders, last = word.rstrip("/.").split("/")
        if whole := VARIABLE.fullmatch(last):
            values = variables.values(path, whole[1]) - seen
            seen |= values
            read += values
        elif last:
            known = list(takewhile(lambda folder: folder.strip(".") and "$" not in folder, reversed(folders)))
            tail = "/".join(["*", *reversed(known), VARIABLE.sub("*", last)])
            patterns |= {tail, tail + "/*"}
    return re.compile("|".join(map(fnmatch.translate, sorted(patterns))) or "(?!)")


class _Variables:
    """All that each variable is ever given, without regard to order or conditions."""

    def __init__(self, commands: list[tuple[str, str, list[str]]]) -> None:
        self.given: dict[str, dict[str, set[Word]]] = defaultdict(lambda: defaultdict(set))  # by variable and file
        self.prefixes: dict[str, set[str]] = defaultdict(set)  # by file, of the variables that hold parsed arguments
        functions = {w[0].lower(): (path, w[1:]) for path, name, w in commands if name in ("function", "macro")}
        for path, name, words in commands:
            variable, values = _assigns(name, words)
            self.given[variable][path] |= {(path, value) for value in values}
            if name == "cmake_parse_arguments":
                self.prefixes[path].add(words[2 if words[0] == "PARSE_ARGV" else 0] + "_")
            if name in functions:
                home, parameters = functions[name]
                self.given["ARGV"][home] |= {(path, word) for word in words}
                for parameter, word in zip(parameters, words):
                    self.given[parameter][home].add((path, word))

    def values(self, path: str, variable: str) -> set[Word]:
        if variable in ("CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR"):
            return {(path, os.path.basename(os.path.dirname(path)))}
        if variable.startswith(("ARGV", "ARGN", *self.prefixes[path])):
            return self.given["ARGV"][path] | self.given[variable][path]
        return self.given[variable][path] or set().union(*self.given[variable].values())


def _commands(path: str) -> Iterable[tuple[str, list[str]]]:
    for name, rest in COMMAND.findall(read_text(path)):
        if words := [quoted or bare for quoted, bare in ARGUMENT.findall(rest) if quoted or bare]:
            yield name.lower(), words


def _reads(name: str, words: list[str]) -> list[str]:
    if name == "file" and words[0] in READS_ONE:
        return words[1:2]
    if name == "file" and words[0] in ("COPY", "INSTALL") and "DESTINATION" in words:
        return words[1 : words.index("DESTINATION")]
    if name == "execute_process" and not any(word in GIT for word in words):
        arguments = [word for before, word in zip(words, words[1:]) if before != "WORKING_DIRECTORY"]
        return [word for word in arguments if re.search("[/.$]", word)]
    return []


def _assigns(name: str, words: list[str]) -> tuple[str, list[str]]:
    if name == "foreach" and words[1:3] == ["IN", "LISTS"]:
        return words[0], [f"${{{word}}}" for word in words[3:]]
    if name in ("set", "foreach", "get_filename_component", "find_file"):
        return words[0], words[1:]
    if name in ("list", "file") and words[0] in ("APPEND", "PREPEND", "GLOB", "GLOB_RECURSE") and len(words) > 1:
        return words[1], words[2:]
    return "", []
