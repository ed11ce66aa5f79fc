"""All workflows to the text of their specs. Nothing is written here but a trial in a scratch folder."""

import re
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ci_gen.adopt.importer import sharing
from ci_gen.adopt.importer.context import reads
from ci_gen.adopt.importer.factor import factor
from ci_gen.adopt.importer.jobs import Hosts, standing_alone, to_suite
from ci_gen.adopt.importer.names import component_names
from ci_gen.adopt.importer.originals import OURS, Leave, Workflow, read, workflow_files
from ci_gen.adopt.importer.repository import Repository
from ci_gen.adopt.importer.scripts import Scripter
from ci_gen.adopt.importer.triggers import (
    ALL,
    Triggers,
    combined,
    common_types,
    component_keys,
    project_keys,
    read_triggers,
)
from ci_gen.generate.emit import Inline, dump
from ci_gen.generate.files import generate
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, SPECS
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.document import Text, given
from ci_gen.spec.load import load
from ci_gen.spec.model import Data, Project

_WILDCARD = "its workflow downloads artifacts by pattern, and would get a script's logs"
_COMMENTS = {
    "unclaimed": "As before, a file that no component claims selects nothing. `ci-gen audit` lists them.",
    "label-prefix": "As before, no label starts a run.",
}


@dataclass(frozen=True, kw_only=True)
class Imported:
    workflow: Workflow
    component: str
    triggers: Triggers
    artifact_prefix: str
    passed_through: dict[str, str]  # by job, why it is not a script
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Conversion:
    imported: Sequence[Imported] = ()
    left: dict[str, str]  # by file, the reason
    specs: dict[str, str] = field(default_factory=dict)  # by path
    apart: str | None = None  # why the workflows are standalone
    compiled: tuple[Project, dict[str, str]] | None = None  # the specs loaded, and what they generate


def convert(repository: Repository) -> Conversion:
    workflows, triggers, left = {}, {}, {}
    files = workflow_files(repository.root)
    for file in files:
        try:
            workflows[file] = read(repository.root, file)
        except Leave as reason:
            left[file] = str(reason)
    types = common_types(workflows.values())
    for file, workflow in workflows.items():
        try:
            found = read_triggers(workflow, types)
            _check_belongs(workflow, found)
            triggers[file] = found
        except Leave as reason:
            left[file] = str(reason)
    taken = {file.lower() for file in files if left.get(file) != OURS}
    vetoes = {file: _WILDCARD for file in triggers if sharing.wildcards(workflows[file])}
    converter = _Converter(repository, workflows, triggers, taken, vetoes)
    try:
        return converter.convert(list(triggers), left)
    except UserError:
        for file in triggers:  # find those at fault
            if problem := converter.fault(file):
                vetoes[file] = f"a script would not be valid: {problem}"
                if problem := converter.fault(file):
                    left[file] = f"it would not make a valid spec: {problem}"
        return converter.convert([file for file in triggers if file not in left], left)


def compile_specs(folder: Path, root: Path) -> tuple[Project, dict[str, str]]:
    project = load(folder, root)
    return project, generate(project)


def _check_belongs(workflow: Workflow, triggers: Triggers) -> None:
    """A path filter shows that a workflow answers for some code. Without one, it must look like a test."""
    jobs = list(workflow.jobs.values())
    if triggers.filtered:
        return
    if not any(True for _ in workflow.uses("actions/checkout")) and not any("uses" in job for job in jobs):
        raise Leave("it looks like a bot: it has no path filter and never checks out the code")
    scopes = [level.get("permissions") for level in (workflow.data, *jobs)]
    writes = any(scope == "write-all" or "write" in given(scope).values() for scope in scopes)
    publishes = writes or any("environment" in job for job in jobs) or reads(jobs, "secrets")
    if "pull_request" not in triggers.refs and publishes:
        raise Leave("it looks like a release or a deployment: every push starts it, with secrets or write access")


