"""Results as terminal text: a line for each job, what went wrong, and the verdict last."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from ci_gen.report.records import Job, Results
from ci_gen.report.results import words
from ci_gen.report.results.words import clip

STYLES = {"good": "green", "bad": "red", "warn": "yellow", "muted": "dim"}
TESTS_SHOWN, DETAIL_LINES, TAIL_LINES, NAME_WIDTH = 10, 3, 15, 60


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
        tone = words.tone(job.state, job.advisory)
        note = words.test_counts(job.steps) if job.state == "passed" else clip(job.reason)
        yield Text.assemble(
            (f"{words.MARKS[tone]} {words.state(job):{states}}", STYLES[tone]),
            f"  {clip(job.id):{names}}  {words.duration(job.seconds):>7}  ",
            (note, "dim" if job.state == "passed" else ""),
        )
        yield from (Text(f"  ! {remark}", "yellow") for remark in words.remarks(job))
    for job in results.jobs:
        if job.broke:
            yield Text()
            yield from _details(job)
    if results.jobs:
        yield Text()
    if not results.has_plan:
        yield Text(words.NO_PLAN, "dim")
    yield Text(words.headline(results, skip_no_host), f"bold {STYLES[words.overall_tone(results, skip_no_host)]}")


def _details(job: Job) -> Iterator[Text]:
    # Each line starts with a mark, so that Actions takes none for a `::` command.
    yield Text(f"── {clip(job.id)}" + (f" on {clip(job.machine.name)}" if job.machine.name else ""), "bold")
    if not any(step.broke for step in job.steps):
        yield Text(f"  ✗ {clip(job.reason) or job.state}", "red")
    for step in job.steps:
        tone = words.tone(step.state)
        after = f" in {words.duration(step.seconds)}" if step.seconds is not None else ""
        yield Text.assemble(
            (f"  {words.MARKS[tone]} {clip(step.name)}: {step.state}{after}", STYLES[tone]),
            "  ",
            words.clip(step.reason),
        )
        if counts := words.counts(step):
            yield Text(f"    · {'; '.join(counts)}")
        if step.broke:
            yield from (Text(f"    ┃ {line}") for line in words.failing_tests(step, TESTS_SHOWN, DETAIL_LINES))
            yield from (Text.assemble(("    │ ", "dim"), line) for line in words.lines(step.tail)[-TAIL_LINES:])
            for log in (step.log, *(run.log for run in step.sanitizers if run.state != "passed")):
                if log and job.folder:
                    yield Text(f"    log: {clip(str(job.folder / log))}", "dim")
    if job.reproduce:
        yield Text.assemble("  run it again: ", (clip(job.reproduce, words.MAX_COMMAND), "bold"))
