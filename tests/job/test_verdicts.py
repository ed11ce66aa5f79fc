"""No false green: what a step's tests say counts, whatever its exit status."""

import random
import sys

import pytest

from ci_gen.runtime.job import sanitizer
from ci_gen.runtime.job.definition import Results
from ci_gen.runtime.job.masks import Masks
from ci_gen.runtime.job.output import Output
from ci_gen.runtime.job.progress import Section
from ci_gen.runtime.job.verdicts import Verdicts
from tests.tools.system import program

PATTERNS = {"passed": "PASSED", "failed": "FAILED", "skipped": "SKIPPED"}


def printing(suite, text, results, then="", **keys):
    return suite.write({"out": text}).define({"run": f"cat out{then}", "results": results}, **keys).job()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a ... PASSED\nb ... SKIPPED\n", ""),
        ("a ... PASSED\n" + "b ... FAILED\n" * 41, "41 tests failed: b, b, b, ..."),
        ("a PASSED\r\nb FAILED", "1 test failed: b"),
        ("a PASSED\nb \x1b[31mFAI\x1b[1mLED\x1b[0m\n", "1 test failed: b"),
        ("a PASSED, then FAILED\n", "1 test failed"),
        (b"a PASSED\n\xff\0 FAILED\n", "1 test failed"),
        ("a PASSED\n" + "x" * 300_000 + "FAILED" + "x" * 300_000, "failed"),
        ("", "no test ran"),
        ("a SKIPPED\n", "no test ran"),
    ],
    ids=range(9),
)
def test_patterns(suite, text, reason):
    record = printing(suite, text, PATTERNS)
    assert (record["state"], reason in record["reason"]) == ("failed" if reason else "passed", True)


def test_passing_tests_do_not_excuse_the_exit_status(suite):
    assert printing(suite, "a PASSED\n", PATTERNS, then="; exit 3")["reason"].endswith("exit status 3")


@pytest.mark.parametrize("command", ["false; echo on", "false | cat", "kill -9 $$", "absent-command"])
def test_a_failing_command_or_pipe_fails_the_step(suite, command):
    assert suite.define({"run": command}, host={"setup": "set +e +o pipefail"}).job()["state"] == "failed"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TAP version 14\n1..3\nok 1 - a\nnot ok 2 b # TODO later\nok 3 # SKIP no GPU\n", ""),
        ("\ufeffok\r\nokay then\r\n1..1\r\n", ""),
        ("1..1\nok 1\n1..2\nok 1\nok 2\n", ""),
        ("ok 1\n1..1\nok 1\nok 2\n1..2\n", ""),
        ("1..1\n    1..2\n    ok 1\n    ok 2\nok 1 - parent\n", ""),
        ("1..2\nok 1\nnot ok 2 - größe\n", "1 test failed: größe"),
        ("1..1\nnot ok 1 # SKIP\n", "1 test failed"),
        ("1..1\nnot ok 1 - a \\# TODO\n", "1 test failed"),
        ("1..1\n    not ok 1 - inner\nok 1\n", "1 test failed: inner"),
        ("1..3\nok 1\nok 2\n", "cut off"),
        ("1..2\nok 1\n1..1\nok 1\nok 2\n", "cut off"),
        ("ok 1\n", "no plan"),
        ("1..3\nok 1\nok 2\nok 2\n", "not numbered 1 to 3"),
        ("1..2\nok 1\nok 7\n", "not numbered 1 to 2"),
        ("1..2\nok 2\nok 1\n", ""),
        ("1..1\nok 1\nTAP version 13\n", "cut off"),
        ("1..2\nok 1\nok\n", "cut off"),
        ("t/a.t ..\n1..1\nok 1\nok\nAll tests successful.\n", ""),
        ("1..2\nok 1\n    not ok 1 - inner\nnot ok 2 # TODO\n", ""),
        ("1..1\nok 1\n  ---\n  log: |\n    not ok 1 - quoted\n  ...\n", ""),
        ("1..2\nok 1\n  ---\nnot ok 2 - b\n", "1 test failed: b"),
        ("1..1\nok 1\nBail out! no disk\n", "bailed out: no disk"),
        ("1..0 # SKIP\n", "no test ran"),
    ],
)
def test_tap(suite, text, reason):
    record = printing(suite, text.encode(), {"tap": True})
    assert (record["state"], reason in record["reason"]) == ("failed" if reason else "passed", True), record["reason"]


