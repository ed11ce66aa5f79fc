"""Where a project's override lies. Apart from its reader, so that looking for one loads no library."""

import os
from pathlib import Path

from ci_gen.runtime.job.cache import project_folder


def override_path(root: Path) -> Path:
    """Outside the work tree, so that it is never committed and is no change."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(home, "ci-gen", os.path.basename(project_folder(str(root))) + ".yml")
