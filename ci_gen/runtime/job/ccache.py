"""Where a job's compiler cache lies, and what it saved. ccache.sh decides what is safe to cache."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from typing import Optional

from ..core.cells import job_folder
from ..core.record import Cache
from .cache import home


def environment(setting: str, root: str, scratch: str, default_branch: str) -> dict[str, str]:
    """Each level of trust has a cache of its own, so nothing that a pull request compiled reaches a branch."""
    trust = _trust(default_branch)
    base = os.path.expanduser(setting) or os.path.join(home(), "ccache")
    folder = os.path.join(root, base, job_folder(os.environ.get("GITHUB_REPOSITORY", "local")), trust)
    env = {"CCACHE_DIR": folder, "CI_CCACHE_DIR": folder, "CI_CCACHE_LOG": os.path.join(scratch, "ccache.log")}
    if trust != "trusted":  # the host's own settings may name storage that all share
        env.update(CCACHE_REMOTE_STORAGE="", CCACHE_SECONDARY_STORAGE="", CI_CCACHE_LOCAL="1")
    return env


def _trust(default_branch: str) -> str:
    event = os.environ.get("GITHUB_EVENT_NAME")
    if not event:
        return "local"
    if event in ("push", "schedule", "workflow_dispatch"):
        return "trusted" if os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}" else "branches"
    return "merge-queue" if event == "merge_group" else "pull-requests"


def counts(env: Mapping[str, str]) -> Optional[Cache]:
    """Hits and misses of this process alone, however many share the cache."""
    log = env.get("CI_CCACHE_LOG", "")
    if not os.path.exists(log):
        return None
    with open(log, "rb") as file:
        lines = Counter(line.strip() for line in file if not line.startswith(b"#"))
    return Cache(hits=lines[b"direct_cache_hit"] + lines[b"preprocessed_cache_hit"], misses=lines[b"cache_miss"])
