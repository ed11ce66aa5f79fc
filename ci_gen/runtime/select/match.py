"""Match changed paths against compiled patterns. The last pattern that matches decides.

A path that ends in `/` is a submodule or a folder: anything beneath it may have changed.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_ATOM = r"(?s)(\(\?:\.\*/\)|\[[^]]*\]|\\.|.)([*?+]?)"
_MAX_BACKTRACKING = 1e7
_FEW = 200


class Pattern(NamedTuple):
    """As `spec.patterns` compiles it."""

    text: str
    prefix: str = ""  # the literal text that a path starts with
    needle: str = ""  # literal text that the rest holds
    suffix: str = ""  # and ends with
    regex: str = ""  # for the rest

    @property
    def excludes(self) -> bool:
        return self.text.startswith("!")


def matcher(pattern: Pattern) -> Callable[[str], object]:
    """A test for whole paths that never takes long, whatever the pattern."""
    prefix, regex = pattern.prefix, pattern.regex
    atoms = re.findall(_ATOM, regex)
    loops = sum(repeat in ("*", "+") or atom.startswith("(") for atom, repeat in atoms)
    choices = sum(repeat == "?" for _, repeat in atoms)
    longest = (_MAX_BACKTRACKING * 0.5**choices) ** (1 / max(loops, 1))
    quick, start = re.compile(regex, re.DOTALL).fullmatch, len(prefix)

    def matches(path: str) -> object:
        if not path.startswith(prefix):
            return False
        return quick(path, start) if len(path) - start <= longest else _walk(atoms, path[start:])[-1]

    return matches


def _walk(atoms: list[tuple[str, str]], text: str) -> list[bool]:
    """For each number of atoms, whether they can match all of `text`. Bit i of `reach` is position i."""
    masks: dict[str, int] = {}

    def where(atom: str) -> int:
        if atom not in masks:
            masks[atom] = sum(1 << found.start() for found in re.finditer(atom, text, re.DOTALL))
        return masks[atom]

    def repeated(reach: int, mask: int) -> int:
        return (((reach & mask) + mask) ^ mask) | reach  # the carry runs along each run of matches

    reach, ends = 1, [not text]
    for atom, repeat in atoms:
        if atom.startswith("("):
            reach |= (repeated(reach, where(".")) & where("/")) << 1
        else:
            mask = where(atom)
            reach = (reach & mask) << 1 | (reach if repeat in ("*", "?") else 0)
            reach = repeated(reach, mask) if repeat in ("*", "+") else reach
        ends.append(bool(reach >> len(text)))
    return ends


def _reaches_into(pattern: Pattern, folder: str) -> bool:
    """Could the pattern match something beneath the folder?"""
    prefix = pattern.prefix
    if not folder.startswith(prefix):
        return prefix.startswith(folder)
    return any(_walk(re.findall(_ATOM, pattern.regex), folder[len(prefix) :]))


def under(paths: list[str], *prefixes: str) -> list[str]:
    """Those of the sorted paths that start with one of the prefixes."""
    found = []
    for prefix in prefixes:
        found += paths[bisect_left(paths, prefix) : bisect_left(paths, prefix + "\U0010ffff")]
    return found


class Paths:
    """Paths sorted once, so that a pattern looks only at those with its literal prefix and suffix."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.all = sorted(dict.fromkeys(paths))  # which is quick on git's order
        self._folders = [path for path in self.all if path[-1] == "/"]
        self._files = [path for path in self.all if path[-1] != "/"] if self._folders else self.all
        self._endings: dict[str, list[str]] = {}
        self._seen: dict[str, list[str]] = {}

    def claimed(self, patterns: Sequence[Pattern], wholly: bool = False) -> dict[str, str]:
        """Each path that the list includes, with the pattern that decided.

        A folder is included if anything in it may be; with `wholly`, only if all of it is.
        """
        result: dict[str, str] = {}
        for pattern in patterns:
            hits = self._files_matching(pattern) + self._folders_matching(pattern, wholly != pattern.excludes)
            if pattern.excludes:
                for path in hits:
                    result.pop(path, None)
            else:
                result.update(dict.fromkeys(hits, pattern.text))
        return result

    def claimed_by_any(self, groups: Iterable[Sequence[Pattern]]) -> dict[str, str]:
        """An exclusion counts only within its own list."""
        result: dict[str, str] = {}
        for patterns in groups:
            result.update(self.claimed(patterns))
        return result

    def _files_matching(self, pattern: Pattern) -> list[str]:
        if pattern.text not in self._seen:
            prefix, needle, suffix = pattern.prefix, pattern.needle, pattern.suffix
            hits = under(self._files, prefix) if prefix else self._files
            if suffix and len(hits) > _FEW:
                hits = min(hits, self._ending(suffix), key=len)
            if needle:
                hits = [path for path in hits if needle in path]
            if hits and pattern.regex != ".*":
                hits = list(filter(matcher(pattern), hits))
            self._seen[pattern.text] = hits
        return self._seen[pattern.text]

    def _ending(self, suffix: str) -> list[str]:
        extension = suffix[suffix.rfind(".") :]  # few differ, so each is worth one pass
        if extension not in self._endings:
            self._endings[extension] = [path for path in self._files if path.endswith(extension)]
        if suffix == extension:
            return self._endings[extension]
        return [path for path in self._endings[extension] if path.endswith(suffix)]

    def _folders_matching(self, pattern: Pattern, wholly: bool) -> list[str]:
        if not self._folders:
            return []
        matches, open_ended = matcher(pattern), pattern.text.endswith("**")
        if not wholly:
            return [folder for folder in self._folders if matches(folder[:-1]) or _reaches_into(pattern, folder)]
        # All of a folder is meant by `folder/**` or by its exact name, but not by `*`.
        by_name = open_ended or not pattern.regex
        return [f for f in self._folders if (by_name and matches(f[:-1])) or (open_ended and matches(f))]
