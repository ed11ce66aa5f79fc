"""`ci-run` on this machine."""

import json
import os
import pty
import signal
import subprocess

import pytest

from ci_gen.run.source import Generated, Specs, open_project
from tests.helpers import HOSTS, Repo, example
from tests.job.jobs import FAMILY, alive, wait_for

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def spec(*runs, **keys):
    return json.dumps({"host": "cpu", "paths": "${{ component }}/**", "steps": [{"run": run} for run in runs]} | keys)


def states(repo, *args, status=0, **options):
    return {job["id"]: job["state"] for job in repo.json("ci-run", *args, status=status, **options)["jobs"]}


def files(repo):
    return {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}


def test_the_example(tmp_path):
    repo = example(tmp_path / "counters")
    before = files(repo)
    jobs = repo.json("ci-run", "net", "io", "cat", "cuda", "infiniband", status=1, env=NO_GPU)["jobs"]
    expected = {"net": "passed", "io": "passed", "cat": "passed", "cuda": "no-host", "infiniband": "no-host"}
    assert ({(job["component"], job["state"]) for job in jobs}, len(jobs)) == (set(expected.items()), 24)
    assert all("GPU" in job["reason"] or "uverbs0" in job["reason"] for job in jobs if job["state"] == "no-host")
    assert files(repo) == before
    repo.write({"src/counters.c": repo.read("src/counters.c") + "\n"})
    assert list(states(repo, "--skip-no-host", env=NO_GPU).values()).count("passed") == 6


def test_the_examples_benchmark_catches_a_slowdown(tmp_path):
    repo = example(tmp_path / "counters")
    source = repo.read("src/counters.c")
    start = source.index("{", source.index("*counters_find(")) + 1
    repo.write({"src/counters.c": source[:start] + "for (volatile int i = 0; i < 5000; i++);" + source[start:]})
    (job,) = repo.json("ci-run", "bench", status=1)["jobs"]
    assert job["reason"] == "compare: the benchmarks do not match their reference"


def test_each_job_has_my_work_and_its_own_tree(repo, tmp_path):
    sub = Repo(tmp_path / "sub", {"lib": "old"})
    sub.commit()
    check = "[[ $(cat a/edited a/new ext/lib) == newnewnew && -L a/link && ! -e a/gone && ! -e a/x.o ]]"
    history = "git describe --tags && git -C ext log -1 && [[ -z $(git remote) ]]"
    repo.specs(a=spec(check, history, "mkdir mine && chmod 0 mine", matrix={"n": [1, 2, 3]}))
    repo.write({".gitignore": "*.o"}).commit("a/edited", "a/gone")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(sub.root), "ext")
    repo.git("tag", "v1", repo.commit())
    repo.write({"a/edited": "new", "a/new": "new", "ext/lib": "new", "a/x.o": ""})
    (repo.root / "a/gone").unlink()
    (repo.root / "a/link").symlink_to("nowhere")
    before = files(repo)
    hook = {"GIT_INDEX_FILE": repo.root / ".git/index"}
    assert list(states(repo, cwd=repo.root / "a", env=hook).values()) == ["passed"] * 3
    assert files(repo) == before
    assert set(states(repo, "a", "--head", "v1", status=1).values()) == {"failed"}


def test_the_copy_has_my_index_and_no_way_back_into_the_checkout(repo):
    repo.specs(a=spec("git ls-files | grep -x staged", "echo job > link/f")).commit("data/f")
    repo.write({"staged": ""}).git("add", "staged")
    (repo.root / "link").symlink_to(repo.root / "data")
    assert (states(repo, "a"), repo.read("data/f")) == ({"a": "passed"}, "\n")
    assert "holds files of the project" in repo.run("ci-run", "a", "--results", "data", status=2).stderr


def test_only_the_cells_that_lack_a_tool_are_no_host(repo):
    steps = [{"run": "false"}, {"run": "true", "sanitize": "all", "when": {"m": "checked"}}]
    repo.specs(a=spec(steps=steps, matrix={"m": ["checked", "plain"]}))
    assert states(repo, "a", "--skip-no-host", status=1)["a:m=plain"] == "failed"


def test_without_git_and_with_results_inside(repo):
    repo.specs(a=spec("test ! -e out"))
    assert states(repo, "--files", "a/x", "--results", "out") == {"a": "passed"}
    repo.commit()
    assert (states(repo, "--results", "out"), repo.git("ls-files", "out")) == ({}, "")


