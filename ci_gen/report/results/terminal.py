"""Results as terminal text: a line for each job, what went wrong, and the verdict last."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from ci_gen.report.records import Job, Results
from ci_gen.report.results import output, tables, words
from ci_gen.report.results.words import clip
from ci_gen.runtime.core.record import StepRecord

STYLES = {"good": "green", "bad": "red", "warn": "yellow", "muted": "dim"}
ROOM = output.Room(tests=10, lines_per_test=20, tail_lines=15)
NAME_WIDTH = 60
SLOWEST = 5


def render(results: Results, skip_no_host: bool = False, plain: bool = False) -> str:
    """The report, coloured if standard output takes colour and `plain` is not set."""
    return to_string(_report(results, skip_no_host), plain)


def to_string(lines: Iterable[Text], plain: bool) -> str:
    console = Console(soft_wrap=True)
    if plain or console.no_color or not console.is_terminal:
        text = "".join(line.plain.rstrip() + "\n" for line in lines)
    else:
        with console.capture() as capture:
            for line in lines:
                console.print(line)
        text = capture.get()
    return text.replace("##[", "##\\[")  # Actions obeys this form of command anywhere in a line


def _report(results: Results, skip_no_host: bool) -> Iterator[Text]:
    names = min(NAME_WIDTH, max((len(clip(job.id)) for job in results.jobs), default=0))
    states = max((len(words.state(job)) for job in results.jobs), default=0)
    for job in results.jobs:
        tone = words.tone(job.state, job.record.advisory)
        yield Text.assemble(
            (f"{words.MARKS[tone]} {words.state(job):{states}}", STYLES[tone]),
            f"  {clip(job.id):{names}}  {words.duration(job.seconds):>7}  ",
            (_note(job), "dim" if job.green else ""),
        )
        yield from (Text(f"  ! {remark}", "yellow") for remark in words.remarks(job))
    slowest = tables.slowest_tests(results, SLOWEST)
    if slowest.rows:
        yield Text()
        yield Text(slowest.title, "bold")
        for time, test, where in slowest.rows:
            yield Text.assemble(f"  {time:>7}  {clip(test)}", (f"  {clip(where)}", "dim"))
    for job in results.jobs:
        if job.broke:
            yield Text()
            yield from _details(job)
    if results.jobs:
        yield Text()
    yield from (Text(f"✗ {clip(fault)}", "red") for fault in results.shard_faults)
    if not results.has_plan:
        yield Text(words.NO_PLAN, "dim")
    yield Text(words.headline(results, skip_no_host), f"bold {STYLES[words.overall_tone(results, skip_no_host)]}")


def _note(job: Job) -> str:
    outcome = words.test_counts(job.record.steps) if job.state == "passed" else clip(job.record.reason)
    return "; ".join(filter(None, [outcome, clip(job.url), words.gpu_use(job)]))


def _details(job: Job) -> Iterator[Text]:
    # Each line starts with a mark, so that Actions takes none for a `::` command.
    record = job.record
    where = f" on {clip(record.machine.name)}" if record.machine.name else ""
    yield Text(f"── {clip(job.id)}{where}", "bold")
    if not any(step.broke for step in record.steps):
        yield Text(f"  ✗ {clip(record.reason) or job.state}", "red")
    for step in record.steps:
        yield from _step(job, step)
    if record.reproduce:
        yield Text.assemble("  run it again: ", (clip(record.reproduce, words.MAX_COMMAND), "bold"))


def _step(job: Job, step: StepRecord) -> Iterator[Text]:
    tone = words.tone(step.state)
    after = f" in {words.duration(step.seconds)}" if step.seconds is not None else ""
    title = f"  {words.MARKS[tone]} {clip(step.name)}: {step.state}{after}"
    yield Text.assemble((title, STYLES[tone]), "  ", clip(step.reason))
    if counts := words.counts(step):
        yield Text(f"    · {'; '.join(counts)}")
    if not step.broke:
        return
    yield from (Text(f"    ┃ {line}") for line in output.failed_tests(step, ROOM))
    yield from (Text.assemble(("    │ ", "dim"), line) for line in output.tail(step, ROOM))
    for log in (step.log, *(run.log for run in step.sanitizers if run.state != "passed")):
        if log and job.folder:
            yield Text(f"    log: {clip(str(job.folder / log))}", "dim")
