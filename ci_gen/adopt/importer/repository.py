"""What import needs to know of the repository."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_gen.adopt.importer.scripts import OLD_COMMANDS
from ci_gen.adopt.init.survey import default_branch, read_tree
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import HOME
from ci_gen.vcs.files import files_holding
from ci_gen.vcs.repository import GitError

_NOT_RUN = (".yml", ".yaml", ".md", ".rst")


@dataclass(frozen=True)
class Repository:
    root: Path
    default_branch: str
    files: Sequence[str]  # a submodule by its own path
    with_old_commands: Sequence[str]  # see `Scripter`


def inspect(start: Path) -> Repository:
    """The repository that holds this folder. Outside git, the folder itself."""
    root = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
    root = start if (start / WORKFLOWS).is_dir() else root
    if not (root / WORKFLOWS).is_dir():
        raise UserError(f"there is no {WORKFLOWS}/ in {root}; to start from scratch, run `ci-gen init`")
    try:
        found = files_holding(root, OLD_COMMANDS)
    except GitError as error:
        raise UserError(f"{error}; import needs git") from None
    paths = (PurePosixPath(path) for path in found if not path.startswith(HOME))
    files = [path.removesuffix("/") for path in read_tree(root).files]
    return Repository(root, default_branch(root), files, [str(path) for path in paths if path.suffix not in _NOT_RUN])
