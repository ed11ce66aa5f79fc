"""Files that CMake reads while configuring and does not record: a version taken from a header, copied test data."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterable

from .rules import read_text

COMMAND = re.compile(r'^[ \t]*(\w+)[ \t]*\(((?:[^()"#]|"(?:[^"\\]|\\.)*"|#.*\n|\([^()]*\))*)\)', re.M)
ARGUMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|#.*|([^\s()"]+)')
VARIABLE = re.compile(r"\$\{(\w+)\}")
READS_ONE = ("READ", "STRINGS", "MD5", "SHA1", "SHA256", "SHA512", "SIZE", "COPY_FILE", "CREATE_LINK")
TOPS = re.compile(r"\$\{(CMAKE_CURRENT_SOURCE_DIR|CMAKE_CURRENT_LIST_DIR)\}")


def unrecorded(listfiles: Iterable[str]) -> re.Pattern[str]:
    """Matches the name of each file or folder that these CMake files may read."""
    values: dict[tuple[str, str], list[str]] = defaultdict(list)  # by file and variable, all that it is ever given
    parameters: dict[str, list[tuple[str, str]]] = {}  # by function
    read: list[tuple[str, str]] = []
    commands = [(path, *command) for path in listfiles for command in _commands(path)]
    for path, name, words in commands:
        if name in ("function", "macro"):
            parameters[words[0].lower()] = [(path, word) for word in words[1:]]
    for path, name, words in commands:
        read += [(path, word) for word in _reads(name, words)]
        variable, given = _assigns(name, words)
        values[path, variable] += given
        for parameter, word in zip(parameters.get(name, []), words):
            values[parameter] += [word, *(value for used in VARIABLE.findall(word) for value in values[path, used])]

    anywhere: dict[str, list[str]] = defaultdict(list)
    for (_, variable), given in values.items():
        anywhere[variable] += given
    patterns, seen = set(), set()
    while read:
        path, word = read.pop()
        if (path, word) in seen:
            continue
        seen.add((path, word))
        last = word.rstrip("/.").rpartition("/")[2]
        if whole := VARIABLE.fullmatch(last):
            read += [(path, value) for value in values.get((path, whole[1])) or anywhere[whole[1]]]
        elif last:
            patterns.add(VARIABLE.sub("*", last))
    return re.compile("|".join(map(fnmatch.translate, sorted(patterns))) or "(?!)")


def _commands(path: str) -> list[tuple[str, list[str]]]:
    folder = os.path.dirname(path)
    text = TOPS.sub(lambda _: os.path.basename(folder), read_text(path))
    found = [
        (name.lower(), [a or b for a, b in ARGUMENT.findall(rest) if a or b]) for name, rest in COMMAND.findall(text)
    ]
    return [(name, words) for name, words in found if words]


def _reads(name: str, words: list[str]) -> list[str]:
    if name == "file" and words[0] in READS_ONE:
        return words[1:2]
    if name == "file" and words[0] in ("COPY", "INSTALL") and "DESTINATION" in words:
        return words[1 : words.index("DESTINATION")]
    if name == "execute_process":
        return [word for before, word in zip(words, words[1:]) if before != "WORKING_DIRECTORY" and _is_path(word)]
    return []


def _is_path(word: str) -> bool:
    return bool(re.search(r"[/.$]", word))


def _assigns(name: str, words: list[str]) -> tuple[str, list[str]]:
    if name == "foreach" and words[1:3] == ["IN", "LISTS"]:
        return words[0], [f"${{{word}}}" for word in words[3:]]
    if name in ("set", "foreach", "get_filename_component", "find_file"):
        return words[0], words[1:]
    if name in ("list", "file") and words[0] in ("APPEND", "PREPEND", "GLOB", "GLOB_RECURSE") and len(words) > 1:
        return words[1], words[2:]
    return "", []
