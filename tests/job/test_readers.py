"""The readers of a step's output, reports and files, called directly."""

import os
import random
import shutil
import sys
import time

import pytest

from ci_gen.runtime.job import artifacts, globs, sanitizer
from ci_gen.runtime.job.definition import Probe, Results
from ci_gen.runtime.job.verdicts import Verdicts
from ci_gen.runtime.job.verdicts.active import Active
from tests.helpers import Repo
from tests.tools.system import installed, merged, program

PLAIN = Results(passed="PASSED", failed="FAILED")
NAMED = PLAIN._replace(name=r"^Running (\S+):")
TAP = Results(tap=True)
JUNIT = Results(junit=("*.xml",))
STOPPED = ["the driver stopped before it had run all its tests"]
SECRET = "-hunter2.FAILED.hunter2!"


def hide(text):
    return text.replace(SECRET, "***")


def judge(results, text="", known=(), size=1000, cut_off=False):
    verdicts = Verdicts(results, ["."], known, hide)
    return feed(verdicts, text, size, cut_off)


def feed(verdicts, text="", size=1000, cut_off=False):
    lines = list(filter(None, text.split("\n")))
    for start in range(0, len(lines), size):
        verdicts.read(lines[start : start + size])
    verdicts.finish(cut_off)
    return verdicts


def run(results, folder, argv, known=(), show=True):
    verdicts = Verdicts(results, [str(folder)], known, hide)
    output = merged(argv, cwd=folder).stdout
    return feed(verdicts, output if show else "")


def report(folder, xml, known=()):
    verdicts = Verdicts(JUNIT, [str(folder)], known, hide)
    (folder / "r.xml").write_text(xml)
    return feed(verdicts)


def failed(verdicts):
    return [failure.name for failure in verdicts.tests().failures]


def counts(verdicts):
    """Passed, failed, skipped and known."""
    return verdicts.tests()[:4]


@pytest.mark.parametrize(
    ("lines", "expected", "names"),
    [
        ("a:|PASSED|b:|oops|c:|PASSED", (2, 1, 0, 0), ["b"]),
        ("a:|PASSED|b:", (1, 1, 0, 0), ["b"]),
        ("a:|a: PASSED", (1, 1, 0, 0), ["a"]),
        ("a:|one PASSED|two FAILED|three PASSED", (0, 1, 0, 0), ["a"]),
        ("a:|one PASSED|two PASSED|b:|SKIPPED", (1, 0, 1, 0), []),
        ("a:|PASSED|Segmentation fault (core dumped)", (0, 1, 0, 0), ["a"]),
        ("a:|PASSED|run.sh: line 2:   41 Aborted                 ./a", (0, 1, 0, 0), ["a"]),
        ("a:|Segmentation fault|the child died as it should|PASSED", (1, 0, 0, 0), []),
        ("a:|warm-up SKIPPED|Segmentation fault", (0, 1, 0, 0), ["a"]),
        ("test_PASSED_flag:", (0, 1, 0, 0), ["test_PASSED_flag"]),
        ("a:|PASSED|b:|1 test PASSED", (1, 1, 0, 0), ["b"]),
        ("a:|PASSED|b:|All tests PASSED", (1, 1, 0, 0), ["b"]),
        ("a:|PASSED|b:|Overall: PASSED", (1, 1, 0, 0), ["b"]),
        ("a:|PASSED|b:|1 PASSED, 0 SKIPPED", (1, 1, 0, 0), ["b"]),
        ("a:|warm-up SKIPPED|PASSED", (1, 0, 0, 0), []),
        ("a:|PASSED|b:|a PASSED", (1, 1, 0, 0), ["b"]),
        ("a:|[  PASSED  ] 2 tests.|b:|[  PASSED  ] 0 tests.", (1, 1, 0, 0), ["b"]),
        ("known:|FAILED!!!|FAILED!!!", (0, 0, 0, 1), []),
        ("known:|Test FAILED|known: FAILED", (0, 0, 0, 1), []),
        ("known:|the sum check FAILED", (0, 0, 0, 1), []),
        ("known:|Segmentation fault", (0, 0, 0, 1), []),
        ("known:|FAILED|other FAILED", (0, 1, 0, 1), ["other"]),
        ("known:|other FAILED|FAILED", (0, 1, 0, 1), ["other"]),
        ("known:|other FAILED", (0, 1, 0, 1), ["other"]),
        ("known:|PASSED|the other FAILED", (1, 1, 0, 0), ["the other"]),
        ("known:|FAILED|a:|PASSED|1 test FAILED|known FAILED", (1, 0, 0, 1), []),
        ("known:|FAILED|a:|FAILED", (0, 1, 0, 1), ["a"]),
    ],
)
def test_output_is_judged_by_test(lines, expected, names):
    starts = ("a:", "b:", "c:", "known:", "test_")
    text = "\n".join(
        f"Running {line}" if line.startswith(starts) and line != "known: FAILED" else line for line in lines.split("|")
    )
    verdicts = judge(NAMED, text, ["known"])
    assert (counts(verdicts), failed(verdicts), bool(verdicts.reasons())) == (expected, names, bool(names))


