"""Ordinary steps that a careless runtime would break, misjudge or leak from."""

import shutil
import signal

import pytest

from ci_gen.runtime.job.masks import Masks
from ci_gen.runtime.job.output import Output
from ci_gen.runtime.job.progress import Section
from tests.job.jobs import SCRIPT, Suite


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


@pytest.mark.parametrize("elsewhere", [False, True])
def test_what_the_building_half_sets_reaches_the_tests_but_no_secret_does(suite, tmp_path, elsewhere):
    build = """mkdir out; echo 'echo built' > out/tool; chmod +x out/tool; echo "$PWD/out" >> $GITHUB_PATH
        t=hunter; echo "::add-mask::${t}2"
        printf '%s\\n' "TESTS=$PWD/out" "AUTH=x:${t}2" "LIB_PATH=/built:$LIB_PATH" >> $GITHUB_ENV"""
    test = 'echo "<$(tool)|${TESTS#"$PWD"}|${AUTH-}|$LIB_PATH>"'
    suite.define({"run": build}, {"run": test}, split={"host": "builder", "files": "out"})
    if elsewhere:
        tester = Suite(shutil.copytree(suite.root, tmp_path / "other"))
        tester.results, handover = suite.results, ["--handover", tmp_path / "builds"]
        suite.job(*handover, build=True, env={"LIB_PATH": "/cpu"})
        output = tester.job(*handover, env={"LIB_PATH": "/gpu"})["output"]
    else:
        output = suite.job(env={"LIB_PATH": "/gpu"})["output"]
    assert "<built|/out||/built:/gpu>" in output
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("other", "state"), [("SKIPPED", "failed"), ("PASSED", "passed")])
def test_shards_do_not_pass_where_every_test_skips(suite, other, state):
    run = f"if [[ $CI_TEST == a ]]; then echo SKIPPED; else echo {other}; fi"
    results = {"passed": "PASSED", "failed": "FAILED", "skipped": "SKIPPED"}
    suite.define({"tests": {"list": "echo a; echo b"}, "run": run, "results": results}, shards=2)
    assert [suite.job(f"shard={number}")["state"] for number in (1, 2)] == [state, state]


def test_no_text_that_is_kept_holds_a_secret(suite):
    run = 'set -x; t=$(<vault); echo "::add-mask::$t"; echo "--key $t" > config.log; printf "\\0$t" > core'
    suite.write({"vault": "hunter2"}).define({"run": run}, artifacts=["config.log", "core"]).job()
    kept = {path.name: path.read_bytes() for path in suite.results.rglob("*") if path.is_file()}
    assert (kept["config.log"], kept.pop("core")) == (b"--key ***\n", b"\0hunter2")
    assert not any(b"hunter2" in content for content in kept.values())
