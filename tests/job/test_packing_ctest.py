"""CTest's properties and options keep their meaning when the engine drives it."""

import json
import re
import subprocess
import textwrap
from xml.etree import ElementTree

import pytest

from ci_gen.runtime.core.record import fingerprint
from ci_gen.runtime.core.saved_plan import Shard
from tests.helpers import Repo
from tests.job.packing import run
from tests.tools.system import program

HEAD = """
cmake_minimum_required(VERSION 3.20)
project(stand_in NONE)
enable_testing()
function(t name script)
  add_test(NAME ${name} COMMAND sh -c "${script}" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
  if(ARGN)
    set_tests_properties(${name} PROPERTIES ${ARGN})
  endif()
endfunction()
"""
FIXTURE = """
    t(first "true")
    t(down "rm up && echo down >>log" FIXTURES_CLEANUP f)
    t(a "test -e up" FIXTURES_REQUIRED f)
    t(b "test -e up" FIXTURES_REQUIRED f)
    t(up "! test -e broken && touch up && echo up >>log" FIXTURES_SETUP f)
    t(later "test -e early" DEPENDS early)
    t(early "sleep 0.1 && touch early")
"""


@pytest.fixture
def project(tmp_path):
    def configure(tests, **files):
        program("ctest")
        Repo(tmp_path, {"CMakeLists.txt": HEAD + textwrap.dedent(tests), **files})
        subprocess.run([program("cmake"), "-B", "build"], cwd=tmp_path, check=True, capture_output=True)
        return lambda arguments="", **options: run(tmp_path, "ctest", f"--test-dir build {arguments}", **options)

    return configure


def verdicts(ran):
    return {name: word for word, name in re.findall(r"(?m)^(PASSED|FAILED|SKIPPED|FLAKY) +(.*?) \([\d.]+ s\)", ran.log)}


def test_ctest_judges_each_test(project, tmp_path):
    ctest = project("""
        t("odd [name] ***Failed" "echo one && printf two")
        t(fails "echo '1/1 Test #2: fails ....   Passed    0.00 sec' && false")
        t(will_fail "false" WILL_FAIL ON)
        t(will_not "true" WILL_FAIL ON)
        t(regex "echo fine && false" PASS_REGULAR_EXPRESSION fine)
        t(no_regex "true" PASS_REGULAR_EXPRESSION fine)
        t(bad_regex "echo oops" FAIL_REGULAR_EXPRESSION oops)
        t(skips "exit 77" SKIP_RETURN_CODE 77)
        t(disabled "false" DISABLED ON)
        t(slow "sleep 100" TIMEOUT 0.2)
        t(env "test $X = 1" ENVIRONMENT X=1)
        add_test(NAME unbuilt COMMAND ./nothing)
    """)
    ran = ctest("--output-junit report.xml --output-on-failure -Q -j 8")
    assert sorted(ran.tests.failed_names) == ["bad_regex", "fails", "no_regex", "slow", "unbuilt", "will_not"]
    assert (ran.counts, len(ran.reasons)) == ((4, 6, 2), 1)
    assert re.search(r"PASSED  odd \[name\] \*\*\*Failed \(.*\)\none\ntwo\n", ran.log)
    assert len(ElementTree.parse(tmp_path / "build/report.xml").findall("*/testcase")) == 12


@pytest.mark.parametrize(
    ("arguments", "names"),
    [("-R b", "b"), ("-E a", "bcd"), ("-L gpu", "bd"), ("-LE gpu -E a", "c"), ("-E a -I 2,3", "cd")],
)
def test_the_users_filters(project, arguments, names):
    ctest = project('t(a "true")\nt(b "true" LABELS gpu)\nt(c "true")\nt(d "true" LABELS gpu)')
    assert verdicts(ctest(arguments)) == dict.fromkeys(names, "PASSED")


def test_a_preset_and_tests_of_one_name(project, tmp_path):
    presets = {
        "version": 3,
        "configurePresets": [{"name": "c", "binaryDir": "build"}],
        "testPresets": [{"name": "p", "configurePreset": "c", "filter": {"exclude": {"name": "a"}}}],
    }
    project(
        't(a "false")\nt(b "true")\nadd_subdirectory(sub)',
        **{"CMakePresets.json": json.dumps(presets), "sub/CMakeLists.txt": 't(b "false")'},
    )
    assert verdicts(run(tmp_path, "ctest", "--preset p")) == {"b": "PASSED", "b (2)": "FAILED"}


def test_fixtures_and_depends(project, tmp_path):
    ctest = project(FIXTURE)
    assert ctest(parallel=4).counts == (7, 0, 0)
    assert (tmp_path / "log").read_text() == "up\ndown\n"
    assert verdicts(ctest(only=["b"])) == dict.fromkeys(["up", "b", "down"], "PASSED")
    (tmp_path / "broken").touch()
    ran = ctest("-R ^a")
    assert ran.tests.failed_names == ("up", "a", "down")
    assert ran.tests.failures[1].detail == "not run: its fixture up failed"