def test_a_verdict_that_names_another_test_is_not_the_open_ones():
    results = NAMED._replace(passed=r"^(?P<name>\S+) PASSED")
    assert failed(judge(results, "Running a:\nb PASSED")) == ["a"]


def test_papis_driver(shared):
    verdicts = judge(NAMED, (shared / "data/papi/test-driver.log").read_text(), size=7)
    silent = {test.name: test.detail for test in verdicts.tests().failures if "gave no verdict" in test.detail}
    assert counts(verdicts) == (31, 38, 71, 0)
    assert list(silent) == ["ctests/overflow_pthreads", "components/net/tests/net_values_by_name"]
    assert all("Segmentation fault" in detail and detail.count("Running") == 1 for detail in silent.values())


def test_a_failure_shows_both_ends_of_its_own_output():
    noise = "".join(f"line {number}\n" for number in range(5000))
    text = f"Running a:\nbefore\nPASSED\nRunning b:\nfirst\n{noise}FAILED\nlast\nRunning c:\nafter\nPASSED"
    (failure,) = judge(NAMED, text).tests().failures
    assert failure.detail.startswith("Running b:\nfirst\n") and failure.detail.endswith("line 4999\nFAILED\nlast")
    assert len(failure.detail) <= 2000
    assert judge(PLAIN, "before\na PASSED\nwhy\nb FAILED\nafter").tests().failures == (("b", "why\nb FAILED"),)
    (failure,) = judge(TAP, "1..3\nok 1\nwhy\nnot ok 2 b\n# got 1\n  ---\n  at: 3\n  ...\nafter\nok 3").tests().failures
    assert failure.detail == "why\nnot ok 2 b\n# got 1\n  ---\n  at: 3\n  ..."


def test_a_cut_off_fails_only_the_open_test():
    assert judge(NAMED, "Running a:\nPASSED\nRunning b:", cut_off=True).reasons() == ["1 test failed: b"]
    assert judge(TAP, "1..2\nok 1", cut_off=True).reasons() == []


@pytest.mark.parametrize("padding", range(960, 1010, 7))
def test_no_cut_leaves_part_of_a_secret(padding, tmp_path):
    filler = "x" * padding
    for verdicts in (
        judge(NAMED, f"Running a:\n{filler}{SECRET}{filler * 3}{SECRET}{filler}"),
        judge(PLAIN, f"{filler[:190]} {SECRET}"),
        judge(TAP, f"not ok 1 {SECRET}\nBail out! {filler[:370]}{SECRET}"),
        report(tmp_path, f"<testcase name='a'><failure>{filler}{SECRET}{filler * 3}</failure></testcase>"),
    ):
        assert failed(verdicts) and "hunt" not in repr((verdicts.tests(), verdicts.reasons()))


