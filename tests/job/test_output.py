"""All of a step's output is judged, whoever reads it and whenever it comes."""

import subprocess

import pytest

from tests.job.jobs import SCRIPT, alive, wait_for

PATTERNS = {"passed": "PASSED", "failed": "FAILED"}


@pytest.mark.parametrize(
    "route",
    [
        'exec > >(while IFS= read -r line; do [[ $line == t1* ]] && sleep .01; echo "$line"; done)',
        "exec > >(sleep 2; cat)",
        "exec > >(cat | { sleep 1.5; tac; })",
        'echo first PASSED; exec > >(text=$(cat); sleep 1.5; echo "$text")',
    ],
)
def test_output_that_is_still_in_a_filter(suite, route):
    run = f'{route}\nfor n in {{1..200}}; do echo "t$n PASSED"; done; echo last FAILED'
    assert "1 test failed: last" in suite.define({"run": run, "results": PATTERNS}).job()["reason"]


def test_a_server_holds_up_no_judged_step(suite):
    run = "(while :; do echo chatter; sleep .05; done | tee server.log) & echo a PASSED"
    assert suite.define({"run": run, "results": PATTERNS}, timeout_minutes=0.3).job()["state"] == "passed"


def test_a_failure_reported_after_its_step_counts(suite):
    first = {
        "run": "(until [[ -f go ]]; do sleep .05; done; echo late FAILED; touch said) & echo a PASSED",
        "results": PATTERNS,
    }
    record = suite.define(first, {"run": "touch go; until [[ -f said ]]; do sleep .05; done"}).job()
    assert (record["state"], record["steps"][0]["state"], "late" in record["reason"]) == ("failed", "failed", True)


def test_a_failure_in_the_part_of_the_log_that_is_not_kept(suite):
    flood = "head -c {}M /dev/zero | tr '\\0' '\\n'"
    run = f"echo a PASSED; {flood.format(34)}; echo hidden FAILED; {flood.format(10)}; echo z PASSED"
    suite.define({"name": "x", "run": run, "results": PATTERNS})
    suite.run("bash", "-c", f"{SCRIPT} --results ../results > /dev/null", status=1)
    (log,) = suite.results.glob("*/1-x.log")
    text = log.read_bytes()
    log.unlink()
    assert (text[:8], text[-9:], b"hidden" in text) == (b"a PASSED", b"z PASSED\n", False)
    assert "hidden" in suite.record()["reason"]


@pytest.mark.parametrize("reader", ["stalls", "leaves"])
def test_limits_hold_whatever_the_reader_does(suite, reader):
    suite.define({"run": "echo $$ > p; mv p pid; while :; do seq 9999; sleep .01; done"}, timeout_minutes=0.02)
    job = subprocess.Popen([SCRIPT, "--results", suite.results], cwd=suite.root, stdout=subprocess.PIPE)
    if reader == "leaves":
        job.stdout.close()
    wait_for(lambda: (suite.root / "pid").exists() and suite.record()["state"] == "timed-out")
    assert alive(suite.read("pid").split()) == []
    if reader == "stalls":
        assert b"timed-out" in job.stdout.read()
        job.stdout.close()
    assert job.wait(30) == 1


DRIVER = "driver() { echo ok PASSED; echo flaky FAILED; return 1; }; export -f driver; d() { bash -c driver; }\n"


@pytest.mark.parametrize(
    ("commands", "state"),
    [
        ("d", "passed"),
        ("cd . && d", "passed"),
        ("(cd .; d)", "passed"),
        ("d | cat", "passed"),
        ("for part in one; do d; done", "passed"),
        ("if true; then d; fi", "passed"),
        ("trap 'echo tidy' EXIT\nd", "passed"),
        ("x=$(false; echo on)\nd", "passed"),
        ("set +e\nd\nd\nexit $?", "passed"),
        ("s=0; d || s=$?; d || s=$?\nexit $s", "passed"),
        ("d || s=$?; set +e; false\nexit", "passed"),
        ("exec bash -c driver", "passed"),
        ("d || s=$?; exit $s", "passed"),
        ("d || s=1; cp missing more", "failed"),
        ("set +e\nd\ncp missing more", "failed"),
        ("d && touch more; exit $?", "failed"),
        ("d && touch more || s=$?; exit $s", "failed"),
        ("d\ntouch more", "failed"),
        ("d && touch more", "failed"),
        ("(d; touch more)", "failed"),
        ("{ d; touch more; } | cat", "failed"),
        ("for part in one two; do [[ $part == one ]] || touch more; d; done", "failed"),
        ("both() { d; touch more; }; both", "failed"),
        ("d || exit 1\ntouch more\nexit 0", "failed"),
        ("d || return 1\ntouch more", "failed"),
        ("d || true; false; touch more", "failed"),
    ],
)
def test_known_failures_excuse_no_command_that_did_not_run(suite, commands, state):
    step = {"run": DRIVER + commands, "results": PATTERNS | {"failure-status": 1}}
    record = suite.define(step, known_failures="flaky").job()
    assert (record["state"], (suite.root / "more").exists()) == (state, False), record["reason"]


def test_a_crashed_test_is_named_with_its_output(suite):
    run = "echo Running one:; echo PASSED; echo Running two:; echo opening it; bash -c 'kill -SEGV $$' || true"
    record = suite.define({"run": run, "results": PATTERNS | {"name": r"^Running (\S+):"}}).job()
    assert "The output of two:" in record["output"]
    assert "| opening it" in record["output"]


@pytest.mark.parametrize(("limit", "state"), [(2, "passed"), (1, "failed"), ("70%", "passed"), ("50%", "failed")])
def test_max_skipped(suite, limit, state):
    results = PATTERNS | {"skipped": "SKIPPED", "max-skipped": limit}
    assert (
        suite.define({"run": "echo a PASSED; echo b SKIPPED; echo c SKIPPED", "results": results}).job()["state"]
        == state
    )


def test_a_name_that_an_upload_refuses_is_changed(suite):
    suite.define({"run": 'touch "$CI_BENCH_DIR/a:b.json"', "benchmark": {"folder": "old", "runs": 1.0}}).job()
    assert [path.name for path in suite.results.rglob("a*b.json")] == ["a%3Ab.json"]


def test_a_known_failure_may_call_itself_by_its_source_file(suite):
    run = "echo Running ok:; echo PASSED; echo Running ftests/case2:; echo 'case2.F      FAILED'"
    step = {"run": run, "results": PATTERNS | {"name": r"^Running (\S+):"}}
    assert suite.define(step, known_failures="ftests/case2").job()["state"] == "passed"
    assert (
        suite.define(step | {"run": run.replace("2.F", "3.F")}, known_failures="ftests/case2").job()["state"]
        == "failed"
    )


def test_threads_that_each_print_the_verdict_are_one_test(suite):
    run = "echo Running ok:; echo PASSED; echo Running threads:; echo 'FAILED!!!FAILED!!!FAILED!!!'"
    step = {"run": run, "results": PATTERNS | {"name": r"^Running (\S+):"}}
    assert suite.define(step, known_failures="threads").job()["state"] == "passed"
