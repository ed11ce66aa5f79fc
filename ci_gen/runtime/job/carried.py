"""What a step leaves to the later ones through GitHub's files, and what a process leaves to the job's next one."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from ..core import actions
from ..core.cells import output_variable
from ..core.codec import decode, encode
from ..core.console import UserError
from ..core.manifest import digest
from .masks import SHORTEST, Masks

FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
MAX_FILE = 16 << 20
MAX_SUMMARY = 1 << 20  # GitHub shows none that is longer
SUMMARY_NAME = "summary.md"
_ROOT, _INHERITED = "\0root\0", "\0inherited\0"  # stand for what differs between hosts
# The runner sets these anew for each of its steps; and PATH has a file of its own.
_NOT_FROM_ACTIONS = re.compile(r"(GITHUB|RUNNER|ACTIONS|INPUT|STATE|CI)_.*|PATH|PWD|OLDPWD|SHLVL|_")
_LOOKS_SECRET = re.compile(r"(?i)token($|_)|secret|passw|credential|(^|_)key($|_)")


class Carried(NamedTuple):
    env: Mapping[str, str] = {}
    path: tuple[str, ...] = ()  # the last comes first
    outputs: Mapping[str, str] = {}  # by `output_variable`
    secrets: tuple[str, ...] = ()
    from_actions: tuple[str, ...] = ()  # the names in `env` that an action set last
    seen: Mapping[str, str] = {}  # digests of the last process's own variables
    waited_s: float = 0  # for GPUs, which is not the job's own time


class Written(NamedTuple):
    """What one step wrote to the four files."""

    env: Mapping[str, str]
    path: list[str]
    outputs: Mapping[str, str]
    summary: str


def save(path: str, carried: Carried) -> None:
    """Where no upload takes it, since it holds the secrets that are to be masked."""
    seen = {name: digest(os.fsencode(value)) for name, value in os.environ.items()}
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        json.dump(encode(carried._replace(seen=seen)), file)


def take_up(path: str, given: tuple[str, ...]) -> Carried:
    """With what actions have put in GITHUB_ENV since. `given` are variables that the workflow sets by itself."""
    if not os.path.exists(path):
        return Carried()
    with open(path, "rb") as file:
        carried = decode(Carried, json.load(file))
    os.unlink(path)
    new = {
        name: value
        for name, value in os.environ.items()
        if carried.seen.get(name) != digest(os.fsencode(value))
        and not _NOT_FROM_ACTIONS.fullmatch(name)
        and name not in given
        and value != carried.env.get(name)
    }
    # What an action has the runner mask, we are not told.
    secrets = [value for name, value in new.items() if looks_secret(name) and len(value) >= SHORTEST]
    return carried._replace(
        env={**carried.env, **new},
        path=_with_later_folders(carried.path),
        secrets=(*carried.secrets, *secrets),
        from_actions=(*carried.from_actions, *new),
    )


def _with_later_folders(path: tuple[str, ...]) -> tuple[str, ...]:
    """With what actions have added to GITHUB_PATH since, which the runner has put before the last of these."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    if not path or path[-1] not in folders:
        return path
    return (*path, *reversed(folders[: folders.index(path[-1])]))


def looks_secret(name: str) -> bool:
    return bool(_LOOKS_SECRET.search(name))


def new_files(folder: str) -> dict[str, str]:
    """Empty files for one step, by variable."""
    os.makedirs(folder, exist_ok=True)
    paths = {name: os.path.join(folder, name.lower()) for name in FILES}
    for path in paths.values():
        open(path, "wb").close()
    return paths


def read_files(files: Mapping[str, str]) -> Written:
    return Written(
        env={name: value for name, value in _pairs(files, "GITHUB_ENV").items() if not name.startswith("CI_GEN_")},
        path=[line for line in _text(files, "GITHUB_PATH").splitlines() if line],
        outputs=_pairs(files, "GITHUB_OUTPUT"),
        summary=_summary(files["GITHUB_STEP_SUMMARY"]),
    )


