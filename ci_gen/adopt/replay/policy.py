"""The rules to replay: specs or hand-written workflows, in a folder or at a revision."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ci_gen.generate.manifest import compile_manifest
from ci_gen.runtime import manifest as manifests
from ci_gen.runtime.console import UserError
from ci_gen.runtime.git import Git, Unknown
from ci_gen.runtime.manifest import SPECS, Data
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load


@dataclass(frozen=True)
class Policy:
    name: str
    manifest: Data
    notes: tuple[str, ...] = ()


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


def read(source: str, root: Path, event: str) -> Policy:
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
        raise UserError(f"{name} holds no {SPECS}/; name a project, or a folder of workflows such as .github/workflows")
    alone = all(entry.name == SPECS for entry in project.iterdir())  # then `for-each` means the replayed project
    return Policy(name, compile_manifest(load(project, root if alone else None)))


def _extract(root: Path, revision: str, folder: str, scratch: Path) -> Path:
    """Copy the YAML files of a folder as they were at a revision."""
    git = Git(str(root))
    try:
        if not (commit := git.commit(revision)):
            raise Unknown("git does not know it")
        paths = git.names("ls-tree", "-r", "-z", "--name-only", commit, "--", folder)
    except Unknown as error:
        raise UserError(f"'{revision}' is no folder and no revision ({error}); check the name") from None
    paths = [path for path in paths if path.lower().endswith((".yml", ".yaml")) and ".." not in path.split("/")]
    if not paths:
        raise UserError(f"{revision} has no {folder}/; for its workflows, write {revision}:.github/workflows")
    for path in paths:
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / path).write_bytes(git.run("cat-file", "blob", f"{commit}:./{path}"))
    return scratch / folder
