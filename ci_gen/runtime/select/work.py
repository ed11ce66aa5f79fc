"""What the work tree holds that no commit does."""

from __future__ import annotations

import os

from ..core.git import Git, decode


def uncommitted(git: Git) -> list[str]:
    """From the top of the repository. With the edits that assume-unchanged and skip-worktree hide from git."""
    hidden, recorded = [], {}
    for entry in git.names("ls-files", "-z", "-v", "--stage"):
        if entry[0] in "hsS" and entry.startswith("100", 2):  # TAG MODE HASH STAGE, of a plain file
            about, _, path = entry.partition("\t")
            place = os.path.join(git.folder, path)
            if os.path.isfile(place) and "\n" not in path:
                recorded[path] = about.split()[2]
            elif entry[0] == "h" or os.path.lexists(place):  # or else it is outside a sparse checkout
                hidden.append(path)
    hidden += [path for path, now in hashes(git, list(recorded)).items() if now != recorded[path]]
    prefix = git.prefix() if hidden else ""
    return [*git.uncommitted(), *(prefix + path for path in hidden)]


def hashes(git: Git, paths: list[str]) -> dict[str, str]:
    """Of these files in git's folder, as they would be committed. No name may hold a line end."""
    if not paths:
        return {}
    places = "".join(os.path.join(os.path.abspath(git.folder), path) + "\n" for path in paths)
    return dict(zip(paths, decode(git.run("hash-object", "--stdin-paths", given=places)).split()))
