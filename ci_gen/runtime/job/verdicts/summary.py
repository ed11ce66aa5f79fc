"""Tell a line that counts tests ("0 FAILED") from the verdict of a test with a number ("rank 0 FAILED")."""

from __future__ import annotations

import re
from typing import NamedTuple

MAX_LINE = 1000  # a longer line is no summary

_WORD = r"(?P<word>x?pass(?:e[ds])?|x?fail(?:s|ed|ures?)?|skip(?:s|ped)?|errors?|ok|succe(?:ss|eded))\b"
_NOUN = r"(?:(?:unit |sub)?tests?(?:\(s\)| ?cases?| suites?)?|cases?|checks?|suites?|assertions?)"
_OUT_OF = r"(?: ?(?:/|of|out of) ?\d+)?"
# "5 tests PASSED", "0/5 FAILED", "All tests PASSED"
_NUMBER_FIRST = re.compile(
    rf"(?i)(?<![^\s(\[])(?P<number>\d{{1,18}}%?|(?:all|some|no|following)(?= {_NOUN})){_OUT_OF}\s+"
    rf"(?P<noun>{_NOUN}\s+)?(?:(?:were|was|have|has) )?{_WORD}(?! as expected|\s*[:=]\s*\d)"
)
# "[  PASSED  ] 0 tests.", "# FAIL:  0", "PASSED=5 FAILED=0"
_NUMBER_LAST = re.compile(
    rf"(?i)\b{_WORD}(?: {_NOUN})?[\s\]:=]+(?P<number>\d{{1,18}}){_OUT_OF}"
    rf"(?:(?P<noun> {_NOUN}\b)|(?=\.?\s*$|\s*[,;|()\]]|\s+[a-z]+(?:[:=]|\s+\d)))"
)
_OVERALL = re.compile(r"(?i)\W*(?:all|overall|summary|final)(?: result| status)?\W+(?:pass(?:ed)?|ok)\W*$")
_COULD_COUNT = re.compile(r"(?i)\d|(?:all|some|no|following) ")
_NUMBERED = re.compile(r"(?i)\b(?:test|case|check|suite)[\s#:]*\d")
_WORD_BEFORE = re.compile(r"(\w+)[\s#]+$")
_FILLER = re.compile(
    rf"(?i)(?:[\W\d_]|\b(?:{_NOUN}|results?|summary|status|totals?|overall|final|all|the|number|of|out|in|and|with"
    r"|ran|run|executed|finished|done|seconds|sec)\b|(?<![a-z])m?s\b)"
)


class Count(NamedTuple):
    word: str  # in lower case
    number: int  # 1 stands for "some"
    start: int
    end: int

    @property
    def of_passes(self) -> bool:
        return self.word.startswith(("pass", "ok", "succe"))

    @property
    def of_failures(self) -> bool:
        return self.word.startswith(("fail", "error"))


def counts(line: str) -> list[Count]:
    """The counts that a line gives. In doubt FAILED is a verdict, and PASSED beside a zero is a count."""
    if len(line) > MAX_LINE:
        return []
    if _OVERALL.match(line):
        return [Count("passed", 1, 0, len(line))]
    if not _COULD_COUNT.search(line):
        return []
    hits = max(list(_NUMBER_LAST.finditer(line)), list(_NUMBER_FIRST.finditer(line)), key=_reach)
    if hits and _numbers_a_test(hits[0]):
        del hits[0]
    if not hits:
        return []
    found = [Count(hit["word"].lower(), _number(hit["number"]), *hit.span()) for hit in hits]
    of_both = any(count.of_passes for count in found) and any(count.of_failures for count in found)
    if of_both or is_filler(hits[0].re.sub(" ", line)):
        return found
    # "unit: 2 tests FAILED" and "FAILED 2 tests, listed below" count tests, but "axpy FAILED 2 checks" is one.
    unnamed = hits[0].re is _NUMBER_FIRST or is_filler(line[: hits[0].start()])
    pairs = zip(hits, found)
    return [count for hit, count in pairs if (hit["noun"] and unnamed) or (count.of_passes and count.number == 0)]


def is_filler(text: str) -> bool:
    """Whether the text names no test, as in "Result:" or "in 0.3 s"."""
    return not _NUMBERED.search(text) and not _FILLER.sub("", text)


def _reach(hits: list[re.Match[str]]) -> tuple[int, int]:
    """In "5 PASSED 0 FAILED", a number can be read with either word. The right way explains more of the line."""
    return len(hits), hits[-1].end() if hits else 0


def _numbers_a_test(hit: re.Match[str]) -> bool:
    if hit.re is not _NUMBER_FIRST or not hit["number"].isdigit():
        return False
    before = _WORD_BEFORE.search(hit.string[: hit.start()][-40:])
    return before is not None and not is_filler(f"{before[1]} 0")


def _number(text: str) -> int:
    if text.isdigit():
        return int(text)
    return 0 if text.lower() in ("no", "0%") else 1
