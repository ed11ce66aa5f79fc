"""Steps, limits, hosts and what a job leaves behind."""

import re
import resource
import signal

import pytest

from tests.job.jobs import FAMILY, SCRIPT, Suite, alive, wait_for


def states(record):
    return [step["state"] for step in record["steps"]]


def test_what_a_step_sees(suite):
    odd = "a b'$(touch MARK)\"\n*"
    matrix = {"v": {odd: ["-DX=a b", "*"], "other": ""}, "node-js": [{"major": 20}]}
    show = (
        'printf "<%s>" "$MATRIX_V" "$MATRIX_NODE_JS_MAJOR" "${BUILD_FLAGS[@]}" "$E" "$CI_COMPONENT" "${PWD##*/}" "$X$#"'
    )
    steps = [{"run": "mkdir 'd $x'; export X=1; cd /"}, {"run": show, "working-directory": "d $x"}]
    record = suite.define(*steps, matrix=matrix, env={"E": odd}).job(f"v={odd}")
    assert f"<{odd}><20><-DX=a b><*><{odd}><a><d $x><0>" in record["output"]
    assert not list(suite.root.rglob("MARK"))
    assert suite.run("bash", "-c", "rmdir d*; " + record["reproduce"]).stdout.count(f"<{odd}>") == 2


@pytest.mark.parametrize("setup", ["exit 0", "exec true", "false"])
def test_a_set_up_that_ends_the_shell_fails_the_job(suite, setup):
    record = suite.define({"run": "true"}, host={"setup": setup, "requires": {"commands": "sh"}}).job()
    assert (record["state"], "ended in the set-up" in record["reason"]) == ("failed", True)


def test_matrix_expressions_in_env_work_everywhere(suite):
    suite.define({"run": 'echo "<$A>"'}, matrix={"my-d": "a b"}, env={"A": "$x-${{ matrix.my-d }}"})
    assert "<$x-a b>" in suite.job()["output"]


def test_secrets_stay_out_of_logs_and_records(suite):
    run = """printf %s "${KEY:0:5}"; sleep .2; echo "${KEY:5}"
        echo "<a><testcase name='t'><failure>$KEY</failure></testcase></a>" > r.xml"""
    suite.define({"name": "x", "run": run, "results": {"junit": "r.xml"}}, env={"KEY": "${{ secrets.KEY }}"})
    record = suite.job(env={"KEY": "open-sesame\nline-two"})
    kept = "".join(path.read_text() for path in suite.results.glob("*/*"))
    assert ("open-" in kept, "line-two" in kept, record["steps"][0]["tail"]) == (False, False, "***\n***")


def test_commands_are_kept_to_the_letter(suite):
    record = suite.define({"run": "cat <<E\n a\nE\necho 'b\nc'"}, {"run": "echo d\\\ne"}).job()
    assert " a\nb\nc\n" in record["output"]
    assert "\nde\n" in record["output"]


@pytest.mark.parametrize(("cell", "message"), [([], "name one cell of a: d=y | d=n"), (["d=x"], "no such cell")])
def test_a_script_wants_one_cell(suite, cell, message):
    assert message in suite.define({"run": "true"}, matrix={"d": ["y", "n"]}).run(SCRIPT, *cell, status=2).stderr


def test_after_a_failure_only_always_steps_run(suite):
    steps = [{"run": "true", "when": {"d": "n"}}, {"run": "false"}, {"run": "true"}, {"run": "true", "always": True}]
    record = suite.define(*steps, matrix={"d": ["y", "n"]}).job("d=y")
    assert (record["state"], states(record)) == ("failed", ["skipped", "failed", "not-run", "passed"])


@pytest.mark.parametrize(
    ("step", "keys", "reason"),
    [
        ({"timeout-minutes": 0.02}, {}, "ran past 0.02 minutes"),
        ({"silence-minutes": 0.02}, {}, "printed nothing for 0.02 minutes"),
        ({}, {"timeout_minutes": 0.02}, "ran past the job's limit of 0.02 minutes"),
    ],
)
def test_a_limit_ends_the_whole_tree(suite, step, keys, reason):
    suite.define({"run": FAMILY} | step, {"run": "true"}, {"run": "true", "always": True}, **keys)
    record = suite.job(env={"PIDS": "pids"})
    assert (record["state"], states(record)) == ("timed-out", ["timed-out", "not-run", "passed"])
    assert reason in record["reason"]
    assert "| last words" in record["output"]
    assert (len(pids := suite.read("pids").split()), alive(pids)) == (4, [])


def test_output_keeps_a_step_alive(suite):
    step = {"run": "for n in {1..12}; do printf .; sleep .2; done", "silence-minutes": 0.03}
    assert suite.define(step).job()["state"] == "passed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_cancelling_ends_the_whole_tree(suite, number):
    process = suite.write({"pids": ""}).define({"run": FAMILY}, {"run": "true"}).start(env={"PIDS": "pids"})
    wait_for(lambda: len(suite.read("pids").split()) == 4)
    process.send_signal(number)
    assert process.wait(30) == 130
    assert (states(suite.record()), alive(suite.read("pids").split())) == (["cancelled", "not-run"], [])


