"""Check that a probe's output reports named things as active, by exact name."""

from __future__ import annotations

import re

from ..core.manifest import Data

MAX_CLUES = 4


class Active:
    def __init__(self, spec: Data) -> None:
        self.pattern = re.compile(spec["pattern"])
        self.after = re.compile(spec["after"]) if spec["after"] else None
        # For each name not yet seen active, the lines that mention it and the indented ones below those.
        self.clues: dict[str, list[str]] = {name: [] for name in spec["names"]}
        self.mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, self.clues))})(?![\w-])")
        self.last: list[str] = []

    def read(self, lines: list[str]) -> None:
        for line in lines if self.clues else ():
            if self.after:
                self.after = None if self.after.search(line) else self.after
            else:
                for hit in self.pattern.finditer(line):
                    self.clues.pop((hit.groupdict().get("name") or hit[1] or "").strip(), None)
            about = self.mention.findall(line)
            for name in about or (self.last if line[0].isspace() else ()):
                if name in self.clues and len(self.clues[name]) < MAX_CLUES:
                    self.clues[name].append(" ".join(line.split())[:200])
            self.last = about

    def reasons(self) -> list[str]:
        return [
            f"{name} is not active: {' '.join(clues) or 'the output never mentions it'}"
            for name, clues in self.clues.items()
        ]
