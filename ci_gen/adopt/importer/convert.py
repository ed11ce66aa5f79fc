"""All workflows to the text of their specs. Nothing is written here but a trial in a scratch folder."""

import re
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ci_gen.adopt.importer import holds, scope, sharing
from ci_gen.adopt.importer.calls import Inlined, inlined
from ci_gen.adopt.importer.composites import written_out
from ci_gen.adopt.importer.context import without_logs
from ci_gen.adopt.importer.factor import factor
from ci_gen.adopt.importer.jobs import Hosts, fixed_labels, standing_alone, to_suite
from ci_gen.adopt.importer.names import component_names
from ci_gen.adopt.importer.originals import OURS, Leave, Workflow, read, read_action, workflow_files
from ci_gen.adopt.importer.repository import Repository
from ci_gen.adopt.importer.scripts import Scripter
from ci_gen.adopt.importer.systems import divided
from ci_gen.adopt.importer.triggers import (
    ALL,
    Triggers,
    combined,
    component_keys,
    project_keys,
)
from ci_gen.generate.emit import dump
from ci_gen.generate.files import generate
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.console import UserError, some, suggest
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, SPECS
from ci_gen.runtime.select.plan import RELEASE_LABEL
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.document import Text
from ci_gen.spec.load import load
from ci_gen.spec.model import Data, Project

_WILDCARD = "a download of artifacts by pattern would get a script's logs"


@dataclass(frozen=True, kw_only=True)
class Imported:
    workflow: Workflow
    component: str
    triggers: Triggers
    artifact_prefix: str
    passed_through: dict[str, str]  # by job, why it is not a script
    on_own_linux: list[str]  # the jobs that run on the project's own Linux runners
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Conversion:
    imported: Sequence[Imported] = ()
    left: dict[str, str]  # by file, the reason
    left_on_own_linux: dict[str, list[str]] = field(default_factory=dict)  # by file, as in `Imported`
    specs: dict[str, str] = field(default_factory=dict)  # by path
    apart: str | None = None  # why the workflows are standalone
    compiled: tuple[Project, dict[str, str]] | None = None  # the specs loaded, and what they generate


def convert(repository: Repository, named: Sequence[str] = ()) -> Conversion:
    """`named` are the only workflows to take, if there are any."""
    files = workflow_files(repository.root)
    for file in set(named).difference(files):
        raise UserError(f"there is no workflow {WORKFLOWS}/{file}; {suggest(file, files)}")
    originals, unreadable = _read_all(repository.root, files)
    callable_ones = {file: one.data for file, one in originals.items() if "workflow_call" in one.events}
    calls = {file: inlined(one.data, callable_ones.get, (file,)) for file, one in originals.items()}
    action_in = partial(read_action, repository.root)
    workflows = {file: Workflow(file, written_out(divided(one.workflow), action_in)) for file, one in calls.items()}
    triggers, unwanted = scope.choose(workflows, named)
    left = unreadable | unwanted
    taken = {file.lower() for file in files if left.get(file) != OURS}
    vetoes: dict[str, str] = {}
    converter = _Converter(repository, workflows, triggers, calls, taken, vetoes)
    try:
        conversion = converter.convert(list(triggers), left)
    except UserError:
        for file in triggers:  # find those at fault
            if problem := converter.fault(file):
                vetoes[file] = f"a script would not be valid: {problem}"
                if problem := converter.fault(file):
                    left[file] = f"it would not make a valid spec: {problem}"
        conversion = converter.convert([file for file in triggers if file not in left], left)
    # A called workflow's jobs count with its callers.
    others = [workflows[file] for file in conversion.left if file in workflows and file not in callable_ones]
    return replace(conversion, left_on_own_linux={other.file: scope.on_own_linux(other, workflows) for other in others})


def _read_all(root: Path, files: list[str]) -> tuple[dict[str, Workflow], dict[str, str]]:
    """By file: the workflows, and why the other files are none."""
    workflows, reasons = {}, {}
    for file in files:
        try:
            workflows[file] = read(root, file)
        except Leave as reason:
            reasons[file] = str(reason)
    return workflows, reasons


def compile_specs(folder: Path, root: Path) -> tuple[Project, dict[str, str]]:
    project = load(folder, root)
    return project, generate(project)


@dataclass(frozen=True, kw_only=True)
class _Run:
    """What the components have in common."""

    union: Triggers
    hosts: Hosts
    is_apart: bool  # each has a run of its own
    label: str  # the one that releases held jobs, if any
    downloaders: list[Workflow]  # those whose patterns see every artifact of the run


