"""What a repository holds: its files, its default branch and its component-like folders."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ci_gen.spec.coverage import project_files
from ci_gen.vcs.repository import GitError, as_file_name, as_text, open_repository, ref_names

MAX_BYTES = 4 << 20  # read of each file
CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".hip", ".h", ".hpp", ".f", ".f90", ".py", ".sh")

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_PARENTS = ("components", "plugins", "modules", "backends", "drivers", "extensions", "packages", "libs")
_NOT_OURS = {"doc", "docs", "examples", "third_party", "third-party", "3rdparty", "vendor", "external", "deps", "tpls"}


@dataclass(frozen=True)
class Tree:
    """The files beneath a folder, by their paths from it."""

    folder: Path
    files: frozenset[str]

    def text(self, name: str) -> str:
        """Empty if there is no such file."""
        path = self.folder / as_file_name(name)
        if name not in self.files or not path.is_file():
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_BYTES)

    def first(self, *names: str) -> str | None:
        return next((name for name in names if name in self.files), None)

    def within(self, name: str) -> "Tree":
        inner = (path.removeprefix(f"{name}/") for path in self.files if path.startswith(f"{name}/"))
        return Tree(self.folder / name, frozenset(inner))


def is_ours(name: str) -> bool:
    """Not another project's file, nor a document or an example."""
    return _NOT_OURS.isdisjoint(name.lower().split("/")[:-1])


def read_tree(root: Path) -> Tree:
    try:
        return Tree(root, frozenset(project_files(root).all))
    except GitError:
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
        return Tree(root, frozenset(as_text(os.path.relpath(path, root)) for path in paths))


def default_branch(root: Path) -> str:
    """What a remote says; else a branch with a usual name; else the one that is checked out."""
    try:
        with open_repository(root) as repo:
            heads = ref_names(repo, "symref:lstrip=2", "refs/remotes/*/HEAD")
            local = ref_names(repo, "refname:lstrip=2", "refs/heads")
            remote = ref_names(repo, "refname:lstrip=3", "refs/remotes")
            current = as_text(repo.git.branch(show_current=True)).split()
    except GitError:
        return "main"
    said = [head.partition("/")[2] for head in sorted(heads, key=lambda head: not head.startswith("origin/"))]
    usual = [name for known in (remote, local) for name in _USUAL_BRANCHES if name in known]
    return [*said, *usual, *current, *local, "main"][0]


def components(tree: Tree) -> tuple[str, list[str]] | None:
    """The folder with a name such as components/ that has most folders of code in it, and their names."""
    children = defaultdict(set)
    for parts in (path.split("/") for path in tree.files if path.lower().endswith(CODE)):
        for depth, part in enumerate(parts[:-2][:3]):
            if part.lower() in (*_NOT_OURS, "test", "tests") or part.startswith("."):
                break
            if part.lower() in _PARENTS:
                children["/".join(parts[: depth + 1])].add(parts[depth + 1])
    parent = max(sorted(children), key=lambda name: len(children[name]), default="")
    return (parent, sorted(children[parent])) if len(children[parent]) > 1 else None
