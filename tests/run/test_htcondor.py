"""What is particular to HTCondor."""

import json

from tests.tools.cluster import HELD_UP, by_id, marks, states, suite
from tests.tools.schedulers import only_on

pytestmark = only_on("htcondor")


def test_a_job_needs_no_path_of_the_submitters(site):
    check = f"""
        [[ ! -e {site.root} && $PWD == $_CONDOR_SCRATCH_DIR/* && -w $HOME && -z ${{PRIVATE-}} ]]
        git fsck --full; git describe --tags; git -C inner log --format=%s
        cat "$_CONDOR_JOB_AD"; ulimit -v
    """
    options = {"scheduler-options": ["--nice=5", "MY.Project = 7", "requirements = Cpus > 0"], "timeout-minutes": 10}
    site.project(a=suite(f"{HELD_UP}\n{check}", cpus=2, memory="1G", **options)).write({"inner/file": ""})
    for words in (("init", "-q"), ("add", "file"), ("commit", "-qm", "inside")):
        site.git("-C", "inner", *words)
    site.commit()
    site.git("tag", "v1.0")
    run = site.start(*site.command("a"), env={"PRIVATE": "1"})
    site.wait_for("a")
    site.root.rename(site.home / "moved")
    (site.marks / "go").touch()
    assert run.wait(60) == 0, site.log("a")
    asked = {"RequestCpus = 2", "RequestMemory = 1024", "AllowedJobDuration = 1620", "Project = 7", "unlimited"}
    assert asked | {"v1.0", "inside"} <= set(site.log("a").splitlines())
    assert "(Cpus > 0)" in site.log("a")


def test_held_evicted_and_over_time(site):
    site.project(
        held=suite(HELD_UP, **{"scheduler-options": "MY.Test = 1"}),
        evicted=suite(HELD_UP, **{"scheduler-options": "MY.Test = 2"}),
        late=suite(HELD_UP, **{"scheduler-options": "allowed_job_duration = 2"}),
    )
    run = site.start(*site.command("--all"))
    site.wait_for("held", "evicted")
    site.run("condor_hold", "-constraint", "Test == 1", "-reason", "for a test")
    site.run("condor_vacate_job", "-constraint", "Test == 2")
    jobs = by_id(run.communicate(timeout=90)[0])
    assert states(jobs) == {"held": "failed", "evicted": "cancelled", "late": "timed-out"}
    assert "it was held: for a test" in jobs["held"]["reason"]
    assert "evicted" in jobs["evicted"]["reason"]
    assert "waiting" in site.log("held")  # no files come back, but its output has
    assert marks(site)["evicted"] == 1


def test_a_hold_for_memory_says_so(site):
    site.wrap("condor_q", """real "$@" | sed -E 's/("HoldReasonCode": )[0-9]+/\\134/'""")
    job = site.project(a=suite("true", **{"scheduler-options": "hold = true"})).ci_run("a", status=1)["a"]
    assert job["state"] == "failed"
    assert "out of memory" in job["reason"]


def test_gpu_properties_are_left_to_the_pool_and_paths_that_it_would_expand_are_refused(site):
    site.project(a=suite("true", gpus=1, **{"scheduler-options": "gpus_minimum_capability = 9.0"}))
    assert states(site.ci_run("a", "--dry-run")) == {"a": "not-run"}
    assert "--results" in site.run(*site.command("a", "--results", "../$$(x)"), status=2).stderr


def test_only_the_login_node_that_has_the_queue_reattaches(site):
    run = site.project(a=suite(HELD_UP)).start(*site.command("a"))
    site.wait_for("a")
    run.kill()
    run.wait()
    journal = site.results / ".ci-run/work/journal.json"
    original = journal.read_text()
    journal.write_text(json.dumps(json.loads(original) | {"login": "login2"}))
    assert "login2" in site.run(*site.command("a"), status=2).stderr
    journal.write_text(original)
    site.ci_run("--cancel", status=1)


def test_a_site_that_forbids_streaming(site):
    refuse = """[[ $1 == -terse ]] || { real "$@"; exit; }
        lines=$(cat)
        [[ $lines != *stream_output* ]] || { echo 'ERROR: stream_output is not supported here' >&2; exit 1; }
        real "$@" <<<"$lines"
    """
    site.wrap("condor_submit", refuse)
    assert states(site.project(a=suite("true")).ci_run("a")) == {"a": "passed"}
