"""Read what landed on a branch, whether it was merged, squashed or rebased, in a few calls to git."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ci_gen.runtime.core.console import UserError, count
from ci_gen.runtime.select.event import merged_pull_request
from ci_gen.vcs.files import SUBMODULE
from ci_gen.vcs.repository import GitError, as_input, as_text, fields, find_commit, open_repository, prefix

if TYPE_CHECKING:
    from git import Repo

DEFAULT_LIMIT = 1000
SAMPLE = 100  # the latest landings, which show how the project merges today
REBASE_S = 2  # the most that passes between two commits of one rebase


@dataclass(frozen=True)
class Past:
    """One past change."""

    name: str
    paths: tuple[str, ...]
    pr: int | None = None
    title: str = ""
    commit: str | None = None
    labels: tuple[str, ...] = ()
    since_head: tuple[str, ...] | None = None  # where what landed differs from the pull request's last commit, if known


@dataclass(frozen=True)
class History:
    changes: list[Past]
    noun: str  # what one change is
    source: str
    notes: list[str]


@dataclass(frozen=True)
class _Commit:
    id: str
    parents: list[str]
    written: int
    committed: int
    committer: str
    subject: str
    pr: int | None


_Landing = list[_Commit]  # what reached the branch at once, the newest first


def from_git(
    root: Path, revisions: str | None, branch: str, by: str | None, since: str | None, limit: int | None
) -> History:
    """The changes on a branch's own line, the oldest first. `by` is pull-request, landing or commit."""
    try:
        with open_repository(root) as repo:
            revisions = revisions or _tip(repo, branch)
            commits = _commits(repo, revisions, since)
            landings = [[commit] for commit in commits] if by == "commit" else _landings(commits)
            by = by or _usual_unit(landings)
            chosen, notes = _choose(landings, by, limit, bounded=bool(since) or ".." in revisions)
            if repo.git.rev_parse(is_shallow_repository=True) == "true":
                notes.append("The clone is shallow, so older changes are missing; run `git fetch --unshallow`.")
            changes = _changes(repo, as_text(prefix(repo, root)), chosen[::-1])
    except GitError as error:
        raise UserError(f"{error}; name a branch or range of a git repository, or a file with --changes") from None
    noun = {"landing": "change"}.get(by, by.replace("-", " "))
    if not changes:
        raise UserError(" ".join([f"{revisions} has no {noun} to replay; try a wider range or another --by.", *notes]))
    return History(changes, noun, revisions, notes)


def _tip(repo: Repo, branch: str) -> str:
    return next((ref for ref in (f"origin/{branch}", branch) if find_commit(repo, ref)), "HEAD")


def _usual_unit(landings: list[_Landing]) -> str:
    """Pull requests, if most of the latest landings name one."""
    latest = landings[:SAMPLE]
    named = [landing for landing in latest if landing[0].pr is not None]
    return "pull-request" if len(named) > len(latest) / 2 else "landing"


def _choose(landings: list[_Landing], by: str, limit: int | None, bounded: bool) -> tuple[list[_Landing], list[str]]:
    """The landings to replay, and notes on those left out."""
    notes = []
    chosen = [landing for landing in landings if by != "pull-request" or landing[0].pr is not None]
    if limit is None and not bounded and len(chosen) > DEFAULT_LIMIT:
        notes.append(f"These are the latest {DEFAULT_LIMIT:,} of {len(chosen):,}; -n takes more.")
        limit = DEFAULT_LIMIT
    chosen = chosen[:limit]
    if chosen and (others := landings.index(chosen[-1]) + 1 - len(chosen)):
        notes.append(f"Left out: {count(others, 'landing')} naming no pull request; --by landing counts them too.")
    return chosen, notes


def _commits(repo: Repo, revisions: str, since: str | None) -> list[_Commit]:
    """The newest first, less the first commit, which has nothing to be compared with.

    All in one listing: `Repo.iter_commits` asks git for each commit in turn.
    """
    listing = repo.git.rev_list(
        "--end-of-options",
        revisions,
        "--",
        first_parent=True,
        encoding="UTF-8",
        format="%x00%H%x00%P%x00%at%x00%ct%x00%ce%x00%s%x00",
        since=f"{since} 00:00:00" if since else None,
    )
    values = fields(as_text(listing))
    commits = []
    for start in range(1, len(values), 7):
        name, parents, written, committed, committer, subject = values[start : start + 6]
        if parents:
            times = int(written or 0), int(committed or 0)
            commits.append(_Commit(name, parents.split(), *times, committer, subject, merged_pull_request(subject)))
    return commits


def _landings(commits: list[_Commit]) -> list[_Landing]:
    landings: list[_Landing] = []
    for commit in commits:
        if landings and _together(landings[-1][-1], commit):
            landings[-1].append(commit)
        else:
            landings.append([commit])
    return landings


def _together(newer: _Commit, older: _Commit) -> bool:
    """Did both come with one pull request? A rebase commits its whole series anew, in one moment."""
    if newer.parents != [older.id] or len(older.parents) > 1 or newer.pr != older.pr:
        return False
    rewritten = newer.written != newer.committed and older.written != older.committed
    at_once = newer.committer == older.committer and abs(newer.committed - older.committed) <= REBASE_S
    return newer.pr is not None or (rewritten and at_once)


def _changes(repo: Repo, folder: str, landings: list[_Landing]) -> list[Past]:
    """What each landing changed within the folder."""
    diffs = _diffs(repo, folder, [(landing[0].id, landing[-1].parents[0]) for landing in landings])
    heads = _heads(repo, [landing[0] for landing in landings])
    since_head = dict(zip(heads, _diffs(repo, folder, list(heads.items())), strict=True))
    changes = []
    for (tip, *_), paths in zip(landings, diffs, strict=True):
        name = tip.id[:10] if tip.pr is None else f"#{tip.pr}"
        changes.append(Past(name, paths, tip.pr, tip.subject, tip.id, since_head=since_head.get(tip.id)))
    return changes


def _heads(repo: Repo, tips: list[_Commit]) -> dict[str, str]:
    """By landed commit, its pull request's last one: a merge's second parent, or else GitHub's ref, if fetched."""
    listing = as_text(repo.git.for_each_ref("refs/pull/*/head", format="%(refname) %(objectname)"))
    fetched = dict(line.split() for line in listing.splitlines())
    heads = {tip.id: tip.parents[1] if tip.parents[1:] else fetched.get(f"refs/pull/{tip.pr}/head") for tip in tips}
    return {tip: head for tip, head in heads.items() if head}


def _diffs(repo: Repo, folder: str, pairs: list[tuple[str, str]]) -> list[tuple[str, ...]]:
    """One process compares them all; `Commit.diff` starts one each."""
    with as_input(map(" ".join, pairs), end="\n") as given:
        options = ("--stdin", "--always", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
        values = iter(fields(as_text(repo.git.diff_tree(*options, istream=given))))
    diffs: list[list[str]] = []
    for value in values:  # a commit's id, then each file's modes and path
        if not value.startswith(":"):
            diffs.append([])
        elif (path := next(values)).startswith(folder):
            name = path.removeprefix(folder)
            diffs[-1].append(f"{name}/" if SUBMODULE in value[:14] else name)
    return [tuple(paths) for paths in diffs]
