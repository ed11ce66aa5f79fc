"""The rules to replay: specs or hand-written workflows, in a folder or at a revision."""

import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_gen.adopt.init.survey import default_branch
from ci_gen.generate.manifest import compile_manifest
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core import manifest as manifests
from ci_gen.runtime.core.cells import meets
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.runtime.select.manifest import Manifest
from ci_gen.runtime.select.plan import Job
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from ci_gen.spec.model import Project, Step
from ci_gen.vcs.files import files_at
from ci_gen.vcs.repository import GitError


@dataclass(frozen=True)
class Policy:
    name: str
    project: Project
    notes: tuple[str, ...] = ()
    hand_written: bool = False

    @cached_property
    def manifest(self) -> Manifest:
        return compile_manifest(self.project)

    def steps(self, job: Job) -> list[Step]:
        """Those that the job's script runs."""
        suite = next(suite for suite in self.project.components[job.suite.component].suites if suite.id == job.suite.id)
        steps = suite.stages[0 if job.stage.builds else -1].steps
        return [step for step in steps if not step.action and (not step.when or meets(job.cell, step.when))]


def find_root(needs_specs: bool) -> Path:
    """The project whose history is replayed. With rules from elsewhere, any repository will do."""
    try:
        return Path(manifests.find_root())
    except UserError:
        if needs_specs:
            raise
    return next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd())


def own(root: Path) -> Policy:
    return Policy(SPECS, load(root))


def read(source: str, root: Path) -> Policy:
    """`source` is a folder, a revision, or REVISION:FOLDER."""
    try:
        if Path(source).is_dir():
            return _from_folder(source, Path(source).resolve(), root)
        revision, _, folder = source.partition(":")
        with tempfile.TemporaryDirectory(prefix="ci-replay-") as scratch:
            copy = _extract(root, revision, folder.strip("/") or SPECS, Path(scratch))
            return _from_folder(source, copy, root)
    except SpecError as error:
        raise UserError(f"in {source}: {error}") from None


def _from_folder(name: str, folder: Path, root: Path) -> Policy:
    project = folder.parent if folder.name == SPECS else folder
    if not (project / SPECS).is_dir():
        if files := [path for path in folder.iterdir() if path.suffix in (".yml", ".yaml") and path.is_file()]:
            return _from_workflows(name, files, root)
        raise UserError(f"{name} holds no {SPECS}/; name a project, or a folder of workflows such as {WORKFLOWS}")
    alone = all(entry.name == SPECS for entry in project.iterdir())  # then `for-each` means the replayed project
    return Policy(name, load(project, root if alone else None))


def _from_workflows(name: str, files: list[Path], root: Path) -> Policy:
    """Hand-written workflows, as `ci-gen import` reads them."""
    from ci_gen.adopt.importer.convert import convert
    from ci_gen.adopt.importer.originals import OURS
    from ci_gen.adopt.importer.repository import Repository

    with tempfile.TemporaryDirectory(prefix="ci-replay-") as scratch:
        Path(scratch, WORKFLOWS).mkdir(parents=True)
        for file in files:
            shutil.copy(file, Path(scratch, WORKFLOWS))
        conversion = convert(Repository(Path(scratch), default_branch(root), (), ()))
    notes = [f"{file} is not counted: {reason}." for file, reason in conversion.left.items() if reason != OURS]
    if not conversion.compiled:
        hint = f"for an earlier state, write REVISION:{WORKFLOWS}"
        raise UserError(" ".join([f"{name} holds no hand-written workflow that a change starts; {hint}.", *notes]))
    project = conversion.compiled[0]
    passed = {suite.id: suite.stages[0].environment.github for suite in project.suites}
    if vague := [suite for suite, job in passed.items() if "uses" in job or "matrix" in job.get("strategy", ())]:
        notes.append(f"Counted as one job each, for a computed matrix or a called workflow: {some(vague)}.")
    if guarded := [suite for suite, job in passed.items() if "if" in job]:
        notes.append(f"Counted as running, whatever their `if` says: {some(guarded)}.")
    return Policy(name, project, tuple(notes), hand_written=True)


def _extract(root: Path, revision: str, folder: str, scratch: Path) -> Path:
    """Copy the YAML files of a folder as they were at a revision."""
    try:
        files = files_at(root, revision, folder, (".yml", ".yaml"))
    except GitError as error:
        raise UserError(f"'{revision}' is no folder and no revision ({error}); check the name") from None
    if not files:
        raise UserError(f"{revision} has no {folder}/; for its workflows, write {revision}:{WORKFLOWS}")
    for path, content in files.items():
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / path).write_bytes(content)
    return scratch / folder
