"""pytest's options, marks and fixtures keep their meaning when the engine drives it."""

from xml.etree import ElementTree

import pytest

from ci_gen.runtime.core.saved_plan import Shard
from ci_gen.runtime.job.testing import from_pytest
from tests.helpers import Repo
from tests.job.packing import run

# Workers that load only these plug-ins start sooner.
ENV = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUNBUFFERED": ""}
XDIST = "-p xdist"

# `meet` waits for a second worker, so that a test does not depend on which starts first.
CONFTEST = """
    import glob, os, time, pytest

    def note(*words):
        with open("notes", "a") as file:
            print(os.getpid(), *words, file=file)

    def meet():
        open(f"met-{os.getpid()}", "w").close()
        while len(glob.glob("met-*")) < 2:
            time.sleep(0.01)
"""


def suite(root, arguments="", env=(), conftest="", **options):
    files = {f"{name}.py": options.pop(name) for name in list(options) if name.startswith("test_")}
    Repo(root, {"pytest.ini": "", "helpers.py": CONFTEST, "conftest.py": conftest, **files})
    return run(root, "pytest", arguments, env={**ENV, **dict(env)}, **options)


def notes(root):
    """What each process noted, in order."""
    found = {}
    for line in (root / "notes").read_text().splitlines():
        pid, _, words = line.partition(" ")
        found.setdefault(pid, []).append(words)
    return list(found.values())


def test_verdicts_options_and_the_report(tmp_path):
    ran = suite(
        tmp_path,
        '-k "not $UNWANTED"\n test_*.py --junitxml=out/report.xml',
        env={"UNWANTED": "deselected"},
        known_failures=["test_a.py::test_known[*]"],
        test_a="""
            import os, pytest
            @pytest.fixture
            def dirty():
                yield
                raise OSError("in teardown")
            def test_passes(): pass
            def test_deselected(): assert 0
            def test_fails():
                print("said so")
                assert 1 == 2, "not a timeout"  # nor out of memory
            @pytest.mark.parametrize("n", [1])
            def test_known(n): assert 0
            def test_teardown(dirty): pass
            def test_skips(): pytest.skip("why not")
            @pytest.mark.xfail
            def test_xfail(): assert 0
            @pytest.mark.xfail
            def test_xpass(): pass
            @pytest.mark.xfail(strict=True)
            def test_strict(): pass
        """,
        test_b="import pytest; pytest.importorskip('not_installed')",
    )
    assert (ran.counts, ran.tests.known) == ((2, 3, 3), 1)
    failures = {name.partition("::")[2]: detail for name, detail in ran.tests.failures}
    assert set(failures) == {"test_fails", "test_teardown", "test_strict"}
    assert "said so" in failures["test_fails"] and "assert 1 == 2" in failures["test_fails"]
    assert len(ran.reasons) == 1 and "AGAIN" not in ran.log
    report = ElementTree.parse(tmp_path / "out/report.xml").find("testsuite")
    assert [report.get(name) for name in ("tests", "failures", "skipped")] == ["9", "4", "3"]
    assert report.find("testcase[@name='test_known[1]']").get("classname") == "test_a"


