"""pytest's tests. Each worker is a pytest that collects once, and then runs what our plug-in is told to."""

from __future__ import annotations

import contextlib
import json
import os
import pkgutil
import time
from hashlib import sha256
from typing import Any

from ...core.console import count
from .ledger import SPOILT, shortage_in
from .model import Fault, Listing, Result, Test, Usage
from .session import PIPE_BYTES, Child, Env, Session, ending, was_killed
from .worker import Attempt, Boss, Seat, Spool, Worker

PLUGIN = "ci_gen_worker"
START_GRACE_S = 5.0  # beyond twice the time that the first worker took to start


class PytestSource:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.argv: list[str] = []
        self.summaries: set[bytes] = set()
        self._run_id = os.urandom(16).hex()
        self.max_failures = 0
        self.start_s = 0.0
        self._measures_coverage = False

    def list_tests(self, seat: Seat, boss: Boss) -> tuple[Listing, list[Worker]]:
        for folder in ("plugin", "tmp", "coverage"):
            os.mkdir(self.session.path(folder))
        with open(self.session.path(f"plugin/{PLUGIN}.py"), "wb") as file:
            file.write(pkgutil.get_data(__package__, "plugin.py.in") or b"")
        self.argv = self.session.command("pytest", fallback="python3 -m pytest")
        started = time.monotonic()
        worker = PytestWorker(self, seat, boss, "list")
        while worker.state == "starting":
            self.session.wait()
        if worker.uncollected and worker.state == "gone":
            first, *others = worker.uncollected
            more = f" (and {count(len(others), 'other file')})" if others else ""
            raise Fault(f"pytest could not collect {first}{more}")
        if worker.state == "gone":
            raise Fault(f"pytest did not collect the tests: {worker.how_it_ended}")
        with open(self.session.path("listing"), "rb") as listing:
            found = json.load(listing)
        self._measures_coverage, self.max_failures = found["coverage"], found["max_failures"]
        tests = [Test(name, file, group) for name, file, group, _ in found["tests"]]
        self.start_s = time.monotonic() - started
        options = found["parallel"], self.max_failures, found["junit"]
        return Listing(tests, *options, start_s=self.start_s, keeps_state=True), [worker]

    def worker(self, seat: Seat, boss: Boss) -> Worker:
        return PytestWorker(self, seat, boss, "run")

    def finish(self, whole: bool) -> None:
        """pytest-cov reports once, on what all the workers measured."""
        if self._measures_coverage:
            argv, env = self.command({"role": "report", "whole": whole, "number": "report", "width": 1, "alone": True})
            status = self.session.call(argv, env, self.session.request.write)
            if status:
                raise Fault(f"pytest-cov failed: {ending(status)}")

    def command(self, settings: dict[str, object]) -> tuple[list[str], Env]:
        place = self.session.place
        path = place.env.get("PYTHONPATH")
        settings = {**settings, "folder": place.scratch, "run": self._run_id, "path": path}
        # Sets must have one order in all the workers, and in all the shards, since tests are made from them.
        seed = 1 if self.session.request.shard else int(self._run_id[:7], 16) + 1
        env = {
            "CI_GEN_WORKER": json.dumps(settings),
            "PYTHONPATH": os.pathsep.join(filter(None, [self.session.path("plugin"), path])),
            "PYTHONHASHSEED": place.env.get("PYTHONHASHSEED") or str(seed),
        }
        program = 1 if os.path.basename(self.argv[0]) == "pytest" else 3
        return [*self.argv[:program], "-p", PLUGIN, *self.argv[program:]], env


