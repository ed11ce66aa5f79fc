"""Turn a GitHub event into a request: what changed, and what else was asked for."""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import TYPE_CHECKING

from ..core.git import Git, Unknown
from .change import Change, between, touches_ci
from .manifest import Project
from .match import Paths
from .plan import RELEASE_LABEL, Origin, Request

if TYPE_CHECKING:
    from ..core.remote import Remote

_NO_BASE = {"schedule": "this is a scheduled run", "workflow_dispatch": "the run was started by hand"}


def from_event(root: str, project: Project) -> Request:
    name = os.environ.get("GITHUB_EVENT_NAME", "")
    try:
        with open(os.environ.get("GITHUB_EVENT_PATH", ""), "rb") as file:
            event = json.load(file)
    except (OSError, ValueError):
        return Request(Change(everything="the event could not be read"), name, full=True)
    chosen = str(_at(event, "inputs", "components") or "").replace(",", " ").split()
    if name == "workflow_dispatch" and chosen:
        return Request(Change(source="a manual run"), name, names=chosen)
    prefix = project.label_prefix
    given = _at(event, "pull_request", "labels")
    names = [str(_at(label, "name")).lower() for label in given] if isinstance(given, list) else []
    labels = [label[len(prefix) :].strip() for label in names if prefix and label.startswith(prefix.lower())]
    origin = _origin(name, event, project)
    # The queue and the push that merges a pull request take its cells of a tier, and so can reuse its passes.
    merged = merged_pull_request(str(_at(event, "head_commit", "message")).partition("\n")[0])
    rotation = origin.pull_request or merged or int(os.environ.get("GITHUB_RUN_NUMBER") or 0)
    history = _History(root)
    try:
        change = _change(history, name, event, project)
    except Unknown as error:
        change = Change(everything=str(error), unknown=True)
    finally:
        history.close()
    base = _at(event, "pull_request", "base", "ref")
    ref = f"refs/heads/{base}" if base else _at(event, "merge_group", "base_ref") or _at(event, "ref")
    return Request(
        change,
        name,
        labels=labels,
        rotation=rotation,
        ref=str(ref or ""),
        cron=str(_at(event, "schedule") or ""),
        draft=_at(event, "pull_request", "draft") is True,
        retargeted=bool(_at(event, "changes", "base")),
        origin=origin,
    )


def merged_pull_request(subject: str) -> int | None:
    """The number that the subject of a merged or squashed commit names."""
    if "#" not in subject:
        return None
    found = re.search(r"^(?:Merge pull request|Merge PR|Auto merge of|Merge) #(\d{1,9})\b|\(#(\d{1,9})\)\s*$", subject)
    return int(found[1] or found[2]) if found else None


def _origin(name: str, event: object, project: Project) -> Origin:
    if name == "merge_group":
        queued = re.search(r"/pr-(\d+)-\w+$", str(_at(event, "merge_group", "head_ref")))
        return Origin(int(queued[1]) if queued else 0)
    if name == "push":
        branch = str(_at(event, "ref")).removeprefix("refs/heads/")
        return Origin(branch="" if branch == project.default_branch else branch)
    number, head = _at(event, "pull_request", "number"), _at(event, "pull_request", "head")
    origin = Origin(number if isinstance(number, int) else 0, str(_at(head, "ref")), str(_at(head, "sha")))
    action, prefix = _at(event, "action"), project.label_prefix.lower()
    if action not in ("edited", "labeled", "unlabeled", "ready_for_review") or _at(event, "changes", "base"):
        return origin
    label = str(_at(event, "label", "name")).lower()
    if action == "labeled" and prefix and label.startswith(prefix):
        label = label[len(prefix) :].strip()
        return origin._replace(activity="release" if label == RELEASE_LABEL else "ask", label=label)
    return origin._replace(activity="release" if action == "ready_for_review" else "idle")


