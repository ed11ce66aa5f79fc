"""Results as JUnit XML: a test suite for each job, a test case for each step and each failed or flaky test."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ci_gen.report.records import Job, Results
from ci_gen.report.results import usage, words
from ci_gen.report.results.words import clip

MAX_LINE = 4000  # a test's whole output may be one line


def render(results: Results, skip_no_host: bool = False) -> str:
    """The file holds a failure or an error exactly when the run did not pass."""
    root = Element("testsuites", name="ci-gen")
    for job in results.jobs:
        suite = SubElement(root, "testsuite", name=clip(job.id), time=f"{job.seconds or 0:.3f}")
        if job.record.machine.name:
            suite.set("hostname", clip(job.record.machine.name))
        if properties := [Element("property", name=name, value=value) for name, value in _properties(job)]:
            SubElement(suite, "properties").extend(properties)
        suite.extend(list(_cases(job, job.blocks(skip_no_host))))
        if remarks := "\n".join(words.remarks(job)):
            SubElement(suite, "system-out").text = remarks
        _tally(suite)
    if results.shard_faults:
        suite = SubElement(root, "testsuite", name="shards", time="0.000")
        for fault in map(clip, results.shard_faults):
            case = SubElement(suite, "testcase", classname="shards", name=fault, time="0.000")
            SubElement(case, "error", message=fault)
        _tally(suite)
    _tally(root)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode")


def _properties(job: Job) -> Iterator[tuple[str, str]]:
    if job.url:
        yield "reused_from", clip(job.url)
    if job.record.gpu_use:
        for name, value in job.record.gpu_use._asdict().items():
            yield f"gpu_{name}", str(value)
    for number, test in enumerate(usage.slowest_tests([job]), 1):
        yield f"slowest_{number}", f"{words.duration(test.seconds)} {clip(test.name)}"


def _tally(parent: Element) -> None:
    for key, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        parent.set(key, str(sum(1 for _ in parent.iter(tag))))


def _tag(state: str, blocks: bool) -> str:
    if state == "skipped" or not blocks:
        return "skipped"
    return "failure" if state == "failed" else "error"


def _cases(job: Job, blocks: bool) -> Iterator[Element]:
    def case(name: str, state: str, message: str, text: str = "", seconds: float | None = None) -> Element:
        element = Element("testcase", classname=clip(job.id), name=clip(name), time=f"{seconds or 0:.3f}")
        if state != "passed":
            problem = SubElement(element, _tag(state, blocks), message=clip(message or state))
            problem.text = "\n".join(words.lines(text, MAX_LINE))
        return element

    for step in job.record.steps:
        state = "skipped" if step.state == "not-run" else step.state
        yield case(step.name, state, "; ".join(words.findings(step)) or step.state, step.tail, step.seconds)
        if step.tests:
            for failure in step.tests.failures:
                yield case(f"{step.name}: {failure.name}", "failed", failure.name, failure.detail)
            for name in step.tests.flaky:
                flaky = case(f"{step.name}: {name}", "passed", "")
                SubElement(
                    flaky, "flakyFailure", type="flaky", message="it passed on a retry"
                )  # as Maven Surefire does
                yield flaky
    if not job.record.steps or (job.state != "passed" and not any(step.broke for step in job.record.steps)):
        yield case("job", job.state, f"{words.state(job)}: {job.record.reason}")
