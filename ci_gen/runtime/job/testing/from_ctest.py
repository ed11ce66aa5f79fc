"""CTest's tests. CTest runs and judges each batch; the engine keeps the rules that hold between tests."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from typing import Any, NamedTuple

from .model import Fault, Listing, Result, Test, distinct
from .session import Child, Session, ending
from .worker import PIECE, Attempt, Boss, Seat, Worker

# -I counts among the tests that the other filters leave. In a union with a filter that matches none, it counts all.
_BY_NUMBER = ("-R", "^$", "-U", "-I")
_TESTS_FAILED = 8
_OTHER_MODES = re.compile(
    r"-[DMTSN]|-SP|--(dashboard|test-model|test-action|script.*|build-and-test|show-only.*|print-labels|list-presets)"
)
_QUIET = ("-Q", "--quiet", "--progress", "--output-on-failure", "-VV", "--extra-verbose", "--debug")
_SELECTING = ("-I", "--tests-information", "--tests-from-file", "--exclude-from-file")
_ENV = {"CTEST_OUTPUT_ON_FAILURE": None, "CTEST_PARALLEL_LEVEL": None, "CLICOLOR_FORCE": None}

_OUTPUT = re.compile(rb"(\d+): ")
_START = re.compile(rb" +Start +(\d+): ")
_RESULT = re.compile(rb" *(?:\d+/\d+)? +Test +#(\d+): ")
_VERDICT = re.compile(r" ?\.*(?:   |\*\*\*)(.*?)(?: +[\d.]+ sec)?\s*")  # follows the name
_END_OF_PREAMBLE = b"Test timeout computed to be: "


class Entry(NamedTuple):
    """A test in CTest's listing."""

    name: str
    identity: str  # tells it from others of its name
    properties: dict[str, Any]


class CTestSource:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.argv: list[str] = []
        self.numbers: dict[str, int] = {}
        self.entries: dict[str, Entry] = {}
        self.self_scheduled = False
        self.may_repeat = False

    def list_tests(self, seat: Seat, boss: Boss) -> tuple[Listing, list[Worker]]:
        argv = [word for word in self.session.command("ctest") if word not in _QUIET]
        for word in filter(_OTHER_MODES.fullmatch, argv):
            raise Fault(f"`tests` cannot drive ctest {word}: remove it, or call ctest in `run`")
        junit = _take(argv, "--output-junit")
        parallel = _take_parallel(argv)
        self.argv = [word for word in argv if word not in ("--rerun-failed", "-U", "--union")]
        _take(self.argv, *_SELECTING)
        self.may_repeat = any(word.startswith(("--repeat", "--preset")) for word in argv)

        # One after the other: the first ctest may write the files of discovered tests (DISCOVERY_MODE PRE_TEST).
        chosen = self._show(argv)
        started = time.monotonic()
        every = self._show([*self.argv, *_BY_NUMBER, "1,,1"])
        batch_s = (time.monotonic() - started) / 4  # most of a listing's time goes to writing it
        self.entries = self._number(chosen, every)
        # Only one ctest can keep the books of a resource specification.
        self.self_scheduled = any("RESOURCE_GROUPS" in entry.properties for entry in chosen)
        if junit:
            junit = os.path.join(self.session.place.cwd, _take(list(argv), "--test-dir"), junit)
        max_failures = 1 if "--stop-on-failure" in argv else 0
        return Listing(_tests(self.entries), parallel, max_failures, junit, batch_s, self.self_scheduled), []

    def worker(self, seat: Seat, boss: Boss) -> Worker:
        return CTestWorker(self, seat, boss)

    def finish(self, whole: bool) -> None:
        pass

    def _show(self, argv: list[str]) -> list[Entry]:
        output = bytearray()
        status = self.session.call([*argv, "--show-only=json-v1"], _ENV, output.extend)
        entries = None if status else _parse(output.decode(errors="replace"))
        if entries is None:
            self.session.request.write(bytes(output))
            raise Fault(f"ctest listed no tests ({ending(status)}): check its folder, and the build")
        return entries

    def _number(self, chosen: list[Entry], every: list[Entry]) -> dict[str, Entry]:
        """The chosen tests by a name that no other has. Tests in different folders may share CTest's name."""
        free: dict[str, list[tuple[int, str]]] = {}
        for number, (entry, name) in enumerate(zip(every, distinct(entry.name for entry in every)), 1):
            free.setdefault(entry.identity, []).append((number, name))
        entries = {}
        for entry in chosen:
            if not free.get(entry.identity):
                raise Fault(f"ctest listed the test {entry.name} once, and not again: keep its listing stable")
            number, name = free[entry.identity].pop(0)
            self.numbers[name], entries[name] = number, entry
        return dict(sorted(entries.items(), key=lambda item: self.numbers[item[0]]))


