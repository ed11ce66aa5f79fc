"""What is particular to Slurm."""

import subprocess

import pytest

from tests.tools.cluster import HELD_UP, MARK, TRIAL, by_id, marks, states, suite
from tests.tools.schedulers import only_on

pytestmark = only_on("slurm")


def administer(site, *words):
    subprocess.run([*site.cluster.enter, "scontrol", *words], env=site.cluster.env, check=True)


def test_the_request_is_what_the_specs_say_whatever_the_environment_says(site):
    options = {"scheduler-options": ["--comment 'two words'", "request_disk = 1G"], "timeout-minutes": 10}
    site.project(
        "big: {labels: x, slurm: {partition: ci, constraint: linux&sm90, account: lab}, scheduler-options: --nice=5}",
        a=suite("scontrol show job $SLURM_JOB_ID; ulimit -v", host="big", cpus=2, memory="1G", gpus=1, **options),
        whole=suite("scontrol show job $SLURM_JOB_ID"),
    )
    site.ci_run("--all", env={"SQUEUE_PARTITION": "other", "SBATCH_GRES": "gpu:1", "SLURM_ARRAY_TASK_ID": "9"})
    asked = "Features=linux&sm90 Account=lab Nice=5 CPUs/Task=2 MinMemoryNode=1G TimeLimit=00:12:00 Requeue=0 unlimited"
    assert set(asked.split()) <= set(site.log("a").split())
    assert "Comment=two words" in site.log("a")
    assert "TimeLimit=01:00:00" in site.log("whole")  # the partition has no room for a margin
    assert "gpu" in site.log("a")
    assert "gpu" not in site.log("whole")


def test_jobs_that_slurm_accepts_and_would_never_start(site):
    site.project(long=suite("true", **{"timeout-minutes": 61}), held=suite("true", **{"scheduler-options": "--hold"}))
    jobs = site.ci_run("--all", status=1)
    assert states(jobs) == {"long": "no-host", "held": "failed"}
    assert "timeout-minutes" in jobs["long"]["reason"]
    assert jobs["held"]["reason"] == "it was held: JobHeldUser"


def test_a_suite_that_stood_in_for_another_cannot_be_skipped(site):
    site.project(long=suite("true", covers="covered", **{"timeout-minutes": 61}), covered=suite("false"))
    jobs = site.ci_run("--files", "src/a.c", "--skip-no-host", status=1)
    assert states(jobs) == {"long": "failed"}


def test_a_job_waits_for_a_drained_node_and_fails_with_a_lost_one(site):
    administer(site, "update", "nodename=n1", "state=drain", "reason=test")
    try:
        run = site.project(a=suite(HELD_UP)).start(*site.command("a"))
        next(line for line in run.stderr if line.startswith("Waiting in Slurm's queue"))
        administer(site, "update", "nodename=n1", "state=resume")
        site.wait_for("a")
        administer(site, "update", "nodename=n1", "state=down", "reason=test")
        job = by_id(run.communicate(timeout=90)[0])["a"]
    finally:
        administer(site, "update", "nodename=n1", "state=resume")
        site.cluster.stop("slurmd")  # a new one registers at once
        site.cluster.start_node()
    assert (job["state"], job["reason"]) == ("failed", "its node was lost")
    assert marks(site) == {"a": 1}


@pytest.mark.parametrize(
    ("said", "state", "cause"),
    [("OUT_OF_MEMORY", "failed", "memory"), ("TIMEOUT", "timed-out", "time limit"), ("FAILED", "failed", "FAILED")],
)
def test_slurms_verdict_overrides_a_record_that_passed(site, said, state, cause):
    site.wrap("squeue", f'real "$@" | sed s/COMPLETED/{said}/')
    job = site.project(a=suite("true")).ci_run("a", status=1)["a"]
    assert job["state"] == state
    assert cause in job["reason"]


def test_jobs_that_slurm_has_forgotten_are_judged_by_what_they_left(site):
    site.wrap("squeue", 'real "${@/--states=all/--states=PD,R,CG}"')  # as after MinJobAge
    site.project(good=suite("true"), bad=suite("false"), gone=suite("scancel $SLURM_JOB_ID; sleep 100", cpus=1))
    jobs = site.ci_run("--all", status=1)
    assert states(jobs) == {"good": "passed", "bad": "failed", "gone": "cancelled"}
    assert "from outside" in jobs["gone"]["reason"]


def test_batches_shrink_to_the_sites_limit_on_arrays(site):
    refuse = "echo sbatch: error: Batch job submission failed: Invalid job array specification >&2; exit 1"
    site.wrap("sbatch", TRIAL + f'[[ $* =~ --array=0-[2-9] ]] && {{ {refuse}; }}; real "$@"')
    site.project(a=suite(MARK, matrix={"n": list(range(5))})).ci_run("a")
    assert list(marks(site).values()) == [1] * 5


def test_a_submission_that_turns_up_late_does_not_run(site):
    late = 'printf "%q " "$@" > $MARKS/../late; exit 1'
    site.wrap("sbatch", TRIAL + f'[[ -e $MARKS/../late ]] || {{ {late}; }}; eval "real $(<$MARKS/../late)"; real "$@"')
    site.project(a=suite(MARK)).ci_run("a")
    site.cluster.wait_until(lambda: not site.cluster.queue(), "the late job to end")
    assert marks(site) == {"a": 1}
