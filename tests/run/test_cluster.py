"""`ci-run --backend` on a real Slurm and a real HTCondor. The `site` fixture checks that the queue ends empty."""

import shutil
import signal
import stat
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_gen.run.task import assignments
from tests.helpers import EXAMPLE
from tests.tools.cluster import HELD_UP, MARK, TRIAL, Site, by_id, marks, states, suite

SUBMIT = {"slurm": "sbatch", "htcondor": "condor_submit"}
QUERY = {"slurm": "squeue", "htcondor": "condor_q"}
REMOVE = {"slurm": "scancel", "htcondor": "condor_rm"}


def test_the_examples_cpu_suites_build_and_pass(site):
    shutil.copytree(EXAMPLE, site.root, ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True)
    site.commit()
    jobs = site.ci_run("net", "io", "cat", "framework/cpu", "framework/package", "framework/analysis")
    assert len(jobs) == 22
    assert set(states(jobs).values()) == {"passed"}
    (package,) = site.results.glob("framework-package-*/artifacts/build/*.tar.gz")
    assert package.stat().st_size
    entry = site.record("io:debug=no,shlib=without")
    assert entry["needs"] == ["io-build:debug=no,shlib=without"]
    assert entry["queued"] <= entry["started"] <= entry["ended"]
    assert entry["reproduce"] == f"ci-run --backend {site.backend} io:debug=no,shlib=without"
    assert sum(step["tests"]["passed"] for step in entry["steps"] if step["tests"])
    assert not (site.results / ".ci-run/work").exists()
    assert not site.git("status", "--porcelain")


def test_a_job_sees_only_the_gpus_that_it_was_given(site):
    # Each waits for the other, so they hold their devices at the same time.
    meet = (
        'echo "$CUDA_VISIBLE_DEVICES" > $MARKS/$CI_COMPONENT; until [[ -e $MARKS/a && -e $MARKS/b ]]; do sleep .1; done'
    )
    site.project(
        f"gpu: {{labels: gpu, requires: {{gpus: 1}}, env: {{MARKS: {site.marks}}}}}",
        a=suite(meet, gpus=1, **{"timeout-minutes": 1}),
        b=suite(meet, host="gpu", **{"timeout-minutes": 1}),
        none=suite('echo "${CUDA_VISIBLE_DEVICES-all}" > $MARKS/none'),
    )
    locks = site.home / "locks"
    site.ci_run("--all", env={"CUDA_VISIBLE_DEVICES": "7", "CI_GPU_LOCKS": str(locks)})
    seen = {name: (site.marks / name).read_text().strip() for name in ("a", "b", "none")}
    assert sorted([seen["a"], seen["b"]]) in (["0", "1"], ["CUDA0", "CUDA1"])
    assert seen["none"] in ("", "10000")
    assert site.record("a")["machine"]["gpus"] == [seen["a"]]
    assert site.record("a")["machine"]["runner"] != site.record("b")["machine"]["runner"]
    assert not locks.exists()  # where two jobs that each see "device 0" would block each other


def test_failures_time_outs_and_impossible_requests_then_only_those_again(site):
    site.project(
        "odd: {labels: x, slurm: {constraint: sm10}, htcondor: {requirements: 'regexp(\"sm10$\", CiLabels)'}},"
        "sm90: {labels: x, slurm: {partition: ci, constraint: sm90},"
        " htcondor: {requirements: 'regexp(\"sm90$\", CiLabels)'}}",
        good=suite(MARK),
        placed=suite("true", host="sm90", cpus=2, memory="300M"),
        bad=suite("echo because; test -e mended"),
        after=suite("true", needs="bad"),
        slow=suite("test -e mended || sleep 100", **{"timeout-minutes": 0.05}),
        killed=suite("test -e mended || kill -KILL $PPID"),
        gpus=suite("true", gpus=3),
        memory=suite("true", memory="1T"),
        nodes=suite("true", nodes=2),
        nowhere=suite("true", host="odd"),
    )
    impossible = dict.fromkeys(["gpus", "memory", "nodes", "nowhere"], "no-host")
    assert states(site.ci_run("--all", "--dry-run")).items() >= (impossible | {"good": "not-run"}).items()
    assert not marks(site)
    jobs = site.ci_run("--all", status=1)
    ran = {"good": "passed", "placed": "passed", "bad": "failed", "after": "not-run", "slow": "timed-out"}
    assert states(jobs) == impossible | ran | {"killed": "failed"}
    assert "because" in site.log("bad")
    assert "left no verdict" in jobs["killed"]["reason"]
    assert not site.cluster.queue()

    site.write({"mended": ""}).specs(None, slow=suite("true"))
    jobs = site.ci_run("--failed", "--skip-no-host")
    assert states(jobs) == dict.fromkeys(jobs, "passed") | impossible
    assert marks(site) == {"good": 1}


