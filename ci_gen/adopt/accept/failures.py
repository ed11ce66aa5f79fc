"""The entries of `known-failures` that a run's records call for."""

from dataclasses import dataclass, field

from ci_gen.report.records import Job, Results
from ci_gen.runtime.core.cells import BUILD
from ci_gen.runtime.core.console import count, some
from ci_gen.runtime.core.record import StepRecord, Tests
from ci_gen.runtime.job.verdicts.tally import MAX_NAME, NOT_STARTED, Tally, failure_reason
from ci_gen.spec.model import Project, Suite

MASK = "***"


@dataclass(frozen=True)
class Failures:
    entries: dict[str, list[str]] = field(default_factory=dict)  # by suite, those that it lacks
    remaining: list[str] = field(default_factory=list)  # what will fail even so


def collect(project: Project, results: Results) -> Failures:
    suites, found = {suite.id: suite for suite in project.suites}, Failures()
    for job in results.jobs:
        if not job.broke and job.state != "unreadable":
            continue
        name = job.id.partition(":")[0]
        suite = suites.get(name) or suites.get(name.removesuffix(BUILD))
        broken = [step for step in job.record.steps if step.broke]
        if not suite:
            found.remaining.append(f"{job.id}: the specs have no such suite")
        elif not broken:
            found.remaining.append(f"{job.id}: {job.record.reason}")
        else:
            for step in broken:
                _collect_step(suite, job, step, found)
    return found


def _collect_step(suite: Suite, job: Job, step: StepRecord, found: Failures) -> None:
    tests, where = step.tests or Tests(), f"{job.id}, step '{step.name}'"
    not_started = set(tests.not_started)
    names = [name for name in _whole_names(tests) if name not in not_started]
    hosts = [stage.environment for stage in suite.stages if stage.host.name == job.record.host]
    known = Tally((hosts[0] if hosts else suite.environment).known_failures, hide=str)
    # There is no way to escape a wildcard, and `?` matches less than `*` does.
    if new := [name.replace("*", "?") for name in names if not known.is_known(name)]:
        found.entries[suite.id] = list(dict.fromkeys([*found.entries.get(suite.id, ()), *new]))
    own = next((other for other in suite.steps if other.name == step.name), None)
    if not tests.failed or step.state != "failed":
        found.remaining.append(f"{where}: {step.reason}")
    elif not_started:
        found.remaining.append(f"{where}: {NOT_STARTED}: {some(list(tests.not_started))}")
    elif len(names) < tests.failed:
        found.remaining.append(
            f"{where}: the record lacks the whole names of {count(tests.failed - len(names), 'test')}"
        )
    elif step.exit and own and not own.tests and own.results and own.results.failure_status != step.exit:
        remedy = f"if that only means that tests failed, add `failure-status: {step.exit}` to its `results`"
        found.remaining.append(f"{where}: exit status {step.exit}; {remedy}")
    elif own and own.tests and step.reason != failure_reason(tests.failed, tests.failures):
        found.remaining.append(f"{where}: {step.reason}")


def _whole_names(tests: Tests) -> list[str]:
    """Not those that were cut short or hold a secret, since they would match no test."""
    names = tests.failed_names or [failure.name for failure in tests.failures if len(failure.name) < MAX_NAME]
    return [name for name in names if name and name.isprintable() and MASK not in name]
