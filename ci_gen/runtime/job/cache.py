"""What outlasts a workspace: the folder for results and the compiler cache."""

from __future__ import annotations

import os
from collections import Counter

from ..core.cells import job_folder
from ..core.manifest import Data, find_root


def home() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ci-gen")


def project_folder(root: str) -> str:
    """A folder of this project's own, outside its checkout."""
    return os.path.join(home(), f"{os.path.basename(root)[:40]}{job_folder(root)[-9:]}")


def results_folder() -> str:
    """Where `ci-run` leaves this project's records by default."""
    return os.path.join(project_folder(find_root()), "results")


def ccache_environment(setting: bool | str, root: str, scratch: str, default_branch: str) -> dict[str, str]:
    """Each level of trust has a cache of its own, so nothing that a pull request compiled reaches a branch."""
    event, ref = os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("GITHUB_REF")
    if event in ("push", "schedule", "workflow_dispatch"):
        scope = "trusted" if ref == f"refs/heads/{default_branch}" else "branches"
    else:
        scope = "local" if not event else "merge-queue" if event == "merge_group" else "pull-requests"
    base = os.path.expanduser(setting) if isinstance(setting, str) else os.path.join(home(), "ccache")
    folder = os.path.join(root, base, job_folder(os.environ.get("GITHUB_REPOSITORY", "local")), scope)
    env = {
        "CCACHE_DIR": folder,
        "CCACHE_BASEDIR": root,  # with NOHASHDIR: hits from any workspace
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_STATSLOG": os.path.join(scratch, "ccache.log"),
        "CI_CCACHE_LINKS": os.path.join(folder, "bin"),
    }
    # The host's own settings may name storage that all share.
    return env if scope == "trusted" else {**env, "CCACHE_REMOTE_STORAGE": "", "CCACHE_SECONDARY_STORAGE": ""}


def ccache_counts(env: dict[str, str], earlier: Data | None) -> Data | None:
    """Hits and misses of this job alone, however many share the cache."""
    if "CI_CCACHE_LINKS" not in env or not os.path.exists(env["CCACHE_STATSLOG"]):
        return earlier
    with open(env["CCACHE_STATSLOG"], "rb") as file:
        lines = Counter(line.strip() for line in file if not line.startswith(b"#"))
    before = earlier or {"hits": 0, "misses": 0}
    hits = lines[b"direct_cache_hit"] + lines[b"preprocessed_cache_hit"]
    return {"hits": before["hits"] + hits, "misses": before["misses"] + lines[b"cache_miss"]}
