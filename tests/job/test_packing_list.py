"""The engine behind `tests`, through `list`: verdicts, limits, packing and what is learned."""

import json
import os
import time

import pytest

from ci_gen.runtime.core.record import GpuUse, fingerprint
from ci_gen.runtime.core.saved_plan import Shard
from ci_gen.runtime.job import drivers
from ci_gen.runtime.job.definition import Results
from ci_gen.runtime.job.gpus import Device
from ci_gen.runtime.job.testing import limits
from ci_gen.runtime.job.testing.usage import GpuMeter
from tests.job import packing_gpu
from tests.job.packing import run

WORDS = Results(passed="PASSED", failed="FAILED", skipped="SKIPPED")
# Waits until this many tests have come to it, so they must run at once.
MEET = 'touch "met-$CI_TEST"; until [ $(ls met-* | wc -l) -ge %d ]; do sleep 0.01; done'


def listed(root, *commands, **options):
    (root / "tests").write_text("".join(f"{command}\n" for command in commands))
    return run(root, "list", "cat tests", **options)


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Gives the options for a job that leases these GPUs of the stand-in."""
    for name, value in packing_gpu.install(tmp_path / "gpu").items():
        monkeypatch.setenv(name, value)

    def lease(*numbers):
        env = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, numbers))}
        return {"devices": [Device(str(n), f"GPU-{n}") for n in numbers], "vendor": "nvidia", "env": env}

    return lease


def test_each_test_gets_one_verdict(tmp_path):
    ran = listed(tmp_path, "echo a >>ran", "", "echo why; exit 3", "kill -SEGV $$", "echo a >>ran")
    assert ran.counts == (1, 2, 0)
    assert (tmp_path / "ran").read_text() == "a\n"
    assert dict(ran.tests.failures) == {
        "echo why; exit 3": "exit status 3\nwhy",
        "kill -SEGV $$": "killed: Segmentation fault",
    }
    assert ran.tests.listing == ran.tests.share == fingerprint(ran.seconds)
    assert ran.tests.listed == len(ran.tests.slowest) == 3


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ("true", "no test was listed"),
        ("echo true; exit 2", "listing the tests failed: exit status 2"),
        ("echo true; nothing-here | sort", "listing the tests failed: exit status 127"),
        ("printf 'a\\0b'", "the list of tests has a NUL: print one test a line"),
    ],
)
def test_a_bad_listing_fails(tmp_path, commands, reason):
    ran = run(tmp_path, "list", commands)
    assert (ran.reasons, ran.counts) == ([reason], (0, 0, 0))


def test_names_stay_text(tmp_path):
    ran = run(tmp_path, "list", r"printf '$(touch x) *\r\n\377 -n\n'", each='printf "%s|" "$CI_TEST" >>got', parallel=1)
    assert ran.counts == (2, 0, 0)
    assert (tmp_path / "got").read_bytes() == b"$(touch x) *|\xff -n|"


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("echo PASSED", (1, 0, 0)),
        ("echo PASSED; echo SKIPPED", (1, 0, 0)),
        ("echo SKIPPED", (0, 0, 1)),
        ("echo SKIPPED; exit 1", (0, 1, 0)),
        ("echo PASSED; printf '\\033[31mFAI\\033[0mLED'", (0, 1, 0)),
        ("echo FAILED; echo PASSED >/dev/stderr", (0, 1, 0)),
        ("echo PASSED; exit 1", (0, 1, 0)),
        ("true", (0, 1, 0)),
    ],
)
def test_results_judge_a_tests_own_output(tmp_path, command, counts):
    assert listed(tmp_path, command, results=WORDS).counts == counts


@pytest.mark.parametrize(
    ("lines", "counts"),
    [("1..1 ok", (1, 0, 0)), ("1..2 ok", (0, 1, 0)), ("1..1 'ok # SKIP'", (0, 0, 1)), ("1..2 'ok # SKIP'", (0, 1, 0))],
)
def test_a_tests_own_tap(tmp_path, lines, counts):
    assert listed(tmp_path, f"printf '%s\\n' {lines}", results=Results(tap=True)).counts == counts


def test_a_run_of_only_skips_fails_unless_skips_are_limited(tmp_path):
    assert listed(tmp_path, "echo SKIPPED", results=WORDS).reasons == ["no test ran: all were skipped"]
    assert listed(tmp_path, "echo SKIPPED", results=WORDS._replace(max_skipped="100%")).reasons == []


def test_known_failures(tmp_path):
    tests = "echo x >>ran; false [1]", "true 2", "echo inner FAILED", "echo inner FAILED; exit 139"
    ran = listed(tmp_path, *tests[:2], known_failures=["*false [1]", "true *"], retries=2)
    assert (ran.reasons, ran.tests.known, ran.tests.now_passing) == ([], 1, ("true *",))
    assert (tmp_path / "ran").read_text() == "x\n"
    ran = listed(tmp_path, *tests[2:], known_failures=["inner"], results=WORDS)
    assert (ran.tests.known, ran.tests.failed_names) == (1, tests[3:])


def test_a_program_that_did_not_start_is_no_known_failure(tmp_path):
    ran = listed(tmp_path, "./unbuilt", "/dev/null", "false", known_failures=["*"])
    assert (ran.tests.known, ran.tests.failed, sorted(ran.tests.not_started)) == (1, 2, ["./unbuilt", "/dev/null"])


def test_retries(tmp_path):
    flaky, broken = "[ -e seen ] || { touch seen; exit 1; }", "echo >>tries; false"
    ran = listed(tmp_path, flaky, broken, "echo >>once", retries=2)
    assert (ran.counts, ran.tests.flaky, ran.tests.failed_names) == ((2, 1, 0), (flaky,), (broken,))
    assert [(tmp_path / name).read_text() for name in ("tries", "once")] == ["\n\n\n", "\n"]


def test_output_is_whole_and_never_interleaved(tmp_path):
    ran = run(tmp_path, "list", "echo a; echo b", each=MEET % 2 + '; yes "$CI_TEST" | head -c 600000')
    assert "a\n" * 300000 in ran.log
    assert "b\n" * 300000 in ran.log


def test_secrets_are_hidden_in_the_record(tmp_path):
    ran = listed(tmp_path, "echo hunter2; false", hide=lambda text: text.replace("hunter2", "***"))
    assert ran.tests.failed_names == ("echo ***; false",)
    assert "hunter2" not in repr((ran.tests, ran.reasons, ran.seconds))


def test_a_hung_test_ends_with_its_children_and_costs_its_limit_once_known(tmp_path):
    hung = "echo >>tries; sleep 100 & echo $! >child; wait"
    for tries in ("\n\n", "\n\n\n"):
        ran = listed(tmp_path, hung, "true", "true 2", timeout_minutes=0.01)
        assert (ran.counts, ran.stopped) == ((2, 1, 0), "")
        assert ran.tests.failures[0].detail == "it ran past 0.01 minutes"
        assert (tmp_path / "tries").read_text() == tries
    stat = f"/proc/{(tmp_path / 'child').read_text().strip()}/stat"
    assert not os.path.exists(stat) or ") Z" in open(stat).read()  # noqa: SIM115


@pytest.mark.parametrize("why", ["time", "silence", "cancelled"])
def test_a_stopped_step_keeps_what_it_knows(tmp_path, why):
    options = {
        "time": {"limit_s": 1},
        "silence": {"silence_s": 0.7},
        "cancelled": {"cancelled": (tmp_path / "begun").exists},
    }
    ran = listed(tmp_path, "true", "echo so far; touch begun; sleep 100", "true 2", parallel=1, **options[why])
    assert (ran.stopped, ran.counts) == (why, (1, 1, 0))
    assert ran.tests.failures[0].detail.endswith("\nso far")
    assert ran.reasons[1].startswith("1 test got no verdict before ")
    assert ran.tests.share != ran.tests.listing


@pytest.mark.parametrize(
    "complaint",
    [
        "echo CUDA error: out of memory; echo FAILED",
        "echo all CUDA-capable devices are busy or unavailable; exit 1",
        "echo not enough GPU memory: SKIPPED",
        "echo insufficient number of supported concurrent threads: SKIPPED",
        "kill -KILL $$",
    ],
)
def test_a_shortage_beside_others_is_tried_alone_and_remembered(tmp_path, complaint):
    picky = f'echo >>tries; if [ "$OMP_NUM_THREADS" ]; then {complaint}; else echo PASSED; fi'
    for tries in ("\n\n", "\n\n\n"):
        ran = listed(tmp_path, picky, "echo PASSED", results=WORDS)
        assert (ran.counts, ran.tests.flaky, ran.reasons) == ((2, 0, 0), (), [])
        assert (tmp_path / "tries").read_text() == tries


def test_any_other_failure_stands(tmp_path):
    ran = listed(tmp_path, '[ -z "$OMP_NUM_THREADS" ]', "echo out of memory; false", "echo out of memory")
    assert ran.counts == (1, 2, 0)
    assert ran.log.count("AGAIN") == 1


def test_parallel_and_alone(tmp_path):
    each = 'echo "+$CI_TEST" >>log; case $CI_TEST in [1-3]) ' + MEET % 3 + ';; esac; echo "-$CI_TEST" >>log'
    assert run(tmp_path, "list", "seq 6; echo x1; echo x2", each=each, parallel=3, alone=("x*",)).counts == (8, 0, 0)
    running = set()
    for line in (tmp_path / "log").read_text().split():
        running ^= {line[1:]}
        assert len(running) <= (1 if running & {"x1", "x2"} else 3)


def test_longest_first_and_new_tests_before_those(tmp_path):
    (tmp_path / "history").mkdir()
    past = {str(n): [n, 0, 0, False, 0, 0] for n in range(1, 6)}
    (tmp_path / "history/step.json").write_text(json.dumps(past))
    each = 'echo "$CI_TEST" >>log; if [ "$CI_TEST" = 6 ]; then until grep -q 1 log; do sleep 0.01; done; fi'
    run(tmp_path, "list", "seq 6", each=each)
    order = (tmp_path / "log").read_text().split()
    assert [name for name in order if name != "6"] == list("54321")


@pytest.mark.parametrize("text", ["", "[1]", '{"true": ["a"], "x": 3}', '{"true": [NaN, 0, 0, 0, 0, 0]}', "\0\xff"])
def test_a_damaged_history_is_replaced(tmp_path, text):
    (tmp_path / "history").mkdir()
    (tmp_path / "history/step.json").write_text(text)
    assert listed(tmp_path, "true", ":").counts == (2, 0, 0)
    assert set(json.loads((tmp_path / "history/step.json").read_text())) == {"true", ":"}


def test_thread_pools_are_capped_unless_set(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    monkeypatch.setattr(limits, "ROOT", str(tmp_path))
    each = 'echo "threads $OMP_NUM_THREADS $MKL_NUM_THREADS"'
    assert run(tmp_path, "list", "seq 2", each=each, parallel=None).log.count("threads 4 4\n") == 2
    assert run(tmp_path, "list", "seq 2", each=each, env={"OMP_NUM_THREADS": "7"}).log.count("threads 7 \n") == 2


def test_open_mpi_does_not_bind_tests_that_share_the_cores(tmp_path):
    variable = "OMPI_MCA_hwloc_base_binding_policy"
    each = f'echo "$CI_TEST is bound to ${{{variable}-default}}"'
    log = run(tmp_path, "list", "seq 3", each=each, alone=["3"]).log
    assert "1 is bound to none" in log and "3 is bound to default" in log
    assert "1 is bound to numa" in run(tmp_path, "list", "seq 3", each=each, env={variable: "numa"}).log


def test_memory_limits_how_many_run(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    past = {name: [1, megabytes, 0, False, 0, 0] for name, megabytes in {"1": 600, "2": 1200, "3": 600}.items()}
    (tmp_path / "history").mkdir()
    (tmp_path / "history/step.json").write_text(json.dumps(past))
    assert run(tmp_path, "list", "seq 3", each="mkdir held && sleep 0.1 && rmdir held", parallel=3).counts == (3, 0, 0)


def test_shards_failed_and_affected(tmp_path):
    seconds = {"1": 10.0, "2": 4.0, "3": 3.0, "4": 3.0}
    shards = [run(tmp_path, "list", "seq 4", each=":", shard=Shard(n, 2), shared_seconds=seconds) for n in (1, 2)]
    assert [set(ran.seconds) for ran in shards] == [{"1"}, {"2", "3", "4"}]
    assert {ran.tests.listing for ran in shards} == {fingerprint("1234")}
    assert set(json.loads((tmp_path / "history/step.json").read_text())) == set("1234")
    assert run(tmp_path, "list", "seq 1", each=":", shard=Shard(2, 2)).reasons == []

    ran = run(tmp_path, "list", "seq 4", each=":", only=["2"], shard=Shard(1, 2))
    assert (set(ran.seconds), ran.tests.part, ran.tests.left_out) == ({"2"}, "failed", 3)
    ran = run(tmp_path, "list", "seq 4", each=":", only=["2", "renamed"])
    assert (ran.counts, ran.tests.part) == ((4, 0, 0), "")
    ran = run(tmp_path, "list", "seq 4", each=":", keep=lambda names: [])
    assert (ran.reasons, ran.tests.part, ran.tests.left_out) == ([], "affected", 4)


def test_tests_are_spread_over_the_lease_and_see_all_of_it(tmp_path, gpus):
    ran = run(tmp_path, "list", "seq 2", each=MEET % 2 + '; echo "sees $CUDA_VISIBLE_DEVICES"', **gpus(1, 3))
    assert sorted(line for line in ran.log.splitlines() if line.startswith("sees")) == ["sees 1,3", "sees 3,1"]


def test_a_test_that_uses_two_gpus_gets_room_on_both(tmp_path, gpus):
    both = "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES#*,} use-gpu 11000 0.6 & use-gpu 11000 0.6 && wait $!"
    tests = both, "use-gpu 11000 0.6"
    assert listed(tmp_path, *tests, parallel=1, **gpus(0, 1)).counts == (2, 0, 0)
    ran = listed(tmp_path, *tests, **gpus(0, 1))
    assert (ran.counts, ran.log.count("AGAIN")) == ((2, 0, 0), 0)


def test_a_test_that_runs_alone_is_measured_without_process_ids(tmp_path, gpus, monkeypatch):
    monkeypatch.setenv("FAKE_PID_SHIFT", "10000000")
    listed(tmp_path, "use-gpu 9000 0.6", **gpus(0))
    assert ",9000," in (tmp_path / "history/step.json").read_text()


def test_large_tests_get_room_from_the_second_run(tmp_path, gpus):
    tests = [f"use-gpu 11000 0.8 {n}" for n in "ab"] + [f"use-gpu 100 0.3 {n}" for n in "abc"]
    assert listed(tmp_path, *tests, parallel=4, **gpus(2)).counts == (5, 0, 0)
    past = json.loads((tmp_path / "history/step.json").read_text())
    assert [past[name][2:5] for name in tests[:2]] == [[11000, False, 0]] * 2
    second = listed(tmp_path, *tests, parallel=4, **gpus(2))
    assert (second.counts, second.log.count("AGAIN")) == ((5, 0, 0), 0)


def meter_once(meter):
    meter.start()
    end = time.monotonic() + 30
    while not meter._samples and meter._sampler.alive and time.monotonic() < end:
        time.sleep(0.01)
    return meter.stop()


def test_the_meter_reads_only_the_leased_gpus(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    with packing_gpu.allocate(4000), packing_gpu.allocate(9000, device=1):
        assert meter_once(GpuMeter("nvidia", gpus(1)["devices"]))[1:] == (100, 4000, 16000)
        assert meter_once(GpuMeter("nvidia", gpus(0)["devices"]))[1:] == (0, 0, 16000)


def test_the_meter_on_amd_and_with_no_driver(tmp_path, monkeypatch):
    monkeypatch.setattr(drivers, "ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    devices = [Device("0", lock="renderD128")]
    assert [meter_once(GpuMeter(vendor, devices)) for vendor in ("amd", "nvidia", "intel")] == [None] * 3
    folder = tmp_path / "sys/class/drm/renderD128/device"
    folder.mkdir(parents=True)
    for name, value in {"gpu_busy_percent": 7, "mem_info_vram_used": 5 << 20, "mem_info_vram_total": 64 << 30}.items():
        (folder / name).write_text(f"{value}\n")
    assert meter_once(GpuMeter("amd", devices))._replace(seconds=0) == GpuUse(0, 7, 5, 65536)


def test_a_pattern_that_never_ends_fails_the_step(tmp_path, monkeypatch):
    monkeypatch.setattr("ci_gen.runtime.job.output.MAX_MATCH_S", 0.1)
    ran = listed(tmp_path, f"echo {'a' * 60}b", results=Results(passed="(a+)+$", failed="FAILED"))
    assert ran.counts == (0, 1, 0)
    assert any("a pattern took over" in reason for reason in ran.reasons)


def test_shards_in_different_folders_agree_on_tests_named_by_full_paths(tmp_path):
    shards = []
    for number in (1, 2):
        root = tmp_path / f"runner-{number}"
        root.mkdir()
        listing = 'printf "%s\\n" "$PWD"/{a,b} "$RUNNER_TEMP"/c'
        env = {"RUNNER_TEMP": f"{tmp_path}/temp-{number}", "PWD": str(root)}
        shards.append(run(root, "list", listing, each="true", env=env, shard=Shard(number, 2)))
    assert shards[0].tests.listing == shards[1].tests.listing
    assert sorted([*shards[0].seconds, *shards[1].seconds]) == [
        "$GITHUB_WORKSPACE/a",
        "$GITHUB_WORKSPACE/b",
        "$RUNNER_TEMP/c",
    ]