def after(carried: Carried, written: Written, step_id: str) -> Carried:
    outputs = {output_variable(step_id, name): value for name, value in written.outputs.items() if step_id}
    return carried._replace(
        env={**carried.env, **written.env},
        path=(*carried.path, *written.path),
        outputs={**carried.outputs, **outputs},
        from_actions=tuple(name for name in carried.from_actions if name not in written.env),
    )


def for_other_half(carried: Carried, masks: Masks, root: str) -> str:
    """What a split job's building steps set, for its tests. It is uploaded, so it holds no secret."""

    def portable(value: str) -> str:
        return value.replace(root, _ROOT)

    env = {}
    for name, value in carried.env.items():
        if name not in carried.from_actions and not looks_secret(name) and masks.hide_text(value) == value:
            inherited = os.environ.get(name) if name.endswith("PATH") else None
            env[name] = portable(value.replace(inherited, _INHERITED) if inherited else value)
    return json.dumps(encode(Carried(env, tuple(map(portable, carried.path)))))


def with_other_half(carried: Carried, text: str, root: str) -> Carried:
    built = decode(Carried, json.loads(text))
    env = {
        name: value.replace(_ROOT, root).replace(_INHERITED, os.environ.get(name, ""))
        for name, value in built.env.items()
    }
    path = tuple(folder.replace(_ROOT, root) for folder in built.path)
    return carried._replace(env={**env, **carried.env}, path=(*path, *carried.path))


def pass_on(written: Written, step_id: str, masks: Masks, results: str) -> None:
    """Keep the summary with the record. In Actions the runner gets all, for the actions that follow."""
    summary = os.fsdecode(masks.hide(os.fsencode(written.summary)))
    if summary:
        with open(os.path.join(results, SUMMARY_NAME), "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(summary + "\n")
    if actions.in_actions():
        outputs = {f"{step_id}--{name}": value for name, value in written.outputs.items() if step_id}
        actions.assign("GITHUB_ENV", written.env)
        actions.assign("GITHUB_OUTPUT", outputs)
        actions.append("GITHUB_PATH", "\n".join(written.path))
        actions.append("GITHUB_STEP_SUMMARY", summary)


def _summary(path: str) -> str:
    if _size(path) > MAX_SUMMARY:
        return f"A step's summary is left out, as it is over {MAX_SUMMARY >> 20} MiB."
    return _read(path)


def _text(files: Mapping[str, str], variable: str) -> str:
    if _size(files[variable]) > MAX_FILE:
        raise UserError(f"it wrote over {MAX_FILE >> 20} MiB to ${variable}")
    return _read(files[variable])


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _read(path: str) -> str:
    if not _size(path):
        return ""
    with open(path, "rb") as file:
        data = file.read(MAX_FILE)
    return os.fsdecode(data).removeprefix("\ufeff").replace("\0", "")


def _pairs(files: Mapping[str, str], variable: str) -> dict[str, str]:
    """`NAME=value`, or `NAME<<END`, lines, `END`."""
    pairs = {}
    lines = iter(enumerate(_text(files, variable).split("\n"), 1))
    for number, line in lines:
        if not line:
            continue
        found = re.match(r"(?s)([^=]+?)(=|<<)(.*)", line)
        if not found:
            raise UserError(f"line {number} of ${variable} is neither NAME=value nor NAME<<END")
        name, sign, rest = found.groups()
        value = rest if sign == "=" else _until(rest, (text for _, text in lines))
        if value is None:
            raise UserError(f"no line ends the value that starts in line {number} of ${variable}")
        pairs[name] = value
    return pairs


def _until(delimiter: str, lines: Iterator[str]) -> Optional[str]:
    value: list[str] = []
    for line in lines:
        if line == delimiter:
            return "\n".join(value) if delimiter else None
        value.append(line)
    return None
