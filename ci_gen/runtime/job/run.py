"""Run one job: preflight, GPU lease, steps and record. The same in Actions, by hand and on a cluster."""

from __future__ import annotations

import os
import tempfile
import time

from ..core import actions
from ..core.cells import job_folder
from ..core.console import UserError, count
from ..core.manifest import Data
from ..select.plan import Job
from . import artifacts, cache, gpus, preflight, progress, record
from .masks import Masks
from .output import Output
from .process import TICK_S, Supervisor
from .step import Shell, StepRun, log_name

CLEAN_UP_S = 60  # what an `always` step gets when the job's time is up
GPU_WAIT_S = 6 * 3600
KILLED = "cancelled", "it was stopped before it could finish"  # state and reason while it runs
UNFINISHED = "not-run", "its later steps did not run"  # state and reason while a workflow runs a `uses` step


class Stop(Exception):
    """The job cannot go on to its steps. The arguments are its state and the reason."""


def archive_path(handover: str, job: Job) -> str:
    """Where the two halves of a split job meet."""
    return os.path.join(handover, job_folder(job.builder_id) + ".tar")


class JobRun:
    def __init__(self, root: str, manifest: Data, job: Job, supervisor: Supervisor) -> None:
        self.root, self.job, self.suite, self.project = root, job, job.suite, manifest["project"]
        self.host = self.project["hosts"].get(self.suite["host"], {})
        names = {"CI_COMPONENT": self.suite["component"], "CI_SUITE": self.suite["name"], "CI_HOST": self.suite["host"]}
        self._scratch = tempfile.TemporaryDirectory(prefix="ci-job-")
        self.scratch = os.path.realpath(self._scratch.name)
        env = dict(names)
        if not actions.in_actions():  # left empty, they would turn `rm -rf "$RUNNER_TEMP"/*` on the whole machine
            env.update(GITHUB_WORKSPACE=root, RUNNER_TEMP=tempfile.mkdtemp(dir=self.scratch))
        if self.suite["ccache"]:
            env.update(
                cache.ccache_environment(self.suite["ccache"], root, self.scratch, self.project["default_branch"])
            )
        self.shell = Shell(
            supervisor, os.path.join(root, self.suite["script"]), root, job.cell, env, f"{self.scratch}/ready"
        )
        self.masks = Masks([*self.suite["secrets"], "GITHUB_TOKEN"])
        self.deadline = time.monotonic() + self.suite["timeout_minutes"] * 60
        self.pool = gpus.Pool({}, "")

    def check(self, whole_suite: bool = False) -> None:
        """Raise Stop unless this machine has what the job needs, or what every job of its suite does."""
        steps = [step for step in self.suite["steps"] if self.job.runs(step) and not (whole_suite and "when" in step)]
        devices, wanted, commands, modules = preflight.requirements(self.project["hosts"], self.suite, steps)
        faults = [preflight.device_fault(device) for device in devices]
        if wanted:
            self.pool = gpus.find_pool(self.host.get("gpu_vendor"))
            faults.append(preflight.gpu_fault(self.pool, wanted))
        if commands or modules:
            shell, said = self.shell, bytearray()

            def keep(data: bytes) -> None:
                said[:] = (said + data)[-8192:]

            outcome = shell.run(shell.call("missing_commands", *commands), keep, self.deadline)
            self._check_running("its set-up was running", self.deadline)
            faults.append(
                preflight.shell_fault(commands, outcome.exit, self.masks.hide(bytes(said)).decode(errors="replace"))
            )
        if any(faults):
            raise Stop("no-host", "; ".join(filter(None, faults)))

    def run(self, folder: str, entry: Data, steps: range, handover: str | None) -> None:
        """Run these steps, by number, and bring the record `entry` up to date."""
        earlier = entry["state"], entry["reason"]
        self.deadline -= time.time() - entry["started"]
        entry["state"], entry["reason"] = KILLED
        record.save(folder, entry)
        try:
            self._prepare(entry, handover if steps.start == 1 else None)
            state, reason = self._steps(folder, entry, steps, earlier)
            last = not any(step["state"] == "not-run" for step in entry["steps"][steps.stop - 1 :])
            if state == "passed" and last and handover and self.suite["hands_over"]:
                from .handover import pack

                pack(self.root, self.suite["hands_over"], archive_path(handover, self.job))
            if state == "passed" and not last:
                state, reason = UNFINISHED
        except Stop as stop:
            state, reason = stop.args
        except (UserError, OSError) as error:
            state, reason = "failed", str(error)
        finally:
            self.shell.supervisor.end_all()
        entry["artifacts"] = (
            artifacts.keep(self.root, self.suite["artifacts"], folder)
            if any(step["log"] for step in entry["steps"])
            else []
        )
        entry["cache"] = cache.ccache_counts(self.shell.env, entry["cache"])
        entry.update(state=state, reason=reason, ended=time.time())
        record.save(folder, entry)

    def close(self) -> None:
        self._scratch.cleanup()

    def _prepare(self, entry: Data, handover: str | None) -> None:
        self.check()
        archive = archive_path(handover or "", self.job)
        if handover and self.suite["hands_over"] and os.path.exists(archive):
            os.unlink(archive)  # an earlier build must not stand in for this one
        if handover and self.suite["receives"]:
            from .handover import unpack

            if not os.path.exists(archive):
                raise Stop("not-run", f"{self.job.builder_id} handed over no build; see that job")
            unpack(self.root, archive)
        if self.suite["resources"]["gpus"]:
            entry["machine"]["gpus"] = self._lease(self.suite["resources"]["gpus"])

    def _lease(self, wanted: int) -> list[str]:
        """The wait is not the job's own time."""
        start, held = time.monotonic(), gpus.try_lease(self.pool, wanted)
        if not held:
            progress.say(f"Waiting for {count(wanted, 'GPU')} of {len(self.pool.devices)}")
        while not held:
            self._check_running("it waited for a GPU", max(self.deadline, start + GPU_WAIT_S))
            time.sleep(TICK_S / 2)
            held = gpus.try_lease(self.pool, wanted)
        self.deadline += time.monotonic() - start
        self.shell.supervisor.leases += held.values()
        self.shell.env.update(gpus.environment(self.pool, list(held)))
        return list(held)

    def _check_running(self, when: str, deadline: float) -> None:
        if self.shell.supervisor.cancelled:
            raise Stop("cancelled", f"it was cancelled while {when}")
        if time.monotonic() > deadline:
            raise Stop("timed-out", f"its time ran out while {when}")

    def _steps(self, folder: str, entry: Data, steps: range, earlier: tuple[str, str]) -> tuple[str, str]:
        state, reason = ("passed", "") if earlier == UNFINISHED else earlier
        due = {
            number: step
            for number, step in enumerate(self.suite["steps"], 1)
            if number in steps and self.job.runs(step)
        }
        references = {number: self._reference(number) for number, step in due.items() if "benchmark" in step}
        for number, step in due.items():
            if state == "cancelled" or (state != "passed" and not step.get("always")):
                continue
            stem = os.path.join(folder, log_name(number, step["name"]))
            deadline = self.deadline if state == "passed" else max(self.deadline, time.monotonic() + CLEAN_UP_S)
            entry["steps"][number - 1].update(state="cancelled", log=os.path.basename(stem) + ".log")
            record.save(folder, entry)
            with progress.section(step["name"]), open(stem + ".log", "wb", buffering=0) as log:
                run = StepRun(self.suite, number, Output(log, self.masks), deadline)
                if "benchmark" in step:
                    from . import benchmark

                    benchmark.run(run, self.job, self.shell, references[number], stem)
                elif "sanitize" in step:
                    run.sanitize(self.shell, stem)
                else:
                    run.run(self.shell)
            done = entry["steps"][number - 1] = run.finish(os.path.basename(stem) + ".log")
            progress.step_ended(done)
            if not run.passing and (state == "passed" or done["state"] == "cancelled"):
                state, reason = done["state"], f"{step['name']}: {done['reason']}"
        return state, reason

    def _reference(self, number: int) -> Shell | None:
        from .benchmark import reference

        folder = os.path.join(self.scratch, f"reference-{number}")
        return reference(self.job, number, self.shell, folder, self.project["default_branch"])
