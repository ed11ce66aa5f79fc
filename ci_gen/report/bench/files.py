"""Finding and reading result files."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ci_gen.report.bench import gbench, simple
from ci_gen.report.bench.model import BadFile, Run
from ci_gen.runtime.core.console import UserError, printable

MAX_BYTES = 128 * 2**20
SUFFIXES = (".cali", ".json")
# 2026-03-14 with any or no separator, perhaps with a time; Caliper's own 260314-093000; an ISO week.
DATES = (
    (
        re.compile(r"(?<![\da-f])(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:[T_ -]?(\d\d)[-:.]?(\d\d)[-:.]?(\d\d))?(?!\d)"),
        "%Y %m %d %H %M %S",
    ),
    (re.compile(r"(?<!\d)(20\d\d)-(\d\d?)-(\d\d?)(?!\d)"), "%Y %m %d"),
    (re.compile(r"(?<!\d)(\d\d)(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)"), "%y %m %d %H %M %S"),
    (re.compile(r"(?<!\d)(20\d\d)-?W(\d\d)()(?!\d)"), "%G %V %w"),
)
# The pause that separates one batch of runs from the next. A name says that results are dated; a time inside a file
# does not, and repeats can wait days in a queue.
NAMED_GAP, RECORDED_GAP = timedelta(hours=12), timedelta(days=5)


@dataclass(frozen=True)
class Found:
    """A run, and its place in a folder's history."""

    run: Run
    folder: Path | None = None  # the one that was searched; a file that was named has no date and is always used
    date: datetime | None = None
    dated_by_name: bool = False

    @property
    def gap(self) -> timedelta:
        return NAMED_GAP if self.dated_by_name else RECORDED_GAP


@dataclass(frozen=True)
class Side:
    """The baseline or the current results."""

    found: Sequence[Found]
    skipped: Sequence[Path]  # other JSON files in the folders
    only_files: bool


def load(paths: Sequence[Path], taken: frozenset[Path] = frozenset()) -> Side:
    """Read each file once. Files in `taken` are left out of folders, unless nothing else is there."""
    files: dict[Path, tuple[Path, Path | None]] = {}
    for path in paths:
        if path.is_dir():
            inside = {file.resolve(): (file, path) for file in _walk(path)}
            if not inside:
                raise UserError(f"{path} holds no .cali or .json file; did the benchmark write its results there?")
            files = files | {real: entry for real, entry in inside.items() if real not in files}
        else:
            files[path.resolve()] = (path, None)
    others = {real: (file, folder) for real, (file, folder) in files.items() if not folder or real not in taken}
    found, skipped = [], []
    for file, folder in (others or files).values():
        run = read(file)
        if run and folder:
            named = _date(file.relative_to(folder).as_posix())
            found.append(Found(run, folder, named or run.started, bool(named)))
        elif run:
            found.append(Found(run))
        elif folder:
            skipped.append(file)
        else:
            raise _not_results(file)
    if not found:
        raise _not_results(skipped[0])
    return Side(found, skipped, only_files=not any(folder for _, folder in files.values()))


def _not_results(file: Path) -> UserError:
    return UserError(
        f"{printable(str(file))}: not benchmark results; expected a Caliper profile, Google Benchmark's JSON "
        'or an object like {"benchmark": NAME, "results": [...], "checks": {...}}'
    )


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if os.path.realpath(parent) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        # Links come last, so that `latest` does not hide the date in its target's name.
        visible = [name for name in folders if not name.startswith(".")]
        folders[:] = sorted(visible, key=lambda name: (Path(parent, name).is_symlink(), name))
        yield from (Path(parent, n) for n in sorted(names) if n.lower().endswith(SUFFIXES) and not n.startswith("."))


def _date(name: str) -> datetime | None:
    for pattern, layout in DATES:
        for match in pattern.finditer(name):
            try:
                return datetime.strptime(" ".join(part or "0" for part in match.groups()), layout).replace(tzinfo=UTC)
            except ValueError:
                continue  # just a long number
    return None


def read(file: Path) -> Run | None:
    """The run in a file, or None for JSON of some other kind."""
    try:
        return _parse(file)
    except BadFile as error:
        raise UserError(printable(f"{file}{f':{error.line}' if error.line else ''}: {error}")) from None


def _parse(file: Path) -> Run | None:
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadFile(f"larger than {MAX_BYTES >> 20} MiB, which is the limit; record a profile, not a trace")
    if not data.strip():
        raise BadFile("the file is empty; did the benchmark finish?")
    try:
        if file.suffix.lower() == ".cali" or data.startswith(b"__rec="):
            from ci_gen.report.bench import caliper

            return caliper.read(file, data.decode("utf-8-sig"))
        document = json.loads(data)
        if not isinstance(document, dict):
            return None
        if gbench.recognises(document):  # where a counter may repeat a key
            return gbench.read(file, document)
        if simple.recognises(document):
            return simple.read(file, json.loads(data, object_pairs_hook=_unique))
        return None
    except UnicodeDecodeError as error:
        raise BadFile("not UTF-8 text; save it as UTF-8", data.count(b"\n", 0, error.start) + 1) from None
    except json.JSONDecodeError as error:
        raise BadFile(
            f"not valid JSON ({error.msg}, column {error.colno}); the file must hold one whole JSON value and "
            "nothing else, with NaN and Infinity spelled so",
            error.lineno,
        ) from None
    except (RecursionError, ValueError):
        raise BadFile("JSON nested about 1,000 deep, or with a number of over 4,300 digits; simplify it") from None


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadFile(f"the key {key!r:.60} appears twice in one object; rename or remove one")
    return result
