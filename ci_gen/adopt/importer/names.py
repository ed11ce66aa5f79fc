"""Component names from file names."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import PurePosixPath

from ci_gen.adopt.importer.originals import Workflow
from ci_gen.generate.names import workflow_path
from ci_gen.spec.document import given, listed
from ci_gen.spec.links import RESERVED
from ci_gen.spec.model import slug

_NOISE = "workflows?|component|ci"
_VERBS = "tests?|testing|build|checks?|unit|pr"  # noise too, if what is left is a folder in the path filter


def component_names(workflows: Sequence[Workflow], files: Container[str]) -> dict[str, str]:
    """By workflow file. `files` are the names, in lower case, that a generated workflow must not take."""
    folders = {workflow.file: _folder(workflow) for workflow in workflows}
    users = Counter(folders.values())
    choices = {}
    for workflow in workflows:
        stem, folder = _stem(workflow), folders[workflow.file]
        clean = folder if folder and users[folder] == 1 else _without(stem, _NOISE)
        as_named = [] if stem.lower().endswith("component") else [stem]
        choices[workflow.file] = [clean, *as_named, f"{clean}-tests"]
    taken, names = {_key(name) for name in RESERVED}, {}
    # A name that needs no cleaning has the first claim.
    for workflow in sorted(workflows, key=lambda workflow: choices[workflow.file][0] != _stem(workflow)):
        numbered = (f"{choices[workflow.file][0]}-{number}" for number in itertools.count(2))
        for name in itertools.chain(choices[workflow.file], numbered):
            keys = {_key(name), *(_key(f"{name}/{job}") for job in workflow.jobs if len(workflow.jobs) > 1)}
            if taken.isdisjoint(keys) and PurePosixPath(workflow_path(name)).name.lower() not in files:
                taken |= keys
                names[workflow.file] = name
                break
    return names


def _stem(workflow: Workflow) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", PurePosixPath(workflow.file).stem).strip("-_.")[:60] or "main"


def _without(stem: str, words: str) -> str:
    return re.sub(rf"(?i)^(({words})[-_.]+)+|([-_.]+({words}))+$", "", stem) or stem


def _folder(workflow: Workflow) -> str | None:
    """`net` for test-net.yml, if it watches a folder of that name."""
    name = _without(_stem(workflow), f"{_NOISE}|{_VERBS}")
    patterns = (pattern for filters in workflow.events.values() for pattern in listed(given(filters).get("paths")))
    return name if any(name in str(pattern).split("/")[:-1] for pattern in patterns) else None


def _key(name: str) -> str:
    return slug(name).lower().replace("-", "_")
