"""Put the starter specs together, check them, and write them."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ci_gen.adopt.init import recipes, survey
from ci_gen.adopt.init.gpus import find_gpu_code
from ci_gen.adopt.init.layout import lay_out
from ci_gen.adopt.init.render import specs
from ci_gen.adopt.init.survey import Tree
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.runtime.select.drift import spec_files
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from ci_gen.spec.patterns import matching


@dataclass(frozen=True)
class Starter:
    build_system: str
    default_branch: str
    components: list[str]
    files: dict[str, str]
    notes: list[str]


def propose(root: Path, system: str | None) -> Starter:
    top = next(
        (folder for folder in (root, *root.parents) if (folder / SPECS).is_dir() or (folder / ".git").exists()), root
    )
    if existing := [os.path.relpath(top / name, root) for name in spec_files(str(top))]:
        raise UserError(f"there are specs already ({some(existing)}); edit them, or move them away to start again")
    tree, branch = survey.read_tree(root), survey.default_branch(root)
    name, folder, notes = _build_system(tree, system)
    inner = tree.within(folder) if folder else tree
    code = find_gpu_code(inner)
    recipe = recipes.SYSTEMS[name](inner, code) if name else recipes.UNKNOWN
    notes = [*recipe.notes, *notes]
    layout = lay_out(inner, recipe, code, survey.components(inner))
    try:
        files = specs(layout, folder, branch, _ignored(tree))
        names = _check(files, root)
    except SpecError as error:
        if not layout.components:
            raise
        notes.append(f"The folders in {layout.parent}/ are not components yet, because {error.problems[0].message}.")
        layout = lay_out(inner, recipe, code, None)
        files = specs(layout, folder, branch, _ignored(tree))
        names = _check(files, root)
    notes += layout.notes
    if any(path.startswith(".github/workflows/") for path in tree.files):
        notes.append("There are workflows already, which stay as they are; `ci-gen import` makes specs of them.")
    if not (root / ".git").exists():
        notes.append("GitHub reads workflows only at the top of a git repository, which this folder is not.")
    return Starter(recipe.title, branch, names, {f"{SPECS}/{name}.yml": text for name, text in files.items()}, notes)


def write(root: Path, starter: Starter) -> None:
    (root / SPECS).mkdir(exist_ok=True)
    for name, text in starter.files.items():
        with (root / name).open("x", encoding="utf-8") as file:
            file.write(text)


def _build_system(tree: Tree, system: str | None) -> tuple[str | None, str | None, list[str]]:
    """Its name, the folder to run it in, and notes. Some projects keep their build files in src/."""
    places = [(None, tree), *((name, tree.within(name)) for name in ("src", "source"))]
    found = [(name, folder, inner) for folder, inner in places for name in recipes.detect(inner)]
    # Python scripts beside the source do not make it a Python project.
    sure = [choice for choice in found if choice[0] != "python" or choice[2].first("pyproject.toml", "setup.py")]
    chosen = next((choice for choice in (*sure, *found) if system in (None, choice[0])), None)
    if not chosen and system:
        raise UserError(f"no {system} project is here or in src/; leave out --build-system, or go to the project")
    if not chosen:
        return None, None, []
    name, folder, _ = chosen
    others = [other for other, _, _ in sure if other != name and not system]
    return name, folder, [f"--build-system {other} would fit too." for other in others[:1]]


def _ignored(tree: Tree) -> list[str]:
    """Documentation that the project has, unless code or build files lie among it."""
    files, patterns = sorted(tree.files), []
    for pattern in ("*.md", "*.rst", "LICENSE*", "COPYING*", "doc/**", "docs/**"):
        hits = list(matching([pattern], files))
        built = (*survey.CODE, "cmakelists.txt", "makefile.am", "makefile.in")
        if hits and not any(hit.lower().endswith(built) and not hit.endswith("/conf.py") for hit in hits):
            patterns.append(pattern)
    return patterns


def _check(files: dict[str, str], root: Path) -> list[str]:
    """The components that these specs define."""
    with tempfile.TemporaryDirectory(prefix="ci-init-") as scratch:
        Path(scratch, SPECS).mkdir()
        for name, text in files.items():
            Path(scratch, SPECS, f"{name}.yml").write_text(text, encoding="utf-8")
        return list(load(Path(scratch), root).components)