@pytest.mark.parametrize(
    "summary",
    [
        "[  PASSED  ] 0 tests.",
        "0 FAILED",
        "PASSED: 0",
        "unit PASSED: 0",
        "0 tests PASSED",
        "Result: 0 PASSED, 0 FAILED (0.1 s)",
        "unit: PASSED=0 FAILED=0",
        "Total 0 PASSED 0 FAILED 0",
        "0/0 PASSED",
        "No tests FAILED",
        "Ran 0 tests, 0 FAILED in 0.2s",
        "Tests FAILED: 0",
    ],
)
def test_a_count_of_zero_is_neither_a_pass_nor_a_failure(summary):
    assert judge(PLAIN, summary).reasons()[0].startswith("no test ran")
    verdicts = judge(PLAIN, f"a PASSED\n{summary}")
    assert (counts(verdicts), verdicts.reasons()) == ((1, 0, 0, 0), [])


@pytest.mark.parametrize(
    "line",
    [
        "test 0 FAILED",
        "Test #0 FAILED",
        "rank 0 FAILED",
        "GPU 0 test FAILED",
        "size=0 FAILED",
        "rank: 0 FAILED",
        "[0] FAILED",
        "FAILED: 0 != 1",
        "axpy FAILED: 0",
        "axpy FAILED 0.01 s",
        "test 3 FAILED: 0",
        "axpy FAILED (0 errors)",
        "axpy FAILED 1 check",
        "axpy FAILED 0 passed 0 failed",
        "rank 0 FAILED, 3 passed",
        "axpy PASSED (1 check FAILED)",
    ],
)
def test_a_number_beside_a_verdict_does_not_hide_it(line):
    assert counts(judge(PLAIN, f"test 0 PASSED\n{line}")) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("text", "expected", "passes"),
    [
        ("5 tests PASSED", (5, 0, 0, 0), True),
        ("a PASSED\nb PASSED\n2 tests PASSED", (2, 0, 0, 0), True),
        ("a PASSED\n1 PASSED, 2 FAILED", (1, 0, 0, 0), False),
        ("a PASSED\n1 PASSED, 2 failed", (1, 0, 0, 0), False),
        ("a PASSED\nTotal 5 PASSED 0 FAILED 5", (1, 0, 0, 0), False),
        ("a PASSED\nSome tests FAILED", (1, 0, 0, 0), False),
        ("k1 FAILED\nFAILED: 1", (0, 0, 0, 1), True),
        ("k1 FAILED\nFAILED: 2", (0, 0, 0, 1), False),
        ("k1 FAILED\n1 FAILED\nk2 FAILED\n1 FAILED\nTotal: 2 FAILED", (0, 0, 0, 2), True),
        ("k1 FAILED\nk2 FAILED\n2 FAILED\na PASSED\n1 FAILED", (1, 0, 0, 2), False),
        ("2 tests FAILED:\nk1 FAILED\nk2 FAILED", (0, 0, 0, 2), True),
    ],
)
def test_a_summary_is_held_against_the_lines(text, expected, passes):
    verdicts = judge(PLAIN, text, ["k?"])
    assert (counts(verdicts), not verdicts.reasons()) == (expected, passes)


def test_patterns_that_ask_for_a_count():
    assert judge(Results(passed="0 errors"), "done, 0 errors").reasons() == []
    assert judge(Results(passed=r"\d+ passed"), "== 0 passed in 1s ==").reasons()
    assert judge(Results(passed=r"\d+ passed"), "== 1 failed, 3 passed in 1s ==").reasons()