def test_a_job_that_is_cancelled_from_outside(site):
    site.project(a=suite(HELD_UP, matrix={"n": [1, 2]}, gpus=2))  # one runs, and one waits
    run = site.start(*site.command("a"))
    site.cluster.wait_until(lambda: marks(site), "a job to start")
    site.cluster.cancel_all()
    jobs = by_id(run.communicate(timeout=90)[0])
    assert run.returncode == 1
    assert set(states(jobs).values()) == {"cancelled"}
    assert all("from outside" in job["reason"] for job in jobs.values())


def test_odd_characters_stay_text_and_a_split_build_keeps_its_path(site):
    odd = "a b,é'\"$(touch x)`%j;#$$"
    site = Site(site.cluster, f"repo {odd}")
    site.results = site.home / f"results {odd}"
    steps = [
        {"name": "build", "run": 'mkdir build; pwd > build/where; printf %s "$MATRIX_V" > "build/$MATRIX_V"'},
        {"name": odd, "run": '[[ $(<build/where) == "$PWD" ]]; cat "build/$MATRIX_V"; git log --format=%s; cat new'},
    ]
    split = {"host": "cpu", "files": "build"}
    site.project(a=suite("", steps=steps, matrix={"v": [odd, "back\\slash"]}, split=split, artifacts="build/*"))
    site.commit(message="the first commit")
    site.write({"new": "uncommitted"})
    done = site.run(*site.command("a", "--keep", "-v"))
    assert len(by_id(done.stdout)) == 4
    assert f"{odd}the first commit\nuncommitted" in site.log(f"a:v={odd}")
    assert f"{odd}the first commit\nuncommitted" in done.stderr
    assert len(site.record(f"a:v={odd}")["artifacts"]) == 2
    assert len(list(site.results.glob(".ci-run/work/a-build-*/build/where"))) == 2
    assert not list(site.home.rglob("x"))


def test_jobs_outlive_a_restart_of_the_scheduler(site):
    site.project(a=suite(HELD_UP), b=suite(MARK, needs="a"))
    run = site.start(*site.command("b"))
    site.wait_for("a")
    site.cluster.restart()
    (site.marks / "go").touch()
    output, errors = run.communicate(timeout=120)
    assert states(by_id(output)) == {"a": "passed", "b": "passed"}, errors
    assert marks(site) == {"a": 1, "b": 1}


def test_the_same_command_reattaches_and_runs_nothing_twice(site):
    site.project(quick=suite(MARK), slow=suite(HELD_UP, needs="quick"), last=suite(MARK, needs="slow"))
    site.commit()
    for number in (signal.SIGHUP, signal.SIGKILL):
        run = site.start(*site.command("last"))
        site.wait_for("slow")
        next(line for line in run.stderr if line.startswith("started   slow"))
        run.send_signal(number)
        assert run.wait() == -number
        assert len(site.cluster.queue()) == 1

    # Neither another request nor newer work gets that run's results, and neither disturbs it.
    assert "--attach" in site.run(*site.command("quick"), status=2).stderr
    assert "--attach" in site.run("ci-run", "--results", site.results, "last", status=2).stderr
    site.ci_run("--failed", "--dry-run")
    site.write({"src/new.c": ""})
    assert "--attach" in site.run(*site.command("last"), status=2).stderr
    (site.root / "src/new.c").unlink()

    (site.marks / "go").touch()
    site.cluster.wait_until(lambda: not site.cluster.queue(), "the job to end with nobody attached")
    assert states(site.ci_run("last")) == dict.fromkeys(["quick", "slow", "last"], "passed")
    assert marks(site) == {"quick": 1, "slow": 1, "last": 1}
    assert "no run" in site.run(*site.command("--attach"), status=2).stderr


@pytest.mark.parametrize(("option", "state"), [("--attach", "passed"), ("--cancel", "cancelled")])
def test_a_run_from_older_files_is_collected_or_removed_on_request(site, option, state):
    # ci-run is killed in the middle of its submission.
    site.wrap(SUBMIT[site.backend], TRIAL + 'real "$@"; kill -KILL $PPID')
    site.project(a=suite(HELD_UP)).run(*site.command("a"), status=-signal.SIGKILL)
    site.specs(None, a="broken: [")
    if option == "--attach":
        (site.marks / "go").touch()
    done = site.run("ci-run", "--results", site.results, "--format", "json", option, status=int(state != "passed"))
    assert states(by_id(done.stdout)) == {"a": state}
    assert option == "--cancel" or marks(site) == {"a": 1}