class PytestWorker(Worker):
    """Orders and events are lines of JSON in two named pipes, which reach into a container too."""

    def __init__(self, source: PytestSource, seat: Seat, boss: Boss, role: str) -> None:
        super().__init__(source.session, seat, boss)
        self.state, self.how_it_ended = "starting", ""
        self.uncollected: list[str] = []  # each file with its error
        self._source, self._lists = source, role == "list"
        self._ready = self._spoilt = False
        self._next: Test | None = None  # it has been told to run this after the present test
        self._closing_since = 0.0
        self._partial = b""
        self._own = Spool(self.session.place.scratch)  # what it prints outside the tests
        self._orders, self._events = self._pipe("orders"), self._pipe("events")
        self.session.listen(self._events, self._read_events)
        argv, env = source.command({"role": role, "number": seat.number, "width": seat.width, "alone": seat.alone})
        self.child = Child(self.session, argv, {**self.environment(), **env}, self._output, self._ended)

    def run(self, tests: list[Test]) -> None:
        self.state, self.todo = "busy", tests[1:]
        self.begin(tests[0])
        self._order({"run": tests[0].name})

    def close(self) -> None:
        self.state, self._closing_since = "closing", time.monotonic()
        self._order({"quit": True})

    def enforce(self, limit_s: float) -> None:
        super().enforce(limit_s)
        if self.state != "closing":
            return
        waited_s = time.monotonic() - self._closing_since
        if self._ready and waited_s > limit_s:
            self.abort([], Result("failed"))
            self.boss.fault(f"pytest had not exited {limit_s / 60:g} minutes after its last test")
        elif not self._ready and waited_s > 2 * self._source.start_s + START_GRACE_S:
            self.abort([], Result("failed"))
            self.session.say(
                "A worker never finished starting, and was ended; it had no test. "
                "If two pytests cannot run at once here, as with a fixed port, set `parallel: 1`."
            )

    def abort(self, attempts: list[Attempt], result: Result) -> None:
        self._return_next()
        super().abort(attempts, result)
        self._show_own()
        self._hang_up()

    def _pipe(self, name: str) -> int:
        path = self.session.path(f"{name}-{self.seat.number}")
        os.mkfifo(path)
        os.chmod(path, 0o666)  # a container may have another user; the scratch folder guards it
        return os.open(path, os.O_RDWR)

    def _hang_up(self) -> None:
        if self._orders >= 0:
            os.close(self._orders)
            self.session.drop(self._events)
            self._own.close()
        self._orders = -1

    def _order(self, order: dict[str, object]) -> None:
        os.write(self._orders, json.dumps(order).encode() + b"\n")

    def _output(self, data: bytes) -> None:
        if self._lists and self.state == "starting":
            self.session.request.write(data)
        else:
            next((attempt.output for attempt in self.running.values()), self._own).write(data)

    def _read_events(self) -> None:
        with contextlib.suppress(BlockingIOError):
            *lines, self._partial = (self._partial + os.read(self._events, PIPE_BYTES)).split(b"\n")
            for line in lines:
                self._event(json.loads(line))

    def _event(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind != "ask" and self.child:
            self.child.read()  # what it printed before this
        if kind == "ready":
            self._ready, self._closing_since = True, time.monotonic()
            self._own.clear()
            if self.state == "starting":
                self.state = "idle"
        elif kind == "uncollected":
            self.uncollected.append(event["error"])
        elif kind == "text":
            self._output(event["text"].encode(errors="backslashreplace"))
        elif kind == "ask":
            self._answer(event["failed"], event["evidence"])
        elif kind == "done":
            self._done(event)

    def _answer(self, failed: bool, evidence: str) -> None:
        """pytest must know the next test before it tears one down, to keep the fixtures that they share."""
        self._spoilt = _spoils(evidence)
        undecided = failed and self._source.max_failures  # under -x there may be no next test
        if not self._spoilt and not self.todo and not undecided:
            self.todo = self.boss.more(self)
        if self.todo and not self._spoilt:
            self._next = self.todo.pop(0)
        self._order({"run": self._next.name if self._next else None})

    def _done(self, event: dict[str, Any]) -> None:
        (attempt,) = self.running.values()
        attempt.usage = attempt.usage.peak(Usage(gpu_mb=event["gpu_mb"]))
        self.end(attempt, Result(**event["result"]))
        if self._next:
            self.begin(self._next)
            self._next = None
        elif self._spoilt or _spoils(event["result"]["evidence"]):
            self.boss.give_back(self.todo)
            self.todo = []
            self.close()
        elif self.todo:
            self.run(self.todo)
        else:
            self.state = "idle"

    def _return_next(self) -> None:
        if self._next:
            self.todo, self._next = [self._next, *self.todo], None

    def _ended(self, status: int) -> None:
        self._read_events()
        self.how_it_ended = "no test was collected" if status == 5 else ending(status)
        if self.running:
            result = Result("failed", f"pytest ended in it: {ending(status)}", "memory" if was_killed(status) else "")
            self.abort(list(self.running.values()), result)
            return
        expected = self.state == "closing"
        self.state, self.child = "gone", None
        self._show_own()
        self._hang_up()
        if not self._ready and not self._lists:
            self.boss.stillborn(self, ending(status))
        elif was_killed(status) and not self.seat.alone and not expected:
            self.session.say("A worker was killed between two tests, perhaps for lack of memory.")
        elif self._ready and (status or not expected):
            self.boss.fault(f"pytest failed outside its tests: {self.how_it_ended}")

    def _show_own(self) -> None:
        """Such as the summary of warnings, unless another worker's was the same."""
        digest = sha256()
        for piece in self._own.pieces():
            digest.update(piece)
        if digest.digest() not in self._source.summaries and self._own.ends():
            self._source.summaries.add(digest.digest())
            for piece in self._own.pieces():
                self.session.request.write(piece)


def _spoils(evidence: str) -> bool:
    """Whether the process may now hold memory, or have a GPU context, that would fail its next tests."""
    return bool(evidence and (shortage_in(evidence) or SPOILT.search(evidence)))
