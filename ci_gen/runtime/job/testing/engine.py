"""Hand tests to workers until each has a verdict: first those that share the machine, then those that run alone."""

from __future__ import annotations

import math
import time

from .backlog import Backlog, Guess
from .choose import by_group
from .history import History
from .ledger import Ledger
from .model import Fault, Listing, Result, Test, Usage, globs
from .session import Session
from .watch import Need, Room, Watch
from .worker import Attempt, Seat, Source, Worker

FIRST_GUESS_MB = 1024
FIRST_GUESS_OF_GPU = 0.25
TOO_LARGE_TO_SHARE = 0.9  # of a GPU's memory
RECOVERY = 0.25  # each shortage takes one from the tests that may run at once, and each success gives this back


class Engine:
    def __init__(self, session: Session, source: Source, watch: Watch, history: History, ledger: Ledger) -> None:
        self._session, self._source, self._watch, self._history, self._ledger = session, source, watch, history, ledger
        self._settings = session.request.source
        self.width = self._settings.parallel or watch.limits.cores
        self._throttle = math.inf
        self._workers: list[Worker] = []
        self._claims: dict[Worker, Need] = {}
        self._seats = 0
        self._ending = False
        self._listing = Listing([])
        self._groups: dict[str, list[Test]] = {}
        self._retries: dict[str, Test] = {}  # these wait until all the present workers have ended
        self._guess = Guess(Usage())
        self._backlog = Backlog(self._listing, {}, 1, math.inf, self._guess)

    def list_tests(self) -> Listing:
        listing, self._workers = self._source.list_tests(self._seat(0, alone=self.width == 1), self)
        return listing

    def plan(self, listing: Listing) -> None:
        """`listing` has only the tests that are to run."""
        self._watch.await_gpus()
        past, gpu_mb = self._history.past, min(self._watch.gpu_mb)
        self.width = max(1, min(self.width, listing.parallel or self.width, len(listing.tests)))
        named = globs(self._settings.alone)

        def must_be_alone(test: Test) -> bool:
            known = past.get(test.name)
            learned = known and (known.alone_runs or known.gpu_mb > gpu_mb * TOO_LARGE_TO_SHARE)
            return bool(learned or named.match(test.name))

        tests = [test._replace(alone=True) if must_be_alone(test) else test for test in listing.tests]
        self._listing, self._groups = listing._replace(tests=tests), by_group(tests)
        first_gpu_mb = 0 if gpu_mb == math.inf else gpu_mb * FIRST_GUESS_OF_GPU
        self._guess = Guess(Usage(min(FIRST_GUESS_MB, self._watch.memory_mb / 2), first_gpu_mb))
        for test in tests:
            if test.name in past:
                self._guess.add(past[test.name].seconds, past[test.name].usage)
        share_mb = max(1, gpu_mb / math.ceil(self.width / self._watch.interchangeable_gpus()))
        self._backlog = Backlog(self._listing, past, self.width, share_mb, self._guess)

    def run(self) -> None:
        limit_s = (self._settings.timeout_minutes or math.inf) * 60
        while self._dispatch():
            self._session.wait()
            self._watch.sample(self._workers)
            for worker in self._workers:
                worker.enforce(limit_s)

    def abandon(self, why: str) -> None:
        """The tests that are running fail."""
        self._ending = True
        for worker in self._workers:
            if worker.state != "gone":
                worker.abort(list(worker.running.values()), Result("failed", why))

    @property
    def gave_up(self) -> bool:
        return 0 < self._listing.max_failures <= len(self._ledger.failed)

    @property
    def _halted(self) -> bool:
        """No test starts if the framework's limit on failures is reached, or would be if the retries fail."""
        return 0 < self._listing.max_failures <= len(self._ledger.failed) + len(self._retries)

    # What workers call

    def finished(self, worker: Worker, attempt: Attempt, result: Result) -> None:
        test, ledger = attempt.test, self._ledger
        if test.name in ledger.verdicts or test.name in self._retries:
            return  # it ran again only for the sake of a later test of its group
        shortage = ledger.shortage(attempt, result)
        step = ledger.judge(attempt, result, shortage, self._ending)
        if step == "alone":
            if shortage != "solitude":
                self._throttle = max(1, min(self._throttle, self.width) - 1)
            if test.group:
                worker.todo = [other for other in worker.todo if other.group != test.group]
            self._backlog.add(other._replace(alone=True) for other in self._groups.get(test.group, [test]))
        elif step == "retry" and self._listing.keeps_state:
            # What the first try left in its process could let a test pass that fails in every real run.
            self._retries[test.name] = test._replace(alone=not attempt.shared)
        elif step == "retry":
            self._backlog.add([test], alone=not attempt.shared)
        elif not self._ending:
            self._throttle += RECOVERY
            if result.state != "skipped":
                self._guess.add(attempt.seconds, attempt.usage)
            exact = self._watch.by_process or not attempt.shared
            lacked = ledger.crowded.get(test.name) or shortage
            self._history.learn(test.name, attempt.seconds, attempt.usage, exact, lacked, cured=not shortage)
            self._release(test)

    def give_back(self, tests: list[Test]) -> None:
        self._backlog.add(tests)

    def more(self, worker: Worker) -> list[Test]:
        if self._halted:
            return []
        if worker.seat.alone:
            return [] if self._backlog.shared else self._backlog.take_alone()
        taken = self._backlog.take(worker, self._room(worker.seat.gpu, worker))
        if not taken:
            return []
        tests, self._claims[worker] = taken
        return tests

    def fault(self, reason: str) -> None:
        self._ledger.fault(reason)

    def stillborn(self, worker: Worker, why: str) -> None:
        if worker.seat.alone:
            raise Fault(f"a worker did not start, though it ran alone: {why}")
        self.width = sum(other.state != "gone" for other in self._workers)
        self._session.say(f"A worker did not start ({why}), so there will be no more than {max(1, self.width)}.")

    # Scheduling

    def _release(self, settled: Test) -> None:
        verdicts = self._ledger.verdicts
        for test in self._backlog.release(settled.name):
            broken = [name for name in test.setups if name in verdicts and verdicts[name].result.state == "failed"]
            if broken:
                attempt = Attempt(test, False, self._session.place.scratch)
                result = Result("failed", f"not run: its fixture {broken[0]} failed", started=False)
                self._ledger.judge(attempt, result, "", True)
                attempt.output.close()
                self._release(test)
            else:
                self._backlog.add([test])

    def _dispatch(self) -> bool:
        """Start what can start. False once all is done."""
        while True:
            for worker in self._workers:
                if worker.state != "busy":
                    self._claims.pop(worker, None)
                if worker.state == "gone":
                    self._backlog.leave(worker)
            self._workers = [worker for worker in self._workers if worker.state != "gone"]
            if not self._workers:
                self._queue_retries()
            if not self._step():
                return bool(self._workers)

    def _queue_retries(self) -> None:
        """Each with the whole of its group, on whose earlier tests it may rely."""
        retries, self._retries = self._retries, {}
        tests = {other.name: other for test in retries.values() for other in self._groups.get(test.group, ())}
        self._backlog.add({**tests, **retries}.values())

    def _step(self) -> bool:
        """Make one move, if there is one."""
        backlog, workers = self._backlog, self._workers
        sharing = backlog.shared > 0 and not self._halted
        in_turn = backlog.alone > 0 and not self._halted and not sharing
        for worker in workers:
            wanted = in_turn if worker.seat.alone else sharing
            if not wanted and worker.state in ("idle", "starting"):
                worker.close()
                return True
            if worker.state == "idle" and (tests := self.more(worker)):
                worker.run(tests)
                return True
        if in_turn and not workers:
            workers.append(self._source.worker(self._seat(0, alone=True), self))
            return True
        if not sharing or any(worker.seat.alone for worker in workers):
            return False
        return self._add_worker() or self._unblock()

    def _add_worker(self) -> bool:
        workers = self._workers
        if len(workers) >= self._cores():
            return False
        full = {worker.seat.gpu for worker in workers if worker.state == "idle"}
        gpus = [gpu for gpu in range(self._watch.interchangeable_gpus()) if gpu not in full]
        starting = sum(worker.state == "starting" for worker in workers)
        if not gpus or starting >= self._backlog.shared or not self._worth_starting():
            return False
        gpu = min(gpus, key=lambda gpu: sum(worker.seat.gpu == gpu for worker in workers))
        largest = max((usage.memory_mb for usage in self._watch.held.values()), default=0.0)
        if starting and (starting + 1) * min(largest, self._guess.usage.memory_mb) > self._room(gpu, None).memory_mb:
            return False
        workers.append(self._source.worker(self._seat(gpu, alone=False), self))
        return True

    def _worth_starting(self) -> bool:
        """Not if the others will be done before a new worker is ready. A test that has run for long may run on."""
        ages = [time.monotonic() - attempt.started for worker in self._workers for attempt in worker.running.values()]
        return not ages or self._backlog.shared_seconds() / len(ages) + max(ages) >= self._listing.start_s

    def _unblock(self) -> bool:
        """If no test fits though none runs, idle workers hold the memory, or the next test needs all of it."""
        if any(worker.state != "idle" for worker in self._workers):
            return False
        if len(self._workers) > 1:
            self._throttle = len(self._workers) - 1
            max(self._workers, key=lambda worker: sum(self._watch.held.get(worker, Usage()))).close()
        else:
            self._backlog.set_aside()
        return True

    def _cores(self) -> int:
        return int(min(self.width, self._throttle, self._settings.parallel or self._watch.cores))

    def _room(self, gpu: int, asking: Worker | None) -> Room:
        others = [worker for worker in self._workers if worker is not asking]
        return self._watch.room(gpu, self._claims, others, self._cores())

    def _seat(self, gpu: int, alone: bool) -> Seat:
        self._seats += 1
        return Seat(self._seats - 1, gpu, alone, self.width, max(1, self._watch.cores // max(1, self.width)))
