"""GitHub's path patterns, compiled for `runtime.match`."""

import re
from functools import cache
from typing import Any

from pathspec import RegexPattern
from pathspec.pattern import RegexMatchResult

from ci_gen.runtime.select.match import Compiled, matcher

MAX_LENGTH = 1024
_TOKEN = re.compile(r"(?P<stars>\*\*+/?|\*)|(?P<atom>\\.|\[[^]]*\]?|[^?+])(?P<repeat>[?+]?)|.", re.DOTALL)
_RANGES = re.compile(r"\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9_.])+-?\]")


class PatternError(ValueError):
    """Its arguments are the cause and the remedy."""


class GitHubPattern(RegexPattern):
    """One pattern in GitHub's dialect, for pathspec: whole paths from the root, `?` and `+` as quantifiers."""

    def __init__(self, pattern: str) -> None:
        self.compiled = compile_pattern(pattern)
        super().__init__(pattern)

    @classmethod
    def pattern_to_regex(cls, pattern: Any) -> tuple[Any, bool]:
        compiled = compile_pattern(pattern)
        return f"(?s)^{re.escape(compiled['prefix'])}{compiled['regex']}\\Z", not pattern.startswith("!")

    def match_file(self, file: Any) -> Any:
        # The runtime's matcher, because a regular expression alone can take exponential time.
        return RegexMatchResult(re.match("", file)) if matcher(self.compiled)(file) else None  # type: ignore[arg-type]


def normalize(pattern: str) -> str:
    """`./a/**`, `/a/**` and `a/` all mean `a/**`."""
    sign = "!" if pattern.startswith("!") else ""
    body = pattern.removeprefix(sign)
    return sign + re.sub(r"^(\.?/)+", "", body + "**" if body.endswith("/") else body)


def escape(path: str) -> str:
    """The pattern that matches just this path."""
    return re.sub(r"([\\*?+\[\]!{}])", r"\\\1", path)


@cache
def compile_pattern(pattern: str) -> Compiled:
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
    needle, suffix = max(["", *literals[1:-1]], key=len), literals[-1] * (len(literals) > 1)
    return {"text": pattern, "prefix": literals[0], "needle": needle, "suffix": suffix, "regex": regex}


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
