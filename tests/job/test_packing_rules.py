"""The engine's rules on random suites, with workers that only pretend, and the limits that it reads."""

import os
import random
import tempfile
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_gen.runtime.core.saved_plan import Shard
from ci_gen.runtime.job import definition, testing
from ci_gen.runtime.job.testing import limits, model, session, stages, worker
from ci_gen.runtime.job.testing.choose import share, steady
from tests.job.packing import Host

FATES = ["passes", "passes", "fails", "flaky", "needs the machine", "crashes"]


@st.composite
def suites(draw):
    """As pytest lists them, with files and groups, or as CTest does, with locks and an order."""
    tests, in_files = [], draw(st.booleans())
    for number in range(draw(st.integers(1, 14))):
        test = model.Test(f"t{number}", alone=draw(st.integers(0, 7)) == 0)
        if in_files:
            test = test._replace(file=draw(st.sampled_from("xy")), group=draw(st.sampled_from(["", "", "g", "h"])))
        else:
            after = draw(st.sets(st.sampled_from([test.name for test in tests]), max_size=2)) if tests else ()
            locks = draw(st.frozensets(st.sampled_from("kl")))
            test = test._replace(after=tuple(sorted(after)), locks=locks, cores=draw(st.integers(1, 3)))
        tests.append(test)
    return model.Listing(tests, batch_s=0 if in_files else draw(st.sampled_from([0, 1.0])))


class Pretence:
    """A source whose workers each finish a test when they are picked."""

    def __init__(self, listing, fates, width, pick):
        self.listing, self.fates, self.width, self.pick = listing, fates, width, pick
        self.workers, self.ends, self.session = [], [], None

    def list_tests(self, seat, boss):
        return self.listing, []

    def worker(self, seat, boss):
        made = worker.Worker(self.session, seat, boss)
        made.run = lambda tests: self.begin(made, tests)
        self.workers.append(made)
        return made

    def finish(self, whole):
        pass

    def begin(self, one, tests):
        test, one.todo, one.state = tests[0], tests[1:], "busy"
        others = [attempt.test for other in self.workers for attempt in other.running.values()]
        assert not others or not (test.alone or one.seat.alone or any(other.alone for other in others))
        assert not any(test.locks & other.locks for other in others)
        assert not others or sum(min(other.cores, self.width) for other in [test, *others]) <= self.width
        assert set(test.after) <= set(one.boss._ledger.verdicts)
        one.begin(test)

    def wait(self):
        one = self.pick.choice([one for one in self.workers if one.running])
        (attempt,) = one.running.values()
        name, fate = attempt.test.name, self.fates[attempt.test.name]
        crowded = fate == "needs the machine" and attempt.shared
        failed = crowded or fate in ("fails", "crashes") or (fate == "flaky" and name not in self.ends)
        self.ends.append(name)
        result = model.Result("failed" if failed else "passed", shortage="memory" if crowded else "")
        if fate == "crashes":
            one.abort([attempt], result)
            return
        one.end(attempt, result)
        one.state = "idle"
        if one.todo:
            self.begin(one, one.todo)


@settings(max_examples=120)
@given(suites(), st.integers(1, 4), st.randoms(use_true_random=True))
def test_every_test_gets_its_own_verdict_within_the_rules(listing, width, pick):
    fates = {test.name: pick.choice(FATES) for test in listing.tests}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        source = definition.TestSource("list", parallel=width, retries=1)
        request = testing.Request(source, len, str, lambda: False, f"{folder}/history")
        for _ in ("with no history", "with one"):
            pretence = Pretence(listing, fates, width, pick)
            patch.setattr(stages, "_source", lambda made, it=pretence: setattr(it, "session", made) or it)
            patch.setattr(session.Session, "wait", lambda _, it=pretence: it.wait())
            tests = testing.run(Host(folder, folder, {}), request).tests
            assert tests.share == tests.listing
            assert sorted(tests.failed_names) == sorted(name for name in fates if fates[name] in ("fails", "crashes"))
            assert tests.passed + tests.failed == len(fates)
            for test in listing.tests:
                assert test.group or fates[test.name] != "passes" or pretence.ends.count(test.name) == 1


@given(suites(), st.integers(1, 5), st.randoms(use_true_random=True))
def test_shards_divide_the_tests_whatever_their_order(listing, total, pick):
    tests = listing.tests
    seconds = {test.name: pick.random() for test in tests if pick.random() < 0.7}
    shares = [share(pick.sample(tests, len(tests)), Shard(n + 1, total), seconds) for n in range(total)]
    assert sorted(name for names in shares for name in names) == sorted(test.name for test in tests)
    for names in shares:
        groups = {test.group for test in tests if test.name in names} - {""}
        assert all(test.name in names for test in tests if test.group in groups)
        assert all(set(test.after) <= names for test in tests if test.name in names)


GB = 1 << 30
MACHINES = {
    "bare": ({}, {}, (16, 8192)),
    "control groups, version 2": (
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/cpu.max": "350000 100000",
            "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            "sys/fs/cgroup/a/b/memory.max": "max",
            "sys/fs/cgroup/a/memory.max": 4 * GB,
            "sys/fs/cgroup/a/memory.current": 3 * GB,
            "sys/fs/cgroup/a/memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {GB}",
        },
        {},
        (3, 3072),
    ),
    "version 1, in a container": (
        {
            "proc/self/cgroup": "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 50000,
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GB,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 2 * GB,
            "sys/fs/cgroup/memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
        },
        {},
        (1, 1024),
    ),
    "Slurm": ({}, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "500"}, (4, 2000)),
    "Slurm, with all the memory": ({}, {"SLURM_MEM_PER_NODE": "0"}, (16, 8192)),
    "HTCondor": ({"ad": "TotalCpus = 64\nCpus = 2\nMemory = 900"}, {"_CONDOR_MACHINE_AD": "ad"}, (2, 900)),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_limits(machine, tmp_path, monkeypatch):
    files, env, expected = MACHINES[machine]
    for name, text in {"proc/meminfo": f"MemAvailable:   {8 << 20} kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(limits, "ROOT", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))
    found = limits.Limits()
    assert (found.cores_now(), found.free_mb(0)) == expected
    found.close()


def test_jobs_on_the_same_cores_share_them(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3})
    monkeypatch.setattr(limits, "_cpu_quotas", list)
    first, second = limits.Limits(), limits.Limits()
    assert first.cores_now() == second.cores_now() == 2
    second.close()
    assert first.cores_now() == 4
    first.close()


@pytest.mark.parametrize("seed", range(5))
def test_shards_agree_although_parameters_are_read_from_the_clock_or_drawn(seed):
    rng, ran = random.Random(seed), []
    for number in (1, 2, 3):
        drawn = [
            uuid.UUID(int=rng.getrandbits(128)),
            rng.random(),
            1.8e9 + number,
            f"2027-01-0{number} 10:00:0{number}",
        ]
        names = [f"t.py::test[{kind}-{value}]" for kind, value in enumerate(drawn)]
        names += [f"t.py::test[{size}]" for size in range(7)] + [f"t.py::b[{rng.random()}]" for _ in range(3)]
        rng.shuffle(names)
        keys = {name: steady(name, Host("/project", "", {})) for name in names}
        tests = [model.Test(name, steady_name=key) for name, key in keys.items()]
        ran += [keys[name] for name in share(tests, Shard(number, 3), {})]
    assert sorted(ran) == sorted(keys.values())
    assert len(set(ran)) == 4 + 7 + 1
