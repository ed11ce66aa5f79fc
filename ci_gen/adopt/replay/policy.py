"""The rules to replay: specs or hand-written workflows, in a folder or at a revision."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ci_gen.adopt.init.survey import default_branch
from ci_gen.generate.manifest import compile_manifest
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core import manifest as manifests
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.core.manifest import SPECS, Data
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from ci_gen.vcs.files import files_at
from ci_gen.vcs.repository import GitError


@dataclass(frozen=True)
class Policy:
    name: str
    manifest: Data
    notes: tuple[str, ...] = ()
    hand_written: bool = False


def find_root(needs_specs: bool) -> Path:
    """The project whose history is replayed. With rules from elsewhere, any repository will do."""
    try:
        return Path(manifests.find_root())
    except UserError:
        if needs_specs:
            raise
    return next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd())


def own(root: Path) -> Policy:
    return Policy(SPECS, compile_manifest(load(root)))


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
    return Policy(name, compile_manifest(load(project, root if alone else None)))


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
    passed = {suite.id: suite.environment.github for suite in project.suites}
    if vague := [suite for suite, job in passed.items() if "uses" in job or "matrix" in job.get("strategy", ())]:
        notes.append(f"Counted as one job each, for a computed matrix or a called workflow: {some(vague)}.")
    if guarded := [suite for suite, job in passed.items() if "if" in job]:
        notes.append(f"Counted as running, whatever their `if` says: {some(guarded)}.")
    return Policy(name, compile_manifest(project), tuple(notes), hand_written=True)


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
