"""The project's files, from the disk or from history, and a cache of what was learnt from each."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar, cast

File = tuple[str, Callable[[], bytes]]  # an id that differs whenever the content does, and a way to read it
Tree = Mapping[str, File]  # by path from the project's root
T = TypeVar("T")

LINK = "link:"  # starts the id of a symbolic link; the path that it leads to follows
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
PYTEST_CONFIGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_FORMAT = 2  # raise it when a summary or an answer would come out differently
_SETTLED_NS = 2 * 10**9  # a newer file could change again without its time doing so


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def in_memory(content: bytes) -> File:
    return hashlib.sha256(content).hexdigest(), lambda: content


def is_environment(names: list[str]) -> bool:
    return "pyvenv.cfg" in names or "conda-meta" in names


def on_disk(root: str) -> Tree:
    """The files that the analysis may read. Environments are left out."""
    root = os.path.realpath(root)
    return dict(_walk(root, "", time.time_ns() - _SETTLED_NS))


def _walk(root: str, folder: str, settled: int) -> Iterator[tuple[str, File]]:
    try:
        entries = list(os.scandir(os.path.join(root, folder)))
    except (PermissionError, FileNotFoundError):
        return
    if folder and is_environment([entry.name for entry in entries]):
        return
    for entry in entries:
        name, path = entry.name, folder + entry.name
        load = functools.partial(read, entry.path)
        if entry.is_symlink():
            if name.endswith(".py") or os.path.isdir(entry.path):
                yield path, (LINK + os.path.relpath(os.path.realpath(entry.path), root), load)
        elif entry.is_dir():
            if name not in (".git", "__pycache__", "node_modules", "site-packages"):
                yield from _walk(root, path + "/", settled)
        elif (name.endswith((".py", ".pyx")) or name in PYTEST_CONFIGS) and entry.is_file():
            stat = entry.stat()
            if stat.st_mtime_ns < settled:
                yield path, (f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}", load)
            else:
                yield path, in_memory(load())


class Cache:
    """What is known of each file by its id, and the latest answers. Losing it costs only time."""

    def __init__(self, folder: str | None) -> None:
        self.files = Store(folder, "python-files", unused_kept=5000)
        self.answers = Store(folder, "python-answers", unused_kept=50)

    def save(self) -> None:
        self.files.save()
        self.answers.save()


class Store:
    """Plain values by key, in one file."""

    def __init__(self, folder: str | None, name: str, unused_kept: int) -> None:
        self.unused_kept = unused_kept
        self.path = folder and os.path.join(folder, f"{name}-{sys.implementation.cache_tag}")
        self.used: dict[str, bytes] = {}
        self.has_news = False

    @functools.cached_property
    def stored(self) -> dict[str, bytes]:
        with contextlib.suppress(OSError):
            content = read(self.path) if self.path else b""
            if content[:32] == _seal(content[32:]):
                return cast("dict[str, bytes]", marshal.loads(content[32:]))
        return {}

    def get(self, key: str, make: Callable[[], T]) -> T:
        packed = self.used.get(key) or self.stored.pop(key, None)
        if packed:
            self.used[key] = packed
            return cast(T, marshal.loads(packed))
        value = make()
        self.used[key] = marshal.dumps(value)  # type: ignore[arg-type]
        self.has_news = True
        return value

    def save(self) -> None:
        if not self.path or not self.has_news:
            return
        recent = list(self.stored.items())[-max(self.unused_kept, len(self.used)) :]
        content = marshal.dumps({**dict(recent), **self.used})
        scratch = f"{self.path}.{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(scratch, "wb") as file:
                file.write(_seal(content) + content)
            os.replace(scratch, self.path)


def _seal(content: bytes) -> bytes:
    """Tells a damaged cache, or one of another format."""
    return hashlib.sha256(str(_FORMAT).encode() + content).digest()
