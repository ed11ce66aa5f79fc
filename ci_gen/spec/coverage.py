"""Hold the specs against the files that the project really has."""

import difflib
from pathlib import Path

from ci_gen.runtime.core.cells import MATRIX_VALUE, flatten
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.core.manifest import HOME, SPECS
from ci_gen.runtime.select.match import Paths, under
from ci_gen.spec.diagnostics import Place, Problem, Problems
from ci_gen.spec.document import place_of
from ci_gen.spec.model import Component, PathLists, Project
from ci_gen.spec.patterns import MAX_LENGTH, compile_pattern, escape, lies_within, matching, normalize
from ci_gen.vcs.files import ignores_project, tracked, untracked
from ci_gen.vcs.repository import GitError, NoRepository, as_text, open_repository, prefix, ref_names


def project_files(root: Path, only_tracked: bool = False) -> Paths:
    """Tracked files, and new ones that git does not ignore. Submodules end in a slash. Raises `GitError`."""
    with open_repository(root) as repo:
        if ignores_project(repo, root):
            raise NoRepository(f"the repository in {repo.working_dir} ignores this folder")
        new = [] if only_tracked else untracked(repo, root)
        return Paths([*tracked(repo, root), *map(as_text, new)])


def warnings(root: Path, project: Project) -> list[Problem]:
    """What is valid, but probably not meant. Outside a git repository there is nothing to hold the specs against.

    Raises SpecError for a component that can never run.
    """
    try:
        with open_repository(root) as repo:
            branches = ref_names(repo, "refname:short", "refs/heads", "refs/remotes")
            in_subfolder = bool(prefix(repo, root))
            files = None if ignores_project(repo, root) else project_files(root)
    except GitError:
        return []
    problems = dead_patterns(project, files) if files else []
    problems += _unknown_axes(project)
    if files:
        _check_not_all_ignored(project, files)
    if in_subfolder and not (root / HOME).exists():
        message = "the project is in a subfolder of its repository, and GitHub reads only the workflows at the top"
        problems.append(Problem(Place(SPECS), message, f"move {SPECS}/ there, unless the jobs are only for ci-run"))
    usual = {"main", "master"}.intersection(branches)
    if usual and not {project.default_branch, f"origin/{project.default_branch}"}.intersection(branches):
        at = getattr(project.default_branch, "at", Place(f"{SPECS}/_project.yml"))
        message = f"there is no branch '{project.default_branch}', so no push will start CI"
        problems.append(Problem(at, message, f"set `default-branch: {min(usual)}`"))
    return problems


def _unknown_axes(project: Project) -> list[Problem]:
    """In `env`. As on GitHub they are empty, which is of use only where some other suite has the axis."""
    axes = {axis for suite in project.suites for cell in suite.matrix.cells for axis in flatten(cell)}
    problems = set()
    for stage in (stage for suite in project.suites for stage in suite.stages if not stage.computed):
        for env in (stage.environment.env, *(step.env for step in stage.steps)):
            for value in env.values():
                for axis in set(MATRIX_VALUE.findall(value)) - axes:
                    message = f"no matrix has the axis '{axis}', so it stands for nothing"
                    problems.add(Problem(place_of(value), message, suggest(axis, axes)))
    return sorted(problems)


def despite_ignore(project: Project, component: Component) -> PathLists:
    """Its lists, with only the patterns that could match nothing but ignored files. These win over `ignore`."""
    implied = f"{escape(component.folder)}/**"  # nobody wrote it

    def wins(pattern: str) -> bool:
        return not pattern.startswith("!") and pattern != implied and lies_within(str(pattern), project.ignore)

    lists = [*component.paths, *(rules["paths"] for rules in component.on.values() if "paths" in rules)]
    return tuple(
        tuple(pattern for pattern in patterns if pattern.startswith("!") or wins(pattern))
        for patterns in lists
        if project.ignore and any(map(wins, patterns))
    )


def _check_not_all_ignored(project: Project, files: Paths) -> None:
    ignored = files.claimed([compile_pattern(str(pattern)) for pattern in project.ignore], wholly=True)
    problems = Problems()
    for component in project.components.values() if ignored else ():
        if component.for_each or component.depends_on or despite_ignore(project, component):
            continue
        if not any(s.events is None or {"push", "pull_request"} & set(s.events) for s in component.suites):
            continue  # no change was to start it
        own = [file for patterns in component.paths for file in matching(patterns, files.all)]
        if own and all(file in ignored for file in own):
            message = f"`ignore` takes every file of '{component.name}', so it would never run"
            remedy = f"name the ignored files in `paths`, as in '{escape(own[0])}', or narrow `ignore`"
            problems.add(place_of(component.patterns[0]), message, remedy)
    problems.check()


def dead_patterns(project: Project, files: Paths) -> list[Problem]:
    """Patterns in `paths` that match no file, and so can hide a misspelt or moved folder."""
    submodules = Paths(path for path in files.all if path.endswith("/"))
    places: dict[str, set[Place]] = {}
    for component in project.components.values():
        narrowed = (pattern for rules in component.on.values() for pattern in rules.get("paths", ()))
        for pattern in [*component.patterns, *narrowed]:
            places.setdefault(str(pattern), set()).add(place_of(pattern))
    problems = []
    for pattern, written_at in places.items():
        if pattern.startswith("!") or any(matching([pattern], files.all)):
            continue
        if not submodules.claimed([compile_pattern(pattern)]):  # else it may match what we cannot see
            remedy = _remedy(pattern, files.all)
            problems += [Problem(at, f"'{pattern}' matches no file", remedy) for at in written_at]
    return sorted(problems)


def _remedy(pattern: str, files: list[str]) -> str:
    """Name a pattern like this one that does match a file."""
    literal = escape(pattern.removesuffix("/**")) + "/**"
    for meant in (f"{pattern}/**", f"**/{pattern}", literal, _respelt(normalize(pattern), files)):
        if len(meant) <= MAX_LENGTH and any(matching([meant], files)):
            return f"did you mean '{meant}'?"
    return "correct it, or remove it"


def _respelt(pattern: str, files: list[str]) -> str:
    """The pattern, with each name before its first wildcard changed to the nearest one that exists."""
    parts, folder = pattern.split("/"), ""
    for depth, part in enumerate(parts):
        if escape(part) != part:
            break
        if under(files, f"{folder}{part}/"):
            folder += f"{part}/"
            continue
        names = {path.removeprefix(folder).partition("/")[0] for path in under(files, folder)}
        nearest = difflib.get_close_matches(part, names, n=1, cutoff=0.75)
        if not nearest:
            break
        parts[depth] = escape(nearest[0])
        folder += f"{nearest[0]}/"
    return "/".join(parts)
