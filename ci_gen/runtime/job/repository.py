"""The folders that git needs in a container. The host may have no git to ask."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator


def repository_folders(root: str) -> tuple[str, list[str]]:
    """The top of the project's repository, and the folders outside it that hold its history or a submodule's."""
    top = root
    while not os.path.exists(f"{top}/.git"):
        if top == os.path.dirname(top):
            return root, []
        top = os.path.dirname(top)
    folders = list(_git_folders(top))
    stores = [f"{folder}/objects" for folder in folders]
    for store in stores:  # which grows: ci-run's copies borrow objects, and so may the checkout
        lines = _text(f"{store}/info/alternates").splitlines()
        lenders = (os.path.abspath(os.path.join(store, line)) for line in lines)
        stores += [lender for lender in lenders if lender not in stores and os.path.isdir(lender)]
    outside = (folder for folder in [*folders, *stores] if not folder.startswith(f"{top}/"))
    return top, sorted(set(filter(os.path.isdir, outside)))


def _git_folders(tree: str) -> Iterator[str]:
    """In a linked work tree or a submodule, `.git` is a file that names the folder."""
    own = os.path.join(tree, _text(f"{tree}/.git").removeprefix("gitdir: ") or ".git")
    yield os.path.abspath(os.path.join(own, _text(f"{own}/commondir")))
    for path in re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', _text(f"{tree}/.gitmodules")):
        submodule = os.path.realpath(os.path.join(tree, path))
        if submodule.startswith(os.path.realpath(tree) + "/"):
            yield from _git_folders(os.path.join(tree, path))


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).rstrip("\n")
    except OSError:
        return ""