@pytest.mark.parametrize(
    ("words", "ran"),
    [
        (["a/x", "n=2"], ["a/x:n=2,m=1"]),
        (["a/x:n=1,m=1", "-j", "1", "a/y:n=2"], ["a/x:n=1,m=1", "a/y:n=2,m=1", "a/lint"]),
        (["a/lint"], ["a/lint"]),
    ],
)
def test_naming_jobs(repo, words, ran):
    suites = {"x": {}, "y": {"needs": "lint"}, "lint": {"matrix": {}}}
    repo.specs(a=spec("true", matrix={"n": [1, 2], "m": 1}, suites=suites))
    assert states(repo, *words) == dict.fromkeys(ran, "passed")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["aa"], "did you mean 'a'?"),
        (["a", "n=3"], "no such cell"),
        (["--failed"], "no earlier run"),
        (["b"], "no steps"),
    ],
)
def test_bad_usage(repo, words, message):
    assert message in repo.specs(a=spec("true"), b=spec()).run("ci-run", *words, status=2).stderr


def test_a_cheap_failure_holds_back_the_rest_and_one_build_hides_no_other(repo):
    split = {"host": "cpu", "files": "out"}
    repo.specs(
        lint=spec("false"),
        a=spec("true", needs="lint"),
        b=spec("[[ $MATRIX_N == 1 ]]; pwd > out", "[[ $(<out) == $PWD ]]", matrix={"n": [1, 2]}, split=split),
    )
    assert states(repo, "a", "b", status=1) == {
        "lint": "failed",
        "a": "not-run",
        "b-build:n=1": "passed",
        "b:n=1": "passed",
        "b-build:n=2": "failed",
        "b:n=2": "not-run",
    }


def test_a_suite_that_cannot_run_here_covers_nothing(repo):
    repo.specs(a=spec("false"), big=spec("true", gpus=1, covers="a"))
    change = ("--files", "a/x", "big/x", "--skip-no-host")
    assert states(repo, *change, env={"CUDA_VISIBLE_DEVICES": "0"}) == {"big": "passed"}
    assert states(repo, *change, env=NO_GPU, status=1) == {"a": "failed", "big": "no-host"}


def test_advisory_and_actions_only_suites(repo):
    native = json.dumps({"paths": "x", "github": {"uses": "./.github/workflows/x.yml"}})
    repo.specs(a=spec("false", advisory=True), b=spec("true", needs="a"), c=native)
    assert states(repo, "b") == {"a": "failed", "b": "passed"}
    assert states(repo, "c", status=1) == {"c": "no-host"}


def test_dry_run_then_only_what_failed(repo, tmp_path):
    log = tmp_path / "log"
    repo.specs(a=spec(f"echo $MATRIX_N >> {log}; [[ $MATRIX_N == 1 || -f fix ]]", matrix={"n": [1, 2]}))
    assert (set(states(repo, "a", "--dry-run").values()), log.exists()) == ({"not-run"}, False)
    assert states(repo, "a", "-j1", status=1) == {"a:n=1": "passed", "a:n=2": "failed"}
    again = repo.write({"fix": ""}).run("ci-run", "--failed")
    assert ("Passed: 1 passed" in again.stdout, "Not run again: 1 job" in again.stderr) == (True, True)
    assert log.read_text().split() == ["1", "2", "2"]


def test_a_failure_stands_until_its_job_passes(repo):
    repo.specs(a=spec("test -e ok-$MATRIX_N", matrix={"n": [1, 2]})).run("ci-run", "a", status=1)
    repo.write({"ok-1": ""}).run("ci-run", "a:n=1")
    assert states(repo, "--failed", status=1) == {"a:n=2": "failed"}
    assert "1 failed" in repo.run("ci-report", "results", status=1).stdout
    assert states(repo.write({"ok-2": ""}), "--failed") == {"a:n=2": "passed"}
    assert states(repo, "--failed") == {}


