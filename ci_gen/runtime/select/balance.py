"""How long each test took, carried from run to run in an artifact so that shards get equal shares of time.

Any run can upload it, a fork's too. It only decides which shard runs a test, so only its shape and size are checked.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import Api

ARTIFACT = "test+seconds"  # no job's own has a +
NAME = "all.seconds"
MAX_BYTES = 8 << 20
MAX_SECONDS = 5 * 86400

Seconds = Mapping[str, Mapping[str, float]]  # by `step_key` and test


def parse(data: bytes) -> Seconds:
    """Nothing, unless all of it has the right shape."""
    try:
        steps = json.loads(data) if len(data) <= MAX_BYTES else {}
        times = (seconds for tests in steps.values() for seconds in tests.values())
        return steps if all(type(seconds) in (int, float) and 0 <= seconds <= MAX_SECONDS for seconds in times) else {}
    except (ValueError, AttributeError, RecursionError):
        return {}


def fetch(api: Api) -> Seconds:
    """From the newest artifact; nothing if there is none to be had."""
    import io
    import zipfile
    import zlib

    from ..core.git import Unknown
    from .api import MALFORMED

    try:
        listed = api.get("actions/artifacts", name=ARTIFACT, per_page=10)["artifacts"]
        usable = (entry for entry in listed if not entry["expired"] and entry["size_in_bytes"] <= MAX_BYTES)
        newest = max(usable, key=lambda entry: (entry["created_at"], entry["id"]))
        archive = zipfile.ZipFile(io.BytesIO(api.read(f"actions/artifacts/{int(newest['id'])}/zip")))
        if archive.getinfo(NAME).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return {}  # only these are unpacked a piece at a time
        with archive.open(NAME) as file:
            return parse(file.read(MAX_BYTES + 1))
    except (Unknown, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED):
        return {}


def save(folder: str, seconds: Seconds) -> None:
    """The steps that come first are dropped until it fits."""
    steps = list(seconds.items())
    text = json.dumps(seconds, separators=(",", ":"))
    while len(text) > MAX_BYTES:
        steps = steps[len(steps) // 4 + 1 :]
        text = json.dumps(dict(steps), separators=(",", ":"))
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, NAME), "w", encoding="ascii") as file:
        file.write(text)


def merge(earlier: str, received: str, into: str) -> None:
    """Lay this run's times over those that its select job fetched, which keeps the cells that did not run."""
    new = list(_read(received))
    merged: dict[str, dict[str, float]] = {}
    for part in [*_read(earlier), *new]:
        for step, tests in part.items():
            merged[step] = {**merged.pop(step, {}), **tests}
    if new:
        save(into, merged)


def _read(folder: str) -> Iterable[Seconds]:
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        path = os.path.join(folder, name)
        if name.endswith(".seconds") and os.path.isfile(path):
            with open(path, "rb") as file:
                yield parse(file.read(MAX_BYTES + 1))
