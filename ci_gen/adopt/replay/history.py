"""Read what landed on a branch, whether it was merged, squashed or rebased, in a few calls to git."""

import re
from dataclasses import dataclass
from pathlib import Path

from ci_gen.runtime.core.console import UserError, count
from ci_gen.runtime.core.git import SUBMODULE, Git, Unknown, decode

DEFAULT_LIMIT = 1000
SAMPLE = 100  # the latest landings, which show how the project merges today
REBASE_S = 2  # the most that passes between two commits of one rebase

_NUMBER = re.compile(r"^(?:Merge pull request|Merge PR|Auto merge of|Merge) #(\d{1,9})\b|\(#(\d{1,9})\)\s*$")


@dataclass(frozen=True)
class Past:
    """One past change."""

    name: str
    paths: tuple[str, ...]
    pr: int | None = None
    title: str = ""
    commit: str | None = None
    labels: tuple[str, ...] = ()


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
    git = Git(str(root))
    try:
        revisions = revisions or next((ref for ref in (f"origin/{branch}", branch) if git.commit(ref)), "HEAD")
        commits = _commits(git, revisions, since)
        landings = [[commit] for commit in commits] if by == "commit" else _landings(commits)
        if by is None:
            named = [landing[0].pr is not None for landing in landings[:SAMPLE]]
            by = "pull-request" if named and 2 * sum(named) > len(named) else "landing"
        notes = []
        chosen = [landing for landing in landings if by != "pull-request" or landing[0].pr is not None]
        if limit is None and not since and ".." not in revisions and len(chosen) > DEFAULT_LIMIT:
            notes.append(f"These are the latest {DEFAULT_LIMIT:,} of {len(chosen):,}; -n takes more.")
            limit = DEFAULT_LIMIT
        chosen = chosen[:limit]
        if chosen and (others := landings.index(chosen[-1]) + 1 - len(chosen)):
            notes.append(f"Left out: {count(others, 'landing')} naming no pull request; --by landing counts them too.")
        if Path(git.path("shallow")).exists():
            notes.append("The clone is shallow, so older changes are missing; run `git fetch --unshallow`.")
        changes = _changes(git, chosen[::-1])
    except Unknown as error:
        raise UserError(f"{error}; name a branch or range of a git repository, or a file with --changes") from None
    noun = {"landing": "change"}.get(by, by.replace("-", " "))
    if not changes:
        raise UserError(" ".join([f"{revisions} has no {noun} to replay; try a wider range or another --by.", *notes]))
    return History(changes, noun, revisions, notes)


def _commits(git: Git, revisions: str, since: str | None) -> list[_Commit]:
    """The newest first, less the first commit, which has nothing to be compared with."""
    options = ["--first-parent", "--encoding=UTF-8", "--format=%x00%H%x00%P%x00%at%x00%ct%x00%ce%x00%s%x00"]
    options += [f"--since={since} 00:00:00"] if since else []
    fields = git.names("rev-list", *options, "--end-of-options", revisions, "--")
    commits = []
    for start in range(1, len(fields), 7):
        name, parents, written, committed, committer, subject = fields[start : start + 6]
        found = _NUMBER.search(subject)
        pr = int(found[1] or found[2]) if found else None
        if parents:
            times = int(written or 0), int(committed or 0)
            commits.append(_Commit(name, parents.split(), *times, committer, subject, pr))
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


def _changes(git: Git, landings: list[_Landing]) -> list[Past]:
    pairs = "".join(f"{landing[0].id} {landing[-1].parents[0]}\n" for landing in landings)
    options = ("--stdin", "--always", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
    fields, prefix = iter(decode(git.run("diff-tree", *options, given=pairs)).split("\0")[:-1]), git.prefix()
    diffs: list[list[str]] = []
    for field in fields:  # a commit's id, then each file's modes and path
        if not field.startswith(":"):
            diffs.append([])
        elif (path := next(fields)).startswith(prefix):
            diffs[-1].append(path.removeprefix(prefix) + "/" * (SUBMODULE in field[:14]))
    return [
        Past(tip.id[:10] if tip.pr is None else f"#{tip.pr}", tuple(paths), tip.pr, tip.subject, tip.id)
        for (tip, *_), paths in zip(landings, diffs, strict=True)
    ]
