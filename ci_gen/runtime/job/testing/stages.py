"""A step with `tests`, from the listing to the outcome."""

from __future__ import annotations

import contextlib
import time

from ...core.console import count
from ...core.record import Tests
from . import Outcome, Place, Request, Stop
from .choose import Choice, choose, steady
from .engine import Engine
from .history import History
from .ledger import Ledger
from .model import Fault, Listing
from .session import Session, Stopped
from .watch import Watch
from .worker import Source

_STOPPED = {"time": "the step ran out of time", "silence": "the step fell silent", "cancelled": "the job was cancelled"}


def run_stages(place: Place, request: Request) -> Outcome:
    started = time.monotonic()
    stopped: Stop = ""
    unfinished = None
    listing = Listing([])
    with contextlib.closing(Session(place, request)) as session, contextlib.closing(Watch(session)) as watch:
        source, history, ledger = _source(session), History(request.history), Ledger(session)
        engine = Engine(session, source, watch, history, ledger)
        try:
            _check_results(request)
            listing = engine.list_tests()
            if not listing.tests:
                raise Fault("no test was listed")
            listed = [test._replace(steady_name=steady(test.name, place)) for test in listing.tests]
            choice = ledger.choice = choose(listed, request)
            engine.plan(listing._replace(tests=choice.tests))
            session.say(_opening(choice, request, engine.width))
            engine.run()
            if engine.gave_up:
                unfinished = f", as {request.source.kind} was told to stop at {count(listing.max_failures, 'failure')}"
            source.finish(whole=len(ledger.verdicts) == len(listing.tests))
        except Stopped as stop:
            stopped, unfinished = stop.why, f" before {_STOPPED[stop.why]}"
            engine.abandon(_STOPPED[stop.why])
        except Fault as fault:
            ledger.fault(str(fault))
            engine.abandon("the step failed")
        history.save({test.name for test in listing.tests})
        if listing.junit:
            from .junit import write_report

            write_report(listing.junit, request, ledger)
        tests, reasons, seconds = ledger.close(unfinished)
        if ledger.verdicts:
            session.say(_closing(tests, len(ledger.crowded), time.monotonic() - started))
    return Outcome(tests, reasons, stopped, seconds)


def _source(session: Session) -> Source:
    if session.request.source.kind == "pytest":
        from .from_pytest import PytestSource

        return PytestSource(session)
    if session.request.source.kind == "ctest":
        from .from_ctest import CTestSource

        return CTestSource(session)
    from .from_list import ListSource

    return ListSource(session)


def _check_results(request: Request) -> None:
    results, kind = request.results, request.source.kind
    if results and results.junit:
        raise Fault("a step with `tests` reads no JUnit report: remove `junit` from its `results`")
    if results and kind != "list" and (results.passed or results.tap):
        raise Fault(f"{kind} gives the verdicts: keep only `max-skipped` in the step's `results`")


def _opening(choice: Choice, request: Request, width: int) -> str:
    line = f"Running {count(len(choice.own), 'test')}"
    if request.shard and choice.part != "failed":
        line += f" of {len(choice.due):,} (shard {request.shard.number} of {request.shard.total})"
    line += f", up to {width} at once." if width > 1 else "."
    if choice.part == "failed":
        line += f" Only those that failed run, with what they need; {choice.left_out:,} do not."
    elif choice.part == "affected":
        line += f" The change does not reach the other {choice.left_out:,}."
    return f"{line} {choice.note}".rstrip()


def _closing(tests: Tests, crowded: int, seconds: float) -> str:
    others = {
        "failed": tests.failed,
        "known to fail": tests.known,
        "skipped": tests.skipped,
        "flaky": len(tests.flaky),
        "run again alone": crowded,
    }
    parts = [f"{tests.passed:,} passed", *(f"{number:,} {what}" for what, number in others.items() if number)]
    return f"{', '.join(parts)}, in {seconds:.1f} s."
