"""Ordinary steps that a careless runtime would break, misjudge or leak from."""

import signal

import pytest

from ci_gen.runtime.job.masks import Masks
from ci_gen.runtime.job.output import Output
from ci_gen.runtime.job.progress import Section
from tests.job.jobs import SCRIPT


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "temp").mkdir()
    files = {f"GITHUB_{name}": tmp_path / name for name in ("ENV", "PATH", "OUTPUT", "STEP_SUMMARY")}
    return {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": tmp_path / "temp", **files}


def test_the_set_up_builds_on_what_an_action_set_and_the_later_path_comes_first(suite, runner):
    first = "echo /step >> $GITHUB_PATH; printf 'CC=cc\\nFLAGS=-g\\nMAX_TOKEN=4096\\n' >> $GITHUB_ENV"
    last = 'echo "<$LIBS|$CC|$FLAGS|$MAX_TOKEN|$USE_KEY|$TOKENIZERS_PARALLELISM|${PATH%%/step*}>"'
    setup = "export LIBS=/cuda:${LIBS-} CC=/opt/cc; module() { :; }"
    suite.define({"run": first}, {"uses": "./x"}, {"run": last}, setup=setup, modules="m", env={"FLAGS": "-g -O2"})
    suite.run(SCRIPT, "--steps", "1-1", "--results", suite.results, env=runner)
    later = {"CC": "cc", "FLAGS": "-g", "MAX_TOKEN": 4096, "USE_KEY": 1, "TOKENIZERS_PARALLELISM": "false"}
    later |= {"LIBS": "/python", "PATH": f"/action:/step:{suite.environment()['PATH']}"}
    done = suite.run(SCRIPT, "--steps", "3-3", "--results", suite.results, env=runner | later)
    assert "</cuda:/python|cc|-g|4096|1|false|/action:>" in done.stdout


def test_variables_that_bash_or_the_runtime_could_trip_on(suite):
    chain = {name: f"${{{{ env.{before} }}}}/{name}" for before, name in zip("OZAMB", "ZAMBY", strict=True)}
    steps = [{"run": "echo PPID=1234 >> $GITHUB_ENV"}, {"run": 'echo "<$CI_BASELINE|$Y>"'}]
    record = suite.define(*steps, env=chain).job(env={"CI_BASELINE": "weekly", "O": "o"})
    assert (record["state"], "<weekly|o/Z/A/M/B/Y>" in record["output"]) == ("passed", True)


def test_a_huge_summary_fails_nothing(suite):
    assert suite.define({"run": "head -c 17M <(yes) >> $GITHUB_STEP_SUMMARY"}).job()["state"] == "passed"


def test_each_test_has_the_limits_of_the_set_up(suite):
    step = {"tests": {"list": "echo one"}, "run": '[[ "$(ulimit -Ss) $(umask)" == "4321 0027" ]]'}
    assert suite.define(step, setup="ulimit -s 4321; umask 027").job()["state"] == "passed"


def test_a_parent_that_ignores_its_children_hides_no_status(suite):
    suite.define({"tests": {"list": "echo one"}, "run": "exit 3"}, timeout_minutes=0.5)
    record = suite.job(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (record["state"], record["steps"][0]["tests"]["failed"]) == ("failed", 1)


def test_the_runner_hears_of_a_secret_that_the_preflight_saw_first(suite, runner):
    suite.define({"run": "true"}, setup="echo ::add-mask::hunter2", host={"requires": {"commands": "bash"}})
    assert "\n::add-mask::hunter2\n" in suite.job(env=runner)["output"]


def test_output_is_not_cut_within_a_secret_whose_end_may_start_another(tmp_path, capfd):
    masks = Masks()
    masks.add("hunter2-x")
    masks.add("x/other")
    output = Output(tmp_path / "log", masks, Section("x"))
    output.write(b"hunter2-x/")
    output.close()
    assert (tmp_path / "log").read_text() == "***/\n"


def test_a_reference_does_not_install_over_the_change(suite):
    install = {"run": 'echo "$MATRIX_V" > "$RUNNER_TEMP/installed"'}
    measure = 'echo "<$MATRIX_V $(<"$RUNNER_TEMP/installed")>"; : > "$CI_BENCH_DIR/out"'
    suite.define(
        install, {"run": measure, "benchmark": {"cell": {"v": "old"}, "runs": 1}}, matrix={"v": ["old", "new"]}
    )
    output = suite.job("v=new", env=suite.tool("ci-report", "true"))["output"]
    assert ("<old old>" in output, "<new new>" in output) == (True, True)