def test_no_driver_hides_a_test_that_failed_or_crashed():
    rng = random.Random(12)
    noise = ["warming up", "rank 0 of 2", "0 errors so far", "x" * 300, "[ 50%] Built"]
    for _ in range(1500):
        named = rng.random() < 0.6
        form = rng.choice(["{0} ... {1}", "[ {1} ] {0}", "{1}: {0}", *(["{1}", "{1}!!!", "Test {1}"] if named else [])])
        outcomes = ["PASSED"] * 4 + ["FAILED", "SKIPPED"] + (["crash"] if named else [])
        tests = {"first": "PASSED"} | {f"t{n}": rng.choice(outcomes) for n in range(rng.randint(1, 6))}
        known = [name for name in tests if rng.random() < 0.4]
        lines = []
        for name, outcome in tests.items():
            lines += [f"Running {name}:"] if named else []
            lines += rng.choices(noise, k=rng.randint(0, 3))
            if outcome != "crash":
                lines += [form.format(name, outcome)] * rng.randint(1, 2)
        said = list(tests.values())
        passed, failures = said.count("PASSED"), said.count("FAILED")
        summaries = [f"{passed} PASSED, {failures} FAILED", f"[  PASSED  ] {passed} tests.", f"FAILED: {failures}"]
        lines += rng.sample([*summaries, "All tests PASSED", f"{said.count('SKIPPED')} SKIPPED"], rng.randint(0, 2))
        if rng.random() < 0.5:
            lines += [f"{name} {outcome}" for name, outcome in tests.items() if outcome in ("PASSED", "FAILED")]
        bad = {name for name, outcome in tests.items() if outcome in ("FAILED", "crash")} - set(known)
        verdicts = judge(NAMED if named else PLAIN, "\n".join(lines), known, size=rng.choice([1, 3, 100]))
        assert (set(failed(verdicts)), bool(verdicts.reasons())) == (bad, bool(bad)), (lines, known)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1..3\nok 3\nok 1\nok 2", ""),
        ("1..3\nok 1\nok 2\nok 2", "not numbered 1 to 3"),
        ("1..12\n" + "".join(f"ok {n}\n" for n in (2, 3, 4, 5, 6, 7, 8, 9, 9, 10, 10, 11)), "not numbered"),
        ("1..2\nok 1\nBail out! no disk", "bailed out: no disk"),
        ("1..2\nok 1", "cut off"),
    ],
)
def test_tap_numbers_and_plans(text, reason):
    verdicts = judge(TAP, text)
    assert reason in "".join(verdicts.reasons()) and bool(verdicts.reasons()) == bool(reason)


def suite(*cases, **attributes):
    header = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<testsuites><testsuite {header}>{''.join(cases)}</testsuite></testsuites>"


def case(name, inner="", more=""):
    return f'<testcase classname="m" name="{name}" {more}>{inner}</testcase>'


MAY_FAIL = '<skipped message="TEST_CASE tagged with !mayfail"/>'


@pytest.mark.parametrize(
    ("xml", "expected", "reason"),
    [
        (suite(case("a"), case("b", MAY_FAIL + "<failure/>"), case("c", MAY_FAIL + "<error/>")), (1, 0, 2, 0), ""),
        (suite(case("a"), case("b", MAY_FAIL + "<error/>"), failures=1), (1, 0, 1, 0), "counts failures"),
        (suite(case("a", "<skipped/><failure/>")), (0, 1, 0, 0), "1 test failed"),
        (suite(case("a", more='status="run" result="skipped"')), (0, 0, 1, 0), "no test ran"),
        (suite(case("a"), case("a", "<skipped/>"), name="pytest"), (0, 0, 1, 0), "no test ran"),
        (suite(case("a"), case("b"), case("a", "<failure/>"), tests=2, failures=1), (1, 1, 0, 0), "m.a"),
        (suite(case("a", "<failure/>"), case("a"), tests=1, failures=0), (1, 0, 0, 0), ""),
        (suite(case("a", "<failure/>"), case("a"), name="pytest", failures=1), (0, 1, 0, 0), "m.a"),
        (suite(case("a", "<failure/>"), case("a"), tests=2), (1, 1, 0, 0), "m.a"),
        (suite(case("a", "<flakyFailure/>")), (1, 0, 0, 0), ""),
        (suite(case("known", "<failure/>"), failures=2), (0, 0, 0, 1), "counts failures"),
        (suite(case("known", "<failure/>"), failures=2, hostname="tbd"), (0, 0, 0, 1), ""),
        (suite(case("a"), case("", "<failure>set-up</failure>")), (1, 0, 0, 0), "outside its tests: set-up"),
    ],
)
def test_junit_dialects(tmp_path, xml, expected, reason):
    verdicts = report(tmp_path, xml, ["known"])
    assert counts(verdicts) == expected
    assert reason in "".join(verdicts.reasons()) and bool(verdicts.reasons()) == bool(reason)


