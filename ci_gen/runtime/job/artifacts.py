"""Keep a job's files beside its record."""

from __future__ import annotations

import os
import shutil

from . import progress
from .globs import within

_REFUSED = '":<>|*?\r\n'  # in the paths of a GitHub artifact


def keep(root: str, patterns: list[str], folder: str) -> list[str]:
    """Copy what the globs name into the job's folder; returns all that is kept there, benchmark pages too."""
    kept = [name for name in sorted(os.listdir(folder)) if name.endswith(".html")]
    for pattern in patterns:
        # A link could lead to a file of the host's, and artifacts are often public.
        paths = {name: os.path.realpath(os.path.join(root, name)) for name in within(root, pattern)}
        names = [name for name, path in paths.items() if os.path.isfile(path) and path.startswith(root + "/")]
        if not names:
            progress.say(f"No file to keep for the artifact {pattern}")
        for name in names:
            copy = "artifacts/" + "".join(f"%{ord(c):02X}" if c in _REFUSED else c for c in name)
            os.makedirs(os.path.dirname(os.path.join(folder, copy)), exist_ok=True)
            shutil.copy(paths[name], os.path.join(folder, copy))
            kept.append(copy)
    return list(dict.fromkeys(kept))