def test_a_test_that_did_not_start_is_no_known_failure(project):
    ctest = project("""
        add_test(NAME unbuilt COMMAND ./nothing)
        add_test(NAME no_program COMMAND ${CMAKE_SOURCE_DIR}/CMakeLists.txt)
        t(no_input "true" REQUIRED_FILES absent)
        t(up "false" FIXTURES_SETUP f)
        t(needs_it "true" FIXTURES_REQUIRED f)
    """)
    ran = ctest(known_failures=["*"])
    assert sorted(ran.tests.not_started) == ["needs_it", "no_input", "no_program", "unbuilt"]
    assert (ran.tests.known, ran.tests.failed) == (1, 4)


def test_each_shard_has_its_fixtures_and_counts_them_once(project, tmp_path):
    ctest = project(FIXTURE)
    shards = []
    for number in (1, 2, 3):
        (tmp_path / "early").unlink(missing_ok=True)
        shards.append(ctest(shard=Shard(number, 3)))
    assert [ran.reasons for ran in shards] == [[]] * 3
    assert fingerprint(name for ran in shards for name in ran.seconds) == shards[0].tests.listing
    assert sum(ran.tests.passed for ran in shards) == 7


def test_a_fixture_lasts_until_a_test_has_run_again(project, tmp_path):
    script = "test -e up && (test -z $OMP_NUM_THREADS || ! echo out of memory)"
    ran = project(FIXTURE + f't(large "{script}" FIXTURES_REQUIRED f)')()
    assert (ran.counts, ran.log.count("AGAIN")) == ((8, 0, 0), 1)
    assert (tmp_path / "log").read_text() == "up\ndown\n"


def test_a_shortage_does_not_pass_for_the_expected_failure(project):
    ctest = project('t(a "test -z $OMP_NUM_THREADS || ! echo out of memory" WILL_FAIL ON)\nt(b "true")')
    assert ctest().tests.failed_names == ("a",)


def test_locks_serial_and_processors(project):
    hold = "mkdir {0} && sleep 0.1 && rmdir {0}"
    tests = [f't(lock{n} "{hold.format("on-l")}" RESOURCE_LOCK l)' for n in range(3)]
    tests += [f't(wide{n} "{hold.format("on-w")}" PROCESSORS 3)' for n in range(2)]
    tests += ['t(serial "sleep 0.05 && ! ls -d on-*" RUN_SERIAL ON)']
    assert project("\n".join(tests))(parallel=4).counts == (6, 0, 0)


def test_resource_groups_are_left_to_one_ctest(project, tmp_path):
    spec = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0"}, {"id": "1"}]}]}
    script = "mkdir $CTEST_RESOURCE_GROUP_0_GPUS && sleep 0.1 && rmdir $CTEST_RESOURCE_GROUP_0_GPUS && test -e up"
    tests = [f't(gpu{n} "{script}" RESOURCE_GROUPS gpus:1 FIXTURES_REQUIRED f)' for n in range(4)]
    tests.append('t(large "test -e up && (test -z $OMP_NUM_THREADS || ! echo out of memory)" FIXTURES_REQUIRED f)')
    ctest = project(FIXTURE + "\n".join(tests), **{"spec.json": json.dumps(spec)})
    ran = ctest(f"--resource-spec-file {tmp_path}/spec.json", parallel=4, alone=("first",))
    assert (ran.counts, ran.reasons, ran.log.count("AGAIN")) == ((12, 0, 0), [], 1)


def test_a_hang_in_a_batch_costs_one_test(project, tmp_path):
    ctest = project('foreach(n RANGE 150)\nt(t${n} "echo ${n} >>log")\nendforeach()\nt(hangs "sleep 100")')
    ran = ctest(timeout_minutes=0.015)
    assert (ran.counts, ran.tests.failed_names) == ((151, 1, 0), ("hangs",))
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(151))


def test_repeat_and_stop_on_failure(project):
    ctest = project('t(a "test -e seen || ! touch seen")\nt(b "false")\nt(c "true")')
    assert verdicts(ctest("--repeat until-pass:2")) == {"a": "FLAKY", "b": "FAILED", "c": "PASSED"}
    assert verdicts(ctest("--repeat until-fail:2 -E b")) == {"a": "PASSED", "c": "PASSED"}
    assert verdicts(ctest("--stop-on-failure -j1")) == {"a": "PASSED", "b": "FAILED"}


def test_what_cannot_be_listed(project, tmp_path):
    ctest = project('t(a "true")')
    assert ctest("-R nothing").reasons == ["no test was listed"]
    assert ctest("-T memcheck").reasons == ["`tests` cannot drive ctest -T: remove it, or call ctest in `run`"]
    assert run(tmp_path, "ctest", "--test-dir nowhere").reasons[0].startswith("ctest listed no tests")


def test_tests_are_discovered_by_one_ctest_at_a_time(project):
    discover = """
        set(found ${CMAKE_CURRENT_LIST_DIR}/found.cmake)
        if(NOT EXISTS ${found})
          file(WRITE ${found} "add_test(early true)\\n")
          execute_process(COMMAND sleep 0.3)
          file(APPEND ${found} "add_test(late false)\\n")
        endif()
        include(${found})
    """
    ctest = project("set_directory_properties(PROPERTIES TEST_INCLUDE_FILES ${CMAKE_SOURCE_DIR}/d)", d=discover)
    assert ctest().reasons == ["1 test failed: late"]