@pytest.mark.parametrize("results", [JUNIT, PLAIN], ids=["junit", "patterns"])
def test_real_pytest(tmp_path, results):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").write_text(
        "import pytest\nclass TestX:\n  @pytest.mark.parametrize('x', [1, 2])\n  def test_b(self, x): assert x == 2\n"
        "def test_c(): assert False\n"
    )
    argv = [sys.executable, "-m", "pytest", "-v", "--junitxml=r.xml"]
    known = ["tests/test_a.py::TestX::test_b[1]", "tests/*.py::test_c"]
    whole = run(results, tmp_path, argv, known)
    assert (counts(whole), whole.reasons()) == ((1, 0, 0, 2), [])
    assert run(results, tmp_path, [*argv, "-x"], known).reasons() == STOPPED


def test_real_ctest(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text(
        'add_test(bad sh -c "echo boom; false")\nadd_test(off true)\nadd_test(good true)\n'
        "set_tests_properties(off PROPERTIES DISABLED 1)\n"
    )
    argv = [program("ctest"), "--output-junit", "r.xml"]
    assert run(JUNIT, tmp_path, argv).tests().failures == (("bad", "boom"),)
    for options in ([], ["-j2"], ["--repeat", "until-pass:2"]):
        whole = run(JUNIT, tmp_path, [*argv, *options], ["bad"])
        assert (counts(whole), whole.reasons()) == ((1, 0, 1, 1), [])
    assert run(JUNIT, tmp_path, [*argv, "--stop-on-failure"], ["bad"]).reasons() == STOPPED


def test_a_ctest_that_repeats_a_test_beside_others_has_not_stopped(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text(
        'add_test(bad sh -c "if test -e tried; then touch again; sleep 0.5; fi; touch tried; false")\n'
        'add_test(good sh -c "until test -e again; do sleep 0.01; done")\n'
    )
    argv = [program("ctest"), "--output-junit", "r.xml", "-j2", "--repeat", "until-pass:2"]
    assert run(JUNIT, tmp_path, argv, ["bad"]).reasons() == []


@pytest.mark.parametrize(
    "text",
    [
        "Test project a\n1/2 Test #1: a PASSED\nTest project b\n1/1 Test #1: c PASSED\n2/2 Test #2: b PASSED",
        "[==========] Running 1 test\n" * 2 + "a PASSED\n" + "rank 1 done[==========] 1 test from 1 suite ran.\n" * 2,
    ],
)
def test_drivers_that_write_at_once_have_not_stopped(text):
    assert judge(PLAIN, text).reasons() == []


@pytest.fixture(scope="module")
def googletest(tmp_path_factory):
    installed("/usr/include/gtest/gtest.h")
    folder = tmp_path_factory.mktemp("googletest")
    (folder / "a.cc").write_text(
        "#include <gtest/gtest.h>\nTEST(S, First) {}\nTEST(S, Bad) { FAIL(); }\nTEST(S, Good) {}\n"
        'TEST(S, Skip) { GTEST_SKIP() << "no GPU"; }\n'
        "struct F : testing::Test { static void SetUpTestSuite() { FAIL(); } };\nTEST_F(F, A) {}\n"
        "TEST(Quits, Quietly) { exit(0); }\n"
    )
    built = merged([program("g++"), "a.cc", "-lgtest_main", "-lgtest", "-pthread"], cwd=folder)
    assert built.returncode == 0, built.stdout
    return folder / "a.out"


@pytest.mark.parametrize(
    "results",
    [JUNIT, PLAIN._replace(skipped="SKIPPED"), Results(r"\[ +OK \]", "FAILED", "SKIPPED", r"\[ RUN +\] (\S+)")],
    ids=["junit", "patterns", "named"],
)
def test_real_googletest(tmp_path, googletest, results):
    def only(tests, *options):
        argv = [googletest, "--gtest_output=xml:r.xml", f"--gtest_filter={tests}", *options]
        return run(results, tmp_path, argv, ["S.Bad"], show=not (options and results.junit))

    whole = only("S.*")
    assert (counts(whole), whole.reasons()) == ((2, 0, 1, 1), [])
    assert only("S.Bad:S.Skip").reasons() == []
    assert only("S.*", "--gtest_fail_fast").reasons() == STOPPED
    assert only("S.*:F.*").reasons()
    assert only("S.First:Quits.*").reasons()
    assert only("nothing").reasons()[0].startswith("no test ran")


def test_what_a_test_of_ctest_prints_is_about_itself(tmp_path, googletest):
    (tmp_path / "CTestTestfile.cmake").write_text(
        f"add_test(quits {googletest} --gtest_filter=Quits.*)\nadd_test(good true)\n"
        "set_tests_properties(quits PROPERTIES PASS_REGULAR_EXPRESSION PASSED)\n"
    )
    verdicts = run(JUNIT, tmp_path, [program("ctest"), "--output-on-failure", "--output-junit", "r.xml"], ["quits"])
    assert (counts(verdicts), verdicts.reasons()) == ((1, 0, 0, 1), [])


def test_real_automake_with_folders(tmp_path):
    files = {
        "configure.ac": "AC_INIT([a],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_OUTPUT([Makefile a/Makefile b/Makefile])\n",
        "Makefile.am": "SUBDIRS = a b\nwrapper:\n\t$(MAKE) check\n",
        "a/Makefile.am": "TESTS = bad\nLOG_COMPILER = sh\n",
        "a/bad": "exit 1",
        "b/Makefile.am": "TESTS = good\ncheck_SCRIPTS = good\nLOG_COMPILER = sh\ngood:\n\t$(BUILD) $@\n",
    }
    Repo(tmp_path, files)
    assert merged(["sh", "-c", f"{program('autoreconf')} -i && ./configure"], cwd=tmp_path).returncode == 0

    def make(*words):
        return run(Results("^PASS:", "^FAIL:"), tmp_path, ["env", "LC_ALL=C", "make", *words], ["bad"]).reasons()

    assert make("check") == ["make stopped in the first folder with a failure; use `make -k`"]
    assert make("-k", "check", "BUILD=false") == ["make failed at good, which is no test"]
    assert make("-k", "check", "BUILD=touch") == make("-k", "wrapper") == []


def test_real_automake(tmp_path):
    files = {
        "configure.ac": "AC_INIT([a],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "TESTS = good bad skip\nLOG_COMPILER = sh\n",
    }
    for name, text in (files | {"good": "", "bad": "exit 1", "skip": "exit 77"}).items():
        (tmp_path / name).write_text(text)
    assert merged(["sh", "-c", f"{program('autoreconf')} -i && ./configure"], cwd=tmp_path).returncode == 0
    verdicts = run(Results(r"\bPASS:", r"\b(FAIL|XPASS|ERROR):", "SKIP:"), tmp_path, ["make", "check"], ["bad"])
    assert (counts(verdicts), verdicts.reasons()) == ((1, 0, 1, 1), [])


@pytest.mark.parametrize("bring", [os.symlink, os.rename, shutil.copytree])
def test_an_old_report_never_counts_however_it_comes_into_view(tmp_path, bring):
    root, logs = tmp_path / "root", tmp_path / "logs"
    for folder in (root, logs / "pkg/gone", logs / "pkg/live"):
        folder.mkdir(parents=True)
    (logs / "pkg/gone/test.xml").write_text(suite(case("gone", "<failure/>")))
    verdicts = Verdicts(Results(junit=("testlogs/**/test.xml", "testlogs/*/gone/*")), [str(root)], [], hide)
    bring(logs, root / "testlogs")
    (root / "testlogs/pkg/live/test.xml").write_text(suite(case("live")))
    assert counts(feed(verdicts)) == (1, 0, 0, 0)
    assert verdicts.reasons() == ["the step wrote no report testlogs/*/gone/*; what matches is older than the step"]


def test_a_new_report_counts_where_the_file_servers_clock_is_behind(tmp_path, monkeypatch):
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)
    assert counts(report(tmp_path, suite(case("a")))) == (1, 0, 0, 0)


@pytest.fixture
def linked(tmp_path):
    """A project with a link to a folder outside it, which has links of its own."""
    for name in ("root/own.log", "outside/pkg/a.log", "private/key.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"root/logs": "../outside", "outside/loop": ".", "outside/key.log": "../private/key.log"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    return str(tmp_path / "root")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("logs/**/a.log", ["logs/pkg/a.log"]),
        ("**/logs/**/a.log", ["logs/pkg/a.log"]),
        ("logs/pkg", ["logs/pkg", "logs/pkg/a.log"]),
        ("logs", ["logs"]),
        ("**/*.log", ["own.log"]),
        ("*/pkg/a.log", []),
    ],
)
def test_a_glob_enters_only_the_links_that_it_names(linked, pattern, found):
    assert globs.within(linked, pattern) == found


