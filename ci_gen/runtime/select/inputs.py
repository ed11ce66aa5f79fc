"""Which files a suite's result depends on, and the digest of those for a job's record."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256

from .. import __version__
from ..core.git import SUBMODULE, Git, Unknown, decode
from ..core.manifest import HOME, SPECS, digest_of
from .change import Change
from .claims import find_claims
from .manifest import Manifest, Suite
from .match import Paths, under
from .plan import Plan, Request

# They decide what every job is, or what a checkout holds, so neither `ignore` nor `inputs` can leave them out.
_CI_FOLDERS = (f"{SPECS}/", f"{HOME}/", ".github/workflows/", ".github/actions/")
_GIT_FILES = (".gitattributes", ".gitmodules", ".lfsconfig")

Group = tuple[str, str]  # files that many suites may share: a kind, and the component or suite that they belong to


class Inputs:
    """Sorts some paths, which may be a whole tree or a difference, into the inputs of each suite."""

    def __init__(self, manifest: Manifest, paths: Iterable[str]) -> None:
        self.manifest, self.paths = manifest, Paths(paths)
        ignored = self.paths.claimed(manifest.project.ignore, wholly=True)
        self._ignored = Paths(ignored)
        self._kept = Paths(path for path in self.paths.all if path not in ignored) if ignored else self.paths
        self._files: dict[Group, Collection[str]] = {}

    def reach(self, suite: Suite) -> bool:
        """Is any of the paths an input of the suite?"""
        return any(self.files(group) for group in self.groups(suite))

    def reach_any(self) -> bool:
        """May any job read one of the paths?"""
        return bool(self._kept.all) or any(map(self.reach, self.manifest.suites.values()))

    def groups(self, suite: Suite) -> list[Group]:
        """A suite takes in the inputs of what it waits for, and of what it covers."""
        suites = {suite.id: suite}
        queue = [suite]
        for member in queue:
            for other in [*self.manifest.awaited(member), *(self.manifest.suites[name] for name in member.covers)]:
                if other.id not in suites:
                    suites[other.id] = other
                    queue.append(other)
        components = list(dict.fromkeys(member.component for member in queue))
        for name in components:
            components += [other for other in self.manifest.components[name].depends_on if other not in components]
        groups = [("ci", ""), *(("regained", name) for name in components)]
        groups += [("declared", member.id) for member in queue if member.inputs is not None]
        if any(member.inputs is None for member in queue):
            return [*groups, ("kept", "")]
        return [*groups, ("unclaimed", ""), *(("claimed", name) for name in components)]

    def files(self, group: Group) -> Collection[str]:
        if group not in self._files:
            self._files[group] = self._find(*group)
        return self._files[group]

    def _find(self, kind: str, name: str) -> Collection[str]:
        manifest = self.manifest
        if kind == "ci":
            return [*under(self.paths.all, *_CI_FOLDERS), *(p for p in self.paths.all if p.endswith(_GIT_FILES))]
        if kind == "kept":
            return self._kept.all
        if kind == "declared":
            return self.paths.claimed(manifest.suites[name].inputs or ())
        if kind == "unclaimed":
            if manifest.project.unclaimed == "nothing":
                return ()
            return find_claims(manifest, Request(Change(), full=True), self._kept, set()).unclaimed
        component = manifest.components[name]
        if kind == "regained":
            return self._ignored.claimed_by_any(component.despite_ignore)
        return self._kept.claimed_by_any([*component.paths, *(rules.paths or () for rules in component.on.values())])


def with_digests(manifest: Manifest, plan: Plan, root: str, head: str | None = None) -> Plan:
    """The plan with each job's `inputs`, for a commit or else the work tree. Where git cannot tell, it has none."""
    if not plan.jobs:
        return plan
    try:
        git = Git(root)
        entries = _committed(git, head) if head else _work_tree(git)
    except (Unknown, OSError):
        return plan
    inputs = Inputs(manifest, entries)
    by_group: dict[Group, str] = {}
    by_suite: dict[str, str] = {}
    digests = {}
    for job in plan.jobs:
        suite = job.suite
        if suite.partial == "commands" and suite.id in plan.narrowed:
            continue  # its record would not tell that only a part ran
        if suite.id not in by_suite:
            groups = inputs.groups(suite)
            for group in groups:
                if group not in by_group:
                    by_group[group] = _digest(entries, inputs.files(group))
            by_suite[suite.id] = digest_of([by_group[group] for group in groups])
        parts = [__version__, job.id, suite.digests[job.number], job.stage.known_failures, by_suite[suite.id]]
        digests[job.id] = digest_of(parts)
    return plan._replace(inputs=digests)


def _digest(entries: Mapping[str, str], paths: Collection[str]) -> str:
    text = "\0".join([entries[path] + path for path in sorted(paths)])
    return sha256(text.encode("utf-8", "surrogateescape")).hexdigest()


def _committed(git: Git, commit: str) -> dict[str, str]:
    """By path, the mode and the hash that git already holds."""
    entries = {}
    for line in git.names("ls-tree", "-r", "-z", commit):
        about, _, path = line.partition("\t")
        entries[path + "/" if about.startswith(SUBMODULE) else path] = about
    if not entries:
        raise Unknown("git holds none of the project's files")
    return entries


def _work_tree(git: Git) -> dict[str, str]:
    """The same as it would be after committing everything. Only files that differ from HEAD are read."""
    from .work import hashes, uncommitted

    entries, prefix = _committed(git, "HEAD"), git.prefix()
    modes = {}
    for name in (name for name in uncommitted(git) if name.startswith(prefix)):
        path = name[len(prefix) :]
        place = os.path.join(git.folder, path)
        if path.endswith("/") or "\n" in path:
            raise Unknown(f"git cannot hash {path}")
        entries.pop(path, None)
        if os.path.islink(place):
            (target,) = decode(git.run("hash-object", "--stdin", given=os.readlink(place))).split()
            entries[path] = f"120000 blob {target}"
        elif os.path.isfile(place):
            modes[path] = "100755" if os.stat(place).st_mode & stat.S_IXUSR else "100644"
    entries.update({path: f"{modes[path]} blob {blob}" for path, blob in hashes(git, list(modes)).items()})
    return entries