def test_the_runners_folders_are_the_jobs_own(repo):
    repo.specs(a=spec('[[ $GITHUB_WORKSPACE == "$PWD" && -d $RUNNER_TEMP ]]'))
    for env in ({}, {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": repo.root}):
        assert states(repo, "a", env=env) == {"a": "passed"}


def test_running_again_keeps_to_the_commit(repo):
    repo.specs(a=spec("test -f fix")).commit()
    (job,) = repo.write({"fix": ""}).json("ci-run", "a", "--head", "HEAD", status=1)["jobs"]
    assert (
        states(repo, "--failed", status=1) == states(repo, *job["reproduce"].split()[1:], status=1) == {"a": "failed"}
    )
    assert "no such commit" in repo.run("ci-run", "a", "--head", "nope", status=2).stderr


def test_a_skipped_action_is_pointed_out(repo):
    repo.specs(a=spec(steps=[{"uses": "./check"}, {"run": "true"}]))
    assert "./check was skipped: only a workflow runs it" in repo.run("ci-run", "a").stdout
    assert "skipped: a: ./check" in repo.run("ci-run", "a", "--dry-run").stdout


def test_files_in_the_results_folder_are_not_ours_to_touch(repo, tmp_path):
    mine = Repo(tmp_path / "mine", {"notes/record.json": "{}", "a.txt": ""})
    repo.specs(a=spec("true")).run("ci-run", "a", "--results", mine.root)
    assert mine.read("notes/record.json") == "{}"
    repo.run("ci-run", "a", "--results", mine.write({"plan.json": "mine"}).root, status=2)
    assert mine.read("plan.json") == "mine"


def test_a_job_that_is_killed_has_failed(repo):
    (job,) = repo.specs(a=spec("kill -9 $PPID; sleep 5")).json("ci-run", "a", status=1)["jobs"]
    assert (job["state"], "no verdict" in job["reason"]) == ("failed", True)


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["signal", "terminal"])
def test_ctrl_c_leaves_no_process(repo, tmp_path, kill):
    pids = tmp_path / "pids"
    pids.touch()
    repo.specs(HOSTS, a=spec(FAMILY, matrix={"n": [1, 2, 3]}))
    argv, env = ["ci-run", "a", "-j2", "--format", "json"], repo.environment({"PIDS": pids})
    process = subprocess.Popen(argv, cwd=repo.root, env=env, stdout=subprocess.PIPE, start_new_session=True)
    wait_for(lambda: len(pids.read_text().split()) == 8)
    assert "another ci-run" in repo.run("ci-run", "a", status=2).stderr
    kill(process.pid, signal.SIGINT)
    jobs = json.loads(process.communicate(timeout=30)[0])["jobs"]
    assert (process.returncode, [job["state"] for job in jobs]) == (130, ["cancelled"] * 3)
    assert alive(pids.read_text().split()) == []


def test_live_progress_on_a_terminal_and_plain_lines_elsewhere(repo):
    repo.specs(a=spec("sleep 1 # [bold]"))
    assert "\x1b" not in repo.run("ci-run", "a").stderr
    screen, terminal = pty.openpty()
    subprocess.run(["ci-run", "a"], cwd=repo.root, env=repo.environment({"TERM": "xterm"}), stderr=terminal, check=True)
    shown = b""
    os.close(terminal)
    while b"Records" not in shown:
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert b"s): sleep 1 # [bold]" in shown


def test_its_records_feed_the_reports(repo, tmp_path):
    repo.specs(a=spec("true", needs="b"), b=spec("sleep .2")).run("ci-run", "a", "--results", tmp_path / "r")
    timeline = repo.json("ci-report", "timeline", tmp_path / "r")
    assert timeline["makespan_s"] >= timeline["critical_path_s"] > 0.2
    assert "2 passed" in repo.run("ci-report", "results", tmp_path / "r").stdout


def test_object_values_reach_the_json(repo):
    repo.specs(a=spec("test $MATRIX_NODE_VERSION = 20", matrix={"node": [{"version": 20}]}))
    ((planned,), (ran,)) = (repo.plan("--all")["jobs"], repo.json("ci-run", "--all")["jobs"])
    assert planned.items() <= ran.items()
    assert "node.version=20" in repo.run("ci-report", "results", "--format", "html").stdout


def test_jobs_of_an_offline_host_are_named(repo):
    hosts = "hosts: {cpu: {labels: cpu}, amd: {labels: amd, offline: fan broken}}"
    repo.specs(hosts, a=spec("true"), b=spec("false", host="amd"))
    for change in (["a/x", "b/x"], ["b/x"]):
        assert "Not tested: b (amd is offline: fan broken)" in repo.run("ci-run", "--files", *change).stderr
    assert states(repo, "b", status=1) == {"b": "failed"}


def test_generated_files_serve_until_a_spec_changes(repo):
    repo.specs(a="paths: a/**\nhost: cpu\nsteps: {run: 'true'}").generate()
    assert isinstance(open_project(repo.root)[1], Generated)
    repo.write({"component_specs/a.yml": "paths: a/**\nhost: cpu\nsteps: {run: 'false'}"})
    assert isinstance(open_project(repo.root)[1], Specs)
