"""GitHub's path patterns: for pathspec, which matches whole trees, and compiled for the runtime."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pathspec import PathSpec, RegexPattern
from pathspec.pattern import RegexMatchResult

from ci_gen.runtime.select.match import Paths, Pattern, matcher, under

MAX_LENGTH = 1024
_TOKEN = re.compile(r"(?P<stars>\*\*+/?|\*)|(?P<atom>\\.|\[[^]]*\]?|[^?+])(?P<repeat>[?+]?)|.", re.DOTALL)
_RANGES = re.compile(r"\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9_.])+-?\]")
_MATCHED = RegexMatchResult(re.match("", ""))  # type: ignore[arg-type]


class PatternError(ValueError):
    """Its arguments are the cause and the remedy."""


class GitHubPattern(RegexPattern):
    """One pattern in GitHub's dialect, for pathspec: whole paths from the root, `?` and `+` as quantifiers."""

    def __init__(self, pattern: str) -> None:
        self.compiled = compile_pattern(pattern)
        self._matches = matcher(self.compiled)
        super().__init__(pattern)

    @classmethod
    def pattern_to_regex(cls, pattern: Any) -> tuple[Any, bool]:
        compiled = compile_pattern(pattern)
        return f"(?s)^{re.escape(compiled.prefix)}{compiled.regex}\\Z", not pattern.startswith("!")

    def match_file(self, file: Any) -> Any:
        # The runtime's matcher, because a regular expression alone can take exponential time.
        return _MATCHED if self._matches(file) else None

    def candidates(self, files: list[str]) -> list[str]:
        """Those of the sorted files that hold the pattern's literal text."""
        literal = max(self.compiled.needle, self.compiled.suffix, key=len)
        return [file for file in under(files, self.compiled.prefix) if literal in file]


def matching(patterns: Iterable[str], files: list[str]) -> Iterator[str]:
    """Those of the sorted files that the list includes. The last pattern that matches decides."""
    parsed = [GitHubPattern(str(pattern)) for pattern in patterns]
    candidates = dict.fromkeys(file for pattern in parsed if pattern.include for file in pattern.candidates(files))
    # The other backends would use the regular expression alone.
    return PathSpec(parsed, backend="simple").match_files(candidates)


def normalize(pattern: str) -> str:
    """`./a/**`, `/a/**` and `a/` all mean `a/**`."""
    sign = "!" if pattern.startswith("!") else ""
    body = pattern.removeprefix(sign)
    return sign + re.sub(r"^(\.?/)+", "", body + "**" if body.endswith("/") else body)


def escape(path: str) -> str:
    """The pattern that matches just this path."""
    return re.sub(r"([\\*?+\[\]!{}])", r"\\\1", path)


@cache
def compile_pattern(pattern: str) -> Pattern:
    """A literal prefix, a regular expression for the rest, and literals that the rest must hold and end with."""
    pattern = normalize(pattern)
    body = pattern.removeprefix("!")
    _check(body)
    literals, regex = [""], ""
    for token in _TOKEN.finditer(body):
        stars, atom, repeat = token.group("stars", "atom", "repeat")
        if stars:
            starts_folder = token.start() == 0 or body[token.start() - 1] == "/"
            if stars == "*":
                regex += "[^/]*"
            elif stars.endswith("/"):
                regex += "(?:.*/)?" if starts_folder else ".*/"
            else:
                regex += ".*"
        elif not atom:
            raise PatternError(f"'{token[0]}' has no character to repeat", f"write \\{token[0]} for the sign itself")
        elif atom.startswith("["):
            if not _RANGES.fullmatch(atom) or any(low > high for low, high in re.findall(r"(\w)-(\w)", atom)):
                raise PatternError(f"'{atom}' is not a set", "write letters, digits or ranges, as in [a-z], or \\[")
            regex += atom + repeat
        elif repeat:
            regex += re.escape(atom[-1]) + repeat
        else:
            literals[-1] += atom[-1]
            regex += re.escape(atom[-1]) if len(literals) > 1 else ""
            continue
        literals.append("")
    needle, suffix = max(["", *literals[1:-1]], key=len), literals[-1] if len(literals) > 1 else ""
    return Pattern(pattern, literals[0], needle, suffix, regex)


@cache
def lies_within(pattern: str, others: tuple[str, ...]) -> bool:
    """Does the list include all that the pattern can match? Judged on paths with odd names for its wildcards."""
    samples = [_sample(pattern, folders) for folders in ("", "\1/\2/")]
    return len(Paths(samples).claimed([compile_pattern(other) for other in others])) == len(set(samples))


def _sample(pattern: str, folders: str) -> str:
    path = ""
    for token in _TOKEN.finditer(normalize(pattern)):
        stars, atom = token.group("stars", "atom")
        if not stars:
            path += atom[1] if atom.startswith("[") else atom[-1]
        elif stars == "*":
            path += "\3"
        elif stars.endswith("/") and (not path or path.endswith("/")):
            path += folders
        else:
            path += folders + "\3" + stars.lstrip("*")
    return path


def _check(body: str) -> None:
    if not body:
        raise PatternError("the pattern is empty", "write a path such as src/**")
    if len(body) > MAX_LENGTH:
        raise PatternError(f"the pattern is over {MAX_LENGTH} characters", "split it")
    if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", body):
        raise PatternError("GitHub's patterns have no {a,b}", "write one pattern for each, or \\{ for the sign itself")
    if re.search(r"\\(\w|$)", re.sub(r"\\\\", "", body)):
        raise PatternError("a backslash escapes only signs such as * and ?", "separate folders with /")
    if re.search(r"(^|/)\.\.?(/|$)|//", body):
        raise PatternError("no changed path holds '.', '..' or '//'", "write the path from the project root")
