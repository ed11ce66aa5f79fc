"""Hold the specs against the files that the project really has."""

from pathlib import Path
from typing import Any

from ci_gen.runtime.core.git import SUBMODULE, Git, Unknown
from ci_gen.runtime.core.manifest import HOME, SPECS
from ci_gen.runtime.select.match import Paths
from ci_gen.spec.diagnostics import Place, Problem
from ci_gen.spec.model import Project
from ci_gen.spec.patterns import compile_pattern, escape


def project_files(root: Path) -> Paths:
    """Tracked files, and new ones that git does not ignore. Submodules end in a slash. Raises `git.Unknown`."""
    git = Git(str(root))
    staged = (entry.partition("\t") for entry in git.names("ls-files", "-z", "--stage"))
    tracked = [path + "/" * about.startswith(SUBMODULE) for about, _, path in staged]
    return Paths([*tracked, *git.names("ls-files", "-z", "--others", "--exclude-standard")])


def warnings(root: Path, project: Project) -> list[Problem]:
    """What is valid, but probably not meant. Outside a git repository there is nothing to hold the specs against."""
    try:
        problems = dead_patterns(project, project_files(root))
        branches = Git(str(root)).words("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes")
    except Unknown:
        return []
    if Git(str(root)).prefix() and not (root / HOME).exists():
        message = "the project is in a subfolder of its repository, and GitHub reads only the workflows at the top"
        problems.append(Problem(Place(SPECS), message, f"move {SPECS}/ there, unless the jobs are only for ci-run"))
    usual = {"main", "master"}.intersection(branches)
    if usual and not {project.default_branch, f"origin/{project.default_branch}"}.intersection(branches):
        at = getattr(project.default_branch, "at", Place(f"{SPECS}/_project.yml"))
        message = f"there is no branch '{project.default_branch}', so no push will start CI"
        problems.append(Problem(at, message, f"set `default-branch: {min(usual)}`"))
    return problems


def dead_patterns(project: Project, files: Paths) -> list[Problem]:
    """Patterns in `paths` that match no file, and so can hide a misspelt or moved folder."""
    problems = []
    pattern: Any
    for pattern in (pattern for component in project.components.values() for pattern in component.paths):
        if not pattern.startswith("!") and not files.claimed([compile_pattern(str(pattern))]):
            remedy = "correct it, or remove it"
            for meant in (f"{pattern}/**", f"**/{pattern}", escape(pattern.removesuffix("/**")) + "/**"):
                if len(meant) < 200 and files.claimed([compile_pattern(meant)]):
                    remedy = f"did you mean '{meant}'?"
                    break
            problems.append(Problem(pattern.at, f"'{pattern}' matches no file", remedy))
    return sorted(set(problems))
