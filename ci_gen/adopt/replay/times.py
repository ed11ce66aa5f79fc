"""How long a job holds its runner, from job records and from stated step times."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean

from ci_gen.report import records
from ci_gen.runtime.core.cells import flatten, job_id, meets
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.select.plan import Job
from ci_gen.spec import document, schema
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Conditions
from ci_gen.spec.validate import validate

BUILD = "build"  # the step that moves when a suite is split and its own steps are not known
OVERHEAD, SEND, RECEIVE = "overhead", "send", "receive"  # outside the steps: in every job, and in each half of a split
_HALF = "-build"

_ENTRY = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "step": schema.TEXT,
        "seconds": {"type": "number", "minimum": 0, "maximum": schema.MAX_MINUTES * 60},
        "suite": schema.TEXTS,
        "when": {"type": "object", "additionalProperties": schema.TEXTS},
    },
}
_FILE = {"type": "object", "additionalProperties": False, "properties": {"times": {"type": "array", "items": _ENTRY}}}


@dataclass(frozen=True)
class Stated:
    step: str
    seconds: float
    suites: tuple[str, ...]  # globs
    when: Conditions


class Times:
    """What is stated wins over what was recorded, and a later statement over an earlier one."""

    def __init__(self, stated: list[Stated], recorded: Iterable[records.Job]) -> None:
        self._stated = stated
        self._samples: dict[str, list[tuple[dict[str, str], str, float]]] = defaultdict(list)  # by suite
        for suite, cell, step, seconds in _samples(list(recorded)):
            self._samples[suite].append((cell, step, seconds))
        self.free_hand_over = False  # whether a split job was priced with no time to send or receive

    def of_step(self, job: Job, step: str) -> float:
        """The part of a job's seconds that one of its steps takes."""
        return self._steps(job, job.suite.id)[1].get(step, 0)

    def of(self, job: Job, own: list[str]) -> float | str:
        """The seconds of a job with these steps, or what is missing to tell."""
        name = job.suite.id
        steps, everywhere = self._steps(job, name)
        half = SEND if job.stage.builds else RECEIVE if job.suite.stages[0].builds else None
        self.free_hand_over |= half is not None and half not in everywhere
        around = sum(everywhere.get(part or "", 0) for part in (OVERHEAD, half))
        steps = {step: seconds for step, seconds in steps.items() if step not in (OVERHEAD, SEND, RECEIVE)}
        if any(step in everywhere for step in own):
            missing = [step for step in own if step not in everywhere]
            return f"the step '{missing[0]}' of {name}" if missing else around + sum(everywhere[s] for s in set(own))
        if not steps or (half and BUILD not in steps):
            return f"the step '{BUILD}' of {name}" if steps else job_id(name, job.cell)
        return around + sum(seconds for step, seconds in steps.items() if not half or (step == BUILD) == (half == SEND))

    def _steps(self, job: Job, suite: str) -> tuple[dict[str, float], dict[str, float]]:
        """Seconds by step: in the job's cell; and the same, filled up from the suite's other cells."""
        cell, samples = flatten(job.cell).items(), self._samples.get(suite, [])
        stated = {
            entry.step: entry.seconds
            for entry in self._stated
            if meets(job.cell, entry.when) and any(fnmatchcase(suite, glob) for glob in entry.suites)
        }
        here = _means((step, seconds) for values, step, seconds in samples if values.items() <= cell) | stated
        return here, _means((step, seconds) for _, step, seconds in samples) | here


def read(files: list[Path], folders: list[Path]) -> Times:
    recorded = []
    for folder in folders:
        jobs = [job for latest in records.load(folder).jobs for job in (latest, *latest.earlier)]
        passed = [job for job in jobs if job.state == "passed" and job.seconds is not None and not job.partial]
        if not passed:
            raise UserError(
                f"{folder} holds no record of a job that passed with all its tests, and only those are timed in full"
            )
        recorded += passed
    return Times([entry for file in files for entry in _stated(file)], recorded)


def _stated(file: Path) -> list[Stated]:
    problems, entries = Problems(), []
    content = validate(document.read(file, str(file)), _FILE, problems)
    problems.check()
    for entry in listed(content.get("times")):
        spec = given(entry)
        if not spec.keys() >= {"step", "seconds"}:
            problems.add(entry.at, "a time needs a `step` and its `seconds`", "write {step: build, seconds: 30}")
            continue
        when = {axis: listed(values) for axis, values in given(spec.get("when")).items()}
        entries.append(Stated(spec["step"], typed(spec["seconds"]), tuple(listed(spec.get("suite", "*"))), (when,)))
    problems.check()
    if not entries:
        raise UserError(f"{file} states no time; write `times: [{{step: build, seconds: 30}}]`")
    return entries


def _samples(jobs: list[records.Job]) -> Iterator[tuple[str, dict[str, str], str, float]]:
    """Suite, cell, step and seconds. The halves of a split suite count as one, so that either layout can be priced."""
    awaited = {(job.id.partition(":")[0] + _HALF, need.partition(":")[0]) for job in jobs for need in job.record.needs}
    builders = {half for half, need in awaited if half == need}
    for job in jobs:
        suite, steps = job.id.partition(":")[0], defaultdict[str, float](float)
        for step in job.record.steps:
            if step.seconds is not None:
                steps[step.name] += step.seconds
        if suite in builders:
            rest = SEND
        elif suite + _HALF in builders:
            rest = RECEIVE
        else:
            rest = OVERHEAD
        steps[rest] += max(0, (job.seconds or 0) - sum(steps.values()))
        whole = suite.removesuffix(_HALF) if suite in builders else suite
        yield from ((whole, job.cell, name, seconds) for name, seconds in steps.items())


def _means(samples: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups = defaultdict(list)
    for step, seconds in samples:
        groups[step].append(seconds)
    return {step: fmean(values) for step, values in groups.items()}
