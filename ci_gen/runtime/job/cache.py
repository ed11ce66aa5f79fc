"""Where things that outlast a workspace are kept."""

from __future__ import annotations

import os

from ..core.cells import job_folder
from ..core.manifest import find_root


def home() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ci-gen")


def project_folder(root: str) -> str:
    """A folder of this project's own, outside its checkout."""
    return os.path.join(home(), f"{os.path.basename(root)[:40]}{job_folder(root)[-9:]}")


def results_folder() -> str:
    """Where `ci-run` leaves this project's records by default."""
    return os.path.join(project_folder(find_root()), "results")
