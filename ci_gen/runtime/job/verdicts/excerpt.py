"""The start and the end of a test's output."""

from __future__ import annotations

GAP = "[...]"
LINES = 100  # at each end


class Excerpt:
    """It drops only whole lines, so a secret is still in one piece when it is masked."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, lines: list[str]) -> None:
        self._lines += lines
        if len(self._lines) > 2 * LINES + 1:
            self._lines[LINES:-LINES] = [GAP]

    def text(self) -> str:
        return "\n".join(self._lines)
