"""Component names from file names."""

import re
from collections.abc import Container, Sequence
from pathlib import PurePosixPath

from ci_gen.adopt.importer.originals import Workflow
from ci_gen.generate.names import workflow_path
from ci_gen.spec.links import _RESERVED
from ci_gen.spec.model import slug

_NOISE = "workflows?|component|ci"
_AFFIXES = re.compile(rf"(?i)^(({_NOISE})[-_.])+|([-_.]({_NOISE}))+$")


def component_names(workflows: Sequence[Workflow], files: Container[str]) -> dict[str, str]:
    """By workflow file. `files` are the names, in lower case, that a generated workflow must not take."""
    stems = {
        w.file: re.sub(r"[^A-Za-z0-9_.-]+", "-", PurePosixPath(w.file).stem).strip("-_.")[:60] or "main"
        for w in workflows
    }
    taken, names = {_key(name) for name in _RESERVED}, {}
    # A name that needs no cleaning has the first claim.
    for workflow in sorted(workflows, key=lambda workflow: bool(_AFFIXES.search(stems[workflow.file]))):
        stem = stems[workflow.file]
        clean = _AFFIXES.sub("", stem).strip("-_.") or stem
        plain = [] if clean == stem or re.search("(?i)component$", stem) else [stem]
        for name in (clean, *plain, f"{clean}-tests", *(f"{clean}-{n}" for n in range(2, 3 + len(taken) + len(stems)))):
            keys = {_key(name), *(_key(f"{name}/{job}") for job in workflow.jobs if len(workflow.jobs) > 1)}
            if taken.isdisjoint(keys) and PurePosixPath(workflow_path(name)).name.lower() not in files:
                taken |= keys
                names[workflow.file] = name
                break
    return {workflow.file: names[workflow.file] for workflow in workflows}


def _key(name: str) -> str:
    return slug(name).lower().replace("-", "_")
