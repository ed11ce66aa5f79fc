"""`tests` in a spec, through the generated script."""

import json
import sys

import pytest

from ci_gen.runtime.core.record import load, shard_faults
from tests.tools.system import program

PYTEST = {"PATH": f"{sys.exec_prefix}/bin:/usr/bin:/bin"}


def test_each_listed_test_gets_the_steps_shell(suite):
    step = {
        "tests": {"list": 'printf "%s\\n" "one $STEP" two'},
        "run": 'greet; echo "<$CI_TEST|$STEP|${BUILD_FLAGS[*]}|${PWD##*/}|$EARLIER>"; [[ $CI_TEST != two ]]',
        "env": {"STEP": "s"},
        "working-directory": "d",
    }
    host = {"setup": "echo set-up >> count; greet() { echo hello; }"}
    suite.define({"run": "mkdir d; echo EARLIER=e >> $GITHUB_ENV"}, step, host=host, matrix={"x": {"y": "-a -b"}})
    record = suite.job()
    assert "hello\n<one s|s|-a -b|d|e>" in record["output"] + next(suite.results.glob("*/2-*.log")).read_text()
    assert (record["state"], record["steps"][1]["tests"]["failed_names"]) == ("failed", ["two"])
    assert suite.read("count") == "set-up\n" * 2


def test_the_listing_has_the_options_of_the_set_up(suite):
    suite.write({"t/a/x.t": "", "t/a/b/y.t": ""})
    suite.define({"tests": {"list": "ls t/**/*.t"}, "run": "true"}, host={"setup": "shopt -s globstar"})
    assert suite.job()["steps"][0]["tests"]["passed"] == 2


def test_a_strict_set_up_is_strict_for_each_test(suite):
    step = {"tests": {"list": "echo SET; echo UNSET"}, "run": 'echo "${!CI_TEST}"'}
    record = suite.define(step, host={"setup": "set -u; IFS=,; export SET=1"}).job()
    assert record["steps"][0]["tests"]["failed_names"] == ["UNSET"]


@pytest.mark.parametrize(("trap", "state"), [("kill $server; wait $server", "passed"), ("exit 3", "failed")])
def test_the_set_ups_exit_trap_runs_after_the_tests(suite, trap, state):
    setup = f"sleep 100 & server=$!; trap 'echo trap >> order; {trap}' EXIT"
    step = {"tests": {"list": "echo a"}, "run": "kill -0 $server; echo test >> order"}
    record = suite.define(step, host={"setup": setup}).job()
    assert (record["state"], suite.read("order")) == (state, "test\ntrap\n")


def test_a_tests_output_is_awaited_behind_a_filter(suite):
    run = "echo a PASSED; exec > >(sleep 1.5; cat); echo b FAILED"
    step = {"tests": {"list": "echo t"}, "run": run, "results": {"passed": "PASSED", "failed": "FAILED"}}
    assert suite.define(step).job()["steps"][0]["tests"]["failed_names"] == ["t"]


def test_listed_tests_in_another_shell(suite):
    step = {"tests": {"list": "echo 0; echo 1"}, "shell": "sh -e {0}", "run": 'exit "$CI_TEST"'}
    assert suite.define(step).job()["steps"][0]["tests"]["failed_names"] == ["1"]


@pytest.mark.parametrize(("limit", "state"), [("25%", "passed"), ("20%", "failed")])
def test_max_skipped_is_not_a_matter_of_which_shard_gets_the_skips(suite, limit, state):
    results = {"passed": "PASSED", "failed": "FAILED", "skipped": "SKIPPED", "max-skipped": limit}
    step = {"tests": {"list": "printf '%s\\n' a_SKIPPED {b,c,d}_PASSED"}, "run": "echo $CI_TEST", "results": results}
    record = suite.define(step, shards=2).job("shard=1")
    assert (record["state"], record["steps"][0]["tests"]["skipped"]) == (state, 1)


@pytest.mark.parametrize(("limit", "faults"), [(2, 0), (1, 1)])
def test_a_number_of_skips_holds_for_all_shards_together(suite, limit, faults):
    results = {"passed": "PASSED", "failed": "FAILED", "skipped": "SKIPPED", "max-skipped": limit}
    tests = {"list": "printf '%s\\n' {a,b}_SKIPPED {c,d}_PASSED"}
    suite.define({"tests": tests, "run": "echo $CI_TEST", "results": results}, shards=2)
    assert [suite.job(f"shard={n}")["state"] for n in (1, 2)] == ["passed", "passed"]
    found = shard_faults(load(path.parent) for path in suite.results.glob("*/record.json"))
    assert found == ["a: 2 tests of 'echo $CI_TEST' skipped, and `max-skipped` allows 1"] * faults


def test_pytest_with_a_flaky_test_and_a_known_failure(suite):
    tests = """\
        import os
        def test_flaky():
            assert os.path.exists("tried") or open("tried", "w").close()
        def test_known():
            assert False
    """
    suite.write({"test_a.py": tests}).define({"tests": {"pytest": None, "retries": 1}}, known_failures="*::test_kn*")
    record = suite.job(env=PYTEST)
    tests = record["steps"][0]["tests"]
    assert (record["state"], tests["flaky"], tests["known"]) == ("passed", ["test_a.py::test_flaky"], 1)
    assert "flaky, and passed on a retry" in record["output"]


def test_ctest_in_shards_runs_each_test_once(suite):
    suite.write({"b/CTestTestfile.cmake": "".join(f'add_test(t{n} /bin/sh -c "echo {n} >> ran")\n' for n in range(7))})
    suite.define({"tests": {"ctest": "--test-dir ${{ matrix.d }}"}}, shards=3, matrix={"d": "b"})
    env = {"PATH": f"{program('ctest').parent}:/usr/bin:/bin"}
    assert [suite.job(f"shard={n}", env=env)["id"] for n in (1, 2, 3)] == [f"a:d=b,shard={n}" for n in (1, 2, 3)]
    assert sorted(suite.read("b/ran").split()) == list("0123456")
    records = [load(path.parent) for path in suite.results.glob("*/record.json")]
    assert shard_faults(records) == []
    assert shard_faults([records[0], records[0], records[1]])
    assert sum(len(json.loads(p.read_text())["a:d=b 1"]) for p in suite.results.glob("*/seconds.json")) == 7


def test_a_job_records_how_busy_its_gpu_was(suite):
    tool = """[[ $1 == -L ]] && exec echo 'GPU 0: A (UUID: GPU-aa)'
        while :; do echo 'GPU-aa, 0, 300, 8000, 4, A'; touch "$SAMPLED"; sleep .1; done"""
    env = suite.tool("nvidia-smi", tool) | {"SAMPLED": suite.root / "sampled"}
    use = suite.define({"run": "until [[ -f sampled ]]; do sleep .05; done; sleep .2"}, gpus="all").job(env=env)[
        "gpu_use"
    ]
    assert (use["busy_percent"], use["peak_memory_mb"], use["memory_mb"]) == (4, 300, 8000)