def test_a_server_lasts_until_the_job_ends(suite):
    steps = [{"run": "while :; do echo chatter; sleep .05; done & echo $! > pid"}, {"run": "sleep .3; kill -0 $(<pid)"}]
    assert suite.define(*steps).job()["state"] == "passed"
    assert alive(suite.read("pid").split()) == []


def test_output_passes_through_in_bounded_memory(suite):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20,) * 2)

    suite.define({"name": "x", "run": "head -c 250M /dev/zero; echo ok", "results": {"passed": "ok", "failed": "no"}})
    done = suite.run("bash", "-c", f"set -o pipefail; {SCRIPT} --results ../results | wc -c", preexec_fn=cap)
    (log,) = suite.results.glob("*/1-x.log")
    kept = log.read_bytes()
    assert 41 << 20 > int(done.stdout) > len(kept) > 40 << 20
    assert (kept.endswith(b"ok\n"), b"bytes of output were read, but are not kept" in kept) == (True, True)
    log.unlink()


def test_preflight_names_all_that_is_missing_before_any_step(suite):
    requires = {
        "devices": ["/dev/null", "/dev/infiniband/uverbs9", "/dev/tty"],
        "commands": ["sh", "ibstatx"],
        "gpus": 1,
    }
    suite.define({"run": "touch built"}, host={"requires": requires})
    record = suite.job(env={"CUDA_VISIBLE_DEVICES": ""}, start_new_session=True)  # /dev/tty exists, but cannot open
    assert (record["state"], (suite.root / "built").exists()) == ("no-host", False)
    for words in ("--device=/dev/infiniband/uverbs9", "cannot open /dev/tty", "needs 1 GPU", "; ibstatx not found"):
        assert words in record["reason"]


@pytest.mark.parametrize("system", ["lmod", "environment_modules", "bare"])
def test_modules(tmp_path, request, system):
    suite = Suite(tmp_path / "project")  # Lmod cannot read Tcl modules from a path with a space
    login = request.getfixturevalue("lmod" if system == "bare" else system)
    suite.tool("demo-cc", "echo compiled with $DEMO")
    suite.write({"modules/demo/1.0": f'#%Module\nsetenv DEMO 1.0\nprepend-path PATH "{suite.root}/bin"\n'})
    host = {"setup": "module use modules", "modules": "demo/1.0", "requires": {"commands": "demo-cc"}}
    env = {} if system == "bare" else login
    assert "compiled with 1.0" in suite.define({"run": "demo-cc"}, host=host).job(env=env)["output"]
    record = suite.define({"run": "true"}, host=host, modules="absent/2").job(env=env)
    assert (record["state"], "absent/2" in record["reason"]) == ("no-host", True)


def test_artifacts(suite, tmp_path):
    (tmp_path / "secret").write_text("of the host")
    run = "mkdir -p out/d; echo 1 > out/d/a:b.txt; ln -s ../../secret out/link; false"
    record = suite.define({"run": run}, artifacts=["out", "*.absent"]).job()
    assert record["artifacts"] == ["artifacts/out/d/a%3Ab.txt"]
    assert next(suite.results.glob("*/" + record["artifacts"][0])).read_text() == "1\n"


def test_in_actions(suite, tmp_path):
    files = {"GITHUB_STEP_SUMMARY": tmp_path / "summary", "GITHUB_ENV": tmp_path / "env"}
    step = {
        "name": "a, b",
        "run": "printf '::set-output x\\n##[error]<b> FAILED'",
        "results": {"passed": "OK", "failed": "FAILED"},
    }
    output = suite.define(step, matrix={"d": "y"}).job('{"d": "y"}', env={"GITHUB_ACTIONS": "true", **files})["output"]
    obeyed = re.sub(r"::stop-commands::(\w+)\n.*?\n::\1::\n", "", output, flags=re.DOTALL)
    commands = [line.split("::")[1] for line in obeyed.splitlines() if line.lstrip().startswith("::")]
    assert commands == ["group", "endgroup", "error title=a%3Ad=y failed"]
    assert not [line for line in obeyed.splitlines() if "##[" in line and not line.startswith("::")]
    summary = files["GITHUB_STEP_SUMMARY"].read_text()
    assert (f"    {SCRIPT} d=y" in summary, "<b>" in summary) == (True, False)
    assert "CI_GEN_JOB=a-y-" in files["GITHUB_ENV"].read_text()