def test_artifacts_behind_a_named_link(linked, tmp_path):
    said = []
    kept = artifacts.keep(linked, ["logs", "../private/*"], str(tmp_path / "private"), said.append)
    assert (kept, said) == (["artifacts/logs/pkg/a.log"], ["No file to keep for the artifact ../private/*"])


def test_names_that_the_upload_refuses(tmp_path):
    root, job = tmp_path / "root", tmp_path / "job"
    for folder in (root / "at 1:2", job / "at 1:2"):
        folder.mkdir(parents=True)
        for name in ("a:b", "a%3Ab", "c\udcff"):
            (folder / name).write_bytes(os.fsencode(name))
    artifacts.keep(str(root), ["*"], str(job), print)
    artifacts.rename_refused(str(job))
    files = [path for path in job.rglob("*") if path.is_file()]
    assert len(files) == 6 and not any(":" in str(path.relative_to(job)) for path in files)
    assert {path.name: path.read_bytes() for path in (job / "at 1%3A2").iterdir()} == {
        "a%3Ab": b"a%3Ab",
        "a%3Ab~": b"a:b",
        "c%FF": b"c\xff",
    }


def test_a_probe_masks_its_clues():
    active = Active(Probe(("io", "net"), r"^Active: (\S+)"), hide)
    active.read(["Active: net", "Active: appio", "io is off", f"  token {SECRET}"])
    assert active.reasons() == ["io is not active: io is off token ***"]


@pytest.mark.parametrize(("options", "seconds"), [([], "0"), (["--launch-timeout", "90"], "90")])
def test_the_real_sanitizer_takes_one_launch_timeout(tmp_path, compute_sanitizer, options, seconds):
    log = tmp_path / "log"
    _, *arguments = sanitizer.command("memcheck", options, str(log))
    assert arguments[arguments.index("--launch-timeout") + 1] == seconds
    ended = merged([compute_sanitizer, *arguments, "true"])
    assert log.read_text().startswith("========= COMPUTE-SANITIZER")
    assert sanitizer.judge("memcheck", str(log), ended.returncode).state == "missing"
