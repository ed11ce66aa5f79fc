"""The files that pytest could collect, told without running it."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Sequence

from .settings import Options, Unreadable, options
from .tree import PYTEST_CONFIGS, is_environment, read

_DEFAULTS = {
    "python_files": ["test_*.py", "*_test.py"],
    "norecursedirs": ["*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}"],
}
_TAKE_A_VALUE = {"-k", "-m", "-p", "-c", "-o", "-r", "-n", "-W", "--config-file", "--override-ini", "--rootdir"}
_TAKE_A_VALUE |= {"--ignore", "--ignore-glob", "--deselect", "--doctest-glob", "--basetemp", "--confcutdir"}
_TAKE_A_VALUE |= {"--junitxml", "--junit-xml", "--log-file", "--cov-config", "--cov-report", "--dist", "--tb"}
_TAKE_NONE = {
    "--doctest-modules",
    "--doctest-plus",
    "--exitfirst",
    "--verbose",
    "--quiet",
    "--strict-markers",
    "--strict-config",
}
_TAKE_NONE |= {"--showlocals", "--no-header", "--disable-warnings", "--forked", "--continue-on-collection-errors"}
# With these, what is collected depends on what is installed.
_UNTOLD = re.compile(
    r"@|--(pyargs|collect-in-virtualenv|nb|xdoc|doctest-(only|rst|cython)|markdown-docs|codeblocks"
    r"|mypy|flake8|ruff|black|pylint)"
)


class _Command:
    def __init__(self, words: Sequence[str]) -> None:
        self.paths: list[str] = []
        self.doubtful: list[str] = []  # a path, or the value of an option that we do not know
        self.given: Options = {}
        remaining = iter(words)
        takes_unknown = False
        for word in remaining:
            if _UNTOLD.match(word):
                raise Unreadable
            if not word.startswith("-"):
                (self.doubtful if takes_unknown else self.paths).append(word.partition("::")[0])
                takes_unknown = False
                continue
            name, equals, value = word.partition("=") if word.startswith("--") else (word[:2], word[2:], word[2:])
            if name in _TAKE_A_VALUE and not equals:
                value = next(remaining, "")
            self.given.setdefault(name, []).append(value.lstrip("="))
            takes_unknown = word.startswith("--") and not equals and name not in _TAKE_A_VALUE | _TAKE_NONE

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.given.get(name, ())]


def test_files(root: str, directory: str, arguments: Sequence[str]) -> list[str] | None:
    """The files that `pytest ARGUMENTS` could collect in a directory, perhaps with more; None if it cannot be told."""
    root = os.path.abspath(root)
    try:
        found = set(_Collection(root, os.path.normpath(os.path.join(root, directory)), arguments).files())
    except (Unreadable, OSError):
        return None
    paths = sorted(os.path.relpath(path, root) for path in found)
    return None if not paths or any(path.startswith("../") for path in paths) else paths


class _Collection:
    def __init__(self, root: str, directory: str, arguments: Sequence[str]) -> None:
        self.root, self.directory = root, directory
        typed = _Command(arguments)
        self.home, configured = self._configuration(typed)
        self.options = {**_DEFAULTS, **configured, **self._overrides(typed)}
        self.command = _Command([*self.options.get("addopts", ()), "-q", *arguments])  # -q: no option spans the two
        self.options.update(self._overrides(self.command))
        if "doctest_rst" in self.options:
            raise Unreadable
        flags = {"--doctest-modules", "--doctest-plus"}.intersection(self.command.given)
        self.has_doctests = bool(flags) or "doctest_plus" in self.options
        self.ignored = [self._absolute(path) for path in self.command.values("--ignore")]
        self.ignored_globs = [self._absolute(path) for path in self.command.values("--ignore-glob")]

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.directory, path))

    def _overrides(self, command: _Command) -> Options:
        pairs = [each.partition("=") for each in command.values("-o", "--override-ini")]
        return {name: value.split() for name, _, value in pairs}

    def _configuration(self, typed: _Command) -> tuple[str, Options]:
        for path in map(self._absolute, typed.values("-c", "--config-file")[-1:]):
            return os.path.dirname(path), options(os.path.basename(path), read(path)) or {}
        given = [path for path in map(self._absolute, typed.paths + typed.doubtful) if os.path.exists(path)]
        folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in given] or [self.directory]
        for start in [os.path.commonpath(folders), *folders]:
            for folder in self._upwards(start):
                for name in PYTEST_CONFIGS:
                    path = os.path.join(folder, name)
                    found = options(name, read(path)) if os.path.isfile(path) else None
                    if found is not None:
                        return folder, found
        return self.directory, {}

    def _upwards(self, folder: str) -> Iterator[str]:
        yield folder
        while folder.startswith(self.root + os.sep):
            folder = os.path.dirname(folder)
            yield folder

    def files(self) -> Iterator[str]:
        starts = [self._absolute(path) for path in self.command.paths]
        if not starts:
            at_home = self.directory == self.home and not self.command.values("--rootdir")
            patterns = self.options.get("testpaths", []) if at_home else []
            starts = [
                path
                for each in patterns
                for path in glob.glob(os.path.join(glob.escape(self.home), each), recursive=True)
            ]
            starts = [os.path.normpath(path) for path in starts] or [self.directory]
        starts += [path for path in map(self._absolute, self.command.doubtful) if os.path.exists(path)]
        for start in starts:
            for folder in self._upwards(start):
                self._check_conftest(folder)
            yield from [start] if os.path.isfile(start) else self._walk(start)

    def _check_conftest(self, folder: str) -> None:
        path = os.path.join(folder, "conftest.py")
        if os.path.isfile(path) and b"pytest_collect_file" in read(path):
            raise Unreadable

    def _walk(self, folder: str) -> Iterator[str]:
        self._check_conftest(folder)
        for entry in os.scandir(folder):
            path = entry.path
            if path in self.ignored or any(fnmatch.fnmatch(path, each) for each in self.ignored_globs):
                continue
            if not entry.is_dir():
                if self._is_test(path):
                    yield path
            elif not _matches(path, self.options["norecursedirs"]) and not is_environment(os.listdir(path)):
                yield from self._walk(path)

    def _is_test(self, path: str) -> bool:
        if path.endswith(".py"):
            return self.has_doctests or _matches(path, self.options["python_files"])
        return _matches(path, self.command.values("--doctest-glob") or ["test*.txt"])


def _matches(path: str, patterns: list[str]) -> bool:
    """As in pytest, a pattern with a slash is for the end of the path, and any other for the last part."""
    name = os.path.basename(path)
    return any(fnmatch.fnmatch(path, f"*/{each}") if "/" in each else fnmatch.fnmatch(name, each) for each in patterns)
