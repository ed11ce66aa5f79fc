"""Find runner labels that look like slips. A job with a label that no runner has waits a day, and then fails."""

import re
from collections import Counter
from collections.abc import Iterator

from ci_gen.spec.diagnostics import Problem
from ci_gen.spec.document import place_of
from ci_gen.spec.model import Project

GITHUB_LABELS = ("self-hosted", "linux", "windows", "macos", "ubuntu-latest", "windows-latest", "macos-latest")
MIN_LETTERS = 5  # shorter words that differ by a letter, such as cpu and gpu, are different words


def slips(project: Project) -> Iterator[Problem]:
    """Of two labels that are alike, the one that fewer suites use, or else the later. Case does not count on GitHub."""
    written = [*(label for host in project.hosts.values() for label in host.labels), *project.select_on]
    uses = Counter(label.lower() for host in project.hosts_in_use for label in host.labels)
    trusted = list(GITHUB_LABELS)
    for name in sorted(dict.fromkeys(label.lower() for label in written), key=lambda name: -uses[name]):
        if name in trusted or "${{" in name:
            continue
        like = next((other for other in trusted if _alike(name, other)), None)
        for label in (label for label in written if label.lower() == name):
            if "," in name:
                yield Problem(place_of(label), f"'{label}' is read as one label", f"write a list: [{label}]")
            elif like:
                yield Problem(
                    place_of(label), f"the label '{label}' looks like a slip for '{like}'", "use one spelling"
                )
        if not like:
            trusted.append(name)


def _alike(one: str, other: str) -> bool:
    """The same words in another order or with other signs between them, or one word mistyped."""
    a, b = (re.findall(r"[^\W\d_]+|[\d.]+", label) for label in (one, other))
    numbers = [[word for word in words if not word.isalpha()] for words in (a, b)]
    if not a or numbers[0] != numbers[1]:
        return False
    if "".join(a) == "".join(b) or (sorted(a) == sorted(b) and len(numbers[0]) < 2):
        return True
    ours, theirs = set(a) - set(b), set(b) - set(a)
    return len(a) == len(b) and len(ours) == len(theirs) == 1 and _mistyped(*ours, *theirs)


def _mistyped(a: str, b: str) -> bool:
    """A letter added, dropped, changed or swapped with the next, but not the first: `xlarge` is no slip."""
    same = next(at for at in range(len(a) + 1) if a[at : at + 1] != b[at : at + 1])
    if not same or max(len(a), len(b)) < MIN_LETTERS:
        return False
    a, b = a[same:], b[same:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or a[1::-1] + a[2:] == b