def _take(argv: list[str], *options: str) -> str:
    """Remove options that have a value, and give the last value."""
    value, index = "", 0
    while index < len(argv):
        option, equals, joined = argv[index].partition("=")
        if option not in options:
            index += 1
        elif equals:
            value = joined
            del argv[index]
        else:
            value = "".join(argv[index + 1 : index + 2])
            del argv[index : index + 2]
    return value


def _take_parallel(argv: list[str]) -> int | None:
    level = ""
    for word in list(argv):
        if option := re.fullmatch(r"(?:-j|--parallel)=?(\d*)", word):
            index = argv.index(word)
            del argv[index]
            level = option[1]
            if not level and "".join(argv[index : index + 1]).isdecimal():
                level = argv.pop(index)
    return int(level or 0) or None


def _parse(text: str) -> list[Entry] | None:
    """Scripts that discover tests may print before the JSON."""
    for start in re.finditer(r"^\{", text, re.MULTILINE):
        with contextlib.suppress(ValueError, KeyError):
            entries = []
            for test in json.JSONDecoder().raw_decode(text, start.start())[0]["tests"]:
                properties = {item["name"]: item["value"] for item in test.get("properties", ())}
                identity = f"{test['name']}\0{properties.get('WORKING_DIRECTORY')}\0{test.get('command')}"
                entries.append(Entry(test["name"], identity, properties))
            return entries
    return None


def _tests(entries: dict[str, Entry]) -> list[Test]:
    having: dict[tuple[str, str], list[str]] = {}
    for name, entry in entries.items():
        having.setdefault(("NAME", entry.name), []).append(name)
        for role in ("FIXTURES_SETUP", "FIXTURES_CLEANUP"):
            for fixture in entry.properties.get(role, ()):
                having.setdefault((role, fixture), []).append(name)

    def find(role: str, values: list[str]) -> tuple[str, ...]:
        return tuple(name for value in values for name in having.get((role, value), ()))

    tests = []
    for name, (_, _, properties) in entries.items():
        required = properties.get("FIXTURES_REQUIRED", [])
        fixtures = required + properties.get("FIXTURES_SETUP", []) + properties.get("FIXTURES_CLEANUP", [])
        test = Test(
            name,
            alone=bool(properties.get("RUN_SERIAL")),
            cores=max(1, properties.get("PROCESSORS", 1)),
            locks=frozenset(properties.get("RESOURCE_LOCK", ())),
            after=find("NAME", properties.get("DEPENDS", [])),  # CTest has added the fixtures' order to these
            setups=find("FIXTURES_SETUP", required),
            brings=find("FIXTURES_SETUP", fixtures) + find("FIXTURES_CLEANUP", fixtures),
        )
        tests.append(test)
    return tests