def test_fixtures_are_made_once_for_each_scope_and_worker(tmp_path):
    module = """
        import pytest
        from helpers import meet, note
        @pytest.mark.parametrize("n", range(3))
        def test_it(n, per_module, worker_id, tmp_path):
            meet()
            assert tmp_path.parent.name == worker_id
    """
    conftest = """
        import pytest
        from helpers import note
        @pytest.fixture(scope="session")
        def per_session():
            note("+session"); yield; note("-session")
        @pytest.fixture(scope="module")
        def per_module(per_session, request):
            note("+" + request.node.name); yield; note("-" + request.node.name)
    """
    ran = suite(tmp_path, XDIST + " -n 2", conftest=conftest, parallel=4, test_a=module, test_b=module)
    assert (ran.counts, ran.reasons) == ((6, 0, 0), [])
    assert len(notes(tmp_path)) == 2
    for first, *modules, last in notes(tmp_path):
        assert (first, last) == ("+session", "-session")
        assert [name[0] for name in modules] == ["+", "-"] * (len(modules) // 2)
    assert sum(map(len, notes(tmp_path))) <= 12  # of 16, if each test had its own


def test_a_later_file_does_not_spoil_an_earlier_one(tmp_path):
    victim = "import os\ndef test(): assert 'SPOILT' not in os.environ"
    spoiler = "import os, pytest\n@pytest.mark.parametrize('n', range(9))\ndef test(n): os.environ['SPOILT'] = '1'"
    ran = suite(tmp_path, test_a=victim, test_b=victim, test_c=victim, test_z=spoiler, parallel=2)
    assert (ran.reasons, ran.tests.passed) == ([], 12)


def test_a_crash_an_exit_or_a_hang_costs_one_test(tmp_path):
    test_a = """
        import os, time, pytest
        def test_1(): pass
        def test_exits(): os._exit(0)
        def test_2(): pass
        def test_quits(): pytest.exit("enough", 0)
        def test_hangs(): time.sleep(100)
        def test_3(): pass
    """
    ran = suite(tmp_path, test_a=test_a, timeout_minutes=0.02, parallel=1)
    assert ran.counts == (3, 3, 0)
    assert ran.tests.failed_names == tuple(f"test_a.py::test_{name}" for name in ("exits", "quits", "hangs"))


@pytest.mark.parametrize(
    ("arguments", "conftest", "test_a", "reason"),
    [
        ("-k nothing", "", "def test_a(): pass", "pytest did not collect the tests: no test was collected"),
        ("--collect-only", "", "def test_a(): pass", "pytest did not collect the tests: exit status 0"),
        ("--setup-only", "", "def test_a(): pass", "the test test_a.py::test_a went missing: pytest did not run it"),
        (
            "",
            "def pytest_runtest_call(item): item.session.testsfailed += 1",
            "def test_a(): pass",
            "pytest failed outside its tests: exit status 1",
        ),
        (
            "",
            "def pytest_sessionfinish(session):\n"
            "    session.exitstatus = len(session.config.pluginmanager.getplugin('terminalreporter').stats['skipped'])",
            "import pytest\ndef test_a(): pytest.skip()",
            "pytest failed outside its tests: exit status 1",
        ),
        (
            "",
            "def pytest_sessionfinish(session): session.exitstatus = 1",
            "def test_a(): pass",
            "pytest failed outside its tests: exit status 1",
        ),
    ],
)
def test_what_fails_outside_the_tests(tmp_path, arguments, conftest, test_a, reason):
    assert suite(tmp_path, arguments, conftest=conftest, test_a=test_a, parallel=1).reasons == [reason]


def test_ids_that_differ_between_processes_lose_no_test(tmp_path):
    test_a = """
        import os, pytest
        from helpers import meet, note
        @pytest.mark.parametrize("n", range(4), ids=lambda n: os.urandom(4).hex())
        def test_random(n): meet(); note("random", n)
        class Thing:
            def __init__(self, n): self.n = n
        @pytest.mark.parametrize("thing", [Thing(n) for n in range(4)], ids=repr)
        def test_address(thing): meet(); note("address", thing.n)
        @pytest.mark.parametrize("pair", {(letter,) for letter in "abcd"})
        def test_set(pair): meet(); note("set", *pair)
    """
    assert suite(tmp_path, test_a=test_a).counts == (12, 0, 0)
    assert len({words for process in notes(tmp_path) for words in process}) == 12


def test_a_group_stays_together_in_shards_and_when_it_runs_again(tmp_path):
    test_a = """
        import os, pytest
        state = []
        @pytest.mark.xdist_group("g")
        @pytest.mark.parametrize("n", range(3))
        def test_steps(n):
            assert state == list(range(n))
            if n == 1 and "OMP_NUM_THREADS" in os.environ:
                pytest.skip("Insufficient cuda memory")
            state.append(n)
        def test_other(): pass
    """
    shards = [suite(tmp_path, XDIST, test_a=test_a, shard=Shard(n, 2)) for n in (1, 2)]
    assert [(ran.counts, ran.reasons) for ran in shards] == [((3, 0, 0), []), ((1, 0, 0), [])]
    assert shards[0].log.count("AGAIN") == 1


def test_a_test_that_skips_for_want_of_free_memory_runs_again_alone(tmp_path):
    test_a = """
        import os, pytest
        @pytest.mark.parametrize("why", ["needs 20 GB", "too little GPU memory", "free VRAM is low", "needs Hopper"])
        def test_a(why):
            if "OMP_NUM_THREADS" in os.environ:
                pytest.skip(why)
    """
    ran = suite(tmp_path, test_a=test_a)
    assert (ran.counts, ran.log.count("AGAIN")) == ((3, 0, 1), 3)


def test_a_test_that_skips_under_xdist_runs_alone_unless_xdist_was_asked_for(tmp_path):
    test_a = """
        import os, pytest
        @pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="timing is unreliable under pytest-xdist")
        def test_by_variable(): pass
        def test_by_fixture(worker_id):
            if worker_id != "master": pytest.skip("runs only serially")
        def test_other(): pytest.skip("no GPU")
    """
    ran = suite(tmp_path, XDIST, test_a=test_a)
    assert (ran.counts, ran.log.count("AGAIN")) == ((2, 0, 1), 2)
    ran = suite(tmp_path, f"{XDIST} -n 2", test_a=test_a, history=f"{tmp_path}/other.json")
    assert (ran.counts, ran.log.count("AGAIN")) == ((0, 0, 3), 0)


def test_a_file_that_skips_under_xdist_is_not_lost(tmp_path):
    test_b = """
        import os, pytest
        if "PYTEST_XDIST_WORKER" in os.environ: pytest.skip("not under xdist", allow_module_level=True)
        def test_b(): pass
    """
    (reason,) = suite(tmp_path, XDIST, test_a="def test_a(): pass", test_b=test_b).reasons
    assert reason.startswith("the test test_b.py went missing: the whole file skips beside other tests")
    assert suite(tmp_path, XDIST, parallel=1).counts == (2, 0, 0)


def test_x_stops_at_the_first_failure_that_is_not_flaky(tmp_path):
    test_a = """
        import os, pytest
        @pytest.fixture(scope="module")
        def shaky():
            first = not os.path.exists("tried")
            open("tried", "w").close()
            assert not first
        def test_flaky(shaky): pass
        def test_fails(): assert 0
        def test_never(): pass
    """
    ran = suite(tmp_path, "-x", test_a=test_a, parallel=1, retries=1)
    assert (ran.counts, ran.tests.flaky) == ((1, 1, 0), ("test_a.py::test_flaky",))
    assert ran.reasons[1] == "1 test got no verdict, as pytest was told to stop at 1 failure: test_a.py::test_never"
    (tmp_path / "tried").unlink()
    assert suite(tmp_path, "-x", test_a=test_a, parallel=1).counts == (0, 1, 0)


def test_a_failure_is_shown_once_and_masked_before_it_is_cut(tmp_path):
    secret = "hunter2" * 8
    test_a = "def test_a(): raise OSError('x' * 170 + 'hunter2' * 8)"
    ran = suite(tmp_path, "-ra", test_a=test_a, hide=lambda text: text.replace(secret, "***"))
    assert "xhunter2" not in ran.log.replace(secret, "***") + ran.tests.failures[0].detail
    assert ran.log.count("FAILED") == ran.log.count("def test_a") == 1


def test_a_retry_forgets_failed_subtests(tmp_path):
    test_a = """
        import os
        def test_a(subtests):
            with subtests.test():
                first = not os.path.exists("tried")
                open("tried", "w").close()
                assert not first
    """
    assert suite(tmp_path, test_a=test_a, retries=1).tests.flaky == ("test_a.py::test_a",)


@pytest.mark.parametrize("parallel", [1, 2])
def test_a_retry_has_nothing_of_the_first_try(tmp_path, parallel):
    test_a = """
        import os, pytest
        calls = []
        def test_first_call():
            calls.append(1)
            assert len(calls) > 1
        @pytest.mark.parametrize("values", [[1, 0]])
        def test_parameter(values): assert values.pop()
        @pytest.fixture(scope="session")
        def server():
            if not os.path.exists("tried"):
                open("tried", "w").close()
                raise OSError
        def test_flaky_fixture(server): pass
        @pytest.mark.xdist_group("g")
        class TestInOrder:
            def test_1(self): TestInOrder.ready = True
            def test_2(self):
                first = not os.path.exists("tried-2")
                open("tried-2", "w").close()
                assert self.ready and not first
    """
    ran = suite(tmp_path, XDIST, test_a=test_a, retries=1, parallel=parallel)
    assert sorted(ran.tests.failed_names) == ["test_a.py::test_first_call", "test_a.py::test_parameter[values0]"]
    assert sorted(ran.tests.flaky) == ["test_a.py::TestInOrder::test_2", "test_a.py::test_flaky_fixture"]
    assert (ran.counts, len(ran.reasons)) == ((3, 2, 0), 1)


def test_a_hook_may_look_at_the_next_test(tmp_path):
    conftest = """
        from helpers import note
        def pytest_runtest_teardown(item, nextitem):
            note(nextitem is None or nextitem.module is not item.module)
    """
    ran = suite(tmp_path, conftest=conftest, test_a="def test_1(): pass\ndef test_2(): pass", parallel=1)
    assert (ran.reasons, notes(tmp_path)) == ([], [["False", "True"]])


def test_all_workers_have_one_seed_for_pytest_randomly(tmp_path):
    conftest = "def pytest_addoption(parser): parser.addoption('--randomly-seed', default='default')"
    test_a = """
        import pytest
        from helpers import meet, note
        @pytest.mark.parametrize("n", range(2))
        def test_a(n, pytestconfig): meet(); note(int(pytestconfig.option.randomly_seed))
    """
    assert suite(tmp_path, conftest=conftest, test_a=test_a).counts == (2, 0, 0)
    first, second = notes(tmp_path)
    assert first == second


def test_skipped_tests_are_spread_over_the_shards(tmp_path):
    test_a = """
        import pytest, time
        @pytest.mark.parametrize("n", range(3))
        def test_runs(n): time.sleep(0.1)
        @pytest.mark.skip
        @pytest.mark.parametrize("n", range(6))
        def test_skips(n): pass
    """
    seconds = suite(tmp_path, test_a=test_a).seconds
    shards = [suite(tmp_path, test_a=test_a, shard=Shard(n, 2), shared_seconds=seconds) for n in (1, 2)]
    assert min(ran.tests.skipped for ran in shards) >= 2


def test_uncaptured_output_stays_with_its_test(tmp_path):
    ran = suite(tmp_path, "-s", test_a="def test_1(): print('first')\ndef test_2(): assert print('second')", parallel=1)
    assert "s)\nfirst\nFAILED" in ran.log
    assert "\nsecond\n" in ran.tests.failures[0].detail and "\nfirst" not in ran.tests.failures[0].detail


def test_a_pytest_that_a_test_starts_is_a_plain_one(tmp_path):
    test_a = """
        import os, subprocess, sys
        def test_inner(): pass
        def test_outer():
            assert os.environ["PYTHONPATH"] == "/somewhere" and "CI_GEN_WORKER" not in os.environ
            assert sys.argv[1:] == ["-k", "outer"]
            said = subprocess.check_output([sys.executable, "-m", "pytest", "-k", "inner"], text=True)
            assert "1 passed" in said
    """
    assert suite(tmp_path, "-k outer", env={"PYTHONPATH": "/somewhere"}, test_a=test_a, parallel=1).counts == (1, 0, 0)


def test_a_worker_that_cannot_start_beside_another_loses_no_test(tmp_path):
    conftest = """
        import fcntl
        lock = open("lock", "w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            open("tried", "a").write("x")
    """
    test_a = """
        import time
        def test_1():
            while open("tried").read() != "xx": time.sleep(0.01)
        def test_2(): pass
    """
    ran = suite(tmp_path, conftest=conftest, test_a=test_a)
    assert (ran.counts, ran.reasons) == ((2, 0, 0), [])


def test_a_worker_that_hangs_as_it_starts_does_not_hold_the_step(tmp_path, monkeypatch):
    monkeypatch.setattr(from_pytest, "START_GRACE_S", 0)
    conftest = """
        import os, time
        def pytest_sessionstart():
            if os.path.exists("first"):
                open("second", "w").close()
                time.sleep(1000)
            open("first", "w").close()
    """
    test_a = """
        import os, time
        def test_1():
            while not os.path.exists("second"): time.sleep(0.01)
        def test_2(): pass
    """
    ran = suite(tmp_path, conftest=conftest, test_a=test_a)
    assert (ran.counts, ran.reasons, ran.stopped) == ((2, 0, 0), [], "")
    assert "A worker never finished starting" in ran.log


def test_without_the_terminal(tmp_path):
    test_a = "def test_1(): pass\ndef test_2(): assert print('said so')"
    ran = suite(tmp_path, "-p no:terminal", test_a=test_a, parallel=1)
    assert (ran.counts, ran.reasons) == ((1, 1, 0), ["1 test failed: test_a.py::test_2"])
    assert "\nsaid so" in ran.tests.failures[0].detail


def test_the_reason_names_a_broken_import(tmp_path):
    ran = suite(tmp_path, "--color=yes", test_a="import absent", test_b="import absent", test_c="def test_c(): pass")
    assert ran.reasons == [
        "pytest could not collect test_a.py: ModuleNotFoundError: No module named 'absent' (and 1 other file)"
    ]


def test_a_file_that_is_not_collected_is_no_known_failure(tmp_path):
    files = {"test_a": "def test_1(): assert 0", "test_b": "import absent"}
    ran = suite(tmp_path, "--continue-on-collection-errors", known_failures=["test_*"], parallel=1, **files)
    assert (ran.tests.known, ran.tests.failed_names, ran.tests.not_started) == (1, ("test_b.py",), ("test_b.py",))
    assert ran.reasons[1] == "`known-failures` does not excuse a test that did not start: test_b.py"


def test_a_frameworks_cache_of_gpu_memory_is_measured_and_released(tmp_path):
    test_a = """
        import sys, types
        cuda = sys.modules["torch.cuda"] = types.SimpleNamespace(held=0, is_initialized=lambda: True)
        cuda.memory_reserved, cuda.empty_cache = lambda: cuda.held, lambda: setattr(cuda, "held", 0)
        def test_large(): cuda.held = 3 << 30
        def test_next(): assert cuda.held == 0
    """
    assert suite(tmp_path, test_a=test_a, parallel=1).counts == (2, 0, 0)
    assert ",3072," in (tmp_path / "history/step.json").read_text()
