"""Tell a line that counts tests ("0 FAILED") from the verdict of a test with a number ("rank 0 FAILED")."""

from __future__ import annotations

import re
from typing import NamedTuple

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
    if not _COULD_COUNT.search(line):
        return []
    hits = max(list(_NUMBER_LAST.finditer(line)), list(_NUMBER_FIRST.finditer(line)), key=len)
    found = [Count(hit["word"].lower(), _number(hit["number"]), *hit.span()) for hit in hits]
    if any(count.of_passes for count in found) and any(count.of_failures for count in found):
        return found
    return [count for hit, count in zip(hits, found) if _is_count(hit, count)]


def is_filler(text: str) -> bool:
    """Whether the text names no test, as in "Result:" or "in 0.3 s"."""
    return not _NUMBERED.search(text) and not _FILLER.sub("", text)


def _is_count(hit: re.Match[str], count: Count) -> bool:
    line = hit.string
    if hit.re is _NUMBER_FIRST and hit["number"].isdigit():
        before = _WORD_BEFORE.search(line[: count.start][-40:])
        if before and not is_filler(f"{before[1]} 0"):
            return False
    if hit["noun"] or (count.of_passes and count.number == 0):
        return True
    return is_filler(hit.re.sub(" ", line))


def _number(text: str) -> int:
    if text.isdigit():
        return int(text)
    return 0 if text.lower() in ("no", "0%") else 1