class CTestWorker(Worker):
    """Reads `ctest -V`, which puts a test's number before each line of its output."""

    def __init__(self, source: CTestSource, seat: Seat, boss: Boss) -> None:
        super().__init__(source.session, seat, boss)
        self._source = source
        self._side_by_side = False
        self._batch: dict[int, Test] = {}
        self._unstarted: dict[int, Test] = {}
        self._attempts: dict[int, Attempt] = {}
        self._held: dict[int, Result] = {}  # until it is certain that --repeat does not run the test again
        self._said: list[bytes] = []  # the last of CTest's own lines
        self._partial = b""
        self._rest_of_line: Attempt | None = None
        self._any_failed = False

    def run(self, tests: list[Test]) -> None:
        source = self._source
        self._batch = {source.numbers[test.name]: test for test in tests}
        self._attempts, self._said, self._partial, self._any_failed = {}, [], b"", False
        self._side_by_side = source.self_scheduled and len(tests) > 1 and not any(test.alone for test in tests)
        numbers = self.session.path(f"ctest-{self.seat.number}")
        with open(numbers, "w", encoding="ascii") as file:
            file.write(",".join(map(str, [0, 0, 0, *self._batch])) + "\n")  # CTest drops the last byte
        argv = [*source.argv, *_BY_NUMBER, numbers, "-V", f"-j{self.seat.width if self._side_by_side else 1}"]
        if not source.self_scheduled:
            argv += ["-FA", ".*"]  # the engine runs the fixtures, once
        self.state, self._unstarted = "busy", dict(self._batch)
        env = {**self.environment(tests[0].cores, self._side_by_side), **_ENV}
        self.child = Child(self.session, argv, env, self._read, self._ended)

    def abort(self, attempts: list[Attempt], result: Result) -> None:
        if self.child:
            self.child.kill()
        self.child = None
        self._release()
        self.todo, self._unstarted = list(self._unstarted.values()), {}
        super().abort(attempts, result)

    def _read(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._line(line + b"\n")
            self._rest_of_line = None
        if len(self._partial) > PIECE:
            self._line(self._partial)
            self._partial = b""

    def _line(self, line: bytes) -> None:
        if self._rest_of_line:
            self._rest_of_line.output.write(line)
        elif found := _OUTPUT.match(line):
            self._output(int(found[1]), line[found.end() :])
        elif found := _START.match(line):
            self._start(int(found[1]), line[found.end() :].decode(errors="replace"))
        elif found := _RESULT.match(line):
            self._result(int(found[1]), line[found.end() :].decode(errors="replace"))
        elif line.strip():
            self._said = [*self._said[-40:], line]

    def _running(self, number: int) -> Attempt | None:
        return self.running.get(self._batch[number].name) if number in self._batch else None

    def _output(self, number: int, text: bytes) -> None:
        attempt = self._rest_of_line = self._running(number)
        if attempt and text.startswith(_END_OF_PREAMBLE) and number not in self._attempts:
            self._attempts[number] = attempt
            attempt.output.clear()
        elif attempt:
            attempt.output.write(text)

    def _start(self, number: int, name: str) -> None:
        self._said = []
        test = self._batch.get(number)
        if not test:
            return
        if not name.startswith(self._source.entries[test.name].name):
            self.boss.fault(f"ctest's test {number} was {test.name}, and is now another: keep its listing stable")
        if number in self._held:  # a repeat
            attempt = self.running[test.name] = self._attempts[number]
            attempt.started, attempt.seconds = time.monotonic(), 0.0
        elif self._unstarted.pop(number, None):
            self.begin(test, self._side_by_side)

    def _result(self, number: int, text: str) -> None:
        attempt = self._running(number)
        if not attempt:
            return
        entry, earlier = self._source.entries[attempt.test.name], self._held.get(number)
        verdict = _VERDICT.fullmatch(text.removeprefix(entry.name))
        if not verdict:
            return
        words = verdict[1]
        if words == "Passed":
            flaky = bool(earlier and (earlier.flaky or earlier.state == "failed"))
            result = Result("passed", expects_failure=bool(entry.properties.get("WILL_FAIL")), flaky=flaky)
        elif words.startswith(("Skipped", "Not Run (Disabled)")):
            result = Result("skipped", "disabled" if "Disabled" in words else "")
        elif words.startswith("Timeout"):
            result = Result("failed", "it ran past CTest's limit", "time")
        else:
            result = Result("failed", " ".join(words.split()), "memory" if "Subprocess killed" in words else "")
        if words.startswith(("Not Run", "BAD_COMMAND")) and result.state == "failed":
            result = result._replace(started=False)
            attempt.output.write(b"".join(self._said))
        self._any_failed = self._any_failed or result.state == "failed"
        if self._source.may_repeat:
            attempt.seconds = time.monotonic() - attempt.started
            self._attempts[number], self._held[number] = self.running.pop(attempt.test.name), result
        else:
            self.end(attempt, result)

    def _release(self) -> None:
        held, self._held = self._held, {}
        for number, result in held.items():
            if not self._running(number):
                self.end(self._attempts[number], result)

    def _ended(self, status: int) -> None:
        self.child = None
        self._release()
        if self.running:
            self.abort(list(self.running.values()), Result("failed", f"ctest ended in it: {ending(status)}"))
            return
        self.state, unrun, self._unstarted = "idle", list(self._unstarted.values()), {}
        if self._any_failed and status == _TESTS_FAILED:
            self.boss.give_back(unrun)  # it was told to stop at a failure
        elif status or unrun:
            self.session.request.write(b"".join(self._said))
            self.boss.fault(f"ctest ended without a verdict that explains it: {ending(status)}")
            if len(unrun) == len(self._batch) and any(word.startswith("--preset") for word in self._source.argv):
                self.boss.fault("the preset's `output` must not be `quiet` or `debug`")
