"""A replay as JSON, and the same as text or Markdown."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

from ci_gen.adopt.replay.compare import CAUSES, dropped
from ci_gen.adopt.replay.history import History
from ci_gen.adopt.replay.tally import Cost, Replay
from ci_gen.report.results.words import clip, duration
from ci_gen.runtime.core.cells import BUILD
from ci_gen.runtime.core.console import count, markdown, printable, some
from ci_gen.spec.model import Data

ROWS_SHOWN = 12
_RUNS = {"pull_request": "pull requests", "draft": "drafts", "push": "pushes after merges"}


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]  # the first is the head
    numbers: bool = True  # whether all columns but the first hold figures


def describe(history: History, new: Replay, old: Replay | None) -> Data:
    notes = [*history.notes, *new.notes]
    result = {"source": history.source, "unit": history.noun, **_side(history, new), "against": None, "notes": notes}
    if old:
        notes += [f"{old.policy.name}: {note}" for note in old.notes if note not in notes]
        less = [
            {"name": change.name, "title": change.title, "jobs": [{"id": d.job.id, "cause": d.cause} for d in jobs]}
            for change, jobs in zip(history.changes, dropped(new, old), strict=True)
            if jobs
        ]
        before, after = old.total.seconds, new.total.seconds
        seconds = None if before is None or after is None else before - after
        result |= {"against": _side(history, old), "runs_less": less}
        result["saved"] = asdict(Cost(old.total.jobs - new.total.jobs, seconds))
    return result


def _side(history: History, side: Replay) -> Data:
    groups = {"hosts": side.hosts, "components": side.components, "runs": side.runs, "full_run": side.full_run}
    changes = [
        {
            **{key: getattr(change, key) for key in ("name", "pr", "commit", "title")},
            **asdict(cost),
            "components": list(plan.reasons),
            "suites": Counter(job.suite.id + (BUILD if job.stage.builds else "") for job in plan.jobs),
            "everything": plan.everything,
            "unclaimed": plan.unclaimed,
        }
        for change, plan, cost in zip(history.changes, side.plans, side.costs, strict=True)
    ]
    costs = {key: {name: asdict(cost) for name, cost in group.items()} for key, group in groups.items()}
    spared = {"reused": asdict(side.reused), "held": asdict(side.held)}
    tests = {step: {"due": share.due, "total": share.total} for step, share in side.tests.items()}
    return {"specs": side.policy.name, **asdict(side.total), **costs, **spared, "tests": tests, "changes": changes}


def render(result: Data, form: str) -> str:
    escape, table = (markdown, _markdown_table) if form == "markdown" else (printable, _text_table)
    return "\n\n".join(
        escape(block) if isinstance(block, str) else table([[*map(escape, row)] for row in block.rows], block.numbers)
        for block in _blocks(result)
    )


def _text_table(rows: list[list[str]], numbers: bool) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'>' if numbers and at else '<'}{width}" for at, width in enumerate(widths)]
    return "\n".join("  " + "  ".join(map(format, row, formats)).rstrip() for row in rows)


def _markdown_table(rows: list[list[str]], numbers: bool) -> str:
    rule = ["--:" if numbers and at else "---" for at in range(len(rows[0]))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def _blocks(result: Data) -> Iterator[str | Table]:
    old, unit, changes = result["against"], result["unit"], result["changes"]
    yield f"{count(len(changes), unit)} from {result['source']}: {_words(result)}."
    if old:
        ratios = ((word, _ratio(old[key], result[key])) for word, key in (("jobs", "jobs"), ("time", "seconds")))
        yield f"Before, with {old['specs']}: {_words(old)}." + "".join(f" {w.title()}: {r}." for w, r in ratios if r)
    if len(result["runs"]) > 1:
        yield "; ".join(f"{_RUNS[kind]}: {_words(cost)}" for kind, cost in result["runs"].items()).capitalize() + "."
    if spared := [f"{key}: {_words(result[key])}" for key in ("reused", "held") if result[key]["jobs"]]:
        yield f"Not run, as {'; '.join(spared)}."
    for step, share in result["tests"].items():
        if share["total"]:
            fewer = f", {share['total'] / share['due']:.2f}x fewer" if share["due"] else ""
            yield f"{step}: pull requests run {share['due']:,} of {share['total']:,} tests or test files{fewer}."
    for title, key in (("host", "hosts"), ("component", "components")):
        # Components that go by other names on the other side cannot be set side by side.
        comparable = old and (key == "hosts" or old[key].keys() & result[key].keys())
        if result[key] or comparable:
            yield _costs(title, result[key], old[key] if comparable else None)
    if idle := [change["name"] for change in changes if not change["jobs"]]:
        yield f"No job for {count(len(idle), unit)}: {some(idle, 6)}."
    if forced := [change for change in changes if change["everything"]]:
        last = forced[-1]
        yield f"Everything runs for {count(len(forced), unit)}, as for {last['name']}: {last['everything']}."
    costs = result["full_run"].values()
    times = [cost["seconds"] for cost in costs]
    full = {"jobs": sum(cost["jobs"] for cost in costs), "seconds": None if None in times else sum(times)}
    if full["jobs"]:
        yield f"Not counted: each scheduled run would be {_words(full)}."
    if old:
        yield from _less(result["runs_less"], unit)
    yield from result["notes"]


def _less(changes: list[Data], unit: str) -> Iterator[str | Table]:
    if not changes:
        yield f"No {unit} would run less."
        return
    jobs = Counter(job["cause"] for change in changes for job in change["jobs"])
    causes = [{job["cause"] for job in change["jobs"]} for change in changes]
    yield f"{count(len(changes), unit)} would run less:"
    rows = [[CAUSES[c], f"{jobs[c]:,}", f"{sum(c in own for own in causes):,}"] for c in CAUSES if jobs[c]]
    yield Table([["why", "jobs", f"{unit}s"], *rows])
    rows = []
    for cause, words in CAUSES.items():
        for change in reversed(changes):
            if suites := Counter(job["id"].partition(":")[0] for job in change["jobs"] if job["cause"] == cause):
                rows.append([change["name"], words, clip(some([f"{s} ({n})" for s, n in suites.items()], 1), 100)])
    yield Table([[unit, "why", "no longer run"], *rows[:ROWS_SHOWN]], numbers=False)
    if rows[ROWS_SHOWN:]:
        yield f"... and {len(rows) - ROWS_SHOWN:,} more; --format json lists every job."


def _costs(title: str, new: Data, old: Data | None) -> Table:
    timed = any(cost["seconds"] is not None for cost in (*new.values(), *(old or {}).values()))
    columns: list[tuple[str, str, Callable[[float], str]]] = [("jobs", "jobs", "{:,}".format)]
    if timed:
        columns.append(("time", "seconds", lambda seconds: duration(seconds) or "?"))
    rows = [[title, *(word for head, _, _ in columns for word in ([head] if old is None else [head, "before", ""]))]]
    for name in new | (old or {}):
        row = [name]
        for _, key, words in columns:
            after, before = (side[name][key] if name in side else 0 for side in (new, old or {}))
            # A component on one side only may just have been renamed, so it gets no ratio.
            ratio = _ratio(before, after) if name in new or title == "host" else ""
            row += [words(after)] if old is None else [words(after), words(before), ratio]
        rows.append(row)
    return Table(rows)


def _words(cost: Data) -> str:
    return count(cost["jobs"], "job") + (f" and {duration(cost['seconds'])} of runner time" if cost["seconds"] else "")


def _ratio(before: float | None, after: float | None) -> str:
    if not before or after is None:
        return ""
    return "the same" if abs(after - before) < 1e-6 else f"{after / before - 1:+.1%}"
