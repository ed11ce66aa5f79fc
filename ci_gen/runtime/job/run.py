"""Run one job, or those of its steps that lie between two actions. The same in Actions, by hand and on a cluster."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from typing import TYPE_CHECKING, NamedTuple

from ..core import actions
from ..core import record as records
from ..core.cells import job_folder
from ..core.console import UserError
from ..core.record import Cache, Record, StepRecord
from ..core.saved_plan import Brief
from . import artifacts, carried, progress, workflow
from .carried import Carried
from .definition import Job, Step, TestSource
from .globs import beneath
from .host import Machine, Stop
from .masks import Masks
from .output import Output
from .process import Supervisor
from .record import JOB_STATES, KILLED, with_step
from .shell import Shell, Variables, step_variables
from .step import StepRun, log_name

if TYPE_CHECKING:
    from .benchmark import Reference
    from .narrowing import Narrowing

CLEAN_UP_S = 60  # what an `always` step gets when the job's time is up
PAUSED = "its later steps did not run"


class Site(NamedTuple):
    """Where a job runs, and what it is told."""

    root: str
    home: str  # the folder of the manifest and the scripts
    results: str
    handover: str | None  # where the two halves of a split job meet; without it, they run in one tree
    brief: Brief

    def folder(self, job: Job) -> str:
        return os.path.join(self.results, job_folder(job.id))


def archive_path(handover: str, job: Job) -> str:
    return os.path.join(handover, job_folder(job.builder_id) + ".tar")


class JobRun:
    def __init__(self, site: Site, job: Job, supervisor: Supervisor, earlier: Carried) -> None:
        self.site, self.job, self.definition = site, job, job.definition
        self._scratch = tempfile.TemporaryDirectory(prefix="ci-job-")
        self.scratch = os.path.realpath(self._scratch.name)
        self.shell = Shell(supervisor, job.definition, self.scratch, site.root, job.cell, self._variables(), earlier)
        self.shell.install(site.home)
        self.masks = self._masks()
        self.deadline = time.monotonic() + job.definition.timeout_minutes * 60
        self._narrowing: Narrowing | None = None
        self._runs: dict[int, StepRun] = {}  # by position

    def close(self) -> None:
        with contextlib.suppress(OSError):  # root's files, say, which are no reason to fail the job
            self._scratch.cleanup()

    def _variables(self) -> Variables:
        definition, brief = self.definition, self.site.brief
        env = {
            "CI_COMPONENT": definition.suite.partition("/")[0],
            "CI_SUITE": definition.id.rpartition("/")[2],
            "CI_HOST": definition.host.name,
            **carried.new_files(self.scratch),
        }
        if not actions.in_actions():  # left empty, they would turn `rm -rf "$RUNNER_TEMP"/*` on the whole machine
            env.update(GITHUB_WORKSPACE=self.site.root, RUNNER_TEMP=tempfile.mkdtemp(dir=self.scratch))
        if self._knows_the_change():
            env["CI_CHANGED_FILES"] = os.path.join(self.scratch, "changed-files")
            with open(env["CI_CHANGED_FILES"], "w", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(f"{path}\n" for path in brief.changed or ())
            if brief.base:
                env["CI_BASE"] = brief.base
        if definition.ccache is not None:
            from . import ccache

            env.update(ccache.environment(definition.ccache, self.site.root, self.scratch, definition.default_branch))
        return env

    def _masks(self) -> Masks:
        masks = Masks()
        for secret in self.shell.carried.secrets:
            masks.add(secret, shortest=1)
        secret_names = {*self.definition.secrets, "GITHUB_TOKEN"}
        for step in self.definition.steps:
            for name, value in step_variables(step).items():
                if value and (name in secret_names or carried.looks_secret(name)):
                    masks.add(value)
        for name, value in os.environ.items():
            if name in secret_names or name.startswith("CI_MASK_"):
                masks.add(value)
        return masks

    def check(self) -> None:
        """Raise Stop unless this machine has what every job of the suite needs."""
        steps = [step for step in self.definition.steps if not step.action and not step.when]
        Machine(self.definition, steps, self.masks).check(self.shell, self.deadline)

    def run(self, record: Record, positions: range, last: bool) -> Record:
        """Run these steps, and save the record. Unless they are the `last`, a job that has not failed is `paused`."""
        self.deadline -= time.time() - (record.started or 0) - self.shell.carried.waited_s
        self.record = record.ending("passed", "", "") if record.cause in ("running", "paused") else record
        steps = dict(enumerate(self.definition.steps, 1))
        due = {position: steps[position] for position in positions if steps[position].runs_in(self.job.cell)}
        machine = Machine(self.definition, [s for s in steps.values() if s.runs_in(self.job.cell)], self.masks)
        self._save_running()
        try:
            if not actions.in_actions() and (missed := workflow.missed(self.job)):
                raise Stop("no-host", "host", missed)
            if positions:
                machine.check(self.shell, self.deadline)
                self._receive_build(first=not any(step.log for step in record.steps))
                self._run_steps(due, machine)
        except Stop as stop:
            self.record = self.record.ending(stop.state, stop.cause, stop.reason)
        except (UserError, OSError) as error:
            self.record = self.record.ending("failed", "error", self.masks.hide_text(str(error)))
        finally:
            self.record = self.record._replace(gpu_use=machine.release(self.shell) or record.gpu_use)
            self.shell.supervisor.end_all()
        for position, run in self._runs.items():
            self._note_step(position, run.close())
        self._conclude(last)
        records.save(self.site.folder(self.job), self.record)
        return self.record

    def left_for_later(self) -> Carried:
        return self.shell.carried._replace(secrets=tuple(self.masks.secrets))

    def _save_running(self) -> None:
        records.save(self.site.folder(self.job), self.record.ending("cancelled", "running", KILLED))

    def _receive_build(self, first: bool) -> None:
        if not (first and self.definition.handover):
            return
        path = self._handover_path()
        if self.definition.builds:
            if os.path.exists(path):
                os.unlink(path)  # an earlier build must not stand in for this one
            return
        if not os.path.exists(path):
            raise Stop("not-run", "prerequisite", f"{self.job.builder_id} handed over no build; see that job")
        if self.site.handover:
            from .handover import unpack

            variables = unpack(self.site.root, path)
        else:
            with open(path, encoding="ascii") as file:
                variables = file.read()
        self.shell = self.shell._replace(carried=carried.with_other_half(self.shell.carried, variables, self.site.root))

    def _handover_path(self) -> str:
        """The archive; or where both halves run in one tree, a file with just the variables."""
        if self.site.handover:
            return archive_path(self.site.handover, self.job)
        return os.path.join(self.site.results, job_folder(self.job.builder_id), "variables.json")

    def _run_steps(self, due: dict[int, Step], machine: Machine) -> None:
        references = {position: self._reference(step) for position, step in due.items()}
        without_gpus = self._start_narrowing(list(due.values()))
        for position, step in due.items():
            is_due = self.record.state == "passed" or (step.always and self.record.state != "cancelled")
            if not is_due and not (step.conditional and len(due) == 1):  # or else the workflow has judged it due
                continue
            self._occupy(machine, with_gpus=step.number not in without_gpus)
            stem = os.path.join(self.site.folder(self.job), log_name(position, step.name))
            deadline = self.deadline
            if self.record.state != "passed":
                deadline = max(deadline, time.monotonic() + CLEAN_UP_S)
            under_way = StepRecord(step.name, "cancelled", log=os.path.basename(stem) + ".log")
            self.record = with_step(self.record, position, under_way)
            self._save_running()
            section = progress.Section(step.name)
            output = Output(stem + ".log", self.masks, section)
            run = self._runs[position] = StepRun(self.definition, step, output, stem, deadline)
            try:
                self._run_step(run, machine, references[position])
            except (UserError, OSError) as error:
                run.fail([str(error)])
            finally:
                output.flush()
                section.close()
            self._note_step(position, run.finish())
            progress.step_ended(run.record)

    def _start_narrowing(self, steps: list[Step]) -> set[int]:
        """Returns the numbers of the steps that can do without the GPUs, as no test may be affected."""
        if not (self._knows_the_change() and any(step.tests and step.tests.affected for step in steps)):
            return set()
        from .narrowing import Narrowing

        self._narrowing = Narrowing(self.site.root, self.site.brief, steps, bool(self.definition.image), self.scratch)
        return self._narrowing.steps_without_gpus(self.job.cell) if self.definition.resources.gpus else set()

    def _knows_the_change(self) -> bool:
        return self.site.brief.changed is not None and self.definition.suite in self.site.brief.narrowed

    def _occupy(self, machine: Machine, with_gpus: bool) -> None:
        """Take the GPUs and start the container, unless that is done."""
        if with_gpus and self.definition.resources.gpus and not machine.devices:
            shell = machine.lease(self.shell)
            self.deadline += machine.waited_s
            waited = shell.carried._replace(waited_s=shell.carried.waited_s + machine.waited_s)
            self.shell = shell._replace(carried=waited)
            leased = self.record.machine._replace(gpus=tuple(device.id for device in machine.devices))
            self.record = self.record._replace(machine=leased)
        if self.definition.image and not self.shell.container:
            lasting = (
                self.shell.env.get("CCACHE_DIR"),
                os.environ.get("RUNNER_TEMP") if actions.in_actions() else None,
            )
            mounts = [self.site.folder(self.job), *filter(None, lasting)]
            self.shell = machine.enter_container(self.shell, mounts, self.deadline)

    def _run_step(self, run: StepRun, machine: Machine, reference: Reference | None) -> None:
        step, files = run.step, carried.new_files(self.scratch)
        if step.benchmark:
            from . import benchmark

            benchmark.run(run, step.benchmark, self.shell, reference)
        elif step.tests:
            self._run_tests(run, step.tests, machine)
        elif step.sanitize:
            run.sanitize(self.shell)
        else:
            run.run(self.shell)
        written = carried.read_files(files)
        self.shell = self.shell._replace(carried=carried.after(self.shell.carried, written, step.id))
        carried.pass_on(written, step.id, self.masks, self.site.folder(self.job))

    def _run_tests(self, run: StepRun, source: TestSource, machine: Machine) -> None:
        from .tests_step import TestsStep

        tests = TestsStep(run, source, self.job, machine, self.site.brief)
        if source.affected and self._narrowing and not tests.narrow(self._narrowing, self.shell):
            return
        if not self.shell.container:
            before = self.deadline
            self._occupy(machine, with_gpus=True)
            run.limits = run.limits._replace(deadline=run.limits.deadline + self.deadline - before)
        elif self.definition.resources.gpus and not machine.devices:
            run.fail(["earlier steps changed which tests are affected, and the container has no GPU; label it ci:full"])
            return
        tests.run(self.shell)

    def _reference(self, step: Step) -> Reference | None:
        if not step.benchmark:
            return None
        from .benchmark import reference

        folder = os.path.join(self.scratch, f"reference-{step.number}")
        return reference(step.benchmark, self.shell, folder, self.site.brief.base)

    def _note_step(self, position: int, step: StepRecord) -> None:
        if step.broke and self.definition.steps[position - 1].may_fail and time.monotonic() < self.deadline:
            step = step._replace(excused=True)
        self.record = with_step(self.record, position, step)
        if step.state == "cancelled" or (step.broke and not step.excused and self.record.state == "passed"):
            self.record = self.record.ending(JOB_STATES[step.state], "step", f"{step.name}: {step.reason}")

    def _conclude(self, last: bool) -> None:
        record, folder = self.record, self.site.folder(self.job)
        unrun = [step.name for step in record.steps if step.state == "not-run"]
        if record.state == "passed" and not last:
            record = record.ending("not-run", "paused", PAUSED)
        elif record.state == "passed" and unrun:
            record = record.ending("failed", "error", f"the step '{unrun[0]}' did not run")
        try:
            if record.state == "passed" and self.definition.builds:
                self._hand_over_build()
            if record.cause != "paused" and any(step.log for step in record.steps):
                kept = artifacts.keep(self.site.root, list(self.definition.artifacts), folder, progress.say)
                record = record._replace(artifacts=tuple(kept))
                self._mask_kept_files(folder)
            artifacts.rename_refused(folder)
        except (UserError, OSError) as error:
            if record.state == "passed":
                record = record.ending("failed", "error", self.masks.hide_text(str(error)))
        self.record = record._replace(cache=self._cache_counts(record.cache), ended=time.time())

    def _hand_over_build(self) -> None:
        variables = carried.for_other_half(self.shell.carried, self.masks, self.site.root)
        if self.site.handover and self.definition.handover:
            from .handover import pack

            pack(self.site.root, self.definition.handover, self._handover_path(), variables)
        else:
            with open(self._handover_path(), "w", encoding="ascii") as file:
                file.write(variables)

    def _mask_kept_files(self, folder: str) -> None:
        """Artifacts and benchmarks' results, and the logs again for secrets that were named only later."""
        for path in beneath(folder) if self.masks.secrets else ():
            if os.path.dirname(path) != folder or not path.endswith(".json"):  # those are ours
                self.masks.hide_file(path)

    def _cache_counts(self, earlier: Cache | None) -> Cache | None:
        if self.definition.ccache is None:
            return None
        from . import ccache

        counts = ccache.counts({name: value for name, value in self.shell.env.items() if value})
        if counts and earlier:
            return Cache(counts.hits + earlier.hits, counts.misses + earlier.misses)
        return counts or earlier
