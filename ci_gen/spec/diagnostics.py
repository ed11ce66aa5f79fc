"""Problems in a file, as data, each with its place and its remedy."""

from collections.abc import Iterable
from dataclasses import dataclass

from ci_gen.runtime.core.console import UserError, count, printable

EXCERPT = 160


@dataclass(frozen=True, order=True, slots=True)
class Place:
    file: str
    line: int = 1
    column: int = 1
    source: str = ""  # the text of that line

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.line}:{self.column}"


@dataclass(frozen=True, order=True)
class Problem:
    at: Place
    message: str
    remedy: str

    def render(self, severity: str = "error") -> str:
        lines = [f"{self.at}: {severity}: {printable(self.message)}"]
        if self.at.source:
            start = max(0, self.at.column - EXCERPT // 2) if len(self.at.source) > EXCERPT else 0
            excerpt = printable(self.at.source[start : start + EXCERPT].replace("\t", " "))
            lines += [f"    {excerpt}", "    " + " " * (self.at.column - 1 - start) + "^"]
        return "\n".join([*lines, f"  {printable(self.remedy)}"])


class SpecError(UserError):
    """Everything that is wrong, at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        heading = count(len(self.problems), "error")
        super().__init__("\n\n".join([heading, *(problem.render() for problem in self.problems)]))


class Problems(list[Problem]):
    """Collects problems so that checking can go on."""

    def add(self, at: Place, message: str, remedy: str) -> None:
        self.append(Problem(at, message, remedy))

    def check(self) -> None:
        if self:
            raise SpecError(self)