def test_an_interrupt_removes_our_jobs_in_time_and_nobody_elses(site):
    other = Site(site.cluster).project(a=suite(HELD_UP))
    bystander = other.start(*other.command("a"))
    other.wait_for("a")
    site.project(a=suite(HELD_UP, matrix={"n": [1, 2, 3]}, gpus=2), b=suite("true", needs="a"))
    run = site.start(*site.command("b"))
    site.cluster.wait_until(lambda: marks(site), "a job to start")
    for process, number, left in ((run, signal.SIGINT, 1), (bystander, signal.SIGTERM, 0)):
        sent = time.monotonic()
        process.send_signal(number)
        jobs = by_id(process.communicate(timeout=60)[0])
        assert time.monotonic() - sent < 7.5
        assert process.returncode == 130
        assert set(states(jobs).values()) == {"cancelled"}
        assert len(site.cluster.queue()) == left


def test_an_interrupt_does_not_wait_for_a_scheduler_that_hangs(site):
    site.project(a=suite(HELD_UP))
    for tool in (QUERY, REMOVE):
        site.wrap(tool[site.backend], '[[ -e $MARKS/a && ! -e $MARKS/mended ]] && exec sleep 100; real "$@"')
    run = site.start(*site.command("a"))
    site.wait_for("a")
    run.terminate()
    assert "may still have jobs" in run.communicate(timeout=15)[1]
    (site.marks / "mended").touch()
    assert states(site.ci_run("--cancel", status=1)) == {"a": "cancelled"}


def test_lost_answers_are_retried_and_nothing_is_submitted_twice(site):
    # The first submission is lost on its way there, the second's answer on its way back, and so is every other query.
    count = 'echo >> "$MARKS/../{0}"; n=$(wc -l < "$MARKS/../{0}")\n'
    lost = "echo Socket timed out >&2; exit 1"
    site.wrap(SUBMIT[site.backend], TRIAL + count.format("submissions") + f'((n == 1)) || real "$@"; {lost}')
    site.wrap(QUERY[site.backend], count.format("queries") + f'((n % 2)) && {{ {lost}; }}; real "$@"')
    site.project(a=suite(MARK, matrix={"n": list(range(4))}), b=suite(MARK, matrix={"n": list(range(4))}))
    assert len(site.ci_run("--all")) == 8
    assert list(marks(site).values()) == [1] * 8
    assert (site.home / "submissions").read_text() == "\n\n"


def test_a_submission_that_always_fails_ends_with_its_error(site):
    site.wrap(SUBMIT[site.backend], TRIAL + "echo your allocation is spent >&2; exit 1")
    job = site.project(a=suite("true")).ci_run("a", status=1)["a"]
    assert (job["state"], job["reason"]) == ("failed", "it could not be submitted: your allocation is spent")


def test_secrets_and_the_event_reach_the_job_and_no_other_user(site):
    env = {"TOKEN": "s3cret 'x'\n$y", "EXTRA": "more", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_REPOSITORY": "o/r"}
    show = f'printf "%s|" "$TOKEN" "$EXTRA" "${{CCACHE_DIR##*/}}" > $MARKS/seen; {HELD_UP}'
    site.project(a=suite(show, env={"TOKEN": "${{ secrets.TOKEN }}"}, ccache=True))
    run = site.start(*site.command("a", "--keep", "--env", "EXTRA"), env=env)
    site.wait_for("a")

    def holders():
        return [path for path in site.results.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]

    assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in holders())
    listing = ["scontrol", "show", "job"] if site.backend == "slurm" else ["condor_q", "-long"]
    assert "s3cret" not in site.run(*listing).stdout
    (site.marks / "go").touch()
    assert run.wait(60) == 0
    assert (site.marks / "seen").read_text() == f"{env['TOKEN']}|more|pull-requests|"
    assert not holders()


def test_a_node_needs_only_python_39(site, python39):
    (site.home / "bin/python3").symlink_to(python39)
    site.project(a=suite("/proc/$PPID/exe --version")).ci_run("a", "--env", "PATH")
    assert "Python 3.9." in site.log("a")


@settings(max_examples=25)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_text_reaches_the_nodes_script_as_it_is(words):
    script = assignments({"one": words[0], "many": words}) + 'printf "%s\\0" "$one" "${many[@]}"'
    assert subprocess.check_output(["bash", "-c", script]).decode().split("\0")[:-1] == [words[0], *words]


def test_bad_options_and_missing_tools_are_bad_input(site):
    for options in (["--bogus", "request_cpus = ((("], ["--wait", "queue 5"]):
        site.project(a=suite("true", **{"scheduler-options": options}))
        assert site.run(*site.command("a"), status=2).stderr.startswith("ci-run: a: ")
    site.project(a=suite("true"))
    command = [site.cluster.folder / "bin/ci-run", *site.command("a")[1:]]
    assert "login node" in site.run(*command, status=2, env={"PATH": "/nowhere"}).stderr
