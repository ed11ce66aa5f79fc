"""What the tests say, whatever the exit status: from patterns on the output, TAP and JUnit XML."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Protocol

from ...core.record import Tests
from ..definition import Results
from .patterns import Patterns
from .stops import Stops
from .tally import Tally


class Source(Protocol):
    def read(self, lines: list[str]) -> None: ...

    def finish(self, cut_off: bool) -> None: ...


class Verdicts:
    """The tests of one run of a step. Make it just before the commands start: older reports do not count."""

    def __init__(
        self, results: Results, folders: list[str], known_failures: Collection[str], hide: Callable[[str], str]
    ) -> None:
        self._tally = Tally(known_failures, hide)
        self._sources: list[Source] = []
        if results.passed:
            self._sources.append(Patterns(results, self._tally))
        if results.tap:
            from .tap import Tap

            self._sources.append(Tap(self._tally))
        if results.junit:
            from .junit import JUnit

            self._sources.append(JUnit(results.junit, folders, self._tally))
        self._sources.append(Stops(self._tally))  # last, as it needs the others' verdicts

    def read(self, lines: list[str]) -> None:
        """Whole lines: none blank, with no colours, and not masked."""
        for source in self._sources:
            source.read(lines)

    def finish(self, cut_off: bool = False) -> None:
        """If a limit or a cancellation cut the commands off, the open test fails and nothing else is judged."""
        for source in self._sources:
            source.finish(cut_off)

    def tests(self) -> Tests:
        return self._tally.tests()

    def reasons(self) -> list[str]:
        """Why the step fails, if it does."""
        return self._tally.reasons()