@dataclass(frozen=True)
class _Converter:
    repository: Repository
    workflows: dict[str, Workflow]
    triggers: dict[str, Triggers]
    calls: dict[str, Inlined]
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
        for callee in left.keys() & {callee for file in files for callee in self.calls[file].files}:
            callers = some([file for file in files if callee in self.calls[file].files])
            left[callee] = f"its jobs were imported with {callers}; remove it once nothing else calls or starts it"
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
        run = _Run(
            union=union,
            hosts=hosts,
            is_apart=bool(apart),
            label=holds.release_label(chosen),
            downloaders=[workflow for workflow in chosen if workflow.file not in renamed],
        )
        for workflow in chosen:
            name = names[workflow.file]
            specs[name], entry = self._component(workflow, name, f"{name}--" if workflow.file in renamed else "", run)
            imported.append(entry)
        specs, templates = factor(specs)
        project, comments = _project_spec(run, self.repository.default_branch, apart, templates)
        pins = dict(pin for workflow in chosen for pin in _pins(workflow.data["jobs"]))
        texts = {f"{SPECS}/_project.yml": _render(project, comments, pins)}
        texts |= {f"{SPECS}/{name}.yml": _render(spec, {}, pins) for name, spec in specs.items()}
        with tempfile.TemporaryDirectory(prefix="ci-gen-import-") as scratch:
            write(Path(scratch), texts)
            compiled = compile_specs(Path(scratch), self.repository.root)
        return Conversion(imported=imported, left=left, specs=texts, apart=apart, compiled=compiled)

    def _suite(self, workflow: Workflow, job_id: str, name: str, prefix: str, run: _Run) -> tuple[Data, str | None]:
        """The suite, and why it is not a script if it is not."""
        job = without_logs(standing_alone(workflow, job_id, prefix), sharing.all_but_logs(name) if run.is_apart else "")
        if "permissions" not in job and (scopes := sharing.granted(job, self.workflows)):
            job["permissions"] = {"contents": "read"} | scopes
        labels, hold = fixed_labels(job), ""
        if labels and not run.is_apart:
            hold, rest = holds.held(
                workflow.jobs | {job_id: job}, job_id, self.triggers[workflow.file].events, run.label
            )
            job = job | {"if": rest or "success()"} if hold else job
            if hold and not rest and "needs" not in job:
                del job["if"]
        suite_id = f"{name}/{job_id}" if len(workflow.jobs) > 1 else name
        downloaders = [workflow] if run.is_apart else run.downloaders
        veto = _WILDCARD if any(sharing.takes_logs(other, suite_id, run.is_apart) for other in downloaders) else None
        scripter = Scripter(self.repository.with_old_commands, veto or self.vetoes.get(workflow.file))
        suite, why = to_suite(job, run.hosts.named(labels, hold) if labels else "", scripter)
        return suite, self.calls[workflow.file].kept_calls.get(job_id, why)

    def _component(self, workflow: Workflow, name: str, prefix: str, run: _Run) -> tuple[Data, Imported]:
        triggers, union = self.triggers[workflow.file], run.union
        suites: dict[str, Data] = {}
        passed: dict[str, str] = {}
        for job_id in workflow.jobs:
            suites[job_id], why = self._suite(workflow, job_id, name, prefix, run)
            passed |= {str(job_id): why} if why else {}
        notes = [*triggers.notes, *sharing.changes(workflow, self.workflows)]
        if (triggers.paths.get("pull_request") or triggers.paths.get("push")) == ALL:
            notes.append("it has no path filter, so it claims every file and `ci-gen audit` finds none unclaimed")
        notes += _on_scripts([suite for job_id, suite in suites.items() if job_id not in passed])
        if any("hold" in run.hosts.get(suite.get("host", ""), ()) for suite in suites.values()):
            notes.append("a condition on drafts or a label is now a host's `hold`: the gate waits while jobs are held")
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
            on_own_linux=scope.on_own_linux(workflow, self.workflows),
            notes=notes,
        )
        return spec, entry


def _project_spec(run: _Run, branch: str, apart: str | None, templates: Data) -> tuple[Data, dict[str, str]]:
    """_project.yml, and the comments on its keys."""
    project: Data = {"version": 1, "default-branch": branch, "unclaimed": "nothing"}
    comments = {"unclaimed": "As before, a file that no component claims selects nothing. `ci-gen audit` lists them."}
    if apart:
        project["workflows"] = "standalone"
        comments["workflows"] = f"No select job and no gate, because {apart}."
    elif any(host.get("hold") == "label" for host in run.hosts.values()):
        project["label-prefix"] = run.label.removesuffix(RELEASE_LABEL)
        comments["label-prefix"] = f"The label {run.label} releases the held jobs."
    else:
        project["label-prefix"] = False
        comments["label-prefix"] = "As before, no label starts a run."
    project |= project_keys(run.union, branch, bool(apart))
    project |= {key: dict(value) for key, value in (("hosts", run.hosts), ("templates", templates)) if value}
    return project, comments


def _on_scripts(suites: list[Data]) -> Iterator[str]:
    if any("container" in suite.get("github", ()) for suite in suites):
        yield (
            "scripts run in `github.container`; check that the image has bash. If it has no Python 3.9, each job "
            "fetches one from github.com for the runtime alone"
        )
    if any("image" in suite for suite in suites):
        yield (
            "a container with `--gpus all` is now `image`, which leases the GPUs; check that the runner itself has "
            "Python 3.9, that the image has bash, and that earlier jobs left none of root's files in the workspace"
        )
    if any("matrix" in suite.get("github", {}).get("strategy", ()) for suite in suites):
        yield "only Actions can work out a matrix in `github.strategy`; write it as `matrix` for ci-run and tiers"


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
        if remark:
            text += f"{remark}\n"
        text += dump({key: value})
    return re.sub(r"(?m)^ *(?:- )?uses: (\S+)$", lambda line: f"{line[0]} {pins.get(line[1], '')}".rstrip(), text)
