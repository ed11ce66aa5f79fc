"""Fetch what a shallow checkout lacks, into a scratch repository, so that the checkout stays as it was."""

from __future__ import annotations

import base64
import os
import shutil
import tempfile

from .git import Git, Unknown, decode

DEPTHS = (8, 32, 128, 512, 2048, 8192, 2**31 - 1)  # the last is git's "all"
_ACCESS = r"^(remote\..*\.url$|http\.|url\.|credential\.|protocol\..*allow$|core\.sshcommand$)"


class Remote:
    """`git` sees all that the checkout has, and all that was fetched."""

    def __init__(self, checkout: Git) -> None:
        entries = checkout.names("config", "-z", "--local", "--includes", "--get-regexp", _ACCESS, fine=(0, 1))
        settings = [(key, value) for key, _, value in (entry.partition("\n") for entry in entries)]
        urls = {key: value for key, value in settings if key.startswith("remote.")}
        self.url = urls.get("remote.origin.url") or next(iter(urls.values()), None)
        self.checkout = checkout
        self._folder = tempfile.TemporaryDirectory(prefix="ci-select-", dir=os.environ.get("RUNNER_TEMP") or None)
        self.git = self._scratch(self._folder.name)
        token = os.environ.get("GITHUB_TOKEN")
        if token and not any(key.endswith(".extraheader") for key, _ in settings):
            server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
            basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            settings.append((f"http.{server}/.extraheader", f"AUTHORIZATION: basic {basic}"))
        settings += [("remote.ci-select.url", self.url or ""), ("protocol.version", "2")]
        if self.url:  # so that git fetches the contents of a file when they are asked for
            settings += [("remote.ci-select.promisor", "true"), ("remote.ci-select.partialclonefilter", "blob:none")]
        for key, value in settings:
            self.git.configure(key, value)

    def _scratch(self, folder: str) -> Git:
        (hashes,) = self.checkout.words("rev-parse", "--show-object-format")
        git = Git(self.checkout.folder)
        git.env.pop("GIT_WORK_TREE", None)
        git.env.update(GIT_DIR=folder, GIT_NO_LAZY_FETCH="0")
        git.run("init", "-q", "--bare", "--template=", f"--object-format={hashes}")
        with open(f"{folder}/objects/info/alternates", "wb") as file:
            file.write(os.fsencode(self.checkout.path("objects")) + b"\n")
        shallow = self.checkout.path("shallow")
        if os.path.exists(shallow):
            shutil.copyfile(shallow, f"{folder}/shallow")
        return git

    def close(self) -> None:
        self._folder.cleanup()

    def tip(self, branch: str, tags: bool = False) -> str:
        """Where a branch is now. A reused workspace's own idea of that may be stale."""
        refs = [f"refs/heads/{branch}", *([f"refs/tags/{branch}^{{}}", f"refs/tags/{branch}"] if tags else [])]
        tips = {}
        if self.url:
            for line in decode(self.git.run("ls-remote", "ci-select", *refs)).split("\n"):
                commit, _, ref = line.partition("\t")
                tips[ref] = commit
        for ref in refs:
            found = tips.get(ref) if self.url else self.checkout.commit(ref)
            if found:
                return found
        raise Unknown(f"the branch {branch} was not found")

    def get(self, *commits: str) -> None:
        """Make sure of these commits, without their history."""
        # Not by looking each up, for which git would fetch it with all its history.
        present = self.git.words("rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", *commits, "--")
        missing = [commit for commit in commits if commit not in present]
        if missing:
            self._fetch(missing, 1)

    def merge_bases(self, head: str, *others: str) -> list[str]:
        self.get(head, *others)
        for depth in DEPTHS:
            bases = self.git.merge_bases(head, *others)
            if bases:
                return bases
            if not os.path.exists(self.git.path("shallow")):
                break
            self._fetch([head, *others], depth)
        bases = self.git.merge_bases(head, *others)
        if not bases:
            raise Unknown(f"{head[:10]} shares no history with {others[0][:10]}")
        return bases

    def _fetch(self, commits: list[str], depth: int) -> None:
        if not self.url:
            raise Unknown("the checkout lacks history, and has no remote to fetch it from")
        options = ("-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--filter=blob:none")
        self.git.run("fetch", *options, f"--depth={depth}", "ci-select", *commits)
