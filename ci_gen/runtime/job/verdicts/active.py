"""Check that a probe's output reports named things as active, by exact name."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..definition import Probe

MAX_CLUES = 4
MAX_CLUE = 200


class Active:
    def __init__(self, probe: Probe, hide: Callable[[str], str]) -> None:
        self._hide = hide
        self._pattern = re.compile(probe.pattern)
        self._heading = re.compile(probe.after) if probe.after else None  # until it has been seen
        self._mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, probe.names))})(?![\w-])")
        # For each name not yet seen active, the lines that mention it and the indented ones below those.
        self._missing: dict[str, list[str]] = {name: [] for name in probe.names}
        self._mentioned: list[str] = []  # by the line before

    def read(self, lines: list[str]) -> None:
        for line in lines:
            if not self._missing:
                return
            self._strike_active(line)
            self._keep_clue(line)

    def reasons(self) -> list[str]:
        return [
            f"{self._hide(name)} is not active: {' '.join(clues) or 'the output never mentions it'}"
            for name, clues in self._missing.items()
        ]

    def _strike_active(self, line: str) -> None:
        if self._heading is None:
            for hit in self._pattern.finditer(line):
                name = hit.groupdict().get("name") or hit[1] or ""
                self._missing.pop(name.strip(), None)
        elif self._heading.search(line):
            self._heading = None

    def _keep_clue(self, line: str) -> None:
        mentioned = self._mention.findall(line)
        about = self._mentioned if not mentioned and line[0].isspace() else mentioned
        for name in self._missing.keys() & about:
            if len(self._missing[name]) < MAX_CLUES:
                self._missing[name].append(" ".join(self._hide(line).split())[:MAX_CLUE])
        self._mentioned = mentioned