GOOD = '<testsuites><testsuite failures="0"><testcase classname="m" name="é"/>%s</testsuite></testsuites>'


@pytest.mark.parametrize(
    ("xml", "reason"),
    [
        (GOOD % "<testcase name='s'><skipped/></testcase>", ""),
        ("\ufeff" + GOOD % "\r\n", ""),
        ((GOOD % "").encode("utf-16"), ""),
        (('<?xml version="1.0" encoding="ISO-8859-1"?>' + GOOD % "").encode("latin-1"), ""),
        (GOOD % '<testcase classname="m" name="b"><failure message="boom"/></testcase>', "1 test failed: m.b"),
        (GOOD % '<testcase name="b"><error/><skipped/></testcase>', "1 test failed: b"),
        (
            GOOD % '<testcase name="b" status="notrun"><skipped message="Unable to find executable"/></testcase>',
            "1 test failed: b",
        ),
        (GOOD % '<error message="set-up"/>', "error outside its tests"),
        ((GOOD % "").replace('"0"', '"10"'), "counts failures"),
        ((GOOD % "")[:-5], "cut off"),
        ("", "cut off"),
        (GOOD % '<testcase name="b"><skipped message="Unable to find nvcc"/></testcase>', ""),
        (GOOD % "<testcase/>", "cut short"),
        (GOOD % f'<testcase name="b"><skipped message="{"x" * 20_000_000}"/></testcase>', ""),
        ("<testsuite/>", "no test ran"),
        ('<testsuite><testcase name="a" status="notrun"/></testsuite>', "no test ran"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
        ("<a>" * 100_000, "nested"),
    ],
    ids=range(18),
)
def test_junit(suite, xml, reason):
    record = printing(suite, xml, {"junit": "**/*.xml"}, then=" > report.xml")
    assert (record["state"], reason in record["reason"]) == ("failed" if reason else "passed", True), record["reason"]


def test_a_real_junit_report(suite):
    suite.write({"sub/test_x.py": "def test_good(): pass\ndef test_bad(): assert 1 == 2\n"})
    step = {"run": f"{sys.executable} -m pytest --junitxml=r.xml || true", "results": {"junit": "r.xml"}}
    tests = suite.define(step | {"working-directory": "sub"}).job()["steps"][0]["tests"]
    assert (tests["passed"], tests["failures"][0]["name"]) == (1, "test_x.test_bad")
    assert "1 == 2" in tests["failures"][0]["detail"]


def test_a_report_of_an_earlier_run_does_not_count(suite):
    record = suite.write({"old.xml": GOOD % ""}).define({"run": "true", "results": {"junit": "*.xml"}}).job()
    assert "wrote no report *.xml" in record["reason"]
    assert (suite.root / "old.xml").exists()


def test_known_failures(suite):
    keys = {"known_failures": ["io", "fixed"], "host": {"known-failures": "here"}}
    record = printing(suite, "io FAILED\nhere: FAILED\nfixed PASSED\n", PATTERNS, **keys)
    tests = record["steps"][0]["tests"]
    assert (record["state"], tests["known_failures"], tests["now_passing"]) == ("passed", ["here", "io"], ["fixed"])
    assert "now passing, so remove from `known-failures`: fixed" in record["output"]
    assert printing(suite, "appio FAILED\n", PATTERNS, **keys)["state"] == "failed"


@pytest.mark.parametrize(("declared", "status", "state"), [(1, 1, "passed"), (1, 2, "failed"), (None, 1, "failed")])
def test_known_failures_excuse_only_the_declared_exit_status(suite, declared, status, state):
    results = PATTERNS | {"failure-status": declared}
    assert printing(suite, "a FAILED\n", results, f"; exit {status}", known_failures="a")["state"] == state
    assert printing(suite, "a PASSED\n", results, f"; exit {status}", known_failures="a")["state"] == "failed"


@pytest.mark.parametrize("listed", [{}, {"tests": {"list": "echo one"}}], ids=["run", "list"])
@pytest.mark.parametrize(
    ("run", "complaint"),
    [
        ("driver", ""),
        ("set +e; driver; exit $?", ""),
        ("driver\necho b PASSED", "kept later ones from running"),
        ("driver --abort", "told to stop at a failure"),
        ("driver --abortx 3 || true", "told to stop at a failure"),
        ("driver '!!! stopping after 1 failures !!!' || true", "stopped before it had run all its tests"),
    ],
)
def test_known_failures_never_excuse_what_did_not_run(suite, listed, run, complaint):
    env = suite.tool("driver", 'echo a FAILED; echo "$1"; exit 1')
    step = {"run": run, "results": PATTERNS | {"failure-status": 1}, **listed}
    record = suite.define(step, known_failures="a").job(env=env)
    assert record["state"] == ("failed" if complaint else "passed")
    assert complaint in record["output"]


def test_a_name_on_an_earlier_line(suite):
    text = "Running zero:\nnoise\nFAILED!!!\nFAILED!!!\nRunning one: PASSED\n"
    record = printing(suite, text, PATTERNS | {"name": r"^Running (\S+):"}, known_failures=["zero", "one"])
    tests = record["steps"][0]["tests"]
    assert (tests["known_failures"], tests["now_passing"], tests["failed"]) == (["zero"], ["one"], 0)


def test_what_real_ctest_could_not_start_has_failed(suite):
    tests = (
        "add_test(good true)\nadd_test(off true)\nadd_test(skip false)\nadd_test(lost true)\nadd_test(gone absent)\n"
    )
    properties = {"off": "DISABLED 1", "skip": "SKIP_RETURN_CODE 1", "lost": "REQUIRED_FILES absent"}
    tests += "".join(f"set_tests_properties({name} PROPERTIES {value})\n" for name, value in properties.items())
    suite.write({"CTestTestfile.cmake": tests})
    suite.define({"run": f"{program('ctest')} --output-junit r.xml || true", "results": {"junit": "r.xml"}})
    counts = suite.job()["steps"][0]["tests"]
    assert ([failure["name"] for failure in counts["failures"]], counts["skipped"]) == (["lost", "gone"], 2)


@pytest.mark.parametrize(
    "results", [{"junit": "r.xml"}, {"passed": r"#\d+: (?P<name>\w+) .* Passed", "failed": r"#\d+: (?P<name>\w+) .*\*"}]
)
def test_what_real_ctest_could_not_start_is_no_known_failure(suite, results):
    step = {"run": f"{program('ctest')} --output-junit r.xml", "results": {**results, "failure-status": 8}}
    suite.define(step, **{"known-failures": ["bad"]})
    assert suite.write({"CTestTestfile.cmake": "add_test(bad false)"}).job()["state"] == "passed"
    record = suite.write({"CTestTestfile.cmake": "add_test(bad absent)"}).job()
    assert (record["state"], "does not excuse a test that did not start" in record["reason"]) == ("failed", True)


def test_links_that_loop_do_not_hang_a_glob(suite):
    run = f"mkdir a b; ln -s .. a/up; ln -s .. b/up; echo '{GOOD % ''}' > a/r.xml"
    record = suite.define({"run": run, "results": {"junit": "**/*.xml"}}, artifacts="**/*.xml").job()
    assert (record["steps"][0]["tests"]["passed"], record["artifacts"]) == (1, ["artifacts/a/r.xml"])


def test_active_by_exact_name(suite):
    text = "Compiled-in:\nName: io  I/O\n   \\-> Disabled: no /proc\nName: appio\n\nActive:\nName: appio\nName: a\n"
    active = {"names": ["${{ component }}", "appio"], "pattern": r"^Name: +(\S+)", "after": "^Active"}
    assert suite.write({"out": text}).define({"run": "cat out", "active": active}).job()["state"] == "passed"
    reason = suite.define({"run": "cat out", "active": active | {"names": ["io", "cuda"]}}).job()["reason"]
    assert "io is not active: Name: io I/O \\-> Disabled: no /proc" in reason
    assert "cuda is not active: the output never mentions it" in reason


def test_a_pattern_cannot_hang_the_job(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("ci_gen.runtime.job.output.MAX_MATCH_S", 0.1)
    output = Output(tmp_path / "log", Masks(), Section("x"))
    output.readers = [Verdicts(Results("(a+)+b", "x"), [], [], str).read]
    output.write(b"a" * 100 + b"\n")
    output.close()
    assert "a pattern took over" in output.fault


def test_however_the_output_is_cut_up_the_tally_is_the_same(tmp_path, capfd):
    rng = random.Random(4)
    pieces = [
        "ok",
        "not ok",
        " 1",
        " 2",
        "1..2",
        "\n",
        "\r\n",
        " é ",
        "# TODO",
        "# skip",
        "FAILED",
        "PASSED",
        "  ",
        "\x1b[0m",
    ]
    for _ in range(300):
        data, tallies = "".join(rng.choices(pieces, k=30)).encode(), []
        for size in (len(data), 1, 7):
            verdicts = Verdicts(Results(**PATTERNS, tap=True), [], [], str)
            output = Output(tmp_path / "log", Masks(), Section("x"))
            output.readers = [verdicts.read]
            for start in range(0, len(data), size):
                output.write(data[start : start + size])
            output.close()
            verdicts.finish()
            tallies.append((verdicts.tests()[:4], sorted(failure.name for failure in verdicts.tests().failures)))
        assert tallies[0] == tallies[1] == tallies[2]


@pytest.mark.parametrize(
    ("log", "exit", "state", "errors"),
    [
        ("ERROR SUMMARY: 0 errors", 0, "passed", 0),
        ("ERROR SUMMARY: 0 errors", 1, "failed", 0),
        ("ERROR SUMMARY: 1 error", 0, "failed", 1),
        ("ERROR SUMMARY: 130 errors\nERROR SUMMARY: 30 errors were not printed. Use --print-limit", 0, "failed", 130),
        ("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", 0, "passed", 0),
        ("RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", 0, "failed", 1),
        ("Target application doesn't exist or is not a valid executable", 0, "missing", None),
    ],
)
def test_sanitizer_logs(tmp_path, log, exit, state, errors):
    (tmp_path / "log").write_text("".join(f"========= {line}\n" for line in f"COMPUTE-SANITIZER\n{log}".split("\n")))
    verdict = sanitizer.judge("tool", str(tmp_path / "log"), exit)
    assert (verdict.state, verdict.errors) == (state, errors)


def test_each_sanitizer_has_its_own_log_and_count(suite):
    stand_in = """tool=$2; while [[ $1 != --log-file ]]; do shift; done; log=$2; shift 2; "$@"
        echo "========= ERROR SUMMARY: $([[ $tool == initcheck ]] && echo 3 || echo 0) errors" > "$log" """
    env = suite.tool("compute-sanitizer", stand_in)
    record = suite.define({"name": "gpu", "run": "echo a PASSED", "sanitize": "all", "results": PATTERNS}).job(env=env)
    runs = [(run["tool"], run["errors"], run["log"]) for run in record["steps"][0]["sanitizers"]]
    assert runs == [
        (t, 3 * (t == "initcheck"), f"1-gpu.{t}.log") for t in ("memcheck", "racecheck", "initcheck", "synccheck")
    ]
    assert record["reason"] == "gpu: initcheck found 3 errors (see 1-gpu.initcheck.log)"


def test_the_real_sanitizer_does_not_pass_a_program_that_it_never_checked(suite, compute_sanitizer):
    options = {"memcheck": "--leak-check full --kill"}
    suite.define({"run": "true", "sanitize": "all", "sanitizer-options": options})
    record = suite.job(env=suite.tool("compute-sanitizer", f'exec {compute_sanitizer} "$@"'))
    assert [run["state"] for run in record["steps"][0]["sanitizers"]] == ["missing"] * 4
    logs = [log.read_text() for log in suite.results.glob("*/*check.log")]  # so it took our options
    assert [log.startswith("========= COMPUTE-SANITIZER") for log in logs] == [True] * 4
