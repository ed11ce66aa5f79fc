"""What import needs to know of the git repository."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_gen.adopt.importer.scripts import TO_THE_RUNNER
from ci_gen.adopt.init.survey import default_branch
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.console import UserError
from ci_gen.runtime.git import Git, Unknown
from ci_gen.runtime.manifest import HOME
from ci_gen.spec.coverage import project_files


@dataclass(frozen=True)
class Repository:
    root: Path
    default_branch: str
    files: Sequence[str]  # a submodule by its own path
    speakers: Sequence[str]  # see `Scripter`


def inspect(start: Path) -> Repository:
    """The repository that holds this folder."""
    try:
        root = Path(start, "../" * Git(str(start)).prefix().count("/")).resolve()
        files = [path.removesuffix("/") for path in project_files(root).all]
        found = Git(str(root)).names("grep", "-z", "-l", "-I", "-E", "-e", TO_THE_RUNNER, fine=(0, 1))
    except Unknown as error:
        raise UserError(f"{error}; import needs a git repository, to prove its work on the tracked files") from None
    if not (root / WORKFLOWS).is_dir():
        raise UserError(f"there is no {WORKFLOWS}/ in {root}; to start from scratch, run `ci-gen init`")
    paths = (PurePosixPath(path) for path in found if not path.startswith(HOME))
    return Repository(
        root,
        default_branch(root),
        files,
        [path.name for path in paths if path.suffix not in (".yml", ".yaml", ".md", ".rst")],
    )
