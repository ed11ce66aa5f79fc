"""Which file gets a suite's new known failures. Nothing is written until the edited files say what they should."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml.error import YAMLError

from ci_gen.adopt.accept.edit import add_entries
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from ci_gen.spec.model import Project, Suite
from ci_gen.spec.override import read_override

KEY = "known-failures"


@dataclass(frozen=True)
class Addition:
    suite: str
    file: str  # a spec, from the project's root; or the override
    keys: tuple[str, ...]
    entries: Sequence[str]
    inherited: Sequence[str] = ()  # what the suite has so far


def to_specs(root: Path, project: Project, entries: Mapping[str, Sequence[str]]) -> list[Addition]:
    additions = [_addition(project, suite, entries[suite.id]) for suite in project.suites if suite.id in entries]
    with tempfile.TemporaryDirectory(prefix="ci-accept-") as scratch:
        trial = Path(scratch)
        shutil.copytree(root / SPECS, trial / SPECS)
        try:
            for addition in additions:
                _add(trial / addition.file, addition)
            after = _known(load(trial, root))
        except (SpecError, YAMLError):
            after = None
        _check(_known(project), after, additions)
        for file in {addition.file for addition in additions}:
            (root / file).write_bytes((trial / file).read_bytes())
    return additions


def to_override(root: Path, project: Project, path: Path, entries: Mapping[str, Sequence[str]]) -> list[Addition]:
    """`project` has the override as it is now."""
    additions = [Addition(suite, str(path), ("suites", suite, KEY), names) for suite, names in entries.items()]
    with tempfile.TemporaryDirectory(prefix="ci-accept-") as scratch:
        trial = Path(scratch, path.name)
        trial.write_bytes(path.read_bytes() if path.exists() else b"")
        try:
            for addition in additions:
                _add(trial, addition)
            after = _known(load(root, override=read_override(trial)))
        except (SpecError, YAMLError):
            after = None
        _check(_known(project), after, additions)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(trial.read_bytes())
    return additions


def _addition(project: Project, suite: Suite, entries: Sequence[str]) -> Addition:
    """In the component's own file, so that no other suite is excused."""
    component = project.components[suite.component]
    shares_its_file = component.for_each and len(component.specs) == 1
    file = f"{SPECS}/{component.name}.yml" if shares_its_file else component.specs[-1]
    keys = ("suites", suite.name, KEY) if "/" in suite.id else (KEY,)
    return Addition(suite.id, file, keys, entries, suite.environment.known_failures)


def _add(path: Path, addition: Addition) -> None:
    data = path.read_bytes() if path.exists() else b""
    encoding = json.detect_encoding(data)
    text = add_entries(data.decode(encoding), addition.keys, addition.entries, addition.inherited)
    path.write_bytes(text.encode(encoding))


def _known(project: Project) -> dict[str, set[str]]:
    return {suite.id: set(suite.environment.known_failures) for suite in project.suites}


def _check(before: dict[str, set[str]], after: dict[str, set[str]] | None, additions: Sequence[Addition]) -> None:
    if after == before | {new.suite: before[new.suite].union(new.entries) for new in additions}:
        return
    lines = [f"  {new.file}, for {new.suite}: {json.dumps(list(new.entries), ensure_ascii=False)}" for new in additions]
    problem = "nothing was changed, as the edit would not reach just these suites (is a YAML alias in the way?)"
    raise UserError("\n".join([f"{problem}; add to `{KEY}` by hand:", *lines]))
