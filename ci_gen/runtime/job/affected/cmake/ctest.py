"""The tests as CTest lists them, and which of them need each other."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NamedTuple, Optional

from .rules import Unusable

Run = Callable[[Sequence[str], str], Optional[bytes]]

# With these, ctest acts even when it is asked only for a list.
ACTING = re.compile(r"-[SDMT].*|--(script|script-new-process|dashboard|test-model|test-action|build-and-test)(=.*)?")
WRITING = ("-O", "--output-log", "--output-junit")
NAMING_FILES = ("ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "REQUIRED_FILES", "ATTACHED_FILES", "RESOURCE_SPEC_FILE")


class Test(NamedTuple):
    name: str
    command: tuple[str, ...]  # empty if CTest cannot find the program
    folder: str
    settings: tuple[str, ...]  # the values of the properties that may name files
    depends: tuple[str, ...]
    requires: tuple[str, ...]  # fixtures, as are the next two
    sets_up: tuple[str, ...]
    cleans_up: tuple[str, ...]
    disabled: bool


def list_tests(directory: str, arguments: Sequence[str], run: Run) -> list[Test]:
    for argument in filter(ACTING.fullmatch, arguments):
        raise Unusable(f"ctest cannot list its tests under {argument}")
    kept = [
        argument
        for before, argument in zip(["", *arguments], arguments)
        if before not in WRITING and argument.partition("=")[0] not in WRITING
    ]
    output = os.fsdecode(run(["ctest", "--show-only=json-v1", *kept], directory) or b"")
    try:
        # The project's own CTest scripts may print around the list.
        listing, _ = json.JSONDecoder().raw_decode(output, ("\n" + output).index("\n{"))
        tests = [_test(entry, directory) for entry in listing["tests"]]
    except (ValueError, KeyError):
        raise Unusable("ctest could not list the tests; configure and build first") from None
    if not tests:
        raise Unusable("ctest lists no tests; configure and build first")
    return tests


def _test(entry: dict[str, Any], directory: str) -> Test:
    properties = {each["name"]: each["value"] for each in entry.get("properties", [])}

    def values(name: str) -> tuple[str, ...]:
        value = properties.get(name, [])
        return tuple(value) if isinstance(value, list) else (value,)

    return Test(
        name=entry["name"],
        command=tuple(entry.get("command", [])),
        folder=os.path.join(directory, properties.get("WORKING_DIRECTORY", "")),
        settings=tuple(value for name in NAMING_FILES for value in values(name)),
        depends=values("DEPENDS"),
        requires=values("FIXTURES_REQUIRED"),
        sets_up=values("FIXTURES_SETUP"),
        cleans_up=values("FIXTURES_CLEANUP"),
        disabled=bool(properties.get("DISABLED")),
    )


def places(directory: str, arguments: Sequence[str], tests: list[Test]) -> list[str]:
    """Paths that are likely to be in the build tree. CTest's list does not name it, and a preset may choose it."""
    given = [folder for option, folder in zip(arguments, arguments[1:]) if option == "--test-dir"]
    found = [os.path.join(directory, folder) for folder in given or ["."]]
    return found + [path for test in tests for path in (test.folder, *test.command[:1])]


def prerequisites(tests: list[Test]) -> Iterator[tuple[str, str]]:
    """Each test with each that must run with it."""
    by_name = {test.name: test for test in tests}
    setups, cleanups = defaultdict(list), defaultdict(list)
    for test in tests:
        for fixture in test.sets_up:
            setups[fixture].append(test.name)
        for fixture in test.cleans_up:
            cleanups[fixture].append(test.name)
    for test in tests:
        others = [name for fixture in (*test.requires, *test.cleans_up) for name in setups[fixture]]
        others += [name for fixture in test.requires for name in cleanups[fixture]]
        # CTest makes a cleanup depend on every user of its fixture, only to put it last.
        others += [
            name for name in test.depends if name in by_name and not {*by_name[name].requires} & {*test.cleans_up}
        ]
        yield from ((test.name, other) for other in others)