def _change(history: _History, name: str, event: object, project: Project) -> Change:
    if name == "pull_request":
        return _pull_request(history, _at(event, "pull_request"), bool(_at(event, "changes", "base")))
    if name == "merge_group":
        # The whole queue so far, since only its last entry may have to pass.
        branch = str(_at(event, "merge_group", "base_ref") or project.default_branch).removeprefix("refs/heads/")
        return history.since_branch(branch, _commit(event, "merge_group", "head_sha"))
    if name == "push":
        return _push(history, event, project)
    return Change(everything=_NO_BASE.get(name, f"a {name or 'nameless'} event does not say what changed"))


def _push(history: _History, event: object, project: Project) -> Change:
    ref = str(_at(event, "ref") or os.environ.get("GITHUB_REF"))
    after = _commit(event, "after")
    if not after.strip("0"):
        return Change(source=f"{ref} was deleted, so there is no code to test")
    if not ref.startswith("refs/heads/"):
        return Change(everything="a tag was pushed" if ref.startswith("refs/tags/") else "the push names no branch")
    branch = ref.removeprefix("refs/heads/")
    if branch not in (project.default_branch, _at(event, "repository", "default_branch")):
        is_release = Paths([branch]).claimed(project.release_branches)
        if not is_release or not _commit(event, "before").strip("0"):
            return history.since_branch(project.default_branch, after)  # its earlier pushes may never have passed
    before = _commit(event, "before")
    if not before.strip("0") or before == after:
        raise Unknown("the push has no earlier commit to compare with")
    return history.compare(before, after, f"the push since {before[:10]}")


def _pull_request(history: _History, request: object, retargeted: bool) -> Change:
    head = _commit(request, "head", "sha")
    checked_out, parents = history.git.head()
    # GitHub's test merge, whose base can be newer than the event's; but after a change of base it can be the old one.
    if parents[1:] == [head] and not retargeted:
        return history.compare(parents[0], checked_out, "the pull request")
    remote, bases = history.remote(), [_commit(request, "base", "sha")]
    try:  # the branch may have taken in newer commits of its base, which are not its own changes
        newer = [*bases, remote.tip(str(_at(request, "base", "ref")))]
        bases = bases if head in remote.merge_bases(head, *newer) else newer
    except Unknown:
        pass
    pairs = [(base, tip) for tip in dict.fromkeys([head, checked_out]) for base in remote.merge_bases(tip, *bases)]
    if (head, head) in pairs:
        raise Unknown("the pull request has no commit of its own")
    return between(remote.git, pairs, history.git.prefix(), "the pull request")


class _History:
    """The checkout, and the remote only once the checkout is not enough."""

    def __init__(self, root: str) -> None:
        self.git = Git(root)
        self._remote: Remote | None = None

    def remote(self) -> Remote:
        from ..core.remote import Remote

        self._remote = self._remote or Remote(self.git)
        return self._remote

    def close(self) -> None:
        if self._remote:
            self._remote.close()

    def compare(self, base: str, head: str, source: str) -> Change:
        try:
            change = between(self.git, [(base, head)], self.git.prefix(), source)
        except Unknown:
            self.remote().get(base, head)
            return between(self.remote().git, [(base, head)], self.git.prefix(), source)
        if touches_ci(change.paths) and not change.before:  # a checkout without contents lacks the base's manifest
            with contextlib.suppress(Unknown):
                return between(self.remote().git, [(base, head)], self.git.prefix(), source)
        return change

    def since_branch(self, branch: str, head: str) -> Change:
        remote = self.remote()
        bases = remote.merge_bases(head, remote.tip(branch))
        if head in bases:
            raise Unknown(f"{branch} already holds this commit, so there is nothing to compare it with")
        return between(remote.git, [(base, head) for base in bases], self.git.prefix(), f"the commits since {branch}")


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _commit(value: object, *keys: str) -> str:
    commit = str(_at(value, *keys))
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise Unknown(f"the event names no commit in {'.'.join(keys)}")
    return commit
