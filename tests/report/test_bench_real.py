"""`ci-report bench` on real profiles, against Hatchet's values, and its error rates."""

import json
import math
import random
import sys
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from ci_gen.cli.report import main
from ci_gen.report.bench import files, stats


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data" / "caliper"


@pytest.fixture(scope="module")
def reference(data):
    return json.loads((data / "reference.json").read_bytes())


@pytest.fixture
def bench(data, monkeypatch, capsys):
    monkeypatch.chdir(data)

    def run(baseline, current, *options):
        arguments = ["--baseline", *baseline.split(), "--current", *current.split(), "--format", "json", *options]
        monkeypatch.setattr(sys, "argv", ["ci-report", "bench", *arguments])
        status = main()
        out = capsys.readouterr().out
        return status, {tuple(row["path"]): row for row in json.loads(out)["regions"]} if out else None

    return run


def column(rows, index):
    return {tuple(row[0]): row[index] for row in rows if row[index] is not None}


def field(rows, name):
    return {path: row[name] for path, row in rows.items() if row[name] is not None}


def test_values_equal_hatchets(bench, reference):
    for name, table in reference["files"].items():
        for index, metric in enumerate(table["columns"], 1):
            assert field(bench(name, name, "--metric", metric)[1], "current") == column(table["rows"], index), name
    for name, series in reference["series"].items():
        rows = bench(name, " ".join(series["files"]))[1]
        assert field(rows, "current_runs") == {tuple(row[0]): row[1:] for row in series["rows"]}


def test_differences_equal_hatchets_or_the_right_ones(bench, reference):
    for diff in reference["diffs"]:
        expected = column(diff["rows"], 1)
        if not diff["hatchet_agrees_with_pathwise_subtraction"]:
            tables = (reference["files"][diff[side]] for side in ("baseline", "current"))
            old, new = (column(table["rows"], table["columns"].index(diff["metric"]) + 1) for table in tables)
            expected = {path: new[path] - old[path] for path in old.keys() & new.keys()}
        assert len(expected) == diff["shared_paths"]
        assert field(bench(diff["baseline"], diff["current"])[1], "difference") == expected


def test_unrelated_programs_do_not_pair(bench):
    assert bench("quartz-O3/run01.cali", "lulesh-mpi/27_cores.cali") == (2, None)
    assert bench("quartz-O3", "gbench") == (2, None)


def test_another_compiler_is_a_regression(bench):
    status, rows = bench("quartz-O3", "quartz-clang")
    assert (status, rows["RAJAPerf", "Apps", "Apps_FIR"]["verdict"]) == (1, "slower")


def test_drift_between_google_processes_gets_no_verdict(bench, data):
    expected = json.loads((data / "gbench" / "reference.json").read_bytes())
    for name in ("rerun", "work-1.3x", "work-3x"):
        for (region,), row in bench("gbench/baseline.json", f"gbench/{name}.json")[1].items():
            assert row["change"] == pytest.approx(expected[f"baseline vs {name}"][f"{region}_median"]["time_change"])
            assert row["verdict"] == "inconclusive"


def rates(series, current_runs=5):
    """Over all splits of ten runs: the share with a false alarm, and the share of planted slowdowns that is found."""
    alarms, found = [], []
    for chosen in combinations(range(10), current_runs):
        sides = [([run[i] for i in range(10) if i not in chosen], [run[i] for i in chosen]) for run in series]
        alarms.append(any(stats.judge(old, new, tests=len(series)).verdict == "slower" for old, new in sides))
        found += [stats.judge(old, [1.2 * x for x in new], tests=len(series)).verdict == "slower" for old, new in sides]
    return sum(alarms) / len(alarms), sum(found) / len(found)


@pytest.mark.parametrize("current_runs", [5, 1])
@pytest.mark.parametrize("name", ["quartz-O3", "quartz-clang"])
def test_error_rates_on_real_repeats(data, name, current_runs):
    times = [found.run.metrics["time"] for found in files.load([data / name]).found]
    alarms, found = rates([[run[path].value for run in times] for path in times[0]], current_runs)
    assert alarms <= 0.02 and found >= 0.9


@pytest.mark.parametrize(("old", "new"), [(5, 5), (9, 1), (10, 2), (3, 3)])
def test_false_alarms_stay_rare_however_noisy_the_machine(old, new):
    draw = random.Random(1).lognormvariate

    def alarm():
        regions = (([draw(0, 0.3) for _ in range(old)], [draw(0, 0.3) for _ in range(new)]) for _ in range(10))
        return any(stats.judge(*sides, tests=10).verdict == "slower" for sides in regions)

    assert sum(alarm() for _ in range(1000)) <= 20


@pytest.mark.parametrize(("new", "student"), [([1.3, 1.2, 1.5, 1.4], True), ([1.3], True), ([1.1, 1.6, 1.3], False)])
def test_intervals_agree_with_scipy(new, student):
    old = [1.0, 1.02, 0.97, 1.01]
    test = ttest_ind([*map(math.log, new)], [*map(math.log, old)], equal_var=student)
    expected = [math.expm1(limit) for limit in test.confidence_interval(1 - 2 * stats.ALPHA / 7)]
    assert stats.judge(old, new, tests=7).interval == pytest.approx(expected)


TIMES = st.lists(st.floats(0, 1e9), min_size=1, max_size=6)


@given(TIMES, TIMES)
def test_slower_needs_a_higher_mean_and_direction_flips_it(old, new):
    if stats.judge(old, new).verdict == "slower":
        assert sum(new) / len(new) > sum(old) / len(old)
        assert stats.judge(old, new, higher_is_better=True).verdict == "faster"
    assert stats.judge(old, old).verdict in ("same", "inconclusive")
