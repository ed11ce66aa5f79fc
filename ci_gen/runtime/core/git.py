"""Ask git, in ways that no configuration, locale or file name can bend, and that change nothing."""

from __future__ import annotations

import os
import subprocess

TIMEOUT_S = 300
SUBMODULE = "160000"

HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_FIXED = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
}


class Unknown(Exception):
    """What changed cannot be told; the message says why."""


class Git:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.timeout = TIMEOUT_S  # for a command that asks a remote
        inherited = {k: v for k, v in os.environ.items() if k not in HOOK_VARIABLES and not k.endswith("_PATHSPECS")}
        self.env = {**inherited, **_FIXED}
        if os.environ.get("GITHUB_ACTIONS") == "true":  # a container's user often does not own the workspace
            self._trust_workspace()

    def _trust_workspace(self) -> None:
        """Before 2.38, git takes `safe.directory` only from the system's and the user's files."""
        folder = os.path.realpath(self.folder)
        self.configure("safe.directory", folder)
        if os.path.isdir(f"{folder}/.git") and os.stat(folder).st_uid != os.geteuid():
            self.env.update(GIT_DIR=f"{folder}/.git", GIT_WORK_TREE=folder)  # a named repository is not checked

    def configure(self, key: str, value: str) -> None:
        """Set a value for this object's commands alone; unlike `-c`, it stays out of process lists."""
        number = int(self.env.get("GIT_CONFIG_COUNT") or 0)
        self.env[f"GIT_CONFIG_KEY_{number}"], self.env[f"GIT_CONFIG_VALUE_{number}"] = key, value
        self.env["GIT_CONFIG_COUNT"] = str(number + 1)

    def run(self, *args: str, given: str = "", fine: tuple[int, ...] = (0,)) -> bytes:
        try:
            done = subprocess.run(
                ["git", *args],
                cwd=self.folder,
                env=self.env,
                input=given.encode("utf-8", "surrogateescape"),
                capture_output=True,
                timeout=self.timeout if args[0] in ("fetch", "ls-remote") else None,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unknown(f"git {args[0]} did not run: {getattr(error, 'strerror', 'it timed out')}") from None
        if done.returncode not in fine:
            lines = [line for line in decode(done.stderr).splitlines() if not line.startswith(("warning", "hint"))]
            raise Unknown(f"git {args[0]} failed: {lines[0][:300] if lines else f'exit {done.returncode}'}")
        return done.stdout

    def words(self, *args: str, fine: tuple[int, ...] = (0,)) -> list[str]:
        return decode(self.run(*args, fine=fine)).split()

    def names(self, *args: str, fine: tuple[int, ...] = (0,)) -> list[str]:
        """The fields of a command that was given -z."""
        return decode(self.run(*args, fine=fine)).split("\0")[:-1]

    def commit(self, ref: str) -> str | None:
        found = self.words("rev-parse", "-q", "--verify", "--end-of-options", ref + "^{commit}", fine=(0, 1))
        return found[0] if found else None

    def head(self, ref: str = "HEAD") -> tuple[str, list[str]]:
        """A commit and its parents, which even a depth-1 clone names."""
        first, *lines = decode(self.run("cat-file", "--batch", given=ref + "\n")).partition("\n\n")[0].split("\n")
        if " commit " not in first:
            raise Unknown(f"{ref} names no commit")
        return first.split()[0], [line.split()[1] for line in lines if line.startswith("parent ")]

    def prefix(self) -> str:
        """The folder's path within the repository: empty, or ending in a slash."""
        if os.path.exists(os.path.join(self.folder, ".git")):
            return ""
        return decode(self.run("rev-parse", "--show-prefix"))[:-1]

    def path(self, name: str) -> str:
        """Where git keeps one of its own files."""
        return os.path.join(self.folder, decode(self.run("rev-parse", "--git-path", name))[:-1])

    def diff(self, base: str, head: str) -> list[str]:
        """The paths that differ: both names of a move, and submodules with a slash at the end."""
        options = ("-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
        fields = self.names("diff-tree", *options, base, head, "--")
        return [path + "/" if SUBMODULE in about[:14] else path for about, path in zip(fields[::2], fields[1::2])]

    def uncommitted(self) -> list[str]:
        """Staged, unstaged and untracked paths, from the top of the repository."""
        options = ("--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none")
        paths = []
        for entry in self.names("status", *options):
            if entry[0] != "#":
                *fields, path = entry.split(" ", {"?": 1, "1": 8, "u": 10}[entry[0]])
                paths.append(path + "/" if SUBMODULE in fields else path)
        return paths

    def merge_bases(self, head: str, *others: str) -> list[str]:
        """Where `head` left the others; nothing if they are unrelated or a shallow history could hide the answer."""
        bases = self.words("merge-base", "--all", head, *others, fine=(0, 1))
        shallow = self.path("shallow")
        if bases and os.path.exists(shallow):
            with open(shallow, encoding="ascii") as file:
                edges = set(file.read().split())
            if edges.intersection(self.words("rev-list", head, *others, "--not", *bases, "--")):
                return []
        return bases


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
