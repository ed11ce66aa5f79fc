"""Put the starter specs together, check them, and write them."""

import os
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from ci_gen.adopt.init import recipes, survey
from ci_gen.adopt.init.recipes import Recipe
from ci_gen.adopt.init.survey import Tree
from ci_gen.generate.emit import dump
from ci_gen.runtime.core.console import UserError, some
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.runtime.select.drift import spec_files
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from ci_gen.spec.patterns import escape, matching

_PROJECT = """\
# What all components share. After editing a spec, run `ci-gen` and commit what it writes.
version: 1
{branch}
# Changes to these files run nothing.
{ignore}
# Classes of machine. A component names one with `host`.
hosts:
  linux:
    labels: [ubuntu-latest]
  # nvidia:
  #   labels: [self-hosted, gpu_nvidia]
  #   modules: [cuda]
  #   requires: {{gpus: 1}}

# Keys that a component takes over with `extends`.
templates:
  tested:
    host: linux
    timeout-minutes: 30
{template}"""
_COMPONENTS = """\
# Each folder is a component, so a new one cannot be forgotten. All start by running every test: to run fewer,
# give them steps that use $CI_COMPONENT, the folder's name. A spec such as {example}.yml adds to this one,
# with a `host` or `depends-on` of its own.
"""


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
    recipe, folder, notes = _recipe(tree, system)
    project = _PROJECT.format(
        branch=dump({"default-branch": branch}),
        ignore=dump({"ignore": _ignored(tree)}),
        template=textwrap.indent(_template(recipe, folder), "    "),
    )
    if any(path.startswith(".github/workflows/") for path in tree.files):
        notes.append("There are workflows already, which stay as they are; `ci-gen import` makes specs of them.")
    if not (root / ".git").exists():
        notes.append("GitHub reads workflows only at the top of a git repository, which this folder is not.")
    found = survey.components(tree)
    files = {"_project": project, **_components(found, "IS_COMPONENT" in project)}
    try:
        names = _check(files, root)
    except SpecError as error:
        if not found:
            raise
        notes.append(f"The folders in {found[0]}/ are not components yet, because {error.problems[0].message}.")
        files = {"_project": project, **_components(None, False)}
        names = _check(files, root)
    return Starter(recipe.title, branch, names, {f"{SPECS}/{name}.yml": text for name, text in files.items()}, notes)


def write(root: Path, starter: Starter) -> None:
    (root / SPECS).mkdir(exist_ok=True)
    for name, text in starter.files.items():
        with (root / name).open("x", encoding="utf-8") as file:
            file.write(text)


def _recipe(tree: Tree, system: str | None) -> tuple[Recipe, str | None, list[str]]:
    """The recipe, the folder to run it in, and notes. Some projects keep their build files in src/."""
    places = [(None, tree), *((name, tree.within(name)) for name in ("src", "source"))]
    found = [(name, folder, inner) for folder, inner in places for name in recipes.detect(inner)]
    # Python scripts beside the source do not make it a Python project.
    sure = [choice for choice in found if choice[0] != "python" or choice[2].first("pyproject.toml", "setup.py")]
    chosen = next((choice for choice in (*sure, *found) if system in (None, choice[0])), None)
    if not chosen and system:
        raise UserError(f"no {system} project is here or in src/; leave out --build-system, or go to the project")
    if not chosen:
        return recipes.UNKNOWN, None, list(recipes.UNKNOWN.notes)
    name, folder, inner = chosen
    recipe = recipes.SYSTEMS[name](inner)
    others = [other for other, _, _ in sure if other != name and not system]
    return recipe, folder, [*recipe.notes, *(f"--build-system {other} would fit too." for other in others[:1])]


def _template(recipe: Recipe, folder: str | None) -> str:
    text = ""
    if recipe.matrix:
        text += "# One job for each value. Steps get its flags as BUILD_FLAGS.\n" + dump({"matrix": recipe.matrix})
    text += "steps:\n"
    for step in recipe.steps:
        run = "\n".join(step.commands)
        if len(step.commands) > 1:
            run += "\n"
        keys = {"name": step.name, "working-directory": folder, "run": run, "results": step.results}
        body = textwrap.dedent(dump([{key: value for key, value in keys.items() if value}]))
        if step.comment:
            text += f"  # {step.comment}\n"
        text += textwrap.indent(body, "  ")
    return text


def _ignored(tree: Tree) -> list[str]:
    """Documentation that the project has, unless code or build files lie among it."""
    files, patterns = sorted(tree.files), []
    for pattern in ("*.md", "*.rst", "LICENSE*", "COPYING*", "doc/**", "docs/**"):
        hits = list(matching([pattern], files))
        built = (*survey.CODE, "cmakelists.txt", "makefile.am", "makefile.in")
        if hits and not any(hit.lower().endswith(built) and not hit.endswith("/conf.py") for hit in hits):
            patterns.append(pattern)
    return patterns


def _components(found: tuple[str, list[str]] | None, marked: bool) -> dict[str, str]:
    if not found:
        comment = "# A component: the files that select it, and how it is tested. Add a spec like this for each part.\n"
        return {"core": comment + dump({"extends": "tested", "paths": ["**"]})}
    parent, names = found
    rest = next((name for name in ("core", "framework") if name not in map(str.lower, names)), "everything-else")
    each = {"for-each": f"{parent}/*", "extends": "tested"} | ({"env": {"IS_COMPONENT": "1"}} if marked else {})
    return {
        rest: "# All that is in no other component.\n"
        + dump({"extends": "tested", "paths": ["**", f"!{escape(parent)}/*/**"]}),
        "components": _COMPONENTS.format(example=names[0] if names[0].isidentifier() else "NAME") + dump(each),
    }


def _check(files: dict[str, str], root: Path) -> list[str]:
    """The components that these specs define."""
    with tempfile.TemporaryDirectory(prefix="ci-init-") as scratch:
        Path(scratch, SPECS).mkdir()
        for name, text in files.items():
            Path(scratch, SPECS, f"{name}.yml").write_text(text, encoding="utf-8")
        return list(load(Path(scratch), root).components)