def test_a_job_with_actions_passes_only_as_a_whole(suite):
    suite.define({"run": "test -f ok"}, {"uses": "./x"}, {"run": "true"}, {"run": "true", "always": True})
    assert suite.job("--steps", "3-4")["state"] == "failed"
    suite.job("--steps", "1-1")
    assert states(suite.job("--steps", "3-4")) == ["failed", "not-run", "not-run", "passed"]
    suite.write({"ok": ""})
    for spans, outcome, state in (
        ("1-1 3-4", "success", "passed"),
        ("1-1", "success", "failed"),
        ("1-1", "failure", "failed"),
    ):
        for span in spans.split():
            suite.run(SCRIPT, "--steps", span, "--results", suite.results)
            assert (suite.record()["state"], suite.record()["cause"]) == ("not-run", "paused")
        assert suite.job("--end", env={"CI_JOB_STATUS": outcome, "CI_OUTCOMES": f"2={outcome}"})["state"] == state


def test_on_a_bare_python_39(suite, python39):
    steps = [{"run": "echo 1 > out"}, {"run": "echo '<testcase name=\"t\"/>' > r.xml", "results": {"junit": "r.xml"}}]
    suite.define(*steps, gpus=1, ccache=True, artifacts="out", split={"host": "builder", "files": "out"})
    env = suite.tool("python3", f'exec {python39} "$@"') | {"CUDA_VISIBLE_DEVICES": "0"}
    for build in (True, False):
        assert suite.job("--handover", "../builds", build=build, env=env)["state"] == "passed"


class TestGpus:
    HOLD = 'gpu=$CUDA_VISIBLE_DEVICES; mkdir "held-$gpu"; sleep .1; rmdir "held-$gpu"; touch "used-$gpu"'

    def test_12_jobs_never_share_one_of_2(self, suite):
        suite.define({"run": self.HOLD}, gpus=1, matrix={"n": list(range(12))})
        jobs = [suite.start(f"n={n}", env={"CUDA_VISIBLE_DEVICES": "3,5"}) for n in range(12)]
        assert [job.wait(60) for job in jobs] == [0] * 12
        assert sorted(path.name for path in suite.root.glob("used-*")) == ["used-3", "used-5"]

    def test_a_killed_job_frees_its_lease_and_its_processes(self, suite):
        env = {"CUDA_VISIBLE_DEVICES": "0"}
        suite.define({"run": "[[ -f pid ]] || timeout 300 sh -c 'echo $$ > p; mv p pid; exec sleep 300' | cat"}, gpus=1)
        first = suite.start(env=env)
        wait_for((suite.root / "pid").exists)
        first.kill()
        first.wait()
        assert suite.record()["state"] == "cancelled"
        assert suite.job(env=env)["state"] == "passed"
        wait_for(lambda: not alive(suite.read("pid").split()))

    @pytest.mark.parametrize("pool", ["", "-1", "NoDevFiles", "10000", "0", "0,0"])
    def test_too_few_is_an_answer_at_once(self, suite, pool):
        assert suite.define({"run": "true"}, gpus=2).job(env={"CUDA_VISIBLE_DEVICES": pool})["state"] == "no-host"

    def test_the_lease_wins_over_the_set_up_and_only_real_devices_count(self, suite):
        env = suite.tool("nvidia-smi", "echo 'GPU 0: A (UUID: GPU-aa)'") | {"CUDA_VISIBLE_DEVICES": "0,1"}
        host = {"setup": "export CUDA_VISIBLE_DEVICES=7"}
        assert (
            "<0>" in suite.define({"run": 'echo "<$CUDA_VISIBLE_DEVICES>"'}, host=host, gpus=1).job(env=env)["output"]
        )
        assert suite.define({"run": "true"}, gpus=2).job(env=env)["state"] == "no-host"

    def test_the_wait_is_not_the_jobs_time(self, suite):
        suite.define({"run": "sleep 1"}, gpus=1, timeout_minutes=0.05, matrix={"n": [1, 2, 3, 4]})
        jobs = [suite.start(f"n={n}", env={"CUDA_VISIBLE_DEVICES": "0"}) for n in (1, 2, 3, 4)]
        assert [job.wait(60) for job in jobs] == [0] * 4

    def test_a_device_is_one_by_number_and_by_uuid(self, suite):
        env = suite.tool("nvidia-smi", "echo 'GPU 0: A (UUID: GPU-aa-1)'; echo 'GPU 1: A (UUID: GPU-bb-2)'")
        show = "echo gpu=$CUDA_VISIBLE_DEVICES."
        suite.define(
            {"run": show + "; touch up-$MATRIX_N; [[ $MATRIX_N == 2 ]] || sleep 300"}, gpus=1, matrix={"n": [1, 2]}
        )
        holder = suite.start("n=1", env=env | {"CUDA_VISIBLE_DEVICES": "GPU-aa"})
        try:
            wait_for((suite.root / "up-1").exists)
            assert "gpu=1." in suite.job("n=2", env=env)["output"]
        finally:
            holder.terminate()
            holder.wait()