@dataclass(frozen=True)
class _Converter:
    repository: Repository
    workflows: dict[str, Workflow]
    triggers: dict[str, Triggers]
    taken: set[str]  # see `component_names`
    vetoes: dict[str, str]  # by file, why none of its jobs can be a script

    def fault(self, file: str) -> str | None:
        """What is wrong with the spec of this workflow alone."""
        try:
            self.convert([file], {})
        except UserError as error:
            return error.problems[0].message if isinstance(error, SpecError) else str(error)
        return None

    def convert(self, files: list[str], left: dict[str, str]) -> Conversion:
        left = dict(sorted(left.items()))
        if not files:
            return Conversion(left=left)
        chosen = [self.workflows[file] for file in files]
        apart = sharing.reason_to_stay_apart(chosen, self.workflows)
        if Path(ENTRY_WORKFLOW).name in self.taken:
            apart = f"{ENTRY_WORKFLOW} is not ci-gen's own"
        try:
            return self._attempt(chosen, left, apart)
        except UserError as error:
            if apart or isinstance(error, SpecError):
                raise
            return self._attempt(chosen, left, str(error).partition(";")[0])  # too large for one workflow

    def _attempt(self, chosen: list[Workflow], left: dict[str, str], apart: str | None) -> Conversion:
        names = component_names(chosen, self.taken)
        union = combined([self.triggers[workflow.file] for workflow in chosen])
        renamed = set() if apart else {workflow.file for workflow in sharing.entangled(chosen, self.workflows)}
        hosts, specs, imported = Hosts(), {}, []
        for workflow in chosen:
            name = names[workflow.file]
            specs[name], entry = self._component(workflow, name, f"{name}--" * (workflow.file in renamed), union, hosts)
            imported.append(entry)
        specs, templates = factor(specs)
        project: Data = {"version": 1, "default-branch": self.repository.default_branch, "unclaimed": "nothing"}
        project |= {"workflows": "standalone"} if apart else {"label-prefix": False}
        project |= project_keys(union, self.repository.default_branch, bool(apart))
        project |= {"hosts": {name: Inline(labels=labels) for name, labels in hosts.items()}} if hosts else {}
        project |= {"templates": templates} if templates else {}
        comments = _COMMENTS | {"workflows": f"No select job and no gate, because {apart}."}
        pins = dict(pin for workflow in chosen for pin in _pins(workflow.data["jobs"]))
        texts = {f"{SPECS}/_project.yml": _render(project, comments, pins)}
        texts |= {f"{SPECS}/{name}.yml": _render(spec, {}, pins) for name, spec in specs.items()}
        with tempfile.TemporaryDirectory(prefix="ci-gen-import-") as scratch:
            write(Path(scratch), texts)
            compiled = compile_specs(Path(scratch), self.repository.root)
        return Conversion(imported=imported, left=left, specs=texts, apart=apart, compiled=compiled)

    def _component(
        self, workflow: Workflow, name: str, prefix: str, union: Triggers, hosts: Hosts
    ) -> tuple[Data, Imported]:
        triggers = self.triggers[workflow.file]
        scripter = Scripter(self.repository.speakers, self.vetoes.get(workflow.file))
        suites: dict[str, Data] = {}
        passed: dict[str, str] = {}
        for job_id, written in workflow.jobs.items():
            job = standing_alone(workflow, job_id, prefix)
            if "permissions" not in job and (scopes := sharing.granted(job, self.workflows)):
                job["permissions"] = {"contents": "read"} | scopes
            suites[job_id], why = to_suite(job, given(written.get("strategy")).get("matrix"), hosts, scripter)
            passed |= {str(job_id): why} if why else {}
        notes = [*triggers.notes, *sharing.changes(workflow, self.workflows)]
        if (triggers.paths.get("pull_request") or triggers.paths["push"]) == ALL:
            notes.append("it has no path filter, so it claims every file and `ci-gen audit` finds none unclaimed")
        if prefix:
            notes.append("artifacts take the component's name as a prefix, since other components use the same names")
        if triggers.types and (more := [kind for kind in union.types if kind not in triggers.types]):
            notes.append(f"it now runs on these pull request activities too: {', '.join(more)}")
        if f"{WORKFLOWS}/{workflow.file}" in (pattern for paths in triggers.paths.values() for pattern in paths):
            notes.append("`paths` still names the workflow's own file; drop that pattern once the file is gone")
        spec = component_keys(triggers, union) | (
            {"suites": suites} if len(suites) > 1 else next(iter(suites.values()))
        )
        entry = Imported(
            workflow=workflow,
            component=name,
            triggers=triggers,
            artifact_prefix=prefix,
            passed_through=passed,
            notes=notes,
        )
        return spec, entry


def write(root: Path, texts: dict[str, str]) -> None:
    """Create the files, or none of them."""
    (root / SPECS).mkdir(exist_ok=True)
    created = []
    try:
        for path, text in texts.items():
            with (root / path).open("xb") as file:
                created.append(root / path)
                file.write(text.encode())
    except BaseException:
        for made in created:
            made.unlink()
        raise


def _pins(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each pinned action, with the comment that gives its version."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _pins(item, name)
    elif (
        key == "uses"
        and isinstance(value, Text)
        and (found := re.search(r"@[0-9a-f]{40}\W?\s+(#[ -~]*)$", value.at.source))
    ):
        yield str(value), found[1].rstrip()


def _render(spec: Data, comments: dict[str, str], pins: dict[str, str]) -> str:
    text = ""
    for key, value in spec.items():
        remark = textwrap.fill(comments.get(key, ""), 118, initial_indent="# ", subsequent_indent="# ")
        text += f"{remark}\n" * bool(remark) + dump({key: value})
    return re.sub(r"(?m)^ *(?:- )?uses: (\S+)$", lambda line: f"{line[0]} {pins.get(line[1], '')}".rstrip(), text)
